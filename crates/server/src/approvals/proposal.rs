//! A write that waits, as it is stored and as its approver reads it.

use gpuledger_api::clock;
use gpuledger_api::v1::{self, Approval};
use gpuledger_core::facts::Fact;
use gpuledger_core::reconcile::{Lowering, Stakes};
use gpuledger_core::reports::Report;
use gpuledger_core::{Amount, Telemetry};
use gpuledger_ledger::{Ledger, Write};

use super::lowerings::{lowering_message, stakes_between};
use crate::failure::{Answer, Failure};
use crate::lookup::{LISTED_MAX, describe_change, listed, read_changes};

/// `write` must have no more than one report.
pub(super) fn proposal_of(write: &Write) -> Approval {
    let mut proposal = Approval {
        changes: write.changes.iter().map(Into::into).collect(),
        request_id: write.request_id.clone(),
        dispute: write.dispute.clone(),
        ..Approval::default()
    };
    match write.reports.first() {
        Some(Report::Allocation(partial)) => proposal.reported_allocation = Some(partial.into()),
        Some(Report::Item(used)) => proposal.reported_item = Some(used.into()),
        None => {}
    }
    proposal
}

/// The step of a dispute is left out, since the ledger takes that from the approval itself.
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
    proposal.descriptions =
        listed(names.map(|name| describe_change(&name, before.book.get(&name), after.book.get(&name))));

    let Stakes { lowerings, open_ended } = stakes_between(&before, &after)?;
    let unvalued = open_ended.iter().map(|clause| format!("Beyond the amounts here, {clause}."));
    let ended = write.changes.iter().filter(|change| change.void).filter_map(|change| {
        match before.book.get(&change.name)? {
            Fact::Contract(contract) => Some(format!("{} would no longer be billed at all.", contract.id)),
            _ => None,
        }
    });
    proposal.effects = listed(lowerings.iter().map(effect_in_words).chain(unvalued).chain(ended));
    if proposal.effects.is_empty() {
        proposal.effects.push("As things stand, it changes no amount.".to_owned());
    }
    let lowered = lowerings.iter().filter(|lowering| lowering.amount > Amount::ZERO);
    proposal.lowerings = lowered.take(LISTED_MAX).map(lowering_message).collect();
    Ok(proposal)
}

/// What `write` would do to the customers' money, in the words that an approver would read.
pub(crate) fn effects_of(ledger: &Ledger, write: &Write) -> Answer<Vec<String>> {
    let proposal = Approval { state: v1::ApprovalState::Pending.into(), ..proposal_of(write) };
    Ok(reviewed(ledger, proposal)?.effects)
}

fn effect_in_words(Lowering { contract, currency, amount, .. }: &Lowering) -> String {
    let direction = if *amount > Amount::ZERO { "less" } else { "more" };
    format!(
        "{contract} would owe {} {currency} {direction}, now and to come.",
        currency.print((*amount).max(-*amount))
    )
}
