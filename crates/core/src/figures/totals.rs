//! Hours, money and readings together, from which the ratios follow.

use super::hours::Hours;
use super::money::Money;
use super::ratios::{RatioInputs, Ratios};
use super::readings::Readings;
use crate::values::Currency;

/// The figures of a whole contract, or of one of its models.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Figures {
    pub hours: Hours,
    pub money: Money,
    pub readings: Readings,
}

impl Figures {
    pub fn ratios(&self, currency: Currency) -> Ratios {
        let Self { hours, money, .. } = self;
        Ratios::new(&RatioInputs {
            available: &hours.available(),
            reserved: &hours.reserved,
            allocated: &hours.allocated,
            billable: &hours.billable(),
            active: &hours.active,
            idle: &hours.idle,
            unobserved: &hours.unobserved,
            money: Some((currency, money)),
            list_value: money.available_list_value(),
        })
    }
}
