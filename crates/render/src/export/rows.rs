//! A statement's lines as the rows of a file.

use gpuledger_api::v1;

use crate::text::heading::label_key;

/// The statement's lines or, if it has a breakdown, each part's share of them. Either way they add up to it.
pub(super) fn lines_by_part(statement: &v1::Statement) -> Vec<(Option<&v1::BreakdownPart>, Vec<v1::Line>)> {
    if statement.breakdown_by.is_none() {
        return vec![(None, statement.lines.clone())];
    }
    statement.breakdown.iter().map(|part| (Some(part), statement.lines_of(part))).collect()
}

/// The title of the column that names each row's part, if any of `statements` has a breakdown.
pub(super) fn label_column<'s>(statements: impl IntoIterator<Item = &'s v1::Statement>) -> Option<String> {
    let broken_down = statements.into_iter().find(|statement| statement.breakdown_by.is_some())?;
    Some(format!("label:{}", label_key(broken_down)))
}

/// A `quantity` as GPU-hours, and as units of an item. One of the two is empty.
pub(super) fn hours_or_units<'q>(quantity: &'q str, unit: Option<&String>) -> (&'q str, &'q str) {
    if unit.is_some() { ("", quantity) } else { (quantity, "") }
}
