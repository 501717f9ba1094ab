//! From facts and samples to statements, the fleet view and usage.

mod account;
mod activity;
pub mod audit;
mod balances;
mod bill;
mod blockers;
mod charge_lines;
mod charges;
mod claims;
mod close;
mod commitments;
mod corrections;
mod counts;
mod coverage;
mod crowding;
mod explain;
mod figures;
mod findings;
mod fleet;
mod free_credits;
mod heat;
mod incidents;
mod lines;
mod netting;
mod outages;
mod outset;
mod prices;
mod projection;
mod ratios;
mod readings;
mod review;
mod rounding;
mod scope;
mod sla;
mod statement;
mod touches;
mod tranches;
mod unused;
mod usage;
pub mod utilization;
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
