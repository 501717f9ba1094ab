//! What the threads that call NVML have learned since the last report. No lock on it is ever held
//! across such a call. Its times are monotonic.

use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::{Device, GpuId, Instant, Method, Millis, NodeId, Series, Span};

use super::health::{Health, Verdict};
use crate::caveats::{Caveats, Note};
use crate::kubelet::{Devices, Holdings};
use crate::meter::{Activity, Meter};
use crate::nvml::{Identity, MigDevice, Poll};

struct Track {
    device: Device,
    meter: Meter,
    health: Health,
    method: Method,
    problem: Option<String>,
    /// What failed even while it had no fault, and so says nothing of one.
    usual_blindness: Option<String>,
    polled: Instant,
    /// These two are of its last poll.
    has_answered: bool,
    is_layout_read: bool,
    /// A thread is polling it, or is stuck in trying.
    is_watched: bool,
}

impl Track {
    fn set_problem(&mut self, gpu: &GpuId, problem: Option<String>) {
        if let Some(problem) = problem.as_ref().filter(|_| problem != self.problem) {
            tracing::warn!(gpu = gpu.as_str(), "{problem}");
        }
        self.problem = problem;
    }

    /// A poll in which calls fail that used to work does not show that a fault is over.
    fn verdict(&mut self, poll: &Poll) -> Verdict {
        let blindness = &poll.symptoms.blindness;
        let has_activity =
            !poll.instances.is_empty() || poll.reading.is_some_and(|it| it.activity != Activity::UNAVAILABLE);
        if let Some(evidence) = &poll.symptoms.fault {
            return Verdict::Faulty(evidence.clone());
        } else if self.health.fault().is_none() && has_activity {
            self.usual_blindness.clone_from(blindness);
        }
        let sees = blindness.is_none() || (has_activity && *blindness == self.usual_blindness);
        if poll.reading.is_some() && sees && !self.meter.is_stale() {
            Verdict::Healthy
        } else {
            Verdict::Unknown
        }
    }

    fn new(device: Device, now: Instant) -> Self {
        let (meter, health, method, problem) = Default::default();
        Self {
            device: Device { found: Some(now), ..device },
            meter,
            health,
            method,
            problem,
            usual_blindness: None,
            polled: now,
            has_answered: false,
            is_layout_read: false,
            is_watched: true,
        }
    }
}

/// What may be an outage, and opens no incident.
fn signs<'a>(gpu: &'a GpuId, poll: &'a Poll) -> impl Iterator<Item = Note> + 'a {
    let xids = poll.new_unlisted_xids.iter().map(|xid| ("unlisted_xid", *xid, format!("reported Xid {xid}")));
    let action =
        poll.other_action.map(|code| ("recovery_action", code, format!("asked for recovery action {code}")));
    let fabric = poll
        .is_fabric_down
        .then(|| ("fabric_down", 0, "has an NVLink fabric that has not started".to_owned()));
    xids.chain(action).chain(fabric).map(move |(topic, code, what)| {
        let message = format!("{gpu} {what}, which opens no incident. If it could not be used, add one.");
        Note::left_out(topic, format!("{gpu}.{code}"), message)
    })
}

/// What one of the driver's indexes turned out to be.
#[derive(Debug, Clone)]
pub(crate) enum Place {
    Gpu(GpuId),
    /// Too broken to say which GPU it is.
    Lost(String),
    /// Its handle gives an unknown error. That is a lost GPU if others answer, and else the driver's trouble.
    Mute(String),
    Unknown(String),
}

#[derive(Default)]
pub(crate) struct Tracks {
    tracks: BTreeMap<GpuId, Track>,
    /// One for each index, while the driver is loaded.
    pub(crate) places: Vec<Place>,
    /// When the driver was last loaded.
    pub(crate) loaded: Instant,
    pub(crate) holdings: Option<Holdings>,
    pub(crate) devices: Devices,
    pub(crate) has_seen_mig: bool,
    pub(crate) caveats: Caveats,
    pub(crate) kubelet_problem: Option<String>,
    pub(crate) driver_version: String,
    pub(crate) driver_problem: Option<String>,
    pub(crate) is_in_guest: bool,
}

impl Tracks {
    /// Returns false if another thread has it, which may know it by an earlier index.
    pub(crate) fn watch(&mut self, identity: &Identity, now: Instant) -> bool {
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
                product = product_name.as_ref().map(|it| it.as_str()),
                "found a GPU"
            );
            Track::new(Device { product_name, serial, ..Device::default() }, now)
        };
        let track = self.tracks.entry(gpu.clone()).or_insert_with(new);
        (track.is_watched, track.polled) = (true, now);
        true
    }

    /// For a fault that is heard of between polls.
    pub(crate) fn record_fault(&mut self, gpu: &GpuId, now: Instant, evidence: String) {
        let Some(track) = self.tracks.get_mut(gpu) else { return };
        track.health.poll(now, Verdict::Faulty(evidence));
        let problem = track.health.fault().map(|evidence| format!("faulty: {evidence}"));
        track.set_problem(gpu, problem);
    }

    fn instances_of<'a>(&'a mut self, gpu: &'a GpuId) -> impl Iterator<Item = (&'a GpuId, &'a mut Track)> {
        self.tracks.iter_mut().filter(|(_, it)| it.device.partition.as_ref().is_some_and(|it| it.gpu == *gpu))
    }

    /// A driver that is loaded again may have begun its counters again.
    pub(crate) fn unwatch(&mut self, gpu: &GpuId, now: Instant) {
        self.record(gpu, now, Poll::default(), 0);
        self.tracks.entry(gpu.clone()).and_modify(|track| track.is_watched = false);
    }

    pub(crate) fn record(&mut self, gpu: &GpuId, now: Instant, poll: Poll, gap_max: Millis) {
        let Some(track) = self.tracks.get_mut(gpu) else { return };
        track.meter.poll(now, poll.reading, gap_max);
        let (is_stale, was_faulty, verdict) =
            (track.meter.is_stale(), track.health.fault().is_some(), track.verdict(&poll));
        (track.has_answered, track.is_layout_read) = (poll.reading.is_some(), poll.is_layout_read);
        self.has_seen_mig |= !poll.instances.is_empty();
        if poll.is_layout_read {
            self.devices
                .set_instances(gpu, poll.instances.iter().map(|(instance, _)| instance.clone()).collect());
        }
        signs(gpu, &poll).for_each(|note| self.caveats.note(note));
        for (id, track) in self.instances_of(gpu) {
            track.is_watched = poll
                .instances
                .iter()
                .any(|(it, _)| it.id == *id && track.device.partition.as_ref() == Some(&it.partition));
            if !track.is_watched {
                track.meter.poll(now, None, gap_max);
            }
        }
        for (MigDevice { id, partition, .. }, reading) in poll.instances {
            let device = Device { partition: Some(partition), ..Device::default() };
            let track = self.tracks.entry(id).or_insert_with(|| Track::new(device.clone(), now));
            if track.device.partition != device.partition {
                track.device = Device { found: Some(now), ..device };
            }
            track.is_watched = true;
            // An instance has no energy counter of its own to show that its values are old.
            track.meter.poll(now, Some(reading).filter(|_| !is_stale), gap_max);
        }
        let Some(track) = self.tracks.get_mut(gpu) else { return };
        track.health.poll(now, verdict);
        (track.polled, track.method) = (now, poll.reading.map(|it| it.activity.method).unwrap_or_default());
        let problem = (track.health.fault().map(|evidence| format!("faulty: {evidence}")))
            .or(is_stale.then(|| "stale: its readings repeat and its energy counter stands still".to_owned()))
            .or((track.method == Method::GpmContradicted)
                .then(|| "contradictory: GPM says idle and polls say busy; using the polls".to_owned()))
            .or(poll.symptoms.blindness.map(|cause| format!("blind: {cause}")))
            .or(poll
                .other_action
                .map(|action| format!("to review: the driver asks for recovery action {action}")))
            .or(poll.is_fabric_down.then(|| "to review: its NVLink fabric has not started".to_owned()))
            .or((!poll.unlisted_xids.is_empty())
                .then(|| format!("to review: Xids in neither list, {:?}", poll.unlisted_xids)));
        if was_faulty && problem.is_none() {
            tracing::warn!(gpu = gpu.as_str(), "healthy again");
        }
        track.set_problem(gpu, problem);
    }

    /// A GPU with no samples is still listed, which registers it. `offset` places the times.
    pub(crate) fn take_series(&mut self, node: Option<&NodeId>, offset: Millis) -> Vec<Series> {
        let series = |(gpu, track): (&GpuId, &mut Track)| {
            let (mut samples, mut health) = (track.meter.take(), track.health.take());
            samples
                .iter_mut()
                .for_each(|it| it.span = Span::new(it.span.start + offset, it.span.end + offset));
            health.iter_mut().for_each(|report| report.time = report.time + offset);
            let device = Device {
                found: track.device.found.map(|found| found + offset),
                health,
                ..track.device.clone()
            };
            Series {
                gpu: gpu.clone(),
                node: node.filter(|_| device.partition.is_none()).cloned(),
                device,
                samples,
            }
        };
        let all = self.tracks.iter_mut().map(series).collect();
        self.tracks.retain(|_, track| track.is_watched);
        all
    }

    pub(crate) fn listed_gpus(&self) -> Vec<GpuId> {
        let gpu = |place: &Place| if let Place::Gpu(gpu) = place { Some(gpu.clone()) } else { None };
        self.places.iter().filter_map(gpu).collect()
    }

    /// Whether every index is accounted for, and there is at least one.
    pub(crate) fn is_roll_whole(&self) -> bool {
        let some_answer = self.places.iter().any(|place| matches!(place, Place::Gpu(_)));
        let is_accounted_for = |place: &Place| match place {
            Place::Gpu(_) | Place::Lost(_) => true,
            Place::Mute(_) => some_answer,
            Place::Unknown(_) => false,
        };
        !self.places.is_empty() && self.places.iter().all(is_accounted_for)
    }

    /// Whether a GPU's last poll gave a reading, which shows that the driver works.
    pub(crate) fn some_gpu_answers(&self) -> bool {
        self.tracks.values().any(|track| track.is_watched && track.has_answered)
    }

    /// Whether the driver was loaded after `recently`, and some of its GPUs have yet to be read.
    pub(crate) fn is_starting(&self, recently: Instant) -> bool {
        let is_read = |place: &Place| match place {
            Place::Gpu(gpu) => self.tracks.get(gpu).is_some_and(|track| track.has_answered),
            Place::Lost(_) | Place::Mute(_) => true,
            Place::Unknown(_) => false,
        };
        self.loaded > recently && (self.places.is_empty() || !self.places.iter().all(is_read))
    }

    /// Whether the GPU's series are of all its MIG instances.
    pub(crate) fn is_layout_read(&self, gpu: &GpuId) -> bool {
        self.tracks.get(gpu).is_some_and(|track| track.is_layout_read)
    }

    /// A GPU that has not been polled since `overdue` is in a call that hangs.
    pub(crate) fn describe(&self, overdue: Instant, status: &mut v1::CollectorStatus) {
        status.driver_version.clone_from(&self.driver_version);
        status.problems.extend(self.driver_problem.iter().chain(&self.kubelet_problem).cloned());
        status.problems.extend(self.places.iter().enumerate().filter_map(|(index, place)| match place {
            Place::Gpu(_) => None,
            Place::Lost(problem) | Place::Mute(problem) | Place::Unknown(problem) => {
                Some(format!("the GPU at index {index}: {problem}"))
            }
        }));
        for (gpu, track) in
            self.tracks.iter().filter(|(_, it)| it.is_watched && it.device.partition.is_none())
        {
            let hang =
                (track.polled < overdue).then(|| "blind: a call to the driver has not returned".to_owned());
            let problem =
                hang.filter(|_| track.health.fault().is_none()).or(track.problem.clone()).unwrap_or_default();
            status.gpus.push(v1::GpuStatus { gpu: gpu.to_string(), method: track.method as i32, problem });
        }
    }
}
