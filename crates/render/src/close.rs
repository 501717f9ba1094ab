//! What a close did, and the statements that closes issue.

use gpuledger_api::v1;

use crate::page::{Page, Row, grouped, plain};

pub fn close(period: &str, results: &[v1::CloseResult], is_dry_run: bool) -> String {
    let row = |it: &v1::CloseResult| {
        let (outcome, blocking) = match it.outcome() {
            v1::CloseOutcome::Closed if is_dry_run => ("would close", "Waived"),
            v1::CloseOutcome::Closed => ("closed", "Waived"),
            v1::CloseOutcome::AlreadyClosed => ("already closed", ""),
            v1::CloseOutcome::Blocked => ("BLOCKED", "Blocked"),
            v1::CloseOutcome::NoStatement | v1::CloseOutcome::Unspecified => ("nothing to state", ""),
        };
        let number = it.number.map(|number| number.to_string()).unwrap_or_default();
        let due =
            it.due.as_ref().map(|due| format!("{} {}", it.currency_code, grouped(due))).unwrap_or_default();
        let findings =
            it.blockers.iter().map(|it| (blocking, it)).chain(it.warnings.iter().map(|it| ("Warning", it)));
        let notes = findings
            .map(|(label, it)| format!("{label}, {}: {} {}", it.kind, it.message, it.remedy))
            .collect();
        Row { notes, ..Row::from_iter([&it.contract, outcome, &number, &due]) }
    };
    let mut page = Page::default();
    if results.is_empty() {
        page.paragraph(0, &format!("No contract has anything to state for {period}."));
    } else {
        page.table(
            "llr",
            Row::from_iter([&format!("Close of {period}"), "Outcome", "Statement", "Due"]),
            results.iter().map(row),
        );
    }
    page.into_text()
}

/// One line, for a stream.
pub fn feed_entry(statement: &v1::Statement) -> String {
    let v1::Statement { contract, period, currency_code, .. } = statement;
    let due = grouped(statement.money.as_ref().map_or("", |money| &money.due));
    format!("{:>6}  {period}  {currency_code} {due:>16}  {}\n", statement.number(), plain(contract))
}
