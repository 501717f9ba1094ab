//! The output of `nvidia-smi dmon`, rewritten as the CSV of `--query-gpu`.

use crate::decode::{Rows, Source, Text, each_line, unreadable};
use crate::outcome::{Diagnostic, Diagnostics};

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split([' ', '\t', ',', '\n']).filter(|word| !word.is_empty())
}

/// The column titles in lower case, if `line` is a header.
fn titles(line: &str) -> Option<Vec<String>> {
    let words: Vec<String> = words(line.strip_prefix('#')?).map(str::to_lowercase).collect();
    let has = |title: &str| words.iter().any(|word| word == title);
    (has("gpu") && (has("sm") || has("pwr") || has("fb")) && !has("pid")).then_some(words)
}

pub(crate) fn is_dmon(head: &str) -> bool {
    head.lines().take(20).any(|line| titles(line.trim_start()).is_some())
}

/// A row's index, utilization, memory and time. Empty if its `gpu` is not an index.
fn row_cells(header: &[String], words: &[&str]) -> Vec<String> {
    let word = |title: &str| header.iter().position(|own| own == title).map_or("", |index| words[index]);
    if !word("gpu").bytes().all(|byte| byte.is_ascii_digit()) {
        return Vec::new();
    }
    let time = format!("{} {}", dashed_date(word("date")).unwrap_or_default(), word("time"));
    vec![word("gpu").to_owned(), word("sm").to_owned(), word("fb").to_owned(), time]
}

/// Turns `20260601` into `2026-06-01`.
fn dashed_date(date: &str) -> Option<String> {
    Some(format!("{}-{}-{}", date.get(..4)?, date.get(4..6)?, date.get(6..)?))
}

/// The table has a header and then one line for each line of `text`, so that errors can name the line.
pub(crate) fn dmon_as_table(text: Text, diagnostics: &mut Diagnostics) -> Result<Source, Diagnostic> {
    let mut rows = Rows::new().map_err(unreadable)?;
    let mut header = Vec::new();
    let mut has_times = false;
    let mut first_skipped_line = None;
    each_line(text, |number, line| {
        let words: Vec<&str> = words(line).collect();
        let is_comment = line.trim_start().starts_with('#');
        let mut cells = Vec::new();
        if let Some(titles) = titles(line.trim_start()) {
            let has = |title: &str| titles.iter().any(|own| own == title);
            if !has("sm") {
                return Err(Diagnostic::new(number, "the log has no sm column", "log again with dmon -s u"));
            }
            has_times = has("date") && has("time");
            header = titles;
        } else if words.len() == header.len() && !is_comment {
            cells = row_cells(&header, &words);
        }
        if cells.is_empty() && !words.is_empty() && !is_comment {
            first_skipped_line.get_or_insert(number);
        }
        rows.push(&cells).map_err(unreadable)?;
        Ok(true)
    })?;

    if let Some(line) = first_skipped_line {
        diagnostics.note(format!("passed over lines that are not whole rows, first {line}"));
    }
    let titles = ["index", "utilization.gpu", "memory.used", if has_times { "timestamp" } else { "unused" }];
    rows.finish(Some(&titles.map(str::to_owned))).map_err(unreadable)
}
