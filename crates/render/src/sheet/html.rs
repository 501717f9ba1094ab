//! Sheets as HTML, with no script and nothing to fetch. maud escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::{Bridge, Days, Tone, Trend};
use super::{Block, Sheet, Table};
use crate::page::{RowStyle, plain};

pub const STYLE: &str = include_str!("sheet.css");

pub(crate) fn file(sheets: &[Sheet]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { @if let [sheet] = sheets { (sheet.title) } @else { "Statements" } }
                style { (PreEscaped(STYLE)) }
            }
            body { main { @for sheet in sheets { article { (title(sheet)) (blocks(&sheet.blocks)) } } } }
        }
    };
    page.into_string()
}

pub fn title(sheet: &Sheet) -> Markup {
    html! { h1 { (plain(&sheet.title)) @if let Some(mark) = sheet.mark { " " span.mark { (mark) } } } }
}

pub fn blocks(blocks: &[Block]) -> Markup {
    let is_bridge = |block: &Block| matches!(block, Block::Bridge(_));
    html! {
        @for run in blocks.chunk_by(|a, b| is_bridge(a) && is_bridge(b)) {
            @if let [one] = run { (block(one)) } @else { div.pair { @for each in run { (block(each)) } } }
        }
    }
}

fn block(block: &Block) -> Markup {
    html! {
        @match block {
            Block::Facts(facts) => dl.facts { @for (label, value) in facts { div { dt { (label) } dd { (plain(value)) } } } },
            Block::Answers(answers) => dl.answers {
                @for it in answers {
                    div { dt { (it.question) } dd { b { (it.figure) } " " span { (it.unit) } } dd.note { (it.detail) } }
                }
            },
            Block::Heading(text) => h2 { (plain(text)) },
            Block::Text(text) => p { (plain(text)) },
            Block::Notice(text) => p.notice { (plain(text)) },
            Block::Code(text) => pre tabindex="0" { (text) },
            Block::Table(it) => (table(it)),
            Block::Bridge(it) => (bridge(it)),
            Block::Days(it) => (days(it)),
            Block::Trend(it) => (trend(it)),
        }
    }
}

fn table(table: &Table) -> Markup {
    let is_number = |column: usize| table.is_number.get(column).copied().unwrap_or(false);
    html! {
        div.scroll tabindex="0" role="group" aria-label=[table.header.first()] {
            table {
                thead { tr { @for (column, title) in table.header.iter().enumerate() { th.number[is_number(column)] scope="col" { (plain(title)) } } } }
                @for row in &table.rows {
                    tbody.total[Table::is_total(row)] {
                        tr {
                            @for (column, cell) in row.cells.iter().enumerate() {
                                @if column > 0 { td.number[is_number(column)] { (plain(cell)) } } @else {
                                    th.inset[row.style == RowStyle::Detail] scope="row" {
                                        @if let Some(link) = &row.link { a href=(link) { (plain(cell)) } } @else { (plain(cell)) }
                                    }
                                }
                            }
                        }
                        @for note in &row.notes { tr { td.note colspan=(table.header.len()) { (plain(note)) } } }
                    }
                }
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
                    td { svg viewBox="0 0 1000 1" preserveAspectRatio="none" aria-hidden="true" {
                        rect class=(class(bar.tone)) x=(bar.start) width=(bar.length) height="1" {}
                    } }
                    td.number { (bar.figure) }
                }
            }
        }
    }
}

fn days(chart: &Days) -> Markup {
    let reserved: String = (chart.days.iter().enumerate())
        .map(|(index, (_, [reserved, ..]))| {
            format!("{}{} {}h10", if index == 0 { 'M' } else { 'L' }, index * 10, 1000 - reserved)
        })
        .collect();
    html! {
        figure.days {
            figcaption { (Days::TITLE) }
            ul.legend {
                li { svg viewBox="0 0 16 10" { path.reserved d="M0 5h16" {} } "Reserved (line)" }
                li { svg viewBox="0 0 16 10" { rect.held width="16" height="10" {} } "Allocated (wide)" }
                li { svg viewBox="0 0 16 10" { rect.active x="4" width="8" height="10" {} } "Active (narrow)" }
            }
            span.note { (chart.top) }
            svg.plot viewBox=(format!("0 0 {} 1000", chart.days.len() * 10)) preserveAspectRatio="none" role="img"
                aria-label="Reserved, allocated and active GPU-hours for each day" {
                @for (index, (_, [_, allocated, active])) in chart.days.iter().enumerate() {
                    rect.held x=(index * 10 + 1) width="8" y=(1000 - allocated) height=(allocated) {}
                    rect.active x=(index * 10 + 3) width="4" y=(1000 - active) height=(active) {}
                }
                path.reserved d=(reserved) {}
            }
            ol.axis aria-hidden="true" { @for (day, _) in &chart.days { li { span { (day) } } } }
        }
    }
}

/// Each line has its own dashes, so that colour is not needed.
fn trend(chart: &Trend) -> Markup {
    let path = |points: &[Option<i64>]| -> String {
        let step = |(index, point): (usize, &Option<i64>)| {
            let verb = if index > 0 && points[index - 1].is_some() { 'L' } else { 'M' };
            point.map(|height| format!("{verb}{} {}h0", index * 10 + 5, 1000 - height))
        };
        points.iter().enumerate().filter_map(step).collect()
    };
    let every = chart.labels.len().div_ceil(6);
    html! {
        figure.days {
            figcaption { (plain(&chart.title)) }
            ul.legend { @for (index, (name, _)) in chart.lines.iter().enumerate() {
                li { svg viewBox="0 0 16 10" { path class=(format!("line line-{index}")) d="M0 5h16" {} } (name) }
            } }
            span.note { (chart.top) }
            svg.plot viewBox=(format!("0 0 {} 1000", chart.labels.len() * 10)) preserveAspectRatio="none" role="img" aria-label=(plain(&chart.title)) {
                path.middle d=(format!("M0 500h{}", chart.labels.len() * 10)) {}
                @for (index, (_, points)) in chart.lines.iter().enumerate() {
                    path class=(format!("line line-{index}")) d=(path(points)) {}
                }
            }
            ol.axis.dates aria-hidden="true" { @for (index, label) in chart.labels.iter().enumerate() {
                li { @if index.is_multiple_of(every) { span { (label) } } }
            } }
        }
    }
}
