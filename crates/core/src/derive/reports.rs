//! What messages about use come to: the version of the fact that each calls for, and why some use is not billed.

use crate::book::Book;
use crate::facts::{
    Change, Disagreement, Fact, FactName, ItemUse, Kind, PartialAllocation, Target, keyword_enum,
};
use crate::values::{ContractId, FactId, Instant, Span};

/// One message about use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Report {
    Allocation(PartialAllocation),
    Item(ItemUse),
}

keyword_enum! {
    ProblemKind, "a kind of problem" {
        Invalid = "invalid",
        Conflict = "conflict",
        Withdrawn = "withdrawn",
        SecondStop = "second_stop",
        StopBeforeStart = "stop_before_start",
        NoStart = "no_start",
        UnknownContract = "unknown_contract",
        UnknownTarget = "unknown_target",
        OutsideTerm = "outside_term",
        UnpricedItem = "unpriced_item",
        LostStop = "lost_stop",
        LostStart = "lost_start",
        AlreadyStopped = "already_stopped",
    }
}

impl ProblemKind {
    /// Whether the message is not stored.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Invalid | Self::Conflict | Self::Withdrawn)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub id: String,
    pub kind: ProblemKind,
    pub message: String,
}

impl Problem {
    pub fn new(id: &FactId, kind: ProblemKind, message: String) -> Self {
        Self { id: id.to_string(), kind, message }
    }

    fn conflict(id: &FactId, field: Disagreement) -> Self {
        let message = format!(
            "The ledger has {id} with another {field}, and that stands. Give new use a new id, or correct the old with WriteFacts."
        );
        Self::new(id, ProblemKind::Conflict, message)
    }
}

/// What one message calls for.
#[derive(Debug, Default)]
pub struct Merged {
    /// The fact as it should now stand, if the message adds to it.
    pub fact: Option<Fact>,
    pub problem: Option<Problem>,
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

    fn of_fact(fact: &Fact) -> Option<Self> {
        match fact {
            Fact::Allocation(row) => {
                Some(Self::Allocation(PartialAllocation::of_whole(row.id.as_ref()?, row)))
            }
            Fact::ItemUse(used) => Some(Self::Item(used.clone())),
            _ => None,
        }
    }

    /// The fact that `known` and this message make together.
    fn added_to(&self, known: Option<&Self>) -> Result<Fact, Disagreement> {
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

    fn end(&self) -> Option<Instant> {
        match self {
            Self::Allocation(partial) => partial.row.span.end.bounded(),
            Self::Item(_) => None,
        }
    }

    /// What the message calls for, given the `history` of its fact and what is `pending` under its id.
    pub fn merged(&self, history: &[Change], pending: Option<&PartialAllocation>) -> Merged {
        let id = self.id();
        let refused = |problem| Merged { fact: None, problem: Some(problem) };
        let versions = Vec::from_iter(history.iter().filter_map(Change::standing));
        let known = match versions.last() {
            Some(current) => Self::of_fact(current),
            None => pending.cloned().map(Self::Allocation),
        };

        // A message that an earlier version holds is a repeat, even if someone has corrected the fact since.
        let holds = |version: &&Fact| self.added_to(Self::of_fact(version).as_ref()).as_ref() == Ok(*version);
        let has_same_end = |version: &&Fact| match version {
            Fact::Allocation(row) => self.end().is_none_or(|end| end.max(row.span.start) == row.span.end),
            _ => true,
        };
        if versions.iter().any(|version| holds(version) && has_same_end(version)) {
            return Merged::default();
        }
        if history.last().is_some_and(|last| last.standing().is_none()) {
            let message = format!("{id} was withdrawn, and stays so. Give new use a new id.");
            return refused(Problem::new(id, ProblemKind::Withdrawn, message));
        }

        let fact = match self.added_to(known.as_ref()) {
            Ok(fact) => fact,
            Err(field) => return refused(Problem::conflict(id, field)),
        };
        let ends = known.as_ref().and_then(Self::end).zip(self.end());
        let Some((known_end, end)) = ends.filter(|(known_end, end)| known_end != end) else {
            return Merged { fact: Some(fact), problem: None };
        };
        if is_corrected(&versions) {
            return refused(Problem::conflict(id, "end_time"));
        }
        let [earlier, later] = [known_end.min(end), known_end.max(end)];
        let message =
            format!("{id} was stopped at {earlier} and at {later}. It is billed until the earlier.");
        Merged { fact: Some(fact), problem: Some(Problem::new(id, ProblemKind::SecondStop, message)) }
    }

    /// Why the use that the message is about is not billed in full, as `book` stands after it.
    pub fn unbilled(&self, book: &Book) -> Option<Problem> {
        let id = self.id();
        let (kind, message) = match book.get(&self.name()) {
            Some(Fact::Allocation(row)) if row.span.is_empty() => (
                ProblemKind::StopBeforeStart,
                format!("{id} stops no later than it starts, and is billed nothing. Check the two clocks."),
            ),
            Some(Fact::Allocation(row)) if !knows(book, &row.target) => (
                ProblemKind::UnknownTarget,
                format!("{id} is not billed until the inventory has {}.", row.target),
            ),
            // An allocation with no end is simply cut off by the end of the term.
            Some(Fact::Allocation(row)) if row.span.end == Instant::NEVER => {
                outside_contract(book, id, &row.contract, Span::new(row.span.start, row.span.start + 1))?
            }
            Some(Fact::Allocation(row)) => outside_contract(book, id, &row.contract, row.span)?,
            Some(Fact::ItemUse(used)) => {
                outside_contract(book, id, &used.contract, used.span()).or_else(|| unpriced(book, used))?
            }
            _ => (
                ProblemKind::NoStart,
                format!("{id} is kept, and is not billed while it has no {}.", book.pending(id)?.lacking()),
            ),
        };
        Some(Problem::new(id, kind, message))
    }
}

/// Whether some version of the fact is more than the one before it with a message added.
fn is_corrected(versions: &[&Fact]) -> bool {
    versions.windows(2).any(|pair| {
        let [before, after] = [pair[0], pair[1]].map(Report::of_fact);
        after.is_none_or(|after| after.added_to(before.as_ref()).as_ref() != Ok(pair[1]))
    })
}

fn knows(book: &Book, target: &Target) -> bool {
    match target {
        Target::Gpu(gpu) => {
            book.inventory_rows(gpu).next().is_some()
                || book.registrations(gpu).next().is_some()
                || book.instances(gpu).next().is_some()
        }
        Target::Node(node) => book.gpus_of(node).next().is_some(),
        Target::Rack(_) | Target::Site(_) | Target::Model(_) => true,
    }
}

fn outside_contract(
    book: &Book,
    id: &FactId,
    named: &ContractId,
    span: Span,
) -> Option<(ProblemKind, String)> {
    match book.contract(named) {
        None => Some((
            ProblemKind::UnknownContract,
            format!("{id} is not billed until there is a contract {named}."),
        )),
        Some(contract) if contract.term.encloses(span) => None,
        Some(_) => Some((
            ProblemKind::OutsideTerm,
            format!("The part of {id} that is outside the term of {named} is not billed."),
        )),
    }
}

fn unpriced(book: &Book, used: &ItemUse) -> Option<(ProblemKind, String)> {
    let contract = book.contract(&used.contract)?;
    let listed = book.listed_item_prices(&used.item).map(|(_, listed)| listed);
    let listed = listed.filter(|listed| listed.currency == contract.currency).map(|listed| &listed.price);
    let mut prices = contract.item_prices.iter().chain(listed);
    let is_priced = prices.any(|price| price.item == used.item && price.start <= Some(used.start));
    let message =
        || format!("{} is not billed until {} has a price in {}.", used.id, used.item, contract.currency);
    (!is_priced).then(|| (ProblemKind::UnpricedItem, message()))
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
