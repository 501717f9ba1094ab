//! The events that are not of facts: those of statements, approvals and collectors.

use std::collections::BTreeSet;

use gpuledger_api::v1::{self, ApprovalState};
use gpuledger_core::Currency;
use gpuledger_core::reconcile::watch::{EventKind, Happening, Marks};
use gpuledger_ledger::{Ledger, Position, Snapshot};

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
