//! A version of a fact, whatever its kind, to and from messages.

use gpuledger_core::Invalid;
use gpuledger_core::facts::{Change, Fact, FactName, Outcome};

use super::fleet::incident;
use super::prices::list_price;
use crate::fields::{Checked, missing, optional, paired_enums};
use crate::v1;
use crate::v1::fact::Kind;

paired_enums!(
    Outcome, v1::WriteOutcome, unspecified => None,
    Added, Amended, Withdrawn, WithdrawnUnknown, Unchanged, Superseded
);

impl From<&Change> for v1::FactChange {
    fn from(change: &Change) -> Self {
        Self {
            name: change.name.to_string(),
            fact: change.fact.as_ref().map(Into::into),
            void: change.void,
            revision: change.revision,
            reason: change.reason.clone(),
            reference: change.reference.clone(),
        }
    }
}

impl TryFrom<v1::FactChange> for Change {
    type Error = Invalid;

    fn try_from(message: v1::FactChange) -> Checked<Self> {
        let fact = message.fact.map(Fact::try_from).transpose().map_err(|invalid| invalid.at("fact"))?;
        // A fact has a name of its own, made from its key. Only a withdrawal may give a name and no fact.
        let own = fact.as_ref().map(Fact::name);
        let given = if own.as_ref().is_some_and(|own| own.as_str() == message.name) {
            None
        } else {
            optional::<FactName>("name", &message.name)?
        };
        let name = match (own, given) {
            (Some(own), Some(given)) => {
                let problem = format!("the fact's key makes its name {own}, not {given}");
                let remedy = "to change a key, withdraw the old name and add the new fact";
                return Err(Invalid::new(problem, remedy).at("name"));
            }
            (Some(own), _) => own,
            (None, Some(given)) if message.void => given,
            (None, _) => return Err(missing("fact")),
        };
        let v1::FactChange { void, revision, reason, reference, .. } = message;
        Ok(Self { name, fact, void, revision, reason, reference })
    }
}

impl From<&Fact> for v1::Fact {
    fn from(fact: &Fact) -> Self {
        let kind = match fact {
            Fact::Contract(contract) => Kind::Contract(contract.as_ref().into()),
            Fact::Price(price) => Kind::Price(price.into()),
            Fact::ListedItem(listed) => Kind::Price(listed.into()),
            Fact::Provider(provider) => Kind::Provider(provider.into()),
            Fact::ItemUse(used) => Kind::ItemUse(used.into()),
            Fact::Credit(credit) => Kind::Credit(credit.into()),
            Fact::Concession(concession) => Kind::Concession(concession.into()),
            Fact::Prepayment(prepayment) => Kind::Prepayment(prepayment.into()),
            Fact::Charge(charge) => Kind::Charge(charge.into()),
            Fact::Claim(claim) => Kind::Claim(claim.into()),
            Fact::Undelivered(incident) => Kind::Incident(incident.into()),
            Fact::Gpu(gpu) => Kind::Gpu(gpu.into()),
            Fact::Registration(registration) => Kind::Registration(registration.into()),
            Fact::ModelName(entry) => Kind::ModelName(entry.into()),
            Fact::Instance(instance) => Kind::Instance(instance.into()),
            Fact::Fault(fault) => Kind::Fault(fault.into()),
            Fact::Caveat(caveat) => Kind::Caveat(caveat.into()),
            Fact::Business(inner) => inner.as_ref().into(),
            Fact::Allocation(allocation) => Kind::Allocation(allocation.into()),
            Fact::PartialAllocation(partial) => Kind::PartialAllocation(partial.as_ref().into()),
            Fact::Incident(incident) => Kind::Incident(incident.into()),
            Fact::SampleImport(import) => Kind::SampleImport(import.into()),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<v1::Fact> for Fact {
    type Error = Invalid;

    fn try_from(message: v1::Fact) -> Checked<Self> {
        let business = |fact: Checked<_>| fact.map(Box::new).map(Self::Business);
        let (field, fact) = match message.kind.ok_or_else(|| missing("kind"))? {
            Kind::Contract(inner) => ("contract", inner.try_into().map(Box::new).map(Self::Contract)),
            Kind::Price(inner) => ("price", list_price(inner)),
            Kind::Provider(inner) => ("provider", inner.try_into().map(Self::Provider)),
            Kind::ItemUse(inner) => ("item_use", inner.try_into().map(Self::ItemUse)),
            Kind::ExchangeRate(inner) => ("exchange_rate", business(inner.try_into())),
            Kind::Credit(inner) => ("credit", inner.try_into().map(Self::Credit)),
            Kind::Concession(inner) => ("concession", inner.try_into().map(Self::Concession)),
            Kind::Prepayment(inner) => ("prepayment", inner.try_into().map(Self::Prepayment)),
            Kind::Gpu(inner) => ("gpu", inner.try_into().map(Self::Gpu)),
            Kind::Registration(inner) => ("registration", inner.try_into().map(Self::Registration)),
            Kind::ModelName(inner) => ("model_name", inner.try_into().map(Self::ModelName)),
            Kind::Allocation(inner) => ("allocation", inner.try_into().map(Self::Allocation)),
            Kind::PartialAllocation(inner) => {
                ("partial_allocation", inner.try_into().map(Box::new).map(Self::PartialAllocation))
            }
            Kind::Incident(inner) => ("incident", incident(inner)),
            Kind::Instance(inner) => ("instance", inner.try_into().map(Self::Instance)),
            Kind::Fault(inner) => ("fault", inner.try_into().map(Self::Fault)),
            Kind::Charge(inner) => ("charge", inner.try_into().map(Self::Charge)),
            Kind::Claim(inner) => ("claim", inner.try_into().map(Self::Claim)),
            Kind::Caveat(inner) => ("caveat", inner.try_into().map(Self::Caveat)),
            Kind::Cost(inner) => ("cost", business(inner.try_into())),
            Kind::Power(inner) => ("power", business(inner.try_into())),
            Kind::Asset(inner) => ("asset", business(inner.try_into())),
            Kind::Debt(inner) => ("debt", business(inner.try_into())),
            Kind::Demand(inner) => ("demand", business(inner.try_into())),
            Kind::Output(inner) => ("output", business(inner.try_into())),
            Kind::Spec(inner) => ("spec", business(inner.try_into())),
            Kind::SampleImport(inner) => ("sample_import", inner.try_into().map(Self::SampleImport)),
        };
        fact.map_err(|invalid: Invalid| invalid.at(field))
    }
}
