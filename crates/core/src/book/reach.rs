//! Which contracts the latest changes can have touched, so that valuing a write need not look at the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::Vector;

use super::{Book, Recorded, Revision};
use crate::facts::{Contract, Fact, FactName, Target};
use crate::values::{ContractId, GpuId, Instant};

/// Facts by name, each before and after.
pub type Changes<'a> = BTreeMap<&'a FactName, (Option<&'a Fact>, Option<&'a Fact>)>;

/// Whose money some changes can have changed.
pub struct Reach {
    pub contracts: BTreeSet<ContractId>,
    /// Whether other contracts' money can have changed too.
    pub may_be_anyone: bool,
}

/// [`JustSaved`] has no more of the revisions than this.
const JUST_SAVED_MAX: usize = 50_000;

/// Whose allocations changed shortly before the last save, for a reader that is a moment behind it.
#[derive(Debug)]
pub(super) struct JustSaved {
    /// It has every change after this position.
    after: i64,
    /// Newest first, each with its position.
    contracts: Vec<(i64, ContractId)>,
}

impl Book {
    /// What is to be remembered once the history is saved up to `position`.
    pub(super) fn leaving_memory(&self, position: i64) -> JustSaved {
        let mut leaving = self.recent.log.iter().rev().skip_while(|revision| revision.position > position);
        let mut contracts = Vec::new();
        for revision in leaving.by_ref().take(JUST_SAVED_MAX) {
            let ids = revision.sides().filter_map(|side| side.fact.contract());
            contracts.extend(ids.map(|id| (revision.position, id.clone())));
        }
        let saved_before = self.saved.as_ref().map_or(0, |saved| saved.position());
        JustSaved { after: leaving.next().map_or(saved_before, |revision| revision.position), contracts }
    }

    /// The contracts whose money the changes after `position` can have changed, or `None` if any can be.
    /// `position` must be no earlier than the saved history.
    pub fn contracts_reached_after(&self, position: i64) -> Option<BTreeSet<ContractId>> {
        let Reach { contracts, may_be_anyone } = self.reach_after(position);
        (!may_be_anyone).then_some(contracts)
    }

    /// Like [`Self::contracts_reached_after`], for any `position`, and with the contracts that are known either way.
    pub fn reach_after(&self, position: i64) -> Reach {
        // The saved history does not say which of its allocations are the latest.
        let known_after = self.just_saved.as_ref().map(|just| just.after);
        let mut may_be_anyone =
            known_after.or(self.saved.as_ref().map(|saved| saved.position())) > Some(position);
        let logs = [&self.revisions.log, &self.recent.log];
        let revisions = logs
            .into_iter()
            .flat_map(|log| log.iter().rev().take_while(|revision| revision.position > position));

        let just_saved = self.just_saved.iter().flat_map(|just| &just.contracts);
        let mut contracts =
            BTreeSet::from_iter(just_saved.take_while(|(at, _)| *at > position).map(|(_, id)| id.clone()));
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
                    Target::Rack(_) | Target::Site(_) | Target::Model(_) => may_be_anyone = true,
                },
                Fact::Price(_) | Fact::ListedItem(_) | Fact::ModelName(_) | Fact::SampleImport(_) => {
                    may_be_anyone = true;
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
        Reach { contracts, may_be_anyone }
    }

    /// Each fact that was written after `position`, as it stood then and as it stands. Allocations are left out.
    pub fn changes_after(&self, position: i64) -> Changes<'_> {
        self.net_changes(&self.revisions.log, position)
    }

    /// Like [`Self::changes_after`], with allocations. `position` must be no earlier than the saved history.
    pub(crate) fn all_changes_after(&self, position: i64) -> Changes<'_> {
        let mut changes = self.changes_after(position);
        changes.extend(self.net_changes(&self.recent.log, position));
        changes
    }

    fn net_changes<'a>(&self, log: &'a Vector<Arc<Revision>>, position: i64) -> Changes<'a> {
        let fact_of = |side: &'a Option<Arc<Recorded>>| side.as_ref().map(|recorded| &recorded.fact);
        let newest_first = log.iter().rev().skip_while(|revision| revision.position > self.last_position());
        let mut changes = Changes::new();
        for revision in newest_first.take_while(|revision| revision.position > position) {
            let Some(side) = revision.sides().next() else { continue };
            let (old, _) = changes.entry(&side.name).or_insert((None, fact_of(&revision.new)));
            *old = fact_of(&revision.old);
        }
        changes.retain(|_, (old, new)| old != new);
        changes
    }

    /// Every revision of every fact but allocations, oldest first.
    pub(crate) fn all_revisions(&self) -> impl Iterator<Item = &Arc<Revision>> {
        self.revisions.log.iter().take_while(|revision| revision.position <= self.last_position())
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
