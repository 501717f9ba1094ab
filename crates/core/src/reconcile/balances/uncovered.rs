//! Burns grants against the earliest charges that each may cover.

use std::collections::VecDeque;

use num_traits::{Signed, Zero};

use crate::facts::Credit;
use crate::reconcile::pricing::{Accrual, Charges};
use crate::values::exact::Exact;
use crate::values::{Model, Span};

/// A stretch of the period with the charges in it that no grant has taken: two for each model, as
/// [`Charges::accruals_in`] gives them.
struct Piece {
    span: Span,
    uncovered: Vec<Accrual>,
}

/// The period's charges in order of time. A piece is split only where a grant starts, ends or runs
/// out, so within one each accrual is either all taken or all free.
pub(crate) struct Uncovered<'a> {
    charges: &'a [Charges<'a>],
    pieces: VecDeque<Piece>,
}

/// What a grant took of one model, and the span that holds it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Taken {
    pub(crate) accrual: Accrual,
    pub(crate) span: Option<Span>,
}

impl Credit {
    /// Which of `models`' accruals, two to a model, it may cover.
    pub(crate) fn eligible<'m>(&self, models: impl Iterator<Item = &'m Model>) -> Vec<usize> {
        let covered =
            models.enumerate().filter(|(_, model)| self.models.is_empty() || self.models.contains(model));
        covered.flat_map(|(index, _)| 2 * index + usize::from(self.overage_only)..2 * index + 2).collect()
    }

    pub(crate) fn measure<'a>(&self, accrual: &'a Accrual) -> &'a Exact {
        if self.is_in_hours { &accrual.hours } else { &accrual.value }
    }
}

impl<'a> Uncovered<'a> {
    pub(crate) fn new(charges: &'a [Charges<'a>], window: Span) -> Self {
        let whole =
            Piece { span: window, uncovered: charges.iter().flat_map(|it| it.accruals_in(window)).collect() };
        Self { charges, pieces: [whole].into() }
    }

    /// Takes up to `limit`, in the grant's own unit, of the charges in `valid`. Returns what was
    /// taken of each model.
    pub(crate) fn take(&mut self, credit: &Credit, valid: Span, mut limit: Exact) -> Vec<Taken> {
        let eligible = credit.eligible(self.charges.iter().map(|it| it.model));
        let mut taken = vec![Taken::default(); self.charges.len()];
        let mut passed = VecDeque::new();
        while limit.is_positive() {
            let Some(mut piece) = self.pieces.pop_front() else { break };
            let open: Exact = eligible.iter().map(|index| credit.measure(&piece.uncovered[*index])).sum();
            if open.is_zero() || !piece.span.overlaps(valid) {
                passed.push_back(piece);
            } else if valid.encloses(piece.span) && open <= limit {
                for index in &eligible {
                    let (Accrual { hours, value }, taken) =
                        (std::mem::take(&mut piece.uncovered[*index]), &mut taken[index / 2]);
                    if hours.is_positive() {
                        taken.span = Some(taken.span.map_or(piece.span, |span| span.hull(piece.span)));
                        taken.accrual.hours += hours;
                        taken.accrual.value += value;
                    }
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
            let part =
                |it: &Accrual| Accrual { hours: &it.hours * &affordable, value: &it.value * &affordable };
            Piece { span: whole, uncovered: piece.uncovered.iter().map(part).collect() }
        } else {
            let edge =
                [valid.start, valid.end].into_iter().find(|edge| whole.start < *edge && *edge < whole.end);
            piece.span.start = edge.unwrap_or(whole.start + whole.length() / 2);
            let span = Span::new(whole.start, piece.span.start);
            let all = self.charges.iter().flat_map(|charges| charges.accruals_in(span));
            let part = |(left, all): (&Accrual, Accrual)| {
                if left.hours.is_zero() { Accrual::default() } else { all }
            };
            Piece { span, uncovered: piece.uncovered.iter().zip(all).map(part).collect() }
        };
        for (rest, part) in piece.uncovered.iter_mut().zip(&earlier.uncovered) {
            rest.hours -= &part.hours;
            rest.value -= &part.value;
        }
        earlier
    }
}
