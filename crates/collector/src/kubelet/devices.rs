//! Finds the GPU or the MIG instance behind each name that the kubelet gives.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::accounts::Tenant;
use gpuledger_core::facts::CaveatKind;
use gpuledger_core::{GpuId, NodeId, Share};

use super::names::Name;
use super::shares::{Holding, Holdings};
use crate::caveats::Note;
use crate::nvml::MigDevice;

/// The GPUs and MIG instances that the driver last listed. They are kept while the driver does not
/// answer, since pods go on running.
#[derive(Default)]
pub(crate) struct Devices {
    /// Each GPU by the N of its `/dev/nvidiaN`.
    minors: BTreeMap<u32, GpuId>,
    instances: BTreeMap<GpuId, Vec<MigDevice>>,
}

/// The pods whose devices were found, and notes on any that are left out or in doubt.
#[derive(Default)]
pub(crate) struct Placed {
    pub(crate) tenants: Vec<Tenant>,
    /// The GPUs that the tenants are on.
    pub(crate) boards: BTreeSet<GpuId>,
    pub(crate) notes: Vec<Note>,
}

enum Found<'a> {
    Board(&'a GpuId),
    Instance(&'a MigDevice),
    /// A MIG instance that the driver has not listed. The server may know it from an earlier run, and
    /// records a caveat if it does not.
    UnseenInstance(&'a GpuId),
}

impl Devices {
    pub(crate) fn set_minor(&mut self, minor: u32, gpu: &GpuId) {
        self.minors.insert(minor, gpu.clone());
    }

    pub(crate) fn set_instances(&mut self, gpu: &GpuId, instances: Vec<MigDevice>) {
        self.instances.insert(gpu.clone(), instances);
    }

    /// The GPU's instance that `is_match` accepts, if there is exactly one.
    fn only_instance(&self, minor: u32, is_match: impl Fn(&MigDevice) -> bool) -> Option<Found<'_>> {
        let instances = self.instances.get(self.minors.get(&minor)?)?;
        let mut matches = instances.iter().filter(|instance| is_match(instance));
        let first = matches.next()?;
        matches.next().is_none().then_some(Found::Instance(first))
    }

    fn find<'a>(&'a self, name: &'a Name) -> Option<Found<'a>> {
        match name {
            Name::Uuid(id) if id.as_str().starts_with("GPU-") => Some(Found::Board(id)),
            Name::Uuid(id) => {
                let seen = self.instances.values().flatten().find(|instance| instance.id == *id);
                Some(seen.map_or(Found::UnseenInstance(id), Found::Instance))
            }
            Name::Board { minor } => self.minors.get(minor).map(Found::Board),
            Name::Numbered { minor, gpu_instance } => {
                self.only_instance(*minor, |instance| instance.gpu_instance == Some(*gpu_instance))
            }
            Name::Placed { minor, start } => {
                self.only_instance(*minor, |instance| instance.start == Some(*start))
            }
            Name::Unknown(_) => None,
        }
    }

    /// Works out which GPU or instance each pod is billed for, and its share.
    pub(crate) fn place(&self, holdings: &Holdings, node: &NodeId) -> Placed {
        let mut placed = Placed::default();
        for Holding { device, namespace, pod, held, total, doubt } in &holdings.0 {
            let note = |kind, topic, what: String| Note {
                kind,
                topic,
                key: format!("{node}.{device}.{namespace}.{pod}"),
                account: namespace.clone(),
                message: format!("The pod {namespace}/{pod} on {node} {what}"),
            };
            let (gpu, board, share) = match self.find(device) {
                Some(Found::Board(gpu)) => (gpu, Some(gpu), Share::WHOLE.part(*held, *total)),
                Some(Found::Instance(instance)) if held == total => {
                    (&instance.id, Some(&instance.partition.gpu), Share::WHOLE)
                }
                Some(Found::Instance(instance)) => (
                    &instance.id,
                    Some(&instance.partition.gpu),
                    instance.partition.share.part(*held, *total),
                ),
                Some(Found::UnseenInstance(id)) if held == total => (id, None, Share::WHOLE),
                Some(Found::UnseenInstance(_)) | None => {
                    let what = format!(
                        "holds {device}, which the collector there does not see, so it is not billed. Add its \
                         allocation. If that is a MIG instance, give the collector the right to see those."
                    );
                    placed.notes.push(note(CaveatKind::LeftOut, "unplaced_pod", what));
                    continue;
                }
            };
            if let Some(doubt) = doubt {
                let what = format!(
                    "is billed for {held}/{total} of {device}, though {doubt}. Check its allocation."
                );
                placed.notes.push(note(CaveatKind::Guessed, "pod_share", what));
            }
            placed.boards.extend(board.cloned());
            placed.tenants.push(Tenant {
                gpu: gpu.clone(),
                share,
                namespace: namespace.clone(),
                pod: pod.clone(),
            });
        }
        placed
    }
}
