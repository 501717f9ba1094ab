//! The GPUs, intervals and arithmetic behind one line.

use std::collections::BTreeSet;

use crate::derive::Stay;
use crate::facts::{AllocationKind, FactName, Remedy, Sla, SlaUnit, keyword_enum};
use crate::reconcile::bill::{Line, LineKind, reservation_line, unrounded};
use crate::reconcile::close::open_holdings;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, RowIndex};
use crate::reconcile::pricing::{Charges, period_charges};
use crate::reconcile::sla::{UnitCredit, exposure_of};
use crate::reconcile::statement::Statement;
use crate::values::exact::Exact;
use crate::values::{GpuId, Model, NodeId, Span, SpanSet, Steps};

keyword_enum! {
    /// What an interval has to do with its line.
    Role, "a role" {
        /// The `Undelivered`, `Charged` and `Rounding` intervals add up to the line's quantity.
        Undelivered = "undelivered",
        Charged = "charged",
        Rounding = "rounding",
        Held = "held",
        Out = "out",
        Covered = "covered",
    }
}

/// One stretch of time behind a line, with the facts that it rests on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interval {
    pub role: Role,
    pub span: Span,
    pub model: Model,
    pub gpu: Option<GpuId>,
    pub node: Option<NodeId>,
    pub hours: Exact,
    pub facts: BTreeSet<FactName>,
}

impl Interval {
    fn new(role: Role, span: Span, model: &Model, hours: Exact) -> Self {
        Self { role, span, model: model.clone(), gpu: None, node: None, hours, facts: BTreeSet::new() }
    }

    /// The same interval, tied to the GPU and node of `stay`.
    fn on(self, stay: &Stay, facts: impl IntoIterator<Item = FactName>) -> Self {
        Self {
            gpu: Some(stay.gpu.clone()),
            node: stay.node.clone(),
            facts: facts.into_iter().collect(),
            ..self
        }
    }
}

/// A line's arithmetic in sentences, and the time that went into the line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Explanation {
    pub steps: Vec<String>,
    pub intervals: Vec<Interval>,
}

/// One interval for each stretch of `span` in which `level` is constant and above zero.
fn charged(charges: &Charges, level: &Steps, span: Span) -> Vec<Interval> {
    let interval =
        |(piece, _)| Interval::new(Role::Charged, piece, charges.model, charges.hours(level, piece));
    level.pieces(span).map(interval).collect()
}

/// Explains `line`, which must be one of `statement`'s.
pub(crate) fn explain_line<'a>(
    context: &Context<'a>,
    statement: &Statement<'a>,
    line: &Line,
) -> Result<Explanation> {
    let holdings = open_holdings(context, statement.contract)?;
    let all_charges = period_charges(context, &holdings, statement.period);
    let mut steps = Vec::new();
    let mut intervals: Vec<Interval> = line
        .covered
        .iter()
        .map(|(model, span, hours)| Interval::new(Role::Covered, *span, model, hours.clone()))
        .collect();
    if let Some(charges) = all_charges.iter().find(|charges| Some(charges.model) == line.model.as_ref()) {
        intervals = billed_intervals(context, &holdings, charges, line);
    }
    if let Some(sla) = statement.contract.terms(statement.period).sla
        && line.kind == LineKind::DowntimeCredit
    {
        steps.extend(all_charges.iter().map(|charges| {
            let billed = charges.under_sla();
            let [value, hours, rate] = [&billed.value, &billed.hours, &billed.average_rate()].map(unrounded);
            format!("An hour of {} is worth {value} charged ÷ {hours} billable = {rate}.", charges.model)
        }));
        steps.extend(line.sla_units.iter().map(|unit| unit_step(sla, unit)));
        intervals = outage_intervals(context, &holdings, sla, statement.window)?;
    }
    steps.extend(line.steps.iter().cloned());
    intervals.sort_by_key(|interval| (interval.role, interval.span.start));
    Ok(Explanation { steps, intervals })
}

/// The time behind a line of one model: what it charges for, the GPUs held meanwhile, and any rounding.
fn billed_intervals(context: &Context, holdings: &Holdings, charges: &Charges, line: &Line) -> Vec<Interval> {
    let at_line_rate: SpanSet = charges
        .tariffs
        .iter()
        .filter(|tariff| tariff.rate(line.kind).map(|rate| rate.per_hour) == line.rate)
        .map(|tariff| tariff.span)
        .collect();
    let mut intervals = quantity_intervals(holdings, charges, line, &at_line_rate);

    let held_kind = match line.kind {
        LineKind::Reservation | LineKind::OnDemand => AllocationKind::Use,
        LineKind::Spot => AllocationKind::Spot,
        // The other lines are for capacity that was not handed over, so no GPU was held.
        _ => {
            for interval in &mut intervals {
                interval.role = Role::Undelivered;
            }
            return intervals;
        }
    };
    let rows = RowIndex::new(context, holdings, charges.window);
    let billed: SpanSet = intervals.iter().map(|interval| interval.span).collect();
    for holding in holdings.by_gpu.values().flatten() {
        if holding.kind == held_kind && holding.model == *charges.model {
            let held = billed.inside(holding.span);
            intervals.extend(held.map(|span| held_interval(&rows, holding, span)));
        }
    }

    if line.kind == LineKind::OnDemand {
        for rounding in at_line_rate.iter().flat_map(|span| charges.roundings_in(span)) {
            let moment = Span::moment_before(rounding.moment + 1);
            let interval = Interval::new(Role::Rounding, moment, charges.model, rounding.time.hours());
            intervals.push(interval.on(&rounding.stay, [rounding.allocation.clone()]));
        }
    }
    intervals
}

/// The intervals that make up the line's quantity, apart from rounding.
fn quantity_intervals(
    holdings: &Holdings,
    charges: &Charges,
    line: &Line,
    at_line_rate: &SpanSet,
) -> Vec<Interval> {
    let levels = charges.levels;
    let window = charges.window;
    match line.kind {
        LineKind::Reservation => {
            let mut intervals = Vec::new();
            for (index, tranche) in levels.tranches.iter().enumerate() {
                let own_line = reservation_line(holdings.contract, charges, (index, tranche));
                if own_line.is_some_and(|own| own.id == line.id) {
                    intervals.extend(charged(charges, &tranche.delivered, window));
                }
            }
            intervals
        }
        LineKind::OnDemand => {
            let stretches = at_line_rate.iter().flat_map(|span| charges.overage.stretches(span));
            let interval =
                |span| Interval::new(Role::Charged, span, charges.model, charges.overage.hours_in(span));
            stretches.map(interval).collect()
        }
        LineKind::Spot => at_line_rate.iter().flat_map(|span| charged(charges, &levels.spot, span)).collect(),
        LineKind::Undelivered => charged(charges, &levels.undelivered, window),
        _ => levels.tranches.iter().flat_map(|tranche| charged(charges, &tranche.delayed, window)).collect(),
    }
}

fn held_interval(rows: &RowIndex, holding: &Holding, span: Span) -> Interval {
    Interval::new(Role::Held, span, &holding.model, holding.time_in(span).hours())
        .on(&holding.stay, rows.behind(holding, span).into_iter().cloned())
}

/// The time in `window` for which the contract's GPUs were out, with the incidents that caused it.
fn outage_intervals(
    context: &Context,
    holdings: &Holdings,
    sla: &Sla,
    window: Span,
) -> Result<Vec<Interval>> {
    let exposure = exposure_of(context, holdings, sla)?;
    let mut intervals = Vec::new();
    for holding in &exposure.uses {
        let Some(health) = exposure.health.get(&holding.stay.gpu) else { continue };
        for span in health.out.inside(holding.span.clip(window)) {
            let causes = health.causes.overlapping(span);
            let interval = Interval::new(Role::Out, span, &holding.model, holding.time_in(span).hours());
            intervals.push(interval.on(&holding.stay, causes.into_iter().copied().cloned()));
        }
    }
    Ok(intervals)
}

/// The sentence that takes one SLA unit from its uptime to its credit.
fn unit_step(sla: &Sla, unit: &UnitCredit) -> String {
    let [down, counted, value, credit] =
        [&unit.down_hours, &unit.counted_hours, &unit.value, &unit.credit].map(unrounded);
    let uptime = unit.uptime().map_or("no value".to_owned(), |uptime| unrounded(&uptime));
    let hours = if sla.unit == SlaUnit::Pool { "GPU-hours" } else { "hours" };
    let earns = match (&sla.remedy, unit.tier) {
        (Remedy::Multiplier(times), _) => {
            format!("{} × {value} for the lost time = {credit}", times.normalize())
        }
        (_, Some(tier)) => format!(
            "Below {}%, it earns {}% × {value} = {credit}",
            tier.below.normalize(),
            tier.credit.normalize()
        ),
        (_, None) => "That is below no tier".to_owned(),
    };
    format!("{}: uptime is 1 − {down} ÷ {counted} {hours} = {uptime}. {earns}.", unit.unit)
}
