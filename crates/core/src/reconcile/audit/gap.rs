//! Accounts for every hour between what a contract reserved and what was active.

use std::collections::BTreeSet;

use super::discrepancy::{Discrepancies, printed};
use super::kinds::DiscrepancyKind as Kind;
use super::{Scope, busy_time};
use crate::derive::GpuIncident;
use crate::facts::{AllocationKind, FactName, Target};
use crate::figures::Activity;
use crate::reconcile::bill::{Bill, Line, LineKind};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, observe_gpu};
use crate::reconcile::pricing::{Accrual, Charges};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, ContractId, GpuId, GpuTime, Span, SpanSet, cut};

/// `reserved - active = in_findings + below_thresholds + credited_down - overage`.
#[derive(Debug, Clone)]
pub struct HoursGap {
    pub contract: ContractId,
    pub reserved: Exact,
    pub active: Exact,
    pub in_findings: Exact,
    pub below_thresholds: Exact,
    pub credited_down: Exact,
    /// With spot hours.
    pub overage: Exact,
}

impl HoursGap {
    /// Passes `is_finding` on, so that no hour is reported without being counted.
    fn count(&mut self, hours: &Exact, is_finding: bool) -> bool {
        *if is_finding { &mut self.in_findings } else { &mut self.below_thresholds } += hours;
        is_finding
    }
}

/// One GPU as one model on one bill, either as spot or not.
struct Held<'h> {
    gpu: &'h GpuId,
    bill: &'h Bill<'h>,
    charges: &'h Charges<'h>,
    is_spot: bool,
    rate: &'h Exact,
    gpu_holdings: Vec<(&'h Holding, Activity)>,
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
        self.incidents.iter().map(|it| it.span).collect()
    }

    fn incidents_in(&self, span: Option<Span>) -> impl Iterator<Item = &FactName> {
        self.incidents
            .iter()
            .filter(move |it| span.is_some_and(|span| span.overlaps(it.span)))
            .map(|it| it.name)
    }

    fn note<'d>(
        &self,
        kind: Kind,
        hours: &Exact,
        found: &'d mut Discrepancies,
    ) -> &'d mut super::Discrepancy {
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
    let zero = exact::zero;
    let mut gap = HoursGap {
        contract: bill.contract.id.clone(),
        reserved: zero(),
        active: zero(),
        in_findings: zero(),
        below_thresholds: zero(),
        credited_down: zero(),
        overage: zero(),
    };
    let mut rates = Vec::new();
    for charges in &bill.charges {
        audit_reservation(bill, charges, scope, &mut gap, found);
        let firm = charges.under_sla();
        let spot = Accrual {
            hours: charges.spot_in(bill.window),
            value: charges.value_in(bill.window) - &firm.value,
        };
        rates.extend([(charges, false, firm.average_rate()), (charges, true, spot.average_rate())]);
    }
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let mut activities = vec![Activity::default(); gpu_holdings.len()];
        observe_gpu(context, (gpu, gpu_holdings), &[bill.window], |_, index| index, &mut activities)?;
        for &(charges, is_spot, ref rate) in &rates {
            let kind = if is_spot { AllocationKind::Spot } else { AllocationKind::Use };
            let is_counted =
                |it: &Holding| it.model == *charges.model && it.kind == kind && it.span.overlaps(bill.window);
            let gpu_holdings: Vec<_> =
                gpu_holdings.iter().zip(activities.iter().copied()).filter(|it| is_counted(it.0)).collect();
            if !gpu_holdings.is_empty() {
                let incidents =
                    context.inventory.incidents(gpu)?.into_iter().filter(|it| it.cause.is_down()).collect();
                let held = Held { gpu, bill, charges, is_spot, rate, gpu_holdings, incidents };
                audit_activity(context, &held, scope, &mut gap, found)?;
                audit_outages(context, &held, scope, &mut gap, found)?;
            }
        }
    }
    Ok(gap)
}

fn audit_activity(
    context: &Context,
    held: &Held,
    scope: &Scope,
    gap: &mut HoursGap,
    found: &mut Discrepancies,
) -> Result<()> {
    let (limits, gpu) = (&scope.thresholds, held.gpu);
    let (active, idle, unobserved) =
        (held.sum(|it| it.active), held.sum(|it| it.idle), held.sum(|it| it.unobserved));
    let observed = &active + &idle;
    let allocated = &observed + &unobserved + held.sum(|it| it.down);
    gap.active += active;
    if gap.count(&idle, limits.counts_as_part(&idle, limits.idle_percent, &observed)) {
        let spans =
            held.gpu_holdings.iter().filter(|it| it.1.idle > GpuTime::ZERO).map(|it| held.span_of(it.0));
        let span = spans.reduce(Span::hull);
        (held.note(Kind::AllocatedIdle, &idle, found).during(span).facts(rows_behind(context, held, span)))
            .say(format!("{gpu} was idle for {} of {} observed hours.", printed(&idle), printed(&observed)));
    }
    if gap.count(&unobserved, limits.counts_as_part(&unobserved, limits.unobserved_percent, &allocated)) {
        let (down, mut blind) = (held.down(), Vec::new());
        for (holding, _) in held.gpu_holdings.iter().filter(|it| it.1.unobserved > GpuTime::ZERO) {
            let up: SpanSet = down.outside(held.span_of(holding)).collect();
            let seen = context.telemetry.observed(holding.instance.as_ref().unwrap_or(gpu), &up)?;
            blind.extend(up.minus(&seen.into_iter().collect()).hull());
        }
        let span = blind.into_iter().reduce(Span::hull);
        (held
            .note(Kind::Unobserved, &unobserved, found)
            .during(span)
            .facts(rows_behind(context, held, span)))
        .say(format!(
            "{gpu} has no samples for {} of {} allocated hours.",
            printed(&unobserved),
            printed(&allocated)
        ));
    }
    Ok(())
}

fn audit_outages(
    context: &Context,
    held: &Held,
    scope: &Scope,
    gap: &mut HoursGap,
    found: &mut Discrepancies,
) -> Result<()> {
    let (down, gpu) = (held.down(), held.gpu);
    let (mut uncredited, mut working) = ((GpuTime::ZERO, Vec::new()), (GpuTime::ZERO, Vec::new()));
    for (holding, _) in held.gpu_holdings.iter().filter(|it| it.1.down > GpuTime::ZERO) {
        let down: SpanSet = down.inside(held.span_of(holding)).collect();
        let unpaid = down.minus(&held.credited());
        uncredited.0 += GpuTime::new(holding.share_units, unpaid.length());
        uncredited.1.extend(unpaid.hull());
        let busy = busy_time(context, holding.instance.as_ref().unwrap_or(gpu), &down, scope)?;
        working.0 += GpuTime::new(holding.share_units, busy.length());
        working.1.extend(busy.span);
    }
    let whole = |(time, spans): (GpuTime, Vec<Span>)| (time.hours(), spans.into_iter().reduce(Span::hull));
    let ((hours, span), down) = (whole(uncredited), held.sum(|it| it.down));
    gap.credited_down += &down - &hours;
    if gap.count(&hours, scope.thresholds.counts(&hours)) {
        (held.note(Kind::DownUncredited, &hours, found).during(span).facts(held.incidents_in(span))).say(
            format!(
                "{gpu} was down for {} hours, and no SLA credit covers {}.",
                printed(&down),
                printed(&hours)
            ),
        );
    }
    let (hours, span) = whole(working);
    if scope.thresholds.counts(&hours) {
        (held.note(Kind::ActiveInOutage, &hours, found).during(span).facts(held.incidents_in(span))).say(
            format!(
                "{gpu} was active in {} of the {} hours that it was down.",
                printed(&hours),
                printed(&down)
            ),
        );
    }
    Ok(())
}

/// The contract's allocations of the GPU, or of its node, that touch `span`.
fn rows_behind<'a>(context: &Context<'a>, held: &Held, span: Option<Span>) -> Vec<&'a FactName> {
    let nodes: BTreeSet<_> =
        held.gpu_holdings.iter().filter_map(|(it, _)| it.stay.listed_node().cloned()).collect();
    (nodes.into_iter().map(Target::Node).chain([Target::Gpu(held.gpu.clone())]))
        .flat_map(|target| context.book.placed_on(&target, span.unwrap_or_default().start))
        .filter(|(_, row, placed)| {
            row.contract == held.bill.contract.id && span.is_some_and(|it| it.overlaps(placed.span))
        })
        .map(|(name, ..)| name)
        .collect()
}

fn audit_reservation(
    bill: &Bill,
    charges: &Charges,
    scope: &Scope,
    gap: &mut HoursGap,
    found: &mut Discrepancies,
) {
    let (window, levels, contract) = (bill.window, charges.levels, bill.contract);
    let ([reserved, _], hours) = (charges.accruals_in(window), charges.hours_in(window));
    let (used, unused) = (hours.reserved_used(), hours.reserved_unused());
    gap.reserved += &reserved.hours;
    gap.overage += hours.overage;
    let limits = &scope.thresholds;
    if gap.count(&unused, limits.counts_as_part(&unused, limits.unallocated_percent, &reserved.hours)) {
        let pieces = cut(window, levels.reserved.edges(window).chain(levels.allocated.edges(window)));
        let short =
            pieces.into_iter().filter(|it| levels.reserved.at(it.start) > levels.allocated.at(it.start));
        (found.note(Kind::ReservedUnallocated, Some(&contract.id), charges.model))
            .during(short.reduce(Span::hull))
            .hours(&unused)
            .worth((contract.currency, &unused * reserved.average_rate()))
            .facts([&FactName::of_contract(&contract.id)])
            .say(format!(
                "{} hours were reserved, and {} of them allocated.",
                printed(&reserved.hours),
                printed(&used)
            ));
    }
}
