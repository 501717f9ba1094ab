//! Times and lengths as people and tools write them.

use std::str::FromStr;

use gpuledger_core::{Instant, Invalid, MINUTE, Millis, SECOND, Zone, exact, quote};
use jiff::SpanRelativeTo;
use jiff::civil::{Date, DateTime, Time};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// How to read a date such as 01/02/2026.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text {
            "day-first" => Ok(Self::DayFirst),
            "month-first" => Ok(Self::MonthFirst),
            _ => Err(Invalid::expected("an order", text, "use day-first or month-first")),
        }
    }
}

/// A time as it was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Written {
    Absolute(Instant),
    Local(DateTime),
    Date(Date),
}

impl Written {
    pub(crate) fn parse(text: &str, order: Option<DateOrder>) -> Result<Self, Invalid> {
        let malformed = || {
            Invalid::expected("a time", text, "write it as 2026-06-01T08:00:00Z, or 2026-06-01 for a date")
        };
        if text.is_empty() {
            return Err(Invalid::new("the time is missing", "fill it in"));
        }
        if let Some(millis) = epoch_millis(text) {
            return Instant::from_millis(millis).map(Self::Absolute);
        }
        if let Some(local) = spreadsheet_serial(text) {
            return Ok(if text.contains(['.', ',']) { Self::Local(local) } else { Self::Date(local.date()) });
        }

        let clock_start =
            text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (date, clock) = text.split_at(clock_start.unwrap_or(text.len()));
        let date = parse_date(date.trim_end_matches(['T', 't', '_']), order).ok_or_else(malformed)?;
        let date = date.map_err(|Ambiguous| {
            let problem = format!("{} may have the day or the month first", quote(text));
            Invalid::new(problem, "pass --date-order day-first or month-first, or write dates as 2026-06-01")
        })?;
        if clock.is_empty() {
            return Ok(Self::Date(date));
        }

        let (local, offset) = parse_clock(date, clock).ok_or_else(malformed)?;
        let Some(offset) = offset else { return Ok(Self::Local(local)) };
        let since_epoch = local.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_millis();
        Instant::from_millis(i64::try_from(since_epoch).unwrap_or(-1) - offset).map(Self::Absolute)
    }

    pub(crate) fn instant(self, zone: &Zone) -> Result<Instant, Invalid> {
        match self {
            Self::Absolute(instant) => Ok(instant),
            Self::Local(local) => zone.instant(local),
            Self::Date(date) => zone.instant(date.at(0, 0, 0, 0)),
        }
    }

    /// The earlier and later instants that a local time in a repeated hour may mean. For any other time, both
    /// are the same.
    pub(crate) fn instants(self, zone: &Zone) -> Result<[Instant; 2], Invalid> {
        let first = self.instant(zone)?;
        let second = if let Self::Local(local) = self { zone.later_instant(local)? } else { first };
        Ok([first, second])
    }
}

/// A time without an offset is in `zone`, and a bare date is that day's first instant.
pub fn parse_time(text: &str, zone: &Zone) -> Result<Instant, Invalid> {
    Written::parse(text.trim(), None)?.instant(zone)
}

/// Parses digits alone, with no sign.
fn number<T: FromStr>(digits: &str) -> Option<T> {
    if is_all_digits(digits) { digits.parse().ok() } else { None }
}

fn is_all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The first three digits after the decimal mark.
fn fraction_millis(digits: &str) -> Option<i64> {
    if !is_all_digits(digits) {
        return None;
    }
    let padded = digits.bytes().chain([b'0'; 3]).take(3);
    Some(padded.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
}

/// Reads a Unix time in seconds, milliseconds, microseconds or nanoseconds. From 2001 to 2286, the number of
/// digits tells which.
fn epoch_millis(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    match whole.len() {
        10 => Some(number::<i64>(whole)? * SECOND + fraction_millis(fraction)?),
        13 | 16 | 19 if is_all_digits(fraction) && is_all_digits(whole) => number(whole.get(..13)?),
        _ => None,
    }
}

/// A date that may have either the day or the month first.
struct Ambiguous;

/// Days as a spreadsheet counts them, from 2009 to 2064, to the nearest second.
fn spreadsheet_serial(text: &str) -> Option<DateTime> {
    let days = exact::parse_decimal(&text.replace(',', ".")).ok()?;
    let seconds = exact::from_decimal(days) * exact::whole(86_400);
    if !(40_000.into()..60_000.into()).contains(&days) {
        return None;
    }
    let length = jiff::SignedDuration::from_secs(exact::round(&seconds, 0) as i64);
    DateTime::constant(1899, 12, 30, 0, 0, 0, 0).checked_add(length).ok()
}

/// The index of the name that `word` is or abbreviates, with at least three letters.
fn position_in(names: &[&str], word: &str) -> Option<usize> {
    names.iter().position(|name| {
        word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    })
}

/// `None` if `text` is not a date.
fn parse_date(text: &str, order: Option<DateOrder>) -> Option<Result<Date, Ambiguous>> {
    let mut words = text.split(['-', '/', '.', ',', ' ']).filter(|word| !word.is_empty()).peekable();
    words.next_if(|word| position_in(&WEEKDAYS, word).is_some());
    let named = |word: &str| position_in(&MONTHS, word).map(|index| index as i8 + 1);
    let (year, month, day) = match [words.next()?, words.next().unwrap_or(""), words.next().unwrap_or("")] {
        _ if words.next().is_some() => return None,
        [compact, "", ""] if compact.len() == 8 => {
            (compact.get(..4)?, number(compact.get(4..6)?)?, number(compact.get(6..)?)?)
        }
        [year, month, day] if year.len() == 4 && named(year).is_none() => {
            (year, named(month).or(number(month))?, number(day)?)
        }
        [_, _, year] if year.len() != 4 => return None,
        [month, day, year] if named(month).is_some() => (year, named(month)?, number(day)?),
        [day, month, year] if named(month).is_some() => (year, named(month)?, number(day)?),
        [first, second, year] => {
            let first: i8 = number(first)?;
            let second: i8 = number(second)?;
            match order {
                Some(DateOrder::MonthFirst) => (year, first, second),
                Some(DateOrder::DayFirst) => (year, second, first),
                // Nobody writes the month first between dots.
                None if first > 12 || first == second || text.contains('.') => (year, second, first),
                None if second > 12 => (year, first, second),
                None => return Some(Err(Ambiguous)),
            }
        }
    };
    Date::new(number(year)?, month, day).ok().map(Ok)
}

/// The local time, and its offset from UTC if one is written.
fn parse_clock(date: Date, text: &str) -> Option<(DateTime, Option<Millis>)> {
    let digits_end =
        text.find(|c: char| !c.is_ascii_digit() && !matches!(c, ':' | '.' | ',')).unwrap_or(text.len());
    let (digits, suffix) = text.split_at(digits_end);
    let (whole, fraction) = digits.split_once(['.', ',']).unwrap_or((digits, ""));
    let mut parts = whole.split(':');
    let mut hour: i8 = number(parts.next()?)?;
    let minute: i8 = number(parts.next()?)?;
    let second: i8 = match parts.next() {
        Some(second) => number(second)?,
        None if fraction.is_empty() => 0,
        None => return None,
    };

    let mut suffix = suffix.trim();
    for (word, shift) in [("am", 0), ("pm", 12)] {
        if suffix.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(word)) {
            if !(1..=12).contains(&hour) {
                return None;
            }
            hour = hour % 12 + shift;
            suffix = suffix[2..].trim();
        }
    }

    let local = match (hour, minute, second, fraction_millis(fraction)?) {
        _ if parts.next().is_some() => return None,
        (24, 0, 0, 0) => date.tomorrow().ok()?.at(0, 0, 0, 0),
        // A leap second is the last of its minute.
        (_, _, ..=60, millis) => {
            date.to_datetime(Time::new(hour, minute, second.min(59), millis as i32 * 1_000_000).ok()?)
        }
        _ => return None,
    };
    Some((local, if suffix.is_empty() { None } else { Some(parse_offset(suffix)?) }))
}

/// Reads an offset from UTC. Abbreviations such as CST are not read, since each means several zones.
fn parse_offset(text: &str) -> Option<Millis> {
    if text.eq_ignore_ascii_case("z") {
        return Some(0);
    }
    let text = text.to_ascii_uppercase();
    let signed = text.trim_start_matches("UTC").trim_start_matches("GMT").trim_end_matches(" UTC");
    if signed.is_empty() {
        return Some(0);
    }

    let (sign, digits) = match signed.strip_prefix('+') {
        Some(digits) => (1, digits),
        None => (-1, signed.strip_prefix('-')?),
    };
    let (hours, minutes) = digits
        .split_once(':')
        .or(digits.split_at_checked(2).filter(|_| digits.len() == 4))
        .unwrap_or((digits, "0"));
    match (number::<i64>(hours)?, number::<i64>(minutes)?) {
        (hours @ ..=18, minutes @ ..=59) => Some(sign * (hours * 60 + minutes) * MINUTE),
        _ => None,
    }
}

/// A length such as `90s`, `15m`, `1h30m` or `7d`.
pub fn parse_duration(text: &str) -> Result<Millis, Invalid> {
    if text == "0" {
        return Ok(0);
    }
    text.parse::<jiff::Span>()
        .ok()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Millis::try_from(duration.as_millis()).ok())
        .filter(|length| (0..Instant::NEVER.millis()).contains(length))
        .ok_or_else(|| {
            Invalid::expected("a length of time", text, "write it with a unit, as 90s, 15m, 1h30m or 7d")
        })
}
