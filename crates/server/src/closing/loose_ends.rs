//! What a close warns of, and a strict close waits for: the audit's findings that may be money
//! on no statement.

use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::reconcile::audit::{Discrepancies, Discrepancy, DiscrepancyKind, Scope};
use gpuledger_core::{Period, Zone};
use gpuledger_ledger::{Ledger, Snapshot};

use crate::audit::{acknowledged, disputes_at_close, note_approvals, read_thresholds};
use crate::failure::Answer;

/// How many loose ends are listed for one contract, and for no contract. Only new kinds are added beyond it.
const LISTED_MAX: usize = 100;
/// The most sentences of evidence in a loose end's message.
const SENTENCES_MAX: usize = 3;
/// The most loose ends that a summary names.
const NAMED_IN_SUMMARY_MAX: usize = 2;

/// The loose ends that nobody has acknowledged as they now are, largest first.
#[derive(Default)]
pub(super) struct LooseEnds {
    by_contract: BTreeMap<String, Vec<v1::Finding>>,
    pub(super) of_no_contract: Vec<v1::Finding>,
}

impl LooseEnds {
    pub(super) fn find(
        ledger: &Ledger,
        snapshot: &Snapshot,
        request: &v1::ClosePeriodRequest,
        period: Period,
    ) -> Answer<Self> {
        let mut all = if request.corrections { Vec::new() } else { of_period(ledger, snapshot, period)? };
        for (period, found) in disputes_at_close(ledger, snapshot, &request.contract, period)? {
            all.extend(found.largest_first().into_iter().map(|discrepancy| (period, discrepancy)));
        }
        // Nothing blocks a statement of corrections.
        let is_strict = request.strict && !request.corrections;

        let mut found = Self::default();
        for (of_period, discrepancy) in all {
            let owner = discrepancy.contract.clone().filter(|id| snapshot.book.billed_contract(id).is_some());
            // A draft has its own finding for an unknown GPU, which blocks it already. A
            // closed statement's does not.
            let is_on_draft =
                of_period == period && owner.is_some() && discrepancy.kind == DiscrepancyKind::UnknownGpu;
            let finding = acknowledged(ledger, discrepancy, of_period);
            if is_on_draft || (finding.acknowledgement.is_some() && !finding.grown) {
                continue;
            }

            let list = match owner {
                Some(id) => found.by_contract.entry(id.to_string()).or_default(),
                None => &mut found.of_no_contract,
            };
            // Each kind is listed, since a waiver names the kinds that it lifts.
            if list.len() < LISTED_MAX || list.iter().all(|listed| listed.kind != finding.kind) {
                list.push(close_finding(finding, is_strict));
            }
        }
        Ok(found)
    }

    pub(super) fn take_own(&mut self, contract: &str) -> Vec<v1::Finding> {
        self.by_contract.remove(contract).unwrap_or_default()
    }

    /// One finding for each kind among the loose ends of no contract, small enough to repeat
    /// for every contract.
    pub(super) fn summaries(&self) -> Vec<v1::Finding> {
        let mut kinds: BTreeMap<&str, Vec<&v1::Finding>> = BTreeMap::new();
        for finding in &self.of_no_contract {
            kinds.entry(&finding.kind).or_default().push(finding);
        }
        let summary = |(kind, alike): (&str, Vec<&v1::Finding>)| v1::Finding {
            kind: kind.to_owned(),
            blocks_close: alike.iter().any(|finding| finding.blocks_close),
            message: "It belongs to no contract, and is listed among the loose ends.".to_owned(),
            subjects: alike
                .iter()
                .take(NAMED_IN_SUMMARY_MAX)
                .filter_map(|finding| finding.audit_id.clone())
                .collect(),
            count: alike.len() as i64,
            ..Default::default()
        };
        kinds.into_iter().map(summary).collect()
    }
}

/// What the close of `period` is the first to show, each with the period that it is of.
fn of_period(ledger: &Ledger, snapshot: &Snapshot, period: Period) -> Answer<Vec<(Period, Discrepancy)>> {
    let (thresholds, _) = read_thresholds(&mut v1::Thresholds::default())?;
    let scope = Scope { period, zone: Zone::default(), only: None, thresholds, skews: Vec::new() };
    let reconciler = snapshot.reconciler();
    let mut waiting = Discrepancies::default();
    note_approvals(ledger, snapshot, &scope, &mut waiting);

    let own = reconciler.loose_ends(&scope)?.into_iter().chain(waiting.largest_first());
    let mut all = Vec::from_iter(own.map(|discrepancy| (period, discrepancy)));
    if let Some(entry) = first_entry_since_last_close(ledger, snapshot, period) {
        all.extend(reconciler.late_loose_ends(&scope, entry)?);
    }
    Ok(all)
}

/// An audit's finding in the form that a close reports.
fn close_finding(found: v1::AuditFinding, is_strict: bool) -> v1::Finding {
    let sentences = found.evidence.iter().take(SENTENCES_MAX).map(String::as_str);
    v1::Finding {
        blocks_close: is_strict,
        message: [found.summary.as_str()].into_iter().chain(sentences).collect::<Vec<_>>().join(" "),
        kind: found.kind,
        remedy: found.next_step,
        count: found.gpu_count.max(1),
        subjects: found.contract.into_iter().chain(found.gpus).collect(),
        facts: found.facts,
        hours: Some(found.hours),
        audit_id: Some(found.id),
    }
}

/// The journal entry of the first statement that was issued for the latest closed period before `period`.
fn first_entry_since_last_close(ledger: &Ledger, snapshot: &Snapshot, period: Period) -> Option<u64> {
    let book = &snapshot.book;
    let latest = book.billed_contracts().filter_map(|contract| {
        book.closed_periods(&contract.id)
            .iter()
            .rfind(|closed| closed.period < period && !closed.is_corrections_only)
    });
    let first = latest.max_by_key(|closed| (closed.period, -closed.number))?;
    Some(ledger.locate_statement(first.number)?.entry)
}
