//! The lines that bill hours.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::{Signed, Zero};
use rust_decimal::Decimal;

use super::line::{Line, LineKind, rounded, unrounded};
use crate::book::Book;
use crate::facts::{Cause, Contract, FactName, Fee, Netting};
use crate::reconcile::holdings::Tranche;
use crate::reconcile::pricing::{Charges, Rate, Tariff, priced};
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, HOUR, describe_duration};

/// One for each reservation and for what was not delivered, then one for each on-demand and spot rate.
pub(super) fn charge_lines(book: &Book, contract: &Contract, charges: &Charges) -> Vec<Line> {
    let tranches = charges.levels.tranches.iter().enumerate();
    let mut lines: Vec<Line> =
        tranches.filter_map(|tranche| reservation_line(contract, charges, tranche)).collect();
    lines.extend(undelivered_line(book, contract, charges));
    for kind in [LineKind::OnDemand, LineKind::Spot] {
        let mut by_rate: BTreeMap<Option<Decimal>, Metered> = BTreeMap::new();
        for tariff in &charges.tariffs {
            let (hours, rounded) = match kind {
                LineKind::Spot => (charges.spot_in(tariff.span), &[][..]),
                _ => (charges.overage.hours_in(tariff.span), charges.roundings_in(tariff.span)),
            };
            if hours.is_positive() || !rounded.is_empty() {
                let rate = tariff.rate(kind);
                let used = by_rate.entry(rate.map(|rate| rate.per_hour)).or_default();
                used.hours += hours;
                used.rounding += rounded.iter().map(|it| it.time).sum::<GpuTime>().hours();
                used.rounded.extend(rounded.iter().map(|it| it.allocation.clone()));
                used.facts.extend(rate.map(|rate| rate.fact.clone()));
            }
        }
        lines.extend(by_rate.into_iter().map(|(rate, used)| used.line(contract, charges, kind, rate)));
    }
    lines.into_iter().map(|line| Line { model: Some(charges.model.clone()), ..line }).collect()
}

impl Tariff {
    /// For an on-demand line or a spot one.
    pub(crate) fn rate(&self, kind: LineKind) -> Option<&Rate> {
        if kind == LineKind::Spot { self.spot.as_ref() } else { self.on_demand.as_ref() }
    }
}

/// `index` counts the model's reservations.
pub(crate) fn reservation_line(
    contract: &Contract,
    charges: &Charges,
    (index, tranche): (usize, &Tranche),
) -> Option<Line> {
    let (model, reservation, currency) = (charges.model, tranche.reservation, contract.currency);
    let hours = Some(charges.hours(&tranche.delivered, charges.window)).filter(|hours| !hours.is_zero())?;
    let ordinal = (index + 1).to_string();
    let key = reservation.id.as_ref().map_or(vec![model.as_str(), &ordinal], |id| vec![id.as_str()]);
    let held = contract.span_of(reservation).clip(charges.window);
    let mut clause = format!("Take-or-pay from {} to {}: billed whether used or not.", held.start, held.end);
    let (rate, pricing) = match reservation.fee {
        Fee::PerGpuHour(rate) => (Some(rate), format!("× {}", currency.print_rate(rate))),
        Fee::PerPeriod(fee) => {
            let (fee, month) =
                (currency.print_rate(fee), exact::fraction(charges.month.length().into(), HOUR.into()));
            clause += &format!(" The fee is {fee} for a whole period.");
            (
                None,
                format!(
                    "÷ ({} GPUs × {} hours in the period) × {fee}",
                    reservation.gpu_count,
                    unrounded(&month)
                ),
            )
        }
    };
    let value = &hours * charges.rate_of(reservation);
    let description = format!("{} × {model} reserved", reservation.gpu_count);
    let line = Line::new(LineKind::Reservation, &key, currency.round(&value), description, clause)
        .step(format!("{} GPU-hours {pricing} = {}.", unrounded(&hours), rounded(currency, &value)));
    Some(Line { hours: Some(hours), rate, ..line }.resting_on([FactName::of_contract(&contract.id)]))
}

/// The incidents on the contract that reach the period, of the causes that `counts` picks.
fn reports(book: &Book, contract: &Contract, charges: &Charges, counts: fn(Cause) -> bool) -> Vec<FactName> {
    let own = book.undelivered(&contract.id).filter(|(_, it)| it.model == *charges.model && counts(it.cause));
    let names = own.filter(|(_, it)| it.span.overlaps(charges.window)).map(|(name, _)| name.clone());
    names.chain([FactName::of_contract(&contract.id)]).collect()
}

fn undelivered_line(book: &Book, contract: &Contract, charges: &Charges) -> Option<Line> {
    let (model, currency) = (charges.model, contract.currency);
    let hours =
        Some(charges.hours(&charges.levels.undelivered, charges.window)).filter(Exact::is_positive)?;
    let value = charges.tranche_value(|it| &it.undelivered, charges.window);
    let clause =
        format!("Reserved and not delivered, so {} is not billed.", currency.print(currency.round(&value)));
    let line = Line::new(
        LineKind::Undelivered,
        &[model.as_str()],
        Default::default(),
        format!("{model} not delivered"),
        clause,
    )
    .step(format!(
        "{} GPU-hours at their reservations' rates = {}.",
        unrounded(&hours),
        rounded(currency, &value)
    ));
    Some(Line { hours: Some(hours), ..line }.resting_on(reports(book, contract, charges, Cause::is_down)))
}

/// The hours at one on-demand or spot rate.
#[derive(Default)]
struct Metered {
    hours: Exact,
    rounding: Exact,
    /// The allocations that were rounded up.
    rounded: BTreeSet<FactName>,
    facts: BTreeSet<FactName>,
}

impl Metered {
    fn line(self, contract: &Contract, charges: &Charges, kind: LineKind, rate: Option<Decimal>) -> Line {
        let (model, currency, terms) = (charges.model, contract.currency, charges.terms);
        let (name, what) = match terms.netting {
            _ if kind == LineKind::Spot => ("spot", "spot use"),
            _ if charges.reserved_in(charges.window).is_zero() => ("on demand", "use"),
            Netting::Instant => ("overage", "use above the reservation, compared at each instant"),
            Netting::Hour => ("overage", "use above the reservation, compared within each clock hour"),
            Netting::Period => ("overage", "use above the reservation, compared over the period"),
        };
        let mut clause = format!("{} GPU-hours of {what}", unrounded(&self.hours));
        if !self.rounding.is_zero() {
            let terms = [("minimum", terms.minimum), ("increment", terms.increment)];
            let terms = terms.iter().filter(|(_, length)| *length > 0);
            let terms: Vec<String> =
                terms.map(|(term, length)| format!("{} {term}", describe_duration(*length))).collect();
            let (added, count) = (unrounded(&self.rounding), self.rounded.len());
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
        let hours = self.hours + self.rounding;
        let key = rate.map_or("unpriced".to_owned(), |rate| currency.print_rate(rate));
        let value = priced(hours.clone(), rate.unwrap_or_default());
        let steps = rate
            .iter()
            .map(|_| format!("{} GPU-hours × {key} = {}.", unrounded(&hours), rounded(currency, &value)))
            .collect();
        let line = Line::new(
            kind,
            &[model.as_str(), &key],
            currency.round(&value),
            format!("{model} {name}"),
            clause,
        );
        Line { hours: Some(hours), rate, steps, ..line }.resting_on(self.facts)
    }
}

pub(super) fn delay_line(book: &Book, contract: &Contract, charges: &Charges) -> Option<Line> {
    let (model, currency, percent) = (charges.model, contract.currency, contract.delay_credit.normalize());
    let value = charges.tranche_value(|it| &it.delayed, charges.window);
    let credit = Some(&value * exact::percent(percent)).filter(Exact::is_positive)?;
    let clause = format!("{percent}% of the value of the hours that the provider did not deliver.");
    let line = Line::new(
        LineKind::DelayCredit,
        &[model.as_str()],
        -currency.round(&credit),
        format!("Delay credit: {model}"),
        clause,
    )
    .step(format!("{percent}% × {} = {}.", unrounded(&value), rounded(currency, &credit)));
    Some(Line { model: Some(model.clone()), ..line }.resting_on(reports(
        book,
        contract,
        charges,
        Cause::is_outage,
    )))
}
