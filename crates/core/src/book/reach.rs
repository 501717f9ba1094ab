//! Which contracts the latest changes can have touched, so that valuing a write need not look at the others.

use std::collections::BTreeSet;

use super::Book;
use crate::facts::{Contract, Fact, Target};
use crate::values::{ContractId, GpuId, Instant};

impl Book {
    /// The contracts whose money the changes after `position` can have changed, or `None` if any can be.
    /// `position` must be no earlier than the saved history.
    pub fn contracts_reached_after(&self, position: i64) -> Option<BTreeSet<ContractId>> {
        let logs = [&self.revisions.log, &self.recent.log];
        let revisions = logs
            .into_iter()
            .flat_map(|log| log.iter().rev().take_while(|revision| revision.position > position));

        let mut contracts = BTreeSet::new();
        let mut hardware = BTreeSet::new();
        for side in revisions.flat_map(|revision| revision.sides()) {
            match &side.fact {
                Fact::Gpu(row) => {
                    hardware.extend([Target::Gpu(row.id.clone()), Target::Node(row.node.clone())])
                }
                Fact::Registration(registration) => {
                    hardware.insert(Target::Gpu(registration.gpu.clone()));
                    hardware.extend(registration.node.clone().map(Target::Node));
                }
                Fact::Instance(instance) => hardware.extend([Target::Gpu(instance.id.clone())]),
                Fact::Incident(incident) => match &incident.target {
                    place @ (Target::Gpu(_) | Target::Node(_)) => hardware.extend([place.clone()]),
                    Target::Rack(_) | Target::Site(_) | Target::Model(_) => return None,
                },
                Fact::Price(_) | Fact::ListedItem(_) | Fact::ModelName(_) | Fact::SampleImport(_) => {
                    return None;
                }
                Fact::Fault(_)
                | Fact::Provider(_)
                | Fact::Business(_)
                | Fact::PartialAllocation(_)
                | Fact::Caveat(_) => {}
                Fact::Contract(_)
                | Fact::Credit(_)
                | Fact::Concession(_)
                | Fact::Prepayment(_)
                | Fact::Charge(_)
                | Fact::Claim(_)
                | Fact::Allocation(_)
                | Fact::ItemUse(_)
                | Fact::Undelivered(_) => contracts.extend(side.fact.contract().cloned()),
            }
        }

        let targets: BTreeSet<Target> =
            hardware.iter().flat_map(|target| self.targets_around(target)).collect();
        for target in &targets {
            contracts.extend(
                self.clone().allocations_on(target, Instant::EPOCH).map(|(_, row)| row.contract.clone()),
            );
        }
        Some(contracts)
    }

    /// The billed contracts among `ids`, or all of them for `None`, in order of id.
    pub fn billed_among(&self, ids: Option<&BTreeSet<ContractId>>) -> Vec<&Contract> {
        match ids {
            Some(ids) => ids.iter().filter_map(|id| self.billed_contract(id)).collect(),
            None => self.billed_contracts().collect(),
        }
    }

    /// All that an allocation may name so as to hold a GPU of `target`: the GPUs, their instances and their nodes.
    fn targets_around(&self, target: &Target) -> Vec<Target> {
        let gpus: Vec<&GpuId> = match target {
            Target::Gpu(gpu) => vec![gpu],
            Target::Node(node) => self.gpus_of(node).collect(),
            Target::Rack(_) | Target::Site(_) | Target::Model(_) => Vec::new(),
        };
        let mut targets = vec![target.clone()];
        for gpu in gpus {
            targets.push(Target::Gpu(gpu.clone()));
            targets.extend(self.instances(gpu).map(|life| Target::Gpu(life.id.clone())));
            targets.extend(self.inventory_rows(gpu).map(|row| Target::Node(row.node.clone())));
            targets.extend(
                self.registrations(gpu)
                    .filter_map(|registration| registration.node.clone())
                    .map(Target::Node),
            );
        }
        targets
    }
}
