//! The heat map of GPUs by hour, and one GPU's timeline.

use std::ops::Range;
use std::sync::Arc;

use gpuledger_api::v1::{self, GetHeatMapResponse, HeatRow};
use gpuledger_render::plain;
use gpuledger_render::sheet::html::blocks;
use gpuledger_render::sheet::{Row, Sheet, Surface, counted, local_time, tenths};
use maud::{Markup, html};

use super::heat_states::{self, DOWN, State, idle_part, is_active, legend, state, strip, unallocated};
use super::surroundings::surroundings;
use crate::layout::Frame;
use crate::layout::inputs::hidden;
use crate::layout::parts::age;
use crate::layout::words::name_of;
use crate::pages::links::{Naming, map as address_of};
use crate::web::{Api, Shown, Visit, address, find_contract};

const SEVERAL_GPUS_NOTE: &str = "Each row is several GPUs, and is marked down if any of them is, and idle \
                                 too if one in five is. Open a row to see them.";

/// `node` is the one that the whole map is of, if there is one. Its name is then left out.
fn label(row: &HeatRow, node: &str) -> String {
    let within_node =
        row.first_gpu.strip_prefix(node).map(|rest| rest.trim_start_matches(['-', '_', '/', ':', '.']));
    match (row.gpu_count, row.first_node == row.last_node) {
        (1, _) if !node.is_empty() => {
            within_node.filter(|rest| !rest.is_empty()).unwrap_or(&row.first_gpu).to_owned()
        }
        (1, _) if row.first_gpu.contains(&row.first_node) => row.first_gpu.clone(),
        (1, _) => format!("{} · {}", row.first_node, row.first_gpu),
        (_, true) if !row.first_node.is_empty() => format!("{} ({})", row.first_node, row.gpu_count),
        (_, false) if !row.first_node.is_empty() => {
            format!("{} to {} ({})", row.first_node, row.last_node, row.gpu_count)
        }
        _ => format!("{} and {} more", row.first_gpu, row.gpu_count - 1),
    }
}

struct Day {
    /// The date, as `YYYY-MM-DD`.
    date: String,
    /// The index of the day's first hour in the map.
    first_hour: usize,
}

impl Day {
    fn day_of_month(&self) -> &str {
        self.date.get(8..).unwrap_or_default().trim_start_matches('0')
    }
}

/// The local time at which the map's `hour` starts, as `YYYY-MM-DD HH:MM`.
fn start_time(map: &GetHeatMapResponse, hour: usize) -> String {
    local_time(map.hour_start_times.get(hour).copied(), &map.time_zone)
}

fn days(map: &GetHeatMapResponse) -> Vec<Day> {
    let mut days: Vec<Day> = Vec::new();
    for hour in 0..map.hour_start_times.len() {
        let time = start_time(map, hour);
        let date = time.get(..10).unwrap_or_default();
        if days.last().is_none_or(|day| day.date != date) {
            days.push(Day { date: date.to_owned(), first_hour: hour });
        }
    }
    days
}

/// The address of a map of only the GPUs of `row`.
fn row_address(row: &HeatRow, asked: &v1::GetHeatMapRequest) -> String {
    let v1::GetHeatMapRequest { contract, period, node, .. } = asked;
    if row.gpu_count == 1 {
        return address_of(contract, period, &[("node", &row.first_node), ("gpu", &row.first_gpu)]);
    }
    let offset = row.offset.to_string();
    let count = row.gpu_count.to_string();
    address_of(contract, period, &[("node", node), ("offset", &offset), ("count", &count)])
}

pub(crate) fn map(map: &GetHeatMapResponse, asked: &v1::GetHeatMapRequest) -> Markup {
    if map.rows.is_empty() && map.unallocated.is_empty() {
        return html! { p { "No GPU was held or in service here in this month." } };
    }

    let days = days(map);
    let hour_count = map.hour_start_times.len();
    // The last day may not be over, and still gets its whole width.
    let width = days.last().map_or(0, |day| day.first_hour + 24).max(hour_count);
    let row_strip = |row: &HeatRow| {
        let mut layers: Vec<Option<State>> = (0..width).map(|hour| state(row, hour)).collect();
        layers.extend((0..hour_count).map(|hour| idle_part(row, hour)));
        strip(&layers, width)
    };
    html! {
        (legend())
        @if map.rows.iter().any(|row| row.gpu_count > 1) {
            p.note { (SEVERAL_GPUS_NOTE) }
        }
        table.map {
            thead {
                tr {
                    th scope="col" { "Day, " (map.time_zone) }
                    td { ol.axis { @for day in &days { li { span { (day.day_of_month()) } } } } }
                    @for title in ["Active h", "Idle h", "Down h"] { th.number scope="col" { (title) } }
                }
            }
            (unallocated_row(&map.unallocated, width, asked))
            @for row in &map.rows {
                @let text = plain(&label(row, &asked.node));
                tr {
                    th scope="row" { a href=(row_address(row, asked)) { (text) } }
                    td { (row_strip(row)) }
                    @for hours in [&row.active_hours, &row.idle_hours, &row.down_hours] {
                        td.number { (tenths(hours)) }
                    }
                }
            }
        }
    }
}

/// The row of how much of the reservation was not allocated in each hour, unless all of it always was.
fn unallocated_row(percents: &[u8], width: usize, asked: &v1::GetHeatMapRequest) -> Markup {
    let percent_max = percents.iter().copied().max().unwrap_or(0);
    let bars: Vec<Option<State>> = percents.iter().copied().map(unallocated).collect();
    html! {
        @if percent_max > 0 {
            tr.reservation {
                th scope="row" {
                    @if asked.contract.is_empty() {
                        a href=(address("findings", &[("period", &asked.period), ("kind", "reserved_unallocated")])) { "Reserved, not allocated" }
                    } @else { "Reserved, not allocated" }
                }
                td { (strip(&bars, width)) }
                td.number.note colspan="3" { "at most " (percent_max) "% of reserved" }
            }
        }
    }
}

/// One GPU's month as days by hours, and then in words.
fn timeline(map: &GetHeatMapResponse, row: &HeatRow) -> Markup {
    let states: Vec<Option<State>> = (0..map.hour_start_times.len()).map(|hour| state(row, hour)).collect();
    let days = days(map);
    let day_ends = days.iter().skip(1).map(|day| day.first_hour).chain([states.len()]);

    let mut sheet = Sheet::default();
    let header = Row::from_iter(["From", "State", "For", "Mean utilization"]);
    sheet.table("llr", header, stretch_rows(map, row, &states));
    html! {
        h2 { "Timeline" @if !row.first_node.is_empty() { " in " (plain(&row.first_node)) } }
        table.map.calendar {
            thead {
                tr {
                    th { "Hour, " (map.time_zone) }
                    td { ol.axis { @for hour in 0..24 { li { span { (hour) } } } } }
                }
            }
            @for (day, end) in days.iter().zip(day_ends) {
                tr {
                    th scope="row" { (day.date) }
                    td { (strip(&by_clock_hour(map, &states, day.first_hour..end), 24)) }
                }
            }
        }
        p.note { "An hour counts as down if any of it was. The statement counts to the millisecond." }
        details { summary { "The same, as a table" } (blocks(&sheet.blocks)) }
    }
}

/// The states of one day's `hours`, each at its hour on the local clock. A day on which the clocks change has
/// an hour missing, or one twice. Of those two the later is shown, unless the earlier was down.
fn by_clock_hour(
    map: &GetHeatMapResponse,
    states: &[Option<State>],
    hours: Range<usize>,
) -> [Option<State>; 24] {
    let mut day = [None; 24];
    for hour in hours {
        let clock_hour = start_time(map, hour).get(11..13).and_then(|digits| digits.parse::<usize>().ok());
        let Some(slot) = clock_hour.and_then(|clock_hour| day.get_mut(clock_hour)) else { continue };
        if *slot != Some(DOWN) {
            *slot = states[hour];
        }
    }
    day
}

/// A row for each stretch of hours whose states have the same name.
fn stretch_rows(map: &GetHeatMapResponse, row: &HeatRow, states: &[Option<State>]) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut start = 0;
    for stretch in states.chunk_by(|earlier, later| heat_states::name(*earlier) == heat_states::name(*later))
    {
        let length = stretch.len();
        let mean = if is_active(stretch[0]) {
            let sum: usize = row.utilization.iter().skip(start).take(length).copied().map(usize::from).sum();
            format!("{}%", sum / length)
        } else {
            String::new()
        };
        let name = heat_states::name(stretch[0]).to_owned();
        rows.push(Row::from_iter([start_time(map, start), name, counted(length, "hour"), mean]));
        start += length;
    }
    rows
}

pub(crate) async fn map_page(visit: &Visit) -> Shown {
    let period = visit.period_or(Visit::month_with_data())?;
    let [contract, node, gpu] = ["contract", "node", "gpu"].map(|field| visit.asked(field));
    let request = v1::GetHeatMapRequest {
        period: period.to_string(),
        contract: contract.to_owned(),
        node: node.to_owned(),
        gpu: gpu.to_owned(),
        offset: visit.number("offset"),
        gpu_count: visit.number("count"),
        ..Default::default()
    };
    let fetch = {
        let request = request.clone();
        move |mut api: Api| {
            let request = request.clone();
            async move { Ok(api.get_heat_map(request).await?.into_inner()) }
        }
    };
    let is_whole = node.is_empty() && gpu.is_empty() && request.gpu_count == 0;
    let (answer, age) = if is_whole {
        let found = visit.figures(&format!("map {contract:?} {period}"), fetch).get().await?;
        (found.value.clone(), age(visit, &found))
    } else {
        (Arc::new(fetch(visit.api()).await?), html! {})
    };

    let title = [gpu, node].into_iter().find(|name| !name.is_empty()).unwrap_or("GPUs by hour");
    let mut frame = if contract.is_empty() {
        Frame::new("fleet", title).under("Fleet", address("fleet", &[("period", &request.period)]))
    } else {
        let summary = find_contract(visit, contract).await?;
        Naming::new(contract, &request.period, None, false).frame(
            visit,
            name_of(&summary.customer, contract),
            title,
        )
    };
    if !contract.is_empty() && !is_whole {
        frame = frame.under("GPUs by hour", address_of(contract, &request.period, &[]));
    }
    if !node.is_empty() && !gpu.is_empty() {
        frame = frame.under(node, address_of(contract, &request.period, &[("node", node)]));
    }

    let content = html! {
        (age)
        @if node.is_empty() && gpu.is_empty() {
            form.filters action=(address("map", &[])) {
                (hidden("contract", contract)) (hidden("period", &request.period))
                label { "Go to a node" input name="node" required; }
                button { "Show" }
            }
        }
        section.card {
            (map(&answer, &request))
            @if !gpu.is_empty() { @for row in &answer.rows { (timeline(&answer, row)) } }
        }
        @if !node.is_empty() || !gpu.is_empty() { (surroundings(visit, &request, &answer).await?) }
    };
    frame.month(period).show(visit, &content)
}
