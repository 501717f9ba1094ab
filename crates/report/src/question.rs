//! What a report is asked for, and what it is worked out from.

use gpuledger_core::facts::Contract;
use gpuledger_core::reconcile::Reconciler;
use gpuledger_core::reconcile::utilization::{CoarseTime, Filter};
use gpuledger_core::{Book, Instant, Period, Span, Zone};
use rust_decimal::Decimal;

/// What a report is asked for: the months from `first` through `last` in `zone`, under a filter.
pub struct Question<'a> {
    pub first: Period,
    pub last: Period,
    pub zone: Zone,
    pub filter: Filter<'a>,
    pub stress: StressAxes,
    /// If this is set, the report has only the buyer's view of each of these contracts.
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
    /// The time of `period` up to `now`. A report on one contract follows that contract's own periods.
    pub(crate) fn month(&self, period: Period, now: Instant) -> Span {
        let whole = match self.filter.contract {
            Some(contract) => contract.period_span(period),
            None => period.span(&self.zone),
        };
        whole.clip(Span::new(Instant::EPOCH, now))
    }

    /// All the months that are asked for, up to `now`.
    pub(crate) fn window(&self, now: Instant) -> Span {
        let start = self.month(self.first, now).start;
        let end = self.month(self.last, now).end;
        Span::new(start, end.min(now).max(start))
    }

    /// What the report covers, in words.
    pub(crate) fn scope(&self) -> String {
        let Filter { model, site, contract, .. } = &self.filter;
        let parts = [
            contract.map(|contract| format!("contract {}", contract.id)),
            model.as_ref().map(|model| format!("model {model}")),
            site.as_ref().map(|site| format!("site {site}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        match &self.buyers {
            _ if !parts.is_empty() => parts.join(", "),
            Some(_) => "each contract".to_owned(),
            None => "the whole fleet".to_owned(),
        }
    }
}

/// The values that the stress grid tries, in percent. An empty axis gets its default values.
#[derive(Debug, Clone, Default)]
pub struct StressAxes {
    pub utilizations: Vec<Decimal>,
    pub rates: Vec<Decimal>,
    pub power_prices: Vec<Decimal>,
}
