//! Sheets as HTML, with no script and nothing to fetch. maud escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::{Bridge, Days, Tone, Trend};
use super::{Answer, Block, Sheet, Table};
use crate::page::{Row, RowStyle, plain};

pub const STYLE: &str = include_str!("sheet.css");

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const TREND_LABELS_MAX: usize = 6;
/// On a phone, a row of a table with more columns is set as a block, so that none is out of sight.
const UNSTACKED_COLUMNS_MAX: usize = 3;

/// One self-contained HTML file that holds all of `sheets`.
pub(crate) fn file(sheets: &[Sheet]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                title { @if let [sheet] = sheets { (sheet.title) } @else { "Statements" } }
                style { (PreEscaped(STYLE)) }
            }
            body {
                main {
                    @for sheet in sheets {
                        article { (title(sheet)) (blocks(&sheet.blocks)) }
                    }
                }
            }
        }
    };
    page.into_string()
}

pub fn title(sheet: &Sheet) -> Markup {
    html! {
        h1 {
            (plain(&sheet.title))
            @if let Some(mark) = sheet.mark { " " span.mark { (mark) } }
        }
    }
}

/// Sets `blocks` one below another, except that neighbouring bridges go side by side.
pub fn blocks(blocks: &[Block]) -> Markup {
    let is_bridge = |block: &Block| matches!(block, Block::Bridge(_));
    html! {
        @for run in blocks.chunk_by(|first, second| is_bridge(first) && is_bridge(second)) {
            @if let [only] = run {
                (block(only))
            } @else {
                div.pair { @for each in run { (block(each)) } }
            }
        }
    }
}

fn block(block: &Block) -> Markup {
    match block {
        Block::Facts(facts) => fact_list(facts),
        Block::Answers(answers) => answer_list(answers),
        Block::Heading(text) => html! { h2 { (plain(text)) } },
        Block::Text(text) => html! { p { (plain(text)) } },
        Block::Notice(text) => html! { p.notice { (plain(text)) } },
        Block::Code(text) => html! { pre tabindex="0" { (text) } },
        Block::Table(content) => table(content),
        Block::Bridge(chart) => bridge(chart),
        Block::Days(chart) => days(chart),
        Block::Trend(chart) => trend(chart),
    }
}

fn fact_list(facts: &[(&str, String)]) -> Markup {
    html! {
        dl.facts {
            @for (label, value) in facts {
                div { dt { (label) } dd { (plain(value)) } }
            }
        }
    }
}

fn answer_list(answers: &[Answer]) -> Markup {
    html! {
        dl.answers {
            @for answer in answers {
                div {
                    dt { (answer.question) }
                    dd { b { (answer.figure) } " " span { (answer.unit) } }
                    dd.note { (answer.detail) }
                }
            }
        }
    }
}

fn table(table: &Table) -> Markup {
    let is_number = |column: usize| table.is_number.get(column).copied().unwrap_or(false);
    html! {
        div.scroll tabindex="0" role="group" aria-label=[table.header.first()] {
            table.stacks[table.header.len() > UNSTACKED_COLUMNS_MAX] {
                thead {
                    tr {
                        @for (column, title) in table.header.iter().enumerate() {
                            th.number[is_number(column)] scope="col" { (plain(title)) }
                        }
                    }
                }
                @for row in &table.rows {
                    tbody.total[Table::is_total(row)] {
                        tr {
                            @for (column, cell) in row.cells.iter().enumerate() {
                                @if column == 0 {
                                    (row_heading(row, cell))
                                } @else {
                                    td.number[is_number(column)] data-label=[table.header.get(column)] { (plain(cell)) }
                                }
                            }
                        }
                        @for note in &row.notes {
                            tr { td.note colspan=(table.header.len()) { (plain(note)) } }
                        }
                    }
                }
            }
        }
    }
}

fn row_heading(row: &Row, text: &str) -> Markup {
    html! {
        th.inset[row.style == RowStyle::Detail] scope="row" {
            @if let Some(link) = &row.link {
                a href=(link) { (plain(text)) }
            } @else {
                (plain(text))
            }
        }
    }
}

fn bridge(bridge: &Bridge) -> Markup {
    let class = |tone: Tone| match tone {
        Tone::Total => "whole",
        Tone::Adds => "adds",
        Tone::Lowers => "lowers",
        Tone::Active => "active",
        Tone::Idle => "idle",
        Tone::Down => "down",
        Tone::Unknown => "unknown",
    };
    html! {
        table.bridge {
            caption { (bridge.title) }
            @for bar in &bridge.bars {
                tr.total[matches!(bar.tone, Tone::Total | Tone::Active)] {
                    th scope="row" { (bar.label) }
                    td {
                        svg viewBox="0 0 1000 1" preserveAspectRatio="none" aria-hidden="true" {
                            rect class=(class(bar.tone)) x=(bar.start) width=(bar.length) height="1" {}
                        }
                    }
                    td.number { (bar.figure) }
                }
            }
        }
    }
}

/// In the plot, each day is 10 wide, and the scale is 1000 high.
fn days(chart: &Days) -> Markup {
    let mut reserved_path = String::new();
    for (index, (_, [reserved, ..])) in chart.days.iter().enumerate() {
        let command = if index == 0 { 'M' } else { 'L' };
        reserved_path += &format!("{command}{} {}h10", index * 10, 1000 - reserved);
    }
    let view_box = format!("0 0 {} 1000", chart.days.len() * 10);
    html! {
        figure.days {
            figcaption { (Days::TITLE) }
            ul.legend {
                @if chart.has_reservations() {
                    li { svg viewBox="0 0 16 10" { path.level d="M0 5h16" {} } "Reserved (line)" }
                }
                li { svg viewBox="0 0 16 10" { rect.held width="16" height="10" {} } "Allocated (wide)" }
                li {
                    svg viewBox="0 0 16 10" { rect.active x="4" width="8" height="10" {} }
                    "Active (narrow)"
                }
            }
            span.note { (chart.top) }
            svg.plot viewBox=(view_box) preserveAspectRatio="none" role="img"
                aria-label="GPU-hours for each day" {
                @for (index, (_, [_, allocated, active])) in chart.days.iter().enumerate() {
                    rect.held x=(index * 10 + 1) width="8" y=(1000 - allocated) height=(allocated) {}
                    rect.active x=(index * 10 + 3) width="4" y=(1000 - active) height=(active) {}
                }
                @if chart.has_reservations() { path.level d=(reserved_path) {} }
            }
            ol.axis aria-hidden="true" {
                @for (day, _) in &chart.days { li { span { (day) } } }
            }
        }
    }
}

/// The SVG path through `points`, which breaks where a point is not known.
fn trend_path(points: &[Option<i64>]) -> String {
    let mut path = String::new();
    for (index, point) in points.iter().enumerate() {
        let Some(height) = point else { continue };
        let command = if index > 0 && points[index - 1].is_some() { 'L' } else { 'M' };
        path += &format!("{command}{} {}h0", index * 10 + 5, 1000 - height);
    }
    path
}

/// Each line has its own dashes, so that colour is not needed.
fn trend(chart: &Trend) -> Markup {
    let width = chart.labels.len() * 10;
    let label_step = chart.labels.len().div_ceil(TREND_LABELS_MAX);
    let line_class = |index: usize| format!("line line-{index}");
    html! {
        figure.days {
            figcaption { (plain(&chart.title)) }
            ul.legend {
                @for (index, (name, _)) in chart.lines.iter().enumerate() {
                    li {
                        svg viewBox="0 0 16 10" { path class=(line_class(index)) d="M0 5h16" {} }
                        (name)
                    }
                }
            }
            span.note { (chart.top) }
            svg.plot viewBox=(format!("0 0 {width} 1000")) preserveAspectRatio="none" role="img"
                aria-label=(plain(&chart.title)) {
                path.middle d=(format!("M0 500h{width}")) {}
                @for (index, (_, points)) in chart.lines.iter().enumerate() {
                    path class=(line_class(index)) d=(trend_path(points)) {}
                }
            }
            ol.axis.dates aria-hidden="true" {
                @for (index, label) in chart.labels.iter().enumerate() {
                    li { @if index.is_multiple_of(label_step) { span { (label) } } }
                }
            }
        }
    }
}
