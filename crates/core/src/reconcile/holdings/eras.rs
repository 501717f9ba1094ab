//! Which version of the rules bills each stretch of a contract's time.

use crate::book::Book;
use crate::facts::Contract;
use crate::values::{Instant, Rules, Span};

/// The version of the rules under which each instant of one contract is billed. A closed period keeps the
/// version that closed it, which is why a new version never by itself corrects one.
pub(super) struct Eras(Vec<(Span, Rules)>);

impl Eras {
    pub(super) fn of(book: &Book, contract: &Contract) -> Self {
        let closed_ends = book
            .closed_periods(&contract.id)
            .iter()
            .filter(|closed| !closed.is_corrections_only)
            .map(|closed| (contract.period_span(closed.period).end, closed.rules));
        let open_end = (Instant::NEVER, book.rules());

        let mut eras: Vec<(Span, Rules)> = Vec::new();
        for (end, rules) in closed_ends.chain([open_end]) {
            match eras.last_mut() {
                Some((span, last_rules)) if *last_rules == rules => span.end = end,
                last => {
                    let start = last.map_or(Instant::EPOCH, |(span, _)| span.end);
                    eras.push((Span::new(start, end), rules));
                }
            }
        }
        Self(eras)
    }

    /// `span`, cut wherever the rules change.
    pub(super) fn over(&self, span: Span) -> impl Iterator<Item = (Span, Rules)> {
        self.0.iter().filter_map(move |(era, rules)| Some((era.overlap(span)?, *rules)))
    }
}
