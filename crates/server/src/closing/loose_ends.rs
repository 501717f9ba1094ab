//! What a close warns of, and a strict close waits for: the audit's findings that may be money on no statement.

use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::reconcile::audit::{Discrepancies, DiscrepancyKind, Scope};
use gpuledger_core::{Period, Zone};
use gpuledger_ledger::{Ledger, Snapshot};

use crate::audit::{acknowledged, note_approvals, read_thresholds};
use crate::failure::Answer;

/// Of one contract, and of those that belong to none.
const LISTED_MAX: usize = 100;
const SENTENCES_MAX: usize = 3;
const NAMED_IN_SHORT_MAX: usize = 2;

/// Those that nobody has acknowledged as they now are, largest first.
#[derive(Default)]
pub(crate) struct LooseEnds {
    by_contract: BTreeMap<String, Vec<v1::Finding>>,
    pub(crate) of_no_contract: Vec<v1::Finding>,
}

impl LooseEnds {
    pub(crate) fn find(
        ledger: &Ledger,
        snapshot: &Snapshot,
        period: Period,
        is_strict: bool,
    ) -> Answer<Self> {
        let (thresholds, _) = read_thresholds(&mut v1::Thresholds::default())?;
        let scope = Scope { period, zone: Zone::default(), only: None, thresholds, skews: Vec::new() };
        let (reconciler, mut waiting) = (snapshot.reconciler(), Discrepancies::default());
        note_approvals(ledger, snapshot, &scope, &mut waiting);
        let mut all: Vec<_> = reconciler
            .loose_ends(&scope)?
            .into_iter()
            .chain(waiting.largest_first())
            .map(|it| (period, it))
            .collect();
        if let Some(entry) = first_entry_since_last_close(ledger, snapshot, period) {
            all.extend(reconciler.late_loose_ends(&scope, entry)?);
        }
        let mut found = Self::default();
        for (of_period, discrepancy) in all {
            let owner = discrepancy.contract.clone().filter(|id| snapshot.book.billed_contract(id).is_some());
            // The statement's own finding blocks that already, unless that statement is closed.
            let is_told =
                of_period == period && owner.is_some() && discrepancy.kind == DiscrepancyKind::UnknownGpu;
            let finding = acknowledged(ledger, discrepancy, of_period);
            if is_told || (finding.acknowledgement.is_some() && !finding.grown) {
                continue;
            }
            let list = match owner {
                Some(id) => found.by_contract.entry(id.to_string()).or_default(),
                None => &mut found.of_no_contract,
            };
            // Each kind is listed, since a waiver names the kinds that it lifts.
            if list.len() < LISTED_MAX || list.iter().all(|listed| listed.kind != finding.kind) {
                list.push(at_close(finding, is_strict));
            }
        }
        Ok(found)
    }

    pub(crate) fn take_own(&mut self, contract: &str) -> Vec<v1::Finding> {
        self.by_contract.remove(contract).unwrap_or_default()
    }

    /// One finding for each kind among those of no contract, small enough to repeat for every contract.
    pub(crate) fn in_short(&self) -> Vec<v1::Finding> {
        let mut kinds: BTreeMap<&str, Vec<&v1::Finding>> = BTreeMap::new();
        self.of_no_contract.iter().for_each(|finding| kinds.entry(&finding.kind).or_default().push(finding));
        let short = |(kind, alike): (&str, Vec<&v1::Finding>)| v1::Finding {
            kind: kind.to_owned(),
            blocks_close: alike.iter().any(|finding| finding.blocks_close),
            message: "It belongs to no contract, and is listed among the loose ends.".to_owned(),
            subjects: alike.iter().take(NAMED_IN_SHORT_MAX).filter_map(|it| it.audit_id.clone()).collect(),
            count: alike.len() as i64,
            ..Default::default()
        };
        kinds.into_iter().map(short).collect()
    }
}

fn at_close(found: v1::AuditFinding, is_strict: bool) -> v1::Finding {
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

/// Of the statements of the latest period before `period` that has any, the entry of the first.
fn first_entry_since_last_close(ledger: &Ledger, snapshot: &Snapshot, period: Period) -> Option<u64> {
    let book = &snapshot.book;
    let latest =
        book.billed_contracts().filter_map(|it| book.closed(&it.id).rfind(|closed| closed.period < period));
    let first = latest.max_by_key(|closed| (closed.period, -closed.number))?;
    Some(ledger.locate_statement(first.number)?.entry)
}
