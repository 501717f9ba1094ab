//! A collector's census of its node's GPUs and their tenants, to and from messages.

use gpuledger_core::accounts::{Account, Tenant};
use gpuledger_core::{Census, Invalid};

use super::limits::{KUBERNETES_NAME_BYTES_MAX, LIST_LENGTH_MAX, TENANTS_MAX, check_length};
use crate::fields::{Checked, each, instant, parsed, stamp};
use crate::v1;

impl From<&Census> for v1::Census {
    fn from(Census { node, time, gpus, tenants, unread_layouts, .. }: &Census) -> Self {
        Self {
            tenancy: tenants
                .as_ref()
                .map(|all| v1::Tenancy { tenants: all.iter().map(tenant_message).collect() }),
            layouts: unread_layouts
                .as_ref()
                .map(|gpus| v1::Layouts { unread_gpus: gpus.iter().map(ToString::to_string).collect() }),
            node: node.to_string(),
            time: stamp(*time),
            gpus: gpus.iter().map(ToString::to_string).collect(),
        }
    }
}

impl TryFrom<v1::Census> for Census {
    type Error = Invalid;

    fn try_from(v1::Census { node, time, gpus, tenancy, layouts }: v1::Census) -> Checked<Self> {
        let unread_gpus = layouts.map(|layouts| layouts.unread_gpus);
        let tenants = tenancy.map(|tenancy| tenancy.tenants);
        check_length("layouts.unread_gpus", unread_gpus.as_ref().map_or(0, Vec::len), LIST_LENGTH_MAX)?;
        check_length("gpus", gpus.len(), LIST_LENGTH_MAX)?;
        check_length("tenancy.tenants", tenants.as_ref().map_or(0, Vec::len), TENANTS_MAX)?;

        Ok(Self {
            tenants: tenants.map(|tenants| each("tenancy.tenants", tenants, read_tenant)).transpose()?,
            is_whole: true,
            unread_layouts: unread_gpus
                .map(|gpus| each("layouts.unread_gpus", gpus, |gpu| gpu.parse()))
                .transpose()?,
            node: parsed("node", &node)?,
            time: instant("time", time)?,
            gpus: each("gpus", gpus, |gpu| gpu.parse())?,
        })
    }
}

fn tenant_message(Tenant { gpu, share, namespace, pod }: &Tenant) -> v1::Tenant {
    v1::Tenant {
        gpu: gpu.to_string(),
        share: share.to_string(),
        namespace: namespace.clone(),
        pod: pod.clone(),
    }
}

fn read_tenant(v1::Tenant { gpu, share, namespace, pod }: v1::Tenant) -> Checked<Tenant> {
    check_length("namespace", namespace.len(), KUBERNETES_NAME_BYTES_MAX)?;
    check_length("pod", pod.len(), KUBERNETES_NAME_BYTES_MAX)?;
    Ok(Tenant {
        gpu: parsed("gpu", &gpu)?,
        share: parsed("share", &share)?,
        namespace: parsed::<Account>("namespace", &namespace)?.0,
        pod,
    })
}
