//! What the samples say beside utilization: SM and tensor activity, memory and energy.

use std::ops::AddAssign;

use crate::telemetry::{Mean, Totals};
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Share};

const JOULES_PER_KWH: i128 = 3_600_000;

/// SM or tensor activity: GPU time weighted by the reading, and the GPU time that had a reading.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Busy {
    active: GpuTime,
    pub observed: GpuTime,
}

impl Busy {
    fn add(&mut self, active: GpuTime, observed: GpuTime) {
        self.active += active;
        self.observed += observed;
    }

    fn add_mean(&mut self, share_units: i64, mean: Mean) {
        self.add(GpuTime::active(share_units, mean.sum), GpuTime::new(share_units, mean.covered));
    }

    /// `None` if there was no reading.
    pub fn active_hours(self) -> Option<Exact> {
        (self.observed > GpuTime::ZERO).then(|| self.active.hours())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Readings {
    pub sm: Busy,
    pub tensor: Busy,
    memory_mib: Mean,
    memory_peak_mib: u32,
    /// Joules × share units.
    energy: i128,
    pub energy_observed: GpuTime,
}

impl Readings {
    /// Adds the SM activity, tensor activity and memory of `sampled`.
    pub(crate) fn add_activity(&mut self, share_units: i64, sampled: &Totals) {
        self.sm.add_mean(share_units, sampled.sm_activity);
        self.tensor.add_mean(share_units, sampled.tensor_activity);
        self.memory_mib += sampled.memory_used_mib;
        self.memory_peak_mib = self.memory_peak_mib.max(sampled.memory_peak_mib);
    }

    /// Adds the part of a whole board's energy that falls to `share_units`.
    pub(crate) fn add_energy(&mut self, share_units: i64, board_energy: Mean) {
        self.energy += board_energy.sum * i128::from(share_units);
        self.energy_observed += GpuTime::new(share_units, board_energy.covered);
    }

    /// The time that has a reading of memory, counted as a whole GPU's.
    pub(crate) fn memory_time(&self) -> GpuTime {
        GpuTime::new(Share::WHOLE.units(), self.memory_mib.covered)
    }

    /// The mean and the peak of the memory in use, or `None` if there was no reading.
    pub fn memory_mib(&self) -> Option<(Exact, u32)> {
        let Mean { covered, sum } = self.memory_mib;
        (covered > 0).then(|| (exact::fraction(sum, covered.into()), self.memory_peak_mib))
    }

    pub fn energy_kwh(&self) -> Option<Exact> {
        let whole = i128::from(Share::WHOLE.units());
        (self.energy_observed > GpuTime::ZERO).then(|| exact::fraction(self.energy, JOULES_PER_KWH * whole))
    }
}

impl AddAssign for Readings {
    fn add_assign(&mut self, other: Self) {
        self.sm.add(other.sm.active, other.sm.observed);
        self.tensor.add(other.tensor.active, other.tensor.observed);
        self.memory_mib += other.memory_mib;
        self.memory_peak_mib = self.memory_peak_mib.max(other.memory_peak_mib);
        self.energy += other.energy;
        self.energy_observed += other.energy_observed;
    }
}
