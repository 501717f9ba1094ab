//! Figures that may lack an input, and the one place where they are printed.

use gpuledger_api::v1::Measure;
use gpuledger_core::exact::{self, Exact, PRINTED_DECIMALS};
use gpuledger_core::{Currency, DAY, HOUR, Millis};
use num_traits::Zero;

/// A value that may not be known. The error names the input that is missing.
pub(crate) type Known<T = Exact> = Result<T, String>;

pub(crate) const YEAR: Millis = 365 * DAY;
pub(crate) const MONTH: Millis = YEAR / 12;
/// The unit of figures that are hours.
pub(crate) const HOURS: &str = "GPU-hours";

/// A figure, a numerator or a denominator, with the number of decimals to print it with.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    value: Exact,
    decimals: u32,
}

/// A number that is always known, with the usual decimals.
pub(crate) fn plain(value: impl Into<Exact>) -> Known<Part> {
    Ok(Part { value: value.into(), decimals: PRINTED_DECIMALS })
}

/// A number with twice the decimals, for a divisor so small that the usual ones would not give the quotient
/// back.
pub(crate) fn fine(value: &Known) -> Known<Part> {
    Ok(Part { value: value.clone()?, decimals: 2 * PRINTED_DECIMALS })
}

/// A number that may not be known, with the usual decimals.
pub(crate) fn known(value: &Known) -> Known<Part> {
    plain(value.clone()?)
}

/// A sum of money. It is rounded here, so that a quotient follows from its parts as they are printed.
pub(crate) fn cash(currency: &Known<Currency>, value: &Known) -> Known<Part> {
    let currency = currency.clone()?;
    Ok(Part { value: rounded(currency, &value.clone()?), decimals: currency.decimals() })
}

pub(crate) fn rounded(currency: Currency, value: &Exact) -> Exact {
    currency.exact(currency.round(value))
}

/// `part` ÷ `whole`, or 0 if the whole is 0.
pub(crate) fn share(part: &Exact, whole: &Exact) -> Exact {
    if whole.is_zero() { exact::zero() } else { part / whole }
}

/// How many times `unit` goes into `length`.
pub(crate) fn lengths(length: Millis, unit: Millis) -> Exact {
    exact::fraction(length.into(), unit.into())
}

pub(crate) fn in_hours(length: Millis) -> Exact {
    lengths(length, HOUR)
}

/// `None` if the number is not known.
fn print(part: &Known<Part>) -> Option<String> {
    part.as_ref().ok().map(|part| exact::print(&part.value, part.decimals))
}

fn blank(unit: &str, definition: &str) -> Measure {
    Measure { unit: unit.to_owned(), definition: definition.to_owned(), ..Measure::default() }
}

/// A figure of the report. It is always `Some`, since the fields that it fills are optional.
pub(crate) fn figure(value: Known<Part>, unit: &str, definition: &str) -> Option<Measure> {
    Some(Measure { value: print(&value), not_measured: value.err(), ..blank(unit, definition) })
}

/// A figure with its numerator and denominator. It has no value if the denominator is 0.
pub(crate) fn quotient(
    above: Known<Part>,
    below: Known<Part>,
    unit: &str,
    definition: &str,
) -> Option<Measure> {
    let mut measure =
        Measure { numerator: print(&above), denominator: print(&below), ..blank(unit, definition) };
    match (above, below) {
        (Err(missing), _) | (_, Err(missing)) => measure.not_measured = Some(missing),
        (Ok(_), Ok(below)) if below.value.is_zero() => {}
        (Ok(above), Ok(below)) => {
            measure.value = Some(exact::print(&(above.value / below.value), PRINTED_DECIMALS))
        }
    }
    Some(measure)
}

pub(crate) fn ratio(above: &Exact, below: &Exact, definition: &str) -> Option<Measure> {
    quotient(plain(above.clone()), plain(below.clone()), "ratio", definition)
}

/// Whether a figure with gaps in its inputs is the least or the most that the truth can be.
#[derive(Clone, Copy)]
pub(crate) enum Bound {
    Lower,
    Upper,
}

pub(crate) trait Bounded {
    /// Marks a value as a lower or an upper bound, if `is_partial`.
    fn bound(self, bound: Bound, is_partial: bool) -> Self;
}

impl Bounded for Option<Measure> {
    fn bound(self, bound: Bound, is_partial: bool) -> Self {
        let word = match bound {
            Bound::Lower => "lower",
            Bound::Upper => "upper",
        };
        let mut measure = self?;
        let is_bound = is_partial && measure.value.is_some();
        measure.bound = is_bound.then(|| word.to_owned());
        Some(measure)
    }
}

/// The monthly payment that clears `principal` in `months`, at `rate` a month.
pub(crate) fn level_payment(principal: &Exact, rate: &Exact, months: u32) -> Exact {
    // Each month is rounded to 18 decimals, since a fraction of 28 digits to the power of 600 takes
    // seconds to reduce.
    let scale = exact::whole(10_i128.pow(18));
    let mut grown = exact::whole(1);
    for _ in 0..months {
        grown = (grown * (exact::whole(1) + rate) * &scale).round() / &scale;
    }

    if grown == exact::whole(1) {
        principal / exact::whole(months.into())
    } else {
        principal * rate * &grown / (&grown - exact::whole(1))
    }
}
