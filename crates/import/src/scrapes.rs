//! Gathers dcgm-exporter's points into one reading for each GPU and instant, and makes samples of them.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::accounts::{Tenant, id_part};
use gpuledger_core::facts::{Cause, Change, Fact, Incident, Target};
use gpuledger_core::{
    GpuId, HARDWARE_XIDS, Instant, Invalid, KILOWATTS_MAX, MINUTE, Millis, Sample, Series, Share, Span,
    Utilization, exact,
};
use rust_decimal::Decimal;

use crate::dcgm::{Labels, Metric, devices, fraction, label, value};
use crate::readings::{Reading, Readings};
use crate::report::{Fault, Report};
use crate::samples::{SERIES_SAMPLES_MAX, Scale};
use crate::{Item, Options};

/// The exporter repeats its values until it next collects, every 30 s by default.
const FROZEN_MAX: Millis = 5 * MINUTE;

/// A second point for the same instant repeats the first, as for each pod that shares a GPU.
#[derive(Default, Clone, PartialEq)]
struct Poll {
    values: [Option<Option<Decimal>>; 7],
    /// Namespaces and names.
    pods: BTreeSet<(String, String)>,
    /// Of its MIG instances: share units and activity.
    parts: BTreeMap<GpuId, (i64, Option<Utilization>)>,
}

impl Poll {
    fn get(&self, metric: Metric) -> Option<Decimal> {
        self.values[metric as usize].flatten()
    }

    fn utilization(&self) -> Option<Utilization> {
        if self.parts.is_empty() {
            let engine = || self.get(Metric::Engine).and_then(fraction);
            return self.get(Metric::Utilization).and_then(Utilization::from_percent).or_else(engine);
        }
        let busy: Option<i64> =
            self.parts.values().map(|(units, part)| Some(units * i64::from((*part)?.basis_points()))).sum();
        Utilization::from_basis_points((busy? + Share::WHOLE.units() / 2) / Share::WHOLE.units())
    }
}

struct Track {
    description: Series,
    polls: BTreeMap<Instant, Poll>,
    readings: Readings,
    previous: Option<Poll>,
    /// When the poll last differed from the one before.
    changed: Instant,
    /// What is known of each reading that has not yet become a sample.
    events: BTreeMap<Instant, Events>,
    tenancy: Option<(Span, BTreeSet<(String, String)>)>,
}

struct Events {
    xid: Option<u64>,
    pods: BTreeSet<(String, String)>,
}

pub(crate) struct Scrapes<'a> {
    options: &'a Options,
    tracks: BTreeMap<GpuId, Track>,
    pub(crate) waiting_count: usize,
    sample_count: usize,
    notes: BTreeSet<&'static str>,
    scale: Scale,
}

/// Whose points they are.
pub(crate) struct Origin {
    board: GpuId,
    instance: Option<(GpuId, Share)>,
    pod: Option<(String, String)>,
}

impl<'a> Scrapes<'a> {
    pub(crate) fn new(options: &'a Options) -> Self {
        let (tracks, notes, scale) = Default::default();
        Self { options, tracks, waiting_count: 0, sample_count: 0, notes, scale }
    }

    pub(crate) fn origin(&mut self, labels: &Labels) -> Result<Origin, Invalid> {
        let (board, instance) = devices(labels, self.options.node.as_ref())?;
        // Prometheus renames the exporter's labels where its own have the same name.
        let names = if labels.contains_key("exported_pod") {
            ["exported_namespace", "exported_pod"]
        } else {
            ["namespace", "pod"]
        };
        let pod = label(labels, &names[..1])
            .zip(label(labels, &names[1..]))
            .filter(|(_, pod)| !pod.contains("dcgm-exporter"));
        if pod.is_some() && !self.options.reads_pods {
            self.notes.insert("the labels name pods; --pods makes allocations of them");
        }
        let origin = Origin {
            board: board.gpu.clone(),
            instance: instance
                .as_ref()
                .and_then(|it| Some((it.gpu.clone(), it.device.partition.as_ref()?.share))),
            pod: pod
                .filter(|_| self.options.reads_pods)
                .map(|(namespace, pod)| (namespace.to_owned(), pod.to_owned())),
        };
        for description in [board].into_iter().chain(instance) {
            self.tracks.entry(description.gpu.clone()).or_insert_with(|| Track {
                description,
                polls: BTreeMap::new(),
                readings: Readings::new(self.options.interval),
                previous: None,
                changed: Instant::EPOCH,
                events: BTreeMap::new(),
                tenancy: None,
            });
        }
        Ok(origin)
    }

    pub(crate) fn add(&mut self, origin: &Origin, metric: Metric, time: Instant, text: &str) {
        let value = value(text);
        let mut change = |gpu: &GpuId, change: &dyn Fn(&mut Poll)| {
            self.tracks
                .get_mut(gpu)
                .into_iter()
                .for_each(|track| change(track.polls.entry(time).or_default()));
        };
        let set = |poll: &mut Poll| _ = poll.values[metric as usize].get_or_insert(value);
        change(origin.instance.as_ref().map_or(&origin.board, |it| &it.0), &|poll| {
            poll.pods.extend(origin.pod.clone())
        });
        match (&origin.instance, metric) {
            // An instance's rows repeat these for the board.
            (None, _) | (_, Metric::Energy | Metric::Xid) => change(&origin.board, &set),
            // Under MIG it reads 0, whatever the instance does.
            (Some(_), Metric::Utilization) => {}
            (Some((id, _)), _) => change(id, &set),
        }
        if let Some((id, share)) = &origin.instance {
            change(&origin.board, &|poll| {
                let part = poll.parts.entry(id.clone()).or_insert((share.units(), None));
                part.1 = part.1.or(value.filter(|_| metric == Metric::Engine).and_then(fraction));
            });
        }
        self.waiting_count += 1;
    }

    /// Every point of the instants so far must have been added.
    pub(crate) fn flush(&mut self, is_last: bool, report: &mut Report) -> Result<(), Invalid> {
        self.waiting_count = 0;
        for track in self.tracks.values_mut() {
            for (time, poll) in std::mem::take(&mut track.polls) {
                self.scale.see(poll.get(Metric::Utilization).and_then(Utilization::from_percent));
                self.notes.extend(track.read(time, poll));
            }
            let samples = track.readings.take_samples(is_last);
            samples.iter().try_for_each(|sample| track.tell(sample, report))?;
            if is_last {
                track.end_tenancy(report)?;
            }
            self.sample_count += samples.len();
            for samples in samples.chunks(SERIES_SAMPLES_MAX) {
                report.emit(Item::Series(Series { samples: samples.to_vec(), ..track.description.clone() }));
            }
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, report: &mut Report) -> Result<(), Fault> {
        self.flush(true, report).map_err(|invalid| Fault { line: 0, invalid })?;
        if self.tracks.is_empty() {
            return Err(Fault::new(
                0,
                "there is no series of GPU utilization",
                "export DCGM_FI_DEV_GPU_UTIL and, for MIG, DCGM_FI_PROF_GR_ENGINE_ACTIVE",
            ));
        } else if self.sample_count == 0 && !report.has_failed() {
            return Err(Fault::new(
                0,
                "it holds a single scrape, which covers no time",
                "say how long it stands for, such as --interval 30s",
            ));
        }
        if self.tracks.values().any(|track| !track.readings.waiting.is_empty()) {
            report.note("some GPUs have a single point, which covers no time without --interval");
        }
        self.notes.iter().for_each(|note| report.note(note));
        self.scale.warn(report);
        Ok(())
    }
}

impl Track {
    /// Returns anything to point out.
    fn read(&mut self, time: Instant, poll: Poll) -> Option<&'static str> {
        let (previous, since) = (self.previous.replace(poll.clone()), self.changed);
        let before = |metric| previous.as_ref().and_then(|it| it.get(metric));
        if previous.as_ref() != Some(&poll) || poll.get(Metric::Energy).is_none() {
            self.changed = time;
        } else if time - since > FROZEN_MAX {
            return Some(
                "some values repeat while the energy counter stands still; they are stale, and that time is unobserved",
            );
        }
        let whole = |value: Decimal| {
            u32::try_from(exact::round(&exact::from_decimal(value), 0)).ok().filter(|it| *it < 0x7FFF_FFF0)
        };
        let joules = |millijoules: Decimal| (millijoules / Decimal::ONE_THOUSAND).floor();
        let energy = poll
            .get(Metric::Energy)
            .zip(before(Metric::Energy))
            .and_then(|(now, then)| whole(joules(now) - joules(then)));
        // The gauge keeps the last Xid for ever, so only a change is an event.
        let xid = poll.get(Metric::Xid).filter(|xid| {
            Some(*xid) != before(Metric::Xid) && (previous.is_none() || before(Metric::Xid).is_some())
        });
        let xid = xid.and_then(whole).map(u64::from).filter(|xid| HARDWARE_XIDS.contains(xid));
        let utilization = poll.utilization();
        self.readings.waiting.push(Reading {
            time,
            utilization,
            sm_activity: poll.get(Metric::Sm).and_then(fraction),
            tensor_activity: poll.get(Metric::Tensor).and_then(fraction),
            memory_used_mib: poll.get(Metric::Memory).and_then(whole),
            energy_joules: energy.filter(|joules| i64::from(*joules) <= KILOWATTS_MAX * (time - since)),
        });
        let is_contradicted = poll.get(Metric::Engine) == Some(Decimal::ZERO)
            && utilization.is_some_and(|it| it.basis_points() >= 5000);
        self.events.insert(time, Events { xid, pods: poll.pods });
        is_contradicted
            .then_some("profiling says idle where DCGM_FI_DEV_GPU_UTIL says busy; the latter is used")
    }

    fn tell(&mut self, sample: &Sample, report: &mut Report) -> Result<(), Invalid> {
        let (Some(Events { xid, pods }), span) = (self.events.remove(&sample.span.end), sample.span) else {
            return Ok(());
        };
        if let Some(xid) = xid {
            let gpu = self.description.gpu.clone();
            let id = Some(format!("xid.{}.{}", id_part(gpu.as_str()), span.end.millis()).parse()?);
            let note = format!("dcgm-exporter reported Xid {xid}.");
            report.change(
                Fact::Incident(Incident {
                    id,
                    target: Target::Gpu(gpu),
                    span,
                    cause: Cause::default(),
                    note,
                })
                .into(),
                0,
            );
        }
        match &mut self.tenancy {
            Some((held, known)) if *known == pods && held.end == span.start => held.end = span.end,
            _ => {
                self.end_tenancy(report)?;
                self.tenancy = Some((span, pods));
            }
        }
        Ok(())
    }

    /// Pods that share a GPU hold equal parts of it.
    fn end_tenancy(&mut self, report: &mut Report) -> Result<(), Invalid> {
        let Some((span, pods)) = self.tenancy.take() else { return Ok(()) };
        let sharers = if self.description.device.partition.is_some() { 1 } else { pods.len() };
        for (index, (namespace, pod)) in pods.into_iter().enumerate() {
            let tenant = Tenant {
                gpu: self.description.gpu.clone(),
                share: format!("1/{sharers}").parse()?,
                namespace,
                pod,
            };
            // So that an import of a shorter range cannot cut it short.
            let revision = span.overlap(report.within).map_or(0, Span::length);
            report.change(Change { revision, ..Fact::Allocation(tenant.allocation(span, index)?).into() }, 0);
        }
        Ok(())
    }
}
