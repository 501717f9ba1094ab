//! A contract's statement.

use gpuledger_api::v1;
use gpuledger_core::Currency;

use super::figures::{self, Figure, MONEY, percent};
use crate::page::{
    Page, Row, RowStyle, Surface, grouped, grouped_if_any, is_zero, local_time, some_of, window,
};

/// The JSON lists all of a line's SLA units.
const UNITS_SHOWN_MAX: usize = 8;
const INCIDENTS_SHOWN_MAX: usize = 3;
const CAUSES_SHOWN_MAX: usize = 8;

pub(crate) const HOURS: &[Figure<v1::Hours>] = &[
    Figure::plain("Reserved", |hours| &hours.reserved),
    Figure::detail("+", "overage and on demand", |hours| &hours.overage),
    Figure::detail("+", "rounding", |hours| &hours.rounding),
    Figure::total("Billable", |hours| &hours.billable),
    Figure::detail("=", "active", |hours| &hours.active),
    Figure::detail("+", "idle", |hours| &hours.idle),
    Figure::detail("+", "down", |hours| &hours.down),
    Figure::detail("+", "unobserved", |hours| &hours.unobserved),
    Figure::detail("+", "reserved and unused", |hours| &hours.reserved_unused),
    Figure::detail("+", "rounding", |hours| &hours.rounding),
    Figure::plain("Allocated", |hours| &hours.allocated),
    Figure::detail("", "of which spot", |hours| &hours.spot),
    Figure::detail("", "spare, not billed", |hours| &hours.spare),
    Figure::detail("", "undelivered, not billed", |hours| &hours.undelivered),
];

pub fn statement(statement: &v1::Statement) -> String {
    let v1::Statement { contract, customer, period, time_zone, currency_code, .. } = statement;
    let mut page = Page::default();
    let whose = if customer.is_empty() { contract.clone() } else { format!("{customer} ({contract})") };
    page.title(&format!("{} for {period}: {whose}", statement_name(statement.number)));

    page.paragraph(0, &window(statement.start_time, statement.end_time, time_zone));
    let due = statement.money.as_ref().map_or("", |money| &money.due);
    let label = if due.starts_with('-') { "Credit note" } else { "Amount due" };
    page.paragraph(0, &format!("{label}: {currency_code} {}", grouped(due)));
    if let Some(actor) = &statement.closed_by {
        let by = if actor.is_empty() { String::new() } else { format!(" by {actor}") };
        page.paragraph(0, &format!("Closed {}{by}", local_time(statement.close_time, time_zone)));
    }
    if let Some(attestation) = &statement.attestation {
        page.paragraph(0, &format!("Signed SHA-256 {}", attestation.sha256));
    }
    if let Some(v1::Waiver { actor, reason, finding_kinds }) = &statement.waiver {
        page.paragraph(0, &format!("{actor} waived {}: {reason}", finding_kinds.join(", ")));
    }
    for notice in figures::replacements(statement) {
        page.paragraph(0, &notice);
    }
    let blocking_label = if statement.number.is_some() { "WAIVED" } else { "BLOCKS THE CLOSE" };
    figures::findings(&mut page, &statement.findings, blocking_label);

    let header = Row::from_iter(["Line", "GPU-hours", "Rate", currency_code]);
    let total = Row::from_iter(["Due", "", "", &grouped(due)]).styled(RowStyle::Total);
    page.table("lr", header, statement.lines.iter().map(line_row).chain([total]));
    for correction in &statement.corrections {
        correction_table(&mut page, correction, currency_code);
    }
    let has_only_corrections =
        statement.start_time == statement.end_time && !statement.corrections.is_empty();
    if !has_only_corrections {
        own_figures(&mut page, statement);
        figures::ratios(&mut page, statement.utilization.as_ref());
    }
    figures::claims(&mut page, statement.claim.as_slice(), time_zone);
    balance_table(&mut page, &statement.balances, time_zone);
    figures::method(&mut page, statement.method.as_ref());
    page.into_text()
}

pub(super) fn statement_name(number: Option<i64>) -> String {
    number.map_or("DRAFT statement".to_owned(), |number| format!("Statement {number}"))
}

pub(crate) fn correction_table(page: &mut impl Surface, correction: &v1::Correction, currency_code: &str) {
    let row = |change: &v1::LineChange| {
        let hours = if is_zero(&change.quantity) { String::new() } else { grouped(&change.quantity) };
        Row::from_iter([change.description.clone(), hours, grouped(&change.amount)])
    };
    let title = format!("Correction of {}", correction.period);
    let header = Row::from_iter([&title, "GPU-hours", currency_code]);
    let mut total = Row::from_iter(["Together", "", &grouped(&correction.amount)]).styled(RowStyle::Total);

    let hours = correction.hours.as_ref().map(changed_hours).unwrap_or_default();
    if !hours.is_empty() {
        total.notes.push(format!("GPU-hours: {}.", hours.join("; ")));
    }

    let mut causes = Vec::new();
    if correction.late_samples {
        causes.push("samples that came late".to_owned());
    }
    causes.extend_from_slice(&correction.facts);
    if !causes.is_empty() {
        total.notes.push(format!("Because of {}.", some_of(&causes, CAUSES_SHOWN_MAX)));
    }

    page.table("lr", header, correction.lines.iter().map(row).chain([total]));
    figures::findings(page, &correction.findings, &format!("Finding in {}", correction.period));
}

/// Each figure of `changes` that is not zero, with its name and its sign.
fn changed_hours(changes: &v1::Hours) -> Vec<String> {
    let mut texts = Vec::new();
    for figure in HOURS {
        let hours = (figure.value)(changes);
        if is_zero(hours) {
            continue;
        }
        let sign = if hours.starts_with('-') { "" } else { "+" };
        let text = format!("{} {sign}{}", figure.name.to_lowercase(), grouped(hours));
        // Rounding stands twice in the table of hours.
        if !texts.contains(&text) {
            texts.push(text);
        }
    }
    texts
}

/// The tables of the statement's hours, readings and money, in total and by model.
pub(crate) fn own_figures(page: &mut impl Surface, statement: &v1::Statement) {
    let v1::Statement { models, currency_code, .. } = statement;
    let hours = models.iter().map(|model| (model.model.as_str(), model.hours.as_ref()));
    figures::table(page, "GPU-hours", &figures::columns(statement.hours.as_ref(), hours), HOURS);
    figures::readings(page, statement.readings.as_ref());
    let money = models.iter().map(|model| (model.model.as_str(), model.money.as_ref()));
    figures::table(page, currency_code, &figures::columns(statement.money.as_ref(), money), MONEY);
}

fn line_row(line: &v1::Line) -> Row {
    let hours = grouped_if_any(line.quantity.as_ref());
    let rate = grouped_if_any(line.rate.as_ref());
    let mut row = Row::from_iter([line.description.clone(), hours, rate, grouped(&line.amount)]);
    row.notes.push(format!("[{}] {}", line.id, line.clause));
    row.notes.extend(line.sla_units.iter().take(UNITS_SHOWN_MAX).map(unit_note));
    if line.abridged {
        row.notes.push(super::ABRIDGED.to_owned());
    } else if line.sla_units.len() > UNITS_SHOWN_MAX {
        row.notes.push(format!(
            "{} more were down; --format json lists them.",
            line.sla_units.len() - UNITS_SHOWN_MAX
        ));
    }
    row
}

fn unit_note(unit: &v1::SlaUnitCredit) -> String {
    let uptime = unit.uptime.as_deref().map_or("no value".to_owned(), percent);
    let share = unit.tier_credit.as_ref().map(|credit| format!("{credit}% of {} = ", grouped(&unit.value)));
    let incidents = if unit.incidents.is_empty() {
        "unobserved".to_owned()
    } else {
        some_of(&unit.incidents, INCIDENTS_SHOWN_MAX)
    };
    format!(
        "{}: down {} of {} hours ({incidents}), uptime {uptime}, earns {}{}.",
        unit.unit,
        grouped(&unit.down_hours),
        grouped(&unit.counted_hours),
        share.unwrap_or_default(),
        grouped(&unit.credit)
    )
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
        page.table("lr", header, balances.iter().map(row));
    }
}

/// A balance in GPU-hours says so, since the others are in the statement's currency.
pub(super) fn balance_name(kind: &str, id: &str, unit: &str) -> String {
    if unit == Currency::GPU_HOURS.to_string() {
        format!("{kind} {id}, {unit}")
    } else {
        format!("{kind} {id}")
    }
}
