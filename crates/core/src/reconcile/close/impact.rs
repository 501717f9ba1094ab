//! Which time the facts and samples recorded since a close can have changed. It may name too much,
//! and never too little.

use std::collections::BTreeSet;

use super::scope::{FactScope, scope_of};
use crate::book::Revision;
use crate::facts::{Allocation, Contract, Fact, FactName, Incident, Kind, Undelivered, Unobserved};
use crate::figures::Closed;
use crate::reconcile::balances::Wallet;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::values::{GpuId, Instant, Millis, Model, Period, Span};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum LateInput {
    Fact(FactName),
    StreamedSamples,
    /// An outage that was still open has grown.
    Time,
}

#[derive(Debug, Clone)]
pub(super) struct Impact {
    pub(super) source: LateInput,
    /// The time that it is about.
    pub(super) direct: Span,
    /// That, and where its effects may carry: through an outage, a balance or a session.
    pub(super) reach: Span,
}

struct Impacts<'a> {
    contract: &'a Contract,
    /// Whether money in one period can change a later one.
    carries: bool,
    /// How far back an outage that grows can begin to count.
    margin: Millis,
    all: Vec<Impact>,
}

fn from(start: Instant) -> Span {
    Span::open_ended(start, None)
}

pub(super) fn counts_silence(contract: &Contract) -> bool {
    contract.slas().any(|sla| sla.unobserved == Unobserved::Down)
}

impl Impacts<'_> {
    fn add(&mut self, source: LateInput, direct: Span) {
        self.add_with_margin(source, direct, self.margin);
    }

    fn add_with_margin(&mut self, source: LateInput, direct: Span, margin: Millis) {
        if !direct.is_empty() {
            let reach = if self.carries { from(direct.start + -margin) } else { direct };
            self.all.push(Impact { source, direct, reach });
        }
    }

    fn add_far_reaching(&mut self, source: LateInput, direct: Span) {
        self.all.push(Impact { source, direct, reach: Span::ALWAYS });
    }
}

/// The fact's span, and the fact without its end or its remarks.
fn without_end(fact: &Fact) -> Option<(Span, Fact)> {
    let (open, none) = (|span: Span| from(span.start), String::new());
    Some(match fact {
        Fact::Allocation(it) => {
            (it.span, Fact::Allocation(Allocation { span: open(it.span), workload: none, ..it.clone() }))
        }
        Fact::Incident(it) => {
            (it.span, Fact::Incident(Incident { span: open(it.span), note: none, ..it.clone() }))
        }
        Fact::Undelivered(it) => {
            (it.span, Fact::Undelivered(Undelivered { span: open(it.span), note: none, ..it.clone() }))
        }
        _ => return None,
    })
}

/// Between two ends, and the millisecond before, in which rounding accrues.
fn between(a: Instant, b: Instant) -> Span {
    if a == b { Span::default() } else { Span::new(a.min(b) + -1, a.max(b)) }
}

/// The time in which two versions of a contract can differ.
fn contract_difference(old: &Contract, new: &Contract) -> Span {
    let (term, amendments, customer) =
        (Span::new(new.term.start, old.term.end), old.amendments.clone(), old.customer.clone());
    if *old
        != (Contract {
            term,
            amendments,
            customer,
            support_cost: old.support_cost,
            cancellation_notice: old.cancellation_notice,
            ..new.clone()
        })
    {
        return Span::ALWAYS;
    }
    let differing = (old.amendments.iter().filter(|it| !new.amendments.contains(it)))
        .chain(new.amendments.iter().filter(|it| !old.amendments.contains(it)));
    let amended = differing.map(|amendment| new.period_span(amendment.period).start);
    let ended = Some(between(old.term.end, new.term.end)).filter(|span| !span.is_empty());
    amended.chain(ended.map(|span| span.start)).min().map_or(Span::default(), from)
}

pub(super) fn impacts_since(context: &Context, holdings: &Holdings, since: &Closed) -> Result<Vec<Impact>> {
    if holdings.resume_point.is_some() {
        return Ok(Vec::new());
    }
    impacts_within(
        context,
        (holdings.contract, &scope_of(context, holdings)?),
        |model| holdings.levels.contains_key(model),
        since,
    )
}

pub(super) fn impacts_within(
    context: &Context,
    (contract, scope): (&Contract, &FactScope),
    uses: impl Fn(&Model) -> bool,
    since: &Closed,
) -> Result<Vec<Impact>> {
    let margin = contract.slas().map(|sla| sla.minimum_outage).max();
    let carries = margin.is_some() || !Wallet::new(context.book, contract).is_empty();
    let mut impacts = Impacts { contract, carries, margin: margin.unwrap_or(0), all: Vec::new() };
    impacts.add(LateInput::Time, from(since.time));

    let mut imports = BTreeSet::new();
    for revision in scope.revisions_after(context.book, since.position) {
        add_fact_impact(context, &uses, scope, revision, &mut impacts);
        imports.extend(revision.sides().map(|it| it.name.clone()).filter(|it| it.is(Kind::SampleImport)));
    }
    for gpu in scope.gpus() {
        add_sample_impact(context, gpu, (since.position, &imports), &mut impacts)?;
    }
    Ok(impacts.all)
}

fn add_fact_impact(
    context: &Context,
    uses: impl Fn(&Model) -> bool,
    scope: &FactScope,
    revision: &Revision,
    impacts: &mut Impacts,
) {
    let contract = impacts.contract;
    let month = |period: Option<Period>| period.map(|it| contract.period_span(it)).unwrap_or_default();
    let sides = scope.sides(revision);
    let [old, new] = sides.map(|side| side.map(|it| &it.fact));
    let narrowed = match (old, new) {
        (Some(Fact::Contract(old)), Some(Fact::Contract(new))) => Some(contract_difference(old, new)),
        _ => (old.and_then(without_end).zip(new.and_then(without_end)))
            .and_then(|((a, old), (b, new))| (old == new).then(|| between(a.end, b.end))),
    };
    for side in sides.into_iter().flatten() {
        let source = LateInput::Fact(side.name.clone());
        let own = match &side.fact {
            Fact::Contract(_) => Span::ALWAYS,
            Fact::Allocation(row) => row.span,
            Fact::Incident(incident) => incident.span,
            Fact::Undelivered(incident) => incident.span,
            Fact::Gpu(gpu) => gpu.service,
            Fact::Registration(it)
                if scope.has_gpu(&it.gpu) && context.book.inventory_rows(&it.gpu).next().is_some() =>
            {
                continue;
            }
            Fact::Registration(registration) => from(registration.start),
            Fact::Instance(instance) => from(instance.start),
            Fact::Credit(credit) => from(credit.start.unwrap_or_default()),
            Fact::Prepayment(prepayment) => from(prepayment.start.unwrap_or_default()),
            Fact::Concession(concession) => month(Some(concession.period)),
            Fact::Claim(claim) => month(Some(claim.period)),
            Fact::Charge(charge) => month(contract.nearest_period(charge.period)),
            Fact::Price(price) if price.currency == contract.currency && uses(&price.model) => {
                from(price.start.unwrap_or_default())
            }
            Fact::Price(_)
            | Fact::ModelName(_)
            | Fact::Fault(_)
            | Fact::SampleImport(_)
            | Fact::Caveat(_)
            | Fact::Business(_) => Span::default(),
        };
        let direct = narrowed.unwrap_or(own);
        let is_far_reaching = match &side.fact {
            // These can change what a GPU is, or where it was, at any time.
            Fact::Gpu(_) | Fact::Registration(_) | Fact::Instance(_) | Fact::ModelName(_) => true,
            Fact::Price(price) => context.book.mapped_model(&price.model, context.book.rules()).is_some(),
            // A session that is cut short or extended has its rounding moved to another row.
            Fact::Allocation(row) => row.session.is_some(),
            Fact::Contract(_) => {
                context.book.allocations_of(&contract.id, Instant::EPOCH).any(|(_, it)| it.session.is_some())
            }
            Fact::Credit(_)
            | Fact::Concession(_)
            | Fact::Prepayment(_)
            | Fact::Charge(_)
            | Fact::Claim(_)
            | Fact::Incident(_)
            | Fact::Undelivered(_)
            | Fact::Fault(_)
            | Fact::SampleImport(_)
            | Fact::Business(_)
            | Fact::Caveat(_) => false,
        };
        if is_far_reaching {
            impacts.add_far_reaching(source, direct)
        } else if matches!(side.fact, Fact::Allocation(_)) && !counts_silence(contract) {
            // An outage is as long whoever holds the GPU, so a job on the 1st leaves the month before alone.
            impacts.add_with_margin(source, direct, 0)
        } else {
            impacts.add(source, direct)
        }
    }
}

fn add_sample_impact(
    context: &Context,
    gpu: &GpuId,
    (position, imports): (i64, &BTreeSet<FactName>),
    impacts: &mut Impacts,
) -> Result<()> {
    let sets_money = counts_silence(impacts.contract);
    let registered = context.book.registrations(gpu).min_by_key(|it| it.start);
    let registered = registered.filter(|_| context.book.inventory_rows(gpu).next().is_none());
    for news in context.telemetry.news(gpu, position, imports)? {
        let (source, span) = (news.import.map_or(LateInput::StreamedSamples, LateInput::Fact), news.span);
        // Outside the inventory, samples decide when a GPU was in service.
        if registered.is_some_and(|first| !first.live || span.start < first.start) {
            impacts.add_far_reaching(source, span);
        } else if sets_money {
            impacts.add(source, span);
        } else {
            impacts.all.push(Impact { source, direct: span, reach: span });
        }
    }
    Ok(())
}
