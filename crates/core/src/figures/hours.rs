//! The hours and money of a contract. Whatever follows from other figures is derived, not stored.

use std::ops::{AddAssign, Neg};

use super::activity::Activity;
use super::ratios::{RatioInputs, Ratios};
use super::readings::Readings;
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
    /// A part of `overage`.
    pub spot: Exact,
    pub undelivered: Exact,
}

/// In [`Currency::GPU_HOURS`], and in the order of the API's `Hours`.
pub type PrintedHours = [Amount; 15];
/// An index into [`PrintedHours`].
pub(super) const BILLABLE: usize = 6;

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

    pub fn printed(&self) -> PrintedHours {
        let all = [
            &self.reserved,
            &self.allocated,
            &self.reserved_used(),
            &self.reserved_unused(),
            &self.overage,
            &self.rounding,
            &self.billable(),
            &self.spare,
            &self.available(),
            &self.down,
            &self.unobserved,
            &self.active,
            &self.idle,
            &self.spot,
            &self.undelivered,
        ];
        all.map(|hours| Currency::GPU_HOURS.round(hours))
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
        self.spot += &other.spot;
        self.undelivered += &other.undelivered;
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Money {
    pub gross: Amount,
    pub discount: Amount,
    pub downtime_credits: Amount,
    pub concessions: Amount,
    pub free_credits: Amount,
    pub shortfall: Amount,
    pub one_off: Amount,
    pub prepaid: Amount,
    pub corrections: Amount,
    /// What was not billed because it was not delivered.
    pub undelivered: Amount,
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
            + self.shortfall
            + self.one_off
    }

    /// Net as the ratios take it.
    pub fn recurring_net(&self) -> Amount {
        self.net() - self.one_off
    }

    fn fields(&mut self) -> [&mut Amount; 12] {
        let Self {
            gross,
            discount,
            downtime_credits,
            concessions,
            free_credits,
            shortfall,
            one_off,
            prepaid,
            corrections,
            undelivered,
            spare_list_value,
            support_cost,
        } = self;
        [
            gross,
            discount,
            downtime_credits,
            concessions,
            free_credits,
            shortfall,
            one_off,
            prepaid,
            corrections,
            undelivered,
            spare_list_value,
            support_cost,
        ]
    }

    /// Into parts that add up exactly, field by field.
    pub(super) fn apportion(mut self, weights: &[Exact]) -> Vec<Self> {
        let mut parts = vec![Self::default(); weights.len()];
        for (index, whole) in self.fields().into_iter().enumerate() {
            parts
                .iter_mut()
                .zip(whole.apportion(weights))
                .for_each(|(part, amount)| *part.fields()[index] = amount);
        }
        parts
    }

    /// Without what no statement prints as its own period's money.
    pub(super) fn printed(self) -> Self {
        Self { corrections: Amount::ZERO, spare_list_value: Amount::ZERO, support_cost: Amount::ZERO, ..self }
    }

    pub fn due(&self) -> Amount {
        self.net() - self.prepaid + self.corrections
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, mut other: Self) {
        self.fields().into_iter().zip(other.fields()).for_each(|(mine, theirs)| *mine += *theirs);
    }
}

impl Neg for Money {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.fields().into_iter().for_each(|amount| *amount = -*amount);
        self
    }
}

/// For a whole contract, or for one of its models.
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
            list_value: money.list() + money.spare_list_value,
        })
    }
}
