//! Flags, whole numbers and percentages.

use gpuledger_core::Invalid;
use gpuledger_core::exact::parse_decimal;
use rust_decimal::Decimal;

pub(crate) fn parse_flag(text: &str) -> Result<bool, Invalid> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "t" | "1" => Ok(true),
        "false" | "no" | "n" | "f" | "0" => Ok(false),
        _ => Err(Invalid::expected("true or false", text, "write one of the two, or leave it out")),
    }
}

/// Also accepts a fraction of zeros, as in `8.0`.
pub(crate) fn parse_whole<T: std::str::FromStr>(text: &str) -> Result<T, Invalid> {
    let digits = text
        .split_once('.')
        .filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'))
        .map_or(text, |(whole, _)| whole);
    digits.parse().map_err(|_| Invalid::expected("a whole number in range", text, "write digits alone"))
}

pub(crate) fn parse_percent(text: &str) -> Result<Decimal, Invalid> {
    parse_decimal(text.strip_suffix('%').unwrap_or(text).trim_end())
}
