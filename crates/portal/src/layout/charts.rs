//! Charts. Each has its figures beside it or under it, so that none must be read off a scale.

use gpuledger_core::exact::{self, Exact};
use gpuledger_render::sheet::{round_top, thousandths};
use maud::{Markup, html};

use super::words::figure;

/// One day of a chart.
pub(crate) struct Day {
    /// The day of the month.
    pub(crate) tick: String,
    /// `None` for a day that has not begun.
    pub(crate) value: Option<Exact>,
    /// What pointing at its bar shows.
    pub(crate) words: String,
}

/// A bar for each day, over a scale from zero.
pub(crate) fn daily(label: &str, days: &[Day]) -> Markup {
    let most = days.iter().filter_map(|day| day.value.as_ref()).max();
    let top = most.and_then(round_top).unwrap_or_else(|| exact::whole(1));
    let tick = |halves: i128| {
        let value = &top * exact::fraction(halves, 2);
        figure(&exact::print(&value, u32::from(!value.is_integer())))
    };
    html! {
        figure.daily {
            ol.scale aria-hidden="true" { @for halves in [2, 1, 0] { li { (tick(halves)) } } }
            svg.plot viewBox={ "0 0 " (days.len() * 10) " 1000" } preserveAspectRatio="none" role="img" aria-label=(label) {
                path.middle d={ "M0 500h" (days.len() * 10) } {}
                @for (index, day) in days.iter().enumerate() {
                    @if let Some(value) = &day.value {
                        @let height = thousandths(value, &top).clamp(i64::from(*value > exact::zero()) * 8, 1000);
                        g {
                            title { (day.words) }
                            rect.slot x=(index * 10) width="10" height="1000" {}
                            rect.active x=(index * 10 + 1) width="8" y=(1000 - height) height=(height) {}
                        }
                    }
                }
            }
            ol.axis aria-hidden="true" { @for day in days { li { span { (day.tick) } } } }
        }
    }
}

/// One bar, of `parts` laid end to end from `start` on, on a scale that ends at `top`. Each part has its CSS class.
pub(crate) fn bar(start: &Exact, parts: &[(&str, &Exact)], top: &Exact) -> Markup {
    let mut reached = start.clone();
    let mut rectangles = Vec::new();
    for (class, length) in parts.iter().filter(|(_, length)| **length > exact::zero()) {
        // However small a part is, it can be seen.
        let width = thousandths(length, top).clamp(3, 1000);
        rectangles.push((class, thousandths(&reached, top).clamp(0, 1000 - width), width));
        reached += *length;
    }
    html! {
        svg.meter viewBox="0 0 1000 1" preserveAspectRatio="none" aria-hidden="true" {
            @for (class, x, width) in rectangles { rect class=(class) x=(x) width=(width) height="1" {} }
        }
    }
}

/// Names the colours of a chart. Each has its CSS class and its label.
pub(crate) fn legend(entries: &[(&str, &str)]) -> Markup {
    html! {
        ul.legend {
            @for (class, label) in entries {
                li { svg viewBox="0 0 16 10" aria-hidden="true" { rect class=(class) width="16" height="10" {} } (label) }
            }
        }
    }
}
