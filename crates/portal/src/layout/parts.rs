//! Small pieces that many pages have.

use gpuledger_api::fields::stamp;
use gpuledger_render::plain;
use maud::{Markup, html};

use super::words::{formatted, from_now};
use crate::web::{Dated, Visit};

/// How something stands. It decides a colour, and never goes without words.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    Bad,
    Warning,
    Busy,
    Good,
    Plain,
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warning => "warning",
            Self::Busy => "busy",
            Self::Good => "good",
            Self::Plain => "plain",
        }
    }
}

pub(crate) fn badge((tone, words): (Tone, &str)) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (words) } }
}

/// Someone's own text, which may run right to left.
pub(crate) fn text(text: &str) -> Markup {
    html! { bdi { (plain(text)) } }
}

/// Someone's own text of several lines.
pub(crate) fn message(text: &str) -> Markup {
    html! { @for line in text.lines().filter(|line| !line.trim().is_empty()) { p dir="auto" { (plain(line)) } } }
}

/// A link, with a quieter line under it unless that is empty.
pub(crate) fn link(address: &str, label: &str, under: &str) -> Markup {
    html! {
        a href=(address) { (text(label)) }
        @if !under.is_empty() && under != label { small { (text(under)) } }
    }
}

/// A headline figure.
#[derive(Default)]
pub(crate) struct Tile {
    pub(crate) label: String,
    pub(crate) figure: String,
    pub(crate) unit: String,
    pub(crate) detail: String,
    pub(crate) link: Option<String>,
    pub(crate) tone: Option<Tone>,
}

impl Tile {
    pub(crate) fn new(
        label: impl Into<String>,
        figure: impl Into<String>,
        unit: &str,
        detail: impl Into<String>,
    ) -> Self {
        Self {
            label: label.into(),
            figure: figure.into(),
            unit: unit.to_owned(),
            detail: detail.into(),
            ..Self::default()
        }
    }

    pub(crate) fn to(self, link: String) -> Self {
        Self { link: Some(link), ..self }
    }

    /// Marks it with `tone`, if `is_marked`.
    pub(crate) fn marked(self, tone: Tone, is_marked: bool) -> Self {
        Self { tone: is_marked.then_some(tone), ..self }
    }
}

pub(crate) fn tiles(tiles: impl IntoIterator<Item = Tile>) -> Markup {
    html! {
        dl.tiles {
            @for tile in tiles {
                div class=[tile.tone.map(Tone::class)] {
                    dt { @if let Some(link) = &tile.link { a href=(link) { (tile.label) } } @else { (tile.label) } }
                    dd { b { (plain(&tile.figure)) } " " span { (tile.unit) } }
                    dd.note { (plain(&tile.detail)) }
                }
            }
        }
    }
}

pub(crate) fn card(title: &str, content: &Markup) -> Markup {
    html! { section.card { h2 { (text(title)) } (content) } }
}

/// Labels and values. Those with no value are left out.
pub(crate) fn details<L: AsRef<str>>(pairs: impl IntoIterator<Item = (L, String)>) -> Markup {
    html! {
        dl.details {
            @for (label, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
                div { dt { (text(label.as_ref())) } dd { (text(&value)) } }
            }
        }
    }
}

/// Something that needs the visitor.
pub(crate) struct Task {
    pub(crate) tone: Tone,
    pub(crate) words: String,
    /// The label and the address of what to do about it.
    pub(crate) action: Option<(&'static str, String)>,
}

/// The most pressing come first. With none, it says `otherwise`.
pub(crate) fn tasks(mut tasks: Vec<Task>, otherwise: &str) -> Markup {
    const SHOWN_MAX: usize = 12;
    tasks.sort_by_key(|task| task.tone);
    html! {
        ul.tasks {
            @for task in tasks.iter().take(SHOWN_MAX) {
                li class=(task.tone.class()) {
                    span { (plain(&task.words)) }
                    @if let Some((label, link)) = &task.action { a.button href=(link) { (label) } }
                }
            }
            @if tasks.len() > SHOWN_MAX { li.plain { span { "And " (tasks.len() - SHOWN_MAX) " more." } } }
            @if tasks.is_empty() { li.good { span { (otherwise) } } }
        }
    }
}

/// Says how old the figures are, unless they were worked out for this page.
pub(crate) fn age<T>(visit: &Visit, figures: &Dated<T>) -> Markup {
    html! {
        @if let Some(since) = figures.kept_since.map(stamp) {
            p.age.notice[figures.is_behind] {
                "These figures are from " (formatted(since, "UTC", "%R")) " UTC, " (from_now(since))
                @if figures.is_behind { ", and something has been recorded since" }
                ". " a href=(visit.here(&[("fresh", "1")])) { "Show the latest" }
            }
        }
    }
}

/// Links that choose a view of the same page by `field`. Each has its value and its label.
pub(crate) fn tabs(visit: &Visit, field: &str, chosen: &str, views: &[(&str, String)]) -> Markup {
    html! {
        nav.tabs aria-label="Views" {
            @for (value, label) in views {
                a href=(visit.here(&[(field, value), ("at", ""), ("sort", "")]))
                    aria-current=[(*value == chosen).then_some("true")] { (text(label)) }
            }
        }
    }
}
