//! Hours by the clock hour or the day, for a contract, a node or a GPU.

use crate::facts::{Contract, Target, keyword_enum};
use crate::figures::{Activity, Hours};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{
    Slice, available_spans, holdings_around, observe_contract, observe_slices, use_of,
};
use crate::reconcile::pricing::period_charges;
use crate::values::exact::Exact;
use crate::values::{GpuTime, Instant, Share, Span, Zone, cut, spread};

keyword_enum! {
    Granularity, "a granularity" {
        Hour = "hour",
        Day = "day",
    }
}

/// Whose hours are asked for.
#[derive(Debug, Clone, Copy)]
pub enum UsageScope<'a> {
    Contract(&'a Contract),
    /// Hardware is counted as the fleet is: all time in service, allocated or not.
    Hardware(&'a Target),
}

/// The hours of one bucket of time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Usage {
    pub span: Span,
    /// For hardware, nothing is reserved, billed or spare.
    pub hours: Hours,
    pub available: Exact,
}

impl Granularity {
    /// The first `count_max` clock hours or days of `span`.
    pub fn buckets(self, span: Span, zone: &Zone, count_max: usize) -> Vec<Span> {
        let next = |at: &Instant| match self {
            _ if *at >= span.end => None,
            Self::Hour => Some(zone.end_of_hour(*at).min(span.end)),
            Self::Day => Some(zone.end_of_day(*at).min(span.end)),
        };
        let edges: Vec<_> = std::iter::successors(Some(span.start), next).take(count_max + 1).collect();
        cut(Span::new(span.start, edges.last().copied().unwrap_or(span.start)), edges)
    }
}

/// Whether the inventory or telemetry has ever described `target`.
pub(crate) fn knows_target(context: &Context, target: &Target) -> Result<bool> {
    Ok(!context.inventory.stays(target)?.is_empty())
}

/// One entry for each of the sorted, disjoint `buckets`.
pub(crate) fn usage_by_bucket<'a>(
    context: &Context<'a>,
    scope: UsageScope<'a>,
    buckets: &[Span],
) -> Result<Vec<Usage>> {
    let Some(whole) = buckets.iter().copied().reduce(Span::hull) else { return Ok(Vec::new()) };
    let mut hours = vec![Hours::default(); buckets.len()];
    let mut activity = vec![Activity::default(); buckets.len()];
    match scope {
        UsageScope::Contract(contract) => {
            let holdings = holdings_around(context, contract, whole.start)?;
            for period in contract.period_at(whole.start).through(contract.period_at(whole.end + -1)) {
                for charges in period_charges(context, &holdings, period) {
                    for (bucket, span) in spread(charges.window, buckets) {
                        hours[bucket] += &charges.hours_in(span);
                    }
                }
            }
            observe_contract(context, &holdings, buckets, |bucket, _| bucket, &mut activity)?;
        }
        UsageScope::Hardware(target) => {
            let window = whole.clip(context.past());
            observe_hardware(context, target, window, buckets, &mut hours, &mut activity)?;
        }
    }

    let usage = |((span, mut hours), activity): ((&Span, Hours), Activity)| {
        hours.observe(&activity);
        let available = match scope {
            UsageScope::Contract(_) => hours.available(),
            UsageScope::Hardware(_) => {
                (activity.active + activity.idle + activity.down + activity.unobserved).hours()
            }
        };
        Usage { span: *span, hours, available }
    };
    Ok(buckets.iter().zip(hours).zip(activity).map(usage).collect())
}

/// Fills in each bucket's allocated hours and activity for the GPUs of `target`.
fn observe_hardware(
    context: &Context,
    target: &Target,
    window: Span,
    buckets: &[Span],
    hours: &mut [Hours],
    activity: &mut [Activity],
) -> Result<()> {
    let mut allocated = vec![GpuTime::ZERO; buckets.len()];
    for stay in context.inventory.stays(target)?.iter() {
        let in_use = use_of(context, &stay.gpu, stay.service.clip(window))?;
        for (bucket, span) in spread(window, buckets) {
            allocated[bucket] += in_use.time_in(span);
        }
        let incidents = context.inventory.incidents(&stay.gpu)?;
        let slices: Vec<Slice> = available_spans(stay, &incidents, window)
            .into_iter()
            .flat_map(|span| spread(span, buckets))
            .map(|(slot, span)| Slice { span, share_units: Share::WHOLE.units(), slot })
            .collect();
        observe_slices(context, (&stay.gpu, None), &incidents, &slices, activity)?;
    }
    for (hours, allocated) in hours.iter_mut().zip(allocated) {
        hours.allocated = allocated.hours();
    }
    Ok(())
}
