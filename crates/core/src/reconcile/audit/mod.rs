//! Why reserved, billed and active hours differ, and what else an auditor would ask about.

mod discrepancy;
mod fleet;
mod gap;
mod guesses;
mod kinds;
mod loose_ends;
mod pods;
mod records;
mod unallocated;

pub use discrepancy::{Discrepancies, Discrepancy, printed};
pub use gap::HoursGap;
pub use kinds::DiscrepancyKind;
use rust_decimal::Decimal;

use super::{Granularity, Reconciler, Result};
use crate::exact::Exact;
use crate::facts::Contract;
use crate::{GpuId, Instant, Millis, NodeId, Period, Span, SpanSet, Zone, exact};

/// More than any month has.
const HOURS_MAX: usize = 1000;

/// A figure is reported at or above its threshold, if it is above zero.
#[derive(Debug, Clone, Copy)]
pub struct Thresholds {
    pub min_hours: Decimal,
    pub unallocated_percent: Decimal,
    pub idle_percent: Decimal,
    pub unobserved_percent: Decimal,
    pub active_percent: Decimal,
    pub concession_percent: Decimal,
    pub skew_seconds: Decimal,
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub period: Period,
    /// For what belongs to no contract.
    pub zone: Zone,
    pub only: Option<&'a Contract>,
    pub thresholds: Thresholds,
    /// When a node's clock was found to be off, and by how much.
    pub skews: Vec<(NodeId, Instant, Millis)>,
}

pub fn reaches(figure: &Exact, threshold: &Exact) -> bool {
    *figure > exact::zero() && figure >= threshold
}

impl Thresholds {
    fn counts(&self, hours: &Exact) -> bool {
        reaches(hours, &exact::from_decimal(self.min_hours))
    }

    fn counts_as_part(&self, hours: &Exact, percent: Decimal, whole: &Exact) -> bool {
        self.counts(hours) && reaches(hours, &(exact::percent(percent) * whole))
    }
}

/// The time with samples in the clock hours that were active.
#[derive(Default)]
struct Busy {
    span: Option<Span>,
    /// In order of time.
    parts: Vec<(Span, Millis)>,
}

impl Busy {
    fn length(&self) -> Millis {
        self.parts.iter().map(|(_, length)| length).sum()
    }
}

impl<'a> Reconciler<'a> {
    /// From the ledger as it stands, whether or not the period is closed.
    pub fn audit(&self, scope: &Scope<'a>) -> Result<(Discrepancies, Vec<HoursGap>)> {
        let (mut found, mut gaps, mut reserved) = (Discrepancies::default(), Vec::new(), Default::default());
        for contract in self.book.billed_contracts() {
            let account = self.account(contract)?;
            self.add_reservations(&account, scope, &mut reserved);
            if scope.only.is_some_and(|only| only.id != contract.id) {
                continue;
            }
            self.audit_corrections(&account, scope.period, &mut found)?;
            for bill in self.bills(&account, scope.period, scope.period)? {
                gaps.push(self.audit_gap(&account, &bill, scope, &mut found)?);
                records::audit_bill(&account, &bill, scope, &mut found);
            }
        }
        self.add_loose_ends(scope, &mut found)?;
        self.audit_fleet(scope, reserved, &mut found)?;
        Ok((found, gaps))
    }

    /// Hour by hour, since a mean over a month would hide a day of use.
    fn busy(&self, gpu: &GpuId, within: &SpanSet, scope: &Scope) -> Result<Busy> {
        if within.is_empty() {
            return Ok(Busy::default());
        }
        // Most such time is quiet throughout, which the totals show without reading the samples.
        if self
            .telemetry
            .totals(gpu, &Vec::from_iter(within.iter()))?
            .iter()
            .all(|it| it.utilization.sum == 0)
        {
            return Ok(Busy::default());
        }
        let spans: Vec<Span> =
            within.iter().flat_map(|span| Granularity::Hour.buckets(span, &scope.zone, HOURS_MAX)).collect();
        // In whole numbers, since a close asks this of millions of hours.
        let floor = scope.thresholds.active_percent;
        let reaches_floor = |sum: i128, covered: Millis| {
            let least = (i128::from(covered) * 100).saturating_mul(floor.mantissa());
            sum > 0 && sum.saturating_mul(10_i128.pow(floor.scale())) >= least
        };
        let mut busy = Busy::default();
        for (span, totals) in spans.iter().zip(self.telemetry.totals(gpu, &spans)?) {
            let (sum, covered) = (totals.utilization.sum, totals.utilization.covered);
            if covered > 0 && reaches_floor(sum, covered) {
                busy.span = Some(busy.span.map_or(*span, |known| known.hull(*span)));
                busy.parts.push((*span, covered));
            }
        }
        Ok(busy)
    }
}
