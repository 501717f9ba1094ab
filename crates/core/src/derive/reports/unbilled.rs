//! Why use that is stored is not billed.

use super::message::Report;
use super::problems::{Problem, ProblemKind};
use crate::book::Book;
use crate::facts::{Allocation, Fact, ItemUse, Target};
use crate::values::{ContractId, FactId, GpuId, Instant, Span};

impl Report {
    /// Why the use that the message is about is not billed in full, where `stored` is its fact after it.
    pub fn unbilled(&self, stored: Option<&Fact>, book: &Book) -> Option<Problem> {
        let id = self.id();
        let (kind, message) = match stored {
            Some(Fact::Allocation(row)) if row.span.is_empty() => (
                ProblemKind::StopBeforeStart,
                format!("{id} stops no later than it starts, and is billed nothing. Check the two clocks."),
            ),
            Some(Fact::Allocation(row)) if !is_in_service(book, row) => (
                ProblemKind::UnknownTarget,
                format!("{id} is not billed until the inventory has {} in service.", row.target),
            ),
            // An allocation with no end is simply cut off by the end of the term.
            Some(Fact::Allocation(row)) if row.span.end == Instant::NEVER => {
                outside_contract(book, id, &row.contract, Span::new(row.span.start, row.span.start + 1))?
            }
            Some(Fact::Allocation(row)) => outside_contract(book, id, &row.contract, row.span)?,
            Some(Fact::ItemUse(used)) => {
                outside_contract(book, id, &used.contract, used.span()).or_else(|| unpriced(book, used))?
            }
            _ => {
                let Some(pending) = book.pending(id).filter(|_| matches!(self, Self::Allocation(_))) else {
                    return Some(Problem::withdrawn(id));
                };
                (
                    ProblemKind::NoStart,
                    format!("{id} is kept, and is not billed while it has no {}.", pending.lacking()),
                )
            }
        };
        Some(Problem::new(id, kind, message))
    }
}

/// Whether the row's hardware is in service at some time of the row.
fn is_in_service(book: &Book, row: &Allocation) -> bool {
    let serves = |gpu: &GpuId| {
        let listed = book.inventory_rows(gpu).map(|listed| listed.service);
        let registered = book.registrations(gpu).map(|found| Span::new(Instant::EPOCH, found.end));
        let as_instance =
            book.instances(gpu).filter(|life| life.id == *gpu).map(|life| Span::new(life.start, life.end));
        listed.chain(registered).chain(as_instance).any(|service| service.overlaps(row.span))
    };
    match &row.target {
        Target::Gpu(gpu) => serves(gpu),
        Target::Node(node) => book.gpus_of(node).any(serves),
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
    let prices = contract.item_prices.iter().map(|own| (true, own)).chain(listed.map(|price| (false, price)));
    let started = prices.filter(|(_, price)| price.item == used.item && price.start <= Some(used.start));

    let ItemUse { id, item, unit, .. } = used;
    let message = match started.max_by_key(|(is_own, price)| (*is_own, price.start)) {
        None => format!("{id} is not billed until {item} has a price in {}.", contract.currency),
        Some((_, price)) if unit.is_empty() || *unit == price.unit => return None,
        Some((_, price)) => {
            format!("{id} is in {unit} and its price in {}, which blocks the close.", price.unit)
        }
    };
    Some((ProblemKind::UnpricedItem, message))
}
