//! A contract's statement.

use gpuledger_api::v1;

use crate::figures::{self, Figure, MONEY, percent};
use crate::page::{Page, Row, grouped, grouped_if_any, local_time, window};

/// More are in the JSON.
const UNITS_SHOWN_MAX: usize = 8;
const INCIDENTS_SHOWN_MAX: usize = 3;

const HOURS: &[Figure<v1::Hours>] = &[
    ("Reserved", |it| &it.reserved),
    ("  + overage and on demand", |it| &it.overage),
    ("  + rounding", |it| &it.rounding),
    ("Billable", |it| &it.billable),
    ("  = active", |it| &it.active),
    ("  + idle", |it| &it.idle),
    ("  + down", |it| &it.down),
    ("  + unobserved", |it| &it.unobserved),
    ("  + reserved and unused", |it| &it.reserved_unused),
    ("  + rounding", |it| &it.rounding),
    ("Allocated", |it| &it.allocated),
    ("  spare, not billed", |it| &it.spare),
];

pub fn statement(statement: &v1::Statement) -> String {
    let v1::Statement { contract, customer, period, time_zone, currency_code, models, .. } = statement;
    let mut page = Page::default();
    let whose = if customer.is_empty() { contract.clone() } else { format!("{customer} ({contract})") };
    page.title(&format!("DRAFT statement for {period}: {whose}"));

    page.paragraph(0, &window(statement.start_time, statement.end_time, time_zone));
    let due = statement.money.as_ref().map_or("", |money| &money.due);
    let label = if due.starts_with('-') { "Credit note" } else { "Amount due" };
    page.paragraph(0, &format!("{label}: {currency_code} {}", grouped(due)));
    figures::findings(&mut page, &statement.findings);

    let header = Row::from_iter(["Line", "GPU-hours", "Rate", currency_code]);
    let total = Row::from_iter(["Due", "", "", &grouped(due)]);
    page.table("lr", header, statement.lines.iter().map(line).chain([total]));
    let hours = models.iter().map(|it| (it.model.as_str(), it.hours.as_ref()));
    figures::table(&mut page, "GPU-hours", &figures::columns(statement.hours.as_ref(), hours), HOURS);
    let money = models.iter().map(|it| (it.model.as_str(), it.money.as_ref()));
    figures::table(&mut page, currency_code, &figures::columns(statement.money.as_ref(), money), MONEY);
    figures::ratios(&mut page, statement.utilization.as_ref(), false);
    balances(&mut page, &statement.balances, time_zone);
    figures::method(&mut page, statement.method.as_ref());
    page.into_text()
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
    let mut incidents = unit.incidents[..unit.incidents.len().min(INCIDENTS_SHOWN_MAX)].join(", ");
    if unit.incidents.len() > INCIDENTS_SHOWN_MAX {
        incidents += &format!(" and {} more", unit.incidents.len() - INCIDENTS_SHOWN_MAX);
    }
    format!(
        "{}: down {} of {} hours ({incidents}), uptime {uptime}, earns {}{}.",
        unit.unit,
        grouped(&unit.down_hours),
        grouped(&unit.counted_hours),
        share.unwrap_or_default(),
        grouped(&unit.credit)
    )
}

fn balances(page: &mut Page, balances: &[v1::Balance], zone: &str) {
    let row = |it: &v1::Balance| -> Row {
        let amounts = [&it.opening, &it.corrected, &it.granted, &it.used, &it.expired, &it.closing];
        let amounts = amounts.map(|amount| grouped(amount));
        let mut row: Row = [format!("{} {}", it.kind, it.id)].into_iter().chain(amounts).collect();
        row.notes.extend(it.expire_time.map(|time| format!("Valid until {}.", local_time(Some(time), zone))));
        row
    };
    if !balances.is_empty() {
        let header =
            Row::from_iter(["Balance", "Opening", "Corrected", "Granted", "Used", "Expired", "Closing"]);
        page.table("lr", header, balances.iter().map(row));
    }
}
