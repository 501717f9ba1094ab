//! The hours and money of a contract. Whatever follows from other figures is derived, not stored.

use std::ops::AddAssign;

use super::activity::Activity;
use super::ratios::{RatioInputs, Ratios};
use crate::exact::Exact;
use crate::{Amount, Currency};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hours {
    pub reserved: Exact,
    pub allocated: Exact,
    pub overage: Exact,
    pub rounding: Exact,
    pub spare: Exact,
    pub down: Exact,
    pub unobserved: Exact,
    pub active: Exact,
    pub idle: Exact,
}

impl Hours {
    pub fn reserved_used(&self) -> Exact {
        &self.allocated - &self.overage
    }

    pub fn reserved_unused(&self) -> Exact {
        &self.reserved - self.reserved_used()
    }

    pub fn billable(&self) -> Exact {
        &self.reserved + &self.overage + &self.rounding
    }

    pub fn available(&self) -> Exact {
        self.billable() + &self.spare
    }

    pub(super) fn observe(&mut self, activity: &Activity) {
        self.down += activity.down.hours();
        self.unobserved += activity.unobserved.hours();
        self.active += activity.active.hours();
        self.idle += activity.idle.hours();
    }
}

impl AddAssign<&Self> for Hours {
    fn add_assign(&mut self, other: &Self) {
        self.reserved += &other.reserved;
        self.allocated += &other.allocated;
        self.overage += &other.overage;
        self.rounding += &other.rounding;
        self.spare += &other.spare;
        self.down += &other.down;
        self.unobserved += &other.unobserved;
        self.active += &other.active;
        self.idle += &other.idle;
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Money {
    pub gross: Amount,
    pub discount: Amount,
    pub downtime_credits: Amount,
    pub concessions: Amount,
    pub free_credits: Amount,
    pub prepaid: Amount,
    pub corrections: Amount,
    /// These two only serve ratios.
    pub spare_list_value: Amount,
    pub support_cost: Amount,
}

impl Money {
    pub fn list(&self) -> Amount {
        self.gross + self.discount
    }

    pub fn net(&self) -> Amount {
        self.gross - self.downtime_credits - self.concessions - self.free_credits
    }

    pub fn due(&self) -> Amount {
        self.net() - self.prepaid + self.corrections
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        self.gross += other.gross;
        self.discount += other.discount;
        self.downtime_credits += other.downtime_credits;
        self.concessions += other.concessions;
        self.free_credits += other.free_credits;
        self.prepaid += other.prepaid;
        self.corrections += other.corrections;
        self.spare_list_value += other.spare_list_value;
        self.support_cost += other.support_cost;
    }
}

/// For a whole contract, or for one of its models.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Figures {
    pub hours: Hours,
    pub money: Money,
}

impl Figures {
    pub fn ratios(&self, currency: Currency) -> Ratios {
        let Self { hours, money } = self;
        Ratios::new(&RatioInputs {
            available: &hours.available(),
            reserved: &hours.reserved,
            allocated: &hours.allocated,
            billable: &hours.billable(),
            active: &hours.active,
            idle: &hours.idle,
            unobserved: &hours.unobserved,
            money: Some((currency, money)),
            list_value: money.list() + money.spare_list_value,
        })
    }
}
