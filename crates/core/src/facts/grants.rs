//! What is granted, paid or charged under a contract, each a fact of its own.

use rust_decimal::Decimal;

use crate::values::{ContractId, Currency, FactId, Instant, Model, Period};

/// A reduction of one period's bill, at the provider's discretion.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Concession {
    pub contract: ContractId,
    pub id: FactId,
    pub period: Period,
    pub value: ConcessionValue,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ConcessionValue {
    Amount(Decimal),
    PercentOfGross(Decimal),
    /// GPU-hours, valued at the average rate of one model or of all.
    Hours(Decimal, Option<Model>),
}

/// A grant of free credit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Credit {
    pub contract: ContractId,
    pub id: FactId,
    pub size: Decimal,
    /// Whether `size` and `opening` are GPU-hours and not money.
    pub is_in_hours: bool,
    /// `None` means the contract's start.
    pub start: Option<Instant>,
    pub end: Option<Instant>,
    /// A credit with a lower number is spent first.
    pub priority: i32,
    /// The models that the credit pays for. Empty means all.
    pub models: Vec<Model>,
    pub overage_only: bool,
    /// What was left at the contract's `billing_start`.
    pub opening: Option<Decimal>,
}

impl Credit {
    /// The unit of `size` and `opening`, under a contract in `currency`.
    pub(crate) fn unit(&self, currency: Currency) -> Currency {
        if self.is_in_hours { Currency::GPU_HOURS } else { currency }
    }
}

/// Money paid in advance, which statements draw on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prepayment {
    pub contract: ContractId,
    pub id: FactId,
    pub amount: Decimal,
    /// `None` means the contract's start.
    pub start: Option<Instant>,
    /// When what is left expires.
    pub end: Option<Instant>,
    /// How much is released in each period. If this or `schedule` is given, only what has been released can
    /// be drawn.
    pub per_period: Option<Decimal>,
    pub schedule: Vec<Instalment>,
    pub refunds: Vec<Instalment>,
    /// What was left at the contract's `billing_start`.
    pub opening: Option<Decimal>,
}

/// An amount of a prepayment that is released or refunded in one period.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Instalment {
    pub period: Period,
    pub amount: Decimal,
}

/// A one-off charge, such as a termination fee.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Charge {
    pub contract: ContractId,
    pub id: FactId,
    pub period: Period,
    pub amount: Decimal,
    pub reason: String,
}
