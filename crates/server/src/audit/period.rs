//! Runs the audit of one period.

use std::collections::BTreeSet;

use gpuledger_api::fields::{optional, parsed};
use gpuledger_api::v1;
use gpuledger_core::facts::{Change, Contract, Fact, FactName, Kind};
use gpuledger_core::reconcile::audit::{
    Bridge, BridgeStep, Discrepancies, DiscrepancyKind, HoursGap, Scope, printed,
};
use gpuledger_core::{Amount, ContractId, Instant, Millis, NodeId, Zone};
use gpuledger_ledger::{Ledger, Snapshot};

use super::disputes::note_disputes;
use super::findings::acknowledged;
use super::groups::groups_of;
use super::invoices::compare_invoices;
use super::thresholds::read_thresholds;
use crate::failure::Answer;
use crate::lookup::{as_of, optional_contract, read_period};

/// The audit with all of its findings on one page.
pub(crate) fn whole_audit(
    ledger: &Ledger,
    snapshot: &Snapshot,
    request: &v1::GetAuditRequest,
) -> Answer<v1::GetAuditResponse> {
    let period = read_period("period", &request.period)?;
    let mut applied = request.thresholds.clone().unwrap_or_default();
    let (thresholds, tolerance) =
        read_thresholds(&mut applied).map_err(|invalid| invalid.at("thresholds"))?;
    let zone: Zone = optional("time_zone", &request.time_zone)?.unwrap_or_default();
    let kinds = request.kinds.iter().map(|kind| parsed("kinds", kind));
    let kinds: BTreeSet<DiscrepancyKind> = kinds.collect::<Result<_, _>>()?;
    let skews = recorded_skews(ledger);
    let only = optional_contract(snapshot, &request.contract)?;
    let scope = Scope { period, zone, only, thresholds, skews };

    let (mut found, gaps) = snapshot.reconciler().audit(&scope)?;
    if request.compare_invoices || !request.invoices.is_empty() {
        compare_invoices(snapshot, &scope, &request.invoices, tolerance, &mut found)?;
    }
    note_approvals(ledger, snapshot, &scope, &mut found);
    note_disputes(ledger, snapshot, &scope, &mut found)?;
    let month = period.span(&scope.zone);
    let written = snapshot.position_at(month.start + -1)? + 1..=snapshot.position_at(month.end + -1)?;
    snapshot.reconciler().audit_favours(&scope, written, &mut found)?;

    let wanted =
        found.largest_first().into_iter().filter(|found| kinds.is_empty() || kinds.contains(&found.kind));
    let findings = Vec::from_iter(wanted.map(|mut discrepancy| {
        discrepancy.worst.retain(|_| request.with_details);
        acknowledged(ledger, discrepancy, period)
    }));
    let gap_message = |gap: &HoursGap| {
        let contract = snapshot.book.billed_contract(&gap.contract).filter(|_| request.with_details);
        gap_message(gap, contract.map(|contract| bridge_message(gap, contract)))
    };
    Ok(v1::GetAuditResponse {
        period: period.to_string(),
        thresholds: Some(applied),
        groups: groups_of(&findings)?,
        findings,
        gaps: gaps.iter().map(gap_message).collect(),
        next_page_token: String::new(),
        as_of: as_of(snapshot),
        time_zone: scope.zone.to_string(),
    })
}

/// Each time that a node's clock was found to be off, and by how much.
fn recorded_skews(ledger: &Ledger) -> Vec<(NodeId, Instant, Millis)> {
    ledger.admin_state(|admin| {
        let mut skews = Vec::new();
        for (node, of_node) in &admin.skews {
            let Ok(node) = node.parse::<NodeId>() else { continue };
            skews.extend(of_node.iter().map(|(time, skew)| (node.clone(), *time, *skew)));
        }
        skews
    })
}

fn bridge_message(gap: &HoursGap, contract: &Contract) -> v1::Bridge {
    let currency = contract.currency;
    let Bridge { reserved, overage, unallocated, idle, unobserved, down } = &gap.bridge;
    let money = |step: &BridgeStep| currency.round(&step.value);
    let lost: Amount = [unallocated, idle, unobserved, down].map(money).into_iter().sum();
    let left = money(reserved) + money(overage) - lost;
    let step = |step: &BridgeStep| {
        Some(v1::BridgeStep { hours: printed(&step.hours), amount: currency.print(money(step)) })
    };
    v1::Bridge {
        customer: contract.customer.clone(),
        currency_code: currency.to_string(),
        reserved: step(reserved),
        overage: step(overage),
        unallocated: step(unallocated),
        idle: step(idle),
        unobserved: step(unobserved),
        down: step(down),
        active: Some(v1::BridgeStep { hours: printed(&gap.active), amount: currency.print(left) }),
    }
}

fn gap_message(gap: &HoursGap, bridge: Option<v1::Bridge>) -> v1::HoursGap {
    v1::HoursGap {
        bridge,
        contract: gap.contract.to_string(),
        reserved: printed(&gap.reserved),
        active: printed(&gap.active),
        gap: printed(&(&gap.reserved - &gap.active)),
        in_findings: printed(&gap.in_findings),
        below_thresholds: printed(&gap.below_thresholds),
        credited_down: printed(&gap.credited_down),
        overage: printed(&gap.overage),
    }
}

/// Adds the writes that wait for a second person, and could change the scope's period.
pub(crate) fn note_approvals(ledger: &Ledger, snapshot: &Snapshot, scope: &Scope, found: &mut Discrepancies) {
    let pending: Vec<v1::Approval> = ledger.admin_state(|admin| {
        let approvals = admin.approvals.values();
        approvals.filter(|approval| approval.state() == v1::ApprovalState::Pending).cloned().collect()
    });
    for approval in pending {
        let changes = approval.changes.into_iter().filter_map(|change| Change::try_from(change).ok());
        let allocation = approval.reported_allocation.map(|message| (Kind::Allocation, message.id));
        let reported = allocation.or(approval.reported_item.map(|message| (Kind::ItemUse, message.id)));
        let reported =
            reported.and_then(|(kind, id)| Some((FactName::with_id(kind, &id.parse().ok()?), None)));
        for (name, proposed) in changes.map(|change| (change.name, change.fact)).chain(reported) {
            let fact = proposed.as_ref().or_else(|| snapshot.book.get(&name));
            let contract: Option<&ContractId> = fact.and_then(Fact::contract);
            let is_later =
                matches!(fact, Some(Fact::Concession(concession)) if concession.period > scope.period);
            if !is_later && scope.only.is_none_or(|only| contract == Some(&only.id)) {
                let entry = found.note(DiscrepancyKind::AwaitingApproval, contract, approval.id);
                entry.facts([&name]).say(format!("It waits because {}.", approval.reasons.join(", and ")));
            }
        }
    }
}
