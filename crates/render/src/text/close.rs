//! What a close did, and the statements that closes issue.

use gpuledger_api::v1;

use crate::page::{Page, Row, grouped, plain};

const FACTS_SHOWN_MAX: usize = 10;

fn describe(label: &str, finding: &v1::Finding) -> String {
    let v1::Finding { kind, message, remedy, facts, audit_id, .. } = finding;
    if remedy.is_empty() {
        return format!("{label}, {kind}: a loose end of no contract, listed below.");
    }
    let mut text = format!("{label}, {kind}: {message} {remedy}");
    if !facts.is_empty() {
        let more = if facts.len() > FACTS_SHOWN_MAX { " and more" } else { "" };
        text += &format!(" Facts: {}{more}.", facts[..facts.len().min(FACTS_SHOWN_MAX)].join(", "));
    }
    if let Some(id) = audit_id {
        text += &format!(" In the audit: {id}");
    }
    text
}

/// The table of [`close`], followed by the loose ends that belong to no contract.
pub fn whole_close(period: &str, answer: &v1::ClosePeriodResponse, is_dry_run: bool) -> String {
    let mut page = Page::default();
    let is_blocked = answer.results.iter().any(|result| result.outcome() == v1::CloseOutcome::Blocked);
    let blocking = if is_blocked { "Blocks every contract" } else { "Waived" };
    for loose_end in &answer.loose_ends {
        page.gap();
        let label = if loose_end.blocks_close { blocking } else { "Warning" };
        page.paragraph(0, &describe(label, loose_end));
    }
    let gap = if answer.loose_ends.is_empty() { "" } else { "\n" };
    format!("{}{gap}{}", close(period, &answer.results, is_dry_run), page.into_text())
}

/// A table of what the close did for each contract. `period` is empty for a close of corrections only.
pub fn close(period: &str, results: &[v1::CloseResult], is_dry_run: bool) -> String {
    let mut page = Page::default();
    if results.is_empty() {
        page.paragraph(0, &format!("No contract has anything to state for {period}."));
    } else {
        let title = if period.is_empty() { "Corrections".to_owned() } else { format!("Close of {period}") };
        let header = Row::from_iter([&title, "Outcome", "Statement", "Due"]);
        page.table("llr", header, results.iter().map(|result| result_row(result, is_dry_run)));
    }
    page.into_text()
}

fn result_row(result: &v1::CloseResult, is_dry_run: bool) -> Row {
    let (outcome, blocker_label) = match result.outcome() {
        v1::CloseOutcome::Closed if is_dry_run => ("would close", "Waived"),
        v1::CloseOutcome::Closed => ("closed", "Waived"),
        v1::CloseOutcome::AlreadyClosed => ("already closed", ""),
        v1::CloseOutcome::Blocked => ("BLOCKED", "Blocked"),
        v1::CloseOutcome::NoStatement | v1::CloseOutcome::Unspecified => ("nothing to state", ""),
    };
    let number = result.number.map(|number| number.to_string()).unwrap_or_default();
    let due = result.due.as_ref().map(|due| format!("{} {}", result.currency_code, grouped(due)));
    let mut row = Row::from_iter([&result.contract, outcome, &number, &due.unwrap_or_default()]);

    for (label, findings) in [(blocker_label, &result.blockers), ("Warning", &result.warnings)] {
        for finding in findings {
            // A finding with no remedy only points to one of the loose ends below the table.
            if finding.blocks_close || !finding.remedy.is_empty() {
                row.notes.push(describe(label, finding));
            }
        }
    }
    row
}

/// A closed statement in one line, for the feed.
pub fn feed_entry(statement: &v1::Statement) -> String {
    let v1::Statement { contract, period, currency_code, .. } = statement;
    let due = grouped(statement.money.as_ref().map_or("", |money| &money.due));
    let remark = if statement.corrections_only { " (corrections only)" } else { "" };
    format!("{:>6}  {period}  {currency_code} {due:>16}  {}{remark}\n", statement.number(), plain(contract))
}
