//! Every incident on a contract's GPUs in a period, with why it did or did not earn a credit.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::Signed;

use super::incidents::Outage;
use crate::derive::GpuIncident;
use crate::facts::{AllocationKind, Contract, Fact, FactName, keyword_enum};
use crate::reconcile::bill::{Bill, bills_of};
use crate::reconcile::close::holdings_to_bill;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, holdings_around};
use crate::reconcile::sla::{Health, exposure_of};
use crate::values::{GpuId, Period, Span, SpanIndex};

keyword_enum! {
    /// What an incident came to under the SLA. Of an incident's GPUs, the one that got furthest down this list
    /// speaks for all.
    Verdict, "a verdict" {
        /// Its GPUs were spot or spare, which no SLA covers.
        NotCovered = "not_covered",
        NoSla = "no_sla",
        /// Its cause does not count.
        Excused = "excused",
        TooShort = "too_short",
        /// It lay within an incident whose cause does not count.
        Suspended = "suspended",
        /// Too few nodes were out at once.
        Tolerated = "tolerated",
        /// It counted, and uptime was still good enough.
        WithinSla = "within_sla",
        Earned = "earned",
    }
}

#[derive(Debug, Clone)]
pub struct JudgedIncident {
    pub outage: Outage,
    pub verdict: Verdict,
    /// Whether it had not ended by the present moment.
    pub is_ongoing: bool,
}

/// The incidents on the GPUs that the contract held in `period`, or that its SLA kept a place for, in order of start.
pub(crate) fn judged_incidents<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
) -> Result<Vec<JudgedIncident>> {
    let sla = contract.terms(period).sla.filter(|_| contract.bills(period));
    let holdings = match sla {
        Some(_) => holdings_to_bill(context, contract, period)?,
        None => holdings_around(context, contract, contract.period_span(period).start)?,
    };
    let window = holdings.window(period);
    let exposure = sla.map(|sla| exposure_of(context, &holdings, sla)).transpose()?;

    let mut held: BTreeMap<&GpuId, Vec<(Span, &Holding)>> = BTreeMap::new();
    let own = holdings
        .by_gpu
        .values()
        .flatten()
        .filter(|holding| holding.kind != AllocationKind::Use || sla.is_none());
    for holding in own.chain(exposure.iter().flat_map(|exposure| &exposure.uses)) {
        held.entry(&holding.stay.gpu)
            .or_default()
            .extend(holding.span.overlap(window).map(|span| (span, holding)));
    }

    let mut by_name: BTreeMap<&FactName, JudgedIncident> = BTreeMap::new();
    for (gpu, spans) in held {
        let incidents = context.inventory.incidents(gpu)?;
        let index: SpanIndex<&Holding> =
            if incidents.is_empty() { continue } else { spans.into_iter().collect() };
        let health = exposure.as_ref().and_then(|exposure| exposure.health.get(gpu));
        for incident in &incidents {
            for holding in index.overlapping(incident.span) {
                let span = holding.span.clip(incident.span).clip(window);
                let verdict = verdict_on_gpu(incident, holding, span, health);
                let judged = by_name.entry(incident.name).or_insert_with(|| JudgedIncident {
                    outage: Outage::new(incident, span),
                    verdict,
                    is_ongoing: is_ongoing(context, incident.name),
                });
                judged.outage.add(holding, span);
                judged.verdict = judged.verdict.max(verdict);
            }
        }
    }

    if by_name.values().any(|judged| judged.verdict == Verdict::Tolerated) {
        for (name, verdict) in verdicts_of_units(context, &holdings, period)? {
            if let Some(judged) = by_name.get_mut(&name) {
                judged.verdict = verdict;
            }
        }
    }
    let mut incidents = Vec::from_iter(by_name.into_values());
    incidents.sort_by_key(|judged| judged.outage.span.start);
    Ok(incidents)
}

fn is_ongoing(context: &Context, name: &FactName) -> bool {
    matches!(context.book.get(name), Some(Fact::Incident(incident)) if incident.span.end > context.now)
}

/// How far `incident` gets on one GPU in `span`. Whether it gets further than [`Verdict::Tolerated`] is for its unit.
fn verdict_on_gpu(incident: &GpuIncident, holding: &Holding, span: Span, health: Option<&Health>) -> Verdict {
    match health {
        _ if holding.kind != AllocationKind::Use => Verdict::NotCovered,
        None => Verdict::NoSla,
        Some(_) if !incident.cause.is_outage() => Verdict::Excused,
        Some(health) if health.outages.length_inside(span) == 0 => Verdict::TooShort,
        Some(health) if health.out.length_inside(span) == 0 => Verdict::Suspended,
        Some(_) => Verdict::Tolerated,
    }
}

/// The verdicts of the incidents that had a unit down.
fn verdicts_of_units(
    context: &Context,
    holdings: &Holdings,
    period: Period,
) -> Result<BTreeMap<FactName, Verdict>> {
    let bills: Vec<Bill> = bills_of(context, holdings, period, period)?;
    let units = || bills.iter().flat_map(|bill| &bill.lines).flat_map(|line| &line.sla_units);
    let earning: BTreeSet<&FactName> =
        units().filter(|unit| unit.credit.is_positive()).flat_map(|unit| &unit.incidents).collect();
    let verdict = |name: &FactName| if earning.contains(name) { Verdict::Earned } else { Verdict::WithinSla };
    Ok(units().flat_map(|unit| &unit.incidents).map(|name| (name.clone(), verdict(name))).collect())
}
