//! The collectors, as the server last heard of them.

use std::collections::BTreeSet;

use gpuledger_api::v1;

use crate::page::{Page, Row, Surface, grouped, local_time};

pub fn method_name(method: v1::SampleMethod) -> String {
    match method {
        v1::SampleMethod::Unspecified => "none".to_owned(),
        known => known.as_str_name().trim_start_matches("SAMPLE_METHOD_").to_lowercase(),
    }
}

pub fn nodes(collectors: &[v1::Collector]) -> String {
    let mut page = Page::default();
    node_table(&mut page, collectors);
    page.into_text()
}

pub fn node_table(page: &mut impl Surface, collectors: &[v1::Collector]) {
    if collectors.is_empty() {
        page.paragraph(0, "No collector has been in contact.");
    } else {
        let header = ["Node", "Last contact, UTC", "Backlog, bytes", "Skew, ms", "GPUs", "Source", "Version"];
        page.table("llrrrl", Row::from_iter(header), collectors.iter().map(row));
    }
}

fn row(collector: &v1::Collector) -> Row {
    let status = collector.status.clone().unwrap_or_default();
    let Some(skew) = collector.skew_ms else {
        return Row {
            notes: vec!["SILENT since the server started.".to_owned()],
            ..Row::from_iter([status.node])
        };
    };
    let sources: BTreeSet<String> = status.gpus.iter().map(|gpu| method_name(gpu.method())).collect();
    let mut row = Row::from_iter([
        if status.guest { format!("{} (guest)", status.node) } else { status.node },
        local_time(collector.last_contact_time, "UTC"),
        grouped(&status.backlog_bytes.to_string()),
        grouped(&skew.to_string()),
        status.gpus.len().to_string(),
        Vec::from_iter(sources).join(", "),
        status.version,
    ]);

    if collector.silent {
        row.notes.push("SILENT for over a minute.".to_owned());
    }
    if collector.skewed {
        row.notes.push("SKEWED: its samples are placed at the wrong time. Set its clock.".to_owned());
    }
    row.notes.extend(status.problems);
    for gpu in status.gpus.iter().filter(|gpu| !gpu.problem.is_empty()) {
        row.notes.push(format!("{}: {}", gpu.gpu, gpu.problem));
    }
    for gap in &status.gaps {
        let start = local_time(gap.start_time, "UTC");
        let end = local_time(gap.end_time, "UTC");
        row.notes.push(format!("GAP from {start} to {end}: {}", gap.cause));
    }
    row
}
