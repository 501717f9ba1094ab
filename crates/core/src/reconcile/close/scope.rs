//! Which facts bear on a contract. Its statement follows from these alone, and they tell nothing of
//! any other contract, so they are what an evidence bundle holds.

use std::collections::{BTreeMap, BTreeSet};

use super::account::Account;
use super::{Reconciler, Result};
use crate::facts::{Contract, Fact, FactName, Kind, Target};
use crate::revisions::{Revision, Topic};
use crate::{Book, ContractId, GpuId, NodeId, Recorded, Span, SpanSet};

pub(super) struct Scope<'a> {
    contract: &'a ContractId,
    /// Every GPU that the contract's rows can reach, and every place that those have been in.
    targets: BTreeSet<Target>,
    /// Those that its rows name.
    held_nodes: BTreeSet<&'a NodeId>,
    /// When it held each target, and the incidents that run on into that time. `None` stands for always.
    exposures: Option<BTreeMap<Target, SpanSet>>,
}

/// What a statement rests on, beside samples and the contract's earlier statements.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Basis {
    /// Indexes in the journal.
    pub entries: BTreeSet<u64>,
    /// By index, the entries that made one of those facts somebody else's: each one's position and name.
    pub removals: BTreeMap<u64, (i64, FactName)>,
    /// Of the samples of each GPU that only telemetry describes.
    pub extents: BTreeMap<GpuId, Span>,
}

/// Incidents that only touch are joined too.
fn meets(spans: &SpanSet, span: Span) -> bool {
    spans.inside(Span::new(span.start + -1, span.end + 1)).next().is_some()
}

impl<'a> Scope<'a> {
    pub(super) fn gpus(&self) -> impl Iterator<Item = &GpuId> {
        self.targets.iter().filter_map(|target| if let Target::Gpu(gpu) = target { Some(gpu) } else { None })
    }

    pub(super) fn has_gpu(&self, gpu: &GpuId) -> bool {
        self.targets.contains(&Target::Gpu(gpu.clone()))
    }

    fn includes(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Price(_) | Fact::ModelName(_) | Fact::SampleImport(_) => true,
            Fact::Gpu(it) => self.has_gpu(&it.id) || self.targets.contains(&Target::Node(it.node.clone())),
            Fact::Registration(it) => {
                self.has_gpu(&it.gpu) || it.node.iter().any(|node| self.held_nodes.contains(node))
            }
            Fact::Instance(it) => self.has_gpu(&it.id),
            Fact::Incident(it) => match &self.exposures {
                Some(exposures) => exposures.get(&it.target).is_some_and(|spans| meets(spans, it.span)),
                None => self.targets.contains(&it.target),
            },
            other => other.contract() == Some(self.contract),
        }
    }

    /// The fact before and after, each only if it is within the scope.
    pub(super) fn sides<'r>(&self, revision: &'r Revision) -> [Option<&'r Recorded>; 2] {
        [&revision.old, &revision.new].map(|side| side.as_deref().filter(|it| self.includes(&it.fact)))
    }

    /// Some more than once.
    pub(super) fn revisions_after<'b>(&self, book: &'b Book, position: i64) -> Vec<&'b Revision> {
        let hardware = self.targets.iter().cloned().map(Topic::Hardware);
        let topics = [Topic::Contract(self.contract.clone()), Topic::Everyone].into_iter().chain(hardware);
        topics.flat_map(|topic| book.revisions.after(position, &topic)).map(AsRef::as_ref).collect()
    }
}

impl<'a> Reconciler<'a> {
    /// With every incident on hardware that the contract has ever held.
    pub(super) fn widest_scope<'c>(&self, contract: &'c ContractId) -> Result<Scope<'c>>
    where
        'a: 'c,
    {
        let (mut targets, mut held_nodes) = (BTreeSet::new(), BTreeSet::new());
        for target in self.book.targets_of(contract) {
            targets.insert(target.clone());
            match target {
                Target::Node(node) => {
                    held_nodes.insert(node);
                    targets.extend(self.book.gpus_of(node).cloned().map(Target::Gpu));
                }
                Target::Rack(_) | Target::Site(_) | Target::Model(_) => {}
                Target::Gpu(id) => {
                    targets.extend(self.book.instances(id).map(|it| Target::Gpu(it.partition.gpu.clone())))
                }
            }
        }
        for gpu in targets.clone().iter().filter(|target| matches!(target, Target::Gpu(_))) {
            targets.extend(self.inventory.stays(gpu)?.iter().flat_map(|stay| stay.places()));
        }
        Ok(Scope { contract, targets, held_nodes, exposures: None })
    }

    pub(super) fn scope<'c>(&self, account: &Account<'c>) -> Result<Scope<'c>>
    where
        'a: 'c,
    {
        let scope = self.widest_scope(&account.contract.id)?;
        let mut exposures: BTreeMap<Target, Vec<Span>> = BTreeMap::new();
        for gpu in scope.gpus() {
            let held: SpanSet = account.holdings.get(gpu).into_iter().flatten().map(|it| it.span).collect();
            let troubled: SpanSet = self.inventory.troubles(gpu)?.iter().map(|it| it.span).collect();
            let exposed: Vec<Span> =
                held.iter().chain(troubled.iter().filter(|span| meets(&held, *span))).collect();
            let target = Target::Gpu(gpu.clone());
            for stay in self.inventory.stays(&target)?.iter() {
                for place in stay.places() {
                    let there = exposed.iter().filter_map(|span| span.overlap(stay.service));
                    // Without an incident there, the spans of a whole site would be sorted for nothing.
                    if matches!(place, Target::Node(_)) || self.book.has_had_incident(&place) {
                        exposures.entry(place).or_default().extend(there);
                    }
                }
            }
            exposures.insert(target, exposed);
        }
        let exposures = exposures.into_iter().map(|(target, spans)| (target, spans.into_iter().collect()));
        Ok(Scope { exposures: Some(exposures.collect()), ..scope })
    }

    /// Of the contract's next statement.
    pub fn basis(&self, contract: &'a Contract) -> Result<Basis> {
        self.basis_of(&self.open_account(contract)?)
    }

    pub(super) fn basis_of(&self, account: &Account<'a>) -> Result<Basis> {
        let (book, contract, scope) = (self.book, account.contract, self.scope(account)?);
        let standing = (book.facts_of(&contract.id, account.horizon()))
            .chain(book.of_kind(Kind::Price).chain(book.of_kind(Kind::ModelName)))
            .chain(scope.targets.iter().flat_map(|target| book.facts_on(target)));
        let entries = standing.filter(|it| scope.includes(&it.fact)).map(|it| it.entry).collect();
        let mut basis = Basis { entries, ..Basis::default() };
        let late = book.last_closed(&contract.id).map(|closed| scope.revisions_after(book, closed.position));
        for revision in late.into_iter().flatten().chain(book.withdrawal_of(&contract.id)) {
            // An import's file may be named after anyone, and only its samples count.
            let [old, new] =
                scope.sides(revision).map(|side| side.filter(|it| !it.name.is(Kind::SampleImport)));
            basis.entries.extend(old.iter().chain(&new).map(|it| it.entry));
            let is_withdrawal =
                revision.new.is_none() && revision.named_contract.iter().all(|id| *id == contract.id);
            match old.filter(|_| new.is_none()) {
                Some(_) if is_withdrawal => _ = basis.entries.insert(revision.entry),
                Some(old) => _ = basis.removals.insert(revision.entry, (revision.position, old.name.clone())),
                None => {}
            }
        }
        for gpu in scope.gpus().filter(|gpu| {
            book.inventory_rows(gpu).next().is_none() && book.registrations(gpu).next().is_some()
        }) {
            basis.extents.extend(self.telemetry.extent(gpu)?.map(|extent| (gpu.clone(), extent)));
        }
        Ok(basis)
    }
}
