//! Exact fractions, and the one place where they are rounded.

use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
use rust_decimal::Decimal;

use super::invalid::Invalid;

/// A number that has not been rounded.
pub type Exact = BigRational;

/// Decimals printed for hours and ratios.
pub const PRINTED_DECIMALS: u32 = 6;

pub fn zero() -> Exact {
    Exact::zero()
}

pub fn whole(number: i128) -> Exact {
    Exact::from_integer(number.into())
}

/// `numerator / denominator`, or zero if the denominator is zero.
pub fn fraction(numerator: i128, denominator: i128) -> Exact {
    if denominator == 0 { zero() } else { Exact::new(numerator.into(), denominator.into()) }
}

pub fn from_decimal(decimal: Decimal) -> Exact {
    fraction(decimal.mantissa(), 10_i128.pow(decimal.scale()))
}

/// The fraction that a percentage stands for.
pub fn percent(decimal: Decimal) -> Exact {
    from_decimal(decimal) / whole(100)
}

/// `value` in units of 10^-`decimals`, rounded half away from zero.
fn round_to(value: &Exact, decimals: u32) -> BigInt {
    // With n / d the scaled size, floor((2n + d) / 2d) rounds a half up.
    let doubled: BigInt = value.numer().abs() * BigInt::from(10).pow(decimals) * 2 + value.denom();
    let size = doubled.div_floor(&(value.denom() * 2));
    if value.is_negative() { -size } else { size }
}

/// `value` as a count of 10^-`decimals`, rounded half away from zero. The limits on facts keep every result
/// far inside `i128`.
pub fn round(value: &Exact, decimals: u32) -> i128 {
    round_to(value, decimals).to_i128().unwrap_or(if value.is_negative() { i128::MIN } else { i128::MAX })
}

/// `value` rounded and printed with exactly `decimals` decimals.
pub fn print(value: &Exact, decimals: u32) -> String {
    let units = round_to(value, decimals);
    let sign = if units.is_negative() { "-" } else { "" };
    let digits = format!("{:0>width$}", units.abs().to_string(), width = decimals as usize + 1);
    let (integer, fractional) = digits.split_at(digits.len() - decimals as usize);
    if fractional.is_empty() { format!("{sign}{integer}") } else { format!("{sign}{integer}.{fractional}") }
}

/// Reads the decimal that was typed, and refuses one that would lose digits.
pub fn parse_decimal(text: &str) -> Result<Decimal, Invalid> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let is_plain = mantissa.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && mantissa.bytes().any(|byte| byte.is_ascii_digit());
    let parsed = match exponent.parse::<i32>() {
        Ok(exponent @ -28..=28) if is_plain => scaled(mantissa, exponent),
        _ => None,
    };
    match parsed {
        Some(size) => Ok(if text.starts_with('-') && !size.is_zero() { -size } else { size }),
        None if text.is_empty() => Err(Invalid::new("the number is missing", "fill it in; write 0 for zero")),
        None => Err(Invalid::expected(
            "a number",
            text,
            "write at most 28 digits with a decimal point, as in 1204.5, with no thousands separator or unit",
        )),
    }
}

/// `mantissa` × 10^`exponent`, or `None` if a `Decimal` cannot hold that exactly.
fn scaled(mantissa: &str, exponent: i32) -> Option<Decimal> {
    let decimal = Decimal::from_str_exact(mantissa).ok()?;
    let scale = i64::from(decimal.scale()) - i64::from(exponent);

    // A `Decimal` has no negative scale, so that is multiplied into the digits.
    let shift = 10_i128.checked_pow(u32::try_from(-scale).unwrap_or(0))?;
    let digits = decimal.mantissa().checked_mul(shift)?;
    Decimal::try_from_i128_with_scale(digits, u32::try_from(scale).unwrap_or(0)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_round_away_from_zero() {
        assert_eq!(print(&fraction(1125, 1000), 2), "1.13");
        assert_eq!(print(&fraction(-1125, 1000), 2), "-1.13");
        assert_eq!(print(&fraction(-4, 1000), 2), "0.00");
        assert_eq!(print(&fraction(901, 2), 0), "451");
        assert_eq!(print(&fraction(1, 3), 6), "0.333333");
    }

    #[test]
    fn decimals_are_read_as_typed_or_refused() {
        for (text, read) in
            [("2.10", "2.10"), ("-0", "0"), ("1e3", "1000"), ("2.5E-2", "0.025"), (".5", "0.5")]
        {
            assert_eq!(parse_decimal(text).unwrap().to_string(), read);
        }
        for text in ["", ".", "1,5", "1_000", "NaN", "1e", "--1", "1.2.3", "1e99", &"9".repeat(30)] {
            assert!(parse_decimal(text).is_err(), "{text}");
        }
    }
}
