//! Loose ends: what may be money, and is on no statement or on one only by a guess. The audit lists
//! them, a close warns of them, and a strict close waits for them.

use std::collections::{BTreeMap, BTreeSet};

use super::Scope;
use super::discrepancy::{Discrepancies, Discrepancy, subject_of};
use super::fleet::{at_list_price, fleet_window};
use super::guesses::{Overbooked, audit_count};
use super::kinds::DiscrepancyKind as Kind;
use super::unallocated::audit_unallocated;
use crate::book::Recorded;
use crate::derive::jobs::EVENT_PREFIX;
use crate::facts::{self, Allocation, Caveat, CaveatKind, Contract, Fact, FactName, Incident};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{counted_units, out_of_service, portions_of};
use crate::reconcile::views::fleet_currency;
use crate::values::{Currency, GpuTime, Period, Share, Span, SpanSet};

/// How many months back a late fact is looked at.
const LATE_MONTHS_MAX: usize = 24;

/// What is the same for every fact of one audit.
struct Survey<'s, 'a> {
    scope: &'s Scope<'a>,
    currency: Option<Currency>,
    by_account: BTreeMap<&'a str, Vec<&'a Contract>>,
    overbooked: Overbooked<'a>,
}

/// Those of the scope's period, largest first.
pub(crate) fn find_loose_ends<'a>(context: &Context<'a>, scope: &Scope<'a>) -> Result<Vec<Discrepancy>> {
    let mut found = Discrepancies::default();
    add_loose_ends(context, scope, &mut found)?;
    Ok(found.largest_first())
}

/// Those of earlier periods that name a fact from the journal's `first_entry` on, which no close has shown.
pub(crate) fn late_loose_ends<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
    first_entry: u64,
) -> Result<Vec<(Period, Discrepancy)>> {
    // A contract's months may be offset from the fleet's.
    let limit = scope.period.span(&scope.zone).end;
    let late: Vec<(&Recorded, Span)> = (stray_candidates(context).filter(|it| it.entry >= first_entry))
        .filter_map(|recorded| Some((recorded, span_of(&recorded.fact).filter(|span| span.start < limit)?)))
        .collect();
    let mut all = Vec::new();
    let earlier = std::iter::successors(Some(scope.period.previous()), |period| Some(period.previous()));
    for period in earlier.take(LATE_MONTHS_MAX) {
        let (scope, reach) = (Scope { period, ..scope.clone() }, period.next().span(&scope.zone).end);
        // What is always there, such as a table that was not read, is in the period itself too.
        let is_wanted = |span: &Span| span.start < reach && *span != Span::ALWAYS;
        let of_period = late.iter().filter(|(_, span)| is_wanted(span)).map(|(recorded, _)| *recorded);
        let named: BTreeSet<FactName> = find_strays(context, &scope, of_period)?
            .largest_first()
            .into_iter()
            .flat_map(|it| it.facts)
            .collect();
        if !named.is_empty() {
            // In full, so that each is the finding that the audit of its period has.
            let whole = find_strays(context, &scope, stray_candidates(context))?.largest_first();
            all.extend(whole.into_iter().filter(|it| !it.facts.is_disjoint(&named)).map(|it| (period, it)));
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

fn stray_candidates<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Recorded> + use<'a> {
    let book = context.book;
    [facts::Kind::Allocation, facts::Kind::Incident, facts::Kind::Caveat]
        .into_iter()
        .flat_map(|it| book.of_kind(it))
}

/// Allocations and incidents that no statement takes in, and caveats.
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
    let mut survey = Survey { scope, currency, by_account: BTreeMap::new(), overbooked };
    for contract in context.book.contracts() {
        contract
            .accounts
            .iter()
            .for_each(|holdings| survey.by_account.entry(holdings).or_default().push(contract));
    }
    // A contract's rows come together, and its month is slow to work out.
    let mut window = None;
    for Recorded { name, fact, .. } in facts {
        match fact {
            Fact::Allocation(row) if scope.only.is_none_or(|only| only.id == row.contract) => {
                window = window.filter(|(contract, _)| *contract == &row.contract);
                let work_out =
                    || (&row.contract, window_of(context, context.book.contract(&row.contract), scope));
                audit_allocation(
                    context,
                    (name, row),
                    window.get_or_insert_with(work_out).1,
                    &mut survey,
                    &mut found,
                )?;
            }
            Fact::Incident(incident) if scope.only.is_none() => {
                audit_incident(context, (name, incident), scope, &mut found)?
            }
            Fact::Caveat(caveat) if is_of_idle_event(context, caveat)? => {}
            Fact::Caveat(caveat) => audit_caveat(context, (name, caveat), &survey, &mut found),
            _ => {}
        }
    }
    found.retain(|it| it.kind != Kind::NotInService || scope.thresholds.counts(&it.hours));
    Ok(found)
}

pub(super) fn window_of(context: &Context, contract: Option<&Contract>, scope: &Scope) -> Span {
    contract
        .map_or_else(|| fleet_window(context, scope), |it| it.period_span(scope.period).clip(context.past()))
}

fn audit_incident(
    context: &Context,
    (name, incident): (&FactName, &Incident),
    scope: &Scope,
    found: &mut Discrepancies,
) -> Result<()> {
    let span = incident.span.overlap(fleet_window(context, scope));
    // Slurm's events are of all its nodes, with GPUs or without.
    let is_event = incident.id.as_ref().is_some_and(|id| id.as_str().starts_with(EVENT_PREFIX));
    if span.is_some() && !is_event && context.inventory.stays(&incident.target)?.is_empty() {
        let entry = found.note(Kind::UnknownGpu, None, subject_of(&incident.target));
        entry.during(span).facts([name]).say("An incident names it.".to_owned());
    }
    Ok(())
}

/// Whether it is about an event of Slurm's whose incident is withdrawn, or reaches no GPU.
fn is_of_idle_event(context: &Context, caveat: &Caveat) -> Result<bool> {
    if !caveat.id.as_str().starts_with(EVENT_PREFIX) {
        return Ok(false);
    }
    Ok(match context.book.get(&FactName::with_id(facts::Kind::Incident, &caveat.id)) {
        Some(Fact::Incident(incident)) => context.inventory.stays(&incident.target)?.is_empty(),
        _ => true,
    })
}

fn audit_caveat(
    context: &Context,
    (name, caveat): (&FactName, &Caveat),
    survey: &Survey,
    found: &mut Discrepancies,
) {
    let listing = survey.by_account.get(caveat.account.as_str()).into_iter().flatten().copied();
    let mut owners: Vec<Option<&Contract>> =
        listing.filter(|it| it.term.overlaps(caveat.span)).map(Some).collect();
    if owners.is_empty() {
        owners.push(None);
    }
    let kind = match caveat.kind {
        CaveatKind::LeftOut => Kind::LeftOut,
        CaveatKind::Guessed => Kind::Guessed,
    };
    for owner in owners.into_iter().filter(|it| survey.scope.only.is_none_or(|only| Some(only) == *it)) {
        let window = window_of(context, owner, survey.scope).clip(owner.map_or(Span::ALWAYS, |it| it.term));
        let Some(span) = caveat.span.overlap(window) else { continue };
        let time = GpuTime::new(i64::from(caveat.gpu_count) * Share::WHOLE.units(), span.length());
        let entry = found.note(kind, owner.map(|contract| &contract.id), &caveat.topic);
        entry.during(span).hours(&time.hours()).facts([name]).say(caveat.message.clone());
    }
}

fn audit_allocation<'a>(
    context: &Context<'a>,
    (name, row): (&FactName, &'a Allocation),
    window: Span,
    survey: &mut Survey<'_, 'a>,
    found: &mut Discrepancies,
) -> Result<()> {
    let Some(held) = claimed_span(context, row).overlap(window) else { return Ok(()) };
    let (id, contract) = (&row.contract, context.book.contract(&row.contract));
    let term = contract.map_or(Span::default(), |it| it.term);
    let hours_of = |span: Span, units: i64| GpuTime::new(units, span.length()).hours();
    let own_units = counted_units(context, row)?.unwrap_or(row.share.units());
    for span in out_of_service(context, row, held.clip(term))?.iter() {
        let entry = found.note(Kind::NotInService, Some(id), "").during(span).facts([name]);
        entry.hours(&hours_of(span, own_units)).say(format!("{} was not in service.", row.target));
    }
    audit_count(context, (name, row), held, &mut survey.overbooked, found)?;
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
                let currency = contract.map(|it| it.currency).or(survey.currency);
                let (model, hours) =
                    (context.book.resolve_model(&stay.model_name, contract), hours_of(outside, units));
                let entry = found.note(Kind::OutsideTerm, Some(id), "").during(outside).gpu(&stay.gpu);
                entry
                    .hours(&hours)
                    .facts([name])
                    .worth(at_list_price(context, &model, currency, outside, &hours));
                entry.say(match contract.map(|it| it.term.end.bounded()) {
                    None => format!("There is no contract {id}."),
                    Some(Some(end)) => format!("The term is from {} to {end}.", term.start),
                    Some(None) => format!("The term starts at {}.", term.start),
                });
            }
        }
    }
    Ok(())
}

/// A row with no end is simply cut off by the end of the term.
pub(super) fn claimed_span(context: &Context, row: &Allocation) -> Span {
    if row.span.end.bounded().is_some() {
        return row.span;
    }
    match context.book.contract(&row.contract) {
        Some(it) if row.span.start < it.term.end => Span::new(row.span.start, it.term.end),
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
