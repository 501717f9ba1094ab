//! What a report says of the node as a whole: its GPUs, their MIG layouts and their pods.

use std::collections::BTreeSet;
use std::path::Path;

use gpuledger_core::{Census, GpuId, Instant};

use super::sampler::Sampling;
use super::tracks::Tracks;

const NVIDIA_VENDOR: &str = "0x10de";

/// A GPU that is handed to a VM leaves the host's driver, and must not be taken for missing.
pub(crate) fn passes_gpus_through(pci_devices: &Path) -> bool {
    let is_handed_over = |device: &Path| {
        let driver = device.join("driver").read_link().ok()?;
        let is_vfio =
            driver.file_name()?.to_str().is_some_and(|name| name.contains("vfio") || name == "pci-stub");
        Some(is_vfio && std::fs::read_to_string(device.join("vendor")).ok()?.trim() == NVIDIA_VENDOR)
    };
    pci_devices
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| is_handed_over(&entry.path()) == Some(true))
}

#[derive(Default)]
pub(crate) struct Counter {
    /// The GPUs whose pods are open on the server. A census must list one for its last pod to end.
    tenanted: BTreeSet<GpuId>,
    /// The same, as of the report that is being stored.
    next_tenanted: Option<BTreeSet<GpuId>>,
}

impl Counter {
    /// `sees_all` is false where GPUs of the node may be out of the driver's sight. Pods are left
    /// as they are while `is_starting`, since their devices may not have been found yet.
    pub(crate) fn take(
        &mut self,
        tracks: &mut Tracks,
        sampling: &Sampling,
        (sees_all, is_starting): (bool, bool),
        time: Instant,
    ) -> Option<Census> {
        let node = sampling.own_name();
        let holdings = tracks.holdings.as_ref().filter(|_| !is_starting);
        let placed = holdings.map(|holdings| tracks.devices.place(holdings, node));
        self.next_tenanted = placed.as_ref().map(|placed| placed.boards.clone());
        let tenants = placed.map(|placed| {
            placed.notes.into_iter().for_each(|note| tracks.caveats.note(note));
            placed.tenants
        });
        let (mut gpus, is_whole) = (tracks.listed_gpus(), sees_all && tracks.is_roll_whole());
        if !is_whole {
            let with_pods = self.next_tenanted.iter().flat_map(|next| next.union(&self.tenanted));
            let unlisted: Vec<GpuId> = with_pods.filter(|gpu| !gpus.contains(gpu)).cloned().collect();
            gpus.extend(unlisted);
        }
        let unread = gpus.iter().filter(|gpu| !tracks.is_layout_read(gpu)).cloned().collect();
        let has_news = is_whole || tenants.is_some() || tracks.has_seen_mig;
        has_news.then(|| Census {
            is_whole,
            unread_layouts: Some(unread),
            node: node.clone(),
            time,
            gpus,
            tenants,
        })
    }

    /// The last census is in the spool.
    pub(crate) fn confirm(&mut self) {
        if let Some(next) = self.next_tenanted.take() {
            self.tenanted = next;
        }
    }
}
