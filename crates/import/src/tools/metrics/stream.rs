//! The points that one scraper got of one measure of one device.

use std::sync::Arc;

use gpuledger_core::{Instant, Millis};
use rust_decimal::{Decimal, RoundingStrategy};

use super::labels::{Labels, Pod, Rank, Source};
use crate::options::{Measure, Unit};
use crate::values::{Cover, NEIGHBOURS, cover};

/// DCGM writes "no value" as numbers from here up, for its 64-bit fields. Those of 32 bits are
/// beyond any percentage or memory size too.
const BLANK_FROM: i64 = 140_737_488_355_328;
const BLANK_FROM_32_BITS: i64 = 0x7FFF_FFF0;
/// 100%, in basis points.
const FULL: i64 = 10_000;
/// This many points are enough to judge a late point, and to judge again those that it lands among.
const POINTS_KEPT: usize = 2 * NEIGHBOURS + 4;

/// Reads a point's value. `None` for NaN, a negative number and the like.
pub fn number(text: &str) -> Option<Decimal> {
    let plain =
        if text.contains(['e', 'E']) { format!("{:.9}", text.parse::<f64>().ok()?) } else { text.to_owned() };
    plain.parse().ok().filter(|value: &Decimal| !value.is_sign_negative() || value.is_zero())
}

/// `value` × `times` ÷ `per`, rounded to basis points, MiB, joules or an Xid. `None` for a blank marker or a
/// value out of range.
pub(super) fn converted(value: Decimal, measure: Measure, times: i64, per: i64) -> Option<i64> {
    let scaled = value.checked_mul(times.into())? / Decimal::from(per);
    let (rounding, limit) = match measure {
        Measure::Energy => (RoundingStrategy::ToZero, BLANK_FROM / 1000),
        Measure::Memory | Measure::Xid | Measure::Info => {
            (RoundingStrategy::MidpointAwayFromZero, BLANK_FROM_32_BITS)
        }
        _ => (RoundingStrategy::MidpointAwayFromZero, FULL + 1),
    };
    i64::try_from(scaled.round_dp_with_strategy(0, rounding)).ok().filter(|rounded| *rounded < limit)
}

/// What one value shows about a metric that may be either a ratio or a percentage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scale {
    Ratio,
    Percent,
    /// The value is exactly 1, so its neighbours have to tell.
    Either,
    /// The value fits both or neither, or the metric's unit is known.
    Untold,
}

#[derive(Debug, Clone)]
pub(super) struct Point {
    pub(super) time: Instant,
    pub(super) value: Option<i64>,
    pub(super) pods: Vec<Arc<Pod>>,
    rank: Rank,
    scale: Scale,
    /// Whether both the device and a pod's share of it have a point at this time.
    has_both: bool,
    /// Whether the point was added since samples were last taken.
    pub(super) is_fresh: bool,
}

impl Point {
    pub(super) fn new(source: &Source, time: Instant, value: Option<Decimal>, reads_pods: bool) -> Self {
        let scale = match value.filter(|_| source.unit == Unit::RatioOrPercent) {
            Some(value) if value == Decimal::ONE => Scale::Either,
            Some(value) if value >= Decimal::TWO && value <= Decimal::ONE_HUNDRED => Scale::Percent,
            Some(value) if !value.is_zero() && value < Decimal::TWO => Scale::Ratio,
            _ => Scale::Untold,
        };
        let (times, per) = match (source.unit, scale) {
            (Unit::Scaled(times, per), _) => (times, per),
            (Unit::RatioOrPercent, Scale::Percent) => (100, 1),
            (Unit::RatioOrPercent, _) => (FULL, 1),
        };
        Self {
            time,
            value: value.and_then(|value| converted(value, source.measure, times, per)),
            pods: Vec::from_iter(source.pod.clone().filter(|_| reads_pods && !source.is_partition)),
            rank: source.rank,
            scale,
            has_both: false,
            is_fresh: true,
        }
    }

    /// Takes in another series' point of the same time, as there is for each pod that shares a GPU.
    fn absorb(&mut self, other: &mut Self) {
        self.has_both |= (self.rank == Rank::OfShare) != (other.rank == Rank::OfShare);
        if (other.rank, other.value) > (self.rank, self.value) {
            self.rank = other.rank;
            self.value = other.value;
            self.scale = other.scale;
        }
        other.pods.retain(|pod| !self.pods.contains(pod));
        self.pods.append(&mut other.pods);
        self.is_fresh |= other.is_fresh;
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Stream {
    /// [`Self::settle`] puts these in order of time.
    pub(super) points: Vec<Point>,
    /// The [`Source::marks`] of the latest point.
    pub(super) marks: Option<Arc<Labels>>,
    /// Whether the values are percentages and not ratios, as the latest one that could tell showed.
    shows_percent: Option<bool>,
}

impl Stream {
    pub(super) fn is_fresh(&self) -> bool {
        self.points.iter().any(|point| point.is_fresh)
    }

    /// Leaves one point for each time, in order, each with its final value.
    pub(super) fn settle(&mut self) {
        self.points.sort_by_key(|point| point.time);
        self.points.dedup_by(|later, kept| {
            let is_same_time = later.time == kept.time;
            if is_same_time {
                kept.absorb(later);
            }
            is_same_time
        });

        let shows_percent = |point: &Point| match point.scale {
            Scale::Ratio | Scale::Percent => Some(point.scale == Scale::Percent),
            Scale::Either | Scale::Untold => None,
        };
        self.shows_percent = self.shows_percent.or_else(|| self.points.iter().find_map(shows_percent));
        let mut had_both = false;
        for point in &mut self.points {
            self.shows_percent = shows_percent(point).or(self.shows_percent);
            if point.scale == Scale::Either && self.shows_percent == Some(true) {
                point.value = Some(FULL / 100);
            }
            // The device's own value is still on its way.
            if had_both && point.rank == Rank::OfShare {
                point.value = None;
            }
            had_both = point.has_both;
        }
    }

    /// The index and cover of each point that is fresh, or near enough to a fresh one to be judged again.
    pub(super) fn covers(&self, given: Option<Millis>) -> Vec<(usize, Option<Cover>)> {
        let times: Vec<Instant> = self.points.iter().map(|point| point.time).collect();
        let is_near_fresh = |index: &usize| {
            let near =
                &self.points[index.saturating_sub(NEIGHBOURS + 1)..times.len().min(index + NEIGHBOURS + 1)];
            near.iter().any(|point| point.is_fresh)
        };
        (0..times.len()).filter(is_near_fresh).map(|index| (index, cover(&times, index, given))).collect()
    }

    /// Whether the value changed across missing points, which may yet come. The gap is bridged once more have passed.
    pub(super) fn awaits_late_points(&self, index: usize, cover: Cover) -> bool {
        let has_changed =
            index.checked_sub(1).is_some_and(|before| self.points[before].value != self.points[index].value);
        cover.skips_a_point() && has_changed && self.points.len() <= index + NEIGHBOURS
    }

    /// The time of its last point up to `time` that has a value.
    pub(super) fn last_valid(&self, time: Instant) -> Option<Instant> {
        let known = &self.points[..self.points.partition_point(|point| point.time <= time)];
        known.iter().rev().take(POINTS_KEPT).find(|point| point.value.is_some()).map(|point| point.time)
    }

    pub(super) fn latest(&self) -> Instant {
        self.points.last().map_or(Instant::EPOCH, |point| point.time)
    }

    /// Forgets all but the latest points, and marks those as no longer fresh.
    pub(super) fn trim(&mut self) {
        self.points.drain(..self.points.len().saturating_sub(POINTS_KEPT));
        self.points.shrink_to(2 * POINTS_KEPT);
        for point in &mut self.points {
            point.is_fresh = false;
        }
    }
}
