//! The collector's two clocks. The lengths of samples come from the monotonic clock, which stands still
//! in a suspend. The wall clock only says where they go.

use std::time::Duration;

use gpuledger_core::{Instant, Millis, SECOND};

/// A larger change in the difference between the clocks is a step or a suspend.
const DRIFT_MAX: Millis = SECOND;

/// A clock that counts from the collector's start, as if that were 1970.
#[derive(Clone, Copy)]
pub(crate) struct Monotonic(std::time::Instant);

impl Monotonic {
    pub(crate) fn start() -> Self {
        Self(std::time::Instant::now())
    }

    pub(crate) fn now(self) -> Instant {
        Instant::EPOCH + self.0.elapsed().as_millis() as Millis
    }

    pub(crate) fn until(self, time: Instant) -> Duration {
        Duration::from_millis(time.millis().max(0).cast_unsigned()).saturating_sub(self.0.elapsed())
    }
}

/// The first multiple of `step` after `now`, so that missed ones are not made up for.
pub(crate) fn next_step(now: Instant, step: Millis) -> Instant {
    Instant::EPOCH + (now.millis() / step + 1) * step
}

/// What to add to a monotonic time to put it on the wall clock.
pub(crate) struct Offset(Millis);

impl Offset {
    pub(crate) fn new(wall: Instant, monotonic: Instant) -> Self {
        Self(wall - monotonic)
    }

    /// The offset for all that was measured since the last call. After a jump that is still the old
    /// one, so no sample stretches across the jump or is moved onto time already reported.
    pub(crate) fn settle(&mut self, wall: Instant, monotonic: Instant) -> Millis {
        let old = self.0;
        let drift = wall - monotonic - old;
        if drift.abs() > DRIFT_MAX {
            tracing::warn!(drift_ms = drift, "the wall clock jumped, or the machine slept; following it");
            self.0 += drift;
        }
        old
    }
}

#[cfg(test)]
mod tests {
    use gpuledger_core::{HOUR, Sample, Span, Totals, Utilization};

    use super::*;

    /// The time covered by six reports of ten seconds, when the wall clock jumps during the third.
    fn covered(jump: Millis) -> Millis {
        let wall =
            |second: i64| Instant::EPOCH + 9 * HOUR + second * SECOND + if second > 25 { jump } else { 0 };
        let mut offset = Offset::new(wall(0), Instant::EPOCH);
        let report = |end: i64| {
            let monotonic = Instant::EPOCH + end * SECOND;
            let end = monotonic + offset.settle(wall(end), monotonic);
            Sample::new(Span::new(end + -10 * SECOND, end), Some(Utilization::FULL))
        };
        Totals::of(&[10, 20, 30, 40, 50, 60].map(report)).utilization.covered
    }

    #[test]
    fn a_step_or_a_suspend_neither_creates_nor_doubles_time() {
        assert_eq!([0, 900, HOUR, -HOUR].map(covered), [60 * SECOND; 4]);
        // Where the clock goes back over time already reported, that time counts once.
        assert_eq!(covered(-15 * SECOND), 45 * SECOND);
    }
}
