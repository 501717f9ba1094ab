//! The GPUs, intervals and arithmetic behind one line.

use std::collections::BTreeSet;

use crate::derive::Stay;
use crate::facts::{AllocationKind, FactName, Remedy, Sla, SlaUnit, keyword_enum};
use crate::reconcile::bill::{Line, LineKind, reservation_line, unrounded};
use crate::reconcile::close::open_holdings;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, RowIndex};
use crate::reconcile::pricing::{Band, Charges, ItemCharges, Place, item_charges, period_charges};
use crate::reconcile::sla::{UnitCredit, exposure_of};
use crate::reconcile::statement::Statement;
use crate::values::exact::Exact;
use crate::values::{GpuId, ItemName, Model, NodeId, Span, SpanSet, Steps};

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
    /// `None` for an item, whose quantity `hours` then is.
    pub model: Option<Model>,
    pub item: Option<ItemName>,
    pub gpu: Option<GpuId>,
    pub node: Option<NodeId>,
    pub hours: Exact,
    pub facts: BTreeSet<FactName>,
}

impl Interval {
    fn new(role: Role, span: Span, model: &Model, hours: Exact) -> Self {
        Self {
            role,
            span,
            model: Some(model.clone()),
            item: None,
            gpu: None,
            node: None,
            hours,
            facts: BTreeSet::new(),
        }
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
    if let Some(used) = &line.item {
        let items = item_charges(context, &holdings, statement.period);
        let own = items.iter().filter(|charges| charges.item == used.item);
        intervals = own.flat_map(|charges| item_intervals(context, &holdings, charges, line)).collect();
    }
    if let Some(sla) = statement.contract.terms(statement.period).sla
        && line.kind == LineKind::DowntimeCredit
    {
        steps.extend(all_charges.iter().flat_map(hour_value_steps));
        steps.extend(line.sla_units.iter().map(|unit| unit_step(sla, unit)));
        intervals = outage_intervals(context, &holdings, sla, statement.window)?;
    }
    steps.extend(line.steps.iter().cloned());
    intervals.sort_by_key(|interval| (interval.role, interval.span.start));
    Ok(Explanation { steps, intervals })
}

/// What an hour of the model is worth under the SLA, at each place where anything is billed.
fn hour_value_steps(charges: &Charges) -> Vec<String> {
    let mut steps = Vec::new();
    for place in &charges.places {
        let billed = charges.under_sla_at(place);
        if charges.places.len() == 1 || !billed.is_empty() {
            let [value, hours, rate] = [&billed.value, &billed.hours, &billed.average_rate()].map(unrounded);
            let what = place.describe(charges.model);
            steps.push(format!("An hour of {what} is worth {value} charged ÷ {hours} billable = {rate}."));
        }
    }
    steps
}

/// Each row's part of the line's quantity of an item.
fn item_intervals(
    context: &Context,
    holdings: &Holdings,
    charges: &ItemCharges,
    line: &Line,
) -> Vec<Interval> {
    let mut intervals = Vec::new();
    for band in charges.bands.iter().filter(|band| band.rate == line.rate) {
        for (name, used) in charges.uses(context, holdings, band.span) {
            intervals.push(Interval {
                role: Role::Charged,
                span: used.span().clip(band.span),
                model: None,
                item: Some(charges.item.clone()),
                gpu: None,
                node: None,
                hours: band.part_of(used.quantity_in(band.span)),
                facts: [name.clone()].into(),
            });
        }
    }
    intervals
}

/// The time behind a line of one model: what it charges for, the GPUs held meanwhile, and any rounding.
fn billed_intervals(context: &Context, holdings: &Holdings, charges: &Charges, line: &Line) -> Vec<Interval> {
    let Some(place_index) = charges.places.iter().position(|place| place.site == line.site) else {
        return Vec::new();
    };
    let place = &charges.places[place_index];
    let mut intervals = quantity_intervals(holdings, (charges, place), line);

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
    let is_filled_from_anywhere = line.kind == LineKind::Reservation && line.site.is_none();
    for holding in holdings.by_gpu.values().flatten() {
        let is_there = || is_filled_from_anywhere || charges.place_of(&holding.stay) == place_index;
        if holding.kind == held_kind && holding.model == *charges.model && is_there() {
            let held = billed.inside(holding.span);
            intervals.extend(held.map(|span| held_interval(&rows, holding, span)));
        }
    }

    for band in bands_of(place, line).filter(|_| line.kind == LineKind::OnDemand) {
        for rounding in place.roundings_in(band.span) {
            let moment = Span::moment_before(rounding.moment + 1);
            let interval =
                Interval::new(Role::Rounding, moment, charges.model, band.part_of(rounding.time.hours()));
            intervals.push(interval.on(&rounding.stay, [rounding.allocation.clone()]));
        }
    }
    intervals
}

fn bands_of<'p>(place: &'p Place, line: &'p Line) -> impl Iterator<Item = &'p Band> {
    place.bands.iter().filter(|band| band.rate == line.rate)
}

/// The intervals that make up the line's quantity, apart from rounding.
fn quantity_intervals(
    holdings: &Holdings,
    (charges, place): (&Charges, &Place),
    line: &Line,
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
            let interval = |band: &Band, span| {
                Interval::new(Role::Charged, span, charges.model, band.part_of(place.overage.hours_in(span)))
            };
            let mut intervals = Vec::new();
            for band in bands_of(place, line) {
                intervals.extend(place.overage.stretches(band.span).map(|span| interval(band, span)));
            }
            intervals
        }
        LineKind::Spot => {
            let at_rate = place
                .tariffs
                .iter()
                .filter(|tariff| tariff.spot.as_ref().map(|spot| spot.per_hour) == line.rate);
            let spans: SpanSet = at_rate.map(|tariff| tariff.span).collect();
            spans.iter().flat_map(|span| charged(charges, &place.spot, span)).collect()
        }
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
    let mut name = unit.unit.clone();
    if !unit.continued_by.is_empty() {
        name += &format!(
            ", continued by {}",
            Vec::from_iter(unit.continued_by.iter().map(String::as_str)).join(", ")
        );
    }
    format!("{name}: uptime is 1 − {down} ÷ {counted} {hours} = {uptime}. {earns}.")
}
