//! A Grafana panel saved as CSV: a time, and then a column for each series.

use std::collections::HashMap;

use gpuledger_core::{Instant, Invalid, quote};

use super::exposition::series;
use super::scrapes::{Scrapes, name_of};
use crate::options::{Role, Unit};
use crate::outcome::{Diagnostic, Diagnostics};
use crate::tables::{Table, WAITING_MAX, is_no_value};
use crate::tools::metrics::labels::{Labels, Source, label};
use crate::tools::metrics::stream::number;

const LEGEND: &str = "set the panel's legend to {{UUID}}, or to {{Hostname}} GPU {{gpu}}";
/// Words that only say what the next one is.
const CAPTIONS: [&str; 6] = ["host", "hostname", "node", "instance", "server", "device"];

/// The digits after `prefix`, which may be none, if that is all there is to `word`.
fn index_after<'w>(word: &'w str, prefix: &str) -> Option<&'w str> {
    let (_, rest) =
        word.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix))?;
    Some(rest.trim_start_matches('-')).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Reads labels from a legend such as "node-1 GPU 0". `None` if it gives neither a UUID nor an index.
fn labels_in_words(title: &str) -> Option<Labels> {
    let mut words: Vec<&str> = title
        .split([' ', ',', ':', '/', '(', ')', '#', '='])
        .filter(|word| !word.is_empty() && *word != "-")
        .collect();
    let mut labels = Labels::new();
    if let Some(at) = words.iter().position(|word| word.starts_with("GPU-") && word.len() > 8) {
        labels.insert("UUID".to_owned(), words.remove(at).to_owned());
    }
    if let Some(at) = words.iter().position(|word| index_after(word, "gpu").is_some()) {
        let joined = index_after(words.remove(at), "gpu").filter(|index| !index.is_empty());
        let is_apart = joined.is_none() && words.get(at).is_some_and(|word| index_after(word, "").is_some());
        let index = if is_apart { Some(words.remove(at)) } else { joined };
        if let Some(index) = index {
            labels.insert("gpu".to_owned(), index.to_owned());
        }
    }
    if labels.is_empty() {
        return None;
    }

    let is_caption = |word: &str| CAPTIONS.iter().any(|caption| caption.eq_ignore_ascii_case(word));
    let host = words.into_iter().find(|word| !is_caption(word) && index_after(word, "nvidia").is_none());
    if let Some(host) = host {
        labels.insert("node".to_owned(), host.to_owned());
    }
    Some(labels)
}

/// The series of each column that is read, with the column's index.
fn sources(
    table: &Table,
    file_label: &str,
    scrapes: &mut Scrapes,
    diagnostics: &mut Diagnostics,
) -> Result<Vec<(usize, Source)>, Invalid> {
    let mut sources = Vec::new();
    let mut has_unnamed = false;
    for (index, title) in
        table.layout.titles.iter().enumerate().skip(1).filter(|(_, title)| !title.is_empty())
    {
        let as_series = if title.contains('{') { series(title.trim_start_matches("Value ")) } else { None };
        let Some(mut labels) = as_series.map(|(labels, _)| labels).or_else(|| labels_in_words(title)) else {
            let problem = format!("the series {} does not say which GPU it is", quote(title));
            return Err(Invalid::new(problem, LEGEND));
        };
        let names = &scrapes.settings.table;
        let place = names
            .find(Role::Uuid, &labels)
            .or(names.find(Role::Node, &labels))
            .or(label(&labels, "instance"));
        if place.is_none() && table.options.node.is_none() {
            labels.insert("node".to_owned(), file_label.to_owned());
        }
        has_unnamed |= name_of(&labels).is_none();
        match scrapes.source(&labels)? {
            Some(source) => sources.push((index, source)),
            None => diagnostics.note(format!("the column {} is of a metric that is not read", quote(title))),
        }
    }
    if has_unnamed {
        diagnostics.note("read as a Grafana panel of GPU utilization in percent");
    }
    Ok(sources)
}

pub(crate) fn read_grafana(
    table: &mut Table,
    file_label: &str,
    diagnostics: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let options = table.options;
    let titles = table.layout.titles.clone();
    let mut scrapes = Scrapes::new(options, diagnostics);
    let columns = sources(table, file_label, &mut scrapes, diagnostics);
    let mut columns = columns.map_err(|invalid| Diagnostic { line: table.layout.line, invalid })?;

    let mut latest = Instant::EPOCH;
    table.each_row(diagnostics, |row, diagnostics| {
        let [first, second] = row.instants("timestamp")?;
        latest = if first <= latest { second } else { first };
        // A GPU has a column for each pod that held it in turn. Two at one time are two GPUs.
        let mut filled = HashMap::new();
        for (index, source) in &mut columns {
            let cell = row.cell(*index).replace(',', ".");
            let title = &titles[*index];
            let digits = cell.trim_end_matches('%').trim_end();
            // NaN is a point with no valid value, where the others are no point at all.
            if (is_no_value(digits) && !digits.eq_ignore_ascii_case("nan")) || digits == "undefined" {
                continue;
            }
            if digits.parse::<f64>().is_err() {
                return Err(
                    Invalid::expected("a number", &cell, "export the panel without formatted data").at(title)
                );
            }
            let is_vague = source.marks.is_some() && !title.contains('{');
            if is_vague && let Some(other) = filled.insert(source.gpu().clone(), title) {
                let problem = format!(
                    "this and {} both have a value, and the legend makes one GPU of them",
                    quote(other)
                );
                return Err(Invalid::new(problem, LEGEND).at(title));
            }
            // The panel may show a fraction as a percentage.
            if cell.ends_with('%') {
                source.unit = Unit::PERCENT;
            }
            scrapes.add(source, latest, number(digits), diagnostics);
        }
        if scrapes.waiting_count > WAITING_MAX { scrapes.flush(false, diagnostics) } else { Ok(()) }
    })?;
    diagnostics.note_zone(&options.zone);
    scrapes.finish(diagnostics)
}
