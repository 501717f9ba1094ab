//! The facts behind what blocks a close. Some are other contracts', so they are for whoever closes,
//! and never on the statement.

use std::collections::BTreeSet;

use super::resume_point::open_holdings;
use crate::facts::{AllocationKind, Contract, Fact, FactName, Gpu};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{Finding, FindingKind, LISTED_MAX};
use crate::reconcile::holdings::{
    Holding, Holdings, RowIndex, contested_time, may_be_contested, occupants_of, rows_in_excess,
};
use crate::values::{NodeId, Span};

/// Adds to each of `blockers` the facts that must be fixed to lift it. `window` is the billed time of the
/// period that they block.
pub(crate) fn name_facts<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    window: Span,
    blockers: &mut [Finding],
) -> Result<()> {
    let holdings = open_holdings(context, contract)?;
    for blocker in blockers {
        let mut facts = match blocker.kind {
            FindingKind::OversubscribedGpu => clashing_rows(context, &holdings, window)?,
            FindingKind::UnpricedUse => unpriced_rows(context, &holdings, window, &blocker.subjects),
            FindingKind::MissingRack => {
                inventory_rows(context, &holdings, window, &blocker.subjects, |row| row.rack.is_none())
            }
            FindingKind::MissingSite => {
                inventory_rows(context, &holdings, window, &blocker.subjects, |row| {
                    row.site.trim().is_empty()
                })
            }
            _ => BTreeSet::new(),
        };

        // The facts that the blocker already names come first, but leave half of the room for the new ones.
        blocker.facts.truncate(if facts.is_empty() { LISTED_MAX } else { LISTED_MAX / 2 });
        facts.retain(|name| !blocker.facts.contains(name));
        blocker.facts.extend(facts.into_iter().take(LISTED_MAX - blocker.facts.len()));
    }
    Ok(())
}

/// The allocations behind the holdings in `window` whose model is among the blocker's `subjects`.
fn unpriced_rows(
    context: &Context,
    holdings: &Holdings,
    window: Span,
    subjects: &[String],
) -> BTreeSet<FactName> {
    let is_unpriced = |holding: &&Holding| match holding.kind {
        AllocationKind::Use => subjects.contains(&holding.model.to_string()),
        AllocationKind::Spot => subjects.contains(&format!("{} spot", holding.model)),
        AllocationKind::Spare => false,
    };
    let in_window = holdings.by_gpu.values().flatten().filter(|holding| holding.span.overlaps(window));

    let rows = RowIndex::new(context, holdings, window);
    let mut facts = BTreeSet::new();
    for holding in in_window.filter(is_unpriced).take(LISTED_MAX) {
        facts.extend(rows.behind(holding, holding.span.clip(window)).into_iter().cloned());
    }
    facts
}

/// The inventory rows that lack something, of the GPUs held in `window` that are among the blocker's `subjects`.
fn inventory_rows(
    context: &Context,
    holdings: &Holdings,
    window: Span,
    subjects: &[String],
    is_lacking: fn(&Gpu) -> bool,
) -> BTreeSet<FactName> {
    let in_window = holdings.by_gpu.values().flatten().filter(|holding| holding.span.overlaps(window));
    let named = in_window.filter(|holding| subjects.contains(&holding.stay.gpu.to_string()));
    let rows = named.flat_map(|holding| context.book.inventory_rows(&holding.stay.gpu));
    rows.filter(|row| is_lacking(row)).map(|row| Fact::Gpu(row.clone()).name()).collect()
}

/// The allocations, of any contract, that oversubscribe this contract's GPUs or their nodes in `window`.
fn clashing_rows(context: &Context, holdings: &Holdings, window: Span) -> Result<BTreeSet<FactName>> {
    let mut facts = BTreeSet::new();
    let mut nodes: BTreeSet<&NodeId> = BTreeSet::new();
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        nodes.extend(gpu_holdings.iter().filter_map(|holding| holding.stay.listed_node()));
        let spans = gpu_holdings.iter().map(|holding| holding.span.clip(window));
        if !may_be_contested(context, gpu, holdings.contract.period_at(window.start), spans)? {
            continue;
        }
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
