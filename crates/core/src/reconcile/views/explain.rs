//! The GPUs, intervals and arithmetic behind one line.

use std::collections::BTreeSet;

use crate::derive::Stay;
use crate::facts::{AllocationKind, FactName, Remedy, Sla, SlaUnit, keyword_enum};
use crate::reconcile::bill::{Line, LineKind, reservation_line, unrounded};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, holdings_of, rows_of_holding};
use crate::reconcile::pricing::{Charges, period_charges};
use crate::reconcile::sla::{UnitCredit, exposure_of};
use crate::reconcile::statement::Statement;
use crate::values::exact::Exact;
use crate::values::{GpuId, Model, NodeId, Span, SpanSet, Steps};

keyword_enum! {
    Role, "a role" {
        /// These three add up to the line's quantity.
        Undelivered = "undelivered",
        Charged = "charged",
        Rounding = "rounding",
        Held = "held",
        Out = "out",
        Covered = "covered",
    }
}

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

    fn on(self, stay: &Stay, facts: impl IntoIterator<Item = FactName>) -> Self {
        Self {
            gpu: Some(stay.gpu.clone()),
            node: stay.node.clone(),
            facts: facts.into_iter().collect(),
            ..self
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Explanation {
    pub steps: Vec<String>,
    pub intervals: Vec<Interval>,
}

fn charged(charges: &Charges, level: &Steps, span: Span) -> Vec<Interval> {
    let interval =
        |(piece, _)| Interval::new(Role::Charged, piece, charges.model, charges.hours(level, piece));
    level.pieces(span).map(interval).collect()
}

/// `line` is one of `statement`'s.
pub(crate) fn explain_line<'a>(
    context: &Context<'a>,
    statement: &Statement<'a>,
    line: &Line,
) -> Result<Explanation> {
    let holdings = holdings_of(context, statement.contract)?;
    let all = period_charges(context, &holdings, statement.period);
    let mut steps = Vec::new();
    let mut intervals: Vec<Interval> = line
        .covered
        .iter()
        .map(|(model, span, hours)| Interval::new(Role::Covered, *span, model, hours.clone()))
        .collect();
    if let Some(charges) = all.iter().find(|charges| Some(charges.model) == line.model.as_ref()) {
        intervals = billed_intervals(context, &holdings, charges, line);
    }
    if let Some(sla) =
        statement.contract.terms(statement.period).sla.filter(|_| line.kind == LineKind::DowntimeCredit)
    {
        steps.extend(all.iter().map(|charges| {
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

fn billed_intervals(context: &Context, holdings: &Holdings, charges: &Charges, line: &Line) -> Vec<Interval> {
    let (levels, window) = (charges.levels, charges.window);
    let tariffs =
        charges.tariffs.iter().filter(|it| it.rate(line.kind).map(|rate| rate.per_hour) == line.rate);
    let priced: SpanSet = tariffs.map(|tariff| tariff.span).collect();
    let (mut intervals, held): (Vec<Interval>, _) = match line.kind {
        LineKind::Reservation => {
            let is_it = |it: &(usize, &_)| {
                reservation_line(holdings.contract, charges, *it).is_some_and(|own| own.id == line.id)
            };
            let own = levels.tranches.iter().enumerate().filter(is_it);
            (
                own.flat_map(|(_, it)| charged(charges, &it.delivered, window)).collect(),
                Some(AllocationKind::Use),
            )
        }
        LineKind::OnDemand => {
            let stretches = priced.iter().flat_map(|span| charges.overage.stretches(span));
            let interval =
                |span| Interval::new(Role::Charged, span, charges.model, charges.overage.hours_in(span));
            (stretches.map(interval).collect(), Some(AllocationKind::Use))
        }
        LineKind::Spot => (
            priced.iter().flat_map(|span| charged(charges, &levels.spot, span)).collect(),
            Some(AllocationKind::Spot),
        ),
        LineKind::Undelivered => (charged(charges, &levels.undelivered, window), None),
        _ => (levels.tranches.iter().flat_map(|it| charged(charges, &it.delayed, window)).collect(), None),
    };
    intervals.iter_mut().filter(|_| held.is_none()).for_each(|it| it.role = Role::Undelivered);
    let billed: SpanSet = intervals.iter().map(|interval| interval.span).collect();
    let gpu_holdings =
        holdings.by_gpu.values().flatten().filter(|it| Some(it.kind) == held && it.model == *charges.model);
    for holding in gpu_holdings {
        intervals
            .extend(billed.inside(holding.span).map(|span| held_interval(context, holdings, holding, span)));
    }
    for rounding in
        priced.iter().filter(|_| line.kind == LineKind::OnDemand).flat_map(|span| charges.roundings_in(span))
    {
        let interval = Interval::new(
            Role::Rounding,
            Span::moment_before(rounding.moment + 1),
            charges.model,
            rounding.time.hours(),
        );
        intervals.push(interval.on(&rounding.stay, [rounding.allocation.clone()]));
    }
    intervals
}

fn held_interval(context: &Context, holdings: &Holdings, holding: &Holding, span: Span) -> Interval {
    Interval::new(Role::Held, span, &holding.model, holding.time_in(span).hours())
        .on(&holding.stay, rows_of_holding(context, holdings, holding, span).cloned())
}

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
            let causes = health.incidents.iter().filter(|it| it.cause.is_outage() && it.span.overlaps(span));
            let interval = Interval::new(Role::Out, span, &holding.model, holding.time_in(span).hours());
            intervals.push(interval.on(&holding.stay, causes.map(|incident| incident.name.clone())));
        }
    }
    Ok(intervals)
}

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
