//! Hours and energy, added up for each bucket of time and pool.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::pools::Pool;
use crate::figures::{Activity, Hours};
use crate::values::exact::Exact;

/// The hours of hardware, allocated or not, or those of contracts.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// For hardware, only the activity is filled in.
    pub hours: Hours,
    pub installed: Exact,
    pub available: Exact,
    /// The available hours at list prices. Only for hardware.
    pub list_value: Exact,
    pub kwh: Exact,
    /// The hours that have a reading of energy.
    pub metered_hours: Exact,
    /// This and the fields below are filled in only for contracts.
    pub support_cost: Exact,
    pub training_hours: Exact,
    pub inference_hours: Exact,
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.hours += &other.hours;
        self.installed += &other.installed;
        self.available += &other.available;
        self.list_value += &other.list_value;
        self.kwh += &other.kwh;
        self.metered_hours += &other.metered_hours;
        self.support_cost += &other.support_cost;
        self.training_hours += &other.training_hours;
        self.inference_hours += &other.inference_hours;
    }
}

impl Tally {
    pub(super) fn observe(&mut self, activity: &Activity) {
        self.hours.observe(activity);
        self.kwh += activity.readings.energy_kwh().unwrap_or_default();
        self.metered_hours += activity.readings.energy_observed.hours();
    }
}

/// Tallies by the index of a bucket of time, and by pool.
pub type Tallies = BTreeMap<(usize, Pool), Tally>;
