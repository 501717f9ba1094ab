//! A contract's statement.

use gpuledger_api::v1;
use gpuledger_core::Currency;

use super::figures::{self, HOURS, HOURS_ON_DEMAND, MONEY};
use super::heading::{self, in_one_line};
use super::incidents::{incident_table, unit_table};
use super::lines::{breakdown_table, correction_table, has_breakdown, line_table};
use crate::page::{Page, Row, RowStyle, Surface, brief, grouped, is_zero, local_time, window};

pub fn statement(statement: &v1::Statement) -> String {
    let v1::Statement { time_zone, currency_code, .. } = statement;
    let mut page = Page::default();
    head(&mut page, statement);
    let blocking_label = if statement.number.is_some() { "WAIVED" } else { "BLOCKS THE CLOSE" };
    figures::own_findings(&mut page, statement, &statement.findings, blocking_label);

    line_table(&mut page, statement, &|_| None);
    if has_breakdown(statement) {
        breakdown_table(&mut page, statement);
    }
    for correction in &statement.corrections {
        correction_table(&mut page, statement, correction);
    }
    incident_table(&mut page, statement);
    for line in statement.lines.iter().filter(|line| line.kind == "downtime_credit") {
        unit_table(&mut page, line, currency_code);
    }
    if has_own_figures(statement) {
        own_figures(&mut page, statement);
    }
    if has_ratios(statement) {
        figures::ratios(&mut page, statement.utilization.as_ref(), has_reservations(statement));
    }
    figures::claims(&mut page, statement.claim.as_slice(), time_zone);
    balance_table(&mut page, &statement.balances, time_zone);
    if !statement.is_customers_copy() {
        figures::method(&mut page, statement.method.as_ref());
    }
    page.into_text()
}

/// The title, the amount, the hours and the references.
fn head(page: &mut Page, statement: &v1::Statement) {
    let v1::Statement { contract, customer, time_zone, currency_code, .. } = statement;
    let whose = if customer.is_empty() { contract.clone() } else { format!("{customer} ({contract})") };
    let mut title = heading::title(statement);
    if let Some(mark) = heading::mark(statement) {
        title = title.replacen("Statement", &format!("{mark} statement"), 1);
    }
    page.title(&format!("{title}: {whose}"));

    if !statement.corrections_only {
        page.paragraph(0, &window(statement.start_time, statement.end_time, time_zone));
    }
    let due = statement.money.as_ref().map_or("", |money| &money.due);
    let label = if due.starts_with('-') { "Credit note" } else { "Amount due" };
    page.paragraph(0, &format!("{label}: {currency_code} {}", grouped(due)));
    if let Some(hours) = statement.hours.as_ref().filter(|_| has_gpu_hours(statement)) {
        page.paragraph(0, &format!("Billed: {} GPU-hours{}", brief(&hours.billable), active_beside(hours)));
    }

    let provider = in_one_line(&format!("{}\n{}", statement.provider(), statement.provider_address()));
    if !provider.is_empty() {
        page.paragraph(0, &format!("Issued by {provider}"));
    }
    for (label, value) in heading::references(statement) {
        page.paragraph(0, &format!("{label}: {value}"));
    }
    if let Some(actor) = &statement.closed_by {
        let by = if actor.is_empty() || statement.is_customers_copy() {
            String::new()
        } else {
            format!(" by {actor}")
        };
        page.paragraph(0, &format!("Closed {}{by}", local_time(statement.close_time, time_zone)));
    }
    if let Some(attestation) = &statement.attestation {
        page.paragraph(0, &format!("Signed SHA-256 {}", attestation.sha256));
    }
    for notice in heading::notices(statement) {
        page.paragraph(0, &notice);
    }
}

/// What follows the billed hours in the headline. Hours with no samples may have been active too.
fn active_beside(hours: &v1::Hours) -> String {
    let is_observed = !is_zero(&hours.active) || !is_zero(&hours.idle);
    match (is_observed, is_zero(&hours.unobserved)) {
        _ if is_zero(&hours.allocated) => String::new(),
        (false, false) => "; active hours were not measured".to_owned(),
        (true, false) => format!("; active: at least {}", brief(&hours.active)),
        (_, true) => format!("; active: {}", brief(&hours.active)),
    }
}

pub(super) fn statement_name(number: Option<i64>) -> String {
    number.map_or("DRAFT statement".to_owned(), |number| format!("Statement {number}"))
}

/// Whether it has a period of its own to state, and not only corrections.
pub(crate) fn has_own_figures(statement: &v1::Statement) -> bool {
    !statement.corrections_only
        && (statement.start_time != statement.end_time || statement.corrections.is_empty())
}

pub(crate) fn has_gpu_hours(statement: &v1::Statement) -> bool {
    statement.hours.as_ref().is_some_and(|hours| !is_zero(&hours.available) || !is_zero(&hours.undelivered))
}

pub(crate) fn has_reservations(statement: &v1::Statement) -> bool {
    statement.hours.as_ref().is_some_and(|hours| !is_zero(&hours.reserved) || !is_zero(&hours.undelivered))
}

/// A forecast has no use to measure, and a part has no ratios of its own.
pub(crate) fn has_ratios(statement: &v1::Statement) -> bool {
    has_gpu_hours(statement)
        && statement.utilization.is_some()
        && statement.state() != v1::StatementState::Forecast
}

/// The tables of the statement's hours, readings and money, in total and by model.
pub(crate) fn own_figures(page: &mut impl Surface, statement: &v1::Statement) {
    let v1::Statement { models, currency_code, .. } = statement;
    if has_gpu_hours(statement) {
        let hours = models.iter().map(|model| (model.model.as_str(), model.hours.as_ref()));
        let rows = if has_reservations(statement) { HOURS } else { HOURS_ON_DEMAND };
        figures::table(page, "GPU-hours", &figures::columns(statement.hours.as_ref(), hours), rows);
        figures::readings(page, statement.readings.as_ref());
    }

    let money = models.iter().map(|model| (model.model.as_str(), model.money.as_ref()));
    let mut columns = figures::columns(statement.money.as_ref(), money);
    // With items, the total is no longer that of a single model.
    if let Some((name, _)) = columns.first_mut().filter(|(_, total)| total.items.is_some()) {
        *name = "Total";
    }
    figures::table(page, currency_code, &columns, MONEY);
}

pub(crate) fn balance_table(page: &mut impl Surface, balances: &[v1::Balance], zone: &str) {
    let row = |balance: &v1::Balance| -> Row {
        let v1::Balance { opening, corrected, granted, used, expired, refunded, closing, .. } = balance;
        let amounts =
            [opening, corrected, granted, used, expired, refunded, closing].map(|amount| grouped(amount));
        let mut row: Row =
            [balance_name(&balance.kind, &balance.id, &balance.unit)].into_iter().chain(amounts).collect();
        if balance.expire_time.is_some() {
            row.notes.push(format!("Valid until {}.", local_time(balance.expire_time, zone)));
        }
        row
    };
    if !balances.is_empty() {
        let header = Row::from_iter([
            "Balance",
            "Opening",
            "Corrected",
            "Granted",
            "Used",
            "Expired",
            "Refunded",
            "Closing",
        ]);
        let with_top_ups = |balance: &v1::Balance| -> Vec<Row> {
            let top_ups = balance.top_ups.iter().map(|top_up| row(top_up).styled(RowStyle::Detail));
            [row(balance)].into_iter().chain(top_ups).collect()
        };
        page.table("lr", header, balances.iter().flat_map(with_top_ups));
    }
}

/// A balance in GPU-hours says so, since the others are in the statement's currency.
pub(super) fn balance_name(kind: &str, id: &str, unit: &str) -> String {
    if unit == Currency::GPU_HOURS.to_string() {
        format!("{kind} {id}, {unit}")
    } else if kind == id {
        kind.to_owned()
    } else {
        format!("{kind} {id}")
    }
}
