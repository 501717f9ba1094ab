//! Hours by the clock hour or the day, for a contract, a node or a GPU.

use super::activity::{Activity, Slice};
use super::figures::Hours;
use super::fleet::available_spans;
use super::{Reconciler, Result};
use crate::exact::Exact;
use crate::facts::keyword::keyword_enum;
use crate::facts::{Contract, Target};
use crate::spans::{cut, spread};
use crate::{GpuTime, Share, Span, Zone};

keyword_enum! {
    Granularity, "a granularity" {
        Hour = "hour",
        Day = "day",
    }
}

#[derive(Debug, Clone, Copy)]
pub enum UsageScope<'a> {
    Contract(&'a Contract),
    /// Counted as the fleet is: all time in service, allocated or not.
    Hardware(&'a Target),
}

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
        let next = |at: &crate::Instant| match self {
            _ if *at >= span.end => None,
            Self::Hour => Some(zone.end_of_hour(*at).min(span.end)),
            Self::Day => Some(zone.end_of_day(*at).min(span.end)),
        };
        let edges: Vec<_> = std::iter::successors(Some(span.start), next).take(count_max + 1).collect();
        cut(Span::new(span.start, edges.last().copied().unwrap_or(span.start)), edges)
    }
}

impl<'a> Reconciler<'a> {
    /// Whether the inventory or telemetry has ever described `target`.
    pub fn knows(&self, target: &Target) -> Result<bool> {
        Ok(!self.inventory.stays(target)?.is_empty())
    }

    /// One entry for each of the sorted, disjoint `buckets`.
    pub fn usage(&self, scope: UsageScope<'a>, buckets: &[Span]) -> Result<Vec<Usage>> {
        let Some(whole) = buckets.iter().copied().reduce(Span::hull) else { return Ok(Vec::new()) };
        let mut hours = vec![Hours::default(); buckets.len()];
        let mut activity = vec![Activity::default(); buckets.len()];
        match scope {
            UsageScope::Contract(contract) => {
                let account = self.account(contract)?;
                for period in contract.period_at(whole.start).through(contract.period_at(whole.end + -1)) {
                    for charges in self.charges(&account, period) {
                        for (bucket, span) in spread(charges.window, buckets) {
                            hours[bucket] += &charges.hours_in(span);
                        }
                    }
                }
                self.observe_account(&account, buckets, |bucket, _| bucket, &mut activity)?;
            }
            UsageScope::Hardware(target) => {
                self.observe_hardware(target, whole.clip(self.past()), buckets, &mut hours, &mut activity)?;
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

    fn observe_hardware(
        &self,
        target: &Target,
        window: Span,
        buckets: &[Span],
        hours: &mut [Hours],
        activity: &mut [Activity],
    ) -> Result<()> {
        let mut allocated = vec![GpuTime::ZERO; buckets.len()];
        for stay in self.inventory.stays(target)?.iter() {
            let in_use = self.use_of(&stay.gpu, stay.service.clip(window))?;
            for (bucket, span) in spread(window, buckets) {
                allocated[bucket] += in_use.time_in(span);
            }
            let troubles = self.inventory.troubles(&stay.gpu)?;
            let slices: Vec<Slice> = (available_spans(stay, &troubles, window).into_iter())
                .flat_map(|span| spread(span, buckets))
                .map(|(slot, span)| Slice { span, share_units: Share::WHOLE.units(), slot })
                .collect();
            self.observe((&stay.gpu, None), &troubles, &slices, activity)?;
        }
        for (hours, allocated) in hours.iter_mut().zip(allocated) {
            hours.allocated = allocated.hours();
        }
        Ok(())
    }
}
