//! A write that waits, as it is stored and as its approver reads it.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::v1::{self, Approval};
use gpuledger_api::{clock, json};
use gpuledger_core::facts::{Fact, FactName};
use gpuledger_core::reconcile::{Lowering, Stakes};
use gpuledger_core::reports::Report;
use gpuledger_core::{Amount, Telemetry};
use gpuledger_ledger::{Ledger, Snapshot, Write};
use serde_json::Value;

use super::lowerings::{lowering_message, stakes_between};
use crate::failure::{Answer, Failure};
use crate::lookup::read_changes;

/// The most sentences in a list, the most lowerings, and the most fields that one sentence names.
const LISTED_MAX: usize = 100;

/// `write` must have no more than one report.
pub(super) fn proposal_of(write: &Write) -> Approval {
    let mut proposal = Approval {
        changes: write.changes.iter().map(Into::into).collect(),
        request_id: write.request_id.clone(),
        ..Approval::default()
    };
    match write.reports.first() {
        Some(Report::Allocation(partial)) => proposal.reported_allocation = Some(partial.into()),
        Some(Report::Item(used)) => proposal.reported_item = Some(used.into()),
        None => {}
    }
    proposal
}

pub(super) fn proposed_write(proposal: &Approval) -> Answer<Write> {
    let mut write = Write {
        request_id: proposal.request_id.clone(),
        actor: proposal.proposed_by.clone(),
        ..Write::default()
    };
    read_changes(proposal.changes.clone(), &mut write.changes)?;
    if let Some(message) = proposal.reported_allocation.clone() {
        write.reports.push(Report::Allocation(message.try_into()?));
    }
    if let Some(message) = proposal.reported_item.clone() {
        write.reports.push(Report::Item(message.try_into()?));
    }
    Ok(write)
}

/// A waiting write with what it would change and cost, as the ledger stands now.
pub(crate) fn reviewed(ledger: &Ledger, mut proposal: Approval) -> Answer<Approval> {
    if proposal.state() != v1::ApprovalState::Pending || proposal.waiver.is_some() {
        return Ok(proposal);
    }
    let write = proposed_write(&proposal)?;
    let [before, after] = match ledger.preview(&write, clock::now()).map_err(Failure::from) {
        Ok((_, sides)) => sides,
        Err(Failure::Disk(error)) => return Err(Failure::Disk(error)),
        Err(refusal) => {
            proposal.effects = vec![format!("It can no longer be carried out: {refusal}.")];
            return Ok(proposal);
        }
    };
    after.check_wanted()?;

    let names =
        write.changes.iter().map(|change| change.name.clone()).chain(write.reports.iter().map(Report::name));
    proposal.descriptions = listed(names.map(|name| describe(&name, &before, &after)));

    let Stakes { lowerings, open_ended } = stakes_between(&before, &after)?;
    let unvalued = open_ended.iter().map(|clause| format!("Beyond the amounts here, {clause}."));
    proposal.effects = listed(lowerings.iter().map(effect_in_words).chain(unvalued));
    if proposal.effects.is_empty() {
        proposal.effects.push("As things stand, it changes no amount.".to_owned());
    }
    let lowered = lowerings.iter().filter(|lowering| lowering.amount > Amount::ZERO);
    proposal.lowerings = lowered.take(LISTED_MAX).map(lowering_message).collect();
    Ok(proposal)
}

fn listed(mut sentences: impl Iterator<Item = String>) -> Vec<String> {
    let mut first = Vec::from_iter(sentences.by_ref().take(LISTED_MAX));
    let rest = sentences.count();
    first.extend((rest > 0).then(|| format!("And {rest} more.")));
    first
}

fn effect_in_words(Lowering { contract, currency, amount, .. }: &Lowering) -> String {
    let direction = if *amount > Amount::ZERO { "less" } else { "more" };
    format!(
        "{contract} would owe {} {currency} {direction}, now and to come.",
        currency.print((*amount).max(-*amount))
    )
}

fn describe(name: &FactName, before: &Snapshot, after: &Snapshot) -> String {
    let [old, new] = [before, after].map(|side| side.book.get(name).map(fields_of));
    let all = |fields: BTreeMap<String, String>| {
        listed(fields.into_iter().map(|(field, value)| format!("{field} {value}"))).join(", ")
    };
    match (old, new) {
        (old, new) if old == new => format!("Leaves {name} as it is."),
        (Some(old), Some(new)) => {
            let fields = BTreeSet::from_iter(old.keys().chain(new.keys()));
            let changed =
                fields.into_iter().filter(|field| old.get(*field) != new.get(*field)).map(|field| {
                    let [was, is] =
                        [&old, &new].map(|side| side.get(field).map_or("nothing", String::as_str));
                    format!("{field} from {was} to {is}")
                });
            format!("Amends {name}: {}.", listed(changed).join(", "))
        }
        (Some(old), None) => format!("Withdraws {name}, which has {}.", all(old)),
        (None, new) => format!("Adds {name}, with {}.", all(new.unwrap_or_default())),
    }
}

/// The fields that are set, by their paths in the API's JSON, such as `prices[0].rate`.
fn fields_of(fact: &Fact) -> BTreeMap<String, String> {
    let message = json::to_json(&v1::Fact::from(fact)).unwrap_or_default();
    let content = message.as_object().into_iter().flat_map(|kinds| kinds.values());
    let mut to_visit = Vec::from_iter(content.map(|value| (String::new(), value)));
    let mut fields = BTreeMap::new();
    while let Some((path, value)) = to_visit.pop() {
        match value {
            Value::Object(inner) => {
                let dot = if path.is_empty() { "" } else { "." };
                to_visit.extend(inner.iter().map(|(key, value)| (format!("{path}{dot}{key}"), value)));
            }
            Value::Array(items) => {
                to_visit.extend(
                    items.iter().enumerate().map(|(index, value)| (format!("{path}[{index}]"), value)),
                );
            }
            Value::Null | Value::Bool(false) => {}
            Value::String(text) if text.is_empty() || text.ends_with("_UNSPECIFIED") => {}
            Value::String(text) => _ = fields.insert(path, text.clone()),
            other => _ = fields.insert(path, other.to_string()),
        }
    }
    fields
}
