//! The lines that are worked out from one model's hours: reserved, undelivered, on demand, spot and
//! delayed.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::{Signed, Zero};
use rust_decimal::Decimal;

use super::line::{Line, LineKind, rounded, tiers_in_words, unrounded};
use crate::book::Book;
use crate::facts::{Cause, Contract, FactName, Fee, Netting, Terms};
use crate::reconcile::holdings::Tranche;
use crate::reconcile::pricing::{Charges, Place, Rate, priced};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, HOUR, Rules, describe_duration};

/// One model's lines: one for each reservation, one for what was not delivered, and then one for each
/// on-demand and spot rate at each place.
pub(super) fn charge_lines(book: &Book, contract: &Contract, charges: &Charges) -> Vec<Line> {
    let tranches = charges.levels.tranches.iter().enumerate();
    let mut lines: Vec<Line> =
        tranches.filter_map(|tranche| reservation_line(contract, charges, tranche)).collect();
    lines.extend(undelivered_line(book, contract, charges));
    for kind in [LineKind::OnDemand, LineKind::Spot] {
        for place in &charges.places {
            let by_rate = if kind == LineKind::Spot { spot_by_rate(place) } else { on_demand_by_rate(place) };
            let mut in_order = Vec::from_iter(by_rate);
            in_order.sort_by_key(|(_, metered)| metered.tiers.first().copied());
            lines.extend(
                in_order
                    .into_iter()
                    .map(|(rate, metered)| metered.line(contract, (charges, place), kind, rate)),
            );
        }
    }

    for line in &mut lines {
        line.model = Some(charges.model.clone());
    }
    lines
}

/// Hours by their rate. Those with no price are under `None`.
type ByRate<'p> = BTreeMap<Option<Decimal>, Metered<'p>>;

fn on_demand_by_rate<'p>(place: &'p Place) -> ByRate<'p> {
    let mut by_rate = ByRate::new();
    for band in &place.bands {
        let hours = band.part_of(place.overage.hours_in(band.span));
        let roundings = place.roundings_in(band.span);
        if hours.is_positive() || !roundings.is_empty() {
            let metered = by_rate.entry(band.rate).or_default();
            metered.add(hours, place.tariffs[band.tariff].on_demand.as_ref());
            metered.tiers.insert(band.tier);
            metered.rounding_hours += band.part_of(place.rounding_in(band.span));
            metered.rounded_allocations.extend(roundings.iter().map(|rounding| rounding.allocation.clone()));
        }
    }
    by_rate
}

/// Spot time has no tiers, minimum or increment.
fn spot_by_rate<'p>(place: &'p Place) -> ByRate<'p> {
    let mut by_rate = ByRate::new();
    for tariff in &place.tariffs {
        let hours = place.spot_in(tariff.span);
        if hours.is_positive() {
            let price = tariff.spot.as_ref();
            by_rate.entry(price.map(|price| price.per_hour)).or_default().add(hours, price);
        }
    }
    by_rate
}

/// The line for one reservation, or `None` if none of it was delivered in the period. `index` is its
/// place among the model's reservations, from 0, and goes into the line's id if the reservation has none.
pub(crate) fn reservation_line(
    contract: &Contract,
    charges: &Charges,
    (index, tranche): (usize, &Tranche),
) -> Option<Line> {
    let model = charges.model;
    let reservation = tranche.reservation;
    let currency = contract.currency;
    let hours = charges.hours(&tranche.delivered, charges.window);
    if hours.is_zero() {
        return None;
    }

    let held = contract.span_of(reservation).clip(charges.window);
    let [start, end] = [held.start, held.end].map(|time| contract.zone.describe(time));
    let mut clause = if charges.rules >= Rules::V4 {
        format!("Reserved from {start} to {end}, and billed whether used or not.")
    } else {
        // A draft that is read as of an earlier position says what it said then.
        format!("Take-or-pay from {} to {}: billed whether used or not.", held.start, held.end)
    };
    let (rate, pricing) = match reservation.fee {
        Fee::PerGpuHour(rate) => (Some(rate), format!("× {}", currency.print_rate(rate))),
        Fee::PerPeriod(fee) => {
            let fee = currency.print_rate(fee);
            clause += &format!(" The fee is {fee} for a whole period.");
            let gpu_count = reservation.gpu_count;
            let period_hours = unrounded(&exact::fraction(charges.month.length().into(), HOUR.into()));
            (None, format!("÷ ({gpu_count} GPUs × {period_hours} hours in the period) × {fee}"))
        }
    };

    let ordinal = (index + 1).to_string();
    let key = match &reservation.id {
        Some(id) => vec![id.as_str()],
        None => vec![model.as_str(), &ordinal],
    };
    let value = &hours * charges.rate_of(reservation);
    let site = reservation.site.clone();
    let at_site = site.as_ref().map(|site| format!(" at {site}")).unwrap_or_default();
    let description = format!("{} × {model} reserved{at_site}", reservation.gpu_count);
    let line = Line::new(LineKind::Reservation, &key, currency.round(&value), description, clause)
        .step(format!("{} GPU-hours {pricing} = {}.", unrounded(&hours), rounded(currency, &value)));
    Some(Line { hours: Some(hours), rate, site, ..line }.resting_on([FactName::of_contract(&contract.id)]))
}

/// The facts behind a line about undelivered GPUs: the model's incidents in the period whose cause
/// counts, and the contract.
fn undelivered_facts(
    book: &Book,
    contract: &Contract,
    charges: &Charges,
    cause_counts: fn(Cause) -> bool,
) -> Vec<FactName> {
    book.undelivered(&contract.id)
        .filter(|(_, incident)| incident.model == *charges.model && cause_counts(incident.cause))
        .filter(|(_, incident)| incident.span.overlaps(charges.window))
        .map(|(name, _)| name.clone())
        .chain([FactName::of_contract(&contract.id)])
        .collect()
}

/// The line that shows the reserved hours that were not delivered, if there are any. Its amount is 0.
fn undelivered_line(book: &Book, contract: &Contract, charges: &Charges) -> Option<Line> {
    let model = charges.model;
    let currency = contract.currency;
    let hours = charges.hours(&charges.levels.undelivered, charges.window);
    if !hours.is_positive() {
        return None;
    }

    let value = charges.tranche_value(|tranche| &tranche.undelivered, charges.window);
    let description = format!("{model} not delivered");
    let clause =
        format!("Reserved and not delivered, so {} is not billed.", currency.print(currency.round(&value)));
    let step = format!(
        "{} GPU-hours at their reservations' rates = {}.",
        unrounded(&hours),
        rounded(currency, &value)
    );
    let line = Line::new(LineKind::Undelivered, &[model.as_str()], Amount::ZERO, description, clause)
        .step(step)
        .resting_on(undelivered_facts(book, contract, charges, Cause::is_down));
    Some(Line { hours: Some(hours), ..line })
}

/// The hours at one on-demand or spot rate.
#[derive(Default)]
struct Metered<'p> {
    /// The hours of use, without `rounding_hours`.
    hours: Exact,
    /// The hours that a minimum or an increment added to `rounded_allocations`.
    rounding_hours: Exact,
    rounded_allocations: BTreeSet<FactName>,
    /// The list prices or the contract that set the rate.
    price_facts: BTreeSet<FactName>,
    /// The latest of the prices that have this rate, and which of its tiers do.
    price: Option<&'p Rate>,
    tiers: BTreeSet<usize>,
}

impl<'p> Metered<'p> {
    fn add(&mut self, hours: Exact, price: Option<&'p Rate>) {
        self.hours += hours;
        self.price_facts.extend(price.map(|price| price.fact.clone()));
        if self.price != price {
            self.price = price;
            self.tiers.clear();
        }
    }

    fn line(
        self,
        contract: &Contract,
        (charges, place): (&Charges, &Place),
        kind: LineKind,
        rate: Option<Decimal>,
    ) -> Line {
        let model = charges.model;
        let currency = contract.currency;
        let fillable = [Some(place.reserved.as_ref()), charges.reserved_for(None)];
        let is_unreserved =
            fillable.into_iter().flatten().all(|level| charges.hours(level, charges.window).is_zero());
        let (name, what) = match charges.terms.netting {
            _ if kind == LineKind::Spot => ("spot", "spot use"),
            _ if is_unreserved => ("on demand", "use"),
            Netting::Instant => ("overage", "use above the reservation, compared at each instant"),
            Netting::Hour => ("overage", "use above the reservation, compared within each clock hour"),
            Netting::Period => ("overage", "use above the reservation, compared over the period"),
        };

        let mut clause = format!("{} GPU-hours of {what}", unrounded(&self.hours));
        if !self.rounding_hours.is_zero() {
            clause += &self.rounding_in_words(charges.terms);
        }
        let is_contract_price = self.price_facts.contains(&FactName::of_contract(&contract.id));
        clause += match rate {
            None => ". No price is in force, so the amount is not yet known.",
            Some(_) if is_contract_price => ", at the contract's price.",
            Some(_) => ", at the list price.",
        };
        if let Some(price) = self.price {
            clause += &tiers_in_words(&price.rates, &self.tiers, "on-demand hours");
        }

        let hours = self.hours + self.rounding_hours;
        let value = priced(hours.clone(), rate.unwrap_or_default());
        let printed_rate = rate.map_or("unpriced".to_owned(), |rate| currency.print_rate(rate));
        let mut key = vec![model.as_str(), &printed_rate];
        let mut description = format!("{model} {name}");
        if let Some(site) = &place.site {
            key.push(site.as_str());
            description += &format!(" at {site}");
        }
        let mut line = Line::new(kind, &key, currency.round(&value), description, clause);
        if rate.is_some() {
            let result = rounded(currency, &value);
            line = line.step(format!("{} GPU-hours × {printed_rate} = {result}.", unrounded(&hours)));
        }
        Line { hours: Some(hours), rate, site: place.site.clone(), ..line }.resting_on(self.price_facts)
    }

    /// The part of the clause that says what the minimum and the increment added.
    fn rounding_in_words(&self, terms: Terms) -> String {
        let in_force: Vec<String> = [("minimum", terms.minimum), ("increment", terms.increment)]
            .into_iter()
            .filter(|(_, length)| *length > 0)
            .map(|(term, length)| format!("{} {term}", describe_duration(length)))
            .collect();
        let added = unrounded(&self.rounding_hours);
        let count = self.rounded_allocations.len();
        let allocations = if count == 1 { "allocation" } else { "allocations" };
        format!(", and {added} added to {count} {allocations} by the {}", in_force.join(" and "))
    }
}

/// The line for the model's delay credit, if it earns one.
pub(super) fn delay_line(book: &Book, contract: &Contract, charges: &Charges) -> Option<Line> {
    let model = charges.model;
    let currency = contract.currency;
    let percent = contract.delay_credit.normalize();
    let value = charges.tranche_value(|tranche| &tranche.delayed, charges.window);
    let credit = &value * exact::percent(percent);
    if !credit.is_positive() {
        return None;
    }

    let description = format!("Delay credit: {model}");
    let clause = format!("{percent}% of the value of the hours that the provider did not deliver.");
    let line =
        Line::new(LineKind::DelayCredit, &[model.as_str()], -currency.round(&credit), description, clause)
            .step(format!("{percent}% × {} = {}.", unrounded(&value), rounded(currency, &credit)))
            .resting_on(undelivered_facts(book, contract, charges, Cause::is_outage));
    Some(Line { model: Some(model.clone()), ..line })
}
