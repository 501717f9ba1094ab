//! One record with its history, and the records behind a line, a finding or a blocker.

use gpuledger_api::v1;
use gpuledger_render::sheet::counted;
use maud::{Markup, html};
use tonic::{Code, Status};

use super::links;
use crate::forms::edit_address;
use crate::layout::Frame;
use crate::layout::parts::{Tone, badge, card, details, text};
use crate::layout::records::{fields_of, title_of};
use crate::layout::words::time;
use crate::web::{Shown, Visit, address, all_pages};

/// A page shows no more records, or versions of one, than this.
const SHOWN_MAX: usize = 20;

/// The latest versions of the first few of `names`.
pub(super) async fn latest_versions(visit: &Visit, names: &[String]) -> Result<Vec<v1::FactVersion>, Status> {
    let mut api = visit.api();
    let mut versions = Vec::new();
    for name in names.iter().take(SHOWN_MAX) {
        match api.get_fact(v1::GetFactRequest { name: name.clone(), as_of: None }).await {
            Ok(answer) => versions.extend(answer.into_inner().version),
            // A record that waits for approval is not in the ledger yet.
            Err(status) if status.code() == Code::NotFound => {}
            Err(status) => return Err(status),
        }
    }
    Ok(versions)
}

fn recorded(version: &v1::FactVersion) -> String {
    let actor = if version.actor.is_empty() { "someone unnamed" } else { &version.actor };
    format!("Recorded by {actor}, {} UTC", time(version.record_time, "UTC"))
}

/// The buttons that change a record, for a visitor who may. They return to this page.
fn record_actions(visit: &Visit, change: &v1::FactChange) -> Markup {
    let back = visit.here(&[]);
    html! {
        @if visit.is_writer() && !change.void {
            @if let Some(edit) = edit_address(&change.name, &back) { a.button href=(edit) { "Change" } }
            a.button href=(address("records/withdraw", &[("name", &change.name), ("back", &back)])) { "Withdraw" }
        }
    }
}

/// Each record with who recorded it and when.
pub(super) fn record_rows(visit: &Visit, versions: &[v1::FactVersion]) -> Markup {
    html! {
        ul.records {
            @for (version, change) in versions.iter().take(SHOWN_MAX).filter_map(|version| Some((version, version.change.as_ref()?))) {
                li {
                    span {
                        a href=(links::record(&change.name)) { (text(&title_of(change))) }
                        @if change.void { " " (badge((Tone::Plain, "Withdrawn"))) }
                        small { (text(&recorded(version))) @if !change.reason.is_empty() { ": " (text(&change.reason)) } }
                    }
                    span.buttons { (record_actions(visit, change)) }
                }
            }
        }
        @if versions.len() > SHOWN_MAX { p.note { "And " (counted(versions.len() - SHOWN_MAX, "more record")) "." } }
    }
}

pub(super) async fn page(visit: &Visit) -> Shown {
    let mut api = visit.api();
    let request = v1::ListFactVersionsRequest { name: visit.asked("name").to_owned(), ..Default::default() };
    let versions = all_pages!(api.list_fact_versions(request).versions);
    let changes = || versions.iter().rev().filter_map(|version| version.change.as_ref());
    let current = changes().next().cloned().unwrap_or_default();

    let content = html! {
        @for (index, version) in versions.iter().enumerate().rev().take(SHOWN_MAX) {
            @let change = version.change.clone().unwrap_or_default();
            @let remarks = [("Why", &change.reason), ("Reference", &change.reference)].map(|(label, text)| (label.to_owned(), text.clone()));
            (card(&format!("Version {}{}", index + 1, if change.void { ": withdrawn" } else { "" }), &html! {
                p.note { (text(&recorded(version))) "." }
                (details(fields_of(&change).into_iter().chain(remarks)))
            }))
        }
        @if versions.len() > SHOWN_MAX { p.note { "The command gpuledger history lists the earlier versions." } }
    };
    let title = title_of(changes().find(|change| change.fact.is_some()).unwrap_or(&current));
    let state = if current.void { (Tone::Plain, "Withdrawn") } else { (Tone::Good, "In force") };
    Frame::new("changes", title)
        .badge(badge(state))
        .actions(record_actions(visit, &current))
        .show(visit, &content)
}
