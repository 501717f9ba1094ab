//! What the threads that call NVML have learned since the last report. No lock on it is ever held
//! across such a call. Its times are monotonic.

use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::{Device, GpuId, Instant, Millis, NodeId, Series};

use super::health::Verdict;
use super::track::Track;
use crate::caveats::{Caveats, Note};
use crate::kubelet::{Devices, Holdings};
use crate::meter::Reading;
use crate::nvml::{Identity, MigDevice, Poll};

/// Notes each sign in `poll` that may mean an outage, but opens no incident.
fn note_outage_signs(caveats: &mut Caveats, gpu: &GpuId, poll: &Poll) {
    let mut note = |topic: &'static str, code: u64, what: String| {
        let message = format!("{gpu} {what}, which opens no incident. If it could not be used, add one.");
        caveats.note(Note::left_out(topic, format!("{gpu}.{code}"), message));
    };
    for xid in &poll.new_unlisted_xids {
        note("unlisted_xid", *xid, format!("reported Xid {xid}"));
    }
    if let Some(code) = poll.other_action {
        note("recovery_action", code, format!("asked for recovery action {code}"));
    }
    if poll.is_fabric_down {
        note("fabric_down", 0, "has an NVLink fabric that has not started".to_owned());
    }
}

/// What one of the driver's indexes turned out to be.
#[derive(Debug, Clone)]
pub(super) enum IndexState {
    Gpu(GpuId),
    /// The GPU is too broken to say which one it is.
    Lost(String),
    /// Its handle gives an unknown error. That is a lost GPU if others answer, and else the driver's trouble.
    Mute(String),
    /// The index has not answered yet, or fails in a way that shows no fault.
    Unknown(String),
}

#[derive(Default)]
pub(super) struct Tracks {
    tracks: BTreeMap<GpuId, Track>,
    /// One for each index, while the driver is loaded.
    pub(super) indexes: Vec<IndexState>,
    /// When the driver was last loaded.
    pub(super) loaded: Instant,
    /// What the pods hold, or `None` while the kubelet does not answer.
    pub(super) holdings: Option<Holdings>,
    pub(super) devices: Devices,
    pub(super) has_seen_mig: bool,
    pub(super) caveats: Caveats,
    pub(super) kubelet_problem: Option<String>,
    pub(super) driver_version: String,
    pub(super) driver_problem: Option<String>,
    pub(super) is_in_guest: bool,
}

impl Tracks {
    /// Claims a GPU for the calling thread. Returns false if another thread polls it, which may know it by
    /// an earlier index.
    pub(super) fn watch(&mut self, identity: &Identity, now: Instant) -> bool {
        if self.tracks.get(&identity.gpu).is_some_and(|track| track.is_watched) {
            return false;
        }
        let Identity { gpu, product_name, serial, minor, is_in_guest } = identity.clone();
        if let Some(minor) = minor {
            self.devices.set_minor(minor, &gpu);
        }
        self.is_in_guest |= is_in_guest;
        let new = || {
            tracing::info!(
                gpu = gpu.as_str(),
                product = product_name.as_ref().map(|name| name.as_str()),
                "found a GPU"
            );
            Track::new(Device { product_name, serial, ..Device::default() }, now)
        };
        let track = self.tracks.entry(gpu.clone()).or_insert_with(new);
        track.is_watched = true;
        track.polled = now;
        true
    }

    /// Records a fault that is heard of between polls.
    pub(super) fn record_fault(&mut self, gpu: &GpuId, now: Instant, evidence: String) {
        let Some(track) = self.tracks.get_mut(gpu) else { return };
        track.health.poll(now, Verdict::Faulty(evidence));
        let problem = track.health.fault().map(|evidence| format!("faulty: {evidence}"));
        track.set_problem(gpu, problem);
    }

    fn instances_of<'a>(&'a mut self, gpu: &'a GpuId) -> impl Iterator<Item = (&'a GpuId, &'a mut Track)> {
        self.tracks.iter_mut().filter(|(_, track)| {
            track.device.partition.as_ref().is_some_and(|partition| partition.gpu == *gpu)
        })
    }

    /// Gives up a thread's claim. It counts as a failed poll, since a driver that is loaded again may have
    /// begun its counters again.
    pub(super) fn unwatch(&mut self, gpu: &GpuId, now: Instant) {
        self.record(gpu, now, Poll::default(), 0);
        self.tracks.entry(gpu.clone()).and_modify(|track| track.is_watched = false);
    }

    /// Records a poll of `gpu` and of its MIG instances.
    pub(super) fn record(&mut self, gpu: &GpuId, now: Instant, mut poll: Poll, gap_max: Millis) {
        let Some(track) = self.tracks.get_mut(gpu) else { return };
        track.meter.poll(now, poll.reading, gap_max);
        let is_stale = track.meter.is_stale();
        let was_faulty = track.health.fault().is_some();
        let verdict = track.verdict(&poll);
        track.has_answered = poll.reading.is_some();
        track.is_layout_read = poll.is_layout_read;

        self.has_seen_mig |= !poll.instances.is_empty();
        if poll.is_layout_read {
            let instances = poll.instances.iter().map(|(instance, _)| instance.clone()).collect();
            self.devices.set_instances(gpu, instances);
        }
        note_outage_signs(&mut self.caveats, gpu, &poll);
        self.record_instances(gpu, now, std::mem::take(&mut poll.instances), is_stale, gap_max);

        let Some(track) = self.tracks.get_mut(gpu) else { return };
        track.health.poll(now, verdict);
        track.polled = now;
        track.method = poll.reading.map(|reading| reading.activity.method).unwrap_or_default();
        let problem = track.gravest_problem(&poll, is_stale);
        if was_faulty && problem.is_none() {
            tracing::warn!(gpu = gpu.as_str(), "healthy again");
        }
        track.set_problem(gpu, problem);
    }

    /// Records the readings of a GPU's instances, and stops watching any that is gone or has changed.
    fn record_instances(
        &mut self,
        gpu: &GpuId,
        now: Instant,
        instances: Vec<(MigDevice, Reading)>,
        is_gpu_stale: bool,
        gap_max: Millis,
    ) {
        for (id, track) in self.instances_of(gpu) {
            track.is_watched = instances.iter().any(|(instance, _)| {
                instance.id == *id && track.device.partition.as_ref() == Some(&instance.partition)
            });
            if !track.is_watched {
                track.meter.poll(now, None, gap_max);
            }
        }

        for (MigDevice { id, partition, .. }, reading) in instances {
            let device = Device { partition: Some(partition), ..Device::default() };
            let track = self.tracks.entry(id).or_insert_with(|| Track::new(device.clone(), now));
            if track.device.partition != device.partition {
                track.device = Device { found: Some(now), ..device };
            }
            track.is_watched = true;
            // An instance has no energy counter of its own to show that its values are old.
            let reading = if is_gpu_stale { None } else { Some(reading) };
            track.meter.poll(now, reading, gap_max);
        }
    }

    /// A GPU with no samples is still listed, which registers it. Adding `offset` puts a time on the wall
    /// clock.
    pub(super) fn take_series(&mut self, node: Option<&NodeId>, offset: Millis) -> Vec<Series> {
        let all = self.tracks.iter_mut().map(|(gpu, track)| track.take_series(gpu, node, offset)).collect();
        self.tracks.retain(|_, track| track.is_watched);
        all
    }

    pub(super) fn listed_gpus(&self) -> Vec<GpuId> {
        let gpu =
            |state: &IndexState| if let IndexState::Gpu(gpu) = state { Some(gpu.clone()) } else { None };
        self.indexes.iter().filter_map(gpu).collect()
    }

    /// Whether every index is accounted for, and there is at least one.
    pub(super) fn is_every_index_known(&self) -> bool {
        let some_answer = self.indexes.iter().any(|state| matches!(state, IndexState::Gpu(_)));
        let is_accounted_for = |state: &IndexState| match state {
            IndexState::Gpu(_) | IndexState::Lost(_) => true,
            IndexState::Mute(_) => some_answer,
            IndexState::Unknown(_) => false,
        };
        !self.indexes.is_empty() && self.indexes.iter().all(is_accounted_for)
    }

    /// Whether a GPU's last poll gave a reading, which shows that the driver works.
    pub(super) fn some_gpu_answers(&self) -> bool {
        self.tracks.values().any(|track| track.is_watched && track.has_answered)
    }

    /// Whether the driver was loaded after `recently`, and some of its GPUs have yet to be read.
    pub(super) fn is_starting(&self, recently: Instant) -> bool {
        let is_read = |state: &IndexState| match state {
            IndexState::Gpu(gpu) => self.tracks.get(gpu).is_some_and(|track| track.has_answered),
            IndexState::Lost(_) | IndexState::Mute(_) => true,
            IndexState::Unknown(_) => false,
        };
        self.loaded > recently && (self.indexes.is_empty() || !self.indexes.iter().all(is_read))
    }

    /// Whether the GPU's series are of all its MIG instances.
    pub(super) fn is_layout_read(&self, gpu: &GpuId) -> bool {
        self.tracks.get(gpu).is_some_and(|track| track.is_layout_read)
    }

    /// Fills in a heartbeat. A GPU that has not been polled since `overdue` is in a call that hangs.
    pub(super) fn describe(&self, overdue: Instant, status: &mut v1::CollectorStatus) {
        status.driver_version.clone_from(&self.driver_version);
        status.problems.extend(self.driver_problem.iter().chain(&self.kubelet_problem).cloned());
        for (index, state) in self.indexes.iter().enumerate() {
            if let IndexState::Lost(problem) | IndexState::Mute(problem) | IndexState::Unknown(problem) =
                state
            {
                status.problems.push(format!("the GPU at index {index}: {problem}"));
            }
        }

        for (gpu, track) in &self.tracks {
            if !track.is_watched || track.device.partition.is_some() {
                continue;
            }
            let problem = if track.polled < overdue && track.health.fault().is_none() {
                "blind: a call to the driver has not returned".to_owned()
            } else {
                track.problem.clone().unwrap_or_default()
            };
            status.gpus.push(v1::GpuStatus { gpu: gpu.to_string(), method: track.method as i32, problem });
        }
    }
}
