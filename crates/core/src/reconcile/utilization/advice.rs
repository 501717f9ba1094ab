//! What a buyer is told about its idle time.

use std::collections::BTreeSet;

use crate::facts::keyword_enum;
use crate::values::exact::{self, Exact};

keyword_enum! {
    /// A reason for idle time. They are tried in this order, and the first to fit takes the hour.
    Heading, "a heading" {
        Forgotten = "forgotten_allocations",
        LeftOn = "nights_and_weekends",
        Spiky = "spiky_endpoints",
        Oversized = "oversized_gpus",
        Reservation = "oversized_reservation",
    }
}

/// What one heading cost a buyer, and what its fix would save.
#[derive(Debug, Clone)]
pub struct Advice {
    pub heading: Heading,
    /// The hours that were observed and idle or, for a reservation, not allocated.
    pub hours: Exact,
    /// What those hours were charged, before credits.
    pub cost: Exact,
    /// What the bills would have fallen by. The savings of several headings add up.
    pub saving: Exact,
    /// What the fix frees within a reservation, which is billed until that is made smaller.
    pub saving_if_unreserved: Exact,
    /// How many GPUs it is about or, for a reservation, how many too many were reserved.
    pub gpu_count: usize,
    /// For a reservation, the size that would have cost least.
    pub cheapest_gpu_count: Option<i64>,
    pub evidence: Vec<String>,
}

impl Advice {
    pub(super) fn empty(heading: Heading) -> Self {
        Self {
            heading,
            hours: exact::zero(),
            cost: exact::zero(),
            saving: exact::zero(),
            saving_if_unreserved: exact::zero(),
            gpu_count: 0,
            cheapest_gpu_count: None,
            evidence: Vec::new(),
        }
    }
}

/// How one contract used its GPUs, and where it could save.
#[derive(Debug, Default)]
pub struct Habits {
    pub advice: Vec<Advice>,
    /// What could not be looked for, each with the input that it needs.
    pub unchecked: BTreeSet<(Heading, String)>,
    /// This and `peak_allocated` are in GPUs, over the busiest clock hour.
    pub peak_active: Exact,
    pub peak_allocated: Exact,
}
