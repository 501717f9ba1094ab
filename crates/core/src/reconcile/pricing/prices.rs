//! The rates in force at each instant.

use rust_decimal::Decimal;

use crate::book::Book;
use crate::facts::{Contract, FactName, PriceKind};
use crate::values::{Currency, Instant, Model, Span, cut};

/// A rate per GPU-hour and the fact that sets it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rate {
    pub(crate) per_hour: Decimal,
    pub(crate) fact: FactName,
}

/// A stretch in which no price of a model changes.
#[derive(Debug, Clone)]
pub(crate) struct Tariff {
    pub(crate) span: Span,
    pub(crate) list: Option<Rate>,
    /// The contract's own price or, while it has none, the list price.
    pub(crate) on_demand: Option<Rate>,
    /// Likewise, among the spot prices.
    pub(crate) spot: Option<Rate>,
}

pub(crate) fn tariffs(
    book: &Book,
    contract: Option<&Contract>,
    currency: Currency,
    model: &Model,
    span: Span,
) -> Vec<Tariff> {
    let listed: Vec<Dated> = (book.list_prices(model))
        .filter(|(_, price)| price.currency == currency)
        .map(|(name, price)| (price.kind, price.start, Rate { per_hour: price.rate, fact: name.clone() }))
        .collect();
    let agreed: Vec<Dated> = (contract.iter())
        .flat_map(|contract| contract.prices.iter().map(move |price| (&contract.id, price)))
        .filter(|(_, price)| price.model == *model)
        .map(|(id, it)| (it.kind, it.start, Rate { per_hour: it.rate, fact: FactName::of_contract(id) }))
        .collect();
    let tariff = |span: Span| {
        let rate =
            |kind: PriceKind| latest(&agreed, kind, span.start).or_else(|| latest(&listed, kind, span.start));
        let list = latest(&listed, PriceKind::OnDemand, span.start);
        Tariff { span, list, on_demand: rate(PriceKind::OnDemand), spot: rate(PriceKind::Spot) }
    };
    cut(span, listed.iter().chain(&agreed).filter_map(|(_, start, _)| *start))
        .into_iter()
        .map(tariff)
        .collect()
}

type Dated = (PriceKind, Option<Instant>, Rate);

fn latest(rates: &[Dated], wanted: PriceKind, at: Instant) -> Option<Rate> {
    let in_force = rates.iter().filter(|(kind, start, _)| *kind == wanted && *start <= Some(at));
    in_force.max_by_key(|(_, start, _)| *start).map(|(_, _, rate)| rate.clone())
}
