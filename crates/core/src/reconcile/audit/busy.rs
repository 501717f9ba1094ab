//! Finds the time in which a GPU was busy, by the audit's threshold of utilization.

use super::scope::Scope;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::views::Granularity;
use crate::values::{GpuId, Millis, Span, SpanSet};

/// More hours than any month has.
const HOURS_MAX: usize = 1000;

/// The sampled time in the clock hours whose mean utilization reached the threshold.
#[derive(Default)]
pub(super) struct BusyTime {
    /// From the start of the first part to the end of the last.
    pub(super) span: Option<Span>,
    /// Each busy hour or part of one, with the time that samples cover in it, in order of time.
    pub(super) parts: Vec<(Span, Millis)>,
}

impl BusyTime {
    pub(super) fn length(&self) -> Millis {
        self.parts.iter().map(|(_, length)| length).sum()
    }
}

/// Judges `within` hour by hour, since a mean over a month would hide a day of use.
pub(super) fn busy_time(context: &Context, gpu: &GpuId, within: &SpanSet, scope: &Scope) -> Result<BusyTime> {
    if within.is_empty() {
        return Ok(BusyTime::default());
    }
    // Most such time is quiet throughout, which the totals show without reading the samples.
    let overall = context.telemetry.totals(gpu, &Vec::from_iter(within.iter()))?;
    let not_quiet = within.iter().zip(overall).filter(|(_, totals)| totals.utilization.sum > 0);
    let spans: Vec<Span> =
        not_quiet.flat_map(|(span, _)| Granularity::Hour.buckets(span, &scope.zone, HOURS_MAX)).collect();
    if spans.is_empty() {
        return Ok(BusyTime::default());
    }

    // The comparison is in whole numbers, since a close makes it for millions of hours.
    let floor = scope.thresholds.active_percent;
    let reaches_floor = |sum: i128, covered: Millis| {
        let least = (i128::from(covered) * 100).saturating_mul(floor.mantissa());
        sum > 0 && sum.saturating_mul(10_i128.pow(floor.scale())) >= least
    };
    let mut busy = BusyTime::default();
    for (span, totals) in spans.iter().zip(context.telemetry.totals(gpu, &spans)?) {
        let sum = totals.utilization.sum;
        let covered = totals.utilization.covered;
        if covered > 0 && reaches_floor(sum, covered) {
            busy.span = Some(busy.span.map_or(*span, |known| known.hull(*span)));
            busy.parts.push((*span, covered));
        }
    }
    Ok(busy)
}
