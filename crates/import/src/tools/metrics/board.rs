//! One GPU with its MIG instances: points go in, in any order, and samples, pods and Xids come out.

use std::collections::BTreeMap;

use gpuledger_core::accounts::id_part;
use gpuledger_core::facts::{Allocation, Cause, Caveat, CaveatKind, Fact, Incident, Target};
use gpuledger_core::{
    GpuId, HARDWARE_XIDS, HARMLESS_XIDS, Instant, Invalid, MINUTE, Millis, Share, Span, SpanSet, Steps, cut,
};
use rust_decimal::Decimal;

use super::device::{Device, LOOKBACK};
use super::labels::{Pod, Source};
use super::pieces::{Pieces, Slot};
use super::stream::{Point, Stream};
use super::{Context, Settings, Yield};
use crate::options::Measure;
use crate::values::INTERVALS_BRIDGED;

/// The exporter repeats its values until it next collects, every 30 s by default.
const FROZEN_MAX: Millis = 5 * MINUTE;
const CHANGES_KEPT: usize = 32;

#[derive(Debug, Clone)]
pub struct Board {
    id: GpuId,
    own: Device,
    instances: BTreeMap<GpuId, Device>,
    /// What the instances add to the GPU's utilization, until all of them have been heard from: share
    /// units × basis points, or `None` where one has no value.
    unsummed: Vec<(GpuId, Span, Option<i64>)>,
    /// The times at which any of its values changed, in order.
    changes: Vec<Instant>,
    /// When each Xid was last shown.
    xids: BTreeMap<u64, Instant>,
    /// When a series last showed it to be a part of an AMD GPU with a pod on it.
    unshared_pod: Option<Instant>,
}

impl Board {
    pub fn new(id: GpuId) -> Self {
        Self {
            id,
            own: Device::default(),
            instances: BTreeMap::new(),
            unsummed: Vec::new(),
            changes: Vec::new(),
            xids: BTreeMap::new(),
            unshared_pod: None,
        }
    }

    fn device(&mut self, id: &GpuId) -> &mut Device {
        if *id == self.id { &mut self.own } else { self.instances.entry(id.clone()).or_default() }
    }

    /// The device of `source`, if no point of it has been added.
    pub fn new_device<'s>(&self, source: &'s Source) -> Option<&'s GpuId> {
        let id = &source.device().gpu;
        let known = if *id == self.id { Some(&self.own) } else { self.instances.get(id) };
        known.is_none_or(|device| device.seen.is_none()).then_some(id)
    }

    /// Goes on from a device's stored samples, which end at `end`.
    pub fn resume(&mut self, id: &GpuId, end: Instant) {
        self.device(id).resume(end);
    }

    /// Goes on from a pod's open row on the device `id`, whose feed was last heard at `heard`.
    pub fn resume_pod(&mut self, id: &GpuId, row: &Allocation, heard: Instant) {
        let pod = Pod { namespace: row.account.clone(), name: row.workload.clone(), doubtful_in: None };
        self.device(id).tenancy.resume(pod, Span::new(row.span.start, heard.max(row.span.start + 1)));
    }

    pub fn add(&mut self, source: &Source, time: Instant, value: Option<Decimal>, settings: &Settings) {
        let mut point = Point::new(source, time, value, settings.reads_pods);
        if source.is_partition && source.pod.is_some() && settings.reads_pods {
            self.unshared_pod = Some(time);
        }
        match (&source.instance, source.measure) {
            (_, Measure::Info) => self.own.name_product(&source.board),
            (None, _) => self.own.add((source, &source.board), point),
            // An instance's rows repeat these for the board.
            (Some(_), Measure::Energy | Measure::Xid) => {
                point.pods.clear();
                self.own.add((source, &source.board), point);
            }
            (Some(instance), measure) => {
                // Under MIG it reads 0, whatever the instance does.
                point.value = point.value.filter(|_| measure != Measure::Utilization);
                if self.own.description_at(time).is_none() {
                    self.own.describe(&source.board, time);
                }
                self.device(&instance.gpu).add((source, instance), point);
            }
        }
    }

    /// Whether it has points that stand for no time, as a lone one does.
    pub(super) fn has_idle_points(&self) -> bool {
        [&self.own]
            .into_iter()
            .chain(self.instances.values())
            .any(|it| it.seen.is_some() && it.usual.is_none())
    }

    /// Of its latest point.
    pub fn latest(&self) -> Instant {
        let seen = [&self.own].into_iter().chain(self.instances.values()).filter_map(|device| device.seen);
        seen.map(|seen| seen.end).max().unwrap_or_default()
    }

    /// What follows from the points added since the last call. With `is_last`, its pods end where they were last seen.
    pub fn take(&mut self, context: &Context, is_last: bool, out: &mut Yield) -> Result<(), Invalid> {
        for device in [&mut self.own].into_iter().chain(self.instances.values_mut()) {
            for stream in device.streams.values_mut().filter(|stream| stream.is_fresh()) {
                stream.settle();
                self.changes.extend(changes_in(stream));
            }
            device.check_apart()?;
        }
        self.changes.sort_unstable();
        self.changes.dedup();
        let stale = self.stale_spans();
        let is_stale = |time: Instant| stale.encloses(Span::moment_before(time));

        let mut usual = self.own.usual;
        for (id, instance) in &mut self.instances {
            let mut pieces = instance.measure((context, usual), (is_stale, |_| false), out);
            let units = |end: Instant| {
                let partition = instance.description_at(end).and_then(|it| it.device.partition.as_ref());
                partition.map_or(0, |partition| partition.share.units())
            };
            let busy = pieces
                .of(Slot::Utilization)
                .iter()
                .map(|it| (id.clone(), it.span, Some(it.value * units(it.span.end))));
            self.unsummed.extend(busy);
            self.unsummed.extend(pieces.of(Slot::Seen).iter().map(|piece| (id.clone(), piece.span, None)));
            usual = instance.usual.or(usual);
            instance.finish(pieces, out);
        }
        let reach = INTERVALS_BRIDGED * usual.unwrap_or(0);
        let divided: SpanSet = self.unsummed.iter().map(|(_, span, _)| *span).collect();
        let last_divided = self.instances.values().filter_map(|it| it.seen).map(|seen| seen.end).max();
        let is_divided = |time: Instant| {
            divided.encloses(Span::moment_before(time))
                || (context.is_live && last_divided.is_some_and(|last| (0..=reach).contains(&(time - last))))
        };
        let mut pieces = self.own.measure((context, usual), (is_stale, is_divided), out);
        self.sum_instances(is_last || !context.is_live, &mut pieces);
        self.note_xids(context, out)?;
        self.own.finish(pieces, out);
        self.changes.drain(..self.changes.len().saturating_sub(CHANGES_KEPT));
        self.tell_of_pods(context, is_last, out);
        Ok(())
    }

    /// A powered GPU always draws energy, so values that stand still with that counter are old ones served again.
    fn stale_spans(&self) -> SpanSet {
        let ends = self.changes.iter().skip(1).map(|next| *next + -1).chain([self.latest()]);
        let unchanged = self.changes.iter().zip(ends).map(|(since, end)| Span::new(*since + FROZEN_MAX, end));
        unchanged.filter(|span| !span.is_empty() && self.own.has_energy_in(*span)).collect()
    }

    /// Each instance's activity × its share. There is no value while any of them has none.
    fn sum_instances(&mut self, is_complete: bool, pieces: &mut Pieces) {
        let latest = self.latest();
        let heard_until = |it: &Device| {
            Some(it.seen?.end).filter(|end| latest - *end <= INTERVALS_BRIDGED * it.usual.unwrap_or(LOOKBACK))
        };
        let frontier = self.instances.values().filter_map(heard_until).min().filter(|_| !is_complete);
        let ready = Span::open_ended(Instant::EPOCH, frontier);
        let (mut busy, mut seen, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        for (id, span, value) in &mut self.unsummed {
            let Some(part) = span.overlap(ready) else { continue };
            span.start = part.end;
            seen.push(part);
            match value {
                Some(value) => busy.push((part, *value)),
                None => unknown
                    .extend(self.instances.get(id).into_iter().flat_map(|it| it.without_utilization(part))),
            }
        }
        self.unsummed.retain(|(_, span, _)| !span.is_empty());
        let edges: Vec<Instant> =
            seen.iter().chain(&unknown).flat_map(|span| [span.start, span.end]).collect();
        let (busy, seen, unknown) =
            (Steps::from_iter(busy), SpanSet::from_iter(seen), SpanSet::from_iter(unknown));
        for span in cut(Span::ALWAYS, edges).into_iter().filter(|span| seen.encloses(*span)) {
            let whole = Share::WHOLE.units();
            self.own.give(Slot::Seen, span, 0, pieces);
            if !unknown.encloses(span) {
                self.own.give(Slot::Utilization, span, (busy.at(span.start) + whole / 2) / whole, pieces);
            }
        }
    }

    /// The gauge keeps the last Xid for ever, and has no series until the first. So one is an event only
    /// if a scrape before did not show it.
    fn note_xids(&mut self, context: &Context, out: &mut Yield) -> Result<(), Invalid> {
        let streams = self.own.streams.iter().filter(|((measure, _), _)| *measure == Measure::Xid);
        let fresh = streams.flat_map(|(_, stream)| &stream.points).filter(|point| point.is_fresh);
        let mut shown: Vec<(Instant, u64)> =
            fresh.filter_map(|it| Some((it.time, it.value?.cast_unsigned()))).collect();
        shown.sort_unstable();
        let first = [&self.own]
            .into_iter()
            .chain(self.instances.values())
            .filter_map(|it| it.seen)
            .map(|it| it.start)
            .min();
        let usual = self.own.usual.or(context.settings.interval).unwrap_or(LOOKBACK);
        for (time, xid) in shown.into_iter().filter(|(_, xid)| *xid != 0 && !HARMLESS_XIDS.contains(xid)) {
            let last_shown = self.xids.get(&xid).copied();
            self.xids.insert(xid, last_shown.map_or(time, |last| last.max(time)));
            let (gpu, span) = (&self.id, Span::new(time + -usual, time).clip(Span::ALWAYS));
            let is_first_scrape = first.is_none_or(|first| time - first < usual - usual / 10);
            let was_absent =
                self.own.seen_inside(Span::new(last_shown.unwrap_or_default(), span.start)) >= usual / 2;
            let is_hardware = HARDWARE_XIDS.contains(&xid);
            let (key, remedy) = (format!("{gpu}.{xid}"), "If the GPU was down, enter the incident.");
            if is_first_scrape && last_shown.is_none() && is_hardware {
                let message = format!(
                    "{gpu} showed Xid {xid} when it was first read, at {time}, which may be long after it. {remedy}"
                );
                out.facts.push(Fact::Caveat(Caveat::new(
                    CaveatKind::LeftOut,
                    "undated_xid",
                    &key,
                    span,
                    message,
                )));
            } else if is_first_scrape || !was_absent {
                continue;
            } else if is_hardware {
                out.facts.push(Fact::Incident(Incident {
                    id: Some(format!("xid.{}.{}", id_part(gpu.as_str()), time.millis()).parse()?),
                    target: Target::Gpu(gpu.clone()),
                    span,
                    cause: Cause::default(),
                    note: format!("dcgm-exporter reported Xid {xid}."),
                }));
            } else {
                let message =
                    format!("{gpu} reported Xid {xid} at {time}, which opens no incident. {remedy}");
                out.facts.push(Fact::Caveat(Caveat::daily(
                    CaveatKind::LeftOut,
                    "unlisted_xid",
                    &key,
                    time,
                    message,
                )));
            }
        }
        Ok(())
    }

    fn tell_of_pods(&mut self, context: &Context, is_last: bool, out: &mut Yield) {
        let latest = self.latest();
        for (id, device) in [(&self.id, &mut self.own)].into_iter().chain(&mut self.instances) {
            let overdue = if is_last {
                Instant::NEVER
            } else {
                latest + -INTERVALS_BRIDGED * device.usual.unwrap_or(LOOKBACK)
            };
            device.tenancy.end_those_gone(overdue);
            if context.is_live {
                device.tenancy.announce();
            }
            out.sightings.extend(device.tenancy.take(id, |pod| context.exporters.has(pod)));
        }
        if let Some(time) = self.unshared_pod.take() {
            let message = format!(
                "{} is a partition of a GPU, whose share its labels do not give, so its pods are not billed. Add their allocations.",
                self.id
            );
            let caveat = Caveat::daily(CaveatKind::LeftOut, "unplaced_pod", self.id.as_str(), time, message);
            out.facts.push(Fact::Caveat(caveat));
        }
    }
}

/// The times of the fresh points whose value is not that of the point before.
fn changes_in(stream: &Stream) -> impl Iterator<Item = Instant> {
    let before = [None].into_iter().chain(stream.points.iter().map(|point| Some(point.value)));
    let changed = stream
        .points
        .iter()
        .zip(before)
        .filter(|(point, before)| point.is_fresh && Some(point.value) != *before);
    changed.map(|(point, _)| point.time)
}
