//! Spools a batch at each report. It never calls NVML, so it goes on whatever the driver does.

use std::path::PathBuf;
use std::time::Duration;

use gpuledger_api::{clock, v1};
use gpuledger_core::{Instant, Millis, NodeId, SECOND, Span};

use super::census::{CensusTaker, passes_gpus_through};
use super::watch::Watch;
use crate::caveats::Note;
use crate::delivery::Feed;
use crate::nvml::XidTable;
use crate::spool::Stored;
use crate::timeline::{Offset, next_step};

/// How long a collector that is stopping waits for its last polls.
const LAST_POLL_TIME: Duration = Duration::from_secs(1);
/// How long pods wait for the GPUs to be found, as a multiple of `Watch::gap_max`.
const START_GAPS_MAX: Millis = 10;

/// The settings of a collector that reads NVML.
#[derive(Debug, Clone)]
pub struct Sampling {
    /// The pod-resources socket, if pods are to become allocations.
    pub kubelet: Option<PathBuf>,
    /// The NVML library, if not the one on the library path.
    pub library: Option<PathBuf>,
    /// The node's name as the operator gave it. Without one, a host goes by its host name and a guest
    /// names no node.
    pub node: Option<NodeId>,
    pub host_name: NodeId,
    /// `None` leaves it to the driver to say.
    pub is_guest: Option<bool>,
    /// Where the kernel lists the PCI devices.
    pub pci_devices: PathBuf,
    pub poll_interval: Millis,
    pub report_interval: Millis,
    /// How long the driver stays unloaded after a request to release it.
    pub release_time: Millis,
    pub xids: XidTable,
    /// The driver's recovery actions that open an incident.
    pub fault_actions: Vec<u64>,
}

impl Sampling {
    /// The default for `fault_actions`.
    pub const FAULT_ACTIONS: [u64; 5] = [1, 2, 4, 6, 7];

    pub(crate) fn own_name(&self) -> &NodeId {
        self.node.as_ref().unwrap_or(&self.host_name)
    }
}

impl Watch {
    pub(super) fn is_guest(&self) -> bool {
        self.sampling.is_guest.unwrap_or_else(|| self.tracks.lock().is_in_guest)
    }
}

/// Returns when the collector is told to stop, with the last samples spooled.
pub(crate) fn run_sampler(watch: &Watch, feed: &mut Feed) {
    let Sampling { poll_interval, report_interval, .. } = watch.sampling;
    let mut offset = Offset::new(clock::now(), watch.clock.now());
    let mut census_taker = CensusTaker::default();
    // A report is due a little after a poll, so that it holds that poll. The first comes early, to
    // register the GPUs.
    let lag = poll_interval / 2;
    let mut last = Instant::EPOCH;
    let mut due = Instant::EPOCH + report_interval.min(SECOND) + lag.min(SECOND);
    loop {
        let is_running = feed.wait(watch.clock.until(due));
        if !is_running {
            watch.stop(LAST_POLL_TIME);
        }

        let now = watch.clock.now();
        let shift = offset.settle(clock::now(), now);
        let span = Span::new(last + shift, now + shift);
        let batch = take_batch(watch, &mut census_taker, span, shift);
        let cause = match batch.map(|batch| feed.store(batch)) {
            None | Some(Ok(Stored::OnDisk)) => None,
            Some(Ok(Stored::NoRoom)) => {
                Some("the spool is full; reach the server, or raise --spool-limit-mib".to_owned())
            }
            Some(Err(error)) => Some(format!("the spool cannot be written: {error}")),
        };
        if let Some(cause) = &cause {
            let node = watch.sampling.own_name();
            let message = format!(
                "From {}, reports of {node} were lost, with any faults and pods in them: {cause}.",
                span.start
            );
            watch.tracks.lock().caveats.note(Note::left_out("lost_reports", node.to_string(), message));
        } else {
            census_taker.confirm();
            watch.tracks.lock().caveats.confirm();
        }
        feed.note_outcome(span, cause);
        if !is_running {
            return;
        }
        last = now;
        due = next_step(now, report_interval) + lag;
    }
}

/// Takes all that is new for the report of `span`, which is on the wall clock. `None` if nothing is.
fn take_batch(
    watch: &Watch,
    census_taker: &mut CensusTaker,
    span: Span,
    offset: Millis,
) -> Option<v1::SampleBatch> {
    let sampling = &watch.sampling;
    let is_guest = watch.is_guest();
    let node = if is_guest { sampling.node.as_ref() } else { Some(sampling.own_name()) };
    let sees_all = !is_guest && !passes_gpus_through(&sampling.pci_devices);

    // Under one lock, so that the series are those of the layouts that the census vouches for.
    let mut tracks = watch.tracks.lock();
    let is_starting = tracks.is_starting(watch.clock.now() + -START_GAPS_MAX * watch.gap_max());
    let census = census_taker.take(&mut tracks, sampling, sees_all, is_starting, span.end);
    let series = tracks.take_series(node, offset);
    let caveats = tracks.caveats.due(span.start);
    drop(tracks);

    if series.is_empty() && census.is_none() && caveats.is_empty() {
        return None;
    }
    Some(v1::SampleBatch {
        series: series.iter().map(Into::into).collect(),
        census: census.as_ref().filter(|census| census.is_whole).map(Into::into),
        partial_census: census.as_ref().filter(|census| !census.is_whole).map(Into::into),
        caveats: caveats.iter().map(Into::into).collect(),
        ..Default::default()
    })
}
