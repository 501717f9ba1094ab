//! A statement's incidents, and what the SLA's units earned.

use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::Currency;
use gpuledger_core::exact::{self, Exact};

use super::ABRIDGED;
use super::figures::percent;
use crate::page::{Row, Surface, counted, grouped, local_time, number, some_of};

const PLACES_SHOWN_MAX: usize = 4;
/// Up to this many incidents have a row each. Of more, those that are alike share one.
const SINGLE_INCIDENTS_MAX: usize = 20;
/// The units that do not fit in this many rows are added up in one more.
const UNIT_ROWS_MAX: usize = 25;

pub fn cause_in_words(cause: &str) -> String {
    match cause {
        "provider" => "provider's fault".to_owned(),
        "capacity" => "no capacity".to_owned(),
        "customer" => "caused by the customer".to_owned(),
        other => other.replace('_', " "),
    }
}

/// Why the incident did or did not earn a credit.
pub fn verdict_in_words(incident: &v1::StatementIncident) -> &'static str {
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

/// Puts the items that have the same key together, in order of each key's first item.
fn groups_of<'a, T, K: Ord>(items: &'a [T], key: impl Fn(usize, &'a T) -> K) -> Vec<Vec<&'a T>> {
    let mut groups: Vec<Vec<&T>> = Vec::new();
    let mut indexes = BTreeMap::new();
    for (place, item) in items.iter().enumerate() {
        let index = *indexes.entry(key(place, item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(item);
    }
    groups
}

/// The incidents, as the rows of their table. A site's outage may be recorded once for each of its GPUs.
pub fn incident_groups(incidents: &[v1::StatementIncident]) -> Vec<Vec<&v1::StatementIncident>> {
    groups_of(incidents, |place, incident| {
        let times = [incident.start_time, incident.end_time].map(|time| time.map(|time| time.seconds));
        let own_row = (incidents.len() <= SINGLE_INCIDENTS_MAX).then_some(place);
        (own_row, times, &incident.period, &incident.cause, &incident.verdict, incident.ongoing)
    })
}

/// The first few nodes that `incidents` were on, and how many more there are.
pub fn incident_places(incidents: &[&v1::StatementIncident]) -> String {
    let mut named = Vec::from_iter(incidents.iter().flat_map(|each| &each.places).map(String::as_str));
    named.dedup();
    let unnamed: i64 =
        incidents.iter().map(|each| (each.place_count - each.places.len() as i64).max(0)).sum();
    let shown = &named[..named.len().min(PLACES_SHOWN_MAX)];
    match (named.len() - shown.len()) as i64 + unnamed {
        0 => shown.join(", "),
        rest => format!("{} and {} more", shown.join(", "), grouped(&rest.to_string())),
    }
}

/// One sentence or two for each credit for GPUs that were delivered late.
pub fn late_deliveries(statement: &v1::Statement) -> Vec<String> {
    let in_words = |line: &v1::Line| {
        let amount = grouped(line.amount.trim_start_matches('-'));
        format!("{}: {amount} {}. {}", line.description, statement.currency_code, line.clause)
    };
    statement.lines.iter().filter(|line| line.kind == "delay_credit").map(in_words).collect()
}

pub(crate) fn incident_table(page: &mut impl Surface, statement: &v1::Statement) {
    let time = |time| local_time(time, &statement.time_zone);
    let row = |alike: Vec<&v1::StatementIncident>| {
        let incident = alike[0];
        let gpu_count: i64 = alike.iter().map(|each| each.gpu_count).sum();
        let hours: Exact = alike.iter().map(|each| number(&each.hours)).sum();
        let cells = vec![
            format!("{}: {}", incident_places(&alike), counted(gpu_count, "GPU")),
            time(incident.start_time),
            time(incident.end_time),
            cause_in_words(&incident.cause),
            grouped(&exact::print(&hours, Currency::GPU_HOURS.decimals())),
        ];
        let mut note = match incident.incident.split_once('/') {
            _ if alike.len() > 1 => format!("{} alike.", counted(alike.len(), "incident")),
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
        page.table("llllr", header, incident_groups(&statement.incidents).into_iter().map(row));
    }
    if let Some(count) = statement.unlisted_incident_count {
        page.paragraph(0, &format!("The list leaves out the last {}.", counted(count, "incident")));
    }
}

/// One row for all the units that were down alike and earned by the same tier.
pub(crate) fn unit_table(page: &mut impl Surface, line: &v1::Line, currency_code: &str) {
    let mut groups =
        groups_of(&line.sla_units, |_, unit| (&unit.down_hours, &unit.uptime, &unit.tier_credit));
    let others = groups.split_off(groups.len().min(UNIT_ROWS_MAX)).concat();
    let others_row = (!others.is_empty()).then(|| {
        let [value, credit] = sums_of(&others, currency_code);
        Row::from_iter([&counted(others.len(), "other"), "", "", &value, "", &credit])
    });
    if !groups.is_empty() {
        let header =
            Row::from_iter(["Under the SLA", "Hours down, each", "Uptime", "Value", "Tier", "Earned"]);
        page.table("lr", header, groups.iter().map(|alike| unit_row(alike, currency_code)).chain(others_row));
    }
    if line.abridged {
        page.paragraph(0, ABRIDGED);
    }
}

/// The value of `units` together, and what they earned.
fn sums_of(units: &[&v1::SlaUnitCredit], currency_code: &str) -> [String; 2] {
    let decimals = currency_code.parse().map_or(2, Currency::decimals);
    let figures: [fn(&v1::SlaUnitCredit) -> &str; 2] = [|unit| &unit.value, |unit| &unit.credit];
    figures.map(|figure| {
        let sum: Exact = units.iter().map(|unit| number(figure(unit))).sum();
        grouped(&exact::print(&sum, decimals))
    })
}

fn unit_row(alike: &[&v1::SlaUnitCredit], currency_code: &str) -> Row {
    let [value, credit] = sums_of(alike, currency_code);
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
        value,
        first.tier_credit.as_ref().map(|credit| format!("{credit}%")).unwrap_or_default(),
        credit,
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
