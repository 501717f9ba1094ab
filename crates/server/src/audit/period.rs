//! Runs the audit of one period.

use gpuledger_api::fields::{optional, parsed};
use gpuledger_api::v1;
use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::reconcile::audit::{Discrepancies, DiscrepancyKind, HoursGap, Scope, printed};
use gpuledger_core::{ContractId, Zone};
use gpuledger_ledger::{Ledger, Snapshot};

use super::findings::acknowledged;
use super::invoices::compare_invoices;
use super::thresholds::read_thresholds;
use crate::failure::Answer;
use crate::lookup::{as_of, optional_contract};

/// With every finding, and no page token.
pub(crate) fn whole_audit(
    ledger: &Ledger,
    snapshot: &Snapshot,
    request: &v1::GetAuditRequest,
) -> Answer<v1::GetAuditResponse> {
    let (period, mut applied) =
        (parsed("period", &request.period)?, request.thresholds.clone().unwrap_or_default());
    let (thresholds, tolerance) = read_thresholds(&mut applied).map_err(|fault| fault.at("thresholds"))?;
    let zone: Zone = optional("time_zone", &request.time_zone)?.unwrap_or_default();
    let skews = ledger.admin_state(|admin| {
        let nodes = admin.skews.iter().filter_map(|(node, all)| Some((node.parse().ok()?, all)));
        nodes
            .flat_map(|(node, all)| all.iter().map(move |(time, skew)| (Clone::clone(&node), *time, *skew)))
            .collect()
    });
    let only = optional_contract(snapshot, &request.contract)?;
    let scope = Scope { period, zone, only, thresholds, skews };
    let (mut found, gaps) = snapshot.reconciler().audit(&scope)?;
    if request.compare_invoices || !request.invoices.is_empty() {
        compare_invoices(snapshot, &scope, &request.invoices, tolerance, &mut found)?;
    }
    note_approvals(ledger, snapshot, &scope, &mut found);
    let findings = found.largest_first().into_iter().map(|it| acknowledged(ledger, it, period)).collect();
    Ok(v1::GetAuditResponse {
        period: period.to_string(),
        thresholds: Some(applied),
        findings,
        gaps: gaps.iter().map(gap_message).collect(),
        next_page_token: String::new(),
        as_of: as_of(snapshot),
        time_zone: scope.zone.to_string(),
    })
}

fn gap_message(gap: &HoursGap) -> v1::HoursGap {
    v1::HoursGap {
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
        admin.approvals.values().filter(|it| it.state() == v1::ApprovalState::Pending).cloned().collect()
    });
    for approval in pending {
        for change in approval.changes.into_iter().filter_map(|change| Change::try_from(change).ok()) {
            let fact = change.fact.as_ref().or_else(|| snapshot.book.get(&change.name));
            let contract: Option<&ContractId> = fact.and_then(Fact::contract);
            let is_later =
                matches!(fact, Some(Fact::Concession(concession)) if concession.period > scope.period);
            if !is_later && scope.only.is_none_or(|only| contract == Some(&only.id)) {
                let entry = found.note(DiscrepancyKind::AwaitingApproval, contract, approval.id);
                entry
                    .facts([&change.name])
                    .say(format!("It waits because {}.", approval.reasons.join(", and ")));
            }
        }
    }
}
