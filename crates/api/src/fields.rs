//! Reads and writes single fields. Every error names its field.

use std::str::FromStr;

use gpuledger_core::{Instant, Invalid, Millis, SECOND, Span, exact};
use prost_types::{Duration, Timestamp};
use rust_decimal::Decimal;

const NANOS_PER_MILLI: i32 = 1_000_000;

pub type Checked<T> = Result<T, Invalid>;

pub fn missing(field: &str) -> Invalid {
    Invalid::new("the value is missing", "fill it in").at(field)
}

pub fn parsed<T: FromStr<Err = Invalid>>(field: &str, text: &str) -> Checked<T> {
    text.parse().map_err(|invalid: Invalid| invalid.at(field))
}

/// Empty text means none.
pub fn optional<T: FromStr<Err = Invalid>>(field: &str, text: &str) -> Checked<Option<T>> {
    if text.is_empty() { Ok(None) } else { parsed(field, text).map(Some) }
}

/// The reverse of [`optional`]: none is written as empty text.
pub fn text_of(value: Option<&impl ToString>) -> String {
    value.map(ToString::to_string).unwrap_or_default()
}

pub(crate) fn decimal(field: &str, text: &str) -> Checked<Decimal> {
    exact::parse_decimal(text).map_err(|invalid| invalid.at(field))
}

pub fn optional_decimal(field: &str, text: Option<String>) -> Checked<Option<Decimal>> {
    text.map(|text| decimal(field, &text)).transpose()
}

pub(crate) fn decimal_text(value: Option<Decimal>) -> Option<String> {
    value.map(|value| value.to_string())
}

pub(crate) fn count(field: &str, value: i32) -> Checked<u32> {
    u32::try_from(value).map_err(|_| Invalid::new(format!("{value} is negative"), "give 0 or more").at(field))
}

/// Converts each of `items`, naming the index of one that fails.
pub(crate) fn each<T, U>(field: &str, items: Vec<T>, convert: impl Fn(T) -> Checked<U>) -> Checked<Vec<U>> {
    let located =
        |(index, item): (usize, T)| convert(item).map_err(|invalid| invalid.at(&format!("{field}[{index}]")));
    items.into_iter().enumerate().map(located).collect()
}

/// A number from a newer API is refused, not taken for the default.
pub fn enumerated<T: TryFrom<i32>>(field: &str, number: i32) -> Checked<T> {
    T::try_from(number).map_err(|_| {
        Invalid::new(format!("{number} is not a value that this server knows"), "use a listed one").at(field)
    })
}

fn millis(seconds: i64, nanos: i32) -> Option<Millis> {
    if !(0..1000 * NANOS_PER_MILLI).contains(&nanos) {
        return None;
    }
    seconds.checked_mul(SECOND)?.checked_add((nanos / NANOS_PER_MILLI).into())
}

pub fn optional_instant(field: &str, stamp: Option<Timestamp>) -> Checked<Option<Instant>> {
    let Some(stamp) = stamp else { return Ok(None) };
    // A malformed timestamp is refused in the same words as one before 1970.
    let millis = millis(stamp.seconds, stamp.nanos).unwrap_or(-1);
    Instant::from_millis(millis).map(Some).map_err(|invalid| invalid.at(field))
}

pub fn instant(field: &str, stamp: Option<Timestamp>) -> Checked<Instant> {
    optional_instant(field, stamp)?.ok_or_else(|| missing(field))
}

pub fn span(start: Option<Timestamp>, end: Option<Timestamp>) -> Checked<Span> {
    Ok(Span::open_ended(instant("start_time", start)?, optional_instant("end_time", end)?))
}

/// Writes `instant` as a timestamp. The end of something that is still open has none.
pub fn stamp(instant: Instant) -> Option<Timestamp> {
    let millis = instant.bounded()?.millis();
    Some(Timestamp { seconds: millis / SECOND, nanos: (millis % SECOND) as i32 * NANOS_PER_MILLI })
}

/// Reads a duration in milliseconds. One that is absent reads as zero.
pub fn length(field: &str, duration: Option<Duration>) -> Checked<Millis> {
    let duration = duration.unwrap_or_default();
    millis(duration.seconds, duration.nanos)
        .ok_or_else(|| Invalid::new("the duration is out of range", "give a positive one").at(field))
}

pub(crate) fn optional_length(field: &str, duration: Option<Duration>) -> Checked<Option<Millis>> {
    duration.map(|duration| length(field, Some(duration))).transpose()
}

pub(crate) fn duration_of(length: Millis) -> Duration {
    Duration { seconds: length / SECOND, nanos: (length % SECOND) as i32 * NANOS_PER_MILLI }
}

/// The reverse of [`length`]: zero is written as no duration.
pub fn duration(length: Millis) -> Option<Duration> {
    (length != 0).then(|| duration_of(length))
}

/// Pairs a core enum with its message enum, in both directions. `unspecified` gives what the message's zero
/// reads as, or `None` if the field is required.
macro_rules! paired_enums {
    ($core:ty, $message:ty, unspecified => $default:expr, $($variant:ident),+) => {
        impl From<$core> for $message {
            fn from(value: $core) -> Self {
                match value {
                    $(<$core>::$variant => Self::$variant,)+
                }
            }
        }

        impl $message {
            pub fn read(field: &str, number: i32) -> $crate::fields::Checked<$core> {
                let default: Option<$core> = $default;
                match $crate::fields::enumerated::<Self>(field, number)? {
                    Self::Unspecified => default.ok_or_else(|| $crate::fields::missing(field)),
                    $(Self::$variant => Ok(<$core>::$variant),)+
                }
            }
        }
    };
}

pub(crate) use paired_enums;
