//! What a close did, and the statements that closes issue.

use gpuledger_api::v1;

use crate::page::{Page, Row, grouped, plain};

const FACTS_SHOWN_MAX: usize = 10;

fn finding(label: &str, it: &v1::Finding) -> String {
    let v1::Finding { kind, message, remedy, facts, .. } = it;
    if remedy.is_empty() {
        return format!("{label}, {kind}: a loose end of no contract, listed below.");
    }
    let mut text = format!("{label}, {kind}: {message} {remedy}");
    if !facts.is_empty() {
        let more = if facts.len() > FACTS_SHOWN_MAX { " and more" } else { "" };
        text += &format!(" Facts: {}{more}.", facts[..facts.len().min(FACTS_SHOWN_MAX)].join(", "));
    }
    text.extend(it.audit_id.as_ref().map(|id| format!(" In the audit: {id}")));
    text
}

/// With the loose ends that belong to no contract.
pub fn whole_close(period: &str, answer: &v1::ClosePeriodResponse, is_dry_run: bool) -> String {
    let mut page = Page::default();
    let is_blocked = answer.results.iter().any(|it| it.outcome() == v1::CloseOutcome::Blocked);
    let blocking = if is_blocked { "Blocks every contract" } else { "Waived" };
    for loose_end in &answer.loose_ends {
        page.gap();
        page.paragraph(0, &finding(if loose_end.blocks_close { blocking } else { "Warning" }, loose_end));
    }
    let gap = if answer.loose_ends.is_empty() { "" } else { "\n" };
    format!("{}{gap}{}", close(period, &answer.results, is_dry_run), page.into_text())
}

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
        // A finding with no remedy is one of the loose ends below the table, in short.
        let findings = findings.filter(|(_, it)| it.blocks_close || !it.remedy.is_empty());
        let notes = findings.map(|(label, it)| finding(label, it)).collect();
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
