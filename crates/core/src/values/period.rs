//! Time zones, billing months, and the clock hours and days of a zone.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::civil::{Date, DateTime, Weekday};
use jiff::tz::TimeZone;

use super::invalid::Invalid;
use super::spans::cut;
use super::time::{HOUR, Instant, Millis, SECOND, Span};

/// An IANA time zone.
#[derive(Debug, Clone)]
pub struct Zone {
    name: Arc<str>,
    rules: TimeZone,
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Zone {}

impl Default for Zone {
    fn default() -> Self {
        Self { name: "UTC".into(), rules: TimeZone::UTC }
    }
}

impl FromStr for Zone {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        if let Ok(rules) = TimeZone::get(name)
            && let Some(iana_name) = rules.iana_name()
        {
            return Ok(Self { name: iana_name.into(), rules: rules.clone() });
        }
        Err(Invalid::expected("a time zone", name, "use an IANA name, such as UTC or America/New_York"))
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Zone {
    /// A local time that occurs twice means the first; a skipped one moves forward by the gap.
    pub fn instant(&self, local: DateTime) -> Result<Instant, Invalid> {
        let stamp = self.rules.to_ambiguous_timestamp(local).compatible();
        Instant::from_millis(stamp.map_err(|_| Instant::out_of_range())?.as_millisecond())
    }

    /// The second occurrence of a local time that occurs twice; otherwise as [`Self::instant`].
    pub fn later_instant(&self, local: DateTime) -> Result<Instant, Invalid> {
        let stamp = self.rules.to_ambiguous_timestamp(local).later();
        Instant::from_millis(stamp.map_err(|_| Instant::out_of_range())?.as_millisecond())
    }

    pub fn local(&self, instant: Instant) -> DateTime {
        self.rules.to_datetime(instant.to_jiff())
    }

    /// `instant` as a clock in this zone shows it, such as `2026-06-01 00:00`. Seconds show only if it has any.
    pub fn describe(&self, instant: Instant) -> String {
        let local = self.local(instant);
        let has_seconds = local.second() != 0 || local.subsec_nanosecond() != 0;
        local.strftime(if has_seconds { "%Y-%m-%d %H:%M:%S%.f" } else { "%Y-%m-%d %H:%M" }).to_string()
    }

    /// The first instant of `date`, or the nearer end of the range of instants if `date` is outside it.
    fn start_of(&self, date: Date) -> Instant {
        let beyond = if date.year() <= 1970 { Instant::EPOCH } else { Instant::NEVER };
        self.instant(date.at(0, 0, 0, 0)).unwrap_or(beyond)
    }

    /// The end of the clock hour that holds `instant`. A change of offset ends an hour too, so a
    /// repeated hour is two.
    pub fn end_of_hour(&self, instant: Instant) -> Instant {
        let stamp = instant.to_jiff();
        let offset = Millis::from(self.rules.to_offset(stamp).seconds()) * SECOND;
        let end = instant + (HOUR - (instant.millis() + offset).rem_euclid(HOUR));

        let offset_change = self.rules.following(stamp).next();
        offset_change.map_or(end, |change| end.min(Instant::EPOCH + change.timestamp().as_millisecond()))
    }

    /// Cuts `span` into weeks that begin on Monday.
    pub fn weeks(&self, span: Span) -> Vec<Span> {
        let days = std::iter::successors(Some(span.start), |day| Some(self.end_of_day(*day)))
            .take_while(|day| *day < span.end);
        cut(span, days.filter(|day| self.local(*day).weekday() == Weekday::Monday))
    }

    /// Whether `instant` is between 8:00 and 18:00 on a weekday, which is 50 hours of a week's 168.
    pub(crate) fn is_working_time(&self, instant: Instant) -> bool {
        let local = self.local(instant);
        (8..18).contains(&local.hour()) && !matches!(local.weekday(), Weekday::Saturday | Weekday::Sunday)
    }

    /// The end of the calendar day that holds `instant`.
    pub fn end_of_day(&self, instant: Instant) -> Instant {
        let end = self.local(instant).date().tomorrow().map_or(Instant::NEVER, |date| self.start_of(date));
        // Where clocks go back across midnight, tomorrow may already have begun once.
        if end > instant { end } else { self.end_of_hour(instant) }
    }
}

/// A billing month, such as `2026-06`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period {
    /// Months since January of the year 0.
    months: i32,
}

impl Period {
    /// The last month that a request may ask about. Facts may name later ones.
    pub const LAST_ASKED: Self = Self { months: 2199 * 12 + 11 };

    /// The calendar month that holds `instant`.
    pub fn containing(instant: Instant, zone: &Zone) -> Self {
        let local = zone.local(instant);
        let period = Self { months: i32::from(local.year()) * 12 + i32::from(local.month()) - 1 };
        // Where clocks go back across midnight, the next month may already have begun once.
        if instant >= period.span(zone).end && instant < Instant::NEVER { period.next() } else { period }
    }

    #[must_use]
    pub fn next(self) -> Self {
        Self { months: self.months + 1 }
    }

    #[must_use]
    pub fn previous(self) -> Self {
        Self { months: self.months - 1 }
    }

    #[must_use]
    pub fn plus(self, months: u16) -> Self {
        Self { months: self.months + i32::from(months) }
    }

    /// The periods from this one to `last`, both included.
    pub fn through(self, last: Self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.months..=last.months).map(|months| Self { months })
    }

    /// How many periods [`Self::through`] gives.
    pub(crate) fn count_through(self, last: Self) -> u32 {
        (last.months - self.months + 1).max(0).cast_unsigned()
    }

    /// The calendar month in `zone`.
    pub fn span(self, zone: &Zone) -> Span {
        Span::new(self.start_on(1, zone), self.next().start_on(1, zone))
    }

    /// The first instant of `day`, or of the month's last day if it is shorter.
    pub(crate) fn start_on(self, day: i8, zone: &Zone) -> Instant {
        let year = (self.months / 12) as i16;
        let month = (self.months % 12 + 1) as i8;
        let first = Date::new(year, month, 1);
        let date = first.and_then(|first| first.with().day(day.min(first.days_in_month())).build());
        date.map_or(Instant::NEVER, |date| zone.start_of(date))
    }
}

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = |digits: &str| {
            if digits.bytes().all(|byte| byte.is_ascii_digit()) { digits.parse().ok() } else { None }
        };
        let parts: Option<(i32, i32)> =
            text.split_once('-').and_then(|(year, month)| Some((number(year)?, number(month)?)));
        match parts {
            Some((year @ 1970..=8999, month @ 1..=12)) => Ok(Self { months: year * 12 + month - 1 }),
            _ => Err(Invalid::expected("a month", text, "write it as 2026-06")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}-{:02}", self.months / 12, self.months % 12 + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours_of(period: &str, zone: &str) -> Vec<Millis> {
        let zone: Zone = zone.parse().unwrap();
        let month = period.parse::<Period>().unwrap().span(&zone);
        let edges: Vec<Instant> =
            std::iter::successors(Some(month.start), |at| (*at < month.end).then(|| zone.end_of_hour(*at)))
                .collect();
        edges.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    #[test]
    fn a_repeated_hour_is_two_and_a_skipped_one_none() {
        assert_eq!(hours_of("2026-03", "America/New_York"), vec![HOUR; 743]);
        assert_eq!(hours_of("2026-11", "America/New_York"), vec![HOUR; 721]);
        assert_eq!(hours_of("2026-06", "Asia/Kathmandu"), vec![HOUR; 720]);
    }

    #[test]
    fn a_half_hour_change_makes_one_short_hour() {
        let short: Vec<Millis> =
            hours_of("2026-04", "Australia/Lord_Howe").into_iter().filter(|length| *length != HOUR).collect();
        assert_eq!(short, [HOUR / 2]);
    }

    #[test]
    fn the_first_instant_of_a_month_belongs_to_it() {
        let zone: Zone = "america/new_york".parse().unwrap();
        let april = Instant::from_millis(1_680_321_600_000).unwrap();
        assert_eq!(zone.to_string(), "America/New_York");
        assert_eq!(Period::containing(april, &zone).to_string(), "2023-04");
        assert_eq!(Period::containing(april + -1, &zone).to_string(), "2023-03");
    }

    #[test]
    fn only_real_months_parse() {
        for text in ["2026-13", "2026-00", "26-06", "2026", "2026-06-01", "+2026-06", "9999-12", ""] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }
}
