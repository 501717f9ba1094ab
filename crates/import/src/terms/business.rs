//! Reads the facts that only the business report uses, such as costs, assets and debts.

use gpuledger_core::exact::parse_decimal;
use gpuledger_core::facts::business::{
    Asset, Business, Cost, Debt, Demand, ExchangeRate, Output, Power, Spec,
};
use gpuledger_core::{Instant, Zone};

use super::toml_table::{Fields, Read};
use crate::values::{parse_flag, parse_percent, parse_whole};

type Reader = fn(&Fields, &Zone) -> Read<Business>;

/// Each kind's key in the file, and its reader.
pub(super) const BUSINESS: [(&str, Reader); 8] = [
    ("cost", cost),
    ("power", power),
    ("asset", asset),
    ("debt", debt),
    ("demand", demand),
    ("output", output),
    ("spec", spec),
    ("exchange_rate", exchange_rate),
];

fn start(fields: &Fields, zone: &Zone) -> Read<Instant> {
    fields.instant("start", zone)?.ok_or_else(|| fields.missing("start"))
}

fn cost(fields: &Fields, zone: &Zone) -> Read<Business> {
    Ok(Business::Cost(Cost {
        id: fields.required("id")?,
        kind: fields.required("kind")?,
        amount: fields.required_with("amount", parse_decimal)?,
        per: fields.optional("per")?.unwrap_or_default(),
        currency: fields.optional("currency")?.unwrap_or_default(),
        model: fields.optional("model")?,
        site: fields.text("site")?,
        start: fields.instant("start", zone)?,
        end: fields.end(zone)?,
    }))
}

fn power(fields: &Fields, zone: &Zone) -> Read<Business> {
    Ok(Business::Power(Power {
        site: fields.text("site")?,
        start: fields.instant("start", zone)?,
        tariff: fields.required_with("tariff", parse_decimal)?,
        pue: fields.required_with("pue", parse_decimal)?,
        megawatts: fields.optional_with("megawatts", parse_decimal)?,
        currency: fields.optional("currency")?.unwrap_or_default(),
    }))
}

fn asset(fields: &Fields, zone: &Zone) -> Read<Business> {
    Ok(Business::Asset(Asset {
        id: fields.required("id")?,
        model: fields.required("model")?,
        site: fields.text("site")?,
        cost: fields.required_with("cost", parse_decimal)?,
        currency: fields.optional("currency")?.unwrap_or_default(),
        start: start(fields, zone)?,
        life_months: fields.required_with("life_months", parse_whole)?,
        warranty_end: fields.instant("warranty_end", zone)?,
        cost_of_capital: fields.optional_with("cost_of_capital", parse_percent)?,
        underwritten_utilization: fields.optional_with("underwritten_utilization", parse_percent)?,
        underwritten_rate: fields.optional_with("underwritten_rate", parse_decimal)?,
        economic_utilization: fields.optional_with("economic_utilization", parse_percent)?,
    }))
}

fn debt(fields: &Fields, _: &Zone) -> Read<Business> {
    Ok(Business::Debt(Debt {
        id: fields.required("id")?,
        principal: fields.required_with("principal", parse_decimal)?,
        currency: fields.optional("currency")?.unwrap_or_default(),
        interest: fields.required_with("interest", parse_percent)?,
        first_period: fields.required("first_period")?,
        months: fields.required_with("months", parse_whole)?,
        payment: fields.optional_with("payment", parse_decimal)?,
        model: fields.optional("model")?,
        site: fields.text("site")?,
        advance_rate: fields.optional_with("advance_rate", parse_percent)?,
        backlog_advance_rate: fields.optional_with("backlog_advance_rate", parse_percent)?,
    }))
}

fn demand(fields: &Fields, zone: &Zone) -> Read<Business> {
    Ok(Business::Demand(Demand {
        id: fields.required("id")?,
        customer: fields.text("customer")?,
        contract: fields.optional("contract")?,
        model: fields.required("model")?,
        site: fields.text("site")?,
        gpu_count: fields.required_with("gpus", parse_whole)?,
        start: start(fields, zone)?,
        end: fields.end(zone)?.ok_or_else(|| fields.missing("end"))?,
        state: fields.optional("state")?.unwrap_or_default(),
        source: fields.text("source")?,
        independent: fields.optional_with("independent", parse_flag)?.unwrap_or(false),
    }))
}

fn output(fields: &Fields, _: &Zone) -> Read<Business> {
    Ok(Business::Output(Output {
        contract: fields.required("contract")?,
        period: fields.required("period")?,
        unit: fields.required("unit")?,
        count: fields.required_with("count", parse_whole)?,
    }))
}

fn spec(fields: &Fields, _: &Zone) -> Read<Business> {
    Ok(Business::Spec(Spec {
        model: fields.required("model")?,
        memory_gib: fields.required_with("memory_gib", parse_whole)?,
        speed: fields.required_with("speed", parse_decimal)?,
        slice_count: fields.optional_with("slices", parse_whole)?.unwrap_or(0),
    }))
}

fn exchange_rate(fields: &Fields, zone: &Zone) -> Read<Business> {
    Ok(Business::ExchangeRate(ExchangeRate {
        from: fields.required("from")?,
        to: fields.required("to")?,
        rate: fields.required_with("rate", parse_decimal)?,
        start: start(fields, zone)?,
    }))
}
