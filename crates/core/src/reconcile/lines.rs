//! The lines of a statement, each with how it came about.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::Zero;
use rust_decimal::Decimal;

use super::balances::{Balance, BalanceKind};
use super::charges::{Charges, priced};
use super::sla::UnitCredit;
use crate::exact::{self, Exact, PRINTED_DECIMALS};
use crate::facts::keyword::keyword_enum;
use crate::facts::{
    Concession, ConcessionValue, Contract, Excused, FactName, Netting, Remedy, Sla, SlaUnit, escape,
};
use crate::{Amount, Model, describe_duration};

keyword_enum! {
    LineKind, "a kind of line" {
        Reservation = "reservation",
        OnDemand = "on_demand",
        DowntimeCredit = "downtime_credit",
        Concession = "concession",
        FreeCredit = "free_credit",
        Prepayment = "prepayment",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// Unique in its statement, and the same in every recalculation.
    pub id: String,
    pub kind: LineKind,
    pub description: String,
    pub model: Option<Model>,
    pub hours: Option<Exact>,
    pub rate: Option<Decimal>,
    /// Negative where it lowers what is due, so the lines add up to that.
    pub amount: Amount,
    /// The term that applies, in words.
    pub clause: String,
    pub facts: BTreeSet<FactName>,
    pub sla_units: Vec<UnitCredit>,
}

impl Line {
    fn new(kind: LineKind, key: &[&str], amount: Amount, description: String, clause: String) -> Self {
        let id = key.iter().fold(kind.to_string(), |id, part| format!("{id}/{}", escape(part)));
        let (facts, sla_units) = Default::default();
        Self { id, kind, description, model: None, hours: None, rate: None, amount, clause, facts, sla_units }
    }

    fn resting_on(mut self, facts: impl IntoIterator<Item = FactName>) -> Self {
        self.facts.extend(facts);
        self
    }
}

fn print_hours(hours: &Exact) -> String {
    exact::print(hours, PRINTED_DECIMALS)
}

/// One line for each reservation, then one for each on-demand rate.
pub(super) fn charge_lines(contract: &Contract, charges: &Charges) -> Vec<Line> {
    let model = charges.model;
    let mut lines = Vec::new();
    for (index, reservation) in charges.reservations().enumerate() {
        let hours = charges.hours_of(reservation, charges.window);
        if hours.is_zero() {
            continue;
        }
        let ordinal = (index + 1).to_string();
        let key = reservation.id.as_ref().map_or(vec![model.as_str(), &ordinal], |id| vec![id.as_str()]);
        let held = contract.span_of(reservation).clip(charges.window);
        let line = Line::new(
            LineKind::Reservation,
            &key,
            contract.currency.round(&priced(hours.clone(), reservation.rate)),
            format!("{} × {model} reserved", reservation.gpu_count),
            format!("Take-or-pay from {} to {}: billed whether used or not.", held.start, held.end),
        );
        let line =
            Line { model: Some(model.clone()), hours: Some(hours), rate: Some(reservation.rate), ..line };
        lines.push(line.resting_on([FactName::of_contract(&contract.id)]));
    }
    let mut by_rate: BTreeMap<Option<Decimal>, OnDemand> = BTreeMap::new();
    for tariff in charges.tariffs.iter().filter(|tariff| !charges.on_demand_in(tariff.span).is_zero()) {
        let used = by_rate.entry(tariff.on_demand.as_ref().map(|rate| rate.per_hour)).or_default();
        used.overage += charges.overage_in(tariff.span);
        used.rounding += charges.rounding_in(tariff.span);
        used.rounded.extend(charges.roundings_in(tariff.span).iter().map(|it| it.allocation.clone()));
        used.facts.extend(tariff.on_demand.iter().map(|rate| rate.fact.clone()));
    }
    lines.extend(by_rate.into_iter().map(|(rate, used)| used.line(contract, charges, rate)));
    lines
}

#[derive(Default)]
struct OnDemand {
    overage: Exact,
    rounding: Exact,
    /// The allocations that were rounded up.
    rounded: BTreeSet<FactName>,
    facts: BTreeSet<FactName>,
}

impl OnDemand {
    fn line(self, contract: &Contract, charges: &Charges, rate: Option<Decimal>) -> Line {
        let model = charges.model;
        let is_overage = !charges.reserved_in(charges.window).is_zero();
        let mut clause = format!("{} GPU-hours of use", print_hours(&self.overage));
        if is_overage {
            clause += match contract.netting {
                Netting::Instant => " above the reservation, compared at each instant",
                Netting::Hour => " above the reservation, compared within each clock hour",
                Netting::Period => " above the reservation, compared over the period",
            };
        }
        if !self.rounding.is_zero() {
            let terms = [("minimum", contract.minimum), ("increment", contract.increment)];
            let terms = terms.iter().filter(|(_, length)| *length > 0);
            let terms: Vec<String> =
                terms.map(|(term, length)| format!("{} {term}", describe_duration(*length))).collect();
            let (added, count) = (print_hours(&self.rounding), self.rounded.len());
            let rows = if count == 1 { "allocation" } else { "allocations" };
            clause += &format!(", and {added} added to {count} {rows} by the {}", terms.join(" and "));
        }
        clause += match rate {
            None => ". No price is in force, so the amount is not yet known.",
            Some(_) if self.facts.contains(&FactName::of_contract(&contract.id)) => {
                ", at the contract's price."
            }
            Some(_) => ", at the list price.",
        };
        let hours = self.overage + self.rounding;
        let key = rate.map_or("unpriced".to_owned(), |rate| contract.currency.print_rate(rate));
        let amount = contract.currency.round(&priced(hours.clone(), rate.unwrap_or_default()));
        let description = format!("{model} {}", if is_overage { "overage" } else { "on demand" });
        let line = Line::new(LineKind::OnDemand, &[model.as_str(), &key], amount, description, clause);
        Line { model: Some(model.clone()), hours: Some(hours), rate, ..line }.resting_on(self.facts)
    }
}

pub(super) fn downtime_line(contract: &Contract, sla: &Sla, gross: Amount, units: Vec<UnitCredit>) -> Line {
    let currency = contract.currency;
    let earned: Exact = units.iter().map(|unit| &unit.credit).sum();
    let cap = currency.exact(gross) * exact::percent(sla.cap);
    let mut clause = sla_in_words(sla);
    if earned > cap {
        let earned = currency.print(currency.round(&earned));
        clause += &format!(" The {earned} earned is capped at {}% of gross.", sla.cap.normalize());
    }
    let amount = -currency.round(&earned.min(cap));
    let line = Line::new(LineKind::DowntimeCredit, &[], amount, "Downtime credit".to_owned(), clause);
    Line { sla_units: units, ..line }.resting_on([FactName::of_contract(&contract.id)])
}

fn sla_in_words(sla: &Sla) -> String {
    let mut words = match sla.unit {
        SlaUnit::Pool => "SLA on the pool of GPU-hours: ".to_owned(),
        SlaUnit::Gpu => "SLA per GPU: ".to_owned(),
        unit => format!("SLA per {unit}: "),
    };
    words += &match &sla.remedy {
        Remedy::Multiplier(multiplier) => format!("{} × the value of the lost time.", multiplier.normalize()),
        Remedy::Tiers(tiers) => {
            let steps = tiers
                .iter()
                .map(|it| format!("below {}% earns {}%", it.below.normalize(), it.credit.normalize()));
            format!("uptime {}.", steps.collect::<Vec<_>>().join(", "))
        }
    };
    if sla.tolerated_node_count > 0 {
        words += &format!(" Nodes that may be out at once: {}.", sla.tolerated_node_count);
    }
    if sla.minimum_outage > 0 {
        words += &format!(" Outages under {} do not count.", describe_duration(sla.minimum_outage));
    }
    if sla.excused == Excused::Removed {
        words += " Excused time is left out of uptime.";
    }
    words
}

pub(super) fn concession_line(
    contract: &Contract,
    name: &FactName,
    concession: &Concession,
    gross: Amount,
) -> Line {
    let currency = contract.currency;
    let (amount, clause) = match concession.value {
        ConcessionValue::Amount(amount) => (currency.amount(amount), "A fixed amount.".to_owned()),
        ConcessionValue::PercentOfGross(percent) => (
            currency.round(&(currency.exact(gross) * exact::percent(percent))),
            format!("{}% of the gross {}.", percent.normalize(), currency.print(gross)),
        ),
    };
    let why = if concession.reason.is_empty() { concession.id.as_str() } else { &concession.reason };
    Line::new(LineKind::Concession, &[concession.id.as_str()], -amount, format!("Concession: {why}"), clause)
        .resting_on([name.clone()])
}

/// What the period drew from a grant or a prepayment. `models` limits a grant.
pub(super) fn balance_line(contract: &Contract, balance: &Balance, models: &[Model]) -> Line {
    let available = contract.currency.print(balance.closing() + balance.used);
    let (kind, description, clause) = match balance.kind {
        BalanceKind::Prepayment => {
            (LineKind::Prepayment, "Prepayment", format!("Net is drawn from the {available} that was left."))
        }
        BalanceKind::Credit => {
            let models: Vec<&str> = models.iter().map(Model::as_str).collect();
            let on = if models.is_empty() { String::new() } else { format!(" on {}", models.join(", ")) };
            let until = balance.valid.end.bounded().map_or(String::new(), |end| format!(" until {end}"));
            let start = balance.valid.start;
            let clause = format!(
                "Covers the earliest charges{on} from {start}{until}, up to the {available} that was left."
            );
            (LineKind::FreeCredit, "Free credit", clause)
        }
    };
    Line::new(kind, &[balance.id.as_str()], -balance.used, format!("{description}: {}", balance.id), clause)
        .resting_on([balance.fact.clone()])
}
