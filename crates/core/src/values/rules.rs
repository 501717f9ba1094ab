//! The versions of the rules. A statement is always worked out under the version that issued it.

use std::fmt;

use crate::facts::Contract;
use crate::{Book, Instant, Span};

/// `docs/reference/rules.md` says what each version changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rules(u32);

impl Rules {
    pub const V1: Self = Self(1);
    pub const V2: Self = Self(2);
    pub const CURRENT: Self = Self::V2;

    /// As a statement names it. Whatever is not a version's number is taken for a later release's.
    pub fn named(version: &str) -> Self {
        Self(version.parse().ok().filter(|number| *number > 0).unwrap_or(u32::MAX))
    }

    /// Whether this release can work a statement out under it.
    pub fn is_known(self) -> bool {
        self <= Self::CURRENT
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::CURRENT
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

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
