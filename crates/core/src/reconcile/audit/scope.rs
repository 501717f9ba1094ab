//! What an audit covers, and how large a figure must be for the audit to report it.

use rust_decimal::Decimal;

use crate::facts::Contract;
use crate::reconcile::context::Context;
use crate::values::exact::{self, Exact};
use crate::values::{Instant, Millis, NodeId, Period, Span, Zone};

/// A figure is reported at or above its threshold, if it is above zero.
#[derive(Debug, Clone, Copy)]
pub struct Thresholds {
    pub min_hours: Decimal,
    pub unallocated_percent: Decimal,
    pub idle_percent: Decimal,
    pub unobserved_percent: Decimal,
    pub active_percent: Decimal,
    pub concession_percent: Decimal,
    pub grant_amount: Decimal,
    pub skew_seconds: Decimal,
}

/// What one audit covers.
#[derive(Clone)]
pub struct Scope<'a> {
    pub period: Period,
    /// The time zone of the month, for what belongs to no contract.
    pub zone: Zone,
    /// The one contract to audit, or `None` for all contracts and the fleet.
    pub only: Option<&'a Contract>,
    pub thresholds: Thresholds,
    /// When a node's clock was found to be off, and by how much.
    pub skews: Vec<(NodeId, Instant, Millis)>,
}

/// Whether `figure` is above zero and at or above `threshold`.
pub fn reaches(figure: &Exact, threshold: &Exact) -> bool {
    *figure > exact::zero() && figure >= threshold
}

impl Thresholds {
    /// Whether there are enough `hours` to report.
    pub(super) fn counts(&self, hours: &Exact) -> bool {
        reaches(hours, &exact::from_decimal(self.min_hours))
    }

    /// Whether there are enough `hours` to report, and they are at least `percent` of `whole`.
    pub(super) fn counts_as_part(&self, hours: &Exact, percent: Decimal, whole: &Exact) -> bool {
        self.counts(hours) && reaches(hours, &(exact::percent(percent) * whole))
    }
}

/// The scope's calendar month, up to the present.
pub(super) fn fleet_window(context: &Context, scope: &Scope) -> Span {
    scope.period.span(&scope.zone).clip(context.past())
}

/// The contract's own month up to the present or, with no contract, the fleet's.
pub(super) fn window_of(context: &Context, contract: Option<&Contract>, scope: &Scope) -> Span {
    match contract {
        Some(contract) => contract.period_span(scope.period).clip(context.past()),
        None => fleet_window(context, scope),
    }
}
