//! The rates in force at each instant.

use rust_decimal::Decimal;

use crate::book::Book;
use crate::facts::{Contract, FactName, ItemPrice, PriceKind, Rates};
use crate::values::{Currency, Instant, ItemName, Model, Site, Span, cut};

/// A price and the fact that sets it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Rate {
    /// The rate of a period's first hour or unit. It stands for the price where no count of them applies.
    pub(crate) per_hour: Decimal,
    pub(crate) rates: Rates,
    /// The unit of an item. `None` for GPU-hours.
    pub(crate) unit: Option<String>,
    pub(crate) fact: FactName,
}

impl Rate {
    fn new(rates: &Rates, fact: &FactName) -> Self {
        Self { per_hour: rates.first(), rates: rates.clone(), unit: None, fact: fact.clone() }
    }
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

/// A price of one model or item, from the price list or from a contract.
struct DatedRate {
    kind: PriceKind,
    is_of_site: bool,
    /// A price with no start has always been in force.
    start: Option<Instant>,
    rate: Rate,
}

/// Cuts `span` wherever a price of `model` at `site` starts, and returns the rates in each part. Without a
/// `contract`, only list prices apply, and without a `site`, only those for all sites.
pub(crate) fn tariffs(
    book: &Book,
    contract: Option<&Contract>,
    currency: Currency,
    (model, site): (&Model, Option<&Site>),
    span: Span,
) -> Vec<Tariff> {
    let applies = |own: &Option<Site>| own.is_none() || own.as_ref() == site;
    let listed = book
        .list_prices(model)
        .filter(|(_, price)| price.currency == currency && applies(&price.site))
        .map(|(name, price)| DatedRate {
            kind: price.kind,
            is_of_site: price.site.is_some(),
            start: price.start,
            rate: Rate::new(&price.rates, name),
        });
    let agreed = contract.into_iter().flat_map(|contract| {
        let prices = contract.prices.iter().filter(|price| price.model == *model && applies(&price.site));
        prices.map(|price| DatedRate {
            kind: price.kind,
            is_of_site: price.site.is_some(),
            start: price.start,
            rate: Rate::new(&price.rates, &FactName::of_contract(&contract.id)),
        })
    });
    tariffs_from(&Vec::from_iter(listed), &Vec::from_iter(agreed), span)
}

/// Like [`tariffs`], for an item. Its price is each tariff's `on_demand`.
pub(crate) fn item_tariffs(book: &Book, contract: &Contract, item: &ItemName, span: Span) -> Vec<Tariff> {
    let dated = |price: &ItemPrice, fact: &FactName| DatedRate {
        kind: PriceKind::OnDemand,
        is_of_site: false,
        start: price.start,
        rate: Rate { unit: Some(price.unit.clone()), ..Rate::new(&price.rates, fact) },
    };
    let listed = book
        .listed_item_prices(item)
        .filter(|(_, listed)| listed.currency == contract.currency)
        .map(|(name, listed)| dated(&listed.price, name));
    let contract_name = FactName::of_contract(&contract.id);
    let agreed = contract
        .item_prices
        .iter()
        .filter(|price| price.item == *item)
        .map(|price| dated(price, &contract_name));
    tariffs_from(&Vec::from_iter(listed), &Vec::from_iter(agreed), span)
}

fn tariffs_from(listed: &[DatedRate], agreed: &[DatedRate], span: Span) -> Vec<Tariff> {
    let tariff = |span: Span| {
        let rate =
            |kind: PriceKind| latest(agreed, kind, span.start).or_else(|| latest(listed, kind, span.start));
        let list = latest(listed, PriceKind::OnDemand, span.start);
        Tariff { span, list, on_demand: rate(PriceKind::OnDemand), spot: rate(PriceKind::Spot) }
    };
    let starts = listed.iter().chain(agreed).filter_map(|dated| dated.start);
    cut(span, starts).into_iter().map(tariff).collect()
}

/// Of the `rates` of this `kind` that have started by `at`, the one that started last. A site's own comes first.
fn latest(rates: &[DatedRate], kind: PriceKind, at: Instant) -> Option<Rate> {
    let started = rates.iter().filter(|dated| dated.kind == kind && dated.start <= Some(at));
    started.max_by_key(|dated| (dated.is_of_site, dated.start)).map(|dated| dated.rate.clone())
}
