//! The lines for items other than GPU time: one for each rate of each item.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::Signed;
use rust_decimal::Decimal;

use super::line::{ItemQuantity, Line, LineKind, rounded, tiers_in_words, unrounded};
use crate::facts::{Contract, FactName};
use crate::reconcile::pricing::{ItemCharges, Rate, priced};
use crate::values::exact::Exact;

/// The use of an item at one rate.
#[derive(Default)]
struct Rated<'c> {
    quantity: Exact,
    /// The latest of the prices that have this rate, and which of its tiers do.
    price: Option<&'c Rate>,
    tiers: BTreeSet<usize>,
    price_facts: BTreeSet<FactName>,
}

pub(super) fn item_lines(contract: &Contract, charges: &ItemCharges) -> Vec<Line> {
    let mut by_rate: BTreeMap<Option<Decimal>, Rated> = BTreeMap::new();
    for band in &charges.bands {
        let quantity = band.part_of(charges.quantity_in(band.span));
        if quantity.is_positive() {
            let price = charges.tariffs[band.tariff].on_demand.as_ref();
            let rated = by_rate.entry(band.rate).or_default();
            rated.quantity += quantity;
            if rated.price != price {
                rated.price = price;
                rated.tiers.clear();
            }
            rated.tiers.insert(band.tier);
            rated.price_facts.extend(price.map(|price| price.fact.clone()));
        }
    }
    let mut in_order = Vec::from_iter(by_rate);
    in_order.sort_by_key(|(_, rated)| rated.tiers.first().copied());
    in_order.into_iter().map(|(rate, rated)| item_line(contract, charges, rate, rated)).collect()
}

fn item_line(contract: &Contract, charges: &ItemCharges, rate: Option<Decimal>, rated: Rated) -> Line {
    let Rated { quantity, price, tiers, price_facts } = rated;
    let item = &charges.item;
    let currency = contract.currency;
    let unit = price.and_then(|price| price.unit.clone()).unwrap_or_default();
    let printed_quantity = unrounded(&quantity);

    let clause = match price {
        None => {
            format!("{printed_quantity} of {item}. No price is in force, so the amount is not yet known.")
        }
        Some(price) => {
            let whose = if price.fact == FactName::of_contract(&contract.id) { "contract's" } else { "list" };
            let tiers = tiers_in_words(&price.rates, &tiers, &unit);
            format!("{printed_quantity} {unit} of {item}, at the {whose} price.{tiers}")
        }
    };
    let value = priced(quantity.clone(), rate.unwrap_or_default());
    let printed_rate = rate.map_or("unpriced".to_owned(), |rate| currency.print_rate(rate));
    let key = [item.as_str(), &printed_rate];
    let mut line = Line::new(LineKind::Item, &key, currency.round(&value), item.to_string(), clause);
    if rate.is_some() {
        line =
            line.step(format!("{printed_quantity} {unit} × {printed_rate} = {}.", rounded(currency, &value)));
    }
    Line { item: Some(ItemQuantity { item: item.clone(), quantity, unit }), rate, ..line }
        .resting_on(price_facts)
}
