//! An audit's thresholds, and their defaults.

use gpuledger_api::v1;
use gpuledger_core::reconcile::audit::{Thresholds, Tolerance};
use gpuledger_core::{Invalid, exact};
use rust_decimal::Decimal;

/// Reads the thresholds, and writes the default of each that was left out into `given`.
pub(crate) fn read_thresholds(given: &mut v1::Thresholds) -> Result<(Thresholds, Tolerance), Invalid> {
    let read = |field: &str, text: &mut Option<String>, default: &str| -> Result<Decimal, Invalid> {
        let text = text.get_or_insert_with(|| default.to_owned());
        let value = exact::parse_decimal(text).map_err(|invalid| invalid.at(field))?;
        if value < Decimal::ZERO {
            return Err(Invalid::new("it is negative", "give 0 to see everything").at(field));
        }
        Ok(value)
    };
    let thresholds = Thresholds {
        min_hours: read("min_hours", &mut given.min_hours, "0.1")?,
        unallocated_percent: read("unallocated_percent", &mut given.unallocated_percent, "1")?,
        idle_percent: read("idle_percent", &mut given.idle_percent, "30")?,
        unobserved_percent: read("unobserved_percent", &mut given.unobserved_percent, "1")?,
        active_percent: read("active_percent", &mut given.active_percent, "5")?,
        concession_percent: read("concession_percent", &mut given.concession_percent, "10")?,
        grant_amount: read("grant_amount", &mut given.grant_amount, "5000")?,
        skew_seconds: read("skew_seconds", &mut given.skew_seconds, "5")?,
    };
    let tolerance = Tolerance {
        hours: read("invoice_hours", &mut given.invoice_hours, "0.01")?,
        amount: read("invoice_amount", &mut given.invoice_amount, "0.01")?,
    };
    Ok((thresholds, tolerance))
}
