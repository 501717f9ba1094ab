//! What the tests of several crates share: seeded fleets, seeded mutations, the worked cases, and real engines.
//!
//! Internal to gpuledger, and only ever a development dependency.

#![forbid(unsafe_code)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

pub mod cases;
pub mod engines;
pub mod fuzz;
pub mod worlds;

use std::path::{Path, PathBuf};

/// `path` is relative to the root of the repository.
pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
