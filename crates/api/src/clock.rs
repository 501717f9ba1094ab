//! The only place that reads the wall clock.

use std::time::{SystemTime, UNIX_EPOCH};

use gpuledger_core::{Instant, Millis, SECOND};

/// A collector's clock that is further than this from the server's is flagged.
pub const SKEW_MAX: Millis = 5 * SECOND;

#[allow(clippy::disallowed_methods, reason = "this is the clock module")]
pub fn now() -> Instant {
    let millis = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis());
    i64::try_from(millis).ok().and_then(|millis| Instant::from_millis(millis).ok()).unwrap_or_default()
}
