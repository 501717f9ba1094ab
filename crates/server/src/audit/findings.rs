//! The audit of a period, and acknowledgements of what it finds.

use gpuledger_api::fields::{missing, optional, parsed, stamp};
use gpuledger_api::{clock, v1};
use gpuledger_core::facts::Kind;
use gpuledger_core::reconcile::audit::{Discrepancy, HoursGap, Scope, Thresholds, printed};
use gpuledger_core::{Invalid, Period, Zone, exact, quote};
use gpuledger_ledger::{Ledger, Note, Snapshot};
use rust_decimal::Decimal;

use crate::facts::check_remark;
use crate::failure::{Answer, Failure};
use crate::invoices::{self, Tolerance};
use crate::loose_ends::note_approvals;
use crate::paging::{Paging, as_of, snapshot};
use crate::reports::optional_contract;

const PAGE_SIZES: (usize, usize) = (100, 1000);
const NAMES_MAX: usize = 100;

/// Fills in the defaults of `given`.
pub(crate) fn read_thresholds(given: &mut v1::Thresholds) -> Result<(Thresholds, Tolerance), Invalid> {
    let read = |field: &str, text: &mut Option<String>, default: &str| -> Result<Decimal, Invalid> {
        let value = exact::parse_decimal(text.get_or_insert_with(|| default.to_owned()))
            .map_err(|it| it.at(field))?;
        if value < Decimal::ZERO {
            return Err(Invalid::new("it is negative", "give 0 to see everything").at(field));
        }
        Ok(value)
    };
    let thresholds = Thresholds {
        min_hours: read("min_hours", &mut given.min_hours, "0.1")?,
        unallocated_percent: read("unallocated_percent", &mut given.unallocated_percent, "1")?,
        idle_percent: read("idle_percent", &mut given.idle_percent, "30")?,
        unobserved_percent: read("unobserved_percent", &mut given.unobserved_percent, "1")?,
        active_percent: read("active_percent", &mut given.active_percent, "5")?,
        concession_percent: read("concession_percent", &mut given.concession_percent, "10")?,
        skew_seconds: read("skew_seconds", &mut given.skew_seconds, "5")?,
    };
    let hours = read("invoice_hours", &mut given.invoice_hours, "0.01")?;
    Ok((thresholds, Tolerance { hours, amount: read("invoice_amount", &mut given.invoice_amount, "0.01")? }))
}

/// With every finding, and no page token.
fn whole_audit(
    ledger: &Ledger,
    snapshot: &Snapshot,
    request: &v1::GetAuditRequest,
) -> Answer<v1::GetAuditResponse> {
    let (period, mut applied) =
        (parsed("period", &request.period)?, request.thresholds.clone().unwrap_or_default());
    let (thresholds, tolerance) = read_thresholds(&mut applied).map_err(|fault| fault.at("thresholds"))?;
    let zone: Zone = optional("time_zone", &request.time_zone)?.unwrap_or_default();
    let skews = ledger.registers(|registers| {
        let nodes = registers.skews.iter().filter_map(|(node, all)| Some((node.parse().ok()?, all)));
        nodes
            .flat_map(|(node, all)| all.iter().map(move |(time, skew)| (Clone::clone(&node), *time, *skew)))
            .collect()
    });
    let only = optional_contract(snapshot, &request.contract)?;
    let scope = Scope { period, zone, only, thresholds, skews };
    let (mut found, gaps) = snapshot.reconciler().audit(&scope)?;
    if request.compare_invoices || !request.invoices.is_empty() {
        invoices::compare(snapshot, &scope, &request.invoices, tolerance, &mut found)?;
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

/// With its latest acknowledgement, if it has one.
pub(crate) fn acknowledged(ledger: &Ledger, found: Discrepancy, period: Period) -> v1::AuditFinding {
    let mut finding = message(found, period);
    attach(ledger.registers(|it| it.acknowledgements.get(&finding.id).cloned()), &mut finding);
    finding
}

fn attach(acknowledgement: Option<v1::Acknowledgement>, finding: &mut v1::AuditFinding) {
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

pub(crate) fn audit(ledger: &Ledger, mut request: v1::GetAuditRequest) -> Answer<v1::GetAuditResponse> {
    let page = Paging::take(&mut request.page_size, &mut request.page_token, request.as_of)
        .open(ledger, &request, PAGE_SIZES)?;
    let (mut audit, seen) = (whole_audit(ledger, &page.snapshot, &request)?, page.number()?.unwrap_or(0));
    if seen > 0 {
        audit.gaps.clear();
    }
    let rest = (1..).zip(std::mem::take(&mut audit.findings)).filter(|(number, _)| *number > seen);
    let (findings, next_page_token) = page.fill(rest.map(Ok), |(number, _)| number.to_string())?;
    Ok(v1::GetAuditResponse {
        findings: findings.into_iter().map(|(_, it)| it).collect(),
        next_page_token,
        ..audit
    })
}

pub(crate) fn acknowledge(
    ledger: &Ledger,
    request: v1::AcknowledgeFindingRequest,
) -> Answer<v1::AcknowledgeFindingResponse> {
    let v1::AcknowledgeFindingRequest { finding_id, note, audit, actor } = request;
    check_remark("note", &note)?;
    if note.trim().is_empty() {
        return Err(missing("note").into());
    }
    let period: Period = parsed("finding_id", finding_id.split('/').next().unwrap_or_default())?;
    let audit = v1::GetAuditRequest { period: period.to_string(), ..audit.unwrap_or_default() };
    let findings = whole_audit(ledger, &snapshot(ledger, audit.as_of)?, &audit)?.findings;
    let mut finding = findings.into_iter().find(|it| it.id == finding_id).ok_or_else(|| {
        Failure::NotFound(format!(
            "the audit of {period} has no finding {}; check the id, and give the options of the audit that showed it",
            quote(&finding_id)
        ))
    })?;
    let (hours, amount) = (finding.hours.clone(), finding.amount.clone());
    let given = v1::Acknowledgement {
        finding_id,
        note,
        hours,
        amount,
        caveat_count: finding.caveat_count,
        ..Default::default()
    };
    ledger.note((&actor, clock::now()), |_| Answer::Ok(Some(Note::Acknowledgement(given))))?;
    attach(ledger.registers(|it| it.acknowledgements.get(&finding.id).cloned()), &mut finding);
    Ok(v1::AcknowledgeFindingResponse { finding: Some(finding) })
}
