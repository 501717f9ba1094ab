//! What a report says of the node as a whole: its GPUs, their MIG layouts and their pods.

use std::collections::BTreeSet;
use std::path::Path;

use gpuledger_core::{Census, GpuId, Instant};

use super::sampler::Sampling;
use super::tracks::Tracks;

const NVIDIA_VENDOR: &str = "0x10de";

/// Whether any NVIDIA device is passed through to a VM.
/// A GPU that is handed to a VM leaves the host's driver, and must not be taken for missing.
pub(super) fn passes_gpus_through(pci_devices: &Path) -> bool {
    let is_handed_over = |device: &Path| {
        let driver = device.join("driver").read_link().ok()?;
        let is_vfio =
            driver.file_name()?.to_str().is_some_and(|name| name.contains("vfio") || name == "pci-stub");
        Some(is_vfio && std::fs::read_to_string(device.join("vendor")).ok()?.trim() == NVIDIA_VENDOR)
    };
    let Ok(entries) = pci_devices.read_dir() else { return false };
    entries.flatten().any(|entry| is_handed_over(&entry.path()) == Some(true))
}

#[derive(Default)]
pub(super) struct CensusTaker {
    /// The GPUs whose pods are open on the server. A census must list one for its last pod to end.
    tenanted: BTreeSet<GpuId>,
    /// The same, as of the report that is being stored.
    next_tenanted: Option<BTreeSet<GpuId>>,
}

impl CensusTaker {
    /// `sees_all` is false where GPUs of the node may be out of the driver's sight. Pods are left
    /// as they are while `is_starting`, since their devices may not have been found yet.
    pub(super) fn take(
        &mut self,
        tracks: &mut Tracks,
        sampling: &Sampling,
        sees_all: bool,
        is_starting: bool,
        time: Instant,
    ) -> Option<Census> {
        let node = sampling.own_name();
        let mut tenants = None;
        self.next_tenanted = None;
        if !is_starting && let Some(holdings) = &tracks.holdings {
            let placed = tracks.devices.place(holdings, node);
            for note in placed.notes {
                tracks.caveats.note(note);
            }
            self.next_tenanted = Some(placed.boards);
            tenants = Some(placed.tenants);
        }

        let mut gpus = tracks.listed_gpus();
        let is_whole = sees_all && tracks.is_every_index_known();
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

    /// Records that the last census is in the spool.
    pub(super) fn confirm(&mut self) {
        if let Some(next) = self.next_tenanted.take() {
            self.tenanted = next;
        }
    }
}
