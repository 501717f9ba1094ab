//! The GPUs, intervals and arithmetic behind one line.

use std::collections::BTreeSet;

use super::account::{Account, Holding};
use super::charge_lines::reservation_line;
use super::charges::Charges;
use super::lines::{Line, LineKind, unrounded};
use super::sla::UnitCredit;
use super::statement::Statement;
use super::{Reconciler, Result};
use crate::exact::Exact;
use crate::facts::keyword::keyword_enum;
use crate::facts::{AllocationKind, FactName, Remedy, Sla, SlaUnit, Target};
use crate::inventory::Stay;
use crate::spans::{SpanSet, Steps};
use crate::{GpuId, Model, NodeId, Span};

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

impl<'a> Reconciler<'a> {
    /// `line` is one of `statement`'s.
    pub fn explain(&self, statement: &Statement<'a>, line: &Line) -> Result<Explanation> {
        let account = self.account(statement.contract)?;
        let all = self.charges(&account, statement.period);
        let mut steps = Vec::new();
        let mut intervals: Vec<Interval> = line
            .covered
            .iter()
            .map(|(model, span, hours)| Interval::new(Role::Covered, *span, model, hours.clone()))
            .collect();
        if let Some(charges) = all.iter().find(|charges| Some(charges.model) == line.model.as_ref()) {
            intervals = self.billed_intervals(&account, charges, line);
        }
        if let Some(sla) =
            statement.contract.terms(statement.period).sla.filter(|_| line.kind == LineKind::DowntimeCredit)
        {
            steps.extend(all.iter().map(|charges| {
                let billed = charges.under_sla();
                let [value, hours, rate] =
                    [&billed.value, &billed.hours, &billed.average_rate()].map(unrounded);
                format!("An hour of {} is worth {value} charged ÷ {hours} billable = {rate}.", charges.model)
            }));
            steps.extend(line.sla_units.iter().map(|unit| unit_step(sla, unit)));
            intervals = self.outages(&account, sla, statement.window)?;
        }
        steps.extend(line.steps.iter().cloned());
        intervals.sort_by_key(|interval| (interval.role, interval.span.start));
        Ok(Explanation { steps, intervals })
    }

    fn billed_intervals(&self, account: &Account, charges: &Charges, line: &Line) -> Vec<Interval> {
        let (levels, window) = (charges.levels, charges.window);
        let tariffs =
            charges.tariffs.iter().filter(|it| it.rate(line.kind).map(|rate| rate.per_hour) == line.rate);
        let priced: SpanSet = tariffs.map(|tariff| tariff.span).collect();
        let (mut intervals, held): (Vec<Interval>, _) = match line.kind {
            LineKind::Reservation => {
                let is_it = |it: &(usize, &_)| {
                    reservation_line(account.contract, charges, *it).is_some_and(|own| own.id == line.id)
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
            _ => {
                (levels.tranches.iter().flat_map(|it| charged(charges, &it.delayed, window)).collect(), None)
            }
        };
        intervals.iter_mut().filter(|_| held.is_none()).for_each(|it| it.role = Role::Undelivered);
        let billed: SpanSet = intervals.iter().map(|interval| interval.span).collect();
        let holdings = account
            .holdings
            .values()
            .flatten()
            .filter(|it| Some(it.kind) == held && it.model == *charges.model);
        for holding in holdings {
            intervals.extend(billed.inside(holding.span).map(|span| self.held(account, holding, span)));
        }
        for rounding in priced
            .iter()
            .filter(|_| line.kind == LineKind::OnDemand)
            .flat_map(|span| charges.roundings_in(span))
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

    fn held(&self, account: &Account, holding: &Holding, span: Span) -> Interval {
        Interval::new(Role::Held, span, &holding.model, holding.time_in(span).hours())
            .on(&holding.stay, self.rows_of_holding(account, holding, span).cloned())
    }

    /// The allocations that give the contract `holding` in `span`.
    pub(super) fn rows_of_holding(
        &self,
        account: &Account,
        holding: &Holding,
        span: Span,
    ) -> impl Iterator<Item = &FactName> {
        let stay = &holding.stay;
        let targets = match stay.is_unplaced {
            true => [Some(Target::Model(stay.model_name.clone())), None],
            false => [Some(Target::Gpu(stay.gpu.clone())), stay.listed_node().cloned().map(Target::Node)],
        };
        (targets.into_iter().flatten().flat_map(move |target| self.book.placed_on(&target, span.start)))
            .filter(|(_, row, _)| row.contract == account.contract.id && row.kind == holding.kind)
            .filter(move |(_, _, placed)| {
                placed.span.overlaps(span) && placed.instance == holding.instance.as_ref()
            })
            .map(|(name, ..)| name)
    }

    fn outages(&self, account: &Account, sla: &Sla, window: Span) -> Result<Vec<Interval>> {
        let exposure = self.exposure(account, sla)?;
        let mut intervals = Vec::new();
        for holding in &exposure.uses {
            let Some(health) = exposure.health.get(&holding.stay.gpu) else { continue };
            for span in health.out.inside(holding.span.clip(window)) {
                let causes =
                    health.troubles.iter().filter(|it| it.cause.is_outage() && it.span.overlaps(span));
                let interval = Interval::new(Role::Out, span, &holding.model, holding.time_in(span).hours());
                intervals.push(interval.on(&holding.stay, causes.map(|trouble| trouble.name.clone())));
            }
        }
        Ok(intervals)
    }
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
