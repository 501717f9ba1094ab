//! The output of `nvidia-smi dmon`, rewritten as the CSV of `--query-gpu`.

use crate::decode::{Rows, Source, Text, each_line, unreadable};
use crate::outcome::{Diagnostic, Diagnostics};

fn titles(line: &str) -> Option<Vec<String>> {
    let words: Vec<String> = line
        .strip_prefix('#')?
        .split([' ', '\t', ',', '\n'])
        .filter(|it| !it.is_empty())
        .map(str::to_lowercase)
        .collect();
    let has = |title: &str| words.iter().any(|word| word == title);
    (has("gpu") && (has("sm") || has("pwr") || has("fb")) && !has("pid")).then_some(words)
}

pub(crate) fn is_dmon(head: &str) -> bool {
    head.lines().take(20).any(|line| titles(line.trim_start()).is_some())
}

/// Its lines are those of `text`, after a header.
pub(crate) fn dmon_as_table(text: Text, diagnostics: &mut Diagnostics) -> Result<Source, Diagnostic> {
    let (mut rows, mut header, mut first_odd) = (Rows::new().map_err(unreadable)?, Vec::new(), None);
    let mut has_times = false;
    each_line(text, |number, line| {
        let words: Vec<&str> = line.split([' ', '\t', ',', '\n']).filter(|it| !it.is_empty()).collect();
        let mut cells = Vec::new();
        if let Some(titles) = titles(line.trim_start()) {
            let has = |title: &str| titles.iter().any(|it| it == title);
            if !has("sm") {
                return Err(Diagnostic::new(number, "the log has no sm column", "log again with dmon -s u"));
            }
            (has_times, header) = (has("date") && has("time"), titles);
        } else if words.len() == header.len() && !line.trim_start().starts_with('#') {
            let word =
                |title: &str| header.iter().position(|it| it == title).map_or("", |index| words[index]);
            let date = word("date");
            let date = date
                .get(..4)
                .zip(date.get(4..6))
                .zip(date.get(6..))
                .map(|((year, month), day)| format!("{year}-{month}-{day}"));
            let time = format!("{} {}", date.unwrap_or_default(), word("time"));
            let is_row = word("gpu").bytes().all(|byte| byte.is_ascii_digit());
            cells.extend(
                [word("gpu"), word("sm"), word("fb"), &time]
                    .map(str::to_owned)
                    .into_iter()
                    .filter(|_| is_row),
            );
        }
        if cells.is_empty() && !words.is_empty() && !line.trim_start().starts_with('#') {
            first_odd.get_or_insert(number);
        }
        rows.push(&cells).map(|()| true).map_err(unreadable)
    })?;
    first_odd
        .inspect(|line| diagnostics.note(format!("passed over lines that are not whole rows, first {line}")));
    let titles = ["index", "utilization.gpu", "memory.used", if has_times { "timestamp" } else { "unused" }];
    rows.finish(Some(&titles.map(str::to_owned))).map_err(unreadable)
}
