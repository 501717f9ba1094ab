//! Tests across crates and processes, in one binary to save link time.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod api;
mod cases;
mod close;
mod collector;
mod commands;
mod files;
mod guide;
mod late_facts;
mod properties;
mod storage;
mod support;
mod worlds;
