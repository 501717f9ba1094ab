//! What is known of one GPU or MIG instance between reports. Its times are monotonic.

use gpuledger_core::{Device, GpuId, Instant, Method, Millis, NodeId, Series, Span};

use super::health::{Health, Verdict};
use crate::meter::{Activity, Meter};
use crate::nvml::Poll;

pub(super) struct Track {
    pub(super) device: Device,
    pub(super) meter: Meter,
    pub(super) health: Health,
    pub(super) method: Method,
    /// What heartbeats say is wrong with the device.
    pub(super) problem: Option<String>,
    /// A failure that came even while the GPU had no fault, and so is no sign of one.
    usual_blindness: Option<String>,
    /// When the device was last polled.
    pub(super) polled: Instant,
    /// Whether the last poll gave a reading.
    pub(super) has_answered: bool,
    /// Whether the last poll listed all of the GPU's MIG instances.
    pub(super) is_layout_read: bool,
    /// A thread is polling the device, or is stuck in trying.
    pub(super) is_watched: bool,
}

impl Track {
    pub(super) fn new(device: Device, now: Instant) -> Self {
        Self {
            device: Device { found: Some(now), ..device },
            meter: Meter::default(),
            health: Health::default(),
            method: Method::default(),
            problem: None,
            usual_blindness: None,
            polled: now,
            has_answered: false,
            is_layout_read: false,
            is_watched: true,
        }
    }

    /// Logs the problem if it is a new one.
    pub(super) fn set_problem(&mut self, gpu: &GpuId, problem: Option<String>) {
        if problem != self.problem
            && let Some(problem) = &problem
        {
            tracing::warn!(gpu = gpu.as_str(), "{problem}");
        }
        self.problem = problem;
    }

    /// A poll in which calls fail that used to work does not show that a fault is over.
    pub(super) fn verdict(&mut self, poll: &Poll) -> Verdict {
        if let Some(evidence) = &poll.symptoms.fault {
            return Verdict::Faulty(evidence.clone());
        }

        let blindness = &poll.symptoms.blindness;
        let has_activity = !poll.instances.is_empty()
            || poll.reading.is_some_and(|reading| reading.activity != Activity::UNAVAILABLE);
        if self.health.fault().is_none() && has_activity {
            self.usual_blindness.clone_from(blindness);
        }

        let sees = blindness.is_none() || (has_activity && *blindness == self.usual_blindness);
        if poll.reading.is_some() && sees && !self.meter.is_stale() {
            Verdict::Healthy
        } else {
            Verdict::Unknown
        }
    }

    /// The gravest problem that the GPU has, once `poll` is recorded.
    pub(super) fn gravest_problem(&self, poll: &Poll, is_stale: bool) -> Option<String> {
        if let Some(evidence) = self.health.fault() {
            Some(format!("faulty: {evidence}"))
        } else if is_stale {
            Some("stale: its readings repeat and its energy counter stands still".to_owned())
        } else if self.method == Method::GpmContradicted {
            Some("contradictory: GPM says idle and polls say busy; using the polls".to_owned())
        } else if let Some(cause) = &poll.symptoms.blindness {
            Some(format!("blind: {cause}"))
        } else if let Some(action) = poll.other_action {
            Some(format!("to review: the driver asks for recovery action {action}"))
        } else if poll.is_fabric_down {
            Some("to review: its NVLink fabric has not started".to_owned())
        } else if !poll.unlisted_xids.is_empty() {
            Some(format!("to review: Xids in neither list, {:?}", poll.unlisted_xids))
        } else {
            None
        }
    }

    /// The samples and health reports since the last call. Adding `offset` puts a time on the wall clock.
    pub(super) fn take_series(&mut self, gpu: &GpuId, node: Option<&NodeId>, offset: Millis) -> Series {
        let mut samples = self.meter.take();
        for sample in &mut samples {
            sample.span = Span::new(sample.span.start + offset, sample.span.end + offset);
        }
        let mut health = self.health.take();
        for report in &mut health {
            report.time = report.time + offset;
        }

        let found = self.device.found.map(|found| found + offset);
        let device = Device { found, health, ..self.device.clone() };
        let node = if device.partition.is_none() { node.cloned() } else { None };
        Series { gpu: gpu.clone(), node, device, samples }
    }
}
