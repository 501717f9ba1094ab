//! Which facts changed when, filed by what they can affect, so that a close looks only at those.

use std::sync::Arc;

use imbl::Vector;

use super::overlay_map::OverlayMap;
use super::{Book, Recorded};
use crate::facts::{Fact, Target};
use crate::values::ContractId;

/// One fact, before and after one write.
#[derive(Debug)]
pub(crate) struct Revision {
    pub(crate) position: i64,
    pub(crate) entry: u64,
    /// See [`crate::facts::Change::is_own_withdrawal`].
    pub(crate) is_own_withdrawal: bool,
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
        Fact::Fault(_)
        | Fact::Provider(_)
        | Fact::Business(_)
        | Fact::PartialAllocation(_)
        | Fact::Caveat(_) => [None, None],
        Fact::Price(_) | Fact::ListedItem(_) | Fact::ModelName(_) | Fact::SampleImport(_) => {
            return vec![Topic::Everyone];
        }
        Fact::Contract(_)
        | Fact::Credit(_)
        | Fact::Concession(_)
        | Fact::Prepayment(_)
        | Fact::Charge(_)
        | Fact::Claim(_)
        | Fact::Allocation(_)
        | Fact::ItemUse(_)
        | Fact::Undelivered(_) => return fact.contract().cloned().map(Topic::Contract).into_iter().collect(),
    };
    targets.into_iter().flatten().map(Topic::Hardware).collect()
}

/// Every revision of every resident fact.
#[derive(Debug, Clone, Default)]
pub(super) struct Revisions {
    /// In order of position, as each topic's are.
    pub(super) log: Vector<Arc<Revision>>,
    by_topic: OverlayMap<Topic, Vector<Arc<Revision>>>,
}

impl Revisions {
    pub(super) fn record(&mut self, revision: &Arc<Revision>) {
        self.log.push_back(revision.clone());
        let mut topics: Vec<Topic> = revision.sides().flat_map(|side| topics_of(&side.fact)).collect();
        topics.sort();
        topics.dedup();
        for topic in topics {
            self.by_topic.get_or_default(topic).push_back(revision.clone());
        }
    }

    pub(super) fn newest_first<'a>(
        &'a self,
        topic: &Topic,
    ) -> impl Iterator<Item = &'a Arc<Revision>> + use<'a> {
        self.by_topic.get(topic).into_iter().flatten().rev()
    }
}

impl Book {
    /// The revisions of `topic` that were written after `position`, newest first. Allocations are left out.
    pub(crate) fn revisions_after<'a>(
        &'a self,
        position: i64,
        topic: &Topic,
    ) -> impl Iterator<Item = &'a Arc<Revision>> + use<'a> {
        let seen = self
            .revisions
            .newest_first(topic)
            .skip_while(|revision| revision.position > self.last_position());
        seen.take_while(move |revision| revision.position > position)
    }

    /// The facts of `topic` that stood at `position`, given those that are `standing` now.
    pub(crate) fn as_they_stood<'a>(
        &'a self,
        standing: Vec<&'a Recorded>,
        topic: &Topic,
        position: i64,
    ) -> Vec<&'a Recorded> {
        let later = Vec::from_iter(self.revisions_after(position, topic));
        let first_later_entry = later.last().map_or(u64::MAX, |revision| revision.entry);
        let replaced = later.iter().filter_map(|revision| revision.old.as_deref());
        standing.into_iter().chain(replaced).filter(|recorded| recorded.entry < first_later_entry).collect()
    }
}
