//! Sets use against reservations, and says when the overage accrued.

use crate::facts::Netting;
use crate::reconcile::holdings::Levels;
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Instant, Span, Steps, Zone, cut};

/// A netting window that has overage.
#[derive(Debug)]
struct Window {
    span: Span,
    /// The time that is billed as overage: use less what was reserved, netted over the window.
    overage: GpuTime,
    /// The time above the reservation at each instant, added up over the window with no netting.
    excess: GpuTime,
}

/// One model's overage in one period.
#[derive(Debug)]
pub(crate) struct Overage {
    /// The share units in use above the reservation at each instant. A window's overage accrues in
    /// proportion to them.
    excess: Steps,
    /// The netting windows that have overage, in order of time.
    windows: Vec<Window>,
}

impl Overage {
    pub(super) fn new(levels: &Levels, billed: Span, netting: Netting, zone: &Zone) -> Self {
        let excess_at = |at: Instant| (levels.allocated.at(at) - levels.reserved.at(at)).max(0);
        let edges = levels.allocated.edges(billed).chain(levels.reserved.edges(billed));
        let excess: Steps =
            cut(billed, edges).into_iter().map(|piece| (piece, excess_at(piece.start))).collect();

        let spans = match netting {
            // Netting at each instant bills all of the excess, so one window serves for it too.
            Netting::Instant | Netting::Period => vec![billed],
            Netting::Hour => {
                let hours = std::iter::successors(Some(billed.start), |at| Some(zone.end_of_hour(*at)));
                cut(billed, hours.take_while(|at| *at < billed.end))
            }
        };

        let window = |span: Span| {
            let excess = excess.time_in(span);
            let overage = match netting {
                Netting::Instant => excess,
                Netting::Hour | Netting::Period => {
                    levels.allocated.time_in(span) - levels.reserved.time_in(span)
                }
            };
            (overage > GpuTime::ZERO).then_some(Window { span, overage, excess })
        };
        let windows = spans.into_iter().filter_map(window).collect();
        Self { excess, windows }
    }

    /// The stretches of `span` in which overage accrues at one pace.
    pub(crate) fn stretches(&self, span: Span) -> impl Iterator<Item = Span> {
        let windows = self.windows.iter().filter_map(move |window| window.span.overlap(span));
        windows.flat_map(|window| self.excess.pieces(window)).map(|(piece, _)| piece)
    }

    /// The GPU-hours of overage that accrue in `span`.
    pub(crate) fn hours_in(&self, span: Span) -> Exact {
        let first = self.windows.partition_point(|window| window.span.end <= span.start);
        let mut whole = GpuTime::ZERO;
        let mut partial = exact::zero();
        for window in self.windows[first..].iter().take_while(|window| window.span.start < span.end) {
            if span.encloses(window.span) {
                whole += window.overage;
            } else {
                let fraction = self.excess.time_in(window.span.clip(span)).part_of(window.excess);
                partial += window.overage.hours() * fraction;
            }
        }
        whole.hours() + partial
    }
}
