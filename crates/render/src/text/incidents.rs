//! A statement's incidents, and what the SLA's units earned.

use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::Currency;
use gpuledger_core::exact::{self, Exact};

use super::ABRIDGED;
use super::figures::percent;
use crate::page::{Row, Surface, counted, grouped, local_time, number, some_of};

const PLACES_SHOWN_MAX: usize = 4;

pub(crate) fn cause_in_words(cause: &str) -> String {
    match cause {
        "provider" => "provider's fault".to_owned(),
        "capacity" => "no capacity".to_owned(),
        "customer" => "caused by the customer".to_owned(),
        other => other.replace('_', " "),
    }
}

/// Why the incident did or did not earn a credit.
pub(crate) fn verdict_in_words(incident: &v1::StatementIncident) -> &'static str {
    match (incident.verdict.as_str(), incident.cause.as_str()) {
        ("earned", _) => "It counts toward the credit for downtime.",
        ("within_sla", _) => "It earned no credit: it counts as downtime, but uptime still met the SLA.",
        ("tolerated", _) => "It earned no credit: too few nodes were out at once for the SLA to count it.",
        ("suspended", _) => {
            "It earned no credit: it lay within another incident, which the SLA does not count."
        }
        ("too_short", _) => "It earned no credit: it was shorter than the SLA's minimum outage.",
        ("excused", "customer") => "It earned no credit: the SLA does not count what the customer caused.",
        ("excused", "maintenance") => "It earned no credit: the SLA does not count planned maintenance.",
        ("excused", _) => "It earned no credit: the SLA does not count this cause.",
        ("no_sla", _) => "It earned no credit: the contract has no SLA.",
        ("not_covered", _) => "It earned no credit: no SLA covers spot or spare GPUs.",
        ("withdrawn", _) => "It no longer counts: its record was withdrawn, or these GPUs were not yours.",
        _ => "",
    }
}

pub(crate) fn incident_table(page: &mut impl Surface, statement: &v1::Statement) {
    let time = |time| local_time(time, &statement.time_zone);
    let row = |incident: &v1::StatementIncident| {
        let cells = vec![
            format!(
                "{}: {}",
                some_of(&incident.places, PLACES_SHOWN_MAX),
                counted(incident.gpu_count, "GPU")
            ),
            time(incident.start_time),
            time(incident.end_time),
            cause_in_words(&incident.cause),
            grouped(&incident.hours),
        ];
        let mut note = match incident.incident.split_once('/') {
            Some((_, id)) if statement.is_customers_copy() => format!("Incident {id}."),
            _ => format!("[{}]", incident.incident),
        };
        if statement.corrections_only || incident.period != statement.period {
            note += &format!(" It is behind the correction of {}.", incident.period);
        }
        if incident.ongoing {
            note += " It is still going on.";
        }
        Row { cells, notes: vec![format!("{note} {}", verdict_in_words(incident))], ..Row::default() }
    };
    if !statement.incidents.is_empty() {
        let header = Row::from_iter(["Incident on", "From", "To", "Cause", "GPU-hours"]);
        page.table("llllr", header, statement.incidents.iter().map(row));
    }
    if let Some(count) = statement.unlisted_incident_count {
        page.paragraph(0, &format!("The list leaves out the last {}.", counted(count, "incident")));
    }
}

/// One row for all the units that were down alike and earned by the same tier.
pub(crate) fn unit_table(page: &mut impl Surface, line: &v1::Line, currency_code: &str) {
    let mut groups: Vec<Vec<&v1::SlaUnitCredit>> = Vec::new();
    let mut indexes = BTreeMap::new();
    for unit in &line.sla_units {
        let index =
            *indexes.entry((&unit.down_hours, &unit.uptime, &unit.tier_credit)).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(unit);
    }
    if !groups.is_empty() {
        let header =
            Row::from_iter(["Under the SLA", "Hours down, each", "Uptime", "Value", "Tier", "Earned"]);
        page.table("lr", header, groups.iter().map(|alike| unit_row(alike, currency_code)));
    }
    if line.abridged {
        page.paragraph(0, ABRIDGED);
    }
}

fn unit_row(alike: &[&v1::SlaUnitCredit], currency_code: &str) -> Row {
    let decimals = currency_code.parse().map_or(2, Currency::decimals);
    let sum = |figure: fn(&v1::SlaUnitCredit) -> &str| {
        let sum: Exact = alike.iter().map(|unit| number(figure(unit))).sum();
        grouped(&exact::print(&sum, decimals))
    };
    let first = alike[0];
    let names = Vec::from_iter(alike.iter().map(|unit| unit.unit.clone()));
    let mut row = Row::from_iter([
        if alike.len() == 1 {
            first.unit.clone()
        } else {
            format!("{} alike", grouped(&alike.len().to_string()))
        },
        grouped(&first.down_hours),
        first.uptime.as_deref().map(percent).unwrap_or_default(),
        sum(|unit| &unit.value),
        first.tier_credit.as_ref().map(|credit| format!("{credit}%")).unwrap_or_default(),
        sum(|unit| &unit.credit),
    ]);

    if alike.len() > 1 {
        row.notes.push(format!("They are {}.", some_of(&names, PLACES_SHOWN_MAX)));
    }
    let successors = Vec::from_iter(alike.iter().flat_map(|unit| &unit.continued_by).cloned());
    if !successors.is_empty() {
        row.notes.push(format!("After a swap, continued by {}.", some_of(&successors, PLACES_SHOWN_MAX)));
    }
    if alike.iter().all(|unit| unit.incidents.is_empty()) {
        row.notes.push("No incident was recorded: time with no samples counts as down.".to_owned());
    }
    row
}
