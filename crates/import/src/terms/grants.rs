//! The facts that hang on a contract, from TOML: under it, or at the top with a `contract` key.

use gpuledger_core::exact::parse_decimal;
use gpuledger_core::facts::{
    Change, Charge, Claim, Concession, ConcessionValue, Credit, Fact, FactName, Instalment, Kind, Prepayment,
};
use gpuledger_core::{ContractId, Zone};

use super::contracts::is_void;
use super::toml_table::{Fields, Read};
use crate::values::{parse_flag, parse_percent, parse_whole};

pub(crate) struct Owner<'a> {
    pub(crate) id: ContractId,
    /// Of times without an offset.
    pub(crate) zone: &'a Zone,
}

#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub(crate) key: &'static str,
    kind: Kind,
    read: fn(&Fields, &Owner) -> Read<Fact>,
}

pub(crate) const GRANTS: [Grant; 5] = [
    Grant { key: "concession", kind: Kind::Concession, read: concession },
    Grant { key: "credit", kind: Kind::Credit, read: credit },
    Grant { key: "prepayment", kind: Kind::Prepayment, read: prepayment },
    Grant { key: "charge", kind: Kind::Charge, read: charge },
    Grant { key: "claim", kind: Kind::Claim, read: claim },
];

impl Grant {
    /// A withdrawal needs only its key.
    pub(crate) fn change(self, fields: &Fields, owner: &Owner) -> Read<Change> {
        let has_values = ["amount", "percent", "hours", "claimed"].iter().any(|key| fields.has(key));
        Ok(match self.kind {
            _ if has_values || !is_void(fields)? => (self.read)(fields, owner)?.into(),
            Kind::Claim => Change::withdrawal(FactName::of_claim(&owner.id, fields.required("period")?)),
            kind => Change::withdrawal(FactName::within(kind, &owner.id, &fields.required("id")?)),
        })
    }
}

fn concession(fields: &Fields, owner: &Owner) -> Read<Fact> {
    let parse = if fields.has("percent") { parse_percent } else { parse_decimal };
    let value = match fields.one_of(["amount", "percent", "hours"], parse)? {
        ("amount", amount) => ConcessionValue::Amount(amount),
        ("percent", percent) => ConcessionValue::PercentOfGross(percent),
        (_, hours) => ConcessionValue::Hours(hours, fields.optional("model")?),
    };
    let (contract, id, period) = (owner.id.clone(), fields.required("id")?, fields.required("period")?);
    Ok(Fact::Concession(Concession { contract, id, period, value, reason: fields.text("reason")? }))
}

fn credit(fields: &Fields, owner: &Owner) -> Read<Fact> {
    let (unit, size) = fields.one_of(["amount", "hours"], parse_decimal)?;
    Ok(Fact::Credit(Credit {
        contract: owner.id.clone(),
        id: fields.required("id")?,
        size,
        is_in_hours: unit == "hours",
        start: fields.instant("start", owner.zone)?,
        end: fields.end(owner.zone)?,
        priority: fields.optional_with("priority", parse_whole)?.unwrap_or(0),
        models: fields.list("models")?,
        overage_only: fields.optional_with("overage_only", parse_flag)?.unwrap_or(false),
        opening: fields.optional_with("opening", parse_decimal)?,
    }))
}

fn prepayment(fields: &Fields, owner: &Owner) -> Read<Fact> {
    let instalment = |it: &Fields| {
        Ok(Instalment { period: it.required("period")?, amount: it.required_with("amount", parse_decimal)? })
    };
    Ok(Fact::Prepayment(Prepayment {
        contract: owner.id.clone(),
        id: fields.required("id")?,
        amount: fields.required_with("amount", parse_decimal)?,
        start: fields.instant("start", owner.zone)?,
        per_period: fields.optional_with("per_period", parse_decimal)?,
        schedule: fields.each("schedule", instalment)?,
        refunds: fields.each("refund", instalment)?,
        opening: fields.optional_with("opening", parse_decimal)?,
    }))
}

fn charge(fields: &Fields, owner: &Owner) -> Read<Fact> {
    let (contract, id, period) = (owner.id.clone(), fields.required("id")?, fields.required("period")?);
    let amount = fields.required_with("amount", parse_decimal)?;
    Ok(Fact::Charge(Charge { contract, id, period, amount, reason: fields.text("reason")? }))
}

fn claim(fields: &Fields, owner: &Owner) -> Read<Fact> {
    Ok(Fact::Claim(Claim {
        contract: owner.id.clone(),
        period: fields.required("period")?,
        made: fields.instant("claimed", owner.zone)?.ok_or_else(|| fields.missing("claimed"))?,
        amount: fields.optional_with("amount", parse_decimal)?,
        decision: fields.optional("decision")?.unwrap_or_default(),
        approved_amount: fields.optional_with("approved_amount", parse_decimal)?,
    }))
}
