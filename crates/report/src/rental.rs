//! What a renter paid for each active hour, from nothing but a log and a rate.

use gpuledger_api::v1;
use gpuledger_core::Invalid;
use gpuledger_core::exact::{self, Exact};
use rust_decimal::Decimal;

/// The cost of rented GPUs, and how much of it went on idle time.
#[derive(Debug, Clone)]
pub struct Rental {
    /// Each GPU is taken as paid for from its first reading to its last: its available hours.
    pub hours: v1::FleetHours,
    pub rate: Decimal,
    pub cost: Exact,
    pub idle_cost: Exact,
    /// `None` if no hour was active.
    pub cost_per_active_hour: Option<Exact>,
}

impl Rental {
    pub fn new(hours: v1::FleetHours, rate: Decimal) -> Result<Self, Invalid> {
        let number = |printed: &str| exact::parse_decimal(printed).map(exact::from_decimal);
        let price = exact::from_decimal(rate);
        let active = number(&hours.active)?;
        let cost = number(&hours.available)? * &price;
        let idle_cost = number(&hours.idle)? * &price;
        let cost_per_active_hour = (active > exact::zero()).then(|| &cost / active);
        Ok(Self { hours, rate, cost, idle_cost, cost_per_active_hour })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rental(active: &str, idle: &str) -> Rental {
        let hours = v1::FleetHours {
            available: "10".into(),
            active: active.into(),
            idle: idle.into(),
            ..Default::default()
        };
        Rental::new(hours, Decimal::new(299, 2)).unwrap()
    }

    #[test]
    fn every_available_hour_is_paid_for_and_borne_by_the_active_ones() {
        let rental = rental("4", "5");
        assert_eq!(exact::print(&rental.cost, 2), "29.90");
        assert_eq!(exact::print(&rental.idle_cost, 2), "14.95");
        assert_eq!(exact::print(&rental.cost_per_active_hour.unwrap(), 3), "7.475");
    }

    #[test]
    fn with_no_active_hour_there_is_no_cost_for_each() {
        assert_eq!(rental("0", "10").cost_per_active_hour, None);
    }
}
