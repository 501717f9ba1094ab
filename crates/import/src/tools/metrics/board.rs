//! One GPU with its MIG instances: points go in, in any order, and samples, pods and Xids come out.

use std::collections::BTreeMap;

use gpuledger_core::facts::{Allocation, Caveat, CaveatKind, Fact};
use gpuledger_core::{GpuId, Instant, Invalid, MINUTE, Millis, Share, Span, SpanSet, Steps, cut};
use rust_decimal::Decimal;

use super::device::{Device, LOOKBACK};
use super::found::Yield;
use super::labels::{Pod, Source};
use super::pieces::{Pieces, Slot};
use super::settings::{Context, Settings};
use super::stream::{Point, Stream};
use super::xids::Xids;
use crate::options::Measure;
use crate::values::INTERVALS_BRIDGED;

/// Values may stand still for this long without being stale, since the exporter repeats them until it next
/// collects, every 30 s by default.
const FROZEN_MAX: Millis = 5 * MINUTE;
const CHANGES_KEPT: usize = 32;

/// What one MIG instance adds to its GPU's utilization over a span.
#[derive(Debug, Clone)]
struct Contribution {
    instance: GpuId,
    span: Span,
    /// Share units × basis points. `None` only says that the instance was seen.
    busy: Option<i64>,
}

/// One GPU with its MIG instances, and the points of theirs that are still needed.
#[derive(Debug, Clone)]
pub struct Board {
    id: GpuId,
    /// The whole GPU.
    own: Device,
    instances: BTreeMap<GpuId, Device>,
    /// These wait until all of the instances have been heard from.
    unsummed: Vec<Contribution>,
    /// The times at which any of its values changed, in order.
    changes: Vec<Instant>,
    xids: Xids,
    /// When a series last showed a pod on a partition of an AMD GPU. Such a pod cannot be billed.
    partition_pod_time: Option<Instant>,
}

impl Board {
    pub fn new(id: GpuId) -> Self {
        Self {
            id,
            own: Device::default(),
            instances: BTreeMap::new(),
            unsummed: Vec::new(),
            changes: Vec::new(),
            xids: Xids::default(),
            partition_pod_time: None,
        }
    }

    /// The whole GPU, and then its instances.
    fn devices(&self) -> impl Iterator<Item = &Device> {
        [&self.own].into_iter().chain(self.instances.values())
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
            self.partition_pod_time = Some(time);
        }
        match (&source.instance, source.measure) {
            (_, Measure::Info) => self.own.name_product(&source.board),
            (None, _) => self.own.add(source, &source.board, point),
            // An instance's series repeat the whole GPU's energy and Xid.
            (Some(_), Measure::Energy | Measure::Xid) => {
                point.pods.clear();
                self.own.add(source, &source.board, point);
            }
            (Some(instance), measure) => {
                // Under MIG, utilization reads 0, whatever the instance does.
                point.value = point.value.filter(|_| measure != Measure::Utilization);
                if self.own.description_at(time).is_none() {
                    self.own.describe(&source.board, time);
                }
                self.device(&instance.gpu).add(source, instance, point);
            }
        }
    }

    /// Whether it has points that stand for no time, as a lone one does.
    pub(super) fn has_lone_points(&self) -> bool {
        self.devices().any(|device| device.seen.is_some() && device.usual.is_none())
    }

    /// The time of the latest point.
    pub fn latest(&self) -> Instant {
        let seen = self.devices().filter_map(|device| device.seen);
        seen.map(|seen| seen.end).max().unwrap_or_default()
    }

    /// Adds to `out` what follows from the points added since the last call. With `is_last`, the pods end
    /// where they were last seen.
    pub fn take(&mut self, context: &Context, is_last: bool, out: &mut Yield) -> Result<(), Invalid> {
        self.settle()?;
        let stale = self.stale_spans();
        let is_stale = |time: Instant| stale.encloses(Span::moment_before(time));
        let usual = self.take_instances(context, is_stale, out);

        // While the GPU is divided into instances, its utilization is their sum and not its own series.
        let reach = INTERVALS_BRIDGED * usual.unwrap_or(0);
        let divided: SpanSet = self.unsummed.iter().map(|contribution| contribution.span).collect();
        let last_divided =
            self.instances.values().filter_map(|instance| instance.seen).map(|seen| seen.end).max();
        let is_divided = |time: Instant| {
            divided.encloses(Span::moment_before(time))
                || (context.is_live && last_divided.is_some_and(|last| (0..=reach).contains(&(time - last))))
        };
        let mut pieces = self.own.measure(context, usual, is_stale, is_divided, out);
        self.sum_instances(is_last || !context.is_live, &mut pieces);

        let first_point = self.devices().filter_map(|device| device.seen).map(|seen| seen.start).min();
        self.xids.report(&self.id, &self.own, first_point, context, out)?;
        self.own.finish(pieces, out);
        self.changes.drain(..self.changes.len().saturating_sub(CHANGES_KEPT));
        self.report_pods(context, is_last, out);
        Ok(())
    }

    /// Puts the fresh points in order, and records when their values changed.
    fn settle(&mut self) -> Result<(), Invalid> {
        for device in [&mut self.own].into_iter().chain(self.instances.values_mut()) {
            for stream in device.streams.values_mut().filter(|stream| stream.is_fresh()) {
                stream.settle();
                self.changes.extend(changes_in(stream));
            }
            device.check_apart()?;
        }
        self.changes.sort_unstable();
        self.changes.dedup();
        Ok(())
    }

    /// Gives out the instances' samples, and keeps what each adds to the GPU. Returns the usual interval
    /// between points: that of the last instance that has one, or else the GPU's own.
    fn take_instances(
        &mut self,
        context: &Context,
        is_stale: impl Fn(Instant) -> bool,
        out: &mut Yield,
    ) -> Option<Millis> {
        let mut usual = self.own.usual;
        for (id, instance) in &mut self.instances {
            let mut pieces = instance.measure(context, usual, &is_stale, |_| false, out);
            for piece in pieces.of(Slot::Utilization).iter() {
                let description = instance.description_at(piece.span.end);
                let partition = description.and_then(|series| series.device.partition.as_ref());
                let busy = Some(piece.value * partition.map_or(0, |partition| partition.share.units()));
                self.unsummed.push(Contribution { instance: id.clone(), span: piece.span, busy });
            }
            for piece in pieces.of(Slot::Seen).iter() {
                self.unsummed.push(Contribution { instance: id.clone(), span: piece.span, busy: None });
            }
            usual = instance.usual.or(usual);
            instance.finish(pieces, out);
        }
        usual
    }

    /// A powered GPU always draws energy, so values that stand still with that counter are old ones served again.
    fn stale_spans(&self) -> SpanSet {
        let ends = self.changes.iter().skip(1).map(|next| *next + -1).chain([self.latest()]);
        let unchanged = self.changes.iter().zip(ends).map(|(since, end)| Span::new(*since + FROZEN_MAX, end));
        unchanged.filter(|span| !span.is_empty() && self.own.has_energy_in(*span)).collect()
    }

    /// Gives the GPU a utilization that is the sum of each instance's activity × its share. There is no value
    /// while any of them has none. Unless `is_complete`, it stops where a recently heard instance has yet to
    /// report.
    fn sum_instances(&mut self, is_complete: bool, pieces: &mut Pieces) {
        let latest = self.latest();
        let heard_until = |instance: &Device| {
            let end = instance.seen?.end;
            (latest - end <= INTERVALS_BRIDGED * instance.usual.unwrap_or(LOOKBACK)).then_some(end)
        };
        let frontier = if is_complete { None } else { self.instances.values().filter_map(heard_until).min() };
        let ready = Span::open_ended(Instant::EPOCH, frontier);

        let mut busy = Vec::new();
        let mut seen = Vec::new();
        let mut unknown = Vec::new();
        for contribution in &mut self.unsummed {
            let Some(part) = contribution.span.overlap(ready) else { continue };
            contribution.span.start = part.end;
            seen.push(part);
            if let Some(value) = contribution.busy {
                busy.push((part, value));
            } else if let Some(instance) = self.instances.get(&contribution.instance) {
                unknown.extend(instance.without_utilization(part));
            }
        }
        self.unsummed.retain(|contribution| !contribution.span.is_empty());

        let edges: Vec<Instant> =
            seen.iter().chain(&unknown).flat_map(|span| [span.start, span.end]).collect();
        let busy = Steps::from_iter(busy);
        let seen = SpanSet::from_iter(seen);
        let unknown = SpanSet::from_iter(unknown);
        for span in cut(Span::ALWAYS, edges).into_iter().filter(|span| seen.encloses(*span)) {
            let whole = Share::WHOLE.units();
            self.own.give(Slot::Seen, span, 0, pieces);
            if !unknown.encloses(span) {
                self.own.give(Slot::Utilization, span, (busy.at(span.start) + whole / 2) / whole, pieces);
            }
        }
    }

    fn report_pods(&mut self, context: &Context, is_last: bool, out: &mut Yield) {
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
        if let Some(time) = self.partition_pod_time.take() {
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
