//! GPUs by hour. Each state has a shape of its own as well as a colour.

use std::collections::BTreeMap;
use std::fmt::Write;

use gpuledger_api::v1::{self, GetHeatMapResponse, HeatRow};
use gpuledger_render::plain;
use gpuledger_render::sheet::html::blocks;
use gpuledger_render::sheet::{Row, Sheet, Surface, counted, local_time, tenths};
use maud::{Markup, html};

use super::statements;
use crate::frame;
use crate::visit::{Shown, Visit, address};

const IDLE_BELOW_PERCENT: u8 = 5;
/// Any fleet has a few idle GPUs at each hour, and marking those would hide the rest.
const IDLE_PART_PERCENT: u8 = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    class: &'static str,
    label: &'static str,
    /// In tenths of a row.
    top: u8,
    height: u8,
}

const fn active(class: &'static str, label: &'static str) -> State {
    State { class, label, top: 2, height: 7 }
}

const ACTIVE: [State; 4] = [
    active("heat-1", "Active under 25%"),
    active("heat-2", "Active 25–50%"),
    active("heat-3", "Active 50–75%"),
    active("heat-4", "Active over 75%"),
];
const IDLE: State = State { class: "idle", label: "Idle", top: 6, height: 3 };
const DOWN: State = State { class: "down", label: "Down", top: 0, height: 10 };
const UNOBSERVED: State = State { class: "unknown", label: "Not observed", top: 5, height: 1 };

fn state(row: &HeatRow, hour: usize) -> Option<State> {
    let [observed, unobserved, down, utilization] =
        [&row.observed, &row.unobserved, &row.down, &row.utilization]
            .map(|it| it.get(hour).copied().unwrap_or(0));
    match utilization {
        _ if down > 0 => Some(DOWN),
        _ if unobserved > observed => Some(UNOBSERVED),
        _ if observed == 0 => None,
        ..IDLE_BELOW_PERCENT => Some(IDLE),
        _ => Some(ACTIVE[usize::from(utilization / 25).min(3)]),
    }
}

/// In a band that is active on the whole, it marks the hours in which some of its GPUs sat idle.
fn idle_part(row: &HeatRow, hour: usize) -> Option<State> {
    let is_active = row.gpu_count > 1 && state(row, hour).is_some_and(|it| ACTIVE.contains(&it));
    (is_active && row.idle.get(hour) >= Some(&IDLE_PART_PERCENT)).then_some(IDLE)
}

/// One path for each class, so that a page stays small. `states` may hold a second layer after the first `width`.
fn strip(states: &[Option<State>], width: usize) -> Markup {
    let (mut paths, mut x) = (BTreeMap::<&str, String>::new(), 0);
    for run in states.chunks(width.max(1)).flat_map(|layer| layer.chunk_by(PartialEq::eq)) {
        if let Some(State { class, top, height, .. }) = run[0] {
            let _ = write!(paths.entry(class).or_default(), "M{x} {top}h{0}v{height}h-{0}z", run.len());
        }
        x = (x + run.len()) % width.max(1);
    }
    html! {
        svg.strip viewBox=(format!("0 0 {width} 10")) preserveAspectRatio="none" aria-hidden="true" {
            @for (class, path) in paths { path class=(class) d=(path) {} }
        }
    }
}

fn legend() -> Markup {
    html! {
        ul.legend {
            @for state in ACTIVE.into_iter().chain([IDLE, UNOBSERVED, DOWN]) { li { (strip(&[Some(state)], 1)) (state.label) } }
            li { (strip(&[], 1)) "Not allocated" }
        }
    }
}

/// With no contract, it is the fleet's.
pub(crate) fn address_of(contract: &str, period: &str, narrowing: &[(&str, &str)]) -> String {
    address("map", &[&[("contract", contract), ("period", period)], narrowing].concat())
}

fn label(row: &HeatRow) -> String {
    match (row.gpu_count, row.first_node == row.last_node) {
        (1, _) if row.first_gpu.contains(&row.first_node) => row.first_gpu.clone(),
        (1, _) => format!("{} · {}", row.first_node, row.first_gpu),
        (_, true) if !row.first_node.is_empty() => format!("{} ({})", row.first_node, row.gpu_count),
        (_, false) if !row.first_node.is_empty() => {
            format!("{} to {} ({})", row.first_node, row.last_node, row.gpu_count)
        }
        _ => format!("{} and {} more", row.first_gpu, row.gpu_count - 1),
    }
}

/// Each day's date, and the index of its first hour.
fn days(map: &GetHeatMapResponse) -> Vec<(String, usize)> {
    let date = |time| local_time(Some(time), &map.time_zone).get(..10).unwrap_or_default().to_owned();
    let mut days: Vec<(String, usize)> = map.hour_start_times.iter().copied().map(date).zip(0..).collect();
    days.dedup_by(|later, earlier| later.0 == earlier.0);
    days
}

pub(crate) fn map(map: &GetHeatMapResponse, asked: &v1::GetHeatMapRequest) -> Markup {
    let (days, count) = (days(map), map.hour_start_times.len());
    // The last day may not be over.
    let width = days.last().map_or(0, |(_, first)| first + 24).max(count);
    let link = |row: &HeatRow| match (row.gpu_count, row.offset.to_string(), row.gpu_count.to_string()) {
        (1, ..) => {
            address_of(&asked.contract, &asked.period, &[("node", &row.first_node), ("gpu", &row.first_gpu)])
        }
        (_, offset, count) => address_of(
            &asked.contract,
            &asked.period,
            &[("node", &asked.node), ("offset", &offset), ("count", &count)],
        ),
    };
    let unallocated = |percent: &u8| {
        Some(percent.div_ceil(10).min(10)).filter(|it| *it > 0).map(|height| State {
            top: 10 - height,
            height,
            ..IDLE
        })
    };
    html! {
        @if map.rows.is_empty() && map.unallocated.is_empty() { p { "No GPU was held or in service here in this month." } } @else {
            (legend())
            @if map.rows.iter().any(|row| row.gpu_count > 1) {
                p.note { "Each row is several GPUs, and is marked down if any of them is, and idle too if one in five is. Open a row to see them." }
            }
            table.map {
                thead { tr {
                    th scope="col" { "Day, " (map.time_zone) }
                    td { ol.axis { @for (date, _) in &days { li { span { (date.get(8..).unwrap_or_default().trim_start_matches('0')) } } } } }
                    @for title in ["Active h", "Idle h", "Down h"] { th.number scope="col" { (title) } }
                } }
                @if map.unallocated.iter().any(|percent| *percent > 0) {
                    tr.reservation {
                        th scope="row" { "Reserved, not allocated" }
                        td { (strip(&map.unallocated.iter().map(unallocated).collect::<Vec<_>>(), width)) }
                        td.number.note colspan="3" { "at most " (map.unallocated.iter().max().unwrap_or(&0)) "% of reserved" }
                    }
                }
                @for row in &map.rows {
                    tr {
                        th scope="row" { a href=(link(row)) title=(plain(&label(row))) { (plain(&label(row))) } }
                        td { (strip(&(0..width).map(|hour| state(row, hour)).chain((0..count).map(|hour| idle_part(row, hour))).collect::<Vec<_>>(), width)) }
                        @for hours in [&row.active_hours, &row.idle_hours, &row.down_hours] { td.number { (tenths(hours)) } }
                    }
                }
            }
        }
    }
}

/// One GPU's month as days by hours, and then in words.
fn timeline(map: &GetHeatMapResponse, row: &HeatRow) -> Markup {
    let states: Vec<Option<State>> = (0..map.hour_start_times.len()).map(|hour| state(row, hour)).collect();
    let (days, time) =
        (days(map), |hour: usize| local_time(map.hour_start_times.get(hour).copied(), &map.time_zone));
    let ends = days.iter().skip(1).map(|(_, first)| *first).chain([states.len()]);
    let word = |state: &Option<State>| {
        state.map_or("Not allocated", |it| if ACTIVE.contains(&it) { "Active" } else { it.label })
    };
    // A day on which the clocks change has an hour missing, or one twice.
    let by_clock = |hours: std::ops::Range<usize>| {
        let mut day = [None; 24];
        for hour in hours {
            let slot = time(hour).get(11..13).and_then(|it| day.get_mut(it.parse::<usize>().ok()?));
            slot.into_iter().filter(|slot| **slot != Some(DOWN)).for_each(|slot| *slot = states[hour]);
        }
        day
    };
    let (mut sheet, mut start) = (Sheet::default(), 0);
    let stretches = states.chunk_by(|a, b| word(a) == word(b)).map(|run| {
        let hours = start..start + run.len();
        start = hours.end;
        let sum: usize =
            row.utilization.iter().take(hours.end).skip(hours.start).map(|it| usize::from(*it)).sum();
        let mean = if word(&run[0]) == "Active" { format!("{}%", sum / run.len()) } else { String::new() };
        Row::from_iter([time(hours.start), word(&run[0]).to_owned(), counted(run.len(), "hour"), mean])
    });
    sheet.table("llr", Row::from_iter(["From", "State", "For", "Mean utilization"]), stretches);
    html! {
        h2 { "Timeline" @if !row.first_node.is_empty() { " in " (plain(&row.first_node)) } }
        table.map.calendar {
            thead { tr { th { "Hour, " (map.time_zone) } td { ol.axis { @for hour in 0..24 { li { span { (hour) } } } } } } }
            @for ((date, first), end) in days.iter().zip(ends) {
                tr { th scope="row" { (date) } td { (strip(&by_clock(*first..end), 24)) } }
            }
        }
        p.note { "An hour counts as down if any of it was. The statement counts to the millisecond." }
        (blocks(&sheet.blocks))
    }
}

pub(crate) async fn page(visit: &mut Visit) -> Shown {
    let (period, [contract, node, gpu, offset, count]) =
        (visit.period()?, ["contract", "node", "gpu", "offset", "count"].map(|it| visit.asked(it)));
    let request = v1::GetHeatMapRequest {
        period: period.to_string(),
        contract: contract.clone(),
        node: node.clone(),
        gpu: gpu.clone(),
        offset: offset.parse().unwrap_or(0),
        gpu_count: count.parse().unwrap_or(0),
        ..Default::default()
    };
    let answer = visit.api.get_heat_map(request.clone()).await?.into_inner();
    let (section, mut trail) = match contract.as_str() {
        "" => ("fleet", vec![("Fleet".to_owned(), address("fleet", &[("period", &request.period)]))]),
        _ => ("", statements::trail(&contract, Some(&request.period))),
    };
    if !contract.is_empty() && [&node, &gpu, &count].iter().any(|it| !it.is_empty()) {
        trail.push(("GPUs by hour".to_owned(), address_of(&contract, &request.period, &[])));
    }
    if !node.is_empty() && !gpu.is_empty() {
        trail.push((node.clone(), address_of(&contract, &request.period, &[("node", &node)])));
    }
    let title = [&gpu, &node].into_iter().find(|it| !it.is_empty()).map_or("GPUs by hour", String::as_str);
    let content = html! {
        (frame::monthly(title, period, "map", &[("contract", &contract), ("node", &node), ("gpu", &gpu)]))
        (map(&answer, &request))
        @if !gpu.is_empty() { @for row in &answer.rows { (timeline(&answer, row)) } }
    };
    Ok(frame::page(visit, (section, title), &trail, &content))
}
