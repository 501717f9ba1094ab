//! Which facts bear on a contract. Its statement follows from these alone, and they tell nothing of
//! any other contract, so they are what an evidence bundle holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;

use super::drafts::next_to_close;
use super::price_scope::{PriceScope, Witness};
use super::resume_point::open_holdings;
use crate::book::{Book, Recorded, Revision, Topic};
use crate::facts::{Contract, Fact, FactName, Kind, Target};
use crate::figures::Closed;
use crate::reconcile::context::{Context, Result, Resumption};
use crate::reconcile::holdings::Holdings;
use crate::values::{ContractId, GpuId, Instant, NodeId, Period, Rules, Span, SpanSet};

/// Decides which facts bear on one contract.
pub(super) struct FactScope<'a> {
    pub(super) contract: &'a ContractId,
    /// Every GPU that the contract's allocations can reach, and every place that those GPUs have been in.
    targets: BTreeSet<Target>,
    /// The nodes that the contract's allocations name.
    held_nodes: BTreeSet<NodeId>,
    /// The GPUs that they name, directly or through an instance.
    named_gpus: BTreeSet<GpuId>,
    /// For each target, the time in which an incident on it matters: when the contract held it, and the
    /// incidents that run on into that time. With `None`, every incident on `targets` matters.
    exposures: Option<BTreeMap<Target, SpanSet>>,
    /// With `None`, every list price and model name matters.
    prices: Option<PriceScope<'a>>,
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
    /// From version 3 of the rules, where the work began, unless that was at the contract's first period. The
    /// statement rests on no statement of an earlier period but the last.
    pub resumption: Option<Resumption>,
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

    pub(super) fn has_node(&self, node: &NodeId) -> bool {
        self.targets.contains(&Target::Node(node.clone()))
    }

    pub(super) fn holds_node(&self, node: &NodeId) -> bool {
        self.held_nodes.contains(node)
    }

    fn includes(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Price(price) => self.prices.as_ref().is_none_or(|scope| scope.has_price(price)),
            Fact::ListedItem(listed) => self.prices.as_ref().is_none_or(|scope| scope.has_item_price(listed)),
            Fact::ModelName(entry) => {
                self.prices.as_ref().is_none_or(|scope| scope.has_product_name(&entry.product_name))
            }
            Fact::Provider(_) | Fact::SampleImport(_) => true,
            Fact::Gpu(gpu) => {
                let is_to_come = !self.named_gpus.contains(&gpu.id)
                    && self.prices.as_ref().is_some_and(|scope| scope.is_still_to_come(gpu));
                (self.has_gpu(&gpu.id) || self.has_node(&gpu.node)) && !is_to_come
            }
            Fact::Concession(_) | Fact::Charge(_)
                if self.prices.as_ref().is_some_and(|scope| scope.is_for_later(fact)) =>
            {
                false
            }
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
            | Fact::ItemUse(_)
            | Fact::Undelivered(_)
            | Fact::Business(_) => fact.contract() == Some(self.contract),
            Fact::Fault(_) | Fact::PartialAllocation(_) | Fact::Caveat(_) => false,
        }
    }

    /// The fact before and after `revision`, each only if it is within the scope.
    pub(super) fn sides<'r>(&self, revision: &'r Revision) -> [Option<&'r Recorded>; 2] {
        [&revision.old, &revision.new]
            .map(|side| side.as_deref().filter(|recorded| self.includes(&recorded.fact)))
    }

    /// The revisions after the close `since` that may be within the scope, some more than once. It leaves out
    /// new allocations that can bear only on later periods.
    pub(super) fn revisions_after(
        &self,
        book: &Book,
        contract: &Contract,
        since: &Closed,
    ) -> Vec<Arc<Revision>> {
        let hardware = self.targets.iter().cloned().map(Topic::Hardware);
        let topics = [Topic::Contract(self.contract.clone()), Topic::Everyone].into_iter().chain(hardware);
        let resident = topics.flat_map(|topic| book.revisions_after(since.position, &topic)).cloned();

        // A session may have begun in any period.
        let end = contract.period_span(since.period).end;
        let before = if book.footprint(self.contract).has_sessions { Instant::NEVER } else { end };
        resident.chain(book.allocation_revisions(self.contract, since.position, before)).collect()
    }
}

/// The contract's own facts and the price list, without any hardware.
pub(super) fn own_scope(contract: &ContractId) -> FactScope<'_> {
    FactScope {
        contract,
        targets: BTreeSet::new(),
        held_nodes: BTreeSet::new(),
        named_gpus: BTreeSet::new(),
        exposures: None,
        prices: None,
    }
}

/// The contract's scope with every incident on hardware that it has ever held, whenever that was.
pub(super) fn widest_scope<'c>(context: &Context, contract: &'c ContractId) -> Result<FactScope<'c>> {
    if context.book.rules() < Rules::V3 {
        return scope_since(context, contract, Instant::EPOCH);
    }
    scope_around(context, contract, &context.book.footprint(contract).targets)
}

/// The scope of the contract's allocations that end at `since` or later, with every incident on their hardware.
fn scope_since<'c>(context: &Context, contract: &'c ContractId, since: Instant) -> Result<FactScope<'c>> {
    let named: HashSet<&Target> =
        context.book.allocations_of(contract, since).map(|(_, row)| &row.target).collect();
    scope_around(context, contract, named)
}

/// The scope of a contract whose allocations have the `named` targets.
fn scope_around<'c, 't>(
    context: &Context,
    contract: &'c ContractId,
    named: impl IntoIterator<Item = &'t Target>,
) -> Result<FactScope<'c>> {
    let mut targets = BTreeSet::new();
    let mut held_nodes = BTreeSet::new();
    let mut named_gpus = BTreeSet::new();
    for target in named {
        targets.insert(target.clone());
        match target {
            Target::Node(node) => {
                held_nodes.insert(node.clone());
                targets.extend(context.book.gpus_of(node).cloned().map(Target::Gpu));
            }
            Target::Rack(_) | Target::Site(_) | Target::Model(_) => {}
            Target::Gpu(id) => {
                let instances = context.book.instances(id);
                named_gpus.extend(instances.map(|instance| &instance.partition.gpu).chain([id]).cloned());
            }
        }
    }

    targets.extend(named_gpus.iter().cloned().map(Target::Gpu));
    for gpu in targets.clone().iter().filter(|target| matches!(target, Target::Gpu(_))) {
        targets.extend(context.inventory.stays(gpu)?.iter().flat_map(|stay| stay.places()));
    }
    Ok(FactScope { contract, targets, held_nodes, named_gpus, exposures: None, prices: None })
}

/// The contract's scope with only the incidents that can affect `holdings`, and only the prices and model names
/// that bear on periods up to `last`.
pub(super) fn scope_of<'c>(
    context: &Context<'c>,
    holdings: &Holdings<'c>,
    last: Period,
) -> Result<FactScope<'c>> {
    // Before version 3 of the rules, the evidence took in all hardware that the contract had ever held.
    let since = if context.book.rules() >= Rules::V3 { holdings.horizon } else { Instant::EPOCH };
    let scope = scope_since(context, &holdings.contract.id, since)?;
    let until = holdings.contract.period_span(last).end;
    // Before version 4 of the rules, the evidence took in the whole price list.
    let mut prices = (context.book.rules() >= Rules::V4).then(|| PriceScope::new(context, holdings, until));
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
            if let Some(prices) = prices.as_mut().filter(|_| stay.service.start < until) {
                prices.add_product_name(&stay.model_name);
            }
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
    Ok(FactScope { exposures: Some(exposures.collect()), prices, ..scope })
}

/// The facts that the contract's statement for `period` rests on, which must be its next. That is the default.
pub(crate) fn facts_used<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Option<Period>,
) -> Result<FactsUsed> {
    let period = period.or(next_to_close(context, contract)).unwrap_or(contract.period_at(context.now));
    facts_used_by(context, &open_holdings(context, contract)?, period)
}

/// Like [`facts_used`], for a caller that already has the contract's holdings.
pub(super) fn facts_used_by<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    period: Period,
) -> Result<FactsUsed> {
    let book = context.book;
    let contract = holdings.contract;
    let scope = scope_of(context, holdings, period)?;

    let standing = book
        .facts_of(&contract.id, holdings.horizon)
        .chain(book.of_kind(Kind::Price))
        .chain(book.of_kind(Kind::ModelName))
        .chain(book.of_kind(Kind::Provider))
        .chain(scope.targets.iter().flat_map(|target| book.facts_on(target)));
    let entries =
        standing.filter(|recorded| scope.includes(&recorded.fact)).map(|recorded| recorded.entry).collect();
    let is_narrowed = book.rules() >= Rules::V3;
    let resumption = holdings.resume_point.as_ref().map(|point| point.resumption).filter(|_| is_narrowed);
    let mut used = FactsUsed { entries, resumption, ..FactsUsed::default() };

    // Corrections rest on what has changed since the last close.
    let last = book.last_closed(&contract.id);
    let late = last.map(|closed| scope.revisions_after(book, contract, closed)).unwrap_or_default();
    for revision in late.iter().map(AsRef::as_ref).chain(book.withdrawal_of(&contract.id)) {
        add_revision(&scope, revision, &mut used);
    }

    for Witness { name, entry, replaced } in scope.prices.iter().flat_map(PriceScope::witnesses) {
        used.entries.insert(entry);
        used.removals.extend(replaced.map(|(entry, position)| (entry, (position, name.clone()))));
    }
    // A witness that was amended is replaced by its new version, if that is shown.
    used.removals.retain(|entry, _| !used.entries.contains(entry));

    for gpu in scope.gpus() {
        let is_only_registered =
            book.inventory_rows(gpu).next().is_none() && book.registrations(gpu).next().is_some();
        // The GPU's stays are compared with what they were, which may have followed from its samples.
        let topic = || Topic::Hardware(Target::Gpu(gpu.clone()));
        let is_revised = |closed: &Closed| {
            let sides = book.revisions_after(closed.position, &topic()).flat_map(|revision| revision.sides());
            sides.into_iter().any(|side| matches!(side.fact, Fact::Gpu(_) | Fact::Registration(_)))
        };
        if (is_only_registered || (is_narrowed && last.is_some_and(is_revised)))
            && let Some(extent) = context.telemetry.extent(gpu)?
        {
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
        if revision.is_own_withdrawal {
            used.entries.insert(revision.entry);
        } else {
            used.removals.insert(revision.entry, (revision.position, old.name.clone()));
        }
    }
}
