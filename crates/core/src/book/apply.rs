//! Writes to the book: a new version of a fact, or a closed statement.

use std::sync::Arc;

use super::{Book, Recorded, Revision, WithdrawnContract};
use crate::facts::{Change, Contract, Fact};
use crate::figures::Closed;
use crate::values::Span;

impl Book {
    /// Makes `change`, recorded at `position` in the journal's `entry`, the fact's current version.
    pub fn apply(&mut self, change: &Change, position: i64, entry: u64) {
        let mut change = change.clone();
        if let Some(Fact::Allocation(row)) = &mut change.fact {
            row.contract = self.allocations_by_contract.shared(&row.contract);
            row.target = self.allocations_by_target.shared(&row.target);
        }

        let revision = self.record_version(change, position, entry);
        if let Some(old) = &revision.old {
            self.update_indexes(old, false);
        }
        if let Some(new) = &revision.new {
            self.update_indexes(new, true);
        }
    }

    /// Records a closed statement.
    pub fn close(&mut self, closed: Closed) {
        self.revisions.settle(&closed.contract, closed.position);
        self.closed.entry(closed.contract.clone()).or_default().insert(closed.period, Arc::new(closed));
    }

    /// Does all that [`Self::apply`] does, except to update the indexes.
    pub(super) fn record_version(&mut self, change: Change, position: i64, entry: u64) -> Arc<Revision> {
        let Change { name, fact, void, .. } = change;
        let named_contract = fact.as_ref().and_then(Fact::contract).cloned();
        let new = fact.filter(|_| !void).map(|fact| Arc::new(Recorded { name: name.clone(), fact, entry }));
        let old = match &new {
            Some(new) => self.by_name.insert(name, new.clone()),
            None => self.by_name.remove(&name),
        };

        let revision = Arc::new(Revision { position, entry, named_contract, old, new });
        self.track_withdrawn_contract(&revision);
        self.revisions.record(&revision);
        revision
    }

    /// Remembers a contract that `revision` withdraws, and forgets one that it makes stand again.
    fn track_withdrawn_contract(&mut self, revision: &Arc<Revision>) {
        let Some(Fact::Contract(contract)) = revision.sides().last().map(|latest| &latest.fact) else {
            return;
        };
        if revision.new.is_some() {
            self.withdrawn_contracts.remove(&contract.id);
        } else {
            let term = Span::new(contract.term.start, contract.term.start);
            let ended = Contract { term, ..contract.as_ref().clone() };
            let withdrawn = WithdrawnContract { contract: ended, withdrawal: revision.clone() };
            self.withdrawn_contracts.insert(contract.id.clone(), Arc::new(withdrawn));
        }
    }

    /// Adds `recorded` to the indexes for its kind if it `stands`, and otherwise takes it out of them.
    pub(super) fn update_indexes(&mut self, recorded: &Arc<Recorded>, stands: bool) {
        if !matches!(recorded.fact, Fact::Allocation(_)) {
            if stands {
                self.by_kind.insert(recorded.name.clone(), recorded.clone());
            } else {
                self.by_kind.remove(&recorded.name);
            }
        }
        match &recorded.fact {
            Fact::Contract(contract) => self.contracts.set(&contract.id, recorded, stands),
            Fact::Credit(credit) => self.grants.set(&credit.contract, recorded, stands),
            Fact::Concession(concession) => self.grants.set(&concession.contract, recorded, stands),
            Fact::Prepayment(prepayment) => self.grants.set(&prepayment.contract, recorded, stands),
            Fact::Charge(charge) => self.grants.set(&charge.contract, recorded, stands),
            Fact::Claim(claim) => self.grants.set(&claim.contract, recorded, stands),
            Fact::Undelivered(undelivered) => self.undelivered.set(&undelivered.contract, recorded, stands),
            Fact::Price(price) => self.prices.set(&price.model, recorded, stands),
            Fact::ModelName(entry) => self.model_names.set(&entry.product_name, recorded, stands),
            Fact::Gpu(gpu) => {
                self.product_names.count(&gpu.model, stands);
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
            Fact::Allocation(allocation) => {
                self.allocations_by_contract.set(&allocation.contract, allocation.span.end, recorded, stands);
                self.allocations_by_target.set(&allocation.target, allocation.span.end, recorded, stands);
                self.targets.get_or_default(allocation.contract.clone()).count(&allocation.target, stands);
            }
            Fact::Incident(incident) => self.incidents.set(&incident.target, recorded, stands),
            Fact::Instance(instance) => {
                self.instances.set(&instance.id, recorded, stands);
                self.instances.set(&instance.partition.gpu, recorded, stands);
            }
            Fact::Fault(fault) => self.faults.set(&fault.gpu, recorded, stands),
            Fact::SampleImport(_) | Fact::Business(_) | Fact::Caveat(_) => {}
        }
    }
}
