//! Findings as messages, each with its latest acknowledgement.

use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_core::facts::Kind;
use gpuledger_core::reconcile::audit::{Discrepancy, printed};
use gpuledger_core::{Period, exact};
use gpuledger_ledger::Ledger;

const NAMES_MAX: usize = 100;

/// With its latest acknowledgement, if it has one.
pub(crate) fn acknowledged(ledger: &Ledger, found: Discrepancy, period: Period) -> v1::AuditFinding {
    let mut finding = message(found, period);
    attach_acknowledgement(
        ledger.admin_state(|it| it.acknowledgements.get(&finding.id).cloned()),
        &mut finding,
    );
    finding
}

pub(crate) fn attach_acknowledgement(
    acknowledgement: Option<v1::Acknowledgement>,
    finding: &mut v1::AuditFinding,
) {
    let size = |text: &str| exact::parse_decimal(text).unwrap_or_default().abs();
    finding.grown = (acknowledgement.as_ref()).is_some_and(|then| {
        size(&finding.hours) > size(&then.hours)
            || size(finding.amount()) > size(then.amount())
            || finding.caveat_count > then.caveat_count
    });
    finding.acknowledgement = acknowledgement;
}

fn message(found: Discrepancy, period: Period) -> v1::AuditFinding {
    let (kind, contract, hours) =
        (found.kind, found.contract.map(|id| id.to_string()), printed(&found.hours));
    let subject = Some(found.subject.clone()).filter(|it| !it.is_empty());
    let id: Vec<String> =
        [period.to_string(), kind.to_string()].into_iter().chain(contract.clone()).chain(subject).collect();
    v1::AuditFinding {
        id: id.join("/"),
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
        caveat_count: found.facts.iter().filter(|name| name.is(Kind::Caveat)).count() as i64,
    }
}
