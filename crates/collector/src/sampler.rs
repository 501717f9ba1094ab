//! Spools a batch at each report. It never calls NVML, so it goes on whatever the driver does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gpuledger_api::{clock, v1};
use gpuledger_core::{Census, Instant, Millis, NodeId, SECOND, Span};

use crate::Feed;
use crate::nvml::XidTable;
use crate::spool::Stored;
use crate::timeline::{Offset, next_step};
use crate::watch::Watch;

const LAST_POLL_TIME: Duration = Duration::from_secs(1);
const NVIDIA_VENDOR: &str = "0x10de";

#[derive(Debug, Clone)]
pub struct Sampling {
    /// The pod-resources socket, if pods are to become allocations.
    pub kubelet: Option<std::path::PathBuf>,
    pub library: Option<PathBuf>,
    /// As the operator gave it. Without it, a host goes by its host name and a guest names no node.
    pub node: Option<NodeId>,
    pub host_name: NodeId,
    /// `None` leaves it to the driver to say.
    pub is_guest: Option<bool>,
    /// Where the kernel lists the PCI devices.
    pub pci_devices: PathBuf,
    pub poll_interval: Millis,
    pub report_interval: Millis,
    pub release_time: Millis,
    pub xids: XidTable,
}

impl Watch {
    pub(crate) fn is_guest(&self) -> bool {
        self.sampling.is_guest.unwrap_or_else(|| self.tracks.lock().is_in_guest)
    }
}

/// Returns when the collector is told to stop, with the last samples spooled.
pub(crate) fn run(watch: &Watch, feed: &mut Feed) {
    let Sampling { poll_interval, report_interval, .. } = watch.sampling;
    let mut offset = Offset::new(clock::now(), watch.clock.now());
    // A little after a poll, so that a report holds it. The first comes early, to register the GPUs.
    let lag = poll_interval / 2;
    let (mut last, mut due) =
        (Instant::EPOCH, Instant::EPOCH + report_interval.min(SECOND) + lag.min(SECOND));
    loop {
        let is_running = feed.wait(watch.clock.until(due));
        if !is_running {
            watch.stop(LAST_POLL_TIME);
        }
        let now = watch.clock.now();
        let shift = offset.settle(clock::now(), now);
        let cause = match batch(watch, now + shift, shift).map(|batch| feed.store(batch)) {
            None | Some(Ok(Stored::OnDisk)) => None,
            Some(Ok(Stored::NoRoom)) => {
                Some("the spool is full; reach the server, or raise --spool-limit-mib".to_owned())
            }
            Some(Err(error)) => Some(format!("the spool cannot be written: {error}")),
        };
        feed.losses.lock().note(Span::new(last + shift, now + shift), cause);
        if !is_running {
            return;
        }
        (last, due) = (now, next_step(now, report_interval) + lag);
    }
}

fn batch(watch: &Watch, now: Instant, offset: Millis) -> Option<v1::SampleBatch> {
    let (sampling, is_guest) = (&watch.sampling, watch.is_guest());
    let node = sampling.node.as_ref().or(Some(&sampling.host_name).filter(|_| !is_guest));
    let mut tracks = watch.tracks.lock();
    let (series, roll, tenants) = (tracks.take_series(node, offset), tracks.roll(), tracks.tenants.clone());
    drop(tracks);
    let sees_all = |_: &_| !is_guest && !passes_gpus_through(&sampling.pci_devices);
    let census = node.zip(roll).filter(sees_all).map(|(node, gpus)| Census {
        node: node.clone(),
        time: now,
        gpus,
        tenants,
    });
    (!series.is_empty() || census.is_some()).then(|| v1::SampleBatch {
        series: series.iter().map(Into::into).collect(),
        census: census.as_ref().map(Into::into),
        ..Default::default()
    })
}

/// A GPU that is handed to a VM leaves the host's driver, and must not be taken for missing.
fn passes_gpus_through(pci_devices: &Path) -> bool {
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
