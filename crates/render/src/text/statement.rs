//! A contract's statement.

use gpuledger_api::v1;
use gpuledger_core::Currency;

use super::figures::{self, Figure, MONEY, percent};
use crate::page::{
    Page, Row, RowStyle, Surface, grouped, grouped_if_any, is_zero, local_time, some_of, window,
};

/// More are in the JSON.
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
    figures::replacements(statement).for_each(|notice| page.paragraph(0, &notice));
    figures::findings(
        &mut page,
        &statement.findings,
        if statement.number.is_some() { "WAIVED" } else { "BLOCKS THE CLOSE" },
    );

    let header = Row::from_iter(["Line", "GPU-hours", "Rate", currency_code]);
    let total = Row::from_iter(["Due", "", "", &grouped(due)]).styled(RowStyle::Total);
    page.table("lr", header, statement.lines.iter().map(line).chain([total]));
    statement.corrections.iter().for_each(|it| correction(&mut page, it, currency_code));
    if statement.start_time != statement.end_time || statement.corrections.is_empty() {
        own_figures(&mut page, statement);
        figures::ratios(&mut page, statement.utilization.as_ref());
    }
    figures::claims(&mut page, statement.claim.as_slice(), time_zone);
    balance_table(&mut page, &statement.balances, time_zone);
    figures::method(&mut page, statement.method.as_ref());
    page.into_text()
}

pub(crate) fn statement_name(number: Option<i64>) -> String {
    number.map_or("DRAFT statement".to_owned(), |number| format!("Statement {number}"))
}

pub(crate) fn correction(page: &mut impl Surface, correction: &v1::Correction, currency_code: &str) {
    let change = |it: &v1::LineChange| {
        let hours = if is_zero(&it.quantity) { String::new() } else { grouped(&it.quantity) };
        Row::from_iter([it.description.clone(), hours, grouped(&it.amount)])
    };
    let title = format!("Correction of {}", correction.period);
    let mut total = Row::from_iter(["Together", "", &grouped(&correction.amount)]).styled(RowStyle::Total);
    let changed = |figure: &Figure<v1::Hours>| {
        let hours = correction.hours.as_ref().map(figure.value).filter(|hours| !is_zero(hours))?;
        let sign = if hours.starts_with('-') { "" } else { "+" };
        Some(format!("{} {sign}{}", figure.name.to_lowercase(), grouped(hours)))
    };
    let mut hours: Vec<String> = Vec::new();
    for change in HOURS.iter().filter_map(changed) {
        if !hours.contains(&change) {
            hours.push(change);
        }
    }
    total.notes.extend((!hours.is_empty()).then(|| format!("GPU-hours: {}.", hours.join("; "))));
    let samples = correction.late_samples.then(|| "samples that came late".to_owned());
    let causes: Vec<String> = samples.into_iter().chain(correction.facts.iter().cloned()).collect();
    total
        .notes
        .extend((!causes.is_empty()).then(|| format!("Because of {}.", some_of(&causes, CAUSES_SHOWN_MAX))));
    page.table(
        "lr",
        Row::from_iter([&title, "GPU-hours", currency_code]),
        correction.lines.iter().map(change).chain([total]),
    );
    figures::findings(page, &correction.findings, &format!("Finding in {}", correction.period));
}

pub(crate) fn own_figures(page: &mut impl Surface, statement: &v1::Statement) {
    let v1::Statement { models, currency_code, .. } = statement;
    let hours = models.iter().map(|it| (it.model.as_str(), it.hours.as_ref()));
    figures::table(page, "GPU-hours", &figures::columns(statement.hours.as_ref(), hours), HOURS);
    figures::readings(page, statement.readings.as_ref());
    let money = models.iter().map(|it| (it.model.as_str(), it.money.as_ref()));
    figures::table(page, currency_code, &figures::columns(statement.money.as_ref(), money), MONEY);
}

fn line(line: &v1::Line) -> Row {
    let [hours, rate] = [&line.quantity, &line.rate].map(|it| grouped_if_any(it.as_ref()));
    let mut row = Row::from_iter([line.description.clone(), hours, rate, grouped(&line.amount)]);
    row.notes.push(format!("[{}] {}", line.id, line.clause));
    row.notes.extend(line.sla_units.iter().take(UNITS_SHOWN_MAX).map(unit));
    if line.sla_units.len() > UNITS_SHOWN_MAX {
        row.notes.push(format!(
            "{} more were down; --format json lists them.",
            line.sla_units.len() - UNITS_SHOWN_MAX
        ));
    }
    row
}

fn unit(unit: &v1::SlaUnitCredit) -> String {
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
    let row = |it: &v1::Balance| -> Row {
        let amounts =
            [&it.opening, &it.corrected, &it.granted, &it.used, &it.expired, &it.refunded, &it.closing];
        let amounts = amounts.map(|amount| grouped(amount));
        let mut row: Row = [balance_name(&it.kind, &it.id, &it.unit)].into_iter().chain(amounts).collect();
        row.notes.extend(it.expire_time.map(|time| format!("Valid until {}.", local_time(Some(time), zone))));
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

pub(crate) fn balance_name(kind: &str, id: &str, unit: &str) -> String {
    if unit == Currency::GPU_HOURS.to_string() {
        format!("{kind} {id}, {unit}")
    } else {
        format!("{kind} {id}")
    }
}
