//! Figures, times and names as people read them.

use std::fmt::Display;

use gpuledger_api::fields::optional_instant;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::{Currency, DAY, HOUR, Instant, MINUTE, Millis, Period, Zone};
use gpuledger_render::plain;
use gpuledger_render::sheet::{counted, grouped, number};
use prost_types::Timestamp;

pub(crate) fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// Gives `message` a capital letter and a full stop.
pub(crate) fn sentence(message: &str) -> String {
    plain(&format!("{}.", capitalized(message.trim_end_matches('.'))))
}

/// Such as "June 2026". Text that is no month stays as it is.
pub(crate) fn month(period: impl Display) -> String {
    let text = period.to_string();
    let utc = Zone::default();
    let period = text.parse::<Period>().ok().filter(|period| period.to_string() == text);
    period.map_or(text, |period| utc.local(period.span(&utc).start).strftime("%B %Y").to_string())
}

pub(crate) fn instant_of(stamp: Option<Timestamp>) -> Option<Instant> {
    optional_instant("", stamp).ok().flatten()
}

/// `stamp` on the clocks of `zone`, in a `strftime` format. It is empty if there is none.
pub(crate) fn formatted(stamp: Option<Timestamp>, zone: &str, format: &str) -> String {
    let zone: Zone = zone.parse().unwrap_or_default();
    instant_of(stamp).map(|instant| zone.local(instant).strftime(format).to_string()).unwrap_or_default()
}

pub(crate) fn date(stamp: Option<Timestamp>, zone: &str) -> String {
    formatted(stamp, zone, "%-d %b %Y")
}

pub(crate) fn time(stamp: Option<Timestamp>, zone: &str) -> String {
    formatted(stamp, zone, "%-d %b %Y, %R")
}

/// A length of time in its largest whole unit, such as "3 days".
pub(crate) fn length(length: Millis) -> String {
    match length.abs() {
        long if long >= 2 * DAY => counted(long / DAY, "day"),
        long if long >= 2 * HOUR => counted(long / HOUR, "hour"),
        long if long >= MINUTE => counted(long / MINUTE, "minute"),
        _ => "under a minute".to_owned(),
    }
}

/// Such as "in 3 days" or "2 hours ago".
pub(crate) fn from_now(stamp: Option<Timestamp>) -> String {
    match instant_of(stamp).map(|instant| instant - gpuledger_api::clock::now()) {
        None => String::new(),
        Some(ahead) if ahead > 0 => format!("in {}", length(ahead)),
        Some(behind) => format!("{} ago", length(behind)),
    }
}

pub(crate) fn is_zero(figure: &str) -> bool {
    !figure.contains(|digit| ('1'..='9').contains(&digit))
}

pub(crate) fn count(count: impl ToString) -> String {
    grouped(&count.to_string())
}

/// GPU-hours with one decimal. Some time that would round to nothing still shows.
pub(crate) fn exact_hours(hours: &Exact) -> String {
    match exact::print(hours, 1) {
        printed if printed == "0.0" && *hours > exact::zero() => "<0.1".to_owned(),
        printed => figure(&printed),
    }
}

pub(crate) fn hours(printed: &str) -> String {
    exact_hours(&number(printed))
}

/// A printed decimal with its thousands set apart, and a true minus sign.
pub(crate) fn figure(printed: &str) -> String {
    grouped(printed).replace('-', "−")
}

/// A printed amount with its currency. It is empty if the amount is.
pub(crate) fn money(printed: &str, currency_code: &str) -> String {
    if printed.is_empty() { String::new() } else { format!("{}\u{a0}{currency_code}", figure(printed)) }
}

/// A price as it was typed, with at least the decimals of its currency.
pub(crate) fn price(typed: &str, currency_code: &str) -> String {
    let in_minor_units = printed(&number(typed), currency_code);
    money(if number(&in_minor_units) == number(typed) { &in_minor_units } else { typed }, currency_code)
}

/// A sum of printed amounts, printed as they were.
pub(crate) fn printed(amount: &Exact, currency_code: &str) -> String {
    exact::print(amount, currency_code.parse().map_or(2, Currency::decimals))
}

pub(crate) fn exact_money(amount: &Exact, currency_code: &str) -> String {
    money(&printed(amount, currency_code), currency_code)
}

/// A change, with its sign even if that is a plus.
pub(crate) fn signed(printed: &str) -> String {
    if number(printed) > exact::zero() { format!("+{}", figure(printed)) } else { figure(printed) }
}

/// `part` in whole percent of `whole`. It is empty if that is zero.
pub(crate) fn percent(part: &Exact, whole: &Exact) -> String {
    if *whole == exact::zero() {
        String::new()
    } else {
        format!("{}%", exact::print(&(part * exact::whole(100) / whole), 0))
    }
}

/// The customer's name or, if the contract has none, its id.
pub(crate) fn name_of<'a>(customer: &'a str, contract: &'a str) -> &'a str {
    if customer.is_empty() { contract } else { customer }
}

/// Changes each word of `text` by `change`, which is given it without the punctuation at its end.
pub(super) fn word_by_word(text: &str, change: impl Fn(&str) -> String) -> String {
    let changed = |word: &str| {
        let bare = word.trim_end_matches(['.', ',', ';', ':']);
        change(bare) + &word[bare.len()..]
    };
    Vec::from_iter(text.split(' ').map(changed)).join(" ")
}

/// How many decimals `word` has, if it is a figure that has any.
fn decimal_count(word: &str) -> Option<usize> {
    let (_, decimals) = word.split_once('.')?;
    exact::parse_decimal(&word.replace(',', "")).is_ok().then_some(decimals.len())
}

/// Drops the zeros at the end of each six-decimal figure, which keeps its value.
pub(crate) fn trimmed(text: &str) -> String {
    word_by_word(text, |word| match decimal_count(word) {
        Some(6) => word.trim_end_matches('0').trim_end_matches('.').to_owned(),
        _ => word.to_owned(),
    })
}

/// One of the API's sentences, with its hours rounded, its months named, and its advice on commands left out.
pub(crate) fn readable(text: &str) -> String {
    let text =
        text.split_once(", with `gpuledger ").map_or(text.to_owned(), |(advice, _)| format!("{advice}."));
    // These are the findings that a waiver's reason names most often.
    let text =
        text.replace("unpriced_use", "use with no price").replace("unknown_target", "unknown hardware");
    plain(&word_by_word(&text, |word| match decimal_count(word).filter(|_| !word.contains(',')) {
        Some(6) => hours(word),
        Some(2 | 3) => figure(word),
        _ => month(word),
    }))
}
