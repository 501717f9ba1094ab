//! The facts behind what blocks a close. Some are other contracts', so they are for whoever closes,
//! and never on the statement.

use std::collections::BTreeSet;

use super::account::{Account, Holding};
use super::findings::{Finding, FindingKind, LISTED_MAX};
use super::{Reconciler, Result};
use crate::facts::{AllocationKind, Contract, Fact, FactName, Target};
use crate::{NodeId, Span, SpanSet};

impl<'a> Reconciler<'a> {
    /// Adds to each of `blockers`, which are of the contract's `window`, the facts that clash or fall short.
    pub fn name_facts(&self, contract: &'a Contract, window: Span, blockers: &mut [Finding]) -> Result<()> {
        let account = self.open_account(contract)?;
        for blocker in blockers {
            let mut facts: BTreeSet<FactName> = BTreeSet::new();
            let is_named = |subject: &dyn ToString| blocker.subjects.contains(&subject.to_string());
            let in_window = account.holdings.values().flatten().filter(|it| it.span.overlaps(window));
            match blocker.kind {
                FindingKind::OversubscribedGpu => facts = self.clashing_rows(&account, window)?,
                FindingKind::UnpricedUse => {
                    let is_unpriced = |it: &&Holding| match it.kind {
                        AllocationKind::Use => is_named(&it.model),
                        AllocationKind::Spot => is_named(&format!("{} spot", it.model)),
                        AllocationKind::Spare => false,
                    };
                    for holding in in_window.filter(is_unpriced).take(LISTED_MAX) {
                        facts.extend(
                            self.rows_of_holding(&account, holding, holding.span.clip(window)).cloned(),
                        );
                    }
                }
                FindingKind::MissingRack => {
                    let rackless = in_window.filter(|it| is_named(&it.stay.gpu));
                    let rows = rackless.flat_map(|it| self.book.inventory_rows(&it.stay.gpu));
                    facts.extend(
                        rows.filter(|row| row.rack.is_none()).map(|row| Fact::Gpu(row.clone()).name()),
                    );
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

    fn clashing_rows(&self, account: &Account, window: Span) -> Result<BTreeSet<FactName>> {
        let mut facts = BTreeSet::new();
        let mut nodes: BTreeSet<&NodeId> = BTreeSet::new();
        for (gpu, holdings) in &account.holdings {
            nodes.extend(holdings.iter().filter_map(|holding| holding.stay.listed_node()));
            let claims = self.claims_on(gpu, window)?;
            let Some(own) = claims.get(&account.contract.id) else { continue };
            let contested = self.contested(own, &claims, window);
            let clashing = claims.values().flatten().filter(|claim| contested.length_inside(claim.span) > 0);
            facts.extend(clashing.map(|claim| claim.name.clone()));
        }
        for node in nodes {
            facts.extend(self.rows_in_excess(node, window)?.into_iter().cloned());
        }
        Ok(facts)
    }

    /// Every contract's rows on `node` and its GPUs, while counts put more there than it has.
    pub(super) fn rows_in_excess(&self, node: &NodeId, window: Span) -> Result<Vec<&'a FactName>> {
        let crowded: SpanSet = self.excess_on(node, window)?.into_iter().map(|(span, _)| span).collect();
        let Some(hull) = crowded.hull() else { return Ok(Vec::new()) };
        let targets = self.book.gpus_of(node).cloned().map(Target::Gpu).chain([Target::Node(node.clone())]);
        let rows = targets.flat_map(|target| self.book.placed_on(&target, hull.start));
        let in_use = rows.filter(|(_, row, _)| row.kind != AllocationKind::Spare);
        Ok(in_use
            .filter(|(_, _, placed)| crowded.length_inside(placed.span) > 0)
            .map(|(name, ..)| name)
            .collect())
    }
}
