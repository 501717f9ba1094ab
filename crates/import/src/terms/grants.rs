//! Reads grants, which are the facts that belong to one contract, such as its credits and charges. Each is
//! written under its contract, or at the top level with a `contract` key.

use gpuledger_core::exact::parse_decimal;
use gpuledger_core::facts::{
    Change, Charge, Claim, Concession, ConcessionValue, Credit, Fact, FactName, Instalment, Kind, Prepayment,
};
use gpuledger_core::{ContractId, Zone};

use super::toml_table::{Fields, Read};
use crate::values::{parse_flag, parse_percent, parse_whole};

/// The contract that a grant belongs to.
pub(super) struct Owner<'a> {
    pub(super) id: ContractId,
    /// The zone of times that have no offset.
    pub(super) zone: &'a Zone,
}

/// One kind of grant: its key in the file, and how to read it.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) key: &'static str,
    kind: Kind,
    read: fn(&Fields, &Owner) -> Read<Fact>,
}

pub(super) const GRANTS: [Grant; 5] = [
    Grant { key: "concession", kind: Kind::Concession, read: concession },
    Grant { key: "credit", kind: Kind::Credit, read: credit },
    Grant { key: "prepayment", kind: Kind::Prepayment, read: prepayment },
    Grant { key: "charge", kind: Kind::Charge, read: charge },
    Grant { key: "claim", kind: Kind::Claim, read: claim },
];

impl Grant {
    /// Reads one grant. A withdrawal needs only the id or, for a claim, the period.
    pub(super) fn change(self, fields: &Fields, owner: &Owner) -> Read<Change> {
        let has_values = ["amount", "percent", "hours", "claimed"].iter().any(|key| fields.has(key));
        Ok(match self.kind {
            _ if has_values || !fields.is_void()? => (self.read)(fields, owner)?.into(),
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
    let contract = owner.id.clone();
    let id = fields.required("id")?;
    let period = fields.required("period")?;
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
    let instalment = |entry: &Fields| {
        Ok(Instalment {
            period: entry.required("period")?,
            amount: entry.required_with("amount", parse_decimal)?,
        })
    };
    Ok(Fact::Prepayment(Prepayment {
        contract: owner.id.clone(),
        id: fields.required("id")?,
        amount: fields.required_with("amount", parse_decimal)?,
        start: fields.instant("start", owner.zone)?,
        end: fields.end(owner.zone)?,
        per_period: fields.optional_with("per_period", parse_decimal)?,
        schedule: fields.each("schedule", instalment)?,
        refunds: fields.each("refund", instalment)?,
        opening: fields.optional_with("opening", parse_decimal)?,
    }))
}

fn charge(fields: &Fields, owner: &Owner) -> Read<Fact> {
    let contract = owner.id.clone();
    let id = fields.required("id")?;
    let period = fields.required("period")?;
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
