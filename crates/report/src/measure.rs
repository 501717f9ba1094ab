//! Figures that may lack an input, and the one place where they are printed.

use gpuledger_api::v1::Measure;
use gpuledger_core::exact::{self, Exact, PRINTED_DECIMALS};
use gpuledger_core::{Currency, DAY, HOUR, Millis};
use num_traits::Zero;

/// The error names the input that is missing.
pub(crate) type Known<T = Exact> = Result<T, String>;

pub(crate) const YEAR: Millis = 365 * DAY;
pub(crate) const MONTH: Millis = YEAR / 12;
pub(crate) const HOURS: &str = "GPU-hours";

/// A number with its decimals.
#[derive(Debug, Clone)]
pub(crate) struct Part(Exact, u32);

pub(crate) fn plain(value: impl Into<Exact>) -> Known<Part> {
    Ok(Part(value.into(), PRINTED_DECIMALS))
}

/// For a divisor so small that the usual decimals would not give the quotient back.
pub(crate) fn fine(value: &Known) -> Known<Part> {
    Ok(Part(value.clone()?, 2 * PRINTED_DECIMALS))
}

pub(crate) fn known(value: &Known) -> Known<Part> {
    plain(value.clone()?)
}

/// It is rounded here, so that a quotient follows from its parts as they are printed.
pub(crate) fn cash(currency: &Known<Currency>, value: &Known) -> Known<Part> {
    let currency = currency.clone()?;
    Ok(Part(rounded(currency, &value.clone()?), currency.decimals()))
}

pub(crate) fn rounded(currency: Currency, value: &Exact) -> Exact {
    currency.exact(currency.round(value))
}

/// 0 of nothing.
pub(crate) fn share(part: &Exact, whole: &Exact) -> Exact {
    if whole.is_zero() { exact::zero() } else { part / whole }
}

pub(crate) fn lengths(length: Millis, unit: Millis) -> Exact {
    exact::fraction(length.into(), unit.into())
}

pub(crate) fn in_hours(length: Millis) -> Exact {
    lengths(length, HOUR)
}

fn print(Part(value, decimals): &Part) -> Option<String> {
    Some(exact::print(value, *decimals))
}

fn blank(unit: &str, definition: &str) -> Measure {
    Measure { unit: unit.to_owned(), definition: definition.to_owned(), ..Measure::default() }
}

pub(crate) fn figure(value: Known<Part>, unit: &str, definition: &str) -> Option<Measure> {
    Some(Measure {
        value: value.as_ref().ok().and_then(print),
        not_measured: value.err(),
        ..blank(unit, definition)
    })
}

pub(crate) fn quotient(
    above: Known<Part>,
    below: Known<Part>,
    unit: &str,
    definition: &str,
) -> Option<Measure> {
    let [numerator, denominator] = [&above, &below].map(|it| it.as_ref().ok().and_then(print));
    let value = above.and_then(|above| {
        below.map(|below| (!below.0.is_zero()).then(|| exact::print(&(above.0 / below.0), PRINTED_DECIMALS)))
    });
    Some(Measure {
        numerator,
        denominator,
        value: value.clone().ok().flatten(),
        not_measured: value.err(),
        ..blank(unit, definition)
    })
}

pub(crate) fn ratio(above: &Exact, below: &Exact, definition: &str) -> Option<Measure> {
    quotient(plain(above.clone()), plain(below.clone()), "ratio", definition)
}

#[derive(Clone, Copy)]
pub(crate) enum Bound {
    Lower,
    Upper,
}

pub(crate) trait Bounded {
    /// Marks a value as on that side of the truth, if `is_partial`.
    fn bound(self, bound: Bound, is_partial: bool) -> Self;
}

impl Bounded for Option<Measure> {
    fn bound(self, bound: Bound, is_partial: bool) -> Self {
        let word = match bound {
            Bound::Lower => "lower",
            Bound::Upper => "upper",
        };
        self.map(|it| Measure { bound: (is_partial && it.value.is_some()).then(|| word.to_owned()), ..it })
    }
}

/// The monthly payment that clears `principal` in `months`, at `rate` a month.
pub(crate) fn level_payment(principal: &Exact, rate: &Exact, months: u32) -> Exact {
    // To 18 decimals, since a fraction of 28 digits to the power of 600 takes seconds to reduce.
    let step = |grown: Exact, _| {
        (grown * (exact::whole(1) + rate) * exact::whole(10_i128.pow(18))).round()
            / exact::whole(10_i128.pow(18))
    };
    let grown = (0..months).fold(exact::whole(1), step);
    if grown == exact::whole(1) {
        principal / exact::whole(months.into())
    } else {
        principal * rate * &grown / (&grown - exact::whole(1))
    }
}
