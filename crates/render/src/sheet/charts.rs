//! Charts, worked out in thousandths of their size.

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};

use super::{brief, number};
use crate::page::{grouped, local_time};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Total,
    Adds,
    Lowers,
    Active,
    Idle,
    Down,
    Unknown,
}

pub struct Bar {
    pub label: &'static str,
    /// With its sign, so that colour is not needed.
    pub figure: String,
    pub start: i64,
    pub length: i64,
    pub tone: Tone,
}

/// Totals, and the steps from one to the next.
pub struct Bridge {
    pub title: String,
    pub bars: Vec<Bar>,
}

pub struct Days {
    /// The figure at the top of the scale.
    pub top: String,
    /// The day of the month, and its reserved, allocated and active hours.
    pub days: Vec<(String, [i64; 3])>,
}

fn thousandths(part: &Exact, whole: &Exact) -> i64 {
    if *whole == exact::zero() { 0 } else { exact::round(&(part / whole), 3) as i64 }
}

/// A step's sign says which way its figure counts. A total has 0.
type Step<'a> = (&'static str, i128, &'a str, Tone);

impl Bridge {
    fn new(title: String, steps: &[Step], print: fn(&str) -> String) -> Self {
        let (mut level, mut spans) = (exact::zero(), Vec::new());
        for &(label, sign, figure, tone) in steps {
            let change = number(figure) * exact::whole(sign);
            let (from, text) = match sign {
                0 => (exact::zero(), print(figure)),
                _ if change == exact::zero() => continue,
                _ => (
                    level.clone(),
                    format!(
                        "{}{}",
                        if change > exact::zero() { '+' } else { '−' },
                        print(figure.trim_start_matches('-'))
                    ),
                ),
            };
            let tone = match tone {
                Tone::Adds | Tone::Lowers if change > exact::zero() => Tone::Adds,
                Tone::Adds => Tone::Lowers,
                other => other,
            };
            level = if sign == 0 { number(figure) } else { level + change };
            spans.push((label, text, tone, from.clone().min(level.clone()), from.max(level.clone())));
        }
        let low = spans.iter().map(|it| it.3.clone()).min().unwrap_or_else(exact::zero);
        let range = spans.iter().map(|it| it.4.clone()).max().unwrap_or_else(exact::zero) - &low;
        let bar = |(label, figure, tone, from, to): (_, _, _, Exact, Exact)| {
            // Whatever is not zero can be seen.
            let length = thousandths(&(&to - &from), &range).max(if to > from { 4 } else { 0 });
            Bar { label, figure, start: thousandths(&(from - &low), &range).min(1000 - length), length, tone }
        };
        Self { title, bars: spans.into_iter().map(bar).collect() }
    }

    pub(super) fn of_hours(hours: &v1::Hours) -> Self {
        let steps: [Step; 10] = [
            ("Reserved", 0, &hours.reserved, Tone::Total),
            ("Overage and on demand", 1, &hours.overage, Tone::Adds),
            ("Rounded up", 1, &hours.rounding, Tone::Adds),
            ("Billable", 0, &hours.billable, Tone::Total),
            ("Rounded up", -1, &hours.rounding, Tone::Unknown),
            ("Reserved, not allocated", -1, &hours.reserved_unused, Tone::Idle),
            ("Down", -1, &hours.down, Tone::Down),
            ("Not observed", -1, &hours.unobserved, Tone::Unknown),
            ("Idle", -1, &hours.idle, Tone::Idle),
            ("Active", 0, &hours.active, Tone::Active),
        ];
        Self::new("From reserved to active, in GPU-hours".to_owned(), &steps, brief)
    }

    pub(super) fn of_money(money: &v1::Money, currency_code: &str) -> Self {
        let steps: [Step; 12] = [
            ("At list prices", 0, &money.list, Tone::Total),
            ("Discount", -1, &money.discount, Tone::Lowers),
            ("Gross", 0, &money.gross, Tone::Total),
            ("Downtime credits", -1, &money.downtime_credits, Tone::Lowers),
            ("Concessions", -1, &money.concessions, Tone::Lowers),
            ("Free credits", -1, &money.free_credits, Tone::Lowers),
            ("Shortfall", 1, &money.shortfall, Tone::Adds),
            ("One-off charges", 1, &money.one_off, Tone::Adds),
            ("Net", 0, &money.net, Tone::Total),
            ("Prepaid", -1, &money.prepaid, Tone::Lowers),
            ("Corrections", 1, &money.corrections, Tone::Adds),
            ("Due", 0, &money.due, Tone::Active),
        ];
        Self::new(format!("From list price to due, in {currency_code}"), &steps, grouped)
    }
}

impl Days {
    pub const TITLE: &str = "GPU-hours by day";

    pub(super) fn new(days: &[v1::Usage], zone: &str) -> Option<Self> {
        let figures = |day: &v1::Usage| [day.reserved(), &day.allocated, &day.active].map(number);
        let most = days.iter().flat_map(figures).max().filter(|most| *most > exact::zero())?;
        let top = round_top(&most)?;
        let day = |day: &v1::Usage| {
            let date = local_time(day.start_time, zone);
            let label = date.get(8..10).unwrap_or_default().trim_start_matches('0').to_owned();
            (label, figures(day).map(|hours| thousandths(&hours, &top)))
        };
        Some(Self { top: grouped(&exact::print(&top, 0)), days: days.iter().map(day).collect() })
    }
}

/// Lines over time.
pub struct Trend {
    pub title: String,
    /// The figure at the top of the scale, which begins at 0.
    pub top: String,
    pub labels: Vec<String>,
    /// Each with a name. A point that is not known leaves a gap.
    pub lines: Vec<(String, Vec<Option<i64>>)>,
}

impl Trend {
    pub(crate) fn new(
        title: &str,
        labels: Vec<String>,
        lines: Vec<(String, Vec<Option<Exact>>)>,
        is_ratio: bool,
    ) -> Option<Self> {
        let most = lines.iter().flat_map(|line| &line.1).flatten().max().filter(|_| labels.len() > 1)?;
        let (top, text) = if is_ratio && *most <= exact::whole(1) {
            (exact::whole(1), "100%".to_owned())
        } else {
            let top = round_top(most)?;
            (
                top.clone(),
                if is_ratio {
                    format!("{}00%", exact::print(&top, 0))
                } else {
                    grouped(&exact::print(&top, 0))
                },
            )
        };
        let scaled = |(name, points): (String, Vec<Option<Exact>>)| {
            (name, points.iter().map(|it| Some(thousandths(it.as_ref()?, &top).max(0))).collect())
        };
        Some(Self {
            title: title.to_owned(),
            top: text,
            labels,
            lines: lines.into_iter().filter(|it| it.1.iter().any(Option::is_some)).map(scaled).collect(),
        })
    }
}

fn round_top(most: &Exact) -> Option<Exact> {
    let tops = (0..18).flat_map(|power| [1, 2, 3, 4, 5, 6, 8].map(|digit| digit * 10_i128.pow(power)));
    tops.map(exact::whole).find(|top| top >= most)
}
