//! What dcgm-exporter serves at /metrics, saved once or many times over.

use std::collections::HashSet;

use gpuledger_core::{Instant, Invalid};

use crate::Options;
use crate::dcgm::{Labels, metric};
use crate::report::{Fault, Report};
use crate::samples::WAITING_MAX;
use crate::scrapes::Scrapes;
use crate::text::{Text, each_line};

pub(crate) fn is_exposition(head: &str) -> bool {
    let mut lines = head.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.clone().any(|line| line.starts_with("# TYPE DCGM_") || line.starts_with("# HELP DCGM_"))
        || lines.find(|line| !line.starts_with('#')).is_some_and(|line| line.starts_with("DCGM_"))
}

/// `NAME{label="value",...}` as labels with `__name__`, and what follows it.
pub(crate) fn series(text: &str) -> Option<(Labels, &str)> {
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
        let (mut characters, mut value) = (quoted.trim_start().strip_prefix('"')?.chars(), String::new());
        loop {
            match characters.next()? {
                '"' => break,
                '\\' => value.push(characters.next().map(|it| if it == 'n' { ' ' } else { it })?),
                other => value.push(other),
            }
        }
        labels.insert(name.trim().to_owned(), value);
        rest = characters.as_str();
    }
}

pub(crate) fn read(text: Text, options: &Options, report: &mut Report) -> Result<(), Fault> {
    let (mut scrapes, mut seen, mut scrape_count) = (Scrapes::new(options), HashSet::new(), 1);
    each_line(text, |number, line| {
        let Some(metric) = line.trim_start().split(['{', ' ']).next().and_then(metric) else {
            return Ok(true);
        };
        let parsed = series(line.trim()).and_then(|(labels, rest)| {
            let mut words = rest.split_whitespace();
            Some((labels, words.next().filter(|value| value.parse::<f64>().is_ok())?, words.next()))
        });
        let Some((labels, value, stamp)) = parsed else {
            if line.ends_with('\n') {
                report.fail(
                    number,
                    Invalid::new("this is not a line of metrics", "write it as NAME{label=\"value\"} NUMBER"),
                );
            } else {
                report.note("the last line is cut off, and is passed over");
            }
            return Ok(!report.is_stopped());
        };
        let at = |invalid| Fault { line: number, invalid };
        // A series that comes again begins the next scrape.
        if !seen.insert(labels.clone()) {
            (seen, scrape_count) = (HashSet::from([labels.clone()]), scrape_count + 1);
            if stamp.is_none() && scrapes.waiting_count > WAITING_MAX {
                scrapes.flush(false, report).map_err(at)?;
            }
        }
        if scrapes.waiting_count > 16 * WAITING_MAX {
            return Err(Fault::new(
                number,
                "there are over 16 million points with times of their own",
                "split the file",
            ));
        }
        let time = match (stamp, options.start.zip(options.interval)) {
            (Some(stamp), _) => crate::parse_time(stamp, &options.zone),
            (None, Some((start, interval))) => {
                Instant::from_millis(interval.saturating_mul(scrape_count).saturating_add(start.millis()))
            }
            (None, None) => {
                let remedy = "say when it began and how often it was scraped, such as --start 2026-06-01T08:00:00Z --interval 30s";
                return Err(Fault::new(number, "the metrics have no times", remedy));
            }
        };
        match scrapes.origin(&labels).and_then(|origin| Ok((origin, time?))) {
            Ok((origin, time)) => scrapes.add(&origin, metric, time, value),
            Err(invalid) => report.fail(number, invalid),
        }
        Ok(!report.is_stopped())
    })?;
    scrapes.finish(report)
}
