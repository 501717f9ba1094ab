//! Contracts and what hangs on them, to and from messages.

use gpuledger_core::Invalid;
use gpuledger_core::facts::{
    Concession, ConcessionValue, Contract, ContractPrice, Credit, Excused, Netting, Prepayment, Price,
    Remedy, Reservation, Sla, SlaUnit, Tier,
};
use rust_decimal::Decimal;

use crate::fields::{
    Checked, count, decimal, duration, each, length, missing, optional, optional_instant, paired_enums,
    parsed, span, stamp, text_of,
};
use crate::v1;

paired_enums!(Netting, v1::Netting, unspecified => Some(Netting::default()), Instant, Hour, Period);
paired_enums!(SlaUnit, v1::SlaUnit, unspecified => None, Gpu, Node, Rack, Cluster, Pool);
paired_enums!(Excused, v1::Excused, unspecified => Some(Excused::default()), Up, Removed);

impl From<&Contract> for v1::Contract {
    fn from(contract: &Contract) -> Self {
        let price = |price: &ContractPrice| v1::ContractPrice {
            model: price.model.to_string(),
            start_time: price.start.and_then(stamp),
            rate: price.rate.to_string(),
        };
        Self {
            id: contract.id.to_string(),
            customer: contract.customer.clone(),
            start_time: stamp(contract.term.start),
            end_time: stamp(contract.term.end),
            currency_code: contract.currency.to_string(),
            time_zone: contract.zone.to_string(),
            netting: v1::Netting::from(contract.netting).into(),
            increment: duration(contract.increment),
            minimum: duration(contract.minimum),
            support_cost: Some(contract.support_cost.to_string()),
            reservations: contract.reservations.iter().map(Into::into).collect(),
            prices: contract.prices.iter().map(price).collect(),
            sla: contract.sla.as_ref().map(Into::into),
        }
    }
}

impl TryFrom<v1::Contract> for Contract {
    type Error = Invalid;

    fn try_from(message: v1::Contract) -> Checked<Self> {
        let price = |price: v1::ContractPrice| {
            Ok(ContractPrice {
                model: parsed("model", &price.model)?,
                start: optional_instant("start_time", price.start_time)?,
                rate: decimal("rate", &price.rate)?,
            })
        };
        Ok(Self {
            id: parsed("id", &message.id)?,
            customer: message.customer,
            term: span(message.start_time, message.end_time)?,
            currency: optional("currency_code", &message.currency_code)?.unwrap_or_default(),
            zone: optional("time_zone", &message.time_zone)?.unwrap_or_default(),
            netting: v1::Netting::read("netting", message.netting)?,
            increment: length("increment", message.increment)?,
            minimum: length("minimum", message.minimum)?,
            support_cost: message
                .support_cost
                .map_or(Ok(Decimal::ZERO), |cost| decimal("support_cost", &cost))?,
            reservations: each("reservations", message.reservations, TryInto::try_into)?,
            prices: each("prices", message.prices, price)?,
            sla: message.sla.map(Sla::try_from).transpose().map_err(|fault| fault.at("sla"))?,
        })
    }
}

impl From<&Reservation> for v1::Reservation {
    fn from(reservation: &Reservation) -> Self {
        Self {
            id: text_of(reservation.id.as_ref()),
            model: reservation.model.to_string(),
            gpu_count: reservation.gpu_count.try_into().unwrap_or(i32::MAX),
            rate: reservation.rate.to_string(),
            start_time: reservation.start.and_then(stamp),
            end_time: reservation.end.and_then(stamp),
        }
    }
}

impl TryFrom<v1::Reservation> for Reservation {
    type Error = Invalid;

    fn try_from(message: v1::Reservation) -> Checked<Self> {
        Ok(Self {
            id: optional("id", &message.id)?,
            model: parsed("model", &message.model)?,
            gpu_count: count("gpu_count", message.gpu_count)?,
            rate: decimal("rate", &message.rate)?,
            start: optional_instant("start_time", message.start_time)?,
            end: optional_instant("end_time", message.end_time)?,
        })
    }
}

impl From<&Sla> for v1::Sla {
    fn from(sla: &Sla) -> Self {
        let tier =
            |tier: &Tier| v1::SlaTier { below: tier.below.to_string(), credit: tier.credit.to_string() };
        let (tiers, multiplier) = match &sla.remedy {
            Remedy::Tiers(tiers) => (tiers.iter().map(tier).collect(), None),
            Remedy::Multiplier(multiplier) => (Vec::new(), Some(multiplier.to_string())),
        };
        Self {
            unit: v1::SlaUnit::from(sla.unit).into(),
            tiers,
            multiplier,
            minimum_outage: duration(sla.minimum_outage),
            tolerated_node_count: sla.tolerated_node_count.try_into().unwrap_or(i32::MAX),
            excused: v1::Excused::from(sla.excused).into(),
            cap: Some(sla.cap.to_string()),
        }
    }
}

impl TryFrom<v1::Sla> for Sla {
    type Error = Invalid;

    fn try_from(message: v1::Sla) -> Checked<Self> {
        let tier = |tier: v1::SlaTier| {
            Ok(Tier { below: decimal("below", &tier.below)?, credit: decimal("credit", &tier.credit)? })
        };
        let multiplier = message.multiplier.map(|text| decimal("multiplier", &text)).transpose()?;
        Ok(Self {
            unit: v1::SlaUnit::read("unit", message.unit)?,
            remedy: Remedy::new(each("tiers", message.tiers, tier)?, multiplier)?,
            minimum_outage: length("minimum_outage", message.minimum_outage)?,
            tolerated_node_count: count("tolerated_node_count", message.tolerated_node_count)?,
            excused: v1::Excused::read("excused", message.excused)?,
            cap: message.cap.map_or(Ok(Decimal::ONE_HUNDRED), |cap| decimal("cap", &cap))?,
        })
    }
}

impl From<&Price> for v1::Price {
    fn from(price: &Price) -> Self {
        Self {
            model: price.model.to_string(),
            currency_code: price.currency.to_string(),
            start_time: price.start.and_then(stamp),
            rate: price.rate.to_string(),
        }
    }
}

impl TryFrom<v1::Price> for Price {
    type Error = Invalid;

    fn try_from(message: v1::Price) -> Checked<Self> {
        Ok(Self {
            model: parsed("model", &message.model)?,
            currency: optional("currency_code", &message.currency_code)?.unwrap_or_default(),
            start: optional_instant("start_time", message.start_time)?,
            rate: decimal("rate", &message.rate)?,
        })
    }
}

impl From<&Credit> for v1::Credit {
    fn from(credit: &Credit) -> Self {
        Self {
            contract: credit.contract.to_string(),
            id: credit.id.to_string(),
            amount: credit.amount.to_string(),
            start_time: credit.start.and_then(stamp),
            end_time: credit.end.and_then(stamp),
            priority: credit.priority,
            models: credit.models.iter().map(ToString::to_string).collect(),
        }
    }
}

impl TryFrom<v1::Credit> for Credit {
    type Error = Invalid;

    fn try_from(message: v1::Credit) -> Checked<Self> {
        Ok(Self {
            contract: parsed("contract", &message.contract)?,
            id: parsed("id", &message.id)?,
            amount: decimal("amount", &message.amount)?,
            start: optional_instant("start_time", message.start_time)?,
            end: optional_instant("end_time", message.end_time)?,
            priority: message.priority,
            models: each("models", message.models, |model| model.parse())?,
        })
    }
}

impl From<&Concession> for v1::Concession {
    fn from(concession: &Concession) -> Self {
        Self {
            contract: concession.contract.to_string(),
            id: concession.id.to_string(),
            period: concession.period.to_string(),
            value: Some(match concession.value {
                ConcessionValue::Amount(amount) => v1::concession::Value::Amount(amount.to_string()),
                ConcessionValue::PercentOfGross(percent) => {
                    v1::concession::Value::Percent(percent.to_string())
                }
            }),
            reason: concession.reason.clone(),
        }
    }
}

impl TryFrom<v1::Concession> for Concession {
    type Error = Invalid;

    fn try_from(message: v1::Concession) -> Checked<Self> {
        Ok(Self {
            contract: parsed("contract", &message.contract)?,
            id: parsed("id", &message.id)?,
            period: parsed("period", &message.period)?,
            value: match message.value.ok_or_else(|| missing("amount"))? {
                v1::concession::Value::Amount(amount) => ConcessionValue::Amount(decimal("amount", &amount)?),
                v1::concession::Value::Percent(percent) => {
                    ConcessionValue::PercentOfGross(decimal("percent", &percent)?)
                }
            },
            reason: message.reason,
        })
    }
}

impl From<&Prepayment> for v1::Prepayment {
    fn from(prepayment: &Prepayment) -> Self {
        Self {
            contract: prepayment.contract.to_string(),
            id: prepayment.id.to_string(),
            amount: prepayment.amount.to_string(),
            start_time: prepayment.start.and_then(stamp),
        }
    }
}

impl TryFrom<v1::Prepayment> for Prepayment {
    type Error = Invalid;

    fn try_from(message: v1::Prepayment) -> Checked<Self> {
        Ok(Self {
            contract: parsed("contract", &message.contract)?,
            id: parsed("id", &message.id)?,
            amount: decimal("amount", &message.amount)?,
            start: optional_instant("start_time", message.start_time)?,
        })
    }
}
