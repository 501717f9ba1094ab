//! Held time, split into down, unobserved, active and idle.

use super::readings::Readings;
use crate::values::GpuTime;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Activity {
    pub(crate) down: GpuTime,
    pub(crate) unobserved: GpuTime,
    pub(crate) active: GpuTime,
    pub(crate) idle: GpuTime,
    /// The number of samples that have no valid utilization.
    pub(crate) invalid_count: u64,
    pub(crate) readings: Readings,
}

impl Activity {
    pub(crate) fn observed(&self) -> GpuTime {
        self.active + self.idle
    }

    pub(crate) fn held(&self) -> GpuTime {
        self.observed() + self.down + self.unobserved
    }
}
