//! Currencies and amounts in whole minor units.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Neg, Sub};
use std::str::FromStr;

use num_traits::Zero;
use rust_decimal::Decimal;

use super::exact::{self, Exact};
use super::invalid::Invalid;

/// An ISO 4217 currency that has a minor unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Currency {
    code: &'static str,
    decimals: u32,
}

impl Default for Currency {
    fn default() -> Self {
        Self { code: "USD", decimals: 2 }
    }
}

impl FromStr for Currency {
    type Err = Invalid;

    fn from_str(code: &str) -> Result<Self, Invalid> {
        iso_currency::Currency::from_code(&code.to_ascii_uppercase())
            .and_then(|found| Some(Self { code: found.code(), decimals: found.exponent()?.into() }))
            .ok_or_else(|| Invalid::expected("a currency", code, "use an ISO 4217 code, such as USD or EUR"))
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code)
    }
}

impl Currency {
    /// A unit that is not money but is counted the same way. It serves for printed hours, and for credits
    /// granted in hours.
    pub const GPU_HOURS: Self = Self { code: "GPU-hours", decimals: exact::PRINTED_DECIMALS };

    pub fn decimals(self) -> u32 {
        self.decimals
    }

    /// Rounds `value` to the minor unit, half away from zero.
    pub fn round(self, value: &Exact) -> Amount {
        Amount(exact::round(value, self.decimals))
    }

    pub fn amount(self, decimal: Decimal) -> Amount {
        self.round(&exact::from_decimal(decimal))
    }

    /// Reads what [`Self::print`] wrote, however many digits it has.
    pub fn read(self, printed: &str) -> Result<Amount, Invalid> {
        let (whole, fraction) = printed.split_once('.').unwrap_or((printed, ""));
        match format!("{whole}{fraction}").parse() {
            Ok(units) if fraction.len() == self.decimals as usize => Ok(Amount(units)),
            _ => Err(Invalid::expected(&format!("an amount of {self}"), printed, "correct it")),
        }
    }

    pub fn exact(self, amount: Amount) -> Exact {
        exact::fraction(amount.0, 10_i128.pow(self.decimals))
    }

    pub fn print(self, amount: Amount) -> String {
        exact::print(&self.exact(amount), self.decimals)
    }

    /// A rate with all its digits, and at least as many decimals as the minor unit has.
    pub fn print_rate(self, rate: Decimal) -> String {
        exact::print(&exact::from_decimal(rate), rate.normalize().scale().max(self.decimals))
    }

    /// Refuses an amount that is not a whole number of minor units.
    pub fn check_whole(self, amount: Decimal) -> Result<(), Invalid> {
        if amount.normalize().scale() > self.decimals {
            let problem = format!("{amount} is not a whole number of the smallest unit of {self}");
            return Err(Invalid::new(problem, format!("write it with at most {} decimals", self.decimals)));
        }
        Ok(())
    }
}

/// A whole number of minor units. Whoever holds the amount keeps track of its currency.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(i128);

impl Amount {
    pub(crate) fn times(self, count: u32) -> Self {
        Self(self.0 * i128::from(count))
    }

    pub const ZERO: Self = Self(0);

    /// Splits by `weights` into parts that add up exactly: each is the rounded running total less
    /// the parts before it. With no weight at all, the first part takes everything.
    pub fn apportion(self, weights: &[Exact]) -> Vec<Self> {
        let total: Exact = weights.iter().sum();
        let mut running_weight = exact::zero();
        let mut given = 0;
        let mut parts = Vec::with_capacity(weights.len());
        for weight in weights {
            running_weight += weight;
            let running_total = if total.is_zero() {
                self.0
            } else {
                exact::round(&(exact::whole(self.0) * &running_weight / &total), 0)
            };
            parts.push(Self(running_total - given));
            given = running_total;
        }
        parts
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}
