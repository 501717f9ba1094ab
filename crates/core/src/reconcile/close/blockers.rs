//! The facts behind what blocks a close. Some are other contracts', so they are for whoever closes,
//! and never on the statement.

use std::collections::BTreeSet;

use super::resume_point::open_holdings;
use crate::facts::{AllocationKind, Contract, Fact, FactName};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{Finding, FindingKind, LISTED_MAX};
use crate::reconcile::holdings::{
    Holding, Holdings, contested_time, occupants_of, rows_in_excess, rows_of_holding,
};
use crate::values::{NodeId, Span};

/// Adds to each of `blockers`, which are of the contract's `window`, the facts that clash or fall short.
pub(crate) fn name_facts<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    window: Span,
    blockers: &mut [Finding],
) -> Result<()> {
    let holdings = open_holdings(context, contract)?;
    for blocker in blockers {
        let mut facts: BTreeSet<FactName> = BTreeSet::new();
        let is_named = |subject: &dyn ToString| blocker.subjects.contains(&subject.to_string());
        let in_window = holdings.by_gpu.values().flatten().filter(|it| it.span.overlaps(window));
        match blocker.kind {
            FindingKind::OversubscribedGpu => facts = clashing_rows(context, &holdings, window)?,
            FindingKind::UnpricedUse => {
                let is_unpriced = |it: &&Holding| match it.kind {
                    AllocationKind::Use => is_named(&it.model),
                    AllocationKind::Spot => is_named(&format!("{} spot", it.model)),
                    AllocationKind::Spare => false,
                };
                for holding in in_window.filter(is_unpriced).take(LISTED_MAX) {
                    facts.extend(
                        rows_of_holding(context, &holdings, holding, holding.span.clip(window)).cloned(),
                    );
                }
            }
            FindingKind::MissingRack => {
                let rackless = in_window.filter(|it| is_named(&it.stay.gpu));
                let rows = rackless.flat_map(|it| context.book.inventory_rows(&it.stay.gpu));
                facts.extend(rows.filter(|row| row.rack.is_none()).map(|row| Fact::Gpu(row.clone()).name()));
            }
            _ => {}
        }
        // The contract's own come first, and leave room for those that they clash with.
        blocker.facts.truncate(if facts.is_empty() { LISTED_MAX } else { LISTED_MAX / 2 });
        facts.retain(|name| !blocker.facts.contains(name));
        blocker.facts.extend(facts.into_iter().take(LISTED_MAX - blocker.facts.len()));
    }
    Ok(())
}

fn clashing_rows(context: &Context, holdings: &Holdings, window: Span) -> Result<BTreeSet<FactName>> {
    let mut facts = BTreeSet::new();
    let mut nodes: BTreeSet<&NodeId> = BTreeSet::new();
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        nodes.extend(gpu_holdings.iter().filter_map(|holding| holding.stay.listed_node()));
        let occupants = occupants_of(context, gpu, window)?;
        let Some(own) = occupants.get(&holdings.contract.id) else { continue };
        let contested = contested_time(context, own, &occupants, window);
        let clashing =
            occupants.values().flatten().filter(|occupant| contested.length_inside(occupant.span) > 0);
        facts.extend(clashing.map(|occupant| occupant.name.clone()));
    }
    for node in nodes {
        facts.extend(rows_in_excess(context, node, window)?.into_iter().cloned());
    }
    Ok(facts)
}
