//! A Grafana panel saved as CSV: a time, and then a column for each series.

use gpuledger_core::{Instant, Invalid, quote};

use crate::dcgm::{Labels, Metric, label, metric};
use crate::exposition::series;
use crate::report::{Fault, Report};
use crate::samples::WAITING_MAX;
use crate::scrapes::Scrapes;
use crate::table::Table;

/// A legend is the series' labels, or text such as "node-1 GPU 0".
fn labels(title: &str, file_label: &str, has_node: bool) -> Option<Labels> {
    let mut labels = title
        .find('{')
        .and_then(|_| series(title.trim_start_matches("Value ")))
        .map(|it| it.0)
        .unwrap_or_default();
    if labels.is_empty() {
        let words: Vec<&str> = title
            .split([' ', ',', ':', '/', '(', ')', '#', '='])
            .filter(|it| !it.is_empty() && *it != "-")
            .collect();
        let uuid = words.iter().find(|word| word.starts_with("GPU-") && word.len() > 8);
        let at = words.iter().position(|word| {
            word.get(..3).is_some_and(|it| it.eq_ignore_ascii_case("gpu"))
                && word[3..].trim_start_matches('-').bytes().all(|it| it.is_ascii_digit())
        });
        let index = at.and_then(|at| {
            Some(words[at][3..].trim_start_matches('-'))
                .filter(|it| !it.is_empty())
                .or(words.get(at + 1).copied())
        });
        let index = index.filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
        labels.extend(
            [uuid.map(|it| ("UUID", *it)).or(index.map(|it| ("gpu", it)))?]
                .map(|(name, value)| (name.to_owned(), value.to_owned())),
        );
        let host = words
            .iter()
            .enumerate()
            .find(|(place, word)| Some(*place) != at && Some(**word) != index && Some(*word) != uuid);
        labels.extend(host.map(|(_, host)| ("node".to_owned(), (*host).to_owned())));
    }
    if !has_node
        && label(&labels, &["UUID", "uuid", "Hostname", "hostname", "kubernetes_node", "node"]).is_none()
    {
        labels.insert("node".to_owned(), file_label.to_owned());
    }
    Some(labels)
}

pub(crate) fn read(table: &mut Table, file_label: &str, report: &mut Report) -> Result<(), Fault> {
    let (options, line) = (table.options, table.layout.line);
    let (mut scrapes, mut columns, mut has_unnamed) = (Scrapes::new(options), Vec::new(), false);
    let titles = table.layout.titles.clone();
    for (index, title) in titles.iter().enumerate().skip(1).filter(|(_, title)| !title.is_empty()) {
        let unknown = || {
            Fault::new(
                line,
                format!("the series {} does not say which GPU it is", quote(title)),
                "set the panel's legend to {{UUID}}, or to {{Hostname}} GPU {{gpu}}",
            )
        };
        let labels = labels(title, file_label, options.node.is_some()).ok_or_else(unknown)?;
        if label(&labels, &["UUID", "uuid"]).is_none() && titles[..index].contains(title) {
            return Err(unknown());
        }
        let name = label(&labels, &["__name__"]);
        has_unnamed |= name.is_none();
        if let Some(metric) = name.map_or(Some(Metric::Utilization), metric) {
            columns.push((
                index,
                metric,
                scrapes.origin(&labels).map_err(|invalid| Fault { line, invalid })?,
            ));
        }
    }
    let mut latest = Instant::EPOCH;
    table.each_row(report, |row, report| {
        let [first, second] = row.instants("timestamp")?;
        latest = if first <= latest { second } else { first };
        for (index, metric, origin) in &columns {
            let cell = row.cell(*index).replace(',', ".");
            let number = cell.trim_end_matches('%').trim_end();
            if number.parse::<f64>().is_ok() {
                // A fraction that the panel shows as a percentage.
                let shift = if cell.ends_with('%') && *metric != Metric::Utilization { "e-2" } else { "" };
                scrapes.add(origin, *metric, latest, &format!("{number}{shift}"));
            } else if !crate::table::is_no_value(number) && number != "undefined" {
                return Err(Invalid::expected("a number", &cell, "export the panel without formatted data")
                    .at(&titles[*index]));
            }
        }
        if scrapes.waiting_count > WAITING_MAX { scrapes.flush(false, report) } else { Ok(()) }
    })?;
    if has_unnamed {
        report.note("read as a Grafana panel of GPU utilization in percent");
    }
    report.note_zone(&options.zone);
    scrapes.finish(report)
}
