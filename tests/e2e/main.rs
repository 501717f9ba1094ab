//! Tests across crates and processes, in one binary to save link time.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod activity;
mod api;
mod cases;
mod close;
mod collector;
mod commands;
mod files;
mod guide;
mod health;
mod late_facts;
mod node;
mod properties;
mod real_gpu;
mod storage;
mod support;
mod worlds;
