//! What `dcgmi dmon` and a plain `nvidia-smi` print, rewritten as the CSV of `--query-gpu`.

use rust_decimal::Decimal;

use crate::decode::{Rows, Source, Text, each_line, unreadable};
use crate::outcome::{Diagnostic, Diagnostics};

const HEAD_LINES: usize = 20;

pub(crate) fn is_dcgmi(head: &str) -> bool {
    head.lines().take(HEAD_LINES).any(|line| dcgmi_titles(line).is_some())
}

pub(crate) fn is_plain_table(head: &str) -> bool {
    head.lines().take(HEAD_LINES).any(|line| line.starts_with("| NVIDIA-SMI "))
}

fn dcgmi_titles(line: &str) -> Option<Vec<String>> {
    let mut words = line.trim_start().strip_prefix('#')?.split_whitespace();
    (words.next()? == "Entity").then(|| words.map(str::to_owned).collect())
}

/// The table has a header and then one line for each line of `text`, so that errors can name the line.
pub(crate) fn dcgmi_as_table(text: Text, diagnostics: &mut Diagnostics) -> Result<Source, Diagnostic> {
    let mut rows = Rows::new().map_err(unreadable)?;
    let mut titles = Vec::new();
    let mut has_instances = false;
    each_line(text, |number, line| {
        let mut cells = Vec::new();
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["GPU", index, ref values @ ..] => cells = dcgmi_cells(&titles, index, values),
            ["GPU-I" | "GPU-CI", ..] => has_instances = true,
            _ => {
                if let Some(new_titles) = dcgmi_titles(line) {
                    titles = new_titles;
                }
                if !titles.is_empty() && !titles.iter().any(|title| title == "GPUTL" || title == "GRACT") {
                    let remedy = "log again with dcgmi dmon -e 203,1001";
                    return Err(Diagnostic::new(number, "the log has neither GPUTL nor GRACT", remedy));
                }
            }
        }
        rows.push(&cells).map_err(unreadable)?;
        Ok(true)
    })?;
    if has_instances {
        diagnostics.note("the rows of MIG instances do not say which GPU they are in, and are not read; dcgm-exporter's do");
    }
    rows.finish(Some(&["index", "utilization.gpu", "memory.used"].map(str::to_owned))).map_err(unreadable)
}

/// A row's index, utilization and memory.
fn dcgmi_cells(titles: &[String], index: &str, values: &[&str]) -> Vec<String> {
    let value = |title: &str| {
        // A missing value may be left blank, and then no value of the row can be matched to its title.
        if values.len() != titles.len() {
            return None;
        }
        let position = titles.iter().position(|own| own == title)?;
        values[position].parse::<Decimal>().ok()
    };
    let engine_percent = || value("GRACT")?.checked_mul(Decimal::ONE_HUNDRED);
    let cell = |number: Option<Decimal>| number.map_or("N/A".to_owned(), |number| number.to_string());
    vec![index.to_owned(), cell(value("GPUTL").or_else(engine_percent)), cell(value("FBUSD"))]
}

/// Rewrites a heading such as `Mon Jun  1 00:20:00 2026` as a time that the reader of tables accepts.
fn heading_time(line: &str) -> Option<String> {
    let [_, month, day, clock, year] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    (clock.matches(':').count() == 2 && !line.starts_with('|'))
        .then(|| format!("{month} {day} {year} {clock}"))
}

/// A GPU has two lines of three boxes each: its index and name on the first, its memory and utilization on the second.
pub(crate) fn plain_as_table(text: Text) -> Result<Source, Diagnostic> {
    let mut rows = Rows::new().map_err(unreadable)?;
    let mut time = String::new();
    // The index and name from the line before, if that was a GPU's first line.
    let mut gpu: Option<(String, String)> = None;
    each_line(text, |_, line| {
        let boxes: Vec<Vec<&str>> =
            line.trim().trim_matches('|').split('|').map(|text| text.split_whitespace().collect()).collect();
        let mut cells = Vec::new();
        if let Some(new_time) = heading_time(line) {
            time = new_time;
        }
        match (&boxes[..], gpu.take()) {
            ([_, memory, load], Some((index, name))) => {
                let [used, utilization] =
                    [memory, load].map(|words| words.first().copied().unwrap_or_default());
                let used = used.strip_suffix("MiB").unwrap_or("N/A");
                cells = vec![time.clone(), index, name, utilization.to_owned(), used.to_owned()];
            }
            ([left, bus, _], None) if bus.first().is_some_and(|id| id.contains(':')) => {
                if let [index, name @ .., _persistence] = &left[..] {
                    // A name that is cut short would be taken for another product.
                    let name = Some(name.join(" ")).filter(|name| !name.contains("...")).unwrap_or_default();
                    gpu = Some(((*index).to_owned(), name));
                }
            }
            _ => {}
        }
        rows.push(&cells).map_err(unreadable)?;
        Ok(true)
    })?;
    rows.finish(Some(&["timestamp", "index", "name", "utilization.gpu", "memory.used"].map(str::to_owned)))
        .map_err(unreadable)
}
