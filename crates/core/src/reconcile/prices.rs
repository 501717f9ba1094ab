//! The rates in force at each instant.

use rust_decimal::Decimal;

use crate::facts::{Contract, FactName};
use crate::spans::cut;
use crate::{Book, Currency, Instant, Model, Span};

/// A rate per GPU-hour and the fact that sets it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Rate {
    pub(super) per_hour: Decimal,
    pub(super) fact: FactName,
}

/// A stretch in which no price of a model changes.
#[derive(Debug, Clone)]
pub(super) struct Tariff {
    pub(super) span: Span,
    pub(super) list: Option<Rate>,
    /// The contract's own price or, while it has none, the list price.
    pub(super) on_demand: Option<Rate>,
}

pub(super) fn tariffs(
    book: &Book,
    contract: Option<&Contract>,
    currency: Currency,
    model: &Model,
    span: Span,
) -> Vec<Tariff> {
    let listed: Vec<(Option<Instant>, Rate)> = (book.list_prices(model))
        .filter(|(_, price)| price.currency == currency)
        .map(|(name, price)| (price.start, Rate { per_hour: price.rate, fact: name.clone() }))
        .collect();
    let agreed: Vec<(Option<Instant>, Rate)> = (contract.iter())
        .flat_map(|contract| contract.prices.iter().map(move |price| (&contract.id, price)))
        .filter(|(_, price)| price.model == *model)
        .map(|(id, price)| (price.start, Rate { per_hour: price.rate, fact: FactName::of_contract(id) }))
        .collect();
    let tariff = |span: Span| {
        let list = latest(&listed, span.start);
        Tariff { span, on_demand: latest(&agreed, span.start).or_else(|| list.clone()), list }
    };
    cut(span, listed.iter().chain(&agreed).filter_map(|(start, _)| *start)).into_iter().map(tariff).collect()
}

fn latest(rates: &[(Option<Instant>, Rate)], at: Instant) -> Option<Rate> {
    let in_force = rates.iter().filter(|(start, _)| *start <= Some(at));
    in_force.max_by_key(|(start, _)| *start).map(|(_, rate)| rate.clone())
}
