//! A statement's section on outages, and on the credit that they earned.

use gpuledger_api::v1;
use gpuledger_core::{Currency, exact};

use super::{Sheet, number};
use crate::page::{Row, Surface, counted, grouped, local_time, some_of};
use crate::text::{ABRIDGED, figures, percent};

const PLACES_SHOWN_MAX: usize = 4;

pub(super) fn outages(sheet: &mut Sheet, statement: &v1::Statement, outages: &[v1::Outage]) {
    let currency_code = &statement.currency_code;
    let credit_line = statement.lines.iter().find(|line| line.kind == "downtime_credit");
    let units = credit_line.map(|line| line.sla_units.as_slice()).unwrap_or_default();

    sheet.heading("Outages");
    if outages.is_empty() {
        sheet.text("No outage was recorded on your GPUs in this period.");
    } else {
        let header = Row::from_iter(["Where", "From", "To", "Cause", "GPU-hours"]);
        sheet.table("llllr", header, outages.iter().map(|outage| outage_row(outage, units, statement)));
    }

    if let Some(line) = credit_line {
        let amount = grouped(line.amount.trim_start_matches('-'));
        sheet.text(&format!("{} Credited on this statement: {amount} {currency_code}.", line.clause));
    } else if !outages.is_empty() {
        sheet.text("No SLA clause counts these outages.");
    }

    if !units.is_empty() {
        let header = Row::from_iter(["SLA unit", "Hours down", "Uptime", "Value", "Tier", "Earned"]);
        sheet.table("lr", header, units.iter().map(|unit| unit_row(unit, currency_code)));
    }
    if credit_line.is_some_and(|line| line.abridged) {
        sheet.text(ABRIDGED);
    }
    figures::claims(sheet, statement.claim.as_slice(), &statement.time_zone);
}

fn outage_row(outage: &v1::Outage, units: &[v1::SlaUnitCredit], statement: &v1::Statement) -> Row {
    let code = &statement.currency_code;
    let earned: Vec<String> = units
        .iter()
        .filter(|unit| unit.incidents.contains(&outage.incident) && number(&unit.credit) > exact::zero())
        .map(|unit| format!("the {} {code} that {} earned", money(&unit.credit, code), unit.unit))
        .collect();
    let credit = if statement.lines.iter().any(|line| line.abridged) {
        "The explanation of the credit shows what it earned.".to_owned()
    } else if earned.is_empty() {
        "It earned no credit.".to_owned()
    } else {
        format!("It counts toward {}.", some_of(&earned, PLACES_SHOWN_MAX))
    };

    let cells = vec![
        format!("{}: {}", some_of(&outage.places, PLACES_SHOWN_MAX), counted(outage.gpu_count, "GPU")),
        local_time(outage.start_time, &statement.time_zone),
        local_time(outage.end_time, &statement.time_zone),
        outage.cause.replace('_', " "),
        grouped(&outage.hours),
    ];
    Row { cells, notes: vec![format!("{credit} [{}]", outage.incident)], ..Row::default() }
}

fn unit_row(unit: &v1::SlaUnitCredit, currency_code: &str) -> Row {
    let uptime = unit.uptime.as_deref().map(percent);
    let tier = unit.tier_credit.as_ref().map(|credit| format!("{credit}%"));
    Row::from_iter([
        unit.unit.clone(),
        grouped(&unit.down_hours),
        uptime.unwrap_or_default(),
        money(&unit.value, currency_code),
        tier.unwrap_or_default(),
        money(&unit.credit, currency_code),
    ])
}

/// Prints `amount` with as many decimals as its currency has.
fn money(amount: &str, currency_code: &str) -> String {
    let decimals = currency_code.parse().map_or(2, Currency::decimals);
    grouped(&exact::print(&number(amount), decimals))
}
