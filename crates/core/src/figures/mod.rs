//! The figures that a statement prints: hours, money, balances and ratios. They lie below the book, which
//! keeps those of closed statements.

mod activity;
mod balance;
mod closed;
mod hours;
mod money;
mod ratios;
mod readings;
mod totals;

pub(crate) use activity::Activity;
pub(crate) use balance::follow_on;
pub use balance::{Balance, BalanceKind};
pub use closed::{Closed, Issued, IssuedLine};
pub use hours::{HourKind, Hours, PrintedHours};
pub use money::Money;
pub(crate) use ratios::RatioInputs;
pub use ratios::{Bound, Quantity, Ratio, Ratios};
pub use readings::Readings;
pub use totals::Figures;
