//! Which version of the rules bills each stretch of a contract's time.

use crate::book::Book;
use crate::facts::Contract;
use crate::values::{Instant, Rules, Span};

/// The rules under which each instant of one contract is billed: those of the statement that closed
/// it. That is why a new version never by itself corrects a closed period.
pub(crate) struct Eras(Vec<(Span, Rules)>);

impl Eras {
    pub(crate) fn of(book: &Book, contract: &Contract) -> Self {
        let closed = book.closed(&contract.id).map(|it| (contract.period_span(it.period).end, it.rules));
        let mut eras: Vec<(Span, Rules)> = Vec::new();
        for (end, rules) in closed.chain([(Instant::NEVER, book.rules())]) {
            match eras.last_mut() {
                Some((span, known)) if *known == rules => span.end = end,
                last => {
                    let start = last.map_or(Instant::EPOCH, |(span, _)| span.end);
                    eras.push((Span::new(start, end), rules));
                }
            }
        }
        Self(eras)
    }

    /// `span`, cut wherever the rules change.
    pub(crate) fn over(&self, span: Span) -> impl Iterator<Item = (Span, Rules)> {
        self.0.iter().filter_map(move |(era, rules)| Some((era.overlap(span)?, *rules)))
    }
}
