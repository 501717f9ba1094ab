//! The facts that stand at one position of the ledger, and what has been closed by then.
//!
//! Allocations and statements pile up for ever, so only the recent ones are in memory, and the rest are read from
//! the [`Saved`] history on demand. All other facts are *resident*: they stay in memory with all their versions.
//!
//! This file defines the [`Book`] and finds facts by name. `apply` writes to the book, and `past` goes back in it;
//! `allocations`, `contracts`, `hardware`, `models` and `statements` query it; `check` tests a new fact against it.
//! `saved`, `loaded` and `recent` are where allocations are: on disk, read from there, and not yet saved.

mod allocations;
mod apply;
mod check;
mod contracts;
mod hardware;
mod index;
mod loaded;
mod models;
mod overlay_map;
mod past;
mod reach;
mod recent;
mod replay;
mod revisions;
mod saved;
mod statements;

use std::sync::Arc;

use imbl::OrdMap;

use crate::facts::business::Business;
use crate::facts::{Caveat, Contract, Fact, FactName, Kind, Provider, Target};
use crate::figures::Closed;
use crate::values::{ContractId, GpuId, Instant, ItemName, Model, NodeId, Rules, Site};

use index::{ByEnd, ByKey, Tally};
use loaded::Loaded;
use reach::JustSaved;
use recent::Recent;
use revisions::Revisions;

pub use reach::{Changes, Reach};
pub use replay::Replay;
pub(crate) use revisions::{Revision, Topic};
pub use saved::{Footprint, Owner, RowFilter, STILL_STANDING, Saved, SavedRow, Successor};
pub use statements::ClosedPeriod;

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
    /// For a book of the past, the last position whose writes show.
    until: Option<i64>,
    saved: Option<Arc<dyn Saved>>,
    loaded: Loaded,
    recent: Recent,
    just_saved: Option<Arc<JustSaved>>,
    /// Every resident fact, in order of name, which keeps each kind together.
    by_kind: OrdMap<FactName, Arc<Recorded>>,
    contracts: ByKey<ContractId>,
    /// Credits, concessions, prepayments, charges and claims.
    grants: ByKey<ContractId>,
    prices: ByKey<Model>,
    item_prices: ByKey<ItemName>,
    item_uses: ByEnd<ContractId>,
    model_names: ByKey<Model>,
    /// Inventory rows and registrations.
    stays_by_gpu: ByKey<GpuId>,
    stays_by_node: ByKey<NodeId>,
    /// The contracts that list each scheduler account.
    accounts: ByKey<String>,
    /// How many inventory rows and registrations have each product name.
    product_names: Tally<Model>,
    /// How many inventory rows have each site.
    sites: Tally<Site>,
    incidents: ByKey<Target>,
    undelivered: ByKey<ContractId>,
    /// Each MIG instance is filed under its own id and under its GPU's.
    instances: ByKey<GpuId>,
    faults: ByKey<GpuId>,
    revisions: Revisions,
    /// Each contract's closed statements, in the order in which they were closed.
    closed: OrdMap<ContractId, Arc<Vec<ClosedPeriod>>>,
    /// The figures of the statements that are later than `saved`, by number, each with the position of its close.
    recent_figures: OrdMap<(ContractId, i64), (i64, Arc<Closed>)>,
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
        let recorded = if name.is(Kind::Allocation) {
            self.allocation(name)
        } else {
            self.by_kind.get(name).map(Arc::as_ref)
        };
        recorded.map(|recorded| &recorded.fact)
    }

    /// The index in the journal of the standing version of a resident fact.
    pub(crate) fn entry_of(&self, name: &FactName) -> Option<u64> {
        self.by_kind.get(name).map(|recorded| recorded.entry)
    }

    /// Every standing fact of `kind`, in order of name. Allocations are in order of contract and end, and
    /// asking for them reads their whole history.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Recorded> {
        let named = self
            .by_kind
            .range(FactName::before_all(kind)..)
            .map(|(_, recorded)| recorded.as_ref())
            .take_while(move |recorded| recorded.name.is(kind));
        let holders = (kind == Kind::Allocation).then(|| self.holders(&self.standing_rows()));
        named
            .chain(holders.into_iter().flatten().flat_map(|contract| self.rows_of(&contract, Instant::EPOCH)))
    }

    /// The standing caveats with this id, of any topic.
    pub fn caveats_of<'a>(&'a self, id: &str) -> impl Iterator<Item = (&'a FactName, &'a Caveat)> + use<'a> {
        let prefix = FactName::before_caveats_of(id);
        let from_there = self.by_kind.range(prefix.clone()..).map(|(_, recorded)| recorded.as_ref());
        let with_id =
            from_there.take_while(move |recorded| recorded.name.as_str().starts_with(prefix.as_str()));
        only!(Caveat, with_id)
    }

    pub fn provider(&self) -> Option<&Provider> {
        only!(Provider, self.of_kind(Kind::Provider)).map(|(_, provider)| provider).next()
    }

    /// The report's facts of one `kind`, such as costs or debts.
    pub fn business(&self, kind: Kind) -> impl Iterator<Item = &Business> {
        only!(Business, self.of_kind(kind)).map(|(_, fact)| fact.as_ref())
    }
}
