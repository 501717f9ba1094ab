//! When each GPU joined and left a contract within one period, and whether it left in trouble.

use std::collections::BTreeMap;

use super::exposure::Exposure;
use crate::facts::SlaUnit;
use crate::reconcile::holdings::Holding;
use crate::values::{DAY, GpuId, Instant, Millis, Span, SpanSet};

/// A swap takes time: hardware may leave this long after its incident ends, and be replaced this long after it
/// leaves.
pub(super) const GRACE: Millis = DAY;

/// An unbroken stretch in which the SLA treats a GPU as in use.
pub(super) struct Run<'e> {
    pub(super) span: Span,
    pub(super) first: &'e Holding,
    pub(super) last: &'e Holding,
    /// Whether `last` is the holding of a drained GPU.
    pub(super) ends_drained: bool,
}

/// Each GPU's runs that overlap the period, in order of time.
pub(super) type Runs<'e> = BTreeMap<&'e GpuId, Vec<Run<'e>>>;

/// A GPU that left during an incident on its node or rack, or soon after one.
pub(super) struct Departure<'e> {
    pub(super) holding: &'e Holding,
    /// When the incident began.
    pub(super) troubled_since: Instant,
    /// Until when its place is kept. A whole node leaves for one GPU's fault, and keeps its place as long as that
    /// GPU does.
    pub(super) kept_until: Instant,
}

/// The name of the unit that `holding` is in by itself. A GPU with no rack is in no `rack` unit.
pub(super) fn own_unit(unit: SlaUnit, holding: &Holding) -> Option<&str> {
    match unit {
        SlaUnit::Gpu => Some(holding.stay.gpu.as_str()),
        SlaUnit::Node => Some(holding.stay.node_or_gpu()),
        SlaUnit::Rack => holding.stay.rack.as_ref().map(|rack| rack.as_str()),
        SlaUnit::Cluster | SlaUnit::Pool => Some(unit.as_str()),
    }
}

impl Run<'_> {
    /// When the contract's own use of the GPU ends.
    pub(super) fn use_end(&self) -> Instant {
        if self.ends_drained { self.last.span.start } else { self.span.end }
    }
}

pub(super) fn runs_in<'e>(exposure: &'e Exposure, window: Span) -> Runs<'e> {
    let mut uses = Vec::from_iter(exposure.uses.iter().enumerate());
    uses.retain(|(_, holding)| holding.span.overlaps(window) && !holding.stay.is_unplaced);
    uses.sort_by_key(|(_, holding)| holding.span.start);

    let mut runs = Runs::new();
    for (index, holding) in uses {
        let ends_drained = index >= exposure.first_drained;
        let own = runs.entry(&holding.stay.gpu).or_default();
        match own.last_mut().filter(|run| holding.span.start <= run.span.end) {
            Some(run) if holding.span.end > run.span.end => {
                *run =
                    Run { span: run.span.hull(holding.span), first: run.first, last: holding, ends_drained };
            }
            Some(_) => {}
            None => own.push(Run { span: holding.span, first: holding, last: holding, ends_drained }),
        }
    }
    runs
}

/// The departures within `window`, in order of `troubled_since`.
pub(super) fn departures<'e>(
    unit: SlaUnit,
    exposure: &Exposure,
    runs: &Runs<'e>,
    window: Span,
) -> Vec<Departure<'e>> {
    // Hardware is swapped by the node at least, whatever the SLA measures.
    let group_of = |holding: &'e Holding| match &holding.stay.rack {
        Some(rack) if unit == SlaUnit::Rack => rack.as_str(),
        _ => holding.stay.node_or_gpu(),
    };
    let mut troubles: BTreeMap<&str, Vec<Span>> = BTreeMap::new();
    for (gpu, own) in runs {
        let Some(health) = exposure.health.get(*gpu) else { continue };
        for run in own {
            // An incident that begins as the GPU leaves is found too.
            let reach = Span::new(run.span.start.max(window.start), run.span.end + 1).clip(window);
            troubles.entry(group_of(run.last)).or_default().extend(health.troubled.inside(reach));
        }
    }
    let troubles: BTreeMap<&str, SpanSet> =
        troubles.into_iter().map(|(group, spans)| (group, spans.into_iter().collect())).collect();

    let mut departures = Vec::new();
    let mut drained_until: BTreeMap<(&str, Instant), Instant> = BTreeMap::new();
    for run in runs.values().flatten().filter(|run| run.span.end < window.end) {
        let group = group_of(run.last);
        let lately = Span::new(run.span.end + -GRACE, run.span.end + 1);
        let Some(troubled) = troubles.get(group) else { continue };
        let Some(recent) = troubled.inside(lately).next() else { continue };
        let troubled_since = troubled.member_at(recent.start).unwrap_or(recent).start;
        if run.ends_drained {
            let until = drained_until.entry((group, troubled_since)).or_default();
            *until = run.span.end.max(*until);
        }
        departures.push(Departure { holding: run.last, troubled_since, kept_until: run.span.end });
    }

    for departure in &mut departures {
        if let Some(until) = drained_until.get(&(group_of(departure.holding), departure.troubled_since)) {
            departure.kept_until = departure.kept_until.max(*until);
        }
    }
    departures.sort_by_key(|departure| departure.troubled_since);
    departures
}
