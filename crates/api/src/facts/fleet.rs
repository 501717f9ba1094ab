//! Changes, and the facts of the fleet, to and from messages.
//!
//! A conversion checks only what it must to build the value. The limits in [`Change::check`] are
//! for new writes, so that tightening one can never make a stored fact unreadable.

use gpuledger_core::facts::{
    Allocation, AllocationKind, Cause, Change, CountDetails, Fact, FactName, Fault, Gpu, Incident, Instance,
    ModelName, Outcome, Registration, SampleImport, Target, Undelivered,
};
use gpuledger_core::{Invalid, Share, Span};

use crate::fields::{
    Checked, count, missing, optional, optional_instant, paired_enums, parsed, span, stamp, text_of,
};
use crate::v1;
use crate::v1::fact::Kind;

paired_enums!(AllocationKind, v1::AllocationKind, unspecified => Some(AllocationKind::default()), Use, Spot, Spare);
paired_enums!(
    Cause, v1::Cause, unspecified => Some(Cause::default()),
    Provider, Capacity, Maintenance, ForceMajeure, Customer
);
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
        let fact = message.fact.map(Fact::try_from).transpose().map_err(|fault| fault.at("fact"))?;
        let own = fact.as_ref().map(Fact::name);
        let given = if own.as_ref().is_some_and(|own| own.as_str() == message.name) {
            None
        } else {
            optional::<FactName>("name", &message.name)?
        };
        let name = match (own, given) {
            (Some(own), Some(given)) => {
                let problem = format!("the fact's key makes its name {own}, not {given}");
                return Err(Invalid::new(
                    problem,
                    "to change a key, withdraw the old name and add the new fact",
                )
                .at("name"));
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
            Fact::Credit(credit) => Kind::Credit(credit.into()),
            Fact::Concession(concession) => Kind::Concession(concession.into()),
            Fact::Prepayment(prepayment) => Kind::Prepayment(prepayment.into()),
            Fact::Charge(charge) => Kind::Charge(charge.into()),
            Fact::Claim(claim) => Kind::Claim(claim.into()),
            Fact::Undelivered(incident) => Kind::Incident(incident.into()),
            Fact::Gpu(gpu) => Kind::Gpu(gpu.into()),
            Fact::Registration(registration) => Kind::Registration(registration.into()),
            Fact::ModelName(entry) => Kind::ModelName(v1::ModelName {
                product_name: entry.product_name.to_string(),
                model: entry.model.to_string(),
            }),
            Fact::Instance(Instance { id, partition, start, end }) => {
                let v1::Partition { gpu, share, profile } = partition.into();
                Kind::Instance(v1::Instance {
                    id: id.to_string(),
                    gpu,
                    share,
                    profile,
                    start_time: stamp(*start),
                    end_time: stamp(*end),
                })
            }
            Fact::Fault(Fault { gpu, span, evidence }) => Kind::Fault(v1::Fault {
                gpu: gpu.to_string(),
                start_time: stamp(span.start),
                end_time: stamp(span.end),
                evidence: evidence.clone(),
            }),
            Fact::Caveat(caveat) => Kind::Caveat(caveat.into()),
            Fact::Business(it) => it.as_ref().into(),
            Fact::Allocation(allocation) => Kind::Allocation(allocation.into()),
            Fact::Incident(incident) => Kind::Incident(incident.into()),
            Fact::SampleImport(import) => Kind::SampleImport(v1::SampleImport {
                id: import.id.to_string(),
                sample_count: import.sample_count.cast_signed(),
                start_time: stamp(import.extent.start),
                end_time: stamp(import.extent.end),
            }),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<v1::Fact> for Fact {
    type Error = Invalid;

    fn try_from(message: v1::Fact) -> Checked<Self> {
        let model_name = |entry: v1::ModelName| {
            Ok(ModelName {
                product_name: parsed("product_name", &entry.product_name)?,
                model: parsed("model", &entry.model)?,
            })
        };
        let sample_import = |import: v1::SampleImport| {
            let (id, extent) = (parsed("id", &import.id)?, span(import.start_time, import.end_time)?);
            Ok(SampleImport { id, sample_count: import.sample_count.cast_unsigned(), extent })
        };
        let business = |fact: Checked<_>| fact.map(Box::new).map(Self::Business);
        let (field, fact) = match message.kind.ok_or_else(|| missing("kind"))? {
            Kind::Contract(it) => ("contract", it.try_into().map(Box::new).map(Self::Contract)),
            Kind::Price(it) => ("price", it.try_into().map(Self::Price)),
            Kind::Credit(it) => ("credit", it.try_into().map(Self::Credit)),
            Kind::Concession(it) => ("concession", it.try_into().map(Self::Concession)),
            Kind::Prepayment(it) => ("prepayment", it.try_into().map(Self::Prepayment)),
            Kind::Gpu(it) => ("gpu", it.try_into().map(Self::Gpu)),
            Kind::Registration(it) => ("registration", it.try_into().map(Self::Registration)),
            Kind::ModelName(it) => ("model_name", model_name(it).map(Self::ModelName)),
            Kind::Allocation(it) => ("allocation", it.try_into().map(Self::Allocation)),
            Kind::Incident(it) => ("incident", incident(it)),
            Kind::Instance(it) => ("instance", instance(it).map(Self::Instance)),
            Kind::Fault(it) => ("fault", fault(it).map(Self::Fault)),
            Kind::Charge(it) => ("charge", it.try_into().map(Self::Charge)),
            Kind::Claim(it) => ("claim", it.try_into().map(Self::Claim)),
            Kind::Caveat(it) => ("caveat", it.try_into().map(Self::Caveat)),
            Kind::Cost(it) => ("cost", business(it.try_into())),
            Kind::Power(it) => ("power", business(it.try_into())),
            Kind::Asset(it) => ("asset", business(it.try_into())),
            Kind::Debt(it) => ("debt", business(it.try_into())),
            Kind::Demand(it) => ("demand", business(it.try_into())),
            Kind::Output(it) => ("output", business(it.try_into())),
            Kind::Spec(it) => ("spec", business(it.try_into())),
            Kind::SampleImport(it) => ("sample_import", sample_import(it).map(Self::SampleImport)),
        };
        fact.map_err(|fault: Invalid| fault.at(field))
    }
}

impl From<&Gpu> for v1::Gpu {
    fn from(gpu: &Gpu) -> Self {
        Self {
            id: gpu.id.to_string(),
            node: gpu.node.to_string(),
            model: gpu.model.to_string(),
            start_time: stamp(gpu.service.start),
            end_time: stamp(gpu.service.end),
            install_time: stamp(gpu.installed),
            rack: text_of(gpu.rack.as_ref()),
            site: gpu.site.clone(),
            serial: gpu.serial.clone(),
        }
    }
}

impl TryFrom<v1::Gpu> for Gpu {
    type Error = Invalid;

    fn try_from(message: v1::Gpu) -> Checked<Self> {
        let service = span(message.start_time, message.end_time)?;
        Ok(Self {
            id: parsed("id", &message.id)?,
            node: parsed("node", &message.node)?,
            model: parsed("model", &message.model)?,
            service,
            installed: optional_instant("install_time", message.install_time)?.unwrap_or(service.start),
            rack: optional("rack", &message.rack)?,
            site: message.site,
            serial: message.serial,
        })
    }
}

impl From<&Registration> for v1::Registration {
    fn from(registration: &Registration) -> Self {
        Self {
            gpu: registration.gpu.to_string(),
            node: text_of(registration.node.as_ref()),
            product_name: text_of(registration.product_name.as_ref()),
            serial: registration.serial.clone(),
            start_time: stamp(registration.start),
            end_time: stamp(registration.end),
            live: registration.live,
        }
    }
}

impl TryFrom<v1::Registration> for Registration {
    type Error = Invalid;

    fn try_from(message: v1::Registration) -> Checked<Self> {
        let Span { start, end } = span(message.start_time, message.end_time)?;
        Ok(Self {
            gpu: parsed("gpu", &message.gpu)?,
            node: optional("node", &message.node)?,
            product_name: optional("product_name", &message.product_name)?,
            serial: message.serial,
            start,
            end,
            live: message.live,
        })
    }
}

impl From<&Allocation> for v1::Allocation {
    fn from(allocation: &Allocation) -> Self {
        Self {
            id: text_of(allocation.id.as_ref()),
            contract: allocation.contract.to_string(),
            target: match &allocation.target {
                Target::Gpu(gpu) => Some(v1::allocation::Target::Gpu(gpu.to_string())),
                Target::Node(node) => Some(v1::allocation::Target::Node(node.to_string())),
                Target::Model(model) => Some(v1::allocation::Target::AnyOfModel(model.to_string())),
                Target::Rack(_) | Target::Site(_) => None,
            },
            start_time: stamp(allocation.span.start),
            end_time: stamp(allocation.span.end),
            share: Some(allocation.share.to_string()),
            kind: v1::AllocationKind::from(allocation.kind).into(),
            workload: allocation.workload.clone(),
            billed_as: text_of(allocation.billed_as.as_ref()),
            session: text_of(allocation.session.as_ref()),
            gpu_count: allocation.gpu_count.map(u32::cast_signed),
            account: allocation.account.clone(),
            gpu_type: text_of(allocation.gpu_type()),
            mig_slices: allocation.count_details.as_ref().and_then(|it| it.mig_slices).map(u32::cast_signed),
            job: text_of(allocation.job()),
        }
    }
}

impl TryFrom<v1::Allocation> for Allocation {
    type Error = Invalid;

    fn try_from(message: v1::Allocation) -> Checked<Self> {
        let count_details = CountDetails {
            gpu_type: optional("gpu_type", &message.gpu_type)?,
            mig_slices: message.mig_slices.map(i32::cast_unsigned),
            job: optional("job", &message.job)?,
        };
        Ok(Self {
            id: optional("id", &message.id)?,
            contract: if message.contract.is_empty() && !message.account.is_empty() {
                gpuledger_core::accounts::unmapped(&message.account)?
            } else {
                parsed("contract", &message.contract)?
            },
            target: match message.target.ok_or_else(|| missing("target"))? {
                v1::allocation::Target::Gpu(gpu) => Target::Gpu(parsed("gpu", &gpu)?),
                v1::allocation::Target::Node(node) => Target::Node(parsed("node", &node)?),
                v1::allocation::Target::AnyOfModel(model) => Target::Model(parsed("any_of_model", &model)?),
            },
            span: span(message.start_time, message.end_time)?,
            share: message.share.map_or(Ok(Share::WHOLE), |share| parsed("share", &share))?,
            kind: v1::AllocationKind::read("kind", message.kind)?,
            workload: message.workload,
            billed_as: optional("billed_as", &message.billed_as)?,
            session: optional("session", &message.session)?,
            gpu_count: message.gpu_count.map(i32::cast_unsigned),
            count_details: count_details.boxed(),
            account: message.account,
        })
    }
}

impl From<&Incident> for v1::Incident {
    fn from(incident: &Incident) -> Self {
        Self {
            id: text_of(incident.id.as_ref()),
            target: match &incident.target {
                Target::Gpu(gpu) => Some(v1::incident::Target::Gpu(gpu.to_string())),
                Target::Node(node) => Some(v1::incident::Target::Node(node.to_string())),
                Target::Rack(rack) => Some(v1::incident::Target::Rack(rack.to_string())),
                Target::Site(site) => Some(v1::incident::Target::Site(site.to_string())),
                Target::Model(_) => None,
            },
            start_time: stamp(incident.span.start),
            end_time: stamp(incident.span.end),
            cause: v1::Cause::from(incident.cause).into(),
            note: incident.note.clone(),
        }
    }
}

impl From<&Undelivered> for v1::Incident {
    fn from(Undelivered { id, contract, model, gpu_count, span, cause, note }: &Undelivered) -> Self {
        let (contract, model, gpu_count) =
            (contract.to_string(), model.to_string(), (*gpu_count).try_into().unwrap_or(i32::MAX));
        let target = Some(v1::incident::Target::Undelivered(v1::Undelivered { contract, model, gpu_count }));
        let (id, cause, note) = (text_of(id.as_ref()), v1::Cause::from(*cause).into(), note.clone());
        Self { id, target, start_time: stamp(span.start), end_time: stamp(span.end), cause, note }
    }
}

fn incident(message: v1::Incident) -> Checked<Fact> {
    let (id, span) = (optional("id", &message.id)?, span(message.start_time, message.end_time)?);
    let (cause, note) = (v1::Cause::read("cause", message.cause)?, message.note);
    let target = match message.target.ok_or_else(|| missing("target"))? {
        v1::incident::Target::Gpu(gpu) => Target::Gpu(parsed("gpu", &gpu)?),
        v1::incident::Target::Node(node) => Target::Node(parsed("node", &node)?),
        v1::incident::Target::Rack(rack) => Target::Rack(parsed("rack", &rack)?),
        v1::incident::Target::Site(site) => Target::Site(parsed("site", &site)?),
        v1::incident::Target::Undelivered(it) => {
            let (contract, model) =
                (parsed("undelivered.contract", &it.contract)?, parsed("undelivered.model", &it.model)?);
            let gpu_count = count("undelivered.gpu_count", it.gpu_count)?;
            return Ok(Fact::Undelivered(Undelivered { id, contract, model, gpu_count, span, cause, note }));
        }
    };
    Ok(Fact::Incident(Incident { id, target, span, cause, note }))
}

fn instance(
    v1::Instance { id, gpu, share, profile, start_time, end_time }: v1::Instance,
) -> Checked<Instance> {
    let partition = v1::Partition { gpu, share, profile }.try_into()?;
    let Span { start, end } = span(start_time, end_time)?;
    Ok(Instance { id: parsed("id", &id)?, partition, start, end })
}

fn fault(v1::Fault { gpu, start_time, end_time, evidence }: v1::Fault) -> Checked<Fault> {
    Ok(Fault { gpu: parsed("gpu", &gpu)?, span: span(start_time, end_time)?, evidence })
}
