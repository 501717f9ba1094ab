//! Charts, worked out in thousandths of their size.

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};

use super::{brief, number};
use crate::page::{grouped, local_time};

/// A bar is at least this long unless it is zero, so that it can be seen.
const BAR_LENGTH_MIN: i64 = 4;

/// What a bar stands for, which decides its colour.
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
    /// A step's figure has its sign, so that colour is not needed.
    pub figure: String,
    pub start: i64,
    pub length: i64,
    pub tone: Tone,
}

/// A waterfall chart: totals, and the steps from one to the next.
pub struct Bridge {
    pub title: String,
    pub bars: Vec<Bar>,
}

/// A bar chart of a period's GPU-hours, day by day.
pub struct Days {
    /// The figure at the top of the scale.
    pub top: String,
    /// The day of the month, and its reserved, allocated and active hours.
    pub days: Vec<(String, [i64; 3])>,
}

/// How many thousandths of `whole` `part` is.
pub fn thousandths(part: &Exact, whole: &Exact) -> i64 {
    if *whole == exact::zero() { 0 } else { exact::round(&(part / whole), 3) as i64 }
}

/// A label, a sign, a figure and a tone. The sign says which way the figure counts, and is 0 for a total.
type Step<'a> = (&'static str, i128, &'a str, Tone);

/// A bar in the unit of its figure, before it is scaled to the chart.
struct UnscaledBar {
    label: &'static str,
    figure: String,
    tone: Tone,
    low: Exact,
    high: Exact,
}

/// A total starts at zero, and any other step where the one before it ended. A step of zero is left out.
fn unscaled_bars(steps: &[Step], print: fn(&str) -> String) -> Vec<UnscaledBar> {
    let mut level = exact::zero();
    let mut bars = Vec::new();
    for &(label, sign, figure, tone) in steps {
        let is_total = sign == 0;
        let change = number(figure) * exact::whole(sign);
        if !is_total && change == exact::zero() {
            continue;
        }

        let rises = change > exact::zero();
        let text = if is_total {
            print(figure)
        } else {
            let symbol = if rises { '+' } else { '−' };
            format!("{symbol}{}", print(figure.trim_start_matches('-')))
        };
        // A negative figure turns its step around.
        let tone = match tone {
            Tone::Adds | Tone::Lowers if rises => Tone::Adds,
            Tone::Adds => Tone::Lowers,
            other => other,
        };

        let from = if is_total { exact::zero() } else { level.clone() };
        level = if is_total { number(figure) } else { level + change };
        let low = from.clone().min(level.clone());
        let high = from.max(level.clone());
        bars.push(UnscaledBar { label, figure: text, tone, low, high });
    }
    bars
}

impl Bridge {
    fn new(title: String, steps: &[Step], print: fn(&str) -> String) -> Self {
        let bars = unscaled_bars(steps, print);
        let lowest = bars.iter().map(|bar| bar.low.clone()).min().unwrap_or_else(exact::zero);
        let highest = bars.iter().map(|bar| bar.high.clone()).max().unwrap_or_else(exact::zero);
        let range = highest - &lowest;

        let scaled = |UnscaledBar { label, figure, tone, low, high }| {
            let length_min = if high > low { BAR_LENGTH_MIN } else { 0 };
            let length = thousandths(&(&high - &low), &range).max(length_min);
            let start = thousandths(&(low - &lowest), &range).min(1000 - length);
            Bar { label, figure, start, length, tone }
        };
        Self { title, bars: bars.into_iter().map(scaled).collect() }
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
        if number(&hours.reserved) == exact::zero() {
            return Self::new("From billed to active, in GPU-hours".to_owned(), &steps[3..], brief);
        }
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

    pub fn has_reservations(&self) -> bool {
        self.days.iter().any(|(_, [reserved, ..])| *reserved > 0)
    }

    /// Returns `None` if there are no hours to draw.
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
    /// Each line's name and its points. A point that is not known leaves a gap.
    pub lines: Vec<(String, Vec<Option<i64>>)>,
}

impl Trend {
    /// Returns `None` if there are fewer than two labels, or no point is known.
    pub(crate) fn new(
        title: &str,
        labels: Vec<String>,
        lines: Vec<(String, Vec<Option<Exact>>)>,
        is_ratio: bool,
    ) -> Option<Self> {
        if labels.len() < 2 {
            return None;
        }
        let most = lines.iter().flat_map(|(_, points)| points).flatten().max()?;
        let top = if is_ratio && *most <= exact::whole(1) { exact::whole(1) } else { round_top(most)? };
        let top_digits = exact::print(&top, 0);
        let top_text = if is_ratio { format!("{top_digits}00%") } else { grouped(&top_digits) };

        let height = |point: &Option<Exact>| point.as_ref().map(|value| thousandths(value, &top).max(0));
        let lines = lines
            .into_iter()
            .filter(|(_, points)| points.iter().any(Option::is_some))
            .map(|(name, points)| (name, points.iter().map(height).collect()))
            .collect();
        Some(Self { title: title.to_owned(), top: top_text, labels, lines })
    }
}

/// The top of a scale: the smallest round whole number that is at least `most`.
pub fn round_top(most: &Exact) -> Option<Exact> {
    let tops = (0..18).flat_map(|power| [1, 2, 3, 4, 5, 6, 8].map(|digit| digit * 10_i128.pow(power)));
    tops.map(exact::whole).find(|top| top >= most)
}
