//! Spends free credits on the earliest charges that each may cover.

use std::collections::VecDeque;

use num_traits::{Signed, Zero};

use crate::facts::Credit;
use crate::reconcile::pricing::{Accrual, Charges, ItemCharges, items_value_in};
use crate::values::exact::{self, Exact};
use crate::values::{Instant, Model, Span};

/// Each model has a reserved accrual and then an unreserved one, as [`Charges::accruals_in`] gives them.
const ACCRUALS_PER_MODEL: usize = 2;

/// A stretch of the period, with the charges in it that no credit has taken.
struct Piece {
    span: Span,
    /// The accruals of each model in turn, and then one of all items, which has no hours.
    uncovered: Vec<Accrual>,
}

/// The period's charges that no free credit has covered yet, in order of time.
///
/// A credit takes only whole pieces, and a piece is split until that is possible. So within a piece, each
/// accrual is either all taken or all left.
pub(crate) struct Uncovered<'a> {
    charges: &'a [Charges<'a>],
    items: &'a [ItemCharges],
    /// The pieces before the place where the last credit stopped. The next one mostly begins near there.
    passed: Vec<Piece>,
    ahead: VecDeque<Piece>,
}

/// What a credit took of one model's charges, or of the items'.
#[derive(Debug, Clone, Default)]
pub(crate) struct Taken {
    pub(crate) accrual: Accrual,
    /// The span from the first to the last piece that was taken.
    pub(crate) span: Option<Span>,
}

impl Taken {
    fn add(&mut self, accrual: Accrual, span: Span) {
        if !accrual.is_empty() {
            self.span = Some(self.span.map_or(span, |so_far| so_far.hull(span)));
            self.accrual.hours += accrual.hours;
            self.accrual.value += accrual.value;
        }
    }
}

impl Credit {
    /// The indexes of the accruals that this credit may cover, in a list with two for each of `models` and a
    /// last one for the items.
    pub(crate) fn eligible<'m>(&self, models: impl ExactSizeIterator<Item = &'m Model>) -> Vec<usize> {
        let of_items = ACCRUALS_PER_MODEL * models.len();
        let mut indexes = Vec::new();
        for (model_index, model) in models.enumerate() {
            if self.models.is_empty() || self.models.contains(model) {
                let reserved = ACCRUALS_PER_MODEL * model_index;
                let unreserved = reserved + 1;
                if !self.overage_only {
                    indexes.push(reserved);
                }
                indexes.push(unreserved);
            }
        }
        if self.models.is_empty() && !self.is_in_hours {
            indexes.push(of_items);
        }
        indexes
    }

    /// The size of `accrual` in this credit's own unit, which is hours or money.
    pub(crate) fn measure<'a>(&self, accrual: &'a Accrual) -> &'a Exact {
        if self.is_in_hours { &accrual.hours } else { &accrual.value }
    }
}

fn accruals_in(charges: &[Charges], items: &[ItemCharges], span: Span) -> impl Iterator<Item = Accrual> {
    let of_items = Accrual { hours: exact::zero(), value: items_value_in(items, span) };
    charges.iter().flat_map(move |of_model| of_model.accruals_in(span)).chain([of_items])
}

impl<'a> Uncovered<'a> {
    pub(crate) fn new(charges: &'a [Charges<'a>], items: &'a [ItemCharges], window: Span) -> Self {
        let whole = Piece { span: window, uncovered: accruals_in(charges, items, window).collect() };
        Self { charges, items, passed: Vec::new(), ahead: VecDeque::from([whole]) }
    }

    /// Takes the earliest charges in `valid` that `credit` may cover, up to `limit` in the credit's own
    /// unit. Returns what was taken of each model, and then of the items.
    pub(crate) fn take(&mut self, credit: &Credit, valid: Span, mut limit: Exact) -> Vec<Taken> {
        let eligible = credit.eligible(self.charges.iter().map(|charges| charges.model));
        let mut taken = vec![Taken::default(); self.charges.len() + 1];
        self.go_to(valid.start);

        while limit.is_positive() {
            let Some(mut piece) = self.ahead.pop_front_if(|piece| piece.span.start < valid.end) else {
                break;
            };
            let coverable: Exact =
                eligible.iter().map(|&index| credit.measure(&piece.uncovered[index])).sum();
            if coverable.is_zero() || !piece.span.overlaps(valid) {
                self.passed.push(piece);
            } else if valid.encloses(piece.span) && coverable <= limit {
                for &index in &eligible {
                    let accrual = std::mem::take(&mut piece.uncovered[index]);
                    taken[index / ACCRUALS_PER_MODEL].add(accrual, piece.span);
                }
                limit -= coverable;
                // A piece with nothing left is dropped, or every later credit would pass over it.
                if piece.uncovered.iter().any(|accrual| !accrual.is_empty()) {
                    self.passed.push(piece);
                }
            } else {
                // The credit can take only some of this piece, so try again with the piece in two.
                let earlier = self.split_off_earlier(&mut piece, valid, &limit / coverable);
                self.ahead.push_front(piece);
                self.ahead.push_front(earlier);
            }
        }
        taken
    }

    /// Leaves ahead just the pieces that end after `instant`.
    fn go_to(&mut self, instant: Instant) {
        while let Some(piece) = self.passed.pop_if(|piece| piece.span.end > instant) {
            self.ahead.push_front(piece);
        }
        let ended_count = self.ahead.partition_point(|piece| piece.span.end <= instant);
        self.passed.extend(self.ahead.drain(..ended_count));
    }

    /// Removes the earlier part of `piece` and returns it. The cut is at an edge of `valid`, or else halfway.
    ///
    /// Charges accrue evenly within a millisecond, so a piece that short is cut exactly where the credit
    /// runs out: at the fraction `affordable`.
    fn split_off_earlier(&self, piece: &mut Piece, valid: Span, affordable: Exact) -> Piece {
        let whole = piece.span;
        let earlier = if whole.length() == 1 {
            let affordable_part = |accrual: &Accrual| Accrual {
                hours: &accrual.hours * &affordable,
                value: &accrual.value * &affordable,
            };
            Piece { span: whole, uncovered: piece.uncovered.iter().map(affordable_part).collect() }
        } else {
            let edge =
                [valid.start, valid.end].into_iter().find(|edge| whole.start < *edge && *edge < whole.end);
            piece.span.start = edge.unwrap_or(whole.start + whole.length() / 2);

            let span = Span::new(whole.start, piece.span.start);
            let accrued = accruals_in(self.charges, self.items, span);
            let unless_taken = |(left, accrued): (&Accrual, Accrual)| {
                if left.is_empty() { Accrual::default() } else { accrued }
            };
            Piece { span, uncovered: piece.uncovered.iter().zip(accrued).map(unless_taken).collect() }
        };

        for (rest, part) in piece.uncovered.iter_mut().zip(&earlier.uncovered) {
            rest.hours -= &part.hours;
            rest.value -= &part.value;
        }
        earlier
    }
}
