//! Findings as messages, each with its latest acknowledgement.

use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_core::facts::Kind;
use gpuledger_core::reconcile::audit::{Discrepancy, printed};
use gpuledger_core::{Period, exact};
use gpuledger_ledger::Ledger;

/// The most GPUs, and the most facts, that a finding names.
const NAMES_MAX: usize = 100;

/// The message for a discrepancy, with its latest acknowledgement if it has one.
pub(crate) fn acknowledged(ledger: &Ledger, found: Discrepancy, period: Period) -> v1::AuditFinding {
    let mut finding = message(found, period);
    attach_acknowledgement(ledger, &mut finding);
    finding
}

/// Adds the finding's latest acknowledgement, and says whether the finding has grown since then.
pub(crate) fn attach_acknowledgement(ledger: &Ledger, finding: &mut v1::AuditFinding) {
    let acknowledgement = ledger.admin_state(|admin| admin.acknowledgements.get(&finding.id).cloned());
    let size = |text: &str| exact::parse_decimal(text).unwrap_or_default().abs();
    finding.grown = acknowledgement.as_ref().is_some_and(|then| {
        size(&finding.hours) > size(&then.hours)
            || size(finding.amount()) > size(then.amount())
            || finding.caveat_count > then.caveat_count
    });
    finding.acknowledgement = acknowledgement;
}

fn message(found: Discrepancy, period: Period) -> v1::AuditFinding {
    let kind = found.kind;
    let contract = found.contract.map(|id| id.to_string());
    let hours = printed(&found.hours);

    let mut id_parts = vec![period.to_string(), kind.to_string()];
    id_parts.extend(contract.clone());
    if !found.subject.is_empty() {
        id_parts.push(found.subject.clone());
    }

    v1::AuditFinding {
        id: id_parts.join("/"),
        kind: kind.to_string(),
        contract,
        summary: kind.summary(&found.subject, &hours),
        gpus: found.gpus.iter().take(NAMES_MAX).map(ToString::to_string).collect(),
        gpu_count: found.gpus.len() as i64,
        start_time: found.span.and_then(|span| stamp(span.start)),
        end_time: found.span.and_then(|span| stamp(span.end)),
        hours,
        in_gap: kind.is_in_gap(),
        amount: found.value.as_ref().map(|(currency, value)| currency.print(currency.round(value))),
        currency_code: found.value.map(|(currency, _)| currency.to_string()),
        evidence: found.evidence,
        facts: found.facts.iter().take(NAMES_MAX).map(ToString::to_string).collect(),
        next_step: kind.next_step().to_owned(),
        acknowledgement: None,
        grown: false,
        worst_gpus: found
            .worst
            .iter()
            .map(|part| v1::GpuHours { gpu: part.gpu.to_string(), hours: printed(&part.hours) })
            .collect(),
        caveat_count: found.facts.iter().filter(|name| name.is(Kind::Caveat)).count() as i64,
    }
}
