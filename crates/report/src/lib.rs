//! The utilization report, and the what-if model. No I/O and no clock. A figure whose input is missing
//! says which, and is never guessed.
//!
//! Internal to gpuledger. `docs/reference/report.md` defines every figure.

#![forbid(unsafe_code)]

mod assemble;
mod books;
mod buyer;
mod exchange;
mod measure;
pub mod movement;
mod notes;
mod owners;
pub mod postings;
mod question;
pub mod rental;
pub mod what_if;

pub use assemble::report;
pub use question::{Ledger, Question, StressAxes};
