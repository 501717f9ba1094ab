//! Contracts and the provider, to and from messages.

use gpuledger_core::Invalid;
use gpuledger_core::facts::{
    Amendment, Commitment, Contract, Excused, Fee, Netting, Provider, References, Remedy, Reservation, Sla,
    SlaUnit, Swaps, Tier, Unobserved,
};
use rust_decimal::Decimal;

use super::pairing::paired;
use super::prices::AnyPrice;
use crate::fields::{
    Checked, count, decimal, decimal_text, duration, duration_of, each, length, missing, optional,
    optional_decimal, optional_instant, optional_length, paired_enums, parsed, span, stamp, text_of,
};
use crate::v1;

paired_enums!(Swaps, v1::Swaps, unspecified => None, SameUnit, Separate);
paired_enums!(Unobserved, v1::Unobserved, unspecified => Some(Unobserved::default()), Up, Down);
paired_enums!(Netting, v1::Netting, unspecified => Some(Netting::default()), Instant, Hour, Period);
paired_enums!(SlaUnit, v1::SlaUnit, unspecified => None, Gpu, Node, Rack, Cluster, Pool);
paired_enums!(Excused, v1::Excused, unspecified => Some(Excused::default()), Up, Removed);

paired! {
    Provider => Provider { name, address }
    Commitment => Commitment { id, amount, monthly_minimum, opening; start = start_time, end = end_time }
    Tier => SlaTier { below, credit }
}

impl From<&Contract> for v1::Contract {
    fn from(contract: &Contract) -> Self {
        let References { external_id, purchase_order, legal_name, address } = contract.references.clone();
        let item_prices = contract.item_prices.iter().map(Into::into);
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
            accounts: contract.accounts.clone(),
            reservations: contract.reservations.iter().map(Into::into).collect(),
            prices: contract.prices.iter().map(Into::into).chain(item_prices).collect(),
            sla: contract.sla.as_ref().map(Into::into),
            amendments: contract.amendments.iter().map(Into::into).collect(),
            commitments: contract.commitments.iter().map(Into::into).collect(),
            billing_day: contract.billing_day.into(),
            billing_start: text_of(contract.billing_start.as_ref()),
            delay_credit: Some(contract.delay_credit.to_string()),
            cancellation_notice: contract.cancellation_notice.map(duration_of),
            wallet: contract.has_wallet,
            low_balance: decimal_text(contract.low_balance),
            spending_limit: decimal_text(contract.spending_limit),
            external_id,
            purchase_order,
            legal_name,
            address,
        }
    }
}

impl TryFrom<v1::Contract> for Contract {
    type Error = Invalid;

    fn try_from(message: v1::Contract) -> Checked<Self> {
        let mut prices = Vec::new();
        let mut item_prices = Vec::new();
        for price in each("prices", message.prices, TryInto::try_into)? {
            match price {
                AnyPrice::OfModel(price) => prices.push(price),
                AnyPrice::OfItem(price) => item_prices.push(price),
            }
        }
        Ok(Self {
            id: parsed("id", &message.id)?,
            customer: message.customer,
            term: span(message.start_time, message.end_time)?,
            currency: optional("currency_code", &message.currency_code)?.unwrap_or_default(),
            zone: optional("time_zone", &message.time_zone)?.unwrap_or_default(),
            netting: v1::Netting::read("netting", message.netting)?,
            increment: length("increment", message.increment)?,
            minimum: length("minimum", message.minimum)?,
            support_cost: optional_decimal("support_cost", message.support_cost)?.unwrap_or_default(),
            accounts: message.accounts,
            cancellation_notice: optional_length("cancellation_notice", message.cancellation_notice)?,
            reservations: each("reservations", message.reservations, TryInto::try_into)?,
            prices,
            item_prices,
            has_wallet: message.wallet,
            low_balance: optional_decimal("low_balance", message.low_balance)?,
            spending_limit: optional_decimal("spending_limit", message.spending_limit)?,
            references: References {
                external_id: message.external_id,
                purchase_order: message.purchase_order,
                legal_name: message.legal_name,
                address: message.address,
            },
            sla: message.sla.map(Sla::try_from).transpose().map_err(|invalid| invalid.at("sla"))?,
            amendments: each("amendments", message.amendments, TryInto::try_into)?,
            commitments: each("commitments", message.commitments, TryInto::try_into)?,
            billing_day: if message.billing_day == 0 {
                1
            } else {
                message.billing_day.try_into().unwrap_or(i8::MAX)
            },
            billing_start: optional("billing_start", &message.billing_start)?,
            delay_credit: optional_decimal("delay_credit", message.delay_credit)?.unwrap_or_default(),
        })
    }
}

impl From<&Reservation> for v1::Reservation {
    fn from(reservation: &Reservation) -> Self {
        Self {
            id: text_of(reservation.id.as_ref()),
            model: reservation.model.to_string(),
            gpu_count: reservation.gpu_count.try_into().unwrap_or(i32::MAX),
            fee: Some(match reservation.fee {
                Fee::PerGpuHour(rate) => v1::reservation::Fee::Rate(rate.to_string()),
                Fee::PerPeriod(fee) => v1::reservation::Fee::MonthlyFee(fee.to_string()),
            }),
            start_time: reservation.start.and_then(stamp),
            end_time: reservation.end.and_then(stamp),
            site: text_of(reservation.site.as_ref()),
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
            fee: match message.fee.ok_or_else(|| missing("rate"))? {
                v1::reservation::Fee::Rate(rate) => Fee::PerGpuHour(decimal("rate", &rate)?),
                v1::reservation::Fee::MonthlyFee(fee) => Fee::PerPeriod(decimal("monthly_fee", &fee)?),
            },
            site: optional("site", &message.site)?,
            start: optional_instant("start_time", message.start_time)?,
            end: optional_instant("end_time", message.end_time)?,
        })
    }
}

impl From<&Sla> for v1::Sla {
    fn from(sla: &Sla) -> Self {
        let (tiers, multiplier) = match &sla.remedy {
            Remedy::Tiers(tiers) => (tiers.iter().map(Into::into).collect(), None),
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
            claim_window: sla.claim_window.map(duration_of),
            unobserved: v1::Unobserved::from(sla.unobserved).into(),
            swaps: sla.swaps.map(v1::Swaps::from).unwrap_or_default().into(),
        }
    }
}

impl TryFrom<v1::Sla> for Sla {
    type Error = Invalid;

    fn try_from(message: v1::Sla) -> Checked<Self> {
        let multiplier = optional_decimal("multiplier", message.multiplier)?;
        Ok(Self {
            unit: v1::SlaUnit::read("unit", message.unit)?,
            remedy: Remedy::new(each("tiers", message.tiers, TryInto::try_into)?, multiplier)?,
            minimum_outage: length("minimum_outage", message.minimum_outage)?,
            tolerated_node_count: count("tolerated_node_count", message.tolerated_node_count)?,
            excused: v1::Excused::read("excused", message.excused)?,
            cap: optional_decimal("cap", message.cap)?.unwrap_or(Decimal::ONE_HUNDRED),
            claim_window: optional_length("claim_window", message.claim_window)?,
            unobserved: v1::Unobserved::read("unobserved", message.unobserved)?,
            swaps: (message.swaps != 0).then(|| v1::Swaps::read("swaps", message.swaps)).transpose()?,
        })
    }
}

impl From<&Amendment> for v1::Amendment {
    fn from(amendment: &Amendment) -> Self {
        Self {
            period: amendment.period.to_string(),
            netting: amendment.netting.map(v1::Netting::from).unwrap_or_default().into(),
            increment: amendment.increment.map(duration_of),
            minimum: amendment.minimum.map(duration_of),
            sla: amendment.sla.as_ref().and_then(Option::as_ref).map(Into::into),
            remove_sla: amendment.sla == Some(None),
        }
    }
}

impl TryFrom<v1::Amendment> for Amendment {
    type Error = Invalid;

    fn try_from(message: v1::Amendment) -> Checked<Self> {
        Ok(Self {
            period: parsed("period", &message.period)?,
            netting: match message.netting {
                0 => None,
                number => Some(v1::Netting::read("netting", number)?),
            },
            increment: optional_length("increment", message.increment)?,
            minimum: optional_length("minimum", message.minimum)?,
            sla: match (message.sla, message.remove_sla) {
                (Some(_), true) => {
                    return Err(Invalid::new("there is a new SLA too", "keep one").at("remove_sla"));
                }
                (Some(sla), false) => Some(Some(Sla::try_from(sla).map_err(|invalid| invalid.at("sla"))?)),
                (None, true) => Some(None),
                (None, false) => None,
            },
        })
    }
}
