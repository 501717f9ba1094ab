//! Values one write, from the book before it and the book after it.

use std::collections::BTreeMap;

use super::cuts::{eased_terms, new_discounts, rate_cuts};
use super::owed::{Yardstick, owed_by};
use crate::book::{Book, Changes};
use crate::derive::Weight;
use crate::facts::{Allocation, Change, Fact, Kind, Reservation};
use crate::reconcile::context::{Context, Result, SharedWork};
use crate::telemetry::Telemetry;
use crate::values::{Amount, ContractId, Currency, DAY, Instant, Millis, Span};

/// What runs now, and incidents that are open, are taken to go on for this long.
const LOOK_AHEAD: Millis = 31 * DAY;
/// Reservations and commitments are counted this far ahead.
const HORIZON: Millis = 3653 * DAY;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lowering {
    pub contract: ContractId,
    pub customer: String,
    pub currency: Currency,
    /// How much less the contract owes and will owe. It is negative if that is more.
    pub amount: Amount,
}

#[derive(Debug, Default)]
pub struct Stakes {
    /// The largest first. None is zero.
    pub lowerings: Vec<Lowering>,
    /// What the write gives whose worth depends on use to come, each as a clause.
    pub open_ended: Vec<String>,
}

/// Whether the changes in `book` after `position` are more than starts, stops and further use.
pub fn may_lower(book: &Book, position: i64, now: Instant) -> bool {
    book.all_changes_after(position).into_values().any(|(old, new)| book.weight_of(old, new, now).may_lower())
}

/// `before` is the ledger at `position`, and `after` has the write too.
pub(crate) fn stakes_of(before: &Context, after: &Context, position: i64) -> Result<Stakes> {
    let now = after.now;
    let changes = after.book.all_changes_after(position);
    let mut books = Vec::new();
    for step in in_steps(after.book, &changes, now) {
        books.push(books.last().unwrap_or(before.book).supposing(step));
    }
    // The last step is the whole write, which also has its samples.
    books.pop();
    let mut steps: Vec<(&Book, &dyn Telemetry)> = books.iter().map(|book| (book, before.telemetry)).collect();
    steps.push((after.book, after.telemetry));

    let times = [now, last_time_to_value(&changes, now)];
    let mut lowerings = Vec::new();
    for contract in after.book.billed_among(after.book.contracts_reached_after(position).as_ref()) {
        let yardstick = Yardstick { horizon: now + HORIZON, book: after.book, contract };
        let [present, later] = times.map(|time| lowering_at(&steps, &yardstick, time));
        let [present, later] = [present?, later?];
        // A rise is given at its largest too.
        let amount = if present.max(later) > Amount::ZERO { present.max(later) } else { present.min(later) };
        if amount != Amount::ZERO {
            let customer = contract.customer.clone();
            lowerings.push(Lowering {
                contract: contract.id.clone(),
                customer,
                currency: contract.currency,
                amount,
            });
        }
    }
    lowerings.sort_by_key(|lowering| std::cmp::Reverse(lowering.amount));
    Ok(Stakes { lowerings, open_ended: open_ended(before.book, after.book, &changes, now) })
}

/// The order in which a write's changes are valued. Use comes before what may be given off it.
const KIND_ORDER: [Kind; 4] = [Kind::Gpu, Kind::Allocation, Kind::ItemUse, Kind::Contract];

/// The ordinary starts and stops, which are not valued, and then the other changes of each kind. Each step is valued
/// by itself, so that a month's use or a charge cannot hide a credit in the same write.
fn in_steps(book: &Book, changes: &Changes, now: Instant) -> Vec<Vec<Change>> {
    let mut routine = Vec::new();
    let mut by_kind: BTreeMap<_, Vec<Change>> = BTreeMap::new();
    for (name, (old, new)) in changes {
        let change_to =
            |fact: Option<Fact>| Change { void: fact.is_none(), fact, ..Change::withdrawal((*name).clone()) };
        let weight = book.weight_of(*old, *new, now);
        if weight == Weight::Routine {
            routine.push(change_to(new.cloned()));
            continue;
        }
        if let (Some(Fact::Allocation(old)), Some(Fact::Allocation(new))) = (old, new)
            && let Some(end) = book.ordinary_end(old, new, now)
        {
            routine.push(change_to(Some(Fact::Allocation(Allocation {
                span: Span { end, ..old.span },
                ..old.clone()
            }))));
        }
        let rank = KIND_ORDER.iter().chain(Kind::ALL).position(|kind| name.is(*kind));
        by_kind.entry((weight != Weight::Apart, rank)).or_default().push(change_to(new.cloned()));
    }
    [routine].into_iter().chain(by_kind.into_values()).collect()
}

/// An incident or a use that is dated in the future has no effect before its time.
fn last_time_to_value(changes: &Changes, now: Instant) -> Instant {
    let sides = changes.values().flat_map(|(old, new)| old.iter().chain(new));
    let starts = sides.filter_map(|fact| match fact {
        Fact::Incident(incident) => Some(incident.span),
        Fact::Undelivered(undelivered) => Some(undelivered.span),
        Fact::Allocation(row) => Some(row.span),
        _ => None,
    });
    let latest = starts.map(|span| span.end.bounded().unwrap_or(span.start)).fold(now, Instant::max);
    (latest + LOOK_AHEAD).min(now + HORIZON)
}

/// How much less the contract owes after `steps` than before them, as things would stand at `time`.
fn lowering_at(steps: &[(&Book, &dyn Telemetry)], yardstick: &Yardstick, time: Instant) -> Result<Amount> {
    let mut figures = Vec::new();
    for (book, telemetry) in steps {
        telemetry.check_wanted()?;
        // With a copy, the history that is read leaves memory again.
        let book = &(*book).clone();
        let context = Context::new(book, *telemetry, time, SharedWork::default());
        let terms = book.billed_contract(&yardstick.contract.id);
        let owed = terms.map_or(Ok(Amount::ZERO), |terms| owed_by(&context, terms, yardstick))?;
        figures.push((owed, yardstick.granted_in(book)));
    }
    let fall = |pair: &[(Amount, Amount)]| {
        let [(owed_before, granted_before), (owed_after, granted_after)] = [pair[0], pair[1]];
        let fall = owed_before - owed_after;
        if granted_after > granted_before { fall.max(granted_after - granted_before) } else { fall }
    };
    let falls = Vec::from_iter(figures.windows(2).map(fall));
    let lowered: Amount = falls.iter().map(|fall| Amount::ZERO.max(*fall)).sum();
    Ok(if lowered > Amount::ZERO { lowered } else { falls.into_iter().sum() })
}

fn open_ended(before: &Book, after: &Book, changes: &Changes, now: Instant) -> Vec<String> {
    let mut clauses = Vec::new();
    for (name, (old, new)) in changes {
        let cuts = rate_cuts((before, *old), (after, *new), Span::open_ended(now, None));
        clauses.extend(cuts.into_iter().map(|cut| format!("in {name}, {}", cut.words)));
        match (old, new) {
            (Some(Fact::Allocation(old)), Some(Fact::Allocation(new))) if new.span.end == Instant::NEVER => {
                clauses.extend(old.span.end.bounded().map(|end| format!("{name} loses its stop at {end}")));
            }
            (Some(Fact::Contract(old)), Some(Fact::Contract(new))) => {
                for Reservation { gpu_count, model, .. } in new_discounts(after, old, new, now) {
                    clauses.push(format!(
                        "in {name}, {gpu_count} {model} are reserved below the on-demand rate"
                    ));
                }
                clauses.extend(
                    eased_terms(old, new, now)
                        .into_iter()
                        .map(|term| format!("in {name}, the {term} changes")),
                );
            }
            (_, Some(Fact::ModelName(entry)))
                if before.product_names().any(|known| *known == entry.product_name) =>
            {
                clauses.push(format!("{} is billed as {}", entry.product_name, entry.model));
            }
            _ => {}
        }
    }
    clauses
}
