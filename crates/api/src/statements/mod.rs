//! Statements and the other results, printed into messages and read back from them.

mod abridge;
mod closed;
mod print;

pub use print::{
    balances_message, fleet_message, line_message, method, money, statement_message, usage_message,
};
