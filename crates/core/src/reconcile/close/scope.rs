//! Which facts bear on a contract. Its statement follows from these alone, and they tell nothing of
//! any other contract, so they are what an evidence bundle holds.

use std::collections::{BTreeMap, BTreeSet};

use super::resume_point::open_holdings;
use crate::book::{Book, Recorded, Revision, Topic};
use crate::facts::{Contract, Fact, FactName, Kind, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::values::{ContractId, GpuId, NodeId, Span, SpanSet};

/// Decides which facts bear on one contract.
pub(super) struct FactScope<'a> {
    contract: &'a ContractId,
    /// Every GPU that the contract's allocations can reach, and every place that those GPUs have been in.
    targets: BTreeSet<Target>,
    /// The nodes that the contract's allocations name.
    held_nodes: BTreeSet<&'a NodeId>,
    /// For each target, the time in which an incident on it matters: when the contract held it, and the
    /// incidents that run on into that time. With `None`, every incident on `targets` matters.
    exposures: Option<BTreeMap<Target, SpanSet>>,
}

/// What a statement rests on, beside samples and the contract's earlier statements.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FactsUsed {
    /// The indexes of the facts' entries in the journal.
    pub entries: BTreeSet<u64>,
    /// The entries that took a fact out of the contract's scope, as by giving it to another contract. The
    /// key is the entry's index, and the value is its position and the fact's name.
    pub removals: BTreeMap<u64, (i64, FactName)>,
    /// The span from the first to the last sample of each GPU that only telemetry describes.
    pub extents: BTreeMap<GpuId, Span>,
}

/// Whether `span` overlaps or touches `spans`. Touching counts because incidents that touch are merged.
fn meets(spans: &SpanSet, span: Span) -> bool {
    spans.inside(Span::new(span.start + -1, span.end + 1)).next().is_some()
}

impl<'a> FactScope<'a> {
    pub(super) fn gpus(&self) -> impl Iterator<Item = &GpuId> {
        self.targets.iter().filter_map(|target| match target {
            Target::Gpu(gpu) => Some(gpu),
            _ => None,
        })
    }

    pub(super) fn has_gpu(&self, gpu: &GpuId) -> bool {
        self.targets.contains(&Target::Gpu(gpu.clone()))
    }

    fn includes(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Price(_) | Fact::ModelName(_) | Fact::SampleImport(_) => true,
            Fact::Gpu(gpu) => self.has_gpu(&gpu.id) || self.targets.contains(&Target::Node(gpu.node.clone())),
            Fact::Registration(registration) => {
                self.has_gpu(&registration.gpu)
                    || registration.node.iter().any(|node| self.held_nodes.contains(node))
            }
            Fact::Instance(instance) => self.has_gpu(&instance.id),
            Fact::Incident(incident) => match &self.exposures {
                Some(exposures) => {
                    exposures.get(&incident.target).is_some_and(|spans| meets(spans, incident.span))
                }
                None => self.targets.contains(&incident.target),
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

    /// The fact before and after `revision`, each only if it is within the scope.
    pub(super) fn sides<'r>(&self, revision: &'r Revision) -> [Option<&'r Recorded>; 2] {
        [&revision.old, &revision.new]
            .map(|side| side.as_deref().filter(|recorded| self.includes(&recorded.fact)))
    }

    /// The revisions after `position` that may be within the scope. A revision may be listed more than
    /// once.
    pub(super) fn revisions_after<'b>(&self, book: &'b Book, position: i64) -> Vec<&'b Revision> {
        let hardware = self.targets.iter().cloned().map(Topic::Hardware);
        let topics = [Topic::Contract(self.contract.clone()), Topic::Everyone].into_iter().chain(hardware);
        topics.flat_map(|topic| book.revisions.after(position, &topic)).map(AsRef::as_ref).collect()
    }
}

/// The contract's scope with every incident on hardware that it has ever held, whenever that was.
pub(super) fn widest_scope<'a, 'c>(context: &Context<'a>, contract: &'c ContractId) -> Result<FactScope<'c>>
where
    'a: 'c,
{
    let mut targets = BTreeSet::new();
    let mut held_nodes = BTreeSet::new();
    for target in context.book.targets_of(contract) {
        targets.insert(target.clone());
        match target {
            Target::Node(node) => {
                held_nodes.insert(node);
                targets.extend(context.book.gpus_of(node).cloned().map(Target::Gpu));
            }
            Target::Rack(_) | Target::Site(_) | Target::Model(_) => {}
            Target::Gpu(id) => {
                let instances = context.book.instances(id);
                targets.extend(instances.map(|instance| Target::Gpu(instance.partition.gpu.clone())));
            }
        }
    }

    for gpu in targets.clone().iter().filter(|target| matches!(target, Target::Gpu(_))) {
        targets.extend(context.inventory.stays(gpu)?.iter().flat_map(|stay| stay.places()));
    }
    Ok(FactScope { contract, targets, held_nodes, exposures: None })
}

/// The contract's scope with only the incidents that can affect `holdings`.
pub(super) fn scope_of<'a, 'c>(context: &Context<'a>, holdings: &Holdings<'c>) -> Result<FactScope<'c>>
where
    'a: 'c,
{
    let scope = widest_scope(context, &holdings.contract.id)?;
    let mut exposures: BTreeMap<Target, Vec<Span>> = BTreeMap::new();
    for gpu in scope.gpus() {
        let held: SpanSet =
            holdings.by_gpu.get(gpu).into_iter().flatten().map(|holding| holding.span).collect();
        let incident_spans: SpanSet =
            context.inventory.incidents(gpu)?.iter().map(|incident| incident.span).collect();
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

/// The facts that the contract's next statement rests on.
pub(crate) fn facts_used<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<FactsUsed> {
    facts_used_by(context, &open_holdings(context, contract)?)
}

/// Like [`facts_used`], for a caller that already has the contract's holdings.
pub(super) fn facts_used_by<'a>(context: &Context<'a>, holdings: &Holdings<'a>) -> Result<FactsUsed> {
    let book = context.book;
    let contract = holdings.contract;
    let scope = scope_of(context, holdings)?;

    let standing = book
        .facts_of(&contract.id, holdings.horizon())
        .chain(book.of_kind(Kind::Price))
        .chain(book.of_kind(Kind::ModelName))
        .chain(scope.targets.iter().flat_map(|target| book.facts_on(target)));
    let entries =
        standing.filter(|recorded| scope.includes(&recorded.fact)).map(|recorded| recorded.entry).collect();
    let mut used = FactsUsed { entries, ..FactsUsed::default() };

    // Corrections rest on what has changed since the last close.
    let late = book.last_closed(&contract.id).map(|closed| scope.revisions_after(book, closed.position));
    for revision in late.into_iter().flatten().chain(book.withdrawal_of(&contract.id)) {
        add_revision(&scope, revision, &mut used);
    }

    for gpu in scope.gpus() {
        let is_only_registered =
            book.inventory_rows(gpu).next().is_none() && book.registrations(gpu).next().is_some();
        if is_only_registered && let Some(extent) = context.telemetry.extent(gpu)? {
            used.extents.insert(gpu.clone(), extent);
        }
    }
    Ok(used)
}

/// Adds to `used` the versions of the revised fact that are within `scope`, and the entry that took the
/// fact out of it, if one did.
fn add_revision(scope: &FactScope, revision: &Revision, used: &mut FactsUsed) {
    // An import's file may be named after anyone, and only its samples count.
    let [old, new] =
        scope.sides(revision).map(|side| side.filter(|recorded| !recorded.name.is(Kind::SampleImport)));
    used.entries.extend(old.iter().chain(&new).map(|recorded| recorded.entry));

    if let Some(old) = old
        && new.is_none()
    {
        // The entry itself can be shown only if it is a withdrawal that names no other contract.
        let is_own_withdrawal =
            revision.new.is_none() && revision.named_contract.iter().all(|id| id == scope.contract);
        if is_own_withdrawal {
            used.entries.insert(revision.entry);
        } else {
            used.removals.insert(revision.entry, (revision.position, old.name.clone()));
        }
    }
}
