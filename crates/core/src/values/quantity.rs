//! The integers that gpuledger meters in.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use num_integer::Integer;
use rust_decimal::{Decimal, RoundingStrategy};

use super::exact::{self, Exact};
use super::invalid::Invalid;
use super::time::{HOUR, Millis};

/// A part of one GPU, in units that make every fraction with a denominator up to 10 exact.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Share(i64);

impl Share {
    pub const WHOLE: Self = Self(2_520_000);

    /// The inverse of [`Self::units`], for reading back what was stored.
    pub fn from_units(units: i64) -> Option<Self> {
        (0..=Self::WHOLE.0).contains(&units).then_some(Self(units))
    }

    pub const fn units(self) -> i64 {
        self.0
    }

    /// `count` of the `total` equal parts of this share, rounded down. The result is at least one unit, and
    /// never more than the whole share.
    #[must_use]
    pub fn part(self, count: usize, total: usize) -> Self {
        let units = i128::from(self.0) * count.min(total) as i128 / total.max(1) as i128;
        Self((units as i64).max(1))
    }
}

impl FromStr for Share {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // Nearly every share is a whole GPU, and exact arithmetic is slow.
        if text == "1" {
            return Ok(Self::WHOLE);
        }
        match parse_share_units(text) {
            Some(units) if (1..=Self::WHOLE.0).contains(&units) => Ok(Self(units)),
            _ => Err(Invalid::expected("a share above 0 and at most 1", text, "write it as 0.25 or 1/7")),
        }
    }
}

/// Reads a decimal or a fraction, and rounds it to the nearest unit of a share.
fn parse_share_units(text: &str) -> Option<i64> {
    let parse = |part: &str| exact::parse_decimal(part.trim()).ok().map(exact::from_decimal);
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    let numerator = parse(numerator)?;
    let denominator = parse(denominator).filter(|denominator| *denominator > exact::zero())?;

    let units = numerator / denominator * exact::whole(Share::WHOLE.0.into());
    i64::try_from(exact::round(&units, 0)).ok()
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let common = self.0.gcd(&Self::WHOLE.0);
        if *self == Self::WHOLE {
            f.write_str("1")
        } else {
            write!(f, "{}/{}", self.0 / common, Self::WHOLE.0 / common)
        }
    }
}

/// From 0 to 100%, in hundredths of a percent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Utilization(u16);

impl Utilization {
    pub const FULL: Self = Self(10_000);

    /// Returns `None` outside 0 to 100%, because such a reading is never clamped.
    pub fn from_basis_points(basis_points: i64) -> Option<Self> {
        u16::try_from(basis_points).ok().filter(|points| *points <= Self::FULL.0).map(Self)
    }

    pub fn from_percent(percent: Decimal) -> Option<Self> {
        let rounded = percent.round_dp_with_strategy(2, RoundingStrategy::MidpointAwayFromZero);
        let basis_points = rounded.mantissa() * 10_i128.pow(2 - rounded.scale());
        Self::from_basis_points(basis_points.try_into().ok()?)
    }

    pub const fn basis_points(self) -> u16 {
        self.0
    }
}

/// Share × time × utilization, so that allocated and active time are integers of one unit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuTime(i128);

impl GpuTime {
    pub const ZERO: Self = Self(0);
    const PER_HOUR: i128 = Self::new(Share::WHOLE.0, HOUR).0;

    /// The time of `share_units` held for `length`. The units may be the sum of several GPUs' shares.
    pub const fn new(share_units: i64, length: Millis) -> Self {
        Self(share_units as i128 * length as i128 * Utilization::FULL.0 as i128)
    }

    /// The active time of `share_units`, where `busy` is utilization in basis points × milliseconds.
    pub(crate) const fn active(share_units: i64, busy: i128) -> Self {
        Self(share_units as i128 * busy)
    }

    pub fn hours(self) -> Exact {
        exact::fraction(self.0, Self::PER_HOUR)
    }

    /// This time as a fraction of `whole`, or zero if `whole` is zero.
    pub(crate) fn part_of(self, whole: Self) -> Exact {
        exact::fraction(self.0, whole.0)
    }

    pub(crate) fn times(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor.into()))
    }

    /// This time multiplied by `factor`, rounded down.
    pub(crate) fn scaled(self, factor: &Exact) -> Self {
        Self(exact::round(&(exact::whole(self.0) * factor).floor(), 0))
    }

    /// This time as a percentage of `whole`, rounded up and at most 100. It is 0 if `whole` is zero.
    pub fn percent_of(self, whole: Self) -> u8 {
        let rounded_up = (self.0 * 100 + whole.0 - 1).checked_div(whole.0);
        rounded_up.map_or(0, |percent| percent.clamp(0, 100) as u8)
    }
}

impl Add for GpuTime {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for GpuTime {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for GpuTime {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Sum for GpuTime {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seventh_is_one_share_however_it_is_written() {
        let seventh: Share = "1/7".parse().unwrap();
        assert_eq!("0.142857".parse(), Ok(seventh));
        assert_eq!(seventh.to_string(), "1/7");
        for text in ["0", "1.01", "-1/2", "-1/-2", "1/0", "half", "1e28/1e-28"] {
            assert!(text.parse::<Share>().is_err(), "{text}");
        }
    }

    #[test]
    fn utilization_is_rounded_but_never_clamped() {
        let read =
            |text: &str| Utilization::from_percent(text.parse().unwrap()).map(Utilization::basis_points);
        assert_eq!(read("33.335"), Some(3334));
        assert_eq!(read("100.004"), Some(10_000));
        assert_eq!(read("100.005"), None);
        assert_eq!(read("-1"), None);
        assert_eq!(read("4294967295"), None);
    }
}
