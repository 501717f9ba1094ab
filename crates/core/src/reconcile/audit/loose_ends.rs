//! Loose ends: what may be money, and is on no statement or on one only by a guess. The audit lists
//! them, a close warns of them, and a strict close waits for them.

use std::collections::{BTreeMap, BTreeSet};

use super::discrepancy::{Discrepancies, Discrepancy, subject_of};
use super::fleet::at_list_price;
use super::guesses::{Overbooked, audit_count};
use super::kinds::DiscrepancyKind as Kind;
use super::scope::{Scope, fleet_window, window_of};
use super::unallocated::audit_unallocated;
use crate::book::Recorded;
use crate::derive::jobs::EVENT_PREFIX;
use crate::facts::{self, Allocation, Caveat, CaveatKind, Contract, Fact, FactName, Incident};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{counted_units, out_of_service, portions_of};
use crate::reconcile::views::fleet_currency;
use crate::values::{ContractId, Currency, GpuTime, Period, Share, Span, SpanSet};

/// How many months back a late fact is looked at.
const LATE_MONTHS_MAX: usize = 24;

/// What the checks of all the facts in one audit share.
struct Shared<'s, 'a> {
    scope: &'s Scope<'a>,
    currency: Option<Currency>,
    /// The contracts that list each scheduler account.
    by_account: BTreeMap<&'a str, Vec<&'a Contract>>,
    overbooked: Overbooked<'a>,
}

/// The loose ends of the scope's period, largest first.
pub(crate) fn find_loose_ends<'a>(context: &Context<'a>, scope: &Scope<'a>) -> Result<Vec<Discrepancy>> {
    let mut found = Discrepancies::default();
    add_loose_ends(context, scope, &mut found)?;
    Ok(found.largest_first())
}

/// The loose ends of earlier periods that no close has shown, because they name a fact that was recorded at
/// or after the journal's `first_entry`.
pub(crate) fn late_loose_ends<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
    first_entry: u64,
) -> Result<Vec<(Period, Discrepancy)>> {
    // A contract's months may be offset from the fleet's.
    let limit = scope.period.span(&scope.zone).end;
    let late: Vec<(&Recorded, Span)> = stray_candidates(context)
        .filter(|recorded| recorded.entry >= first_entry)
        .filter_map(|recorded| Some((recorded, span_of(&recorded.fact).filter(|span| span.start < limit)?)))
        .collect();
    let mut all = Vec::new();
    let earlier = std::iter::successors(Some(scope.period.previous()), |period| Some(period.previous()));
    for period in earlier.take(LATE_MONTHS_MAX) {
        let scope = Scope { period, ..scope.clone() };
        let reach = period.next().span(&scope.zone).end;
        // A fact about all time, such as a table that was not read, already shows in the scope's own period.
        let is_wanted = |span: &Span| span.start < reach && *span != Span::ALWAYS;
        let of_period = late.iter().filter(|(_, span)| is_wanted(span)).map(|(recorded, _)| *recorded);
        let named: BTreeSet<FactName> = find_strays(context, &scope, of_period)?
            .largest_first()
            .into_iter()
            .flat_map(|stray| stray.facts)
            .collect();
        if !named.is_empty() {
            // Search again with all facts, so that each discrepancy is the same as in its period's audit.
            let whole = find_strays(context, &scope, stray_candidates(context))?.largest_first();
            let naming_late = whole.into_iter().filter(|stray| !stray.facts.is_disjoint(&named));
            all.extend(naming_late.map(|stray| (period, stray)));
        }
    }
    Ok(all)
}

pub(super) fn add_loose_ends<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
    found: &mut Discrepancies,
) -> Result<()> {
    found.absorb(find_strays(context, scope, stray_candidates(context))?);
    audit_unallocated(context, scope, found)
}

/// All the facts that [`find_strays`] can report.
fn stray_candidates<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Recorded> + use<'a> {
    let book = context.book;
    [facts::Kind::Allocation, facts::Kind::Incident, facts::Kind::Caveat]
        .into_iter()
        .flat_map(|kind| book.of_kind(kind))
}

/// Finds, among `facts`, the caveats and the allocations and incidents that no statement takes in.
fn find_strays<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
    facts: impl Iterator<Item = &'a Recorded>,
) -> Result<Discrepancies> {
    let mut facts = facts.peekable();
    let mut found = Discrepancies::default();
    if facts.peek().is_none() {
        return Ok(found);
    }
    let currency = fleet_currency(context, scope.period, scope.period);
    // A contract's months may be offset from the fleet's.
    let overbooked = Overbooked::since(scope.period.previous().span(&scope.zone).start);
    let mut shared = Shared { scope, currency, by_account: BTreeMap::new(), overbooked };
    for contract in context.book.contracts() {
        for account in &contract.accounts {
            shared.by_account.entry(account).or_default().push(contract);
        }
    }

    // A contract's rows come together, and its month is slow to work out, so the latest is kept.
    let mut latest_window: Option<(&ContractId, Span)> = None;
    for Recorded { name, fact, .. } in facts {
        match fact {
            Fact::Allocation(row) if scope.only.is_none_or(|only| only.id == row.contract) => {
                let window = match latest_window {
                    Some((contract, window)) if contract == &row.contract => window,
                    _ => window_of(context, context.book.contract(&row.contract), scope),
                };
                latest_window = Some((&row.contract, window));
                audit_allocation(context, name, row, window, &mut shared, &mut found)?;
            }
            Fact::Incident(incident) if scope.only.is_none() => {
                audit_incident(context, name, incident, scope, &mut found)?
            }
            Fact::Caveat(caveat) if is_about_void_event(context, caveat)? => {}
            Fact::Caveat(caveat) => audit_caveat(context, name, caveat, &shared, &mut found),
            _ => {}
        }
    }
    found.retain(|stray| stray.kind != Kind::NotInService || scope.thresholds.counts(&stray.hours));
    Ok(found)
}

/// Reports an incident on hardware that nothing describes.
fn audit_incident(
    context: &Context,
    name: &FactName,
    incident: &Incident,
    scope: &Scope,
    found: &mut Discrepancies,
) -> Result<()> {
    let span = incident.span.overlap(fleet_window(context, scope));
    // Slurm reports events for all its nodes, so an unknown one may simply have no GPUs.
    let is_event = incident.id.as_ref().is_some_and(|id| id.as_str().starts_with(EVENT_PREFIX));
    if span.is_some() && !is_event && context.inventory.stays(&incident.target)?.is_empty() {
        let entry = found.note(Kind::UnknownGpu, None, subject_of(&incident.target));
        entry.during(span).facts([name]).say("An incident names it.".to_owned());
    }
    Ok(())
}

/// Whether `caveat` is about a Slurm event whose incident is withdrawn, or reaches no GPU.
fn is_about_void_event(context: &Context, caveat: &Caveat) -> Result<bool> {
    if !caveat.id.as_str().starts_with(EVENT_PREFIX) {
        return Ok(false);
    }
    Ok(match context.book.get(&FactName::with_id(facts::Kind::Incident, &caveat.id)) {
        Some(Fact::Incident(incident)) => context.inventory.stays(&incident.target)?.is_empty(),
        _ => true,
    })
}

/// Reports a caveat for each contract that lists its account or, if none does, for the fleet.
fn audit_caveat(
    context: &Context,
    name: &FactName,
    caveat: &Caveat,
    shared: &Shared,
    found: &mut Discrepancies,
) {
    let listing = shared.by_account.get(caveat.account.as_str()).into_iter().flatten().copied();
    let mut owners: Vec<Option<&Contract>> =
        listing.filter(|contract| contract.term.overlaps(caveat.span)).map(Some).collect();
    if owners.is_empty() {
        owners.push(None);
    }
    let kind = match caveat.kind {
        CaveatKind::LeftOut => Kind::LeftOut,
        CaveatKind::Guessed => Kind::Guessed,
    };
    for owner in owners.into_iter().filter(|owner| shared.scope.only.is_none_or(|only| Some(only) == *owner))
    {
        let window = window_of(context, owner, shared.scope)
            .clip(owner.map_or(Span::ALWAYS, |contract| contract.term));
        let Some(span) = caveat.span.overlap(window) else { continue };
        let time = GpuTime::new(i64::from(caveat.gpu_count) * Share::WHOLE.units(), span.length());
        let entry = found.note(kind, owner.map(|contract| &contract.id), &caveat.topic);
        entry.during(span).hours(&time.hours()).facts([name]).say(caveat.message.clone());
    }
}

/// Reports the parts of `row` in `window` that are out of service, guessed, on unknown hardware or outside
/// the term.
fn audit_allocation<'a>(
    context: &Context<'a>,
    name: &FactName,
    row: &'a Allocation,
    window: Span,
    shared: &mut Shared<'_, 'a>,
    found: &mut Discrepancies,
) -> Result<()> {
    let Some(held) = claimed_span(context, row).overlap(window) else { return Ok(()) };
    let id = &row.contract;
    let contract = context.book.contract(id);
    let term = contract.map_or(Span::default(), |contract| contract.term);
    let hours_of = |span: Span, units: i64| GpuTime::new(units, span.length()).hours();
    let own_units = counted_units(context, row)?.unwrap_or(row.share.units());

    for span in out_of_service(context, row, held.clip(term))?.iter() {
        let entry = found.note(Kind::NotInService, Some(id), "").during(span).facts([name]);
        entry.hours(&hours_of(span, own_units)).say(format!("{} was not in service.", row.target));
    }
    audit_count(context, name, row, held, &mut shared.overbooked, found)?;

    for placed in context.book.placements(row) {
        let Some(span) = placed.span.overlap(held) else { continue };
        if context.inventory.stays(&placed.target)?.is_empty() {
            let units = placed.share.units() * i64::from(row.gpu_count.unwrap_or(1));
            let entry = found.note(Kind::UnknownGpu, Some(id), subject_of(&row.target)).during(span);
            entry.hours(&hours_of(span, units)).facts([name]).say(
                "An allocation names it, and is not billed. Its hours count it as one GPU, unless it gives a count."
                    .to_owned(),
            );
        }
        if term.encloses(span) {
            continue;
        }
        for (stay, span, units) in portions_of(context, row, &placed, span)? {
            for outside in SpanSet::from_iter([term]).outside(span) {
                let currency = contract.map(|contract| contract.currency).or(shared.currency);
                let model = context.book.resolve_model(&stay.model_name, contract);
                let hours = hours_of(outside, units);
                let entry = found.note(Kind::OutsideTerm, Some(id), "").during(outside).gpu(&stay.gpu);
                entry
                    .hours(&hours)
                    .facts([name])
                    .worth(at_list_price(context, &model, currency, outside, &hours));
                entry.say(match contract.map(|contract| contract.term.end.bounded()) {
                    None => format!("There is no contract {id}."),
                    Some(Some(end)) => format!("The term is from {} to {end}.", term.start),
                    Some(None) => format!("The term starts at {}.", term.start),
                });
            }
        }
    }
    Ok(())
}

/// The time that `row` claims to hold. A row with no end is cut off by the end of its contract's term.
pub(super) fn claimed_span(context: &Context, row: &Allocation) -> Span {
    if row.span.end.bounded().is_some() {
        return row.span;
    }
    match context.book.contract(&row.contract) {
        Some(contract) if row.span.start < contract.term.end => Span::new(row.span.start, contract.term.end),
        _ => row.span,
    }
}

fn span_of(fact: &Fact) -> Option<Span> {
    match fact {
        Fact::Allocation(row) => Some(row.span),
        Fact::Incident(incident) => Some(incident.span),
        Fact::Caveat(caveat) => Some(caveat.span),
        _ => None,
    }
}
