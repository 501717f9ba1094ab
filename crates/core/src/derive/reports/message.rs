//! One message about use, and its parts.

use crate::book::Book;
use crate::facts::{Disagreement, Fact, FactName, ItemUse, Kind, Labels, PartialAllocation};
use crate::values::{FactId, Instant, Span};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Report {
    Allocation(PartialAllocation),
    Item(ItemUse),
}

impl Report {
    pub fn id(&self) -> &FactId {
        match self {
            Self::Allocation(partial) => &partial.id,
            Self::Item(used) => &used.id,
        }
    }

    /// The name of the fact that it is about, once that is whole.
    pub fn name(&self) -> FactName {
        match self {
            Self::Allocation(partial) => FactName::with_id(Kind::Allocation, &partial.id),
            Self::Item(used) => FactName::with_id(Kind::ItemUse, &used.id),
        }
    }

    pub fn known_span(&self) -> Span {
        match self {
            Self::Allocation(partial) => partial.known_span(),
            Self::Item(used) => used.span(),
        }
    }

    pub(super) fn of_fact(fact: &Fact) -> Option<Self> {
        match fact {
            Fact::Allocation(row) => {
                Some(Self::Allocation(PartialAllocation::of_whole(row.id.as_ref()?, row)))
            }
            Fact::ItemUse(used) => Some(Self::Item(used.clone())),
            _ => None,
        }
    }

    /// The fact that `known` and this message make together.
    pub(super) fn added_to(&self, known: Option<&Self>) -> Result<Fact, Disagreement> {
        Ok(match (self, known) {
            (Self::Item(used), Some(Self::Item(known))) => Fact::ItemUse(known.joined(used)?),
            (Self::Item(used), _) => Fact::ItemUse(used.clone()),
            (Self::Allocation(partial), known) => {
                let all = match known {
                    Some(Self::Allocation(known)) => known.joined(partial)?,
                    _ => partial.clone(),
                };
                all.whole().map_or_else(|| Fact::PartialAllocation(Box::new(all)), Fact::Allocation)
            }
        })
    }

    pub(super) fn end(&self) -> Option<Instant> {
        match self {
            Self::Allocation(partial) => partial.row.span.end.bounded(),
            Self::Item(_) => None,
        }
    }

    /// The same message with another stop, or none. An item has no stop.
    pub(super) fn stopping_at(mut self, end: Option<Instant>) -> Self {
        if let Self::Allocation(partial) = &mut self {
            partial.row.span.end = end.unwrap_or(Instant::NEVER);
        }
        self
    }

    /// The same message without what only describes the use, and changes no amount.
    pub(super) fn without_labels(self) -> Self {
        match self {
            Self::Allocation(partial) => {
                Self::Allocation(PartialAllocation { row: partial.row.without_labels(), ..partial })
            }
            Self::Item(used) => Self::Item(ItemUse { labels: Labels::default(), ..used }),
        }
    }
}

impl Book {
    /// What has been reported under `id` that is not yet an allocation.
    pub fn pending(&self, id: &FactId) -> Option<&PartialAllocation> {
        match self.get(&FactName::with_id(Kind::PartialAllocation, id))? {
            Fact::PartialAllocation(partial) => Some(partial),
            _ => None,
        }
    }
}
