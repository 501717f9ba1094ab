//! What a close did, and the statements that closes issue.

use std::collections::BTreeMap;

use gpuledger_api::v1;

use crate::page::{Page, Row, RowStyle, counted, grouped, is_zero, plain};

/// Up to this many contracts are all listed.
const ROWS_MAX: usize = 20;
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

/// The table of [`close`], followed by the loose ends that belong to no contract, and the totals.
pub fn whole_close(period: &str, answer: &v1::ClosePeriodResponse, is_dry_run: bool) -> String {
    with_the_rest(close(period, &answer.results, is_dry_run), answer)
}

/// Like [`whole_close`], but of many contracts it lists only those that need attention.
pub fn brief_close(period: &str, answer: &v1::ClosePeriodResponse, is_dry_run: bool) -> String {
    if answer.results.len() <= ROWS_MAX {
        return whole_close(period, answer, is_dry_run);
    }
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for result in &answer.results {
        *counts.entry(outcome_words(result, is_dry_run).0).or_default() += 1;
    }
    let counts = Vec::from_iter(counts.into_iter().map(|(outcome, count)| format!("{count} {outcome}")));
    let mut page = Page::default();
    page.title(&format!("Close of {period}: {}", counts.join(", ")));

    let mut troubled = Vec::from_iter(
        answer.results.iter().filter(|result| !result_row(result, is_dry_run).notes.is_empty()),
    );
    troubled.sort_by_key(|result| result.outcome() != v1::CloseOutcome::Blocked);
    if troubled.is_empty() {
        page.paragraph(0, "No contract needs attention. To list them all, give --all.");
    } else {
        let header = Row::from_iter(["Needs attention", "Outcome", "Statement", "Due"]);
        page.table("llr", header, troubled.into_iter().map(|result| result_row(result, is_dry_run)));
    }
    with_the_rest(page.into_text(), answer)
}

fn with_the_rest(contracts: String, answer: &v1::ClosePeriodResponse) -> String {
    let mut page = Page::default();
    let is_blocked = answer.results.iter().any(|result| result.outcome() == v1::CloseOutcome::Blocked);
    let blocking = if is_blocked { "Blocks every contract" } else { "Waived" };
    for loose_end in &answer.loose_ends {
        page.gap();
        let label = if loose_end.blocks_close { blocking } else { "Warning" };
        page.paragraph(0, &describe(label, loose_end));
    }
    for totals in &answer.totals {
        add_totals(&mut page, totals);
    }
    let rest = page.into_text();
    if rest.is_empty() { contracts } else { format!("{contracts}\n{rest}") }
}

fn add_totals(page: &mut Page, totals: &v1::CloseTotals) {
    let currency = &totals.currency_code;
    let figures = [
        ("Gross", &totals.gross),
        ("Less credits", &totals.credits),
        ("Shortfalls and one-off charges", &totals.other),
        ("Less prepaid", &totals.prepaid),
        ("Corrections", &totals.corrections),
    ];
    let rows = figures.into_iter().filter(|(_, amount)| !is_zero(amount));
    let rows = rows.map(|(name, amount)| Row::from_iter([name, &grouped(amount)]));
    let due = Row::from_iter(["Due", &grouped(&totals.due)]).styled(RowStyle::Total);
    page.gap();
    let title = format!("Total of {}", counted(totals.statement_count, "statement"));
    page.table("lr", Row::from_iter([&title, currency]), rows.chain([due]));

    let Some(movement) = &totals.movement else { return };
    let row = |moved: &v1::Movement| -> Row {
        let name = if moved.contract.is_empty() { "All contracts" } else { &moved.contract };
        let amounts =
            [&moved.previous_net, &moved.volume, &moved.price, &moved.credits, &moved.other, &moved.net];
        [name.to_owned()].into_iter().chain(amounts.map(|amount| grouped(amount))).collect()
    };
    page.gap();
    let header = Row::from_iter([
        &format!("Net, {currency}"),
        "Last month",
        "+ Volume",
        "+ Price",
        "+ Credits",
        "+ Other",
        "= Now",
    ]);
    let all = row(movement).styled(RowStyle::Total);
    page.table("lrrrrrr", header, totals.largest_movements.iter().map(row).chain([all]));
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

/// What became of the contract, and what its blockers are called.
fn outcome_words(result: &v1::CloseResult, is_dry_run: bool) -> (&'static str, &'static str) {
    match result.outcome() {
        v1::CloseOutcome::Skipped => ("left out as empty", ""),
        v1::CloseOutcome::Closed if is_dry_run => ("would close", "Waived"),
        v1::CloseOutcome::Closed => ("closed", "Waived"),
        v1::CloseOutcome::AlreadyClosed => ("already closed", ""),
        v1::CloseOutcome::Blocked => ("BLOCKED", "Blocked"),
        v1::CloseOutcome::NoStatement | v1::CloseOutcome::Unspecified => ("nothing to state", ""),
    }
}

fn result_row(result: &v1::CloseResult, is_dry_run: bool) -> Row {
    let (outcome, blocker_label) = outcome_words(result, is_dry_run);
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
