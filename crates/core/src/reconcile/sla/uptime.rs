//! Uptime of each SLA unit, and the credit that it earns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use num_traits::Signed;

use super::exposure::{Exposure, Health};
use super::swaps::Slots;
use crate::facts::{Excused, FactName, Remedy, Sla, SlaUnit, Tier};
use crate::reconcile::holdings::Holding;
use crate::reconcile::pricing::Charges;
use crate::values::exact::{self, Exact};
use crate::values::{GpuId, GpuTime, HOUR, Millis, Span, SpanSet, Steps};

/// The downtime of one SLA unit in a period, and the credit that it earns before the cap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnitCredit {
    /// The name of the GPU, node or rack, or else `cluster` or `pool`.
    pub unit: String,
    /// The hardware that was swapped in, and continued the unit.
    pub continued_by: BTreeSet<String>,
    /// The time that was lost, in clock hours or, for a pool, in GPU-hours.
    pub down_hours: Exact,
    /// The denominator of uptime, in the same unit.
    pub counted_hours: Exact,
    /// The tier that applies, if the SLA has tiers and uptime fell below one.
    pub tier: Option<Tier>,
    /// The value to which the tier's percentage or the multiplier applies.
    pub value: Exact,
    pub credit: Exact,
    pub incidents: BTreeSet<FactName>,
    /// The time that counted as down, for each GPU of the unit.
    pub(crate) out: BTreeMap<GpuId, Arc<SpanSet>>,
    /// Each model's part of `credit`, in the order of the period's charges.
    pub(crate) credit_by_model: Vec<Exact>,
}

impl UnitCredit {
    /// Uptime as a fraction of 1, or `None` if no time counts.
    pub fn uptime(&self) -> Option<Exact> {
        self.counted_hours.is_positive().then(|| exact::whole(1) - &self.down_hours / &self.counted_hours)
    }
}

/// One use of one GPU in a unit, cut to the period.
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
        self.holding.stay.node_or_gpu()
    }

    fn time(&self, length: Millis) -> GpuTime {
        GpuTime::new(self.holding.share_units, length)
    }
}

/// A unit's downtime, with values listed by model in the order of the charges.
struct Downtime {
    down_hours: Exact,
    counted_hours: Exact,
    /// The value that a tier's percentage applies to: the unit's hours in use or, for a pool, the
    /// charges.
    whole_value: Vec<Exact>,
    /// The value that a multiplier applies to: the hours in use that were lost.
    lost_value: Vec<Exact>,
}

/// The units that were down in `window`, in order of name.
pub(crate) fn unit_credits(
    sla: &Sla,
    (exposure, slots): (&Exposure, &Slots),
    charges: &[Charges],
    window: Span,
) -> Vec<UnitCredit> {
    let mut units = members_by_unit(sla, exposure, slots, window);
    units.retain(|_, members| members.iter().any(|member| member.out().next().is_some()));
    let rates: Vec<HourValues> = charges.iter().map(HourValues::new).collect();

    let mut credits = Vec::new();
    for (unit, members) in units {
        let (downtime, down) = match sla.unit {
            // A pool loses each GPU's time out whenever it falls, so all of the window counts.
            SlaUnit::Pool => (pool_downtime(sla, &members, charges, &rates), SpanSet::from_iter([window])),
            _ => unit_downtime(sla, &members, &rates),
        };
        if downtime.down_hours.is_positive() {
            let down = Arc::new(down);
            let out = counted_down(sla, &members, &down);
            let incidents = incidents_behind(&members, &down);
            let continued_by = slots.successors.get(unit).cloned().unwrap_or_default();
            credits.push(UnitCredit {
                out,
                continued_by,
                ..earned_credit(unit.to_owned(), sla, downtime, incidents)
            });
        }
    }
    credits
}

/// Groups the uses in `window` by the name of their SLA unit.
fn members_by_unit<'a>(
    sla: &Sla,
    exposure: &'a Exposure,
    slots: &'a Slots,
    window: Span,
) -> BTreeMap<&'a str, Vec<Member<'a>>> {
    let mut units: BTreeMap<&str, Vec<Member>> = BTreeMap::new();
    for holding in exposure.uses.iter().chain(&slots.bridges) {
        let Some(span) = holding.span.overlap(window) else { continue };
        let Some(health) = exposure.health.get(&holding.stay.gpu) else { continue };
        for (span, unit) in slots.units_of(sla.unit, holding, span) {
            units.entry(unit).or_default().push(Member { holding, span, health });
        }
    }
    units
}

/// The time that counts as down for each GPU: when its unit was `down` or, in a pool, when the GPU was out.
fn counted_down(sla: &Sla, members: &[Member], down: &Arc<SpanSet>) -> BTreeMap<GpuId, Arc<SpanSet>> {
    if sla.unit != SlaUnit::Pool {
        // The GPUs share one set, since every bill works this out and a cluster has thousands of GPUs.
        return members.iter().map(|member| (member.holding.stay.gpu.clone(), down.clone())).collect();
    }
    let mut out: BTreeMap<_, Vec<Span>> = BTreeMap::new();
    for member in members {
        out.entry(member.holding.stay.gpu.clone()).or_default().extend(member.out());
    }
    out.into_iter().map(|(gpu, spans)| (gpu, Arc::new(spans.into_iter().collect()))).collect()
}

/// What an hour of one model is worth under the SLA, at each of its places.
struct HourValues<'c> {
    charges: &'c Charges<'c>,
    by_place: Vec<Exact>,
}

impl<'c> HourValues<'c> {
    fn new(charges: &'c Charges<'c>) -> Self {
        Self {
            charges,
            by_place: charges.places.iter().map(|place| charges.under_sla_at(place).average_rate()).collect(),
        }
    }
}

/// The value of the members' `time` for each model, in the order of `rates`.
fn value_by_model(members: &[Member], rates: &[HourValues], time: impl Fn(&Member) -> GpuTime) -> Vec<Exact> {
    let value_of = |HourValues { charges, by_place }: &HourValues| {
        let mut times = vec![GpuTime::ZERO; by_place.len()];
        for member in members.iter().filter(|member| member.holding.model == *charges.model) {
            times[charges.place_of(&member.holding.stay)] += time(member);
        }
        times.into_iter().zip(by_place).map(|(time, rate)| time.hours() * rate).sum()
    };
    rates.iter().map(value_of).collect()
}

/// The downtime of any unit but a pool, and the time for which the unit was down.
fn unit_downtime(sla: &Sla, members: &[Member], rates: &[HourValues]) -> (Downtime, SpanSet) {
    let mut out_by_node: BTreeMap<&str, Vec<Span>> = BTreeMap::new();
    for member in members {
        out_by_node.entry(member.node()).or_default().extend(member.out());
    }
    let out_by_node: Vec<SpanSet> = out_by_node.into_values().map(SpanSet::from_iter).collect();
    let nodes_out: Steps = out_by_node.iter().flat_map(SpanSet::iter).map(|span| (span, 1)).collect();
    let down = nodes_out.above(sla.tolerated_node_count.into());

    let mut counted: SpanSet = members.iter().map(|member| member.span).collect();
    if sla.excused == Excused::Removed {
        let excused: SpanSet =
            members.iter().flat_map(|member| member.health.excused.inside(member.span)).collect();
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

/// The downtime of a pool, which is measured in GPU-hours against the billable hours.
fn pool_downtime(sla: &Sla, members: &[Member], charges: &[Charges], rates: &[HourValues]) -> Downtime {
    let out = |member: &Member| member.time(member.health.out.length_inside(member.span));
    let removed = |member: &Member| match sla.excused {
        Excused::Removed => {
            let excused = member.health.excused.inside(member.span);
            member.time(excused.map(|span| span.length() - member.health.out.length_inside(span)).sum())
        }
        Excused::Up => GpuTime::ZERO,
    };
    let billable: Exact = charges.iter().map(|of_model| of_model.under_sla().hours).sum();
    Downtime {
        down_hours: members.iter().map(out).sum::<GpuTime>().hours(),
        counted_hours: billable - members.iter().map(removed).sum::<GpuTime>().hours(),
        whole_value: charges.iter().map(|of_model| of_model.under_sla().value).collect(),
        lost_value: value_by_model(members, rates, out),
    }
}

/// The incidents that had a GPU out while the unit was down.
fn incidents_behind(members: &[Member], down: &SpanSet) -> BTreeSet<FactName> {
    let mut names = BTreeSet::new();
    for member in members {
        for lost in member.out().flat_map(|out| down.inside(out)) {
            names.extend(member.health.causes.overlapping(lost).into_iter().copied().cloned());
        }
    }
    names
}

/// Applies the SLA's remedy to a unit's downtime. The caller fills in `out` and `continued_by`.
fn earned_credit(unit: String, sla: &Sla, downtime: Downtime, incidents: BTreeSet<FactName>) -> UnitCredit {
    let Downtime { down_hours, counted_hours, whole_value, lost_value } = downtime;
    let mut earned = UnitCredit {
        out: BTreeMap::new(),
        continued_by: BTreeSet::new(),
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
