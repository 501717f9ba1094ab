//! Contracts, model names and the provider, from TOML.

use gpuledger_core::accounts::Account;
use gpuledger_core::exact::parse_decimal;
use gpuledger_core::facts::{
    Amendment, Commitment, Contract, Fact, Fee, ModelName, Provider, References, Remedy, Reservation, Sla,
    Tier,
};
use gpuledger_core::{Invalid, Span, Zone};
use rust_decimal::Decimal;

use super::prices::own_prices;
use super::toml_table::{Fields, Read};
use crate::values::{parse_duration, parse_flag, parse_percent, parse_whole};

pub(super) fn provider(fields: &Fields) -> Read<Fact> {
    let name = fields.required_with("name", |name| Ok(name.to_owned()))?;
    Ok(Fact::Provider(Provider { name, address: fields.text("address")? }))
}

pub(super) fn model_name(fields: &Fields) -> Read<Fact> {
    Ok(Fact::ModelName(ModelName {
        product_name: fields.required("product_name")?,
        model: fields.required("model")?,
    }))
}

pub(super) fn contract(fields: &Fields) -> Read<Contract> {
    let zone: Zone = fields.optional("time_zone")?.unwrap_or_default();
    let (prices, item_prices) = own_prices(fields, &zone)?;
    Ok(Contract {
        id: fields.required("id")?,
        customer: fields.text("customer")?,
        term: Span::open_ended(
            fields.instant("start", &zone)?.ok_or_else(|| fields.missing("start"))?,
            fields.end(&zone)?,
        ),
        currency: fields.optional("currency")?.unwrap_or_default(),
        netting: fields.optional("netting")?.unwrap_or_default(),
        increment: fields.optional_with("increment", parse_duration)?.unwrap_or(0),
        minimum: fields.optional_with("minimum", parse_duration)?.unwrap_or(0),
        support_cost: fields.optional_with("support_cost", parse_decimal)?.unwrap_or_default(),
        accounts: fields.list::<Account>("accounts")?.into_iter().map(|Account(name)| name).collect(),
        reservations: fields.each("reservation", |fields| reservation(fields, &zone))?,
        prices,
        item_prices,
        has_wallet: fields.optional_with("wallet", parse_flag)?.unwrap_or(false),
        low_balance: fields.optional_with("low_balance", parse_decimal)?,
        spending_limit: fields.optional_with("spending_limit", parse_decimal)?,
        references: References {
            external_id: fields.text("external_id")?,
            purchase_order: fields.text("purchase_order")?,
            legal_name: fields.text("legal_name")?,
            address: fields.text("address")?,
        },
        sla: only_sla(fields)?,
        amendments: fields.each("amendment", amendment)?,
        commitments: fields.each("commitment", |fields| commitment(fields, &zone))?,
        billing_day: fields.optional_with("billing_day", parse_whole)?.unwrap_or(1),
        billing_start: fields.optional("billing_start")?,
        delay_credit: fields.optional_with("delay_credit", parse_percent)?.unwrap_or_default(),
        cancellation_notice: fields.optional_with("cancellation_notice", parse_duration)?,
        zone,
    })
}

fn reservation(fields: &Fields, zone: &Zone) -> Read<Reservation> {
    Ok(Reservation {
        id: fields.optional("id")?,
        model: fields.required("model")?,
        gpu_count: fields.required_with("gpus", parse_whole)?,
        fee: match fields.one_of(["rate", "monthly_fee"], parse_decimal)? {
            ("rate", rate) => Fee::PerGpuHour(rate),
            (_, fee) => Fee::PerPeriod(fee),
        },
        site: fields.optional("site")?,
        start: fields.instant("start", zone)?,
        end: fields.end(zone)?,
    })
}

fn sla(fields: &Fields) -> Read<Sla> {
    let tier = |tier: &Fields| {
        Ok(Tier {
            below: tier.required_with("below", parse_percent)?,
            credit: tier.required_with("credit", parse_percent)?,
        })
    };
    let remedy = Remedy::new(fields.each("tiers", tier)?, fields.optional_with("multiplier", parse_decimal)?);
    Ok(Sla {
        unit: fields.required("unit")?,
        minimum_outage: fields.optional_with("minimum_outage", parse_duration)?.unwrap_or(0),
        tolerated_node_count: fields.optional_with("tolerated_nodes", parse_whole)?.unwrap_or(0),
        excused: fields.optional("excused")?.unwrap_or_default(),
        cap: fields.optional_with("cap", parse_percent)?.unwrap_or(Decimal::ONE_HUNDRED),
        claim_window: fields.optional_with("claim_window", parse_duration)?,
        unobserved: fields.optional("unobserved")?.unwrap_or_default(),
        swaps: fields.optional("swaps")?,
        // An unknown key is reported first, since it may be a misspelt part of the remedy.
        remedy: fields.finish().and(remedy.map_err(|invalid| fields.locate(invalid)))?,
    })
}

fn only_sla(fields: &Fields) -> Read<Option<Sla>> {
    let mut slas = fields.each("sla", sla)?;
    if slas.len() > 1 {
        let remedy = "keep one; a later one goes in a [[contract.amendment]]";
        return Err(fields.diagnostic_at("sla", Invalid::new("a contract has one SLA at a time", remedy)));
    }
    Ok(slas.pop())
}

fn amendment(fields: &Fields) -> Read<Amendment> {
    Ok(Amendment {
        period: fields.required("period")?,
        netting: fields.optional("netting")?,
        increment: fields.optional_with("increment", parse_duration)?,
        minimum: fields.optional_with("minimum", parse_duration)?,
        sla: amended_sla(fields)?,
    })
}

/// `None` leaves the SLA as it is, and `Some(None)` removes it.
fn amended_sla(fields: &Fields) -> Read<Option<Option<Sla>>> {
    let sla = only_sla(fields)?;
    let removes_sla = fields.optional_with("remove_sla", parse_flag)?.unwrap_or(false);
    match (sla, removes_sla) {
        (Some(_), true) => {
            Err(fields.diagnostic_at("remove_sla", Invalid::new("there is a new SLA too", "keep one")))
        }
        (Some(sla), false) => Ok(Some(Some(sla))),
        (None, true) => Ok(Some(None)),
        (None, false) => Ok(None),
    }
}

fn commitment(fields: &Fields, zone: &Zone) -> Read<Commitment> {
    Ok(Commitment {
        id: fields.required("id")?,
        amount: fields.optional_with("amount", parse_decimal)?,
        monthly_minimum: fields.optional_with("monthly_minimum", parse_decimal)?,
        start: fields.instant("start", zone)?,
        end: fields.end(zone)?,
        opening: fields.optional_with("opening", parse_decimal)?,
    })
}
