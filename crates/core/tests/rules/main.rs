//! The billing rules, in process: the worked cases, and what must hold of every statement.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod audit;
mod breakdowns;
mod cases;
mod properties;
