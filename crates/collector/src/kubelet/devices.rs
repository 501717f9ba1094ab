//! Finds the GPU or the MIG instance behind each name that the kubelet gives.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::accounts::Tenant;
use gpuledger_core::facts::CaveatKind;
use gpuledger_core::{GpuId, NodeId, Share};

use super::names::Name;
use super::shares::{Holding, Holdings};
use crate::caveats::Note;
use crate::nvml::MigDevice;

/// What the driver last said. It is kept while the driver does not answer, since pods go on.
#[derive(Default)]
pub(crate) struct Devices {
    minors: BTreeMap<u32, GpuId>,
    instances: BTreeMap<GpuId, Vec<MigDevice>>,
}

#[derive(Default)]
pub(crate) struct Placed {
    pub(crate) tenants: Vec<Tenant>,
    /// The GPUs that they are on.
    pub(crate) boards: BTreeSet<GpuId>,
    pub(crate) notes: Vec<Note>,
}

enum Found<'a> {
    Board(&'a GpuId),
    Instance(&'a MigDevice),
    /// The server may know it from an earlier run, and records a caveat if it does not.
    UnseenInstance(&'a GpuId),
}

impl Devices {
    pub(crate) fn set_minor(&mut self, minor: u32, gpu: &GpuId) {
        self.minors.insert(minor, gpu.clone());
    }

    pub(crate) fn set_instances(&mut self, gpu: &GpuId, instances: Vec<MigDevice>) {
        self.instances.insert(gpu.clone(), instances);
    }

    fn only_instance(&self, minor: u32, is_it: impl Fn(&MigDevice) -> bool) -> Option<Found<'_>> {
        let mut found = self.instances.get(self.minors.get(&minor)?)?.iter().filter(|it| is_it(it));
        found.next().filter(|_| found.next().is_none()).map(Found::Instance)
    }

    fn find<'a>(&'a self, name: &'a Name) -> Option<Found<'a>> {
        match name {
            Name::Uuid(id) if id.as_str().starts_with("GPU-") => Some(Found::Board(id)),
            Name::Uuid(id) => {
                let seen = self.instances.values().flatten().find(|it| it.id == *id);
                Some(seen.map_or(Found::UnseenInstance(id), Found::Instance))
            }
            Name::Board { minor } => self.minors.get(minor).map(Found::Board),
            Name::Numbered { minor, gpu_instance } => {
                self.only_instance(*minor, |it| it.gpu_instance == Some(*gpu_instance))
            }
            Name::Placed { minor, start } => self.only_instance(*minor, |it| it.start == Some(*start)),
            Name::Unknown(_) => None,
        }
    }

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
                Some(Found::Instance(it)) if held == total => (&it.id, Some(&it.partition.gpu), Share::WHOLE),
                Some(Found::Instance(it)) => {
                    (&it.id, Some(&it.partition.gpu), it.partition.share.part(*held, *total))
                }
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
