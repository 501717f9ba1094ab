//! Prices from TOML: on the price list, or under a contract.

use gpuledger_core::exact::parse_decimal;
use gpuledger_core::facts::{ContractPrice, Fact, ItemPrice, ListedItem, Price, PriceTier, Rates};
use gpuledger_core::{Invalid, Zone};

use super::toml_table::{Fields, Read};

pub(super) fn list_price(fields: &Fields, zone: &Zone) -> Read<Fact> {
    let currency = fields.optional("currency")?.unwrap_or_default();
    if fields.has("item") {
        return Ok(Fact::ListedItem(ListedItem { currency, price: item_price(fields, zone)? }));
    }
    let ContractPrice { model, start, rates, kind, site } = model_price(fields, zone)?;
    Ok(Fact::Price(Price { model, currency, start, rates, kind, site }))
}

/// The prices under a `contract`: those of models, and those of items.
pub(super) fn own_prices(contract: &Fields, zone: &Zone) -> Read<(Vec<ContractPrice>, Vec<ItemPrice>)> {
    let mut of_models = Vec::new();
    let mut of_items = Vec::new();
    for fields in contract.tables("price")? {
        if fields.has("item") {
            of_items.push(item_price(&fields, zone)?);
        } else {
            of_models.push(model_price(&fields, zone)?);
        }
        fields.finish()?;
    }
    Ok((of_models, of_items))
}

fn model_price(fields: &Fields, zone: &Zone) -> Read<ContractPrice> {
    Ok(ContractPrice {
        model: fields.required("model")?,
        start: fields.instant("start", zone)?,
        kind: fields.optional("kind")?.unwrap_or_default(),
        site: fields.optional("site")?,
        rates: rates(fields)?,
    })
}

fn item_price(fields: &Fields, zone: &Zone) -> Read<ItemPrice> {
    if fields.has("model") {
        return Err(fields.diagnostic_at("item", Invalid::new("the price has a model too", "keep one")));
    }
    Ok(ItemPrice {
        item: fields.required("item")?,
        unit: fields.required_with("unit", |unit| Ok(unit.to_owned()))?,
        start: fields.instant("start", zone)?,
        rates: rates(fields)?,
    })
}

fn rates(fields: &Fields) -> Read<Rates> {
    let tier = |tier: &Fields| {
        Ok(PriceTier {
            up_to: tier.optional_with("up_to", parse_decimal)?,
            rate: tier.required_with("rate", parse_decimal)?,
        })
    };
    let tiers = fields.each("tiers", tier)?;
    let rate = fields.optional_with("rate", parse_decimal)?;
    if rate.is_none() && tiers.is_empty() {
        return Err(fields.missing("rate"));
    }
    Rates::new(rate, tiers, fields.optional("tiering")?).map_err(|invalid| fields.locate(invalid))
}
