//! The steps from a contract's reserved hours to its active ones, each with its money.

use crate::values::exact::Exact;

/// Some GPU-hours, and what they are worth before credits.
#[derive(Debug, Clone, Default)]
pub struct BridgeStep {
    pub hours: Exact,
    pub value: Exact,
}

impl BridgeStep {
    pub(super) fn add(&mut self, hours: &Exact, value: Exact) {
        self.hours += hours;
        self.value += value;
    }
}

/// The first two steps add up, and the others take away. What remains was active.
#[derive(Debug, Clone, Default)]
pub struct Bridge {
    pub reserved: BridgeStep,
    /// Its value is all that was charged for GPU time beyond the reservations, with any rounding.
    pub overage: BridgeStep,
    pub unallocated: BridgeStep,
    pub idle: BridgeStep,
    pub unobserved: BridgeStep,
    pub down: BridgeStep,
}
