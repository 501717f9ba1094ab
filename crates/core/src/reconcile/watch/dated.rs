//! The events of incidents, grants and claims. Each follows from how its fact stood at two moments, so it needs
//! no mark.

use std::collections::BTreeSet;

use super::happening::{EventKind, Happening, in_words};
use crate::facts::{Claim, Decision, Fact, FactName, Incident, Kind, Target};
use crate::reconcile::context::{Context, Result};
use crate::values::{Amount, ContractId, Currency, Instant, Span};

/// The kinds of fact that have [`turning_points`].
pub const DATED_KINDS: [Kind; 3] = [Kind::Incident, Kind::Credit, Kind::Prepayment];

/// The instants at which time alone gives `fact` an event.
pub fn turning_points(fact: &Fact) -> Vec<Instant> {
    match fact {
        Fact::Credit(credit) => Vec::from_iter(credit.start),
        Fact::Prepayment(prepayment) => Vec::from_iter(prepayment.start),
        _ => incident_span(fact)
            .into_iter()
            .flat_map(|span| [span.start, span.end])
            .filter_map(Instant::bounded)
            .collect(),
    }
}

fn incident_span(fact: &Fact) -> Option<Span> {
    match fact {
        Fact::Incident(incident) => Some(incident.span),
        Fact::Undelivered(undelivered) => Some(undelivered.span),
        _ => None,
    }
}

/// What has happened to the fact `name` since `then`, when it was `old`.
pub(crate) fn happenings_of_fact(
    context: &Context,
    name: &FactName,
    old: Option<&Fact>,
    then: Instant,
) -> Result<Vec<Happening>> {
    let new = context.book.get(name);
    let mut happenings = match new.or(old) {
        Some(Fact::Incident(_) | Fact::Undelivered(_)) => of_incident(context, old, then, new)?,
        Some(Fact::Credit(_) | Fact::Prepayment(_)) => Vec::from_iter(of_grant(context, old, then, new)),
        Some(Fact::Claim(claim)) if new.is_some() => Vec::from_iter(of_claim(old, claim)),
        _ => Vec::new(),
    };
    for happening in &mut happenings {
        happening.subject = name.to_string();
    }
    Ok(happenings)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Absent,
    Open,
    Ended,
}

fn phase_at(fact: Option<&Fact>, time: Instant) -> Phase {
    match fact.and_then(incident_span) {
        Some(span) if span.contains(time) => Phase::Open,
        Some(span) if span.end <= time => Phase::Ended,
        _ => Phase::Absent,
    }
}

fn of_incident(
    context: &Context,
    old: Option<&Fact>,
    then: Instant,
    new: Option<&Fact>,
) -> Result<Vec<Happening>> {
    use EventKind::{IncidentEnded, IncidentOpened};
    let phase = phase_at(new, context.now);
    let kinds: &[EventKind] = match (phase_at(old, then), phase) {
        (Phase::Absent | Phase::Ended, Phase::Open) => &[IncidentOpened],
        (Phase::Absent, Phase::Ended) => &[IncidentOpened, IncidentEnded],
        (Phase::Open, Phase::Absent | Phase::Ended) => &[IncidentEnded],
        _ => return Ok(Vec::new()),
    };

    let fact = if phase == Phase::Absent { old } else { new };
    let (what, span, affected) = match fact {
        Some(Fact::Incident(incident)) => {
            let what = format!("An incident on {} ({})", incident.target, incident.cause);
            (what, incident.span, holders_during(context, incident)?)
        }
        Some(Fact::Undelivered(lack)) => {
            let what = format!("A lack of {} reserved {} ({})", lack.gpu_count, lack.model, lack.cause);
            (what, lack.span, BTreeSet::new())
        }
        _ => return Ok(Vec::new()),
    };
    let happening = |kind: &EventKind| {
        let message = match (kind, phase) {
            (IncidentOpened, _) => format!("{what} began at {}.", span.start),
            (_, Phase::Absent) => format!("{what} was withdrawn or put off."),
            _ => format!("{what} ended at {}.", span.end),
        };
        Happening {
            affected: affected.clone(),
            ..Happening::new(*kind, fact.and_then(Fact::contract), message)
        }
    };
    Ok(kinds.iter().map(happening).collect())
}

/// The contracts that have held the incident's hardware while it lasted.
fn holders_during(context: &Context, incident: &Incident) -> Result<BTreeSet<ContractId>> {
    // A scheduler may end its jobs at the very instant at which the incident begins.
    let span = Span::new(incident.span.start + -1, incident.span.end.min(context.now + 1));
    holders_of(context, &incident.target, span)
}

/// The contracts that held any of `hardware` in `span`.
pub(crate) fn holders_of(context: &Context, hardware: &Target, span: Span) -> Result<BTreeSet<ContractId>> {
    let stays = context.inventory.stays(hardware)?;
    let mut targets = BTreeSet::from([hardware.clone()]);
    for stay in stays.iter().filter(|stay| stay.service.overlaps(span)) {
        targets.insert(Target::Gpu(stay.gpu.clone()));
        targets.extend(stay.listed_node().cloned().map(Target::Node));
    }
    let rows = targets.iter().flat_map(|target| context.book.placed_on(target, span.start));
    let held = rows.filter(|(_, row, placement)| row.span.clip(placement.span).overlaps(span));
    Ok(held.map(|(_, row, _)| row.contract.clone()).collect())
}

/// The size of a credit or a prepayment that has started by `time`, and its end.
fn started_grant(
    context: &Context,
    fact: Option<&Fact>,
    time: Instant,
) -> Option<(Currency, Amount, Option<Instant>)> {
    let currency = context.book.contract(fact?.contract()?)?.currency;
    let (unit, size, start, end) = match fact? {
        Fact::Credit(credit) => (credit.unit(currency), credit.size, credit.start, credit.end),
        Fact::Prepayment(paid) => (currency, paid.amount, paid.start, paid.end),
        _ => return None,
    };
    (start <= Some(time)).then(|| (unit, unit.amount(size), end))
}

fn of_grant(context: &Context, old: Option<&Fact>, then: Instant, new: Option<&Fact>) -> Option<Happening> {
    let (unit, size, end) = started_grant(context, new, context.now)?;
    let earlier = started_grant(context, old, then).filter(|(earlier_unit, ..)| *earlier_unit == unit);
    let added = size - earlier.map_or(Amount::ZERO, |(_, size, _)| size);
    if added <= Amount::ZERO || end.is_some_and(|end| end <= context.now) {
        return None;
    }
    let source = if matches!(new, Some(Fact::Credit(_))) { "free credit" } else { "prepayment" };
    let message = format!("{} of {source} was added.", in_words(unit, added));
    Some(Happening {
        amount: Some((unit, added)),
        ..Happening::new(EventKind::BalanceToppedUp, new?.contract(), message)
    })
}

fn of_claim(old: Option<&Fact>, claim: &Claim) -> Option<Happening> {
    if matches!(old, Some(Fact::Claim(earlier)) if earlier.decision == claim.decision) {
        return None;
    }
    let kind = if claim.decision == Decision::Pending {
        EventKind::DisputeWaiting
    } else {
        EventKind::DisputeDecided
    };
    let message = format!("The claim to the downtime credit of {} is {}.", claim.period, claim.decision);
    Some(Happening { period: Some(claim.period), ..Happening::new(kind, Some(&claim.contract), message) })
}
