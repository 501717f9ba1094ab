//! What a comparison finds, and how small a difference it lets pass.

use std::collections::BTreeSet;

use rust_decimal::Decimal;

use crate::facts::keyword_enum;
use crate::reconcile::holdings::Holding;
use crate::values::exact::Exact;
use crate::values::{Amount, Currency, GpuId, MINUTE, Millis, NodeId, Span};

keyword_enum! {
    DifferenceKind, "a kind of difference" {
        NotHeld = "not_held",
        GapShownUp = "gap_shown_up",
        Activity = "activity",
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Tolerances {
    /// By how many points the mean utilization of an hour may differ.
    pub utilization_points: Decimal,
    /// The longest gap, or billed time with no job, that is no difference.
    pub stretch: Millis,
}

impl Default for Tolerances {
    /// Two meters never read at the same instants, and a scheduler and a provider start a job's clock apart.
    fn default() -> Self {
        Self { utilization_points: Decimal::from(15), stretch: 5 * MINUTE }
    }
}

#[derive(Debug, Clone)]
pub struct Difference {
    pub kind: DifferenceKind,
    /// `None` if the logs give only a number of GPUs.
    pub gpu: Option<GpuId>,
    pub node: Option<NodeId>,
    pub span: Span,
    pub hours: Exact,
    /// The hours at the period's average rate.
    pub value: Exact,
    /// For activity: the mean utilization in the logs, and then in the ledger.
    pub percents: Option<[Exact; 2]>,
}

/// The differences of one kind together.
#[derive(Debug, Clone)]
pub struct Total {
    pub kind: DifferenceKind,
    pub difference_count: usize,
    pub hours: Exact,
    /// The sum of the differences' values, each rounded, so that a printed list adds up to it.
    pub amount: Amount,
    /// The allocated hours in which the logs could have shown such a difference.
    pub compared_hours: Exact,
    /// The hours that differ, and are within the tolerances.
    pub tolerated_hours: Exact,
}

#[derive(Debug)]
pub struct Comparison {
    pub currency: Currency,
    /// Most money first.
    pub differences: Vec<Difference>,
    /// One for each kind.
    pub totals: [Total; 3],
    /// The GPUs and nodes in the logs that the contract did not hold.
    pub unmatched: BTreeSet<String>,
}

impl Comparison {
    pub(super) fn new(currency: Currency) -> Self {
        let total = |kind| Total {
            kind,
            difference_count: 0,
            hours: Exact::default(),
            amount: Amount::ZERO,
            compared_hours: Exact::default(),
            tolerated_hours: Exact::default(),
        };
        let kinds = [DifferenceKind::NotHeld, DifferenceKind::GapShownUp, DifferenceKind::Activity];
        Self { currency, differences: Vec::new(), totals: kinds.map(total), unmatched: BTreeSet::new() }
    }

    pub(super) fn total(&mut self, kind: DifferenceKind) -> &mut Total {
        &mut self.totals[kind as usize]
    }

    pub(super) fn add(&mut self, difference: Difference) {
        let amount = self.currency.round(&difference.value);
        let total = self.total(difference.kind);
        total.difference_count += 1;
        total.hours += &difference.hours;
        total.amount += amount;
        self.differences.push(difference);
    }

    /// Adds `difference` if it is longer than the tolerance, and otherwise only counts its hours.
    pub(super) fn add_stretch(&mut self, difference: Difference, tolerances: &Tolerances) {
        if difference.span.length() > tolerances.stretch {
            self.add(difference);
        } else {
            self.total(difference.kind).tolerated_hours += difference.hours;
        }
    }
}

/// Some time in which a contract held a share of a GPU, with what an hour of it was charged.
pub(super) struct Billed<'h> {
    pub(super) holding: &'h Holding,
    /// The holding's span within the period.
    pub(super) span: Span,
    pub(super) rate: &'h Exact,
}
