//! Tests across crates and processes, in one binary to save link time.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod api;
mod cases;
mod collector;
mod commands;
mod files;
mod properties;
mod storage;
mod support;
mod worlds;
