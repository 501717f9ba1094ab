//! Which facts changed when, filed by what they can affect, so that a close looks only at those.

use std::sync::Arc;

use imbl::Vector;

use super::Recorded;
use super::overlay_map::{OverlayMap, Persistent};
use crate::facts::{Fact, Target};
use crate::values::ContractId;

/// One fact, before and after one write.
#[derive(Debug)]
pub(crate) struct Revision {
    pub(crate) position: i64,
    pub(crate) entry: u64,
    /// The contract that the journal entry names. Even a withdrawal may name one.
    pub(crate) named_contract: Option<ContractId>,
    pub(crate) old: Option<Arc<Recorded>>,
    pub(crate) new: Option<Arc<Recorded>>,
}

impl Revision {
    /// The old version and then the new, leaving out either that does not exist.
    pub(crate) fn sides(&self) -> impl Iterator<Item = &Recorded> {
        self.old.iter().chain(&self.new).map(Arc::as_ref)
    }
}

/// What a revision can affect.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Topic {
    Contract(ContractId),
    Hardware(Target),
    /// Prices, model names and imports of samples.
    Everyone,
}

fn topics_of(fact: &Fact) -> Vec<Topic> {
    let targets = match fact {
        Fact::Incident(incident) => [Some(incident.target.clone()), None],
        Fact::Gpu(gpu) => [Some(Target::Gpu(gpu.id.clone())), Some(Target::Node(gpu.node.clone()))],
        Fact::Registration(registration) => {
            [Some(Target::Gpu(registration.gpu.clone())), registration.node.clone().map(Target::Node)]
        }
        Fact::Instance(instance) => [Some(Target::Gpu(instance.id.clone())), None],
        Fact::Fault(_) | Fact::Business(_) | Fact::Caveat(_) => [None, None],
        Fact::Price(_) | Fact::ModelName(_) | Fact::SampleImport(_) => return vec![Topic::Everyone],
        Fact::Contract(_)
        | Fact::Credit(_)
        | Fact::Concession(_)
        | Fact::Prepayment(_)
        | Fact::Charge(_)
        | Fact::Claim(_)
        | Fact::Allocation(_)
        | Fact::Undelivered(_) => return fact.contract().cloned().map(Topic::Contract).into_iter().collect(),
    };
    targets.into_iter().flatten().map(Topic::Hardware).collect()
}

/// One topic's revisions, in order of position.
type History = Vector<Arc<Revision>>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Revisions {
    /// Not an [`OverlayMap`], whose shared base would keep alive the revisions that a close settles.
    of_contracts: Persistent<ContractId, History>,
    others: OverlayMap<Topic, History>,
}

impl Revisions {
    pub(super) fn record(&mut self, revision: &Arc<Revision>) {
        // Nearly every revision adds an allocation, so that case avoids building a list of topics.
        if revision.old.is_none()
            && let Some(new) = &revision.new
            && let Fact::Allocation(row) = &new.fact
        {
            self.history(Topic::Contract(row.contract.clone())).push_back(revision.clone());
            return;
        }

        let mut topics: Vec<Topic> = revision.sides().flat_map(|side| topics_of(&side.fact)).collect();
        topics.sort();
        topics.dedup();
        for topic in topics {
            self.history(topic).push_back(revision.clone());
        }
    }

    fn history(&mut self, topic: Topic) -> &mut History {
        match topic {
            Topic::Contract(contract) => self.of_contracts.entry(contract).or_default(),
            other => self.others.get_or_default(other),
        }
    }

    /// The revisions of `topic` that were written after `position`, newest first.
    pub(crate) fn after<'a>(
        &'a self,
        position: i64,
        topic: &Topic,
    ) -> impl Iterator<Item = &'a Arc<Revision>> + use<'a> {
        let history = match topic {
            Topic::Contract(contract) => self.of_contracts.get(contract),
            other => self.others.get(other),
        };
        history.into_iter().flatten().rev().take_while(move |revision| revision.position > position)
    }

    /// Forgets the contract's own revisions that a close at `position` has taken into account.
    pub(super) fn settle(&mut self, contract: &ContractId, position: i64) {
        let topic = Topic::Contract(contract.clone());
        let later: Vec<Arc<Revision>> = self.after(position, &topic).cloned().collect();
        *self.history(topic) = later.into_iter().rev().collect();
    }
}
