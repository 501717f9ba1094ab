//! Instants and half-open spans, in whole milliseconds.

use std::fmt;
use std::ops::{Add, Sub};

use super::invalid::Invalid;

/// A length of time.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// Milliseconds since 1970-01-01T00:00:00Z.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(i64);

impl Instant {
    pub const EPOCH: Self = Self(0);
    /// The end of whatever is still open: 9000-01-01, later than every accepted time.
    pub const NEVER: Self = Self(221_845_392_000_000);

    pub fn from_millis(millis: i64) -> Result<Self, Invalid> {
        if (0..Self::NEVER.0).contains(&millis) { Ok(Self(millis)) } else { Err(Self::out_of_range()) }
    }

    pub fn out_of_range() -> Invalid {
        Invalid::new(
            "the time is outside the years 1970 to 8999",
            "correct it, or give no end for something that is still open",
        )
    }

    pub const fn millis(self) -> i64 {
        self.0
    }

    /// This instant, or `None` if it is [`Self::NEVER`], the end of something that is still open.
    pub fn bounded(self) -> Option<Self> {
        (self < Self::NEVER).then_some(self)
    }

    pub(super) fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl Add<Millis> for Instant {
    type Output = Self;

    fn add(self, millis: Millis) -> Self {
        Self(self.0 + millis)
    }
}

impl Sub for Instant {
    type Output = Millis;

    fn sub(self, earlier: Self) -> Millis {
        self.0 - earlier.0
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.to_jiff())
    }
}

/// An interval of time that includes `start` and excludes `end`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: Instant,
    pub end: Instant,
}

impl Span {
    pub const ALWAYS: Self = Self { start: Instant::EPOCH, end: Instant::NEVER };

    pub const fn new(start: Instant, end: Instant) -> Self {
        Self { start, end }
    }

    pub fn open_ended(start: Instant, end: Option<Instant>) -> Self {
        Self { start, end: end.unwrap_or(Instant::NEVER) }
    }

    /// The millisecond just before `end`.
    pub fn moment_before(end: Instant) -> Self {
        Self { start: end + -1, end }
    }

    pub fn length(self) -> Millis {
        (self.end - self.start).max(0)
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    pub fn contains(self, instant: Instant) -> bool {
        self.start <= instant && instant < self.end
    }

    pub fn encloses(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.overlap(other).is_some()
    }

    /// The part that both spans share, or `None` if that is empty.
    pub fn overlap(self, other: Self) -> Option<Self> {
        let shared = self.clip(other);
        (!shared.is_empty()).then_some(shared)
    }

    /// The shared part, which may be empty but never runs backwards.
    #[must_use]
    pub fn clip(self, other: Self) -> Self {
        let start = self.start.max(other.start);
        Self { start, end: self.end.min(other.end).max(start) }
    }

    /// The smallest span that holds both.
    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn check_order(self) -> Result<(), Invalid> {
        if self.end < self.start {
            let problem = format!("the end, {}, is before the start, {}", self.end, self.start);
            return Err(Invalid::new(problem, "correct one of the two").at("end"));
        }
        Ok(())
    }
}

/// A length as people write it: `1h30m`, `45s`.
pub fn describe_duration(length: Millis) -> String {
    let mut text = String::new();
    let mut rest = length;
    for (unit, suffix) in [(DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"), (1, "ms")] {
        if rest >= unit {
            text += &format!("{}{suffix}", rest / unit);
            rest %= unit;
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}
