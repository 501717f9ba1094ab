//! Sets use against reservations, and says when the overage accrued.

use crate::facts::Netting;
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Instant, Span, Steps, Zone, cut};

/// A netting window that has overage.
#[derive(Debug)]
struct Window {
    span: Span,
    /// The time that is billed as overage: use less what was reserved, netted over the window.
    overage: GpuTime,
    /// Where sites share a reservation, the part of `overage` that it leaves this one to pay.
    uncovered: Option<Exact>,
    /// The time above the reservation at each instant, added up over the window with no netting.
    excess: GpuTime,
}

/// One model's overage at one place in one period.
#[derive(Debug, Default)]
pub(crate) struct Overage {
    /// The share units in use above the reservation at each instant. A window's overage accrues in
    /// proportion to them.
    excess: Steps,
    /// The netting windows that have overage, in order of time.
    windows: Vec<Window>,
}

/// The part of the period that is billed, and how use is netted in it.
#[derive(Clone, Copy)]
pub(super) struct Netter<'a> {
    pub(super) billed: Span,
    pub(super) netting: Netting,
    pub(super) zone: &'a Zone,
}

/// What was in use at one place, and what was reserved for that place alone.
pub(super) struct Demand<'s> {
    pub(super) allocated: &'s Steps,
    pub(super) reserved: &'s Steps,
}

impl Demand<'_> {
    fn edges(&self, span: Span) -> impl Iterator<Item = Instant> {
        self.allocated.edges(span).chain(self.reserved.edges(span))
    }

    /// The share units in use above the reservation at each instant of `span`.
    fn excess(&self, span: Span) -> Steps {
        let excess_at = |at: Instant| (self.allocated.at(at) - self.reserved.at(at)).max(0);
        cut(span, self.edges(span)).into_iter().map(|piece| (piece, excess_at(piece.start))).collect()
    }

    /// Use less what was reserved, netted over `span`.
    fn net(&self, span: Span) -> GpuTime {
        (self.allocated.time_in(span) - self.reserved.time_in(span)).max(GpuTime::ZERO)
    }
}

impl Netter<'_> {
    /// The netting windows. Netting at each instant needs only the `edges` at which a level changes.
    fn windows(self, edges: impl Iterator<Item = Instant>) -> Vec<Span> {
        let billed = self.billed;
        match self.netting {
            Netting::Instant => cut(billed, edges),
            Netting::Period => vec![billed],
            Netting::Hour => {
                let hours = std::iter::successors(Some(billed.start), |at| Some(self.zone.end_of_hour(*at)));
                cut(billed, hours.take_while(|at| *at < billed.end))
            }
        }
    }

    /// The overage of a place that shares no reservation with another.
    pub(super) fn alone(self, demand: &Demand) -> Overage {
        let excess = demand.excess(self.billed);
        let window = |span: Span| {
            let excess = excess.time_in(span);
            let overage = if self.netting == Netting::Instant { excess } else { demand.net(span) };
            (overage > GpuTime::ZERO).then_some(Window { span, overage, uncovered: None, excess })
        };
        // Netting at each instant bills all of the excess, so one window serves for it.
        let windows = self.windows(std::iter::empty()).into_iter().filter_map(window).collect();
        Overage { excess, windows }
    }

    /// The overage of each place. In each window, `shared` covers the same part of what each has above its own
    /// reservations.
    pub(super) fn sharing(self, demands: &[Demand], shared: &Steps) -> Vec<Overage> {
        let mut overages: Vec<Overage> = demands
            .iter()
            .map(|demand| Overage { excess: demand.excess(self.billed), windows: Vec::new() })
            .collect();
        let edges =
            demands.iter().flat_map(|demand| demand.edges(self.billed)).chain(shared.edges(self.billed));
        for span in self.windows(edges) {
            let above_own: Vec<GpuTime> = demands.iter().map(|demand| demand.net(span)).collect();
            let total: GpuTime = above_own.iter().copied().sum();
            let left = total - shared.time_in(span);
            if left <= GpuTime::ZERO {
                continue;
            }
            for (place, own) in overages.iter_mut().zip(above_own).filter(|(_, own)| *own > GpuTime::ZERO) {
                let (overage, uncovered) = if own == total {
                    (left, None)
                } else {
                    (own, (left < total).then(|| left.part_of(total)))
                };
                place.windows.push(Window { span, overage, uncovered, excess: place.excess.time_in(span) });
            }
        }
        overages
    }
}

impl Overage {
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
            if span.encloses(window.span) && window.uncovered.is_none() {
                whole += window.overage;
            } else {
                let mut fraction = self.excess.time_in(window.span.clip(span)).part_of(window.excess);
                if let Some(uncovered) = &window.uncovered {
                    fraction *= uncovered;
                }
                partial += window.overage.hours() * fraction;
            }
        }
        whole.hours() + partial
    }
}
