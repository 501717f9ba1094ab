//! Joins the stretches that each measure covers into samples.

use gpuledger_core::{Instant, Method, Sample, Span, Utilization, cut};

/// The kinds of value that a stretch of time can be given, each at most once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    Utilization,
    Sm,
    Tensor,
    Memory,
    Energy,
    /// Utilization was scraped, and had no valid value.
    Blank,
    /// Anything was scraped.
    Seen,
}

pub(super) const SLOT_COUNT: usize = Slot::Seen as usize + 1;

/// One value over one stretch of time.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub(super) span: Span,
    pub(super) value: i64,
    /// The time over which energy's `value` was used, of which `span` may be a part.
    pub(super) whole: Span,
}

impl Piece {
    /// The energy used in `span`. It is a difference of running totals, so that the parts add up exactly.
    fn part_in(&self, span: Span) -> i64 {
        let until = |end: Instant| {
            i128::from(self.value) * i128::from(end - self.whole.start) / i128::from(self.whole.length())
        };
        (until(span.end) - until(span.start)) as i64
    }
}

/// One device's pieces, by slot. Each slot's pieces are disjoint.
#[derive(Default)]
pub(super) struct Pieces([Vec<Piece>; SLOT_COUNT]);

impl Pieces {
    pub(super) fn of(&mut self, slot: Slot) -> &mut Vec<Piece> {
        &mut self.0[slot as usize]
    }

    /// Cuts time at the edges of all the pieces, and gives a sample for each stretch that any covers, in
    /// order.
    pub(super) fn into_samples(mut self) -> Vec<Sample> {
        for pieces in &mut self.0 {
            pieces.sort_by_key(|piece| piece.span.start);
        }
        let edges = self.0.iter().flatten().flat_map(|piece| [piece.span.start, piece.span.end]);
        let mut waiting = self.0.each_ref().map(|pieces| pieces.iter().peekable());
        let sample = |span: Span| {
            let current = waiting.each_mut().map(|pieces| {
                while pieces.next_if(|piece| piece.span.end <= span.start).is_some() {}
                pieces.peek().copied().filter(|piece| piece.span.start <= span.start)
            });
            if current.iter().all(Option::is_none) {
                return None;
            }

            let [utilization, sm, tensor, memory, energy, blank, _seen] = current;
            let share = |piece: Option<&Piece>| Utilization::from_basis_points(piece?.value);
            Some(Sample {
                span,
                utilization: share(utilization),
                sm_activity: share(sm),
                tensor_activity: share(tensor),
                memory_used_mib: memory.and_then(|piece| piece.value.try_into().ok()),
                energy_joules: energy.and_then(|piece| piece.part_in(span).try_into().ok()),
                // Utilization may come in a later request, so having none does not make it invalid.
                method: if utilization.or(blank).is_some() {
                    Method::PointReading
                } else {
                    Method::Unavailable
                },
            })
        };
        cut(Span::ALWAYS, edges).into_iter().filter_map(sample).collect()
    }
}
