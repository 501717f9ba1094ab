//! The facts of the fleet, to and from messages.

use gpuledger_core::facts::{
    Allocation, AllocationKind, Cause, CountDetails, Fact, Fault, Gpu, Incident, Instance, ItemUse,
    ModelName, Registration, SampleImport, Target, Undelivered,
};
use gpuledger_core::{Invalid, Share, Span};

use super::pairing::{Field, paired};
use crate::fields::{
    Checked, count, missing, optional, optional_instant, paired_enums, parsed, span, stamp, text_of,
};
use crate::v1;

paired_enums!(
    AllocationKind, v1::AllocationKind, unspecified => Some(AllocationKind::default()),
    Use, Spot, Spare
);
paired_enums!(
    Cause, v1::Cause, unspecified => Some(Cause::default()),
    Provider, Capacity, Maintenance, ForceMajeure, Customer
);

paired! {
    ModelName => ModelName { product_name, model }
    Fault => Fault { gpu, evidence; ; span }
    ItemUse => ItemUse { id, contract, item, quantity, unit, labels; start = start_time, end = end_time }
    SampleImport => SampleImport { id, sample_count; ; extent }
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
            mig_slices: allocation
                .count_details
                .as_ref()
                .and_then(|details| details.mig_slices)
                .map(u32::cast_signed),
            job: text_of(allocation.job()),
            labels: allocation.labels.write(),
            request_time: allocation.requested.write(),
            replaces: text_of(allocation.replaces.as_ref()),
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
            labels: Field::read("labels", message.labels)?,
            requested: optional_instant("request_time", message.request_time)?,
            replaces: optional("replaces", &message.replaces)?,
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
    fn from(Undelivered { id, contract, model, gpu_count, site, span, cause, note }: &Undelivered) -> Self {
        let undelivered = v1::Undelivered {
            contract: contract.to_string(),
            model: model.to_string(),
            gpu_count: (*gpu_count).try_into().unwrap_or(i32::MAX),
            site: text_of(site.as_ref()),
        };
        Self {
            id: text_of(id.as_ref()),
            target: Some(v1::incident::Target::Undelivered(undelivered)),
            start_time: stamp(span.start),
            end_time: stamp(span.end),
            cause: v1::Cause::from(*cause).into(),
            note: note.clone(),
        }
    }
}

/// An incident message holds one of two kinds of fact: an incident, or undelivered capacity.
pub(super) fn incident(message: v1::Incident) -> Checked<Fact> {
    let id = optional("id", &message.id)?;
    let span = span(message.start_time, message.end_time)?;
    let cause = v1::Cause::read("cause", message.cause)?;
    let note = message.note;
    let target = match message.target.ok_or_else(|| missing("target"))? {
        v1::incident::Target::Gpu(gpu) => Target::Gpu(parsed("gpu", &gpu)?),
        v1::incident::Target::Node(node) => Target::Node(parsed("node", &node)?),
        v1::incident::Target::Rack(rack) => Target::Rack(parsed("rack", &rack)?),
        v1::incident::Target::Site(site) => Target::Site(parsed("site", &site)?),
        v1::incident::Target::Undelivered(undelivered) => {
            let contract = parsed("undelivered.contract", &undelivered.contract)?;
            let model = parsed("undelivered.model", &undelivered.model)?;
            let gpu_count = count("undelivered.gpu_count", undelivered.gpu_count)?;
            let site = optional("undelivered.site", &undelivered.site)?;
            return Ok(Fact::Undelivered(Undelivered {
                id,
                contract,
                model,
                gpu_count,
                site,
                span,
                cause,
                note,
            }));
        }
    };
    Ok(Fact::Incident(Incident { id, target, span, cause, note }))
}

impl From<&Instance> for v1::Instance {
    fn from(instance: &Instance) -> Self {
        let v1::Partition { gpu, share, profile } = (&instance.partition).into();
        Self {
            id: instance.id.to_string(),
            gpu,
            share,
            profile,
            start_time: stamp(instance.start),
            end_time: stamp(instance.end),
        }
    }
}

impl TryFrom<v1::Instance> for Instance {
    type Error = Invalid;

    fn try_from(message: v1::Instance) -> Checked<Self> {
        let v1::Instance { id, gpu, share, profile, start_time, end_time } = message;
        let partition = v1::Partition { gpu, share, profile }.try_into()?;
        let Span { start, end } = span(start_time, end_time)?;
        Ok(Self { id: parsed("id", &id)?, partition, start, end })
    }
}
