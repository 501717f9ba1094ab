//! Tests across crates and processes, in one binary to save link time.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod access;
mod activity;
mod api;
mod approvals;
mod audit;
mod backups;
mod cases;
mod close;
mod collector;
mod commands;
mod evidence;
mod exports;
mod faults;
mod feeds;
mod files;
mod folds;
mod fuzz;
mod guarded;
mod guide;
mod health;
mod late_facts;
mod limits;
mod metrics;
mod mocks;
mod node;
mod observability;
mod planted;
mod portal;
mod real_gpu;
mod reference;
mod released;
mod report;
mod resaved;
mod schedulers;
mod settings;
mod storage;
mod structure;
mod support;
mod tls;
mod what_if;
