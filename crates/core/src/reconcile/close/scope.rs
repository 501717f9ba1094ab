//! Which facts bear on a contract. Its statement follows from these alone, and they tell nothing of
//! any other contract, so they are what an evidence bundle holds.

use std::collections::{BTreeMap, BTreeSet};

use super::resume_point::open_holdings;
use crate::book::{Book, Recorded, Revision, Topic};
use crate::facts::{Contract, Fact, FactName, Kind, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::values::{ContractId, GpuId, NodeId, Span, SpanSet};

pub(super) struct FactScope<'a> {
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
pub struct FactsUsed {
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

impl<'a> FactScope<'a> {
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
            Fact::Contract(_)
            | Fact::Credit(_)
            | Fact::Concession(_)
            | Fact::Prepayment(_)
            | Fact::Charge(_)
            | Fact::Claim(_)
            | Fact::Allocation(_)
            | Fact::Undelivered(_)
            | Fact::Business(_) => fact.contract() == Some(self.contract),
            Fact::Fault(_) | Fact::Caveat(_) => false,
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

/// With every incident on hardware that the contract has ever held.
pub(super) fn widest_scope<'a, 'c>(context: &Context<'a>, contract: &'c ContractId) -> Result<FactScope<'c>>
where
    'a: 'c,
{
    let (mut targets, mut held_nodes) = (BTreeSet::new(), BTreeSet::new());
    for target in context.book.targets_of(contract) {
        targets.insert(target.clone());
        match target {
            Target::Node(node) => {
                held_nodes.insert(node);
                targets.extend(context.book.gpus_of(node).cloned().map(Target::Gpu));
            }
            Target::Rack(_) | Target::Site(_) | Target::Model(_) => {}
            Target::Gpu(id) => {
                targets.extend(context.book.instances(id).map(|it| Target::Gpu(it.partition.gpu.clone())))
            }
        }
    }
    for gpu in targets.clone().iter().filter(|target| matches!(target, Target::Gpu(_))) {
        targets.extend(context.inventory.stays(gpu)?.iter().flat_map(|stay| stay.places()));
    }
    Ok(FactScope { contract, targets, held_nodes, exposures: None })
}

pub(super) fn scope_of<'a, 'c>(context: &Context<'a>, holdings: &Holdings<'c>) -> Result<FactScope<'c>>
where
    'a: 'c,
{
    let scope = widest_scope(context, &holdings.contract.id)?;
    let mut exposures: BTreeMap<Target, Vec<Span>> = BTreeMap::new();
    for gpu in scope.gpus() {
        let held: SpanSet = holdings.by_gpu.get(gpu).into_iter().flatten().map(|it| it.span).collect();
        let incident_spans: SpanSet = context.inventory.incidents(gpu)?.iter().map(|it| it.span).collect();
        let exposed: Vec<Span> =
            held.iter().chain(incident_spans.iter().filter(|span| meets(&held, *span))).collect();
        let target = Target::Gpu(gpu.clone());
        for stay in context.inventory.stays(&target)?.iter() {
            for place in stay.places() {
                let there = exposed.iter().filter_map(|span| span.overlap(stay.service));
                // Without an incident there, the spans of a whole site would be sorted for nothing.
                if matches!(place, Target::Node(_)) || context.book.has_had_incident(&place) {
                    exposures.entry(place).or_default().extend(there);
                }
            }
        }
        exposures.insert(target, exposed);
    }
    let exposures = exposures.into_iter().map(|(target, spans)| (target, spans.into_iter().collect()));
    Ok(FactScope { exposures: Some(exposures.collect()), ..scope })
}

/// Of the contract's next statement.
pub(crate) fn facts_used<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<FactsUsed> {
    facts_used_by(context, &open_holdings(context, contract)?)
}

pub(super) fn facts_used_by<'a>(context: &Context<'a>, holdings: &Holdings<'a>) -> Result<FactsUsed> {
    let (book, contract, scope) = (context.book, holdings.contract, scope_of(context, holdings)?);
    let standing = (book.facts_of(&contract.id, holdings.horizon()))
        .chain(book.of_kind(Kind::Price).chain(book.of_kind(Kind::ModelName)))
        .chain(scope.targets.iter().flat_map(|target| book.facts_on(target)));
    let entries = standing.filter(|it| scope.includes(&it.fact)).map(|it| it.entry).collect();
    let mut used = FactsUsed { entries, ..FactsUsed::default() };
    let late = book.last_closed(&contract.id).map(|closed| scope.revisions_after(book, closed.position));
    for revision in late.into_iter().flatten().chain(book.withdrawal_of(&contract.id)) {
        // An import's file may be named after anyone, and only its samples count.
        let [old, new] = scope.sides(revision).map(|side| side.filter(|it| !it.name.is(Kind::SampleImport)));
        used.entries.extend(old.iter().chain(&new).map(|it| it.entry));
        let is_withdrawal =
            revision.new.is_none() && revision.named_contract.iter().all(|id| *id == contract.id);
        match old.filter(|_| new.is_none()) {
            Some(_) if is_withdrawal => _ = used.entries.insert(revision.entry),
            Some(old) => _ = used.removals.insert(revision.entry, (revision.position, old.name.clone())),
            None => {}
        }
    }
    for gpu in scope
        .gpus()
        .filter(|gpu| book.inventory_rows(gpu).next().is_none() && book.registrations(gpu).next().is_some())
    {
        used.extents.extend(context.telemetry.extent(gpu)?.map(|extent| (gpu.clone(), extent)));
    }
    Ok(used)
}
