//! Turns facts and samples into statements. Each part imports only those before it: `holdings`,
//! `pricing`, `sla`, `balances`, `bill`, `statement`, `close`, `breakdown`, `views`, `watch`,
//! `stakes`, `compare`, `audit`, `utilization`.
//!
//! The stages are plain functions of a `Context`. Other crates reach them through [`Reconciler`].

pub mod audit;
mod balances;
mod bill;
mod breakdown;
mod close;
pub mod compare;
mod context;
mod findings;
mod holdings;
mod pricing;
mod reconciler;
mod sla;
mod stakes;
mod statement;
pub mod utilization;
mod views;
pub mod watch;

pub use crate::figures::{
    Balance, BalanceKind, Bound, Figures, HourKind, Hours, Money, PrintedHours, Quantity, Ratio, Ratios,
    Readings,
};
pub use bill::{ItemQuantity, Line, LineKind};
pub use breakdown::{Breakdown, Dimension, PartName};
pub use close::{FactsUsed, Readiness};
pub use context::{Resumption, SharedWork};
pub use findings::{Finding, FindingKind};
pub use reconciler::Reconciler;
pub use sla::{ClaimStatus, UnitCredit};
pub use stakes::{Lowering, Stakes, may_lower};
pub use statement::{Correction, Statement};
pub use views::{
    EndingGrant, Explanation, Fleet, FleetFigures, FleetHours, Funds, Granularity, Heat, HeatBand, HeatCell,
    Interval, JudgedIncident, LaunchCheck, LiveBalance, Outage, Outlook, Seat, Usage, UsageScope, Verdict,
};

/// The name of [`crate::Rules::CURRENT`].
pub const RULES_VERSION: &str = "4";

/// The former name of [`FactsUsed`].
pub type Basis = FactsUsed;
