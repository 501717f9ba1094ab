//! Accounts for every hour between what a contract reserved and what was active.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::bridge::Bridge;
use super::busy::busy_time;
use super::discrepancy::{Discrepancies, Discrepancy, printed};
use super::kinds::DiscrepancyKind as Kind;
use super::scope::Scope;
use crate::derive::GpuIncident;
use crate::facts::{AllocationKind, FactName, Target};
use crate::figures::Activity;
use crate::reconcile::bill::{Bill, Line, LineKind};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, RowIndex, observe_gpu};
use crate::reconcile::pricing::Charges;
use crate::values::exact::{self, Exact};
use crate::values::{Amount, ContractId, GpuId, GpuTime, Span, SpanSet};

/// Where one contract's reserved hours went, if they were not active:
/// `reserved - active = in_findings + below_thresholds + credited_down - overage`.
#[derive(Debug, Clone)]
pub struct HoursGap {
    pub contract: ContractId,
    pub reserved: Exact,
    pub active: Exact,
    pub in_findings: Exact,
    pub below_thresholds: Exact,
    pub credited_down: Exact,
    /// The hours allocated above the reservation, including spot hours.
    pub overage: Exact,
    pub bridge: Bridge,
}

impl HoursGap {
    /// Adds `hours` to the reported or to the minor part of the gap. It returns `is_finding`, so that no hour
    /// is reported without being counted.
    fn count(&mut self, hours: &Exact, is_finding: bool) -> bool {
        if is_finding {
            self.in_findings += hours;
        } else {
            self.below_thresholds += hours;
        }
        is_finding
    }
}

/// One GPU as one model on one bill, either as spot or not.
struct Held<'h> {
    gpu: &'h GpuId,
    bill: &'h Bill<'h>,
    charges: &'h Charges<'h>,
    is_spot: bool,
    /// The average rate of an hour, at which discrepancies are valued.
    rate: &'h Exact,
    gpu_holdings: Vec<(&'h Holding, Activity)>,
    rows: &'h RowIndex<'h>,
    /// The GPU's incidents that count as down.
    incidents: Vec<GpuIncident<'h>>,
}

impl Held<'_> {
    fn sum(&self, part: fn(&Activity) -> GpuTime) -> Exact {
        self.gpu_holdings.iter().map(|(_, activity)| part(activity)).sum::<GpuTime>().hours()
    }

    fn span_of(&self, holding: &Holding) -> Span {
        holding.span.clip(self.bill.window)
    }

    fn down(&self) -> SpanSet {
        self.incidents.iter().map(|incident| incident.span).collect()
    }

    fn incidents_in(&self, span: Option<Span>) -> impl Iterator<Item = &FactName> {
        self.incidents
            .iter()
            .filter(move |incident| span.is_some_and(|span| span.overlaps(incident.span)))
            .map(|incident| incident.name)
    }

    /// Adds `hours` of this GPU, and their value, to the contract's discrepancy of this kind.
    fn note<'d>(&self, kind: Kind, hours: &Exact, found: &'d mut Discrepancies) -> &'d mut Discrepancy {
        let contract = self.bill.contract;
        let entry = found.note(kind, Some(&contract.id), self.charges.model);
        entry.gpu(self.gpu).hours(hours).worth((contract.currency, hours * self.rate))
    }

    /// The time that an SLA counted as down, and paid for.
    fn credited(&self) -> SpanSet {
        let is_paid = |line: &&Line| line.kind == LineKind::DowntimeCredit && line.amount != Amount::ZERO;
        let units = self.bill.lines.iter().filter(is_paid).flat_map(|line| &line.sla_units);
        let paid = units.filter(|unit| !self.is_spot && unit.credit > exact::zero());
        paid.filter_map(|unit| unit.out.get(self.gpu)).flat_map(|spans| spans.iter()).collect()
    }
}

pub(super) fn audit_gap(
    context: &Context,
    holdings: &Holdings,
    bill: &Bill,
    scope: &Scope,
    found: &mut Discrepancies,
) -> Result<HoursGap> {
    let mut gap = HoursGap {
        contract: bill.contract.id.clone(),
        reserved: exact::zero(),
        active: exact::zero(),
        in_findings: exact::zero(),
        below_thresholds: exact::zero(),
        credited_down: exact::zero(),
        overage: exact::zero(),
        bridge: Bridge::default(),
    };

    let mut rates = Vec::new();
    for charges in &bill.charges {
        audit_reservation(bill, charges, scope, &mut gap, found);
        rates.extend([false, true].map(|is_spot| (charges, is_spot, charges.average_rate(is_spot))));
    }

    let rows = &RowIndex::new(context, holdings, bill.window);
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let mut activities = vec![Activity::default(); gpu_holdings.len()];
        observe_gpu(context, (gpu, gpu_holdings), &[bill.window], |_, index| index, &mut activities)?;
        for &(charges, is_spot, ref rate) in &rates {
            let kind = if is_spot { AllocationKind::Spot } else { AllocationKind::Use };
            let is_counted = |holding: &Holding| {
                holding.model == *charges.model && holding.kind == kind && holding.span.overlaps(bill.window)
            };
            let gpu_holdings: Vec<_> = gpu_holdings
                .iter()
                .zip(activities.iter().copied())
                .filter(|(holding, _)| is_counted(holding))
                .collect();
            if !gpu_holdings.is_empty() {
                let incidents = context
                    .inventory
                    .incidents(gpu)?
                    .into_iter()
                    .filter(|incident| incident.cause.is_down())
                    .collect();
                let held = Held { gpu, bill, charges, is_spot, rate, gpu_holdings, rows, incidents };
                audit_activity(context, &held, scope, &mut gap, found)?;
                audit_outages(context, &held, scope, &mut gap, found)?;
            }
        }
    }
    Ok(gap)
}

/// Accounts for the GPU's active, idle and unobserved hours.
fn audit_activity(
    context: &Context,
    held: &Held,
    scope: &Scope,
    gap: &mut HoursGap,
    found: &mut Discrepancies,
) -> Result<()> {
    let limits = &scope.thresholds;
    let gpu = held.gpu;
    let active = held.sum(|activity| activity.active);
    let idle = held.sum(|activity| activity.idle);
    let unobserved = held.sum(|activity| activity.unobserved);
    let observed = &active + &idle;
    let allocated = &observed + &unobserved + held.sum(|activity| activity.down);
    gap.active += active;
    gap.bridge.idle.add(&idle, &idle * held.rate);
    gap.bridge.unobserved.add(&unobserved, &unobserved * held.rate);

    if gap.count(&idle, limits.counts_as_part(&idle, limits.idle_percent, &observed)) {
        let with_idle = held.gpu_holdings.iter().filter(|(_, activity)| activity.idle > GpuTime::ZERO);
        let span = with_idle.map(|(holding, _)| held.span_of(holding)).reduce(Span::hull);
        let entry = held.note(Kind::AllocatedIdle, &idle, found);
        entry.during(span).facts(rows_behind(held, span));
        entry.say_of(
            gpu,
            &idle,
            format!("{gpu} was idle for {} of {} observed hours.", printed(&idle), printed(&observed)),
        );
    }

    if gap.count(&unobserved, limits.counts_as_part(&unobserved, limits.unobserved_percent, &allocated)) {
        let down = held.down();
        let mut blind = Vec::new();
        for (holding, _) in
            held.gpu_holdings.iter().filter(|(_, activity)| activity.unobserved > GpuTime::ZERO)
        {
            let up: SpanSet = down.outside(held.span_of(holding)).collect();
            let seen = context.telemetry.observed(holding.instance.as_ref().unwrap_or(gpu), &up)?;
            blind.extend(up.minus(&seen.into_iter().collect()).hull());
        }
        let span = blind.into_iter().reduce(Span::hull);
        let entry = held.note(Kind::Unobserved, &unobserved, found);
        entry.during(span).facts(rows_behind(held, span));
        entry.say_of(
            gpu,
            &unobserved,
            format!(
                "{gpu} has no samples for {} of {} allocated hours.",
                printed(&unobserved),
                printed(&allocated)
            ),
        );
    }
    Ok(())
}

/// Accounts for the GPU's down hours, and reports any in which it was busy all the same.
fn audit_outages(
    context: &Context,
    held: &Held,
    scope: &Scope,
    gap: &mut HoursGap,
    found: &mut Discrepancies,
) -> Result<()> {
    let gpu = held.gpu;
    let down = held.down();
    let credited = OnceCell::new();
    let mut uncredited_time = GpuTime::ZERO;
    let mut uncredited_spans = Vec::new();
    let mut busy_while_down = GpuTime::ZERO;
    let mut busy_spans = Vec::new();
    for (holding, _) in held.gpu_holdings.iter().filter(|(_, activity)| activity.down > GpuTime::ZERO) {
        let down: SpanSet = down.inside(held.span_of(holding)).collect();
        let unpaid = down.minus(credited.get_or_init(|| held.credited()));
        uncredited_time += GpuTime::new(holding.share_units, unpaid.length());
        uncredited_spans.extend(unpaid.hull());

        let busy = busy_time(context, holding.instance.as_ref().unwrap_or(gpu), &down, scope)?;
        busy_while_down += GpuTime::new(holding.share_units, busy.length());
        busy_spans.extend(busy.span);
    }

    let down_hours = held.sum(|activity| activity.down);
    let uncredited_hours = uncredited_time.hours();
    gap.bridge.down.add(&down_hours, &down_hours * held.rate);
    gap.credited_down += &down_hours - &uncredited_hours;
    if gap.count(&uncredited_hours, scope.thresholds.counts(&uncredited_hours)) {
        let span = uncredited_spans.into_iter().reduce(Span::hull);
        let entry = held.note(Kind::DownUncredited, &uncredited_hours, found);
        entry.during(span).facts(held.incidents_in(span));
        entry.say_of(
            gpu,
            &uncredited_hours,
            format!(
                "{gpu} was down for {} hours, and no SLA credit covers {}.",
                printed(&down_hours),
                printed(&uncredited_hours)
            ),
        );
    }

    let busy_hours = busy_while_down.hours();
    if scope.thresholds.counts(&busy_hours) {
        let span = busy_spans.into_iter().reduce(Span::hull);
        let entry = held.note(Kind::ActiveInOutage, &busy_hours, found);
        entry.during(span).facts(held.incidents_in(span));
        entry.say_of(
            gpu,
            &busy_hours,
            format!(
                "{gpu} was active in {} of the {} hours that it was down.",
                printed(&busy_hours),
                printed(&down_hours)
            ),
        );
    }
    Ok(())
}

/// The contract's allocations of the GPU, or of its node, that touch `span`.
fn rows_behind<'h>(held: &Held<'h>, span: Option<Span>) -> Vec<&'h FactName> {
    let nodes: BTreeSet<_> =
        held.gpu_holdings.iter().filter_map(|(holding, _)| holding.stay.listed_node().cloned()).collect();
    let targets = nodes.into_iter().map(Target::Node).chain([Target::Gpu(held.gpu.clone())]);
    targets.flat_map(|target| held.rows.names_on(&target, span.unwrap_or_default())).collect()
}

/// Accounts for one model's reserved hours, those of them that were not allocated, and its overage.
fn audit_reservation(
    bill: &Bill,
    charges: &Charges,
    scope: &Scope,
    gap: &mut HoursGap,
    found: &mut Discrepancies,
) {
    let window = bill.window;
    let levels = charges.levels;
    let contract = bill.contract;
    let [reserved, _] = charges.accruals_in(window);
    let hours = charges.hours_in(window);
    let used = hours.reserved_used();
    let unused = hours.reserved_unused();
    gap.reserved += &reserved.hours;
    gap.overage += &hours.overage;

    let is_sited = levels.tranches.iter().any(|tranche| tranche.site().is_some());
    let value: Exact = if is_sited {
        let by_tranche = charges.unused_by_tranche().into_iter().zip(&levels.tranches);
        by_tranche.map(|(hours, tranche)| hours * charges.rate_of(tranche.reservation)).sum()
    } else {
        &unused * reserved.average_rate()
    };
    gap.bridge.reserved.add(&reserved.hours, reserved.value.clone());
    gap.bridge.overage.add(&hours.overage, charges.value_in(window) - &reserved.value);
    gap.bridge.unallocated.add(&unused, value.clone());

    let limits = &scope.thresholds;
    if gap.count(&unused, limits.counts_as_part(&unused, limits.unallocated_percent, &reserved.hours)) {
        found
            .note(Kind::ReservedUnallocated, Some(&contract.id), charges.model)
            .during(levels.unfilled(window).reduce(Span::hull))
            .hours(&unused)
            .worth((contract.currency, value))
            .facts([&FactName::of_contract(&contract.id)])
            .say(format!(
                "{} hours were reserved, and {} of them allocated.",
                printed(&reserved.hours),
                printed(&used)
            ));
    }
}
