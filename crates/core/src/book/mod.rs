//! The facts that stand at one position of the ledger, and what has been closed by then.
//!
//! This file defines the [`Book`] and finds facts by name. `apply` and `replay` write to the book;
//! `contracts`, `hardware` and `models` query it; `check` tests a new fact against it.

mod apply;
mod check;
mod contracts;
mod hardware;
mod index;
mod models;
mod overlay_map;
mod replay;
mod revisions;

use std::sync::Arc;

use imbl::OrdMap;

use crate::facts::business::Business;
use crate::facts::{Caveat, Contract, Fact, FactName, Kind, Target};
use crate::figures::Closed;
use crate::values::{ContractId, GpuId, Model, NodeId, Period, Rules};

use index::{ByEnd, ByKey, Tally};
use overlay_map::OverlayMap;
use revisions::Revisions;

pub use replay::Replay;
pub(crate) use revisions::{Revision, Topic};

/// A fact with the name under which it stands.
#[derive(Debug, PartialEq, Eq)]
pub struct Recorded {
    pub name: FactName,
    pub fact: Fact,
    /// The index of its entry in the journal.
    pub entry: u64,
}

/// Narrows an iterator of [`Recorded`] to one kind, as pairs of name and fact.
macro_rules! only {
    ($kind:ident, $facts:expr) => {
        $facts.filter_map(|recorded| match &recorded.fact {
            $crate::facts::Fact::$kind(fact) => Some((&recorded.name, fact)),
            _ => None,
        })
    };
}

pub(crate) use only;

/// The standing facts with their indexes, and the closed statements. Cloning is cheap and shares memory, so a
/// reader keeps its own copy while writes go on.
#[derive(Debug, Clone, Default)]
pub struct Book {
    /// The version of the rules for the periods that are not closed.
    rules: Rules,
    by_name: OverlayMap<FactName, Arc<Recorded>>,
    /// Every fact but the allocations, in order of name, which keeps each kind together.
    by_kind: OrdMap<FactName, Arc<Recorded>>,
    contracts: ByKey<ContractId>,
    /// Credits, concessions, prepayments, charges and claims.
    grants: ByKey<ContractId>,
    prices: ByKey<Model>,
    model_names: ByKey<Model>,
    /// Inventory rows and registrations.
    stays_by_gpu: ByKey<GpuId>,
    stays_by_node: ByKey<NodeId>,
    allocations_by_contract: ByEnd<ContractId>,
    allocations_by_target: ByEnd<Target>,
    /// For each contract, how many of its allocations name each target.
    targets: OverlayMap<ContractId, Tally<Target>>,
    /// How many inventory rows and registrations have each product name.
    product_names: Tally<Model>,
    incidents: ByKey<Target>,
    undelivered: ByKey<ContractId>,
    /// Each MIG instance is filed under its own id and under its GPU's.
    instances: ByKey<GpuId>,
    faults: ByKey<GpuId>,
    pub(crate) revisions: Revisions,
    /// Each contract's closed statements, in order of period.
    closed: OrdMap<ContractId, OrdMap<Period, Arc<Closed>>>,
    withdrawn_contracts: OrdMap<ContractId, Arc<WithdrawnContract>>,
}

/// A contract that no longer stands. It is kept so that what was billed under it can be credited.
#[derive(Debug)]
struct WithdrawnContract {
    /// The contract's last version, with an empty term.
    contract: Contract,
    withdrawal: Arc<Revision>,
}

impl Book {
    pub fn rules(&self) -> Rules {
        self.rules
    }

    /// The same facts, with the periods that are not closed worked out under `rules`.
    #[must_use]
    pub fn under(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    pub fn get(&self, name: &FactName) -> Option<&Fact> {
        self.by_name.get(name).map(|recorded| &recorded.fact)
    }

    /// Every standing fact of `kind`, in order of name. Allocations are in order of contract and end.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Recorded> {
        let named = self
            .by_kind
            .range(FactName::before_all(kind)..)
            .map(|(_, recorded)| recorded.as_ref())
            .take_while(move |recorded| recorded.name.is(kind));
        let allocations = (kind == Kind::Allocation).then(|| self.allocations_by_contract.all());
        named.chain(allocations.into_iter().flatten())
    }

    /// The standing caveats with this id, of any topic.
    pub fn caveats_of<'a>(&'a self, id: &str) -> impl Iterator<Item = (&'a FactName, &'a Caveat)> + use<'a> {
        let prefix = FactName::before_caveats_of(id);
        let from_there = self.by_kind.range(prefix.clone()..).map(|(_, recorded)| recorded.as_ref());
        let with_id =
            from_there.take_while(move |recorded| recorded.name.as_str().starts_with(prefix.as_str()));
        only!(Caveat, with_id)
    }

    /// The report's facts of one `kind`, such as costs or debts.
    pub fn business(&self, kind: Kind) -> impl Iterator<Item = &Business> {
        only!(Business, self.of_kind(kind)).map(|(_, fact)| fact.as_ref())
    }
}
