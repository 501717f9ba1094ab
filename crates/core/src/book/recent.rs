//! The versions of allocations that are in memory, because they are later than the saved history.

use std::sync::Arc;

use imbl::Vector;

use super::index::ByEnd;
use super::overlay_map::OverlayMap;
use super::saved::Footprint;
use super::{Recorded, Revision};
use crate::facts::{Fact, FactName, Target};
use crate::values::ContractId;

#[derive(Debug, Clone, Default)]
pub(super) struct Recent {
    pub(super) by_name: OverlayMap<FactName, Arc<Recorded>>,
    pub(super) by_contract: ByEnd<ContractId>,
    pub(super) by_target: ByEnd<Target>,
    /// The journal entries of the saved versions that these replace.
    hidden: OverlayMap<u64, ()>,
    /// Every revision, in order of position.
    pub(super) log: Vector<Arc<Revision>>,
    /// The same revisions, under the contract of either side. A write copies its neighbours in the map, and an `Arc`
    /// is much quicker to copy than a `Vector`.
    revisions: OverlayMap<ContractId, Arc<Vector<Arc<Revision>>>>,
}

fn contract_of(recorded: &Recorded) -> Option<&ContractId> {
    recorded.fact.contract()
}

impl Recent {
    pub(super) fn record(&mut self, revision: &Arc<Revision>) {
        if let Some(old) = &revision.old {
            if self.by_name.get(&old.name).is_some() {
                self.set(old, false);
            } else {
                self.hidden.insert(old.entry, ());
            }
        }
        if let Some(new) = &revision.new {
            self.set(new, true);
        }

        self.log.push_back(revision.clone());
        let old_contract = revision.old.as_deref().and_then(contract_of);
        let new_contract =
            revision.new.as_deref().and_then(contract_of).filter(|id| Some(*id) != old_contract);
        for contract in old_contract.into_iter().chain(new_contract) {
            Arc::make_mut(self.revisions.get_or_default(contract.clone())).push_back(revision.clone());
        }
    }

    /// Takes back the latest revision that is still in force. It stays in the lists of revisions.
    pub(super) fn undo(&mut self, revision: &Revision) {
        if let Some(new) = &revision.new {
            self.set(new, false);
        }
        if let Some(old) = &revision.old
            && self.hidden.remove(&old.entry).is_none()
        {
            self.set(old, true);
        }
    }

    fn set(&mut self, recorded: &Arc<Recorded>, is_standing: bool) {
        let Fact::Allocation(row) = &recorded.fact else { return };
        if is_standing {
            self.by_name.insert(recorded.name.clone(), recorded.clone());
        } else {
            self.by_name.remove(&recorded.name);
        }
        self.by_contract.set(&row.contract, row.span.end, recorded, is_standing);
        self.by_target.set(&row.target, row.span.end, recorded, is_standing);
    }

    /// Whether a version that the saved history has as standing has been replaced since.
    pub(super) fn hides(&self, saved: &Recorded) -> bool {
        self.hidden.get(&saved.entry).is_some()
    }

    /// The revisions of the contract's allocations, in order of position.
    pub(super) fn revisions_of<'a>(
        &'a self,
        contract: &ContractId,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Revision>> + use<'a> {
        self.revisions.get(contract).into_iter().flat_map(|revisions| revisions.iter())
    }

    /// Adds what the contract's versions up to `position` have named.
    pub(super) fn add_footprint(&self, contract: &ContractId, position: i64, footprint: &mut Footprint) {
        let revisions = self.revisions_of(contract).take_while(|revision| revision.position <= position);
        for version in revisions.filter_map(|revision| revision.new.as_ref()) {
            if let Fact::Allocation(row) = &version.fact
                && row.contract == *contract
            {
                footprint.targets.insert(row.target.clone());
                footprint.has_sessions |= row.session.is_some();
            }
        }
    }
}
