//! What an exporter serves at /metrics, saved once or many times over.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gpuledger_core::{Instant, Invalid};

use super::scrapes::Scrapes;
use crate::decode::{Text, each_line};
use crate::options::{Options, Table};
use crate::outcome::{Diagnostic, Diagnostics};
use crate::tables::WAITING_MAX;
use crate::tools::metrics::labels::{Labels, Source, looks_like_utilization};
use crate::tools::metrics::stream::number;
use crate::values::parse_time;

/// Every scrape repeats the same series, so the labels of this many are parsed once and remembered.
const KNOWN_SERIES_MAX: usize = 100_000;

fn name_in(line: &str) -> &str {
    line.trim_start().split(['{', ' ', '\t']).next().unwrap_or_default()
}

pub(crate) fn is_exposition(head: &str, table: &Table) -> bool {
    let is_declaration = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        matches!(words[..], ["#", "TYPE", _, "gauge" | "counter"]) || line.starts_with("# HELP DCGM_")
    };
    let is_point = |line: &str| {
        let name = name_in(line);
        let is_of_gpu =
            name.starts_with("DCGM_") || table.metric(name).is_some() || looks_like_utilization(name);
        let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:".contains(&byte));
        is_name && is_of_gpu && (name.starts_with("DCGM_") || line[name.len()..].starts_with('{'))
    };
    let mut lines = head.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.clone().any(is_declaration) || lines.find(|line| !line.starts_with('#')).is_some_and(is_point)
}

/// Parses `NAME{label="value",...}` into labels, with the name as `__name__`. Also returns the text after it.
pub(super) fn series(text: &str) -> Option<(Labels, &str)> {
    let (name, mut rest) = text.split_at(text.find(['{', ' ', '\t']).unwrap_or(text.len()));
    let mut labels = Labels::from([("__name__".to_owned(), name.to_owned())]);
    let Some(inside) = rest.strip_prefix('{') else { return Some((labels, rest)) };
    rest = inside;
    loop {
        rest = rest.trim_start_matches([',', ' ']);
        if let Some(after) = rest.strip_prefix('}') {
            return Some((labels, after));
        }
        let (name, quoted) = rest.split_once('=')?;
        let (value, after) = quoted_value(quoted.trim_start())?;
        labels.insert(name.trim().to_owned(), value);
        rest = after;
    }
}

/// The value in quotes at the start of `text`, and the text after it. An escaped line break becomes a space.
fn quoted_value(text: &str) -> Option<(String, &str)> {
    let mut characters = text.strip_prefix('"')?.chars();
    let mut value = String::new();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => {
                let escaped = characters.next()?;
                value.push(if escaped == 'n' { ' ' } else { escaped });
            }
            other => value.push(other),
        }
    }
}

/// A line's series as it is written, its value, and any time.
fn parts(line: &str) -> Option<(&str, &str, Option<&str>)> {
    let (series, rest) = line.split_at(line.rfind('}').map_or(name_in(line).len(), |brace| brace + 1));
    let mut words = rest.split_whitespace();
    let value = words.next().filter(|value| value.parse::<f64>().is_ok())?;
    Some((series, value, words.next()))
}

/// A point's own time or, without one, the time that `--start` and `--interval` give its scrape.
/// `None` if it has neither.
fn time_of(stamp: Option<&str>, scrape_count: i64, options: &Options) -> Option<Result<Instant, Invalid>> {
    if let Some(stamp) = stamp {
        return Some(parse_time(stamp, &options.zone));
    }
    let since_start = options.interval?.saturating_mul(scrape_count);
    Some(Instant::from_millis(since_start.saturating_add(options.start?.millis())))
}

fn report_malformed(line_number: u64, whole_line: &str, diagnostics: &mut Diagnostics) {
    if whole_line.ends_with('\n') {
        let remedy = "write it as NAME{label=\"value\"} NUMBER";
        diagnostics.fail(line_number, Invalid::new("this is not a line of metrics", remedy));
    } else {
        diagnostics.note("the last line is cut off, and is passed over");
    }
}

pub(crate) fn read_exposition(
    text: Text,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let mut scrapes = Scrapes::new(options, diagnostics);
    let mut sources: HashMap<Rc<str>, Result<Option<Source>, Invalid>> = HashMap::new();
    let mut in_this_scrape: HashSet<Rc<str>> = HashSet::new();
    let mut scrape_count = 1;
    each_line(text, |line_number, whole_line| {
        let line = whole_line.trim();
        let name = name_in(whole_line);
        if line.is_empty() || line.starts_with('#') {
            return Ok(true);
        }
        if scrapes.settings.table.metric(name).is_none() {
            let time = parts(line).and_then(|(.., stamp)| time_of(stamp, scrape_count, options)?.ok());
            scrapes.pass_over(name, time, diagnostics);
            return Ok(true);
        }

        let parsed = parts(line).and_then(|(written, value, stamp)| {
            if !sources.contains_key(written) {
                let (labels, _) = series(written).filter(|(_, rest)| rest.is_empty())?;
                sources.insert(written.into(), scrapes.source(&labels));
            }
            Some((sources.get_key_value(written)?, value, stamp))
        });
        let Some(((written, source), value, stamp)) = parsed else {
            report_malformed(line_number, whole_line, diagnostics);
            return Ok(!diagnostics.is_stopped());
        };

        // A series that comes again begins the next scrape.
        if stamp.is_none() && !in_this_scrape.insert(written.clone()) {
            in_this_scrape = HashSet::from([written.clone()]);
            scrape_count += 1;
            if scrapes.waiting_count > WAITING_MAX {
                scrapes
                    .flush(false, diagnostics)
                    .map_err(|invalid| Diagnostic { line: line_number, invalid })?;
            }
        }
        if scrapes.waiting_count > 16 * WAITING_MAX {
            let problem = "there are over 16 million points with times of their own";
            return Err(Diagnostic::new(line_number, problem, "split the file"));
        }

        let Some(time) = time_of(stamp, scrape_count, options) else {
            let remedy = "say when it began and how often it was scraped, such as --start 2026-06-01T08:00:00Z --interval 30s";
            return Err(Diagnostic::new(line_number, "the metrics have no times", remedy));
        };
        match (source, time) {
            (Ok(Some(source)), Ok(time)) => scrapes.add(source, time, number(value), diagnostics),
            (Err(invalid), _) => diagnostics.fail(line_number, invalid.clone()),
            (_, Err(invalid)) => diagnostics.fail(line_number, invalid),
            (Ok(None), _) => {}
        }
        if sources.len() > KNOWN_SERIES_MAX {
            sources.clear();
        }
        Ok(!diagnostics.is_stopped())
    })?;
    scrapes.finish(diagnostics)
}
