//! The hours of a contract or of one model. What follows from other hours is derived, not stored.

use std::ops::{AddAssign, Index};

use super::activity::Activity;
use crate::values::exact::Exact;
use crate::values::{Amount, Currency};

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
    /// The part of `overage` that is spot use.
    pub spot: Exact,
    pub undelivered: Exact,
}

/// The hours that a statement prints, in [`Currency::GPU_HOURS`]. Index it with an [`HourKind`].
pub type PrintedHours = [Amount; 15];

/// An index into [`PrintedHours`]. The variants are in the order of the API's `Hours`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HourKind {
    Reserved,
    Allocated,
    ReservedUsed,
    ReservedUnused,
    Overage,
    Rounding,
    Billable,
    Spare,
    Available,
    Down,
    Unobserved,
    Active,
    Idle,
    Spot,
    Undelivered,
}

impl Index<HourKind> for PrintedHours {
    type Output = Amount;

    fn index(&self, kind: HourKind) -> &Amount {
        &self[kind as usize]
    }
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

    /// Every kind of hours, rounded, in the order of [`HourKind`].
    pub fn printed(&self) -> PrintedHours {
        self.each(|hours| Currency::GPU_HOURS.round(hours))
    }

    /// `convert` of every kind of hours, in the order of [`HourKind`].
    pub(crate) fn each<T>(&self, convert: impl Fn(&Exact) -> T) -> [T; 15] {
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
        all.map(convert)
    }

    /// Adds the down, unobserved, active and idle hours of `activity`.
    pub(crate) fn observe(&mut self, activity: &Activity) {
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
