//! The report's facts, to and from messages.

use gpuledger_core::Invalid;
use gpuledger_core::facts::business::{
    Asset, Business, Cost, Debt, Demand, ExchangeRate, Output, Power, Spec,
};

use super::pairing::{Field, paired};
use crate::fields::{Checked, parsed};
use crate::v1;
use crate::v1::fact::Kind;

paired! {
    Cost => Cost {
        id, kind, amount, per, model, site;
        currency = currency_code, start = start_time, end = end_time
    }
    Power => Power { site, tariff, pue, megawatts; currency = currency_code, start = start_time }
    Asset => Asset {
        id, model, site, cost, life_months, cost_of_capital, underwritten_utilization, underwritten_rate,
        economic_utilization;
        currency = currency_code, start = start_time, warranty_end = warranty_end_time
    }
    Debt => Debt {
        id, principal, interest, first_period, months, payment, model, site, advance_rate,
        backlog_advance_rate;
        currency = currency_code
    }
    Demand => Demand {
        id, customer, contract, model, site, gpu_count, state, source, independent;
        start = start_time, end = end_time
    }
    Output => Output { contract, period, unit, count }
    Spec => Spec { model, memory_gib, speed, slice_count }
}

impl From<&ExchangeRate> for v1::ExchangeRate {
    fn from(exchange: &ExchangeRate) -> Self {
        Self {
            from_currency_code: exchange.from.write(),
            to_currency_code: exchange.to.write(),
            rate: exchange.rate.write(),
            start_time: exchange.start.write(),
        }
    }
}

impl TryFrom<v1::ExchangeRate> for ExchangeRate {
    type Error = Invalid;

    /// Unlike other currencies, these two have no default.
    fn try_from(message: v1::ExchangeRate) -> Checked<Self> {
        Ok(Self {
            from: parsed("from_currency_code", &message.from_currency_code)?,
            to: parsed("to_currency_code", &message.to_currency_code)?,
            rate: Field::read("rate", message.rate)?,
            start: Field::read("start_time", message.start_time)?,
        })
    }
}

/// Each kind has the same name as a variant of `Business`, as a variant of the API's fact, and as a struct.
macro_rules! business_kinds {
    ($($kind:ident),+) => {
        impl From<&Business> for Kind {
            fn from(fact: &Business) -> Self {
                match fact {
                    $(Business::$kind(inner) => Self::$kind(inner.into()),)+
                }
            }
        }

        $(impl TryFrom<v1::$kind> for Business {
            type Error = Invalid;

            fn try_from(message: v1::$kind) -> Checked<Self> {
                message.try_into().map(Self::$kind)
            }
        })+
    };
}

business_kinds!(Cost, Power, Asset, Debt, Demand, Output, Spec, ExchangeRate);
