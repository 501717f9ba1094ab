//! What a report is asked for, and what it is worked out from.

use gpuledger_core::facts::Contract;
use gpuledger_core::reconcile::Reconciler;
use gpuledger_core::reconcile::utilization::{CoarseTime, Filter};
use gpuledger_core::{Book, Instant, Period, Span, Zone};
use rust_decimal::Decimal;

pub struct Question<'a> {
    pub first: Period,
    pub last: Period,
    pub zone: Zone,
    pub filter: Filter<'a>,
    pub stress: StressAxes,
    /// With these, the report has only their buyers' parts.
    pub buyers: Option<Vec<&'a Contract>>,
}

/// What the report is worked out from.
pub struct Ledger<'a> {
    pub book: &'a Book,
    pub reconciler: Reconciler<'a>,
    pub now: Instant,
    pub coarse_time: CoarseTime<'a>,
}

impl Question<'_> {
    pub(crate) fn month(&self, period: Period, now: Instant) -> Span {
        self.filter
            .contract
            .map_or_else(|| period.span(&self.zone), |it| it.period_span(period))
            .clip(Span::new(Instant::EPOCH, now))
    }

    pub(crate) fn window(&self, now: Instant) -> Span {
        let (start, end) = (self.month(self.first, now).start, self.month(self.last, now).end);
        Span::new(start, end.min(now).max(start))
    }

    pub(crate) fn scope(&self) -> String {
        let Filter { model, site, contract, .. } = &self.filter;
        let parts = [
            contract.map(|it| format!("contract {}", it.id)),
            model.as_ref().map(|it| format!("model {it}")),
            site.as_ref().map(|it| format!("site {it}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        match &self.buyers {
            _ if !parts.is_empty() => parts.join(", "),
            Some(_) => "each contract".to_owned(),
            None => "the whole fleet".to_owned(),
        }
    }
}

/// In percent. An empty one has its default.
#[derive(Debug, Clone, Default)]
pub struct StressAxes {
    pub utilizations: Vec<Decimal>,
    pub rates: Vec<Decimal>,
    pub power_prices: Vec<Decimal>,
}
