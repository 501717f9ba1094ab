//! Why reserved, billed and active hours differ, and what else an auditor would ask about.

mod discrepancy;
mod fleet;
mod gap;
mod guesses;
mod invoices;
mod kinds;
mod loose_ends;
mod pods;
mod records;
mod unallocated;

use rust_decimal::Decimal;

use super::bill::bills_of;
use super::context::{Context, Result};
use super::holdings::holdings_of;
use super::views::Granularity;
use crate::facts::Contract;
use crate::values::exact::{self, Exact};
use crate::values::{GpuId, Instant, Millis, NodeId, Period, Span, SpanSet, Zone};

use fleet::{add_reservations, audit_fleet};
use gap::audit_gap;
use loose_ends::add_loose_ends;
use records::audit_corrections;

pub use discrepancy::{Discrepancies, Discrepancy, printed};
pub use gap::HoursGap;
pub use invoices::{InvoiceFigures, InvoiceLine, Invoices, Stated, Tolerance};
pub use kinds::DiscrepancyKind;
pub(crate) use loose_ends::{find_loose_ends, late_loose_ends};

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
struct BusyTime {
    span: Option<Span>,
    /// In order of time.
    parts: Vec<(Span, Millis)>,
}

impl BusyTime {
    fn length(&self) -> Millis {
        self.parts.iter().map(|(_, length)| length).sum()
    }
}

/// From the ledger as it stands, whether or not the period is closed.
pub(crate) fn audit_period<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
) -> Result<(Discrepancies, Vec<HoursGap>)> {
    let (mut found, mut gaps, mut reserved) = (Discrepancies::default(), Vec::new(), Default::default());
    for contract in context.book.billed_contracts() {
        let holdings = holdings_of(context, contract)?;
        add_reservations(context, &holdings, scope, &mut reserved);
        if scope.only.is_some_and(|only| only.id != contract.id) {
            continue;
        }
        audit_corrections(context, &holdings, scope.period, &mut found)?;
        for bill in bills_of(context, &holdings, scope.period, scope.period)? {
            gaps.push(audit_gap(context, &holdings, &bill, scope, &mut found)?);
            records::audit_bill(&holdings, &bill, scope, &mut found);
        }
    }
    add_loose_ends(context, scope, &mut found)?;
    audit_fleet(context, scope, reserved, &mut found)?;
    Ok((found, gaps))
}

/// Hour by hour, since a mean over a month would hide a day of use.
fn busy_time(context: &Context, gpu: &GpuId, within: &SpanSet, scope: &Scope) -> Result<BusyTime> {
    if within.is_empty() {
        return Ok(BusyTime::default());
    }
    // Most such time is quiet throughout, which the totals show without reading the samples.
    if context.telemetry.totals(gpu, &Vec::from_iter(within.iter()))?.iter().all(|it| it.utilization.sum == 0)
    {
        return Ok(BusyTime::default());
    }
    let spans: Vec<Span> =
        within.iter().flat_map(|span| Granularity::Hour.buckets(span, &scope.zone, HOURS_MAX)).collect();
    // In whole numbers, since a close asks this of millions of hours.
    let floor = scope.thresholds.active_percent;
    let reaches_floor = |sum: i128, covered: Millis| {
        let least = (i128::from(covered) * 100).saturating_mul(floor.mantissa());
        sum > 0 && sum.saturating_mul(10_i128.pow(floor.scale())) >= least
    };
    let mut busy = BusyTime::default();
    for (span, totals) in spans.iter().zip(context.telemetry.totals(gpu, &spans)?) {
        let (sum, covered) = (totals.utilization.sum, totals.utilization.covered);
        if covered > 0 && reaches_floor(sum, covered) {
            busy.span = Some(busy.span.map_or(*span, |known| known.hull(*span)));
            busy.parts.push((*span, covered));
        }
    }
    Ok(busy)
}
