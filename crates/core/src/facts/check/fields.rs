//! Checks of single fields, and the limits that several kinds of fact share.
//!
//! Each check takes the field's name as the user writes it, for the error message.

use std::collections::HashSet;
use std::hash::Hash;

use rust_decimal::Decimal;

use crate::facts::contract::Contract;
use crate::values::{Currency, DAY, Instant, Invalid, Millis, Span, has_control, quote};

pub(super) const GPU_COUNT_MAX: u32 = 10_000_000;
pub(super) const RATE_MAX: i64 = 1_000_000_000_000;
pub(super) const AMOUNT_MAX: i64 = 1_000_000_000_000_000_000;
const TEXT_BYTES_MAX: usize = 4000;
const LIST_LENGTH_MAX: usize = 1000;
const LENGTH_DAYS_MAX: i64 = 3660;

pub(super) type Checked = Result<(), Invalid>;

pub(super) fn refuse(field: &str, problem: &str, remedy: &str) -> Checked {
    Err(Invalid::new(problem, remedy).at(field))
}

pub(super) fn check_text(field: &str, value: &str) -> Checked {
    if value.len() > TEXT_BYTES_MAX {
        return refuse(field, &format!("the text is longer than {TEXT_BYTES_MAX} bytes"), "shorten it");
    }
    Ok(())
}

pub(crate) fn check_account(account: &str) -> Checked {
    if has_control(account) {
        return refuse("account", &format!("{} holds a control character", quote(account)), "remove it");
    }
    Ok(())
}

/// Checks that `value` is from 0 to `max`.
pub(super) fn check_up_to(field: &str, value: Decimal, max: i64) -> Checked {
    if value < Decimal::ZERO || value > Decimal::from(max) {
        return refuse(field, &format!("{value} is out of range"), &format!("give a number from 0 to {max}"));
    }
    Ok(())
}

pub(super) fn check_gpu_count(gpu_count: u32) -> Checked {
    check_up_to("gpus", gpu_count.into(), GPU_COUNT_MAX.into())
}

pub(super) fn check_optional_amount(field: &str, amount: Option<Decimal>) -> Checked {
    check_up_to(field, amount.unwrap_or_default(), AMOUNT_MAX)
}

/// Checks that `part`, if it is given, is an amount no greater than `whole`.
pub(super) fn check_part(field: &str, part: Option<Decimal>, whole: Decimal) -> Checked {
    check_optional_amount(field, part)?;
    match part {
        Some(part) if part > whole => {
            refuse(field, &format!("{part} is more than the whole {whole}"), "correct one of the two")
        }
        _ => Ok(()),
    }
}

/// Checks that each of `amounts` is a whole number of the smallest unit of `currency`.
pub(super) fn check_minor_units(
    field: &str,
    amounts: impl IntoIterator<Item = Decimal>,
    currency: Currency,
) -> Checked {
    for amount in amounts {
        currency.check_whole(amount).map_err(|invalid| invalid.at(field))?;
    }
    Ok(())
}

pub(super) fn check_duration(field: &str, value: Millis) -> Checked {
    if !(0..=LENGTH_DAYS_MAX * DAY).contains(&value) {
        return refuse(field, "the length is out of range", &format!("give 0 to {LENGTH_DAYS_MAX} days"));
    }
    Ok(())
}

/// Checks that `end` is not before `start`, where both are given.
pub(super) fn check_dates(start: Option<Instant>, end: Option<Instant>) -> Checked {
    Span::open_ended(start.unwrap_or_default(), end).check_order()
}

/// Checks that a balance has an `opening` only if it starts before the contract's `billing_start`.
pub(super) fn check_opening_allowed(
    opening: Option<Decimal>,
    start: Option<Instant>,
    contract: &Contract,
) -> Checked {
    if opening.is_some() && !contract.predates_billing(start) {
        let problem = "only what begins before the contract's billing_start has an opening balance";
        return refuse("opening", problem, "remove it, or give the contract a later billing_start");
    }
    Ok(())
}

/// Checks the length of a list, and each of its items.
pub(super) fn check_list<T>(field: &str, items: &[T], check_item: impl Fn(&T) -> Checked) -> Checked {
    check_keyed_list(field, items, "", |_| None::<()>, check_item)
}

/// Like [`check_list`], and also checks that no two items share a key. The message calls it `key_name`.
pub(super) fn check_keyed_list<'a, T, K: Eq + Hash>(
    field: &str,
    items: &'a [T],
    key_name: &str,
    key_of: impl Fn(&'a T) -> Option<K>,
    check_item: impl Fn(&T) -> Checked,
) -> Checked {
    if items.len() > LIST_LENGTH_MAX {
        return refuse(field, &format!("there are more than {LIST_LENGTH_MAX} entries"), "give fewer");
    }
    let mut seen = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        let at_item = |invalid: Invalid| invalid.at(&format!("{field}[{index}]"));
        check_item(item).map_err(at_item)?;

        if let Some(key) = key_of(item)
            && !seen.insert(key)
        {
            let problem = format!("an earlier entry has the same {key_name}");
            return Err(at_item(Invalid::new(problem, "keep one of them")));
        }
    }
    Ok(())
}
