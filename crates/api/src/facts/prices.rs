//! Prices, to and from messages. One message holds either a model's price or an item's.

use gpuledger_core::Invalid;
use gpuledger_core::facts::{
    ContractPrice, Fact, ItemPrice, ListedItem, Price, PriceKind, PriceTier, Rates, Tiering,
};

use super::pairing::paired;
use crate::fields::{
    Checked, each, optional, optional_decimal, optional_instant, paired_enums, parsed, stamp, text_of,
};
use crate::v1;

paired_enums!(PriceKind, v1::PriceKind, unspecified => Some(PriceKind::default()), OnDemand, Spot);
paired_enums!(Tiering, v1::Tiering, unspecified => Some(Tiering::default()), Graduated, Volume);

paired! {
    PriceTier => PriceTier { up_to, rate }
}

/// A price as a contract has it, and as the price list has it apart from its currency.
pub(super) enum AnyPrice {
    OfModel(ContractPrice),
    OfItem(ItemPrice),
}

/// A message with only its rates filled in.
fn with_rates(rates: &Rates) -> v1::ContractPrice {
    match rates.flat() {
        Some(rate) => v1::ContractPrice { rate: rate.to_string(), ..Default::default() },
        None => v1::ContractPrice {
            tiers: rates.tiers().iter().map(Into::into).collect(),
            tiering: v1::Tiering::from(rates.tiering()).into(),
            ..Default::default()
        },
    }
}

impl From<&ContractPrice> for v1::ContractPrice {
    fn from(price: &ContractPrice) -> Self {
        Self {
            model: price.model.to_string(),
            start_time: price.start.and_then(stamp),
            kind: v1::PriceKind::from(price.kind).into(),
            site: text_of(price.site.as_ref()),
            ..with_rates(&price.rates)
        }
    }
}

impl From<&ItemPrice> for v1::ContractPrice {
    fn from(price: &ItemPrice) -> Self {
        Self {
            item: price.item.to_string(),
            unit: price.unit.clone(),
            start_time: price.start.and_then(stamp),
            ..with_rates(&price.rates)
        }
    }
}

impl TryFrom<v1::ContractPrice> for AnyPrice {
    type Error = Invalid;

    fn try_from(message: v1::ContractPrice) -> Checked<Self> {
        let v1::ContractPrice { model, start_time, rate, kind, tiers, tiering, site, item, unit } = message;
        let start = optional_instant("start_time", start_time)?;
        let kind = v1::PriceKind::read("kind", kind)?;
        let rates = || {
            let rate = optional_decimal("rate", Some(rate).filter(|rate| !rate.is_empty()))?;
            let tiering = (tiering != 0).then(|| v1::Tiering::read("tiering", tiering)).transpose()?;
            Rates::new(rate, each("tiers", tiers, TryInto::try_into)?, tiering)
        };

        if item.is_empty() {
            if !unit.is_empty() {
                return Err(Invalid::new("only an item has a unit", "remove it, or name the item").at("unit"));
            }
            let model = parsed("model", &model)?;
            let site = optional("site", &site)?;
            return Ok(Self::OfModel(ContractPrice { model, start, rates: rates()?, kind, site }));
        }
        if !model.is_empty() || !site.is_empty() || kind == PriceKind::Spot {
            return Err(Invalid::new("an item's price has no model, site or kind", "remove those").at("item"));
        }
        Ok(Self::OfItem(ItemPrice { item: parsed("item", &item)?, unit, start, rates: rates()? }))
    }
}

fn listed(own: v1::ContractPrice, currency_code: String) -> v1::Price {
    let v1::ContractPrice { model, start_time, rate, kind, tiers, tiering, site, item, unit } = own;
    v1::Price { model, currency_code, start_time, rate, kind, tiers, tiering, site, item, unit }
}

impl From<&Price> for v1::Price {
    fn from(price: &Price) -> Self {
        let Price { model, currency, start, rates, kind, site } = price.clone();
        listed((&ContractPrice { model, start, rates, kind, site }).into(), currency.to_string())
    }
}

impl From<&ListedItem> for v1::Price {
    fn from(item: &ListedItem) -> Self {
        listed((&item.price).into(), item.currency.to_string())
    }
}

pub(super) fn list_price(message: v1::Price) -> Checked<Fact> {
    let v1::Price { model, currency_code, start_time, rate, kind, tiers, tiering, site, item, unit } =
        message;
    let currency = optional("currency_code", &currency_code)?.unwrap_or_default();
    let own = v1::ContractPrice { model, start_time, rate, kind, tiers, tiering, site, item, unit };
    Ok(match own.try_into()? {
        AnyPrice::OfModel(ContractPrice { model, start, rates, kind, site }) => {
            Fact::Price(Price { model, currency, start, rates, kind, site })
        }
        AnyPrice::OfItem(price) => Fact::ListedItem(ListedItem { currency, price }),
    })
}
