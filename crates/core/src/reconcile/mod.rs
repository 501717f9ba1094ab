//! From facts and samples to statements, the fleet view and usage.

#[path = "holdings/contract.rs"]
mod account;
#[path = "holdings/activity.rs"]
mod activity;
pub mod audit;
#[path = "../figures/balance.rs"]
mod balances;
#[path = "bill/stages.rs"]
mod bill;
#[path = "close/blockers.rs"]
mod blockers;
#[path = "bill/gross.rs"]
mod charge_lines;
#[path = "pricing/charges.rs"]
mod charges;
#[path = "sla/claims.rs"]
mod claims;
#[path = "close/readiness.rs"]
mod close;
#[path = "bill/commitments.rs"]
mod commitments;
#[path = "close/corrections.rs"]
mod corrections;
#[path = "holdings/counts.rs"]
mod counts;
#[path = "views/coverage.rs"]
mod coverage;
#[path = "holdings/crowding.rs"]
mod crowding;
#[path = "views/explain.rs"]
mod explain;
#[path = "../figures/hours.rs"]
mod figures;
mod findings;
#[path = "views/fleet.rs"]
mod fleet;
#[path = "balances/uncovered.rs"]
mod free_credits;
#[path = "views/heat.rs"]
mod heat;
#[path = "views/incidents.rs"]
mod incidents;
#[path = "bill/line.rs"]
mod lines;
#[path = "pricing/netting.rs"]
mod netting;
#[path = "sla/exposure.rs"]
mod outages;
#[path = "close/resume_point.rs"]
mod outset;
#[path = "pricing/prices.rs"]
mod prices;
#[path = "views/projection.rs"]
mod projection;
#[path = "../figures/ratios.rs"]
mod ratios;
#[path = "../figures/readings.rs"]
mod readings;
#[path = "statement/review.rs"]
mod review;
#[path = "holdings/rounding.rs"]
mod rounding;
#[path = "close/scope.rs"]
mod scope;
#[path = "sla/uptime.rs"]
mod sla;
#[path = "statement/assemble.rs"]
mod statement;
#[path = "close/impact.rs"]
mod touches;
#[path = "holdings/tranches.rs"]
mod tranches;
#[path = "views/unused.rs"]
mod unused;
#[path = "views/usage.rs"]
mod usage;
pub mod utilization;
#[path = "balances/wallet.rs"]
mod wallet;

pub use balances::{Balance, BalanceKind};
pub use claims::ClaimStatus;
pub use close::Readiness;
pub use corrections::Correction;
pub use explain::{Explanation, Interval};
pub use figures::{Figures, Hours, Money, PrintedHours};
pub use findings::{Finding, FindingKind};
pub use fleet::{Fleet, FleetFigures, FleetHours};
pub use heat::{Heat, HeatCell, Seat};
pub use incidents::Outage;
pub use lines::{Line, LineKind};
pub use projection::{LiveBalance, Outlook};
pub use ratios::{Bound, Quantity, Ratio, Ratios};
pub use readings::Readings;
pub use scope::Basis;
pub use sla::UnitCredit;
pub use statement::Statement;
pub use usage::{Granularity, Usage, UsageScope};

use crate::inventory::Inventory;
use crate::{Book, Instant, Telemetry, TelemetryError};

/// The name of [`crate::Rules::CURRENT`].
pub const RULES_VERSION: &str = "2";

type Result<T> = std::result::Result<T, TelemetryError>;

/// Everything that a figure depends on. The same inputs always give the same figures.
pub struct Reconciler<'a> {
    book: &'a Book,
    telemetry: &'a dyn Telemetry,
    /// Nothing accrues from here on.
    now: Instant,
    inventory: Inventory<'a>,
}

impl<'a> Reconciler<'a> {
    pub fn new(book: &'a Book, telemetry: &'a dyn Telemetry, now: Instant) -> Self {
        Self { book, telemetry, now, inventory: Inventory::new(book, telemetry, now) }
    }

    fn past(&self) -> crate::Span {
        crate::Span::new(Instant::EPOCH, self.now)
    }
}
