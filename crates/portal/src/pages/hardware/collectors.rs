//! Each node's collector, with the troubled ones first.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use gpuledger_api::v1;
use maud::{Markup, html};
use tonic::Status;

use crate::layout::parts::{Tile, Tone, badge, link, text, tiles};
use crate::layout::words::{count, from_now, instant_of, time};
use crate::layout::{Column, Frame, List};
use crate::pages::links;
use crate::web::{Shown, Visit, all_pages};

/// A healthy collector's backlog is a few kilobytes.
const BACKLOG_BYTES_MAX: i64 = 10_000_000;
const REMARKS_MAX: usize = 4;

type Row = v1::Collector;

fn status(row: &Row) -> &v1::CollectorStatus {
    static NONE: LazyLock<v1::CollectorStatus> = LazyLock::new(Default::default);
    row.status.as_ref().unwrap_or(&NONE)
}

/// What the collector says is wrong.
fn remarks(row: &Row) -> Vec<String> {
    let status = status(row);
    let of_gpus = status
        .gpus
        .iter()
        .filter(|gpu| !gpu.problem.is_empty())
        .map(|gpu| format!("{}: {}", gpu.gpu, gpu.problem));
    let gap = |gap: &v1::Gap| {
        format!(
            "Samples lost from {} to {} UTC: {}",
            time(gap.start_time, "UTC"),
            time(gap.end_time, "UTC"),
            gap.cause
        )
    };
    status.problems.iter().cloned().chain(of_gpus).chain(status.gaps.iter().map(gap)).collect()
}

fn state(row: &Row) -> (Tone, &'static str) {
    let troubles = [
        (row.silent, (Tone::Bad, "Silent")),
        (row.skewed, (Tone::Bad, "Clock is off")),
        (status(row).backlog_bytes > BACKLOG_BYTES_MAX, (Tone::Warning, "Behind")),
        (!remarks(row).is_empty(), (Tone::Warning, "Has a problem")),
        (row.uncollected, (Tone::Busy, "No collector")),
    ];
    troubles.into_iter().find(|(applies, _)| *applies).map_or((Tone::Good, "Reporting"), |(_, state)| state)
}

async fn all_collectors(visit: &Visit) -> Result<Vec<Row>, Status> {
    let mut api = visit.api();
    Ok(all_pages!(
        api.list_collectors(v1::ListCollectorsRequest { show_uncollected: true, ..Default::default() })
            .collectors
    ))
}

fn node_count(rows: &[Row], is_counted: impl Fn(Tone) -> bool) -> usize {
    BTreeSet::from_iter(rows.iter().filter(|row| is_counted(state(row).0)).map(|row| &status(row).node)).len()
}

pub(crate) async fn troubled_node_count(visit: &Visit) -> Result<usize, Status> {
    Ok(node_count(&all_collectors(visit).await?, |tone| tone <= Tone::Warning))
}

fn size(bytes: &str) -> String {
    match bytes.parse::<i64>().unwrap_or_default() {
        large if large >= 1_000_000 => format!("{} MB", count(large / 1_000_000)),
        small => format!("{} kB", small / 1000),
    }
}

fn heading(row: &Row) -> Markup {
    let node = &status(row).node;
    html! {
        (link(&links::map("", "", &[("node", node)]), node, if status(row).guest { "In a virtual machine" } else { "" }))
        @for remark in remarks(row).iter().take(REMARKS_MAX) { small { (text(remark)) } }
    }
}

pub(crate) async fn collectors(visit: &Visit) -> Shown {
    let mut rows = all_collectors(visit).await?;
    rows.sort_by_cached_key(|row| (state(row).0, -status(row).backlog_bytes));
    // A collector that has not been heard has no figures.
    let heard = |row: &Row, figure: i64| row.skew_ms.map(|_| figure.to_string()).unwrap_or_default();
    let columns = vec![
        Column::text("Node", |row| status(row).node.clone()).shown(heading),
        Column::text("State", |row| state(row).1.to_owned()).shown(|row| badge(state(row))),
        Column::text("Last heard", |row: &Row| from_now(row.last_contact_time))
            .ordered(|row| instant_of(row.last_contact_time).map_or(0, |time| time.millis())),
        Column::number("Backlog", move |row| heard(row, status(row).backlog_bytes), size),
        Column::number(
            "Clock",
            move |row: &Row| heard(row, row.skew_ms()),
            |millis| format!("{} ms", count(millis)),
        ),
        Column::number("GPUs", move |row| heard(row, status(row).gpus.len() as i64), str::to_owned),
        Column::text("Version", |row| status(row).version.clone()),
    ];
    let list = List::new(["collector", "collectors"], columns).search(|row| status(row).node.clone()).filter(
        ("state", "State"),
        |row| state(row).1.to_owned(),
        str::to_owned,
    );

    let tile = |label, tone, detail| {
        let nodes = node_count(&rows, |own| own == tone);
        Tile::new(label, count(nodes), if nodes == 1 { "node" } else { "nodes" }, detail)
            .marked(tone, nodes > 0)
    };
    let content = html! {
        @if !rows.is_empty() {
            (tiles([
                tile("Silent, or clock off", Tone::Bad, "Their time is not observed, or is misplaced."),
                tile("Behind, or with a problem", Tone::Warning, "A backlog of over 10 MB counts as behind."),
                tile("No collector", Tone::Busy, "In the inventory, and never heard from."),
                tile("Reporting", Tone::Good, "Heard within the last minute."),
            ]))
        }
        section.card { (list.show(visit, &rows, "No collector has been in contact. Run gpuledger collect on each node.")) }
    };
    Frame::new("collectors", "Collectors").show(visit, &content)
}
