//! The service's answers, for people to read in a terminal. It prints figures and computes none.
//!
//! Internal to gpuledger.

#![forbid(unsafe_code)]

mod figures;
mod fleet;
mod page;
mod statement;
mod usage;
mod writes;

pub use fleet::fleet;
pub use page::plain;
pub use statement::statement;
pub use usage::usage;
pub use writes::import;
