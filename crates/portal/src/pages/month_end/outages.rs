//! A month's outages, with those first that nobody has classified.

use gpuledger_api::v1::{self, fact::Kind};
use gpuledger_api::{clock, fields};
use gpuledger_core::{Period, Span, Zone};
use gpuledger_render::cause_in_words;
use maud::{Markup, html};
use tonic::Status;

use crate::forms::edit_address;
use crate::layout::parts::{Tone, badge, link};
use crate::layout::records::incident_place;
use crate::layout::words::{capitalized, length, time};
use crate::layout::{Column, Frame, List};
use crate::pages::links;
use crate::web::{Shown, Visit, all_pages};

const NOTE_CHARACTERS_MAX: usize = 200;

#[derive(Clone)]
pub(crate) struct Outage {
    name: String,
    pub(crate) incident: v1::Incident,
    span: Span,
    /// A collector recorded it, and no person has since. Until one does, it counts as the provider's fault.
    pub(crate) is_unclassified: bool,
}

impl Outage {
    fn state(&self) -> (Tone, &'static str) {
        match (self.is_unclassified, self.span.contains(clock::now())) {
            (true, _) => (Tone::Warning, "To classify"),
            (false, true) => (Tone::Busy, "Going on"),
            (false, false) => (Tone::Good, "Classified"),
        }
    }

    fn cause(&self) -> String {
        let keyword = match self.incident.cause() {
            v1::Cause::Unspecified => v1::Cause::Provider,
            known => known,
        };
        capitalized(&cause_in_words(&keyword.as_str_name().trim_start_matches("CAUSE_").to_lowercase()))
    }

    fn length(&self) -> i64 {
        Span::new(self.span.start, self.span.end.min(clock::now().max(self.span.start))).length()
    }
}

/// The outages that touch the month, in UTC.
pub(crate) async fn outages_in(visit: &Visit, period: Period) -> Result<Vec<Outage>, Status> {
    let all = visit.figures("outages", |mut api| async move {
        let request = v1::ListFactsRequest { kind: "incidents".to_owned(), ..Default::default() };
        let mut all = Vec::new();
        for version in all_pages!(api.list_facts(request).versions) {
            let change = version.change.unwrap_or_default();
            let Some(Kind::Incident(incident)) = change.fact.and_then(|fact| fact.kind) else { continue };
            let Ok(span) = fields::span(incident.start_time, incident.end_time) else { continue };
            // A collector's versions name their fault, and keep the revision of the version before.
            let is_unclassified = change.reference.starts_with("faults/") && change.revision == 0;
            all.push(Outage { name: change.name, incident, span, is_unclassified });
        }
        Ok(all)
    });
    let month = period.span(&Zone::default());
    let mut outages =
        Vec::from_iter(all.get().await?.value.iter().filter(|outage| outage.span.overlaps(month)).cloned());
    outages.sort_by_cached_key(|outage| (outage.state().0, -outage.length()));
    Ok(outages)
}

pub(crate) fn outage_list(visit: &Visit, outages: &[Outage]) -> Markup {
    let heading = |row: &Outage| {
        link(
            &links::record(&row.name),
            &incident_place(&row.incident),
            &String::from_iter(row.incident.note.chars().take(NOTE_CHARACTERS_MAX)),
        )
    };
    let mut columns = vec![
        Column::text("On", |row: &Outage| incident_place(&row.incident)).shown(heading),
        Column::text("State", |row: &Outage| row.state().1.to_owned()).shown(|row| badge(row.state())),
        Column::text("Cause", Outage::cause),
        Column::text("From, UTC", |row: &Outage| time(row.incident.start_time, "UTC"))
            .ordered(|row| row.span.start.millis()),
        Column::text("For", |row: &Outage| length(row.length())).ordered(Outage::length),
    ];
    if visit.is_writer() {
        let back = visit.here(&[]);
        columns.push(Column::plain("Action", move |row: &Outage| html! {
            a.button href=[edit_address(&row.name, &back)] { @if row.is_unclassified { "Classify" } @else { "Change" } }
        }));
    }
    List::new(["outage", "outages"], columns)
        .search(|row| format!("{} {}", incident_place(&row.incident), row.incident.note))
        .filter(("state", "State"), |row| row.state().1.to_owned(), str::to_owned)
        .filter(("cause", "Cause"), Outage::cause, str::to_owned)
        .show(visit, outages, "No outage is on record for this month.")
}

pub(crate) async fn outages(visit: &Visit) -> Shown {
    let period = visit.period_or_last()?;
    let all = outages_in(visit, period).await?;
    let actions = html! { @if visit.is_writer() { a.button href=(links::new_record(visit, "incidents", &[])) { "Record an outage" } } };
    Frame::new("outages", "Outages")
        .month(period)
        .lead("An outage that a collector found counts as the provider's fault, and earns SLA credits, until someone says otherwise.")
        .actions(actions)
        .show(visit, &html! { section.card { (outage_list(visit, &all)) } })
}
