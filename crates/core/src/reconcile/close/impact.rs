//! Works out which time can have been changed by the facts and samples recorded since a close. The answer
//! may cover too much time, but never too little.

use std::collections::BTreeSet;

use super::hardware_impact::HardwareChanges;
use super::scope::{FactScope, scope_of};
use crate::book::Revision;
use crate::facts::{Allocation, Contract, Fact, FactName, Incident, Kind, Undelivered, Unobserved};
use crate::figures::Closed;
use crate::reconcile::balances::Purses;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::telemetry::{LateSamples, Telemetry};
use crate::values::{GpuId, Instant, Millis, Model, Rules, Span};

/// Something that came after the contract's last close.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum LateInput {
    Fact(FactName),
    StreamedSamples,
    /// The passing of time, by which an outage that was still open has grown.
    Time,
}

impl LateInput {
    /// The fact's name, if the input is a fact.
    pub(super) fn fact(&self) -> Option<&FactName> {
        match self {
            Self::Fact(name) => Some(name),
            Self::StreamedSamples | Self::Time => None,
        }
    }
}

/// The time whose figures one late input can have changed.
#[derive(Debug, Clone)]
pub(super) struct Impact {
    pub(super) source: LateInput,
    /// The time that the input is about.
    pub(super) direct: Span,
    /// `direct`, and the time that its effects may carry to through an outage, a balance or a session.
    pub(super) reach: Span,
}

/// Gathers one contract's impacts.
struct Impacts<'a> {
    contract: &'a Contract,
    /// Whether a change in one period can affect a later one, through an SLA or a balance.
    carries: bool,
    /// How far back an outage that grows can begin to count.
    margin: Millis,
    all: Vec<Impact>,
}

fn onwards_from(start: Instant) -> Span {
    Span::open_ended(start, None)
}

/// Whether any of the contract's SLAs treats unobserved time as down, so that samples can affect the
/// bill.
pub(crate) fn counts_silence(contract: &Contract) -> bool {
    contract.slas().any(|sla| sla.unobserved == Unobserved::Down)
}

impl Impacts<'_> {
    fn add(&mut self, source: LateInput, direct: Span) {
        self.add_with_margin(source, direct, self.margin);
    }

    /// Adds an impact. If changes carry, its reach begins `margin` before `direct` and has no end.
    fn add_with_margin(&mut self, source: LateInput, direct: Span, margin: Millis) {
        if !direct.is_empty() {
            let reach = if self.carries { onwards_from(direct.start + -margin) } else { direct };
            self.all.push(Impact { source, direct, reach });
        }
    }

    /// Adds an impact that can affect every period.
    fn add_far_reaching(&mut self, source: LateInput, direct: Span) {
        self.all.push(Impact { source, direct, reach: Span::ALWAYS });
    }
}

/// For an allocation or an incident: its end, and the rest of it without that end or any remarks.
fn split_off_end(fact: &Fact, rules: Rules) -> Option<(Instant, Fact)> {
    match fact {
        Fact::Allocation(row) => {
            // From version 4 of the rules, a breakdown can go by workload.
            let workload = if rules >= Rules::V4 { row.workload.clone() } else { String::new() };
            let rest =
                Allocation { span: onwards_from(row.span.start), workload, requested: None, ..row.clone() };
            Some((row.span.end, Fact::Allocation(rest)))
        }
        Fact::Incident(incident) => {
            let rest =
                Incident { span: onwards_from(incident.span.start), note: String::new(), ..incident.clone() };
            Some((incident.span.end, Fact::Incident(rest)))
        }
        Fact::Undelivered(incident) => {
            let rest = Undelivered {
                span: onwards_from(incident.span.start),
                note: String::new(),
                ..incident.clone()
            };
            Some((incident.span.end, Fact::Undelivered(rest)))
        }
        _ => None,
    }
}

/// The time between two ends, with the millisecond before the earlier one, in which rounding accrues.
fn between_ends(a: Instant, b: Instant) -> Span {
    if a == b { Span::default() } else { Span::new(a.min(b) + -1, a.max(b)) }
}

/// The time in which two versions of a contract can differ.
fn contract_difference(old: &Contract, new: &Contract) -> Span {
    // The end and the amendments are dated, and the other fields here change no issued figure. A change
    // in anything else can affect every period.
    let new_but_for_those = Contract {
        term: Span::new(new.term.start, old.term.end),
        amendments: old.amendments.clone(),
        customer: old.customer.clone(),
        references: old.references.clone(),
        support_cost: old.support_cost,
        cancellation_notice: old.cancellation_notice,
        low_balance: old.low_balance,
        spending_limit: old.spending_limit,
        ..new.clone()
    };
    if *old != new_but_for_those {
        return Span::ALWAYS;
    }

    let removed = old.amendments.iter().filter(|amendment| !new.amendments.contains(amendment));
    let added = new.amendments.iter().filter(|amendment| !old.amendments.contains(amendment));
    let mut starts: Vec<Instant> =
        removed.chain(added).map(|amendment| new.period_span(amendment.period).start).collect();
    let moved_end = between_ends(old.term.end, new.term.end);
    if !moved_end.is_empty() {
        starts.push(moved_end.start);
    }
    starts.into_iter().min().map_or(Span::default(), onwards_from)
}

/// The time in which two versions of a fact can differ, where comparing them tells: for a contract, and
/// for an allocation or incident of which only the end or the remarks changed.
fn difference(old: &Fact, new: &Fact, rules: Rules) -> Option<Span> {
    if let (Fact::Contract(old), Fact::Contract(new)) = (old, new) {
        return Some(contract_difference(old, new));
    }
    let (old_end, old_rest) = split_off_end(old, rules)?;
    let (new_end, new_rest) = split_off_end(new, rules)?;
    (old_rest == new_rest).then(|| between_ends(old_end, new_end))
}

/// The impacts of all that came after the close `since`, for a contract whose holdings are known.
pub(super) fn impacts_since(context: &Context, holdings: &Holdings, since: &Closed) -> Result<Vec<Impact>> {
    if holdings.resumed_period() > Some(since.period) {
        return Ok(Vec::new());
    }
    let scope = scope_of(context, holdings, since.period)?;
    let uses_model = |model: &Model| holdings.levels.contains_key(model);
    impacts_within(context, context.telemetry, holdings.contract, &scope, uses_model, since)
}

/// The impacts of all in `scope` that came after the close `since`. `uses_model` says which models' list
/// prices matter to the contract.
pub(super) fn impacts_within(
    context: &Context,
    samples: &dyn Telemetry,
    contract: &Contract,
    scope: &FactScope,
    uses_model: impl Fn(&Model) -> bool,
    since: &Closed,
) -> Result<Vec<Impact>> {
    let margin = contract.slas().map(|sla| sla.minimum_outage).max();
    let has_sla = margin.is_some();
    let carries = has_sla || !Purses::new(context.book, contract).is_empty();
    let mut impacts = Impacts { contract, carries, margin: margin.unwrap_or(0), all: Vec::new() };
    impacts.add(LateInput::Time, onwards_from(since.time));

    let mut imports = BTreeSet::new();
    let hardware = HardwareChanges { context, scope, position: since.position };
    for revision in &scope.revisions_after(context.book, contract, since) {
        add_fact_impact(&hardware, &uses_model, revision, &mut impacts)?;
        let names = revision.sides().map(|side| &side.name);
        imports.extend(names.filter(|name| name.is(Kind::SampleImport)).cloned());
    }
    for gpu in scope.gpus() {
        add_sample_impact(context, gpu, samples.news(gpu, since.position, &imports)?, &mut impacts);
    }
    Ok(impacts.all)
}

/// Adds an impact for each version of the revised fact that is within `scope`.
fn add_fact_impact(
    hardware: &HardwareChanges,
    uses_model: impl Fn(&Model) -> bool,
    revision: &Revision,
    impacts: &mut Impacts,
) -> Result<()> {
    let HardwareChanges { context, scope, position } = *hardware;
    let contract = impacts.contract;
    let sides = scope.sides(revision);
    let narrowed = match sides {
        [Some(old), Some(new)] => difference(&old.fact, &new.fact, context.book.rules()),
        _ => None,
    };

    for side in sides.into_iter().flatten() {
        if context.book.rules() >= Rules::V3 {
            let changed_from = match &side.fact {
                Fact::Gpu(row) => Some(hardware.of_row(row)?),
                Fact::Registration(registration) => Some(hardware.of_registration(registration)?),
                Fact::Instance(instance) => Some(hardware.of_instance(&instance.id, &contract.id)),
                _ => None,
            };
            if let Some(start) = changed_from {
                impacts.add(LateInput::Fact(side.name.clone()), start.map(onwards_from).unwrap_or_default());
                continue;
            }
        }

        // A registration does not serve as a stay of a GPU that the inventory lists.
        if let Fact::Registration(registration) = &side.fact
            && scope.has_gpu(&registration.gpu)
            && context.book.inventory_rows(&registration.gpu).next().is_some()
        {
            continue;
        }

        let source = LateInput::Fact(side.name.clone());
        let direct = narrowed.unwrap_or_else(|| span_of_fact(&side.fact, contract, &uses_model));
        if is_far_reaching(context, contract, &side.fact, position) {
            impacts.add_far_reaching(source, direct);
        } else if matches!(side.fact, Fact::ItemUse(_))
            || (matches!(side.fact, Fact::Allocation(_)) && !counts_silence(contract))
        {
            // An outage is as long whoever holds the GPU, so a job on the 1st leaves the month before alone.
            impacts.add_with_margin(source, direct, 0);
        } else {
            impacts.add(source, direct);
        }
    }
    Ok(())
}

/// The time that `fact` is about, for `contract`. It is empty if the fact is about no time of the contract's.
fn span_of_fact(fact: &Fact, contract: &Contract, uses_model: impl Fn(&Model) -> bool) -> Span {
    match fact {
        Fact::Contract(_) => Span::ALWAYS,
        Fact::Allocation(row) => row.span,
        Fact::ItemUse(used) => used.span(),
        Fact::ListedItem(listed) if listed.currency == contract.currency => {
            onwards_from(listed.price.start.unwrap_or_default())
        }
        Fact::Incident(incident) => incident.span,
        Fact::Undelivered(incident) => incident.span,
        Fact::Gpu(gpu) => gpu.service,
        Fact::Registration(registration) => onwards_from(registration.start),
        Fact::Instance(instance) => onwards_from(instance.start),
        Fact::Credit(credit) => onwards_from(credit.start.unwrap_or_default()),
        Fact::Prepayment(prepayment) => onwards_from(prepayment.start.unwrap_or_default()),
        Fact::Concession(concession) => contract.period_span(concession.period),
        Fact::Claim(claim) => contract.period_span(claim.period),
        Fact::Charge(charge) => match contract.nearest_period(charge.period) {
            Some(period) => contract.period_span(period),
            None => Span::default(),
        },
        Fact::Price(price) if price.currency == contract.currency && uses_model(&price.model) => {
            onwards_from(price.start.unwrap_or_default())
        }
        Fact::Price(_)
        | Fact::ListedItem(_)
        | Fact::Provider(_)
        | Fact::ModelName(_)
        | Fact::Fault(_)
        | Fact::SampleImport(_)
        | Fact::PartialAllocation(_)
        | Fact::Caveat(_)
        | Fact::Business(_) => Span::default(),
    }
}

/// Whether a change in `fact` after `position` can affect every period of `contract`, whatever time the fact is about.
fn is_far_reaching(context: &Context, contract: &Contract, fact: &Fact, position: i64) -> bool {
    let book = context.book;
    match fact {
        // These can change what a GPU is, or where it was, at any time.
        Fact::Gpu(_) | Fact::Registration(_) | Fact::Instance(_) | Fact::ModelName(_) => true,
        // Whether a product name that has a mapping has a list price decides which model it is billed as.
        Fact::Price(price) if book.rules() >= Rules::V4 => {
            book.is_mapped_to_another(&price.model) && !book.has_stayed_priced(&price.model, position)
        }
        Fact::Price(price) => {
            book.mapped_model(&price.model, book.rules()).is_some()
                && (book.rules() < Rules::V3 || !book.has_stayed_priced(&price.model, position))
        }
        // A session that is cut short or extended has its rounding moved to another allocation.
        Fact::Allocation(row) => row.session.is_some(),
        Fact::Contract(_) => book.has_sessions(&contract.id),
        Fact::Credit(_)
        | Fact::ListedItem(_)
        | Fact::Provider(_)
        | Fact::ItemUse(_)
        | Fact::Concession(_)
        | Fact::Prepayment(_)
        | Fact::Charge(_)
        | Fact::Claim(_)
        | Fact::Incident(_)
        | Fact::Undelivered(_)
        | Fact::Fault(_)
        | Fact::SampleImport(_)
        | Fact::Business(_)
        | Fact::PartialAllocation(_)
        | Fact::Caveat(_) => false,
    }
}

/// Adds impacts for the late samples of `gpu`.
fn add_sample_impact(context: &Context, gpu: &GpuId, news: Vec<LateSamples>, impacts: &mut Impacts) {
    let samples_affect_money = counts_silence(impacts.contract);
    let is_in_inventory = context.book.inventory_rows(gpu).next().is_some();
    let first_registration = context.book.registrations(gpu).min_by_key(|registration| registration.start);

    for late in news {
        let span = late.span;
        let source = late.import.map_or(LateInput::StreamedSamples, LateInput::Fact);
        // Outside the inventory, samples decide when a GPU was in service.
        let sets_time_in_service = !is_in_inventory
            && first_registration.is_some_and(|first| !first.live || span.start < first.start);
        if sets_time_in_service {
            impacts.add_far_reaching(source, span);
        } else if samples_affect_money {
            impacts.add(source, span);
        } else {
            impacts.all.push(Impact { source, direct: span, reach: span });
        }
    }
}
