//! Loose ends: what may be money, and is on no statement or on one only by a guess. The audit lists
//! them, a close warns of them, and a strict close waits for them.

use std::collections::BTreeSet;

use super::discrepancy::{Discrepancies, Discrepancy, printed, subject_of};
use super::fleet::at_list_price;
use super::guesses::{Overbooked, audit_count};
use super::kinds::DiscrepancyKind as Kind;
use super::scope::{Scope, fleet_window, window_of};
use super::unallocated::audit_unallocated;
use crate::book::{Recorded, RowFilter};
use crate::derive::jobs::EVENT_PREFIX;
use crate::facts::{self, Allocation, Caveat, CaveatKind, Contract, Fact, FactName, Incident, ItemUse};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{counted_units, out_of_service, portions_of};
use crate::reconcile::views::fleet_currency;
use crate::values::{Currency, DAY, GpuTime, Millis, Period, Share, Span, SpanSet, Zone};

/// How many months back a late fact is looked at.
const LATE_MONTHS_MAX: usize = 24;

/// What the checks of all the facts in one period share.
struct Shared<'s> {
    scope: Scope<'s>,
    currency: Option<Currency>,
    overbooked: Overbooked,
}

impl<'s> Shared<'s> {
    fn new(context: &Context, scope: Scope<'s>) -> Self {
        let currency = fleet_currency(context, scope.period, scope.period);
        // A contract's months may be offset from the fleet's.
        let overbooked = Overbooked::since(scope.period.previous().span(&scope.zone).start);
        Self { scope, currency, overbooked }
    }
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
    let late = late_facts(context, scope, first_entry)?;
    let mut all = Vec::new();
    let earlier = std::iter::successors(Some(scope.period.previous()), |period| Some(period.previous()));
    for period in earlier.take(LATE_MONTHS_MAX) {
        let reach = reach_of(period, &scope.zone);
        // A fact about all time, such as a table that was not read, already shows in the scope's own period.
        let is_wanted =
            |fact: &Fact| span_of(fact).is_some_and(|span| span.overlaps(reach) && span != Span::ALWAYS);
        let of_period = Vec::from_iter(late.iter().filter(|(_, fact)| is_wanted(fact)));
        if of_period.is_empty() {
            continue;
        }

        let shared = Shared::new(context, Scope { period, ..scope.clone() });
        let mut found = Discrepancies::default();
        found.check_each(context, &of_period, |context, (name, fact), found| {
            audit_fact(context, name, fact, &shared, found)
        })?;
        keep_large_enough(&mut found, scope);
        let named: BTreeSet<FactName> =
            found.largest_first().into_iter().flat_map(|stray| stray.facts).collect();
        if !named.is_empty() {
            // Search again with all facts, so that each discrepancy is the same as in its period's audit.
            let whole = find_strays(context, &shared)?.largest_first();
            let naming_late = whole.into_iter().filter(|stray| !stray.facts.is_disjoint(&named));
            all.extend(naming_late.map(|stray| (period, stray)));
        }
    }
    Ok(all)
}

/// The time that `period` can have for any contract, whatever its zone and its billing day.
fn reach_of(period: Period, zone: &Zone) -> Span {
    Span::new(period.span(zone).start + -(2 * DAY), period.next().span(zone).end + 2 * DAY)
}

/// The facts from the journal's `first_entry` on that may be strays of a period before the scope's.
fn late_facts(context: &Context, scope: &Scope, first_entry: u64) -> Result<Vec<(FactName, Fact)>> {
    let book = context.book;
    let previous = scope.period.previous();
    let starts_before = reach_of(previous, &scope.zone).end;
    let filter = RowFilter { starts_before, first_entry, ..book.standing_rows() };

    let mut late = Vec::new();
    for holder in book.holders(&filter) {
        context.telemetry.check_wanted()?;
        let end = book
            .contract(&holder)
            .map_or(previous.span(&scope.zone).end, |contract| contract.period_span(previous).end);
        let own = RowFilter { starts_before: end, ..filter.clone() };
        book.scan_rows(&holder, &own, |recorded, _| {
            late.push((recorded.name.clone(), recorded.fact.clone()))
        });
    }
    let resident = resident_candidates(context).filter(|recorded| recorded.entry >= first_entry);
    let earliest = reach_of(scope.period, &scope.zone).start + -(LATE_MONTHS_MAX as Millis * 31 * DAY);
    for (name, used) in book.item_users().flat_map(|user| book.item_uses(user, earliest)) {
        // Nearly all uses lie within their term, and need not be looked up.
        let is_stray =
            book.contract(&used.contract).is_none_or(|contract| !contract.term.encloses(used.span()));
        if is_stray && book.entry_of(name) >= Some(first_entry) {
            late.push((name.clone(), Fact::ItemUse(used.clone())));
        }
    }
    late.extend(resident.map(|recorded| (recorded.name.clone(), recorded.fact.clone())));
    Ok(late)
}

pub(super) fn add_loose_ends(context: &Context, scope: &Scope, found: &mut Discrepancies) -> Result<()> {
    found.absorb(find_strays(context, &Shared::new(context, scope.clone()))?);
    audit_unallocated(context, scope, found)
}

/// The facts other than allocations that [`find_strays`] can report.
fn resident_candidates<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Recorded> + use<'a> {
    let book = context.book;
    [facts::Kind::Incident, facts::Kind::Caveat, facts::Kind::PartialAllocation]
        .into_iter()
        .flat_map(|kind| book.of_kind(kind))
}

/// Finds the caveats, and the allocations and incidents that no statement takes in.
fn find_strays(context: &Context, shared: &Shared) -> Result<Discrepancies> {
    let scope = &shared.scope;
    let holders = match scope.only {
        Some(only) => vec![only.id.clone()],
        None => {
            let Span { start, end } = reach_of(scope.period, &scope.zone);
            let filter = RowFilter { ends_from: start, starts_before: end, ..context.book.standing_rows() };
            context.book.holders(&filter).into_iter().collect()
        }
    };

    let mut found = Discrepancies::default();
    found.check_each(context, &holders, |context, holder, found| {
        let window = window_of(context, context.book.contract(holder), scope);
        // One contract's rows at a time are in memory.
        context.afresh(|context| {
            let mut rows = context.book.allocations_of(holder, window.start);
            rows.try_for_each(|(name, row)| audit_allocation(context, name, row, window, shared, found))
        })
    })?;
    let reach = reach_of(scope.period, &scope.zone);
    for Recorded { name, fact, .. } in resident_candidates(context) {
        if span_of(fact).is_some_and(|span| span.overlaps(reach)) {
            audit_fact(context, name, fact, shared, &mut found)?;
        }
    }
    let mut item_users = Vec::from_iter(context.book.item_users());
    item_users.sort();
    for (name, used) in item_users.into_iter().flat_map(|user| context.book.item_uses(user, reach.start)) {
        audit_item_use(context, name, used, scope, &mut found);
    }
    keep_large_enough(&mut found, scope);
    Ok(found)
}

fn keep_large_enough(found: &mut Discrepancies, scope: &Scope) {
    found.retain(|stray| stray.kind != Kind::NotInService || scope.thresholds.counts(&stray.hours));
}

fn audit_fact(
    context: &Context,
    name: &FactName,
    fact: &Fact,
    shared: &Shared,
    found: &mut Discrepancies,
) -> Result<()> {
    let scope = &shared.scope;
    match fact {
        Fact::Allocation(row) if scope.only.is_none_or(|only| only.id == row.contract) => {
            let window = window_of(context, context.book.contract(&row.contract), scope);
            audit_allocation(context, name, row, window, shared, found)?;
        }
        Fact::ItemUse(used) => audit_item_use(context, name, used, scope, found),
        Fact::Incident(incident) if scope.only.is_none() => {
            audit_incident(context, name, incident, scope, found)?
        }
        Fact::Caveat(caveat) if is_about_void_event(context, caveat)? => {}
        Fact::Caveat(caveat) => audit_caveat(context, name, caveat, shared, found),
        Fact::PartialAllocation(partial) => {
            let message =
                format!("{} was reported with no {}; report its start.", partial.id, partial.lacking());
            let caveat = Caveat::new(
                CaveatKind::LeftOut,
                "no_start",
                partial.id.as_str(),
                partial.known_span(),
                message,
            );
            audit_caveat(context, name, &caveat, shared, found);
        }
        _ => {}
    }
    Ok(())
}

/// Reports the part of an item's use that is outside its contract's term.
fn audit_item_use(
    context: &Context,
    name: &FactName,
    used: &ItemUse,
    scope: &Scope,
    found: &mut Discrepancies,
) {
    let contract = context.book.contract(&used.contract);
    let term = contract.map_or(Span::default(), |contract| contract.term);
    if term.encloses(used.span()) || scope.only.is_some_and(|only| only.id != used.contract) {
        return;
    }
    for outside in SpanSet::from_iter([term]).outside(used.span().clip(window_of(context, contract, scope))) {
        let entry = found.note(Kind::ItemOutsideTerm, Some(&used.contract), &used.item).during(outside);
        entry
            .facts([name])
            .say(format!("{name} has a quantity of {} there.", printed(&used.quantity_in(outside))));
    }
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
    let listing = context.book.contracts_listing(&caveat.account).into_iter();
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
        let window = window_of(context, owner, &shared.scope)
            .clip(owner.map_or(Span::ALWAYS, |contract| contract.term));
        let Some(span) = caveat.span.overlap(window) else { continue };
        let time = GpuTime::new(i64::from(caveat.gpu_count) * Share::WHOLE.units(), span.length());
        let entry = found.note(kind, owner.map(|contract| &contract.id), &caveat.topic);
        entry.during(span).hours(&time.hours()).facts([name]).say(caveat.message.clone());
    }
}

/// Reports the parts of `row` in `window` that are out of service, guessed, on unknown hardware or outside
/// the term.
fn audit_allocation(
    context: &Context,
    name: &FactName,
    row: &Allocation,
    window: Span,
    shared: &Shared,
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
    audit_count(context, name, row, held, &shared.overbooked, found)?;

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
        Fact::ItemUse(used) => Some(used.span()),
        Fact::Incident(incident) => Some(incident.span),
        Fact::Caveat(caveat) => Some(caveat.span),
        Fact::PartialAllocation(partial) => Some(partial.known_span()),
        _ => None,
    }
}
