//! Burns grants against the earliest charges that each may cover.

use std::collections::VecDeque;

use num_traits::{Signed, Zero};

use super::charges::Charges;
use crate::exact::{self, Exact};
use crate::{Model, Span};

/// A stretch of the period with the charges in it that no grant has taken, by model.
struct Piece {
    span: Span,
    uncovered: Vec<Exact>,
}

/// The period's charges in order of time. A piece is split only where a grant starts, ends or runs
/// out, so within one each model's charges are either all taken or all free.
pub(super) struct Uncovered<'a> {
    charges: &'a [Charges<'a>],
    pieces: VecDeque<Piece>,
}

impl<'a> Uncovered<'a> {
    pub(super) fn new(charges: &'a [Charges<'a>], window: Span) -> Self {
        let whole = Piece { span: window, uncovered: charges.iter().map(|it| it.value_in(window)).collect() };
        Self { charges, pieces: [whole].into() }
    }

    /// Takes up to `limit` of the charges in `valid` on `models` (empty means all). Returns what
    /// was taken of each model.
    pub(super) fn take(&mut self, valid: Span, models: &[Model], mut limit: Exact) -> Vec<Exact> {
        let eligible: Vec<usize> = (0..self.charges.len())
            .filter(|it| models.is_empty() || models.contains(self.charges[*it].model))
            .collect();
        let mut taken = vec![exact::zero(); self.charges.len()];
        let mut passed = VecDeque::new();
        while limit.is_positive() {
            let Some(mut piece) = self.pieces.pop_front() else { break };
            let open: Exact = eligible.iter().map(|model| &piece.uncovered[*model]).sum();
            if open.is_zero() || !piece.span.overlaps(valid) {
                passed.push_back(piece);
            } else if valid.encloses(piece.span) && open <= limit {
                for model in &eligible {
                    taken[*model] += std::mem::take(&mut piece.uncovered[*model]);
                }
                limit -= open;
                passed.push_back(piece);
            } else {
                let earlier = self.split_off_earlier(&mut piece, valid, &limit / open);
                self.pieces.push_front(piece);
                self.pieces.push_front(earlier);
            }
        }
        passed.append(&mut self.pieces);
        self.pieces = passed;
        taken
    }

    /// Cuts at an edge of `valid`, or else in half. Charges accrue evenly within a millisecond, so
    /// there the cut is exact: at the `affordable` part of it.
    fn split_off_earlier(&self, piece: &mut Piece, valid: Span, affordable: Exact) -> Piece {
        let whole = piece.span;
        let earlier = if whole.length() == 1 {
            Piece {
                span: whole,
                uncovered: piece.uncovered.iter().map(|value| value * &affordable).collect(),
            }
        } else {
            let edge =
                [valid.start, valid.end].into_iter().find(|edge| whole.start < *edge && *edge < whole.end);
            piece.span.start = edge.unwrap_or(whole.start + whole.length() / 2);
            let span = Span::new(whole.start, piece.span.start);
            let part = |(left, charges): (&Exact, &Charges)| {
                if left.is_zero() { exact::zero() } else { charges.value_in(span) }
            };
            Piece { span, uncovered: piece.uncovered.iter().zip(self.charges).map(part).collect() }
        };
        for (rest, part) in piece.uncovered.iter_mut().zip(&earlier.uncovered) {
            *rest -= part;
        }
        earlier
    }
}
