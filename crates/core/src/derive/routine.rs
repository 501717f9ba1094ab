//! Tells the day's ordinary starts and stops from changes that may lower what a customer owes.

use std::cmp::Ordering;

use crate::book::Book;
use crate::facts::{Allocation, Fact, ItemUse, Labels};
use crate::values::{HOUR, Instant, Millis, Span};

/// A stop that comes before an allocation's planned end is ordinary if it is reported within this time.
const PROMPT: Millis = HOUR;

/// How one change of a fact is treated when its write is valued.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// A start or a stop. What it does to the bill is nobody's favour, and offsets nobody's.
    Routine,
    /// A start that may change how other use is billed. It is valued, and offsets nothing, since a stop can undo it.
    Apart,
    /// It can only add to a bill, or does nothing to one.
    Harmless,
    Valued,
}

impl Weight {
    pub fn may_lower(self) -> bool {
        matches!(self, Self::Apart | Self::Valued)
    }
}

impl Book {
    /// The weight of a change from the fact `old` to the fact `new`, made at `now`.
    pub fn weight_of(&self, old: Option<&Fact>, new: Option<&Fact>, now: Instant) -> Weight {
        match (old, new) {
            (None, Some(Fact::Allocation(row))) => match (row.span.end > now, row.billed_as.is_some()) {
                (true, false) => Weight::Routine,
                (true, true) => Weight::Apart,
                (false, false) => Weight::Harmless,
                (false, true) => Weight::Valued,
            },
            (Some(Fact::Allocation(old)), Some(Fact::Allocation(new))) => {
                self.weight_of_amendment(old, new, now)
            }
            (Some(Fact::ItemUse(old)), Some(Fact::ItemUse(new))) if billed_part(old) == billed_part(new) => {
                Weight::Harmless
            }
            (
                None,
                Some(Fact::ItemUse(_) | Fact::SampleImport(_) | Fact::Registration(_) | Fact::Instance(_)),
            ) => Weight::Harmless,
            _ if old.into_iter().chain(new).all(is_on_no_bill) => Weight::Harmless,
            _ => Weight::Valued,
        }
    }

    fn weight_of_amendment(&self, old: &Allocation, new: &Allocation, now: Instant) -> Weight {
        let end = new.span.end;
        let is_ordinary = match end.cmp(&old.span.end) {
            Ordering::Equal => differs_only_in_end(old, new),
            // Once a stop is erased, any other could pass for the first.
            Ordering::Greater => differs_only_in_end(old, new) && end != Instant::NEVER,
            Ordering::Less => self.ordinary_end(old, new, now) == Some(end),
        };
        if is_ordinary { Weight::Routine } else { Weight::Valued }
    }

    /// If `new` stops `old`, the earliest end that it could have as an ordinary stop. One that reaches into a
    /// closed period is ordinary as far as that period's end.
    pub(crate) fn ordinary_end(&self, old: &Allocation, new: &Allocation, now: Instant) -> Option<Instant> {
        let end = new.span.end;
        let is_stop = old.span.end == Instant::NEVER || (old.span.end > now && end >= now + -PROMPT);
        let closed = self.contract(&new.contract).zip(self.last_closed_period(&new.contract));
        let open_from = closed.map_or(end, |(contract, last)| contract.period_span(last).end);
        (is_stop && end < old.span.end && differs_only_in_end(old, new)).then(|| end.max(open_from))
    }
}

fn differs_only_in_end(old: &Allocation, new: &Allocation) -> bool {
    Allocation { span: Span { end: new.span.end, ..old.span }, ..old.without_labels() }
        == new.without_labels()
}

fn billed_part(used: &ItemUse) -> ItemUse {
    ItemUse { labels: Labels::default(), unit: String::new(), ..used.clone() }
}

fn is_on_no_bill(fact: &Fact) -> bool {
    matches!(
        fact,
        Fact::Provider(_) | Fact::Business(_) | Fact::PartialAllocation(_) | Fact::Caveat(_) | Fact::Fault(_)
    )
}
