//! Caveats and sightings of pods, to and from messages.

use gpuledger_core::Invalid;
use gpuledger_core::accounts::Account;
use gpuledger_core::facts::{Caveat, CaveatKind};
use gpuledger_core::pods::Sighting;

use crate::fields::{Checked, count, paired_enums, parsed, span, stamp};
use crate::samples::{KUBERNETES_NAME_BYTES_MAX, check_length};
use crate::v1;

paired_enums!(CaveatKind, v1::CaveatKind, unspecified => Some(CaveatKind::LeftOut), LeftOut, Guessed);

impl From<&Caveat> for v1::Caveat {
    fn from(caveat: &Caveat) -> Self {
        Self {
            id: caveat.id.to_string(),
            topic: caveat.topic.to_string(),
            kind: v1::CaveatKind::from(caveat.kind).into(),
            start_time: stamp(caveat.span.start),
            end_time: stamp(caveat.span.end),
            account: caveat.account.clone(),
            gpu_count: caveat.gpu_count.cast_signed(),
            message: caveat.message.clone(),
        }
    }
}

impl TryFrom<v1::Caveat> for Caveat {
    type Error = Invalid;

    fn try_from(message: v1::Caveat) -> Checked<Self> {
        Ok(Self {
            id: parsed("id", &message.id)?,
            topic: parsed("topic", &message.topic)?,
            kind: v1::CaveatKind::read("kind", message.kind)?,
            span: span(message.start_time, message.end_time)?,
            account: message.account,
            gpu_count: count("gpu_count", message.gpu_count)?,
            message: message.message,
        })
    }
}

impl From<&Sighting> for v1::Sighting {
    fn from(sighting: &Sighting) -> Self {
        Self {
            gpu: sighting.gpu.to_string(),
            namespace: sighting.namespace.clone(),
            pod: sighting.pod.clone(),
            start_time: stamp(sighting.span.start),
            end_time: stamp(sighting.span.end),
        }
    }
}

impl TryFrom<v1::Sighting> for Sighting {
    type Error = Invalid;

    fn try_from(message: v1::Sighting) -> Checked<Self> {
        check_length("namespace", message.namespace.len(), KUBERNETES_NAME_BYTES_MAX)?;
        check_length("pod", message.pod.len(), KUBERNETES_NAME_BYTES_MAX)?;
        let span = span(message.start_time, message.end_time)?;
        span.check_order()?;
        Ok(Self {
            gpu: parsed("gpu", &message.gpu)?,
            namespace: parsed::<Account>("namespace", &message.namespace)?.0,
            pod: message.pod,
            span,
            is_last: false,
        })
    }
}
