//! How downtime is credited.

use rust_decimal::Decimal;

use super::keyword::keyword_enum;
use crate::values::{ContractId, Instant, Invalid, Millis, Period};

keyword_enum! {
    /// What uptime is measured for.
    SlaUnit, "an SLA unit" {
        Gpu = "gpu",
        Node = "node",
        Rack = "rack",
        Cluster = "cluster",
        Pool = "pool",
    }
}

keyword_enum! {
    /// What excused time does to uptime.
    #[derive(Default)]
    Excused, "a treatment of excused time" {
        #[default]
        Up = "up",
        Removed = "removed",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sla {
    pub unit: SlaUnit,
    pub remedy: Remedy,
    pub minimum_outage: Millis,
    pub tolerated_node_count: u32,
    pub excused: Excused,
    /// The most that is credited, in percent of gross.
    pub cap: Decimal,
    /// If given, only a claim made within this time of the period's end is credited.
    pub claim_window: Option<Millis>,
    pub unobserved: Unobserved,
    /// `None` is billed as [`Swaps::Separate`], and a likely swap raises a finding.
    pub swaps: Option<Swaps>,
}

keyword_enum! {
    /// How uptime is measured when hardware that is out is swapped for other hardware.
    Swaps, "a treatment of swaps" {
        /// The new hardware continues the old one's unit.
        SameUnit = "same_unit",
        Separate = "separate",
    }
}

keyword_enum! {
    /// What time in use with no valid sample does to uptime.
    #[derive(Default)]
    Unobserved, "a treatment of unobserved time" {
        #[default]
        Up = "up",
        Down = "down",
    }
}

/// How the size of a downtime credit is found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remedy {
    Tiers(Vec<Tier>),
    /// The credit is this many times the value of the lost time.
    Multiplier(Decimal),
}

impl Remedy {
    pub fn new(tiers: Vec<Tier>, multiplier: Option<Decimal>) -> Result<Self, Invalid> {
        match (tiers.is_empty(), multiplier) {
            (false, None) => Ok(Self::Tiers(tiers)),
            (true, Some(multiplier)) => Ok(Self::Multiplier(multiplier)),
            (true, None) => {
                Err(Invalid::new("the SLA has no tiers and no multiplier", "give one of the two").at("tiers"))
            }
            (false, Some(_)) => {
                Err(Invalid::new("the SLA has both tiers and a multiplier", "keep one").at("multiplier"))
            }
        }
    }
}

/// Uptime strictly under `below` percent earns `credit` percent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tier {
    pub below: Decimal,
    pub credit: Decimal,
}

keyword_enum! {
    /// The provider's answer to a claim.
    #[derive(Default)]
    Decision, "a decision" {
        #[default]
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
    }
}

/// The customer's claim to one period's downtime credit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub contract: ContractId,
    pub period: Period,
    pub made: Instant,
    /// `None` means all that was earned.
    pub amount: Option<Decimal>,
    pub decision: Decision,
    /// `None` means all that was claimed.
    pub approved_amount: Option<Decimal>,
}
