//! The events that are not of facts: those of statements, approvals, disputes and collectors.

use std::collections::BTreeSet;

use gpuledger_api::fields::text_of;
use gpuledger_api::v1::{self, ApprovalState, DisputeAction};
use gpuledger_core::Currency;
use gpuledger_core::facts::FactName;
use gpuledger_core::reconcile::watch::{EventKind, Happening, Marks};
use gpuledger_ledger::{Ledger, Position, RecordedDispute, Snapshot};

use super::found::Found;
use crate::failure::Answer;
use crate::ingest::Collectors;

/// What the subject of a node's marks begins with.
const NODES: &str = "nodes/";

pub(super) fn find_statements(
    ledger: &Ledger,
    snapshot: &Snapshot,
    since: Position,
    found: &mut Found,
) -> Answer<()> {
    for number in snapshot.numbers_after(ledger.last_number_at(since)) {
        let Some(v1::Statement { contract, period, currency_code, money, .. }) =
            snapshot.closed_statement(number)?
        else {
            continue;
        };
        let due = money.unwrap_or_default().due;
        let currency: Currency = currency_code.parse()?;
        let message = format!("Statement {number} for {period} is closed, with {due} {currency} due.");
        let happening = Happening {
            period: Some(period.parse()?),
            amount: Some((currency, currency.read(&due)?)),
            ..Happening::new(EventKind::StatementClosed, Some(&contract.parse()?), message)
        };
        found.add(happening).statement_number = Some(number);
    }
    Ok(())
}

pub(super) fn find_approvals(ledger: &Ledger, snapshot: &Snapshot, since: Position, found: &mut Found) {
    ledger.admin_state(|admin| {
        let steps = &admin.approval_steps;
        let new = steps[steps.partition_point(|(position, ..)| *position <= since)..].iter();
        for (_, id, state) in new.take_while(|(position, ..)| *position <= snapshot.position) {
            let Some(approval) = admin.approvals.get(id) else { continue };
            let decided = |verb: &str| {
                (EventKind::ApprovalDecided, format!("{} has {verb} write {id}.", approval.decided_by))
            };
            let (kind, message) = match state {
                ApprovalState::Approved => decided("approved"),
                ApprovalState::Rejected => decided("rejected"),
                _ => {
                    let reason = approval.reasons.first().map_or("", String::as_str);
                    (
                        EventKind::ApprovalWaiting,
                        format!("Write {id} waits for a second person, because {reason}."),
                    )
                }
            };
            found.add(Happening::new(kind, None, message)).approval_id = Some(*id);
        }
    });
}

/// Returns the names of the claims that these disputes' steps wrote, so that they get no second event.
pub(super) fn find_disputes(
    ledger: &Ledger,
    snapshot: &Snapshot,
    since: Position,
    found: &mut Found,
) -> Answer<BTreeSet<FactName>> {
    ledger.admin_state(|admin| {
        let mut claims = BTreeSet::new();
        let steps = &admin.disputes.steps;
        let new = steps[steps.partition_point(|(position, ..)| *position <= since)..].iter();
        for (_, id, index) in new.take_while(|(position, ..)| *position <= snapshot.position) {
            let Some(RecordedDispute { dispute, .. }) = admin.disputes.by_id.get(id) else { continue };
            let Some(step) = dispute.history.get(*index) else { continue };
            let (kind, what) = match step.action() {
                DisputeAction::Opened => (EventKind::DisputeWaiting, "was opened"),
                DisputeAction::Replied if step.by_customer => {
                    (EventKind::DisputeWaiting, "has a new message")
                }
                DisputeAction::Replied => (EventKind::DisputeAnswered, "was answered"),
                DisputeAction::Upheld => (EventKind::DisputeDecided, "was upheld"),
                DisputeAction::PartlyUpheld => (EventKind::DisputeDecided, "was upheld in part"),
                DisputeAction::Rejected => (EventKind::DisputeDecided, "was rejected"),
                DisputeAction::Withdrawn => (EventKind::DisputeDecided, "was withdrawn"),
                DisputeAction::Proposed | DisputeAction::ProposalRejected | DisputeAction::Unspecified => {
                    continue;
                }
            };
            let contract = dispute.contract.parse()?;
            let period = dispute.period.parse()?;
            let currency: Currency = dispute.currency_code.parse()?;
            let printed =
                if kind == EventKind::DisputeDecided { step.amount.as_ref() } else { Some(&dispute.amount) };
            let claim = dispute.sla_claim.then(|| FactName::of_claim(&contract, period));
            let happening = Happening {
                period: Some(period),
                amount: printed
                    .map(|amount| currency.read(amount))
                    .transpose()?
                    .map(|amount| (currency, amount)),
                subject: text_of(claim.as_ref()),
                ..Happening::new(kind, Some(&contract), format!("Dispute {id}, about {period}, {what}."))
            };
            found.add(happening).dispute_id = Some(*id);
            claims.extend(claim.filter(|_| step.action() != DisputeAction::Replied));
        }
        Ok(claims)
    })
}

/// Heartbeats are kept only in memory, so a server that has just started knows of no silence yet.
pub(super) fn find_silences(
    ledger: &Ledger,
    snapshot: &Snapshot,
    collectors: &Collectors,
    has_listened: bool,
    found: &mut Found,
) {
    let marked: BTreeSet<String> = ledger.admin_state(|admin| {
        let subjects = admin.events.marks.range(NODES.to_owned()..).map(|(subject, _)| subject);
        subjects.map_while(|subject| subject.strip_prefix(NODES)).map(str::to_owned).collect()
    });
    let unheard = collectors.unheard_nodes(snapshot);

    for node in marked.difference(&unheard) {
        found.set_marks(format!("{NODES}{node}"), Marks::new());
    }
    for node in unheard.difference(&marked).filter(|_| has_listened) {
        let message = format!("No collector on {node} has been heard for a minute.");
        found.add(Happening {
            subject: node.clone(),
            ..Happening::new(EventKind::CollectorSilent, None, message)
        });
        found.set_marks(format!("{NODES}{node}"), [("silent".to_owned(), String::new())].into());
    }
}
