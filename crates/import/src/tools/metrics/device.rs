//! One GPU or MIG instance: gives each instant of it to the first point, of any scraper, that stands for it.

use std::collections::BTreeMap;

use gpuledger_core::{HOUR, Instant, Invalid, KILOWATTS_MAX, MINUTE, Millis, Series, Span, quote};

use super::coverage::Coverage;
use super::found::{Note, Yield};
use super::labels::Source;
use super::pieces::{Piece, Pieces, SLOT_COUNT, Slot};
use super::settings::Context;
use super::stream::{Point, Stream};
use super::tenancy::Tenancy;
use crate::options::Measure;
use crate::tables::SERIES_SAMPLES_MAX;
use crate::values::{Cover, INTERVALS_BRIDGED};

/// How far Prometheus looks back for a point. In a live feed, a longer gap is an interval only once it has
/// recurred.
pub(super) const LOOKBACK: Millis = 5 * MINUTE;
const DESCRIPTIONS_KEPT: usize = 8;

/// 50%, in basis points. A utilization from here up contradicts an engine that is idle.
const BUSY_FROM: i64 = 5000;

/// Names one of a device's streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StreamKey {
    pub(super) measure: Measure,
    scraper: u64,
}

/// A point, given by its stream and its index there, with the time that it stands for.
struct Claim {
    key: StreamKey,
    index: usize,
    cover: Cover,
}

/// The one usual interval with which `cover` ends.
fn last_interval(cover: Cover) -> Span {
    Span::new(cover.span.end + -cover.usual, cover.span.end)
}

#[derive(Debug, Clone, Default)]
pub(super) struct Device {
    pub(super) streams: BTreeMap<StreamKey, Stream>,
    /// The device's node, product and partition, as series with no samples. Each is in force from its time
    /// on, and the first before that too.
    descriptions: Vec<(Instant, Series)>,
    /// The time that has been given out in each [`Slot`].
    covered: [Coverage; SLOT_COUNT],
    pub(super) tenancy: Tenancy,
    /// The times of its first point and its latest.
    pub(super) seen: Option<Span>,
    /// The usual interval between its latest points.
    pub(super) usual: Option<Millis>,
}

impl Device {
    /// Goes on from stored samples that end at `end`.
    pub(super) fn resume(&mut self, end: Instant) {
        for covered in &mut self.covered {
            covered.claim(Span::moment_before(end));
        }
    }

    pub(super) fn describe(&mut self, description: &Series, time: Instant) {
        let place = self.descriptions.partition_point(|(since, _)| *since <= time);
        let differs = self.descriptions[..place].last().is_none_or(|(_, known)| known != description);
        // An instance may have had another profile in between, in a series that is yet to be read.
        if differs || description.device.partition.is_some() {
            self.descriptions.insert(place, (time, description.clone()));
        }
    }

    /// The product's name may come in a series of its own, and then holds for all time.
    pub(super) fn name_product(&mut self, info: &Series) {
        if self.descriptions.is_empty() {
            self.describe(info, Instant::EPOCH);
        }
        for (_, known) in &mut self.descriptions {
            known.device.product_name = known.device.product_name.take().or(info.device.product_name.clone());
        }
    }

    pub(super) fn add(&mut self, source: &Source, description: &Series, point: Point) {
        let moment = Span::new(point.time, point.time);
        self.seen = Some(self.seen.map_or(moment, |seen| seen.hull(moment)));
        let stream =
            self.streams.entry(StreamKey { measure: source.measure, scraper: source.scraper }).or_default();

        // Only a series that begins describes the device again. Otherwise two scrapers that disagree
        // would take turns.
        let begins = stream.points.first().is_none_or(|first| point.time < first.time)
            || stream.points.last().is_some_and(|last| point.time - last.time > LOOKBACK)
            || matches!(&stream.points[..], [.., before, last]
                if before.time < last.time && point.time - last.time > 2 * (last.time - before.time));

        let time = point.time;
        stream.marks.clone_from(&source.marks);
        stream.points.push(point);
        if begins {
            let mut description = description.clone();
            let known = self.descriptions.last().and_then(|(_, known)| known.device.product_name.clone());
            description.device.product_name = description.device.product_name.or(known);
            self.describe(&description, time);
        }
    }

    /// Refuses two series with no UUID that run side by side and differ in more than their scraper, since
    /// they may be two GPUs.
    pub(super) fn check_apart(&self) -> Result<(), Invalid> {
        let ranges = self.streams.iter().filter_map(|(key, stream)| {
            Some((key.measure, stream.points.first()?.time, stream.latest(), stream.marks.as_ref()?))
        });
        let mut ranges: Vec<_> = ranges.collect();
        ranges.sort();
        for pair in ranges.windows(2) {
            let [(measure, _, end, marks), (next_measure, start, _, next_marks)] = pair else { continue };
            let mut names = marks.keys().chain(next_marks.keys());
            if measure == next_measure
                && start <= end
                && let Some(name) = names.find(|name| marks.get(*name) != next_marks.get(*name))
                && let Some((_, known)) = self.descriptions.first()
            {
                let problem = format!(
                    "two series are both {} at {start}, and differ in the label {}",
                    known.gpu,
                    quote(name)
                );
                let remedy = "keep the UUID label; or, with --metrics-table, list that label under node or, if they are one GPU, under scraper";
                return Err(Invalid::new(problem, remedy));
            }
        }
        Ok(())
    }

    /// The claims of the fresh points and of those near them, in order of time and, at one time, utilization
    /// before the engine's activity. Also updates the usual interval.
    fn claims(&mut self, context: &Context, usual_nearby: Option<Millis>) -> Vec<Claim> {
        let mut claims = Vec::new();
        // The points whose own stream does not show a usual interval.
        let mut unjudged = Vec::new();
        for (key, stream) in &self.streams {
            if key.measure == Measure::Xid || !stream.is_fresh() {
                continue;
            }
            for (index, cover) in stream.covers(context.settings.interval) {
                match cover.filter(|cover| cover.is_sure || cover.usual <= LOOKBACK || !context.is_live) {
                    Some(cover) if context.is_live && stream.awaits_late_points(index, cover) => {
                        let cover = Cover { span: last_interval(cover), is_bridged: false, ..cover };
                        claims.push(Claim { key: *key, index, cover });
                    }
                    Some(cover) => claims.push(Claim { key: *key, index, cover }),
                    None => unjudged.push((*key, index, stream.points[index].time)),
                }
            }
        }

        let latest = claims.iter().map(|claim| claim.cover.span.end).max();
        let at_latest = claims.iter().filter(|claim| Some(claim.cover.span.end) == latest);
        self.usual = at_latest.map(|claim| claim.cover.usual).max().or(self.usual).or(usual_nearby);

        for (key, index, time) in unjudged {
            // A live point is stored at once, if only as a moment, and reaches further back once the next has come.
            let stored =
                self.covered[Slot::Seen as usize].end_before(time + -1).filter(|end| time - *end <= LOOKBACK);
            let provisional = context.is_live.then(|| stored.map_or(1, |end| time - end));
            let Some(length) = self.usual.or(provisional) else { continue };
            let span = Span::new(time + -length, time).clip(Span::ALWAYS);
            let cover =
                Cover { span, usual: self.usual.unwrap_or(length), is_bridged: false, is_sure: false };
            claims.push(Claim { key, index, cover });
        }
        claims.sort_by_key(|claim| (claim.cover.span.end, claim.key.measure));
        claims
    }

    /// Gives `value` to the parts of `span` that have no value in `slot` yet.
    pub(super) fn give(&mut self, slot: Slot, span: Span, value: i64, pieces: &mut Pieces) {
        let free = self.covered[slot as usize].claim(span);
        pieces.of(slot).extend(free.into_iter().map(|part| Piece { span: part, value, whole: span }));
    }

    /// The latest time up to `time` at which any scraper got a value of `measure`.
    fn last_valid(&self, measure: Measure, time: Instant) -> Option<Instant> {
        let first = StreamKey { measure, scraper: u64::MIN };
        let last = StreamKey { measure, scraper: u64::MAX };
        let streams = self.streams.range(first..=last);
        streams.filter_map(|(_, stream)| stream.last_valid(time)).max()
    }

    pub(super) fn has_energy_in(&self, span: Span) -> bool {
        self.last_valid(Measure::Energy, span.end).is_some_and(|time| time > span.start)
    }

    pub(super) fn seen_inside(&self, span: Span) -> Millis {
        self.covered[Slot::Seen as usize].length_inside(span)
    }

    pub(super) fn without_utilization(&self, span: Span) -> Vec<Span> {
        self.covered[Slot::Utilization as usize].free(span)
    }

    /// Gives out the time that the fresh points stand for. Values at a time that `is_stale` are not used, nor
    /// is the device's own utilization while it `is_divided`.
    pub(super) fn measure(
        &mut self,
        context: &Context,
        usual_nearby: Option<Millis>,
        is_stale: impl Fn(Instant) -> bool,
        is_divided: impl Fn(Instant) -> bool,
        out: &mut Yield,
    ) -> Pieces {
        let mut pieces = Pieces::default();
        let mut blanks = Vec::new();
        for Claim { key, index, cover } in self.claims(context, usual_nearby) {
            let points = &self.streams[&key].points;
            let Point { time, value, mut pods, .. } = points[index].clone();
            let previous = points[..index].last();
            let value_before = previous.filter(|_| cover.is_bridged).and_then(|point| point.value);
            let seen = &self.covered[Slot::Seen as usize];
            let span = if cover.is_bridged { cover.span } else { seen.snapped(cover.span, cover.usual) };

            let earlier_pods = previous.map_or(&[][..], |point| &point.pods);
            pods.retain(|pod| !context.exporters.has(pod));
            for pod in &pods {
                // Points that are still on their way may show that the pod was not there yet.
                let is_new = context.is_live && cover.skips_a_point() && !earlier_pods.contains(pod);
                let start = if is_new { last_interval(cover).start } else { span.start };
                self.tenancy.see(pod, &pods, Span::new(start, time), cover.usual);
            }
            self.give(Slot::Seen, span, 0, &mut pieces);
            if is_stale(time) {
                out.notes.insert(Note::Stale);
                continue;
            }

            let (slot, value) = match (key.measure, value) {
                (Measure::Utilization | Measure::Engine, _) if is_divided(time) => continue,
                (Measure::Utilization, None) if self.has_recent(Measure::Engine, time, cover.usual) => {
                    continue;
                }
                (Measure::Utilization | Measure::Engine, None) => {
                    blanks.push(span);
                    continue;
                }
                (Measure::Engine, Some(value)) => {
                    let utilization = self.utilization_point(key.scraper, time);
                    if value == 0
                        && utilization.and_then(|point| point.value).is_some_and(|busy| busy >= BUSY_FROM)
                    {
                        out.notes.insert(Note::Contradicted);
                    }
                    // This scrape's utilization may still be on its way.
                    if context.is_live
                        && utilization.is_none()
                        && self.has_recent(Measure::Utilization, time, cover.usual)
                    {
                        continue;
                    }
                    (Slot::Utilization, value)
                }
                (Measure::Utilization, Some(value)) => (Slot::Utilization, value),
                (Measure::Sm, Some(value)) => (Slot::Sm, value),
                (Measure::Tensor, Some(value)) => (Slot::Tensor, value),
                (Measure::Memory, Some(value)) => (Slot::Memory, value),
                // A counter that falls has been reset.
                (Measure::Energy, Some(value)) => match value_before.map(|before| value - before) {
                    Some(used) if (0..=KILOWATTS_MAX * span.length()).contains(&used) => (Slot::Energy, used),
                    _ => continue,
                },
                _ => continue,
            };
            self.give(slot, span, value, &mut pieces);
        }
        self.give_blanks(blanks, &mut pieces);
        pieces
    }

    /// Whether any scraper got a value of `measure` within a few `usual` intervals up to `time`.
    fn has_recent(&self, measure: Measure, time: Instant, usual: Millis) -> bool {
        self.last_valid(measure, time).is_some_and(|then| time - then <= INTERVALS_BRIDGED * usual)
    }

    /// The point of utilization that `scraper` got at `time`.
    fn utilization_point(&self, scraper: u64, time: Instant) -> Option<&Point> {
        let points = &self.streams.get(&StreamKey { measure: Measure::Utilization, scraper })?.points;
        let index = points.binary_search_by_key(&time, |point| point.time).ok()?;
        Some(&points[index])
    }

    /// Marks as blank the parts of `spans` for which no point gave a utilization.
    fn give_blanks(&mut self, spans: Vec<Span>, pieces: &mut Pieces) {
        for span in spans {
            for part in self.without_utilization(span) {
                self.give(Slot::Blank, part, 0, pieces);
            }
        }
    }

    /// The description in force for a sample that ends at `end`.
    pub(super) fn description_at(&self, end: Instant) -> Option<&Series> {
        let place = self.descriptions.partition_point(|(since, _)| *since <= end);
        self.descriptions.get(place.saturating_sub(1)).map(|(_, description)| description)
    }

    /// Hands over its samples, and forgets all that later points do not need.
    pub(super) fn finish(&mut self, pieces: Pieces, out: &mut Yield) {
        let samples = pieces.into_samples();
        for alike in samples
            .chunk_by(|one, next| self.description_at(one.span.end) == self.description_at(next.span.end))
        {
            let Some(description) = self.description_at(alike[0].span.end) else { continue };
            let series = |samples: &[_]| Series { samples: samples.to_vec(), ..description.clone() };
            out.series.extend(alike.chunks(SERIES_SAMPLES_MAX).map(series));
        }

        let patience = HOUR.max(10 * self.usual.unwrap_or(HOUR));
        let oldest = self.seen.unwrap_or_default().end + -patience;
        self.streams.retain(|_, stream| stream.latest() >= oldest);
        for stream in self.streams.values_mut() {
            stream.trim();
        }
        for coverage in &mut self.covered {
            coverage.trim();
        }
        self.descriptions.drain(..self.descriptions.len().saturating_sub(DESCRIPTIONS_KEPT));
    }
}
