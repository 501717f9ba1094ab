//! A change that waits for a second person, as its approver reads it.

use gpuledger_api::v1;
use maud::{Markup, html};

use super::kinds::kind_in_words;
use super::parts::{details, message, text};
use super::records::{described, fields_of, title_of};
use super::words::{month, readable, sentence};

/// A proposal shows no more of its records than this.
const RECORDS_MAX: usize = 10;

/// What kind of change it is, in a few words. It needs none of the approval's `changes`.
pub(crate) fn proposal_title(approval: &v1::Approval) -> String {
    match (&approval.dispute, &approval.waiver) {
        (Some(dispute), _) => format!("Uphold dispute {} of {}", dispute.id, dispute.contract),
        (_, Some(waiver)) => format!("Close {} for {} with a waiver", month(&waiver.period), waiver.contract),
        _ => {
            let reason = approval.reasons.first().map_or("a change", String::as_str);
            sentence(&readable(reason.split(", above the limit").next().unwrap_or(reason)))
                .trim_end_matches('.')
                .to_owned()
        }
    }
}

/// One of the API's descriptions, without the record's name where a heading has that already.
fn what_changes(description: &str) -> String {
    let fields = description.split_once(": ").filter(|_| description.starts_with("Amends "));
    described(fields.or(description.split_once(", which has ")).map_or(description, |(_, fields)| fields))
}

pub(crate) fn proposal(approval: &v1::Approval) -> Markup {
    // Only its description has what an amended record said before, and a reported use at all.
    let is_needed = |description: &&String| !description.starts_with("Adds ") || approval.changes.is_empty();
    html! {
        @if let Some(waiver) = &approval.waiver {
            @let kinds = Vec::from_iter(waiver.finding_kinds.iter().map(|kind| kind_in_words(kind)));
            (details([("In spite of", kinds.join("; "))]))
            blockquote { (message(&waiver.reason)) }
        }
        @for step in approval.dispute.iter().flat_map(|dispute| &dispute.history) {
            blockquote { (message(&step.text)) }
            @for caution in &step.cautions { p.notice { (readable(caution)) } }
        }
        @for change in approval.changes.iter().take(RECORDS_MAX) {
            h3 { @if change.void { "Withdraw: " } (text(&title_of(change))) }
            (details(fields_of(change).into_iter().chain([("Why".to_owned(), change.reason.clone())])))
        }
        @if approval.changes.len() > RECORDS_MAX { p { "And " (approval.changes.len() - RECORDS_MAX) " more." } }
        @for description in approval.descriptions.iter().filter(is_needed) { p.note { (text(&what_changes(description))) } }
    }
}

pub(crate) fn proposal_money(approval: &v1::Approval) -> Markup {
    html! {
        @for effect in &approval.effects { p { (readable(effect)) } }
        @if approval.waiver.is_some() {
            p { "The statement is issued as its draft stands, though it may be wrong." }
            @for reason in &approval.reasons { p { (sentence(&readable(reason))) } }
        }
        @if approval.dispute.is_some() { p { "If the month is closed, a credit note is issued at once." } }
    }
}
