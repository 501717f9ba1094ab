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
    /// The on-demand list price.
    pub(crate) list: Option<Rate>,
    /// The contract's own on-demand price or, while it has none, the list price.
    pub(crate) on_demand: Option<Rate>,
    /// The contract's own spot price or, while it has none, the listed spot price.
    pub(crate) spot: Option<Rate>,
}

/// A price of one model, from the price list or from a contract.
struct DatedRate {
    kind: PriceKind,
    /// A price with no start has always been in force.
    start: Option<Instant>,
    rate: Rate,
}

/// Cuts `span` wherever a price of `model` starts, and returns the rates in each part. Without a
/// `contract`, only list prices apply.
pub(crate) fn tariffs(
    book: &Book,
    contract: Option<&Contract>,
    currency: Currency,
    model: &Model,
    span: Span,
) -> Vec<Tariff> {
    let listed = listed_rates(book, currency, model);
    let agreed = contract.map(|contract| agreed_rates(contract, model)).unwrap_or_default();

    let tariff = |span: Span| {
        let rate =
            |kind: PriceKind| latest(&agreed, kind, span.start).or_else(|| latest(&listed, kind, span.start));
        let list = latest(&listed, PriceKind::OnDemand, span.start);
        Tariff { span, list, on_demand: rate(PriceKind::OnDemand), spot: rate(PriceKind::Spot) }
    };
    let starts = listed.iter().chain(&agreed).filter_map(|dated| dated.start);
    cut(span, starts).into_iter().map(tariff).collect()
}

fn listed_rates(book: &Book, currency: Currency, model: &Model) -> Vec<DatedRate> {
    book.list_prices(model)
        .filter(|(_, price)| price.currency == currency)
        .map(|(name, price)| DatedRate {
            kind: price.kind,
            start: price.start,
            rate: Rate { per_hour: price.rate, fact: name.clone() },
        })
        .collect()
}

fn agreed_rates(contract: &Contract, model: &Model) -> Vec<DatedRate> {
    let prices = contract.prices.iter().filter(|price| price.model == *model);
    prices
        .map(|price| DatedRate {
            kind: price.kind,
            start: price.start,
            rate: Rate { per_hour: price.rate, fact: FactName::of_contract(&contract.id) },
        })
        .collect()
}

/// Of the `rates` of this `kind` that have started by `at`, the one that started last.
fn latest(rates: &[DatedRate], kind: PriceKind, at: Instant) -> Option<Rate> {
    let started = rates.iter().filter(|dated| dated.kind == kind && dated.start <= Some(at));
    started.max_by_key(|dated| dated.start).map(|dated| dated.rate.clone())
}
