//! Contracts, prices and what is granted under them.

use rust_decimal::Decimal;

use super::keyword::keyword_enum;
use crate::{ContractId, Currency, FactId, Instant, Invalid, Millis, Model, Period, Span, Zone};

/// A list price per GPU-hour.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Price {
    pub model: Model,
    pub currency: Currency,
    /// `None` means always.
    pub start: Option<Instant>,
    pub rate: Decimal,
}

keyword_enum! {
    /// The window within which use is set against reservations.
    #[derive(Default)]
    Netting, "a netting window" {
        #[default]
        Instant = "instant",
        Hour = "hour",
        Period = "period",
    }
}

/// One fact, replaced as a whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Contract {
    pub id: ContractId,
    pub customer: String,
    pub term: Span,
    pub currency: Currency,
    pub zone: Zone,
    pub netting: Netting,
    /// Zero means none, here and for `minimum`.
    pub increment: Millis,
    pub minimum: Millis,
    /// The provider's cost per billable GPU-hour. Never shown to the customer.
    pub support_cost: Decimal,
    pub reservations: Vec<Reservation>,
    pub prices: Vec<ContractPrice>,
    pub sla: Option<Sla>,
}

impl Contract {
    /// A contract with every default.
    pub fn new(id: ContractId, term: Span) -> Self {
        Self {
            id,
            customer: String::new(),
            term,
            currency: Currency::default(),
            zone: Zone::default(),
            netting: Netting::default(),
            increment: 0,
            minimum: 0,
            support_cost: Decimal::ZERO,
            reservations: Vec::new(),
            prices: Vec::new(),
            sla: None,
        }
    }

    /// The whole of `period`, whatever the term.
    pub fn period_span(&self, period: Period) -> Span {
        period.span(&self.zone)
    }

    pub fn period_at(&self, instant: Instant) -> Period {
        Period::containing(instant, &self.zone)
    }

    /// Whether the term touches `period`, so that it has a statement.
    pub fn bills(&self, period: Period) -> bool {
        self.period_span(period).overlaps(self.term)
    }

    /// When a reservation is in force.
    pub fn span_of(&self, reservation: &Reservation) -> Span {
        Span::open_ended(reservation.start.unwrap_or(self.term.start), reservation.end).clip(self.term)
    }

    pub(crate) fn names_model(&self, model: &Model) -> bool {
        self.reservations.iter().any(|reservation| reservation.model == *model)
            || self.prices.iter().any(|price| price.model == *model)
    }
}

/// Take-or-pay capacity. Its dates default to the contract's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    pub id: Option<FactId>,
    pub model: Model,
    pub gpu_count: u32,
    pub rate: Decimal,
    pub start: Option<Instant>,
    pub end: Option<Instant>,
}

/// A contract's own on-demand and overage rate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContractPrice {
    pub model: Model,
    pub start: Option<Instant>,
    pub rate: Decimal,
}

keyword_enum! {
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
    /// Percent of gross.
    pub cap: Decimal,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remedy {
    Tiers(Vec<Tier>),
    /// This many times the value of the lost time.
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Concession {
    pub contract: ContractId,
    pub id: FactId,
    pub period: Period,
    pub value: ConcessionValue,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConcessionValue {
    Amount(Decimal),
    PercentOfGross(Decimal),
}

/// A grant of free credit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Credit {
    pub contract: ContractId,
    pub id: FactId,
    pub amount: Decimal,
    /// `None` means the contract's start.
    pub start: Option<Instant>,
    pub end: Option<Instant>,
    /// Lower burns first.
    pub priority: i32,
    /// Empty means all.
    pub models: Vec<Model>,
}

/// Paid credit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prepayment {
    pub contract: ContractId,
    pub id: FactId,
    pub amount: Decimal,
    /// `None` means the contract's start.
    pub start: Option<Instant>,
}
