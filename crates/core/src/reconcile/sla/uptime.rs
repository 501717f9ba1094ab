//! Uptime of each SLA unit, and the credit that it earns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use num_traits::Signed;

use super::exposure::{Exposure, Health};
use crate::facts::{Excused, FactName, Remedy, Sla, SlaUnit, Tier};
use crate::reconcile::holdings::Holding;
use crate::reconcile::pricing::Charges;
use crate::values::exact::{self, Exact};
use crate::values::{GpuId, GpuTime, HOUR, Millis, Model, Span, SpanSet, Steps};

/// How one unit that was down fared.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnitCredit {
    pub unit: String,
    /// Clock hours or, for a pool, GPU-hours.
    pub down_hours: Exact,
    /// The denominator of uptime, in the same unit.
    pub counted_hours: Exact,
    pub tier: Option<Tier>,
    /// The value to which the tier's percentage or the multiplier applies.
    pub value: Exact,
    pub credit: Exact,
    pub incidents: BTreeSet<FactName>,
    /// The time that counted as down, for each GPU of the unit.
    pub(crate) out: BTreeMap<GpuId, Arc<SpanSet>>,
    pub(crate) credit_by_model: Vec<Exact>,
}

impl UnitCredit {
    pub fn uptime(&self) -> Option<Exact> {
        self.counted_hours.is_positive().then(|| exact::whole(1) - &self.down_hours / &self.counted_hours)
    }
}

/// One GPU's use within the period.
struct Member<'a> {
    holding: &'a Holding,
    span: Span,
    health: &'a Health<'a>,
}

impl Member<'_> {
    fn out(&self) -> impl Iterator<Item = Span> {
        self.health.out.inside(self.span)
    }

    fn node(&self) -> &str {
        self.holding.stay.node.as_ref().map_or(self.holding.stay.gpu.as_str(), |node| node.as_str())
    }

    fn time(&self, length: Millis) -> GpuTime {
        GpuTime::new(self.holding.share_units, length)
    }
}

/// A unit's downtime, with values listed by model in the order of the charges.
struct Downtime {
    down_hours: Exact,
    counted_hours: Exact,
    whole_value: Vec<Exact>,
    lost_value: Vec<Exact>,
}

/// The units that were down in `window`, in order of name.
pub(crate) fn unit_credits(
    sla: &Sla,
    exposure: &Exposure,
    charges: &[Charges],
    window: Span,
) -> Vec<UnitCredit> {
    let mut units: BTreeMap<String, Vec<Member>> = BTreeMap::new();
    for holding in &exposure.uses {
        let (Some(span), Some(health)) =
            (holding.span.overlap(window), exposure.health.get(&holding.stay.gpu))
        else {
            continue;
        };
        let member = Member { holding, span, health };
        let unit = match sla.unit {
            SlaUnit::Gpu => Some(holding.stay.gpu.as_str()),
            SlaUnit::Node => Some(member.node()),
            SlaUnit::Rack => holding.stay.rack.as_ref().map(|rack| rack.as_str()),
            SlaUnit::Cluster | SlaUnit::Pool => Some(sla.unit.as_str()),
        };
        if let Some(unit) = unit.map(str::to_owned) {
            units.entry(unit).or_default().push(member);
        }
    }
    units.retain(|_, members| members.iter().any(|member| member.out().next().is_some()));
    let rates: Vec<(&Model, Exact)> =
        charges.iter().map(|it| (it.model, it.under_sla().average_rate())).collect();
    let assess = |(unit, members): (String, Vec<Member>)| {
        let (downtime, down) = match sla.unit {
            SlaUnit::Pool => (pool_downtime(sla, &members, charges, &rates), [window].into_iter().collect()),
            _ => unit_downtime(sla, &members, &rates),
        };
        let down = Arc::new(down);
        let out = counted_down(sla, &members, &down);
        downtime
            .down_hours
            .is_positive()
            .then(|| UnitCredit { out, ..credit(unit, sla, downtime, incidents(&members, &down)) })
    };
    units.into_iter().filter_map(assess).collect()
}

fn counted_down(sla: &Sla, members: &[Member], down: &Arc<SpanSet>) -> BTreeMap<GpuId, Arc<SpanSet>> {
    if sla.unit != SlaUnit::Pool {
        // Shared, since every bill works this out and a cluster has thousands of GPUs.
        return members.iter().map(|member| (member.holding.stay.gpu.clone(), down.clone())).collect();
    }
    let mut out: BTreeMap<_, Vec<Span>> = BTreeMap::new();
    for member in members {
        out.entry(member.holding.stay.gpu.clone()).or_default().extend(member.out());
    }
    out.into_iter().map(|(gpu, spans)| (gpu, Arc::new(spans.into_iter().collect()))).collect()
}

fn value_by_model(
    members: &[Member],
    rates: &[(&Model, Exact)],
    time: impl Fn(&Member) -> GpuTime,
) -> Vec<Exact> {
    let of_model = |(model, rate): &(&Model, Exact)| {
        members.iter().filter(|member| member.holding.model == **model).map(&time).sum::<GpuTime>().hours()
            * rate
    };
    rates.iter().map(of_model).collect()
}

fn unit_downtime(sla: &Sla, members: &[Member], rates: &[(&Model, Exact)]) -> (Downtime, SpanSet) {
    let mut out_by_node: BTreeMap<&str, Vec<Span>> = BTreeMap::new();
    for member in members {
        out_by_node.entry(member.node()).or_default().extend(member.out());
    }
    let out_by_node: Vec<SpanSet> = out_by_node.into_values().map(SpanSet::from_iter).collect();
    let nodes_out: Steps = out_by_node.iter().flat_map(SpanSet::iter).map(|span| (span, 1)).collect();
    let down = nodes_out.above(sla.tolerated_node_count.into());
    let mut counted: SpanSet = members.iter().map(|member| member.span).collect();
    if sla.excused == Excused::Removed {
        let excused: SpanSet = members.iter().flat_map(|it| it.health.excused.inside(it.span)).collect();
        counted = counted.minus(&excused.minus(&down));
    }
    let hours = |spans: &SpanSet| exact::fraction(spans.length().into(), HOUR.into());
    let downtime = Downtime {
        down_hours: hours(&down),
        counted_hours: hours(&counted),
        whole_value: value_by_model(members, rates, |member| member.time(member.span.length())),
        lost_value: value_by_model(members, rates, |member| member.time(down.length_inside(member.span))),
    };
    (downtime, down)
}

fn pool_downtime(sla: &Sla, members: &[Member], charges: &[Charges], rates: &[(&Model, Exact)]) -> Downtime {
    let out = |member: &Member| member.time(member.health.out.length_inside(member.span));
    let removed = |member: &Member| match sla.excused {
        Excused::Removed => {
            member.time(member.health.excused.minus(&member.health.out).length_inside(member.span))
        }
        Excused::Up => GpuTime::ZERO,
    };
    let billable: Exact = charges.iter().map(|it| it.under_sla().hours).sum();
    Downtime {
        down_hours: members.iter().map(out).sum::<GpuTime>().hours(),
        counted_hours: billable - members.iter().map(removed).sum::<GpuTime>().hours(),
        whole_value: charges.iter().map(|it| it.under_sla().value).collect(),
        lost_value: value_by_model(members, rates, out),
    }
}

/// The incidents that had a GPU out while the unit was down.
fn incidents(members: &[Member], down: &SpanSet) -> BTreeSet<FactName> {
    let mut names = BTreeSet::new();
    for member in members {
        for lost in member.out().flat_map(|out| down.inside(out)) {
            let causes =
                member.health.incidents.iter().filter(|it| it.cause.is_outage() && it.span.overlaps(lost));
            names.extend(causes.map(|incident| incident.name.clone()));
        }
    }
    names
}

fn credit(unit: String, sla: &Sla, downtime: Downtime, incidents: BTreeSet<FactName>) -> UnitCredit {
    let Downtime { down_hours, counted_hours, whole_value, lost_value } = downtime;
    let mut earned = UnitCredit {
        out: BTreeMap::new(),
        unit,
        down_hours,
        counted_hours,
        tier: None,
        value: exact::zero(),
        credit: exact::zero(),
        incidents,
        credit_by_model: Vec::new(),
    };
    let uptime = earned.uptime();
    let (values, factor) = match &sla.remedy {
        Remedy::Multiplier(multiplier) => (lost_value, uptime.map(|_| exact::from_decimal(*multiplier))),
        Remedy::Tiers(tiers) => {
            let is_missed =
                |tier: &&Tier| uptime.as_ref().is_some_and(|uptime| *uptime < exact::percent(tier.below));
            earned.tier = tiers.iter().filter(is_missed).max_by_key(|tier| tier.credit).copied();
            (whole_value, earned.tier.map(|tier| exact::percent(tier.credit)))
        }
    };
    let factor = factor.unwrap_or_else(exact::zero);
    earned.value = values.iter().sum();
    earned.credit = &earned.value * &factor;
    earned.credit_by_model = values.iter().map(|value| value * &factor).collect();
    earned
}
