//! Statements and the other results, printed into messages and read back from them.

mod abridge;
mod breakdown;
mod closed;
mod figures;
mod print;

pub use figures::money;
pub use print::{balances_message, fleet_message, line_message, method, statement_message, usage_message};
