//! Writes a new version of a fact to the book, and takes one back.

use std::sync::Arc;

use super::{Book, Recorded, Revision, Topic, WithdrawnContract};
use crate::facts::{Change, Contract, Fact, Kind};
use crate::values::{ContractId, Site, Span};

/// These are later than anything that a ledger holds.
const SUPPOSED_POSITION: i64 = 1 << 62;
const SUPPOSED_ENTRY: u64 = 1 << 62;

impl Book {
    /// Makes `change`, recorded at `position` in the journal's `entry`, the fact's current version.
    pub fn apply(&mut self, change: &Change, position: i64, entry: u64) {
        self.apply_owned(change.clone(), position, entry);
    }

    /// [`Self::apply`], for a caller that has no further use for `change`.
    pub fn apply_owned(&mut self, change: Change, position: i64, entry: u64) {
        let Change { name, mut fact, void, .. } = change;
        let is_allocation = name.is(Kind::Allocation);
        let old = if is_allocation {
            self.recent.by_name.get(&name).cloned().or_else(|| self.saved_allocation(&name).map(Arc::new))
        } else {
            self.by_kind.get(&name).cloned()
        };
        if let Some(Fact::Allocation(row)) = &mut fact {
            row.contract = self.recent.by_contract.shared(&row.contract);
            row.target = self.recent.by_target.shared(&row.target);
        }

        let is_own_withdrawal =
            Change::is_own_withdrawal(void, fact.as_ref(), old.as_ref().map(|old| &old.fact));
        let new = fact.filter(|_| !void).map(|fact| Arc::new(Recorded { name, fact, entry }));
        let revision = Arc::new(Revision { position, entry, is_own_withdrawal, old, new });
        if is_allocation {
            self.recent.record(&revision);
        } else {
            self.replace(revision.old.as_ref(), revision.new.as_ref());
            self.revisions.record(&revision);
            if let Some(contract) = contract_revised_by(&revision) {
                self.track_withdrawal(contract, Some(&revision));
            }
        }
    }

    /// A copy in which `changes` were written after all else. The book must not be one of the past.
    #[must_use]
    pub(crate) fn supposing(&self, changes: impl IntoIterator<Item = Change>) -> Self {
        let latest = [self.revisions.log.back(), self.recent.log.back()].into_iter().flatten();
        let first_entry = latest.map(|revision| revision.entry + 1).fold(SUPPOSED_ENTRY, u64::max);
        let mut book = self.clone();
        for (entry, change) in (first_entry..).zip(changes) {
            book.apply_owned(change, SUPPOSED_POSITION, entry);
        }
        book
    }

    /// Takes back the latest revision of a resident fact that is still in force. It stays in the lists of revisions.
    pub(super) fn undo(&mut self, revision: &Revision) {
        self.replace(revision.new.as_ref(), revision.old.as_ref());
        if let Some(contract) = contract_revised_by(revision) {
            let mut own = self.revisions.newest_first(&Topic::Contract(contract.clone()));
            let before = own
                .find(|earlier| earlier.entry < revision.entry && contract_revised_by(earlier).is_some())
                .cloned();
            drop(own);
            self.track_withdrawal(contract, before.as_ref());
        }
    }

    fn replace(&mut self, gone: Option<&Arc<Recorded>>, come: Option<&Arc<Recorded>>) {
        if let Some(gone) = gone {
            self.update_indexes(gone, false);
        }
        if let Some(come) = come {
            self.update_indexes(come, true);
        }
    }

    /// Remembers the contract if its `latest` revision withdraws it, and forgets it otherwise.
    fn track_withdrawal(&mut self, id: &ContractId, latest: Option<&Arc<Revision>>) {
        if let Some(withdrawal) = latest.filter(|revision| revision.new.is_none())
            && let Some(Fact::Contract(contract)) = withdrawal.old.as_ref().map(|old| &old.fact)
        {
            let term = Span::new(contract.term.start, contract.term.start);
            let ended = Contract { term, ..contract.as_ref().clone() };
            let withdrawn = WithdrawnContract { contract: ended, withdrawal: withdrawal.clone() };
            self.withdrawn_contracts.insert(id.clone(), Arc::new(withdrawn));
        } else {
            self.withdrawn_contracts.remove(id);
        }
    }

    /// Adds a resident fact to the indexes for its kind if it `stands`, and otherwise takes it out of them.
    fn update_indexes(&mut self, recorded: &Arc<Recorded>, stands: bool) {
        if stands {
            self.by_kind.insert(recorded.name.clone(), recorded.clone());
        } else {
            self.by_kind.remove(&recorded.name);
        }
        match &recorded.fact {
            Fact::Contract(contract) => {
                self.contracts.set(&contract.id, recorded, stands);
                for account in &contract.accounts {
                    self.accounts.set(account, recorded, stands);
                }
            }
            Fact::Credit(credit) => self.grants.set(&credit.contract, recorded, stands),
            Fact::Concession(concession) => self.grants.set(&concession.contract, recorded, stands),
            Fact::Prepayment(prepayment) => self.grants.set(&prepayment.contract, recorded, stands),
            Fact::Charge(charge) => self.grants.set(&charge.contract, recorded, stands),
            Fact::Claim(claim) => self.grants.set(&claim.contract, recorded, stands),
            Fact::Undelivered(undelivered) => self.undelivered.set(&undelivered.contract, recorded, stands),
            Fact::Price(price) => self.prices.set(&price.model, recorded, stands),
            Fact::ListedItem(listed) => self.item_prices.set(&listed.price.item, recorded, stands),
            Fact::ItemUse(used) => self.item_uses.set(&used.contract, used.span().end, recorded, stands),
            Fact::ModelName(entry) => self.model_names.set(&entry.product_name, recorded, stands),
            Fact::Gpu(gpu) => {
                self.product_names.count(&gpu.model, stands);
                if let Some(site) = Site::named(&gpu.site) {
                    self.sites.count(&site, stands);
                }
                self.stays_by_gpu.set(&gpu.id, recorded, stands);
                self.stays_by_node.set(&gpu.node, recorded, stands);
            }
            Fact::Registration(registration) => {
                if let Some(product_name) = &registration.product_name {
                    self.product_names.count(product_name, stands);
                }
                self.stays_by_gpu.set(&registration.gpu, recorded, stands);
                if let Some(node) = &registration.node {
                    self.stays_by_node.set(node, recorded, stands);
                }
            }
            Fact::Incident(incident) => self.incidents.set(&incident.target, recorded, stands),
            Fact::Instance(instance) => {
                self.instances.set(&instance.id, recorded, stands);
                self.instances.set(&instance.partition.gpu, recorded, stands);
            }
            Fact::Fault(fault) => self.faults.set(&fault.gpu, recorded, stands),
            Fact::Allocation(_)
            | Fact::Provider(_)
            | Fact::SampleImport(_)
            | Fact::Business(_)
            | Fact::PartialAllocation(_)
            | Fact::Caveat(_) => {}
        }
    }
}

/// The contract whose own fact `revision` adds, amends or withdraws.
fn contract_revised_by(revision: &Revision) -> Option<&ContractId> {
    match &revision.sides().next()?.fact {
        Fact::Contract(contract) => Some(&contract.id),
        _ => None,
    }
}
