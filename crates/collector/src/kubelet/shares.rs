//! How much of its device each pod holds.

use std::collections::{BTreeMap, BTreeSet};

use super::names::{Name, split_replica};
use super::wire::{Allocatable, Claim};

/// One pod's part of one device.
#[derive(Debug, Clone)]
pub(super) struct Holding {
    pub(super) device: Name,
    pub(super) namespace: String,
    pub(super) pod: String,
    /// The pod holds `held` of the device's `total` equal parts.
    pub(super) held: usize,
    pub(super) total: usize,
    /// Why `total` is not certain.
    pub(super) doubt: Option<String>,
}

/// All that the kubelet's pods hold.
#[derive(Debug, Clone)]
pub(crate) struct Holdings(pub(super) Vec<Holding>);

/// How many replicas each resource makes of a device. The kubelet offers only the healthy ones, and
/// none while the device plugin is away, so a count never falls while pods hold replicas.
#[derive(Default)]
pub(crate) struct ReplicaCounts(BTreeMap<String, usize>);

/// How many replicas of a device each resource offers, judged by the highest replica number.
fn offered_counts(offered: &Allocatable) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for devices in &offered.devices {
        for id in &devices.ids {
            let count = counts.entry(devices.resource.as_str()).or_default();
            let (_, replica) = split_replica(id);
            *count = replica.map_or(1, |number| number + 1).max(*count);
        }
    }
    counts
}

impl ReplicaCounts {
    /// Turns claims into shares. It fails if a pod holds a replica of a resource that was never offered.
    pub(super) fn share_out(
        &mut self,
        claims: BTreeSet<Claim>,
        offered: &Allocatable,
    ) -> Result<Holdings, String> {
        let offered = offered_counts(offered);
        let replicas = || claims.iter().filter_map(|claim| claim.replica.as_ref());
        for (resource, offered_count) in &offered {
            let is_held = replicas().any(|(held, _)| held == resource);
            let count = self.0.entry((*resource).to_owned()).or_default();
            *count = if is_held { *offered_count.max(count) } else { *offered_count };
        }
        for (resource, number) in replicas() {
            let count = self.0.get_mut(resource).ok_or_else(|| {
                format!("it offers no {resource}, so the shares of time-sliced pods are not known; check the device plugin")
            })?;
            *count = (number + 1).max(*count);
        }
        let claims = Vec::from_iter(claims);
        let on_devices = claims.chunk_by(|a, b| a.device == b.device);
        Ok(Holdings(on_devices.flat_map(|claims| self.share_device(claims, &offered)).collect()))
    }

    /// `claims` are on one device, and sorted by pod.
    fn share_device(&self, claims: &[Claim], offered: &BTreeMap<&str, usize>) -> Vec<Holding> {
        let pods: Vec<&[Claim]> =
            claims.chunk_by(|a, b| (&a.namespace, &a.pod) == (&b.namespace, &b.pod)).collect();
        let holding = |pod_claims: &&[Claim]| {
            let Claim { device, namespace, pod, replica } = pod_claims.first()?.clone();
            if let Some((resource, _)) = replica {
                let total = *self.0.get(&resource)?;
                let fewer = offered.get(resource.as_str()).filter(|count| **count < total);
                let doubt = fewer.map(|count| format!("the kubelet now offers {count} replicas"));
                Some(Holding { device, namespace, pod, held: pod_claims.len(), total, doubt })
            } else {
                // Pods that share a DRA claim are in one namespace, so any other is there on other terms.
                let is_mixed = claims.iter().any(|other| other.namespace != namespace);
                let doubt = is_mixed.then(|| "a pod of another namespace holds it too".to_owned());
                Some(Holding { device, namespace, pod, held: 1, total: pods.len(), doubt })
            }
        };
        pods.iter().filter_map(holding).collect()
    }
}
