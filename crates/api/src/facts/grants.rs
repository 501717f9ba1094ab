//! A contract's credits, concessions, prepayments, one-off charges and claims, to and from messages.

use gpuledger_core::Invalid;
use gpuledger_core::facts::{
    Charge, Claim, Concession, ConcessionValue, Credit, Decision, Instalment, Prepayment,
};

use super::pairing::paired;
use crate::fields::{
    Checked, decimal, decimal_text, each, missing, optional, optional_decimal, optional_instant,
    paired_enums, parsed, stamp, text_of,
};
use crate::v1;
use crate::v1::concession::Value;
use crate::v1::credit::Size;

paired_enums!(Decision, v1::Decision, unspecified => Some(Decision::default()), Pending, Approved, Rejected);

paired! {
    Prepayment => Prepayment {
        contract, id, amount, per_period, schedule, refunds, opening;
        start = start_time, end = end_time
    }
    Instalment => Instalment { period, amount }
    Charge => Charge { contract, id, period, amount, reason }
    Claim => Claim { contract, period, amount, decision, approved_amount; made = claim_time }
}

impl From<&Credit> for v1::Credit {
    fn from(credit: &Credit) -> Self {
        let size = credit.size.to_string();
        Self {
            contract: credit.contract.to_string(),
            id: credit.id.to_string(),
            size: Some(if credit.is_in_hours { Size::Hours(size) } else { Size::Amount(size) }),
            start_time: credit.start.and_then(stamp),
            end_time: credit.end.and_then(stamp),
            priority: credit.priority,
            models: credit.models.iter().map(ToString::to_string).collect(),
            overage_only: credit.overage_only,
            opening: decimal_text(credit.opening),
        }
    }
}

impl TryFrom<v1::Credit> for Credit {
    type Error = Invalid;

    fn try_from(message: v1::Credit) -> Checked<Self> {
        let (size, is_in_hours) = match message.size.ok_or_else(|| missing("amount"))? {
            Size::Amount(amount) => (decimal("amount", &amount)?, false),
            Size::Hours(hours) => (decimal("hours", &hours)?, true),
        };
        Ok(Self {
            contract: parsed("contract", &message.contract)?,
            id: parsed("id", &message.id)?,
            size,
            is_in_hours,
            start: optional_instant("start_time", message.start_time)?,
            end: optional_instant("end_time", message.end_time)?,
            priority: message.priority,
            models: each("models", message.models, |model| model.parse())?,
            overage_only: message.overage_only,
            opening: optional_decimal("opening", message.opening)?,
        })
    }
}

impl From<&Concession> for v1::Concession {
    fn from(concession: &Concession) -> Self {
        let (value, model) = match &concession.value {
            ConcessionValue::Amount(amount) => (Value::Amount(amount.to_string()), None),
            ConcessionValue::PercentOfGross(percent) => (Value::Percent(percent.to_string()), None),
            ConcessionValue::Hours(hours, model) => (Value::Hours(hours.to_string()), model.as_ref()),
        };
        Self {
            contract: concession.contract.to_string(),
            id: concession.id.to_string(),
            period: concession.period.to_string(),
            value: Some(value),
            reason: concession.reason.clone(),
            model: text_of(model),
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
            value: concession_value(message.value, &message.model)?,
            reason: message.reason,
        })
    }
}

fn concession_value(value: Option<Value>, model: &str) -> Checked<ConcessionValue> {
    let value = value.ok_or_else(|| missing("amount"))?;
    let model = optional("model", model)?;
    match (value, model) {
        (Value::Hours(hours), model) => Ok(ConcessionValue::Hours(decimal("hours", &hours)?, model)),
        (_, Some(_)) => Err(Invalid::new("only hours have a model", "remove it").at("model")),
        (Value::Amount(amount), None) => Ok(ConcessionValue::Amount(decimal("amount", &amount)?)),
        (Value::Percent(percent), None) => Ok(ConcessionValue::PercentOfGross(decimal("percent", &percent)?)),
    }
}
