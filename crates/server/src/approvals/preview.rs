//! What a write would do to the amounts due.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::{clock, v1};
use gpuledger_core::{Amount, ContractId, Currency, Period, Telemetry};
use gpuledger_ledger::{Ledger, Snapshot, Write, Written};

use super::queue::Approvals;
use crate::failure::Answer;
use crate::labels::check_label;

/// What a write would do. It is empty for a write that was stored.
#[derive(Default)]
pub(crate) struct Preview {
    pub(crate) due_changes: Vec<v1::DueChange>,
    /// Why the write would wait for a second person, if it would.
    pub(crate) approval_reasons: Vec<String>,
}

/// What each of a contract's drafts asks for, by period.
fn dues(snapshot: &Snapshot, id: &ContractId) -> Answer<BTreeMap<Period, (Currency, Amount)>> {
    snapshot.check_wanted()?;
    let Some(contract) = snapshot.book.billed_contract(id) else { return Ok(BTreeMap::new()) };
    let dues = snapshot.clone().reconciler().dues(contract)?;
    Ok(dues.into_iter().map(|(period, due)| (period, (contract.currency, due))).collect())
}

/// The amounts due that differ, in order of contract and then period. A draft for zero that appears or
/// disappears is no change.
fn due_changes(before: &Snapshot, after: &Snapshot) -> Answer<Vec<v1::DueChange>> {
    let reached = after.book.contracts_reached_after(before.position);
    let contracts = [before, after].into_iter().flat_map(|side| side.book.billed_among(reached.as_ref()));
    let ids: BTreeSet<&ContractId> = contracts.map(|contract| &contract.id).collect();
    let print = |(currency, due): &(Currency, Amount)| currency.print(*due);
    let code = |(currency, _): &(Currency, Amount)| currency.to_string();

    let mut changes = Vec::new();
    for id in ids {
        let old_dues = dues(before, id)?;
        let new_dues = dues(after, id)?;
        for period in old_dues.keys().chain(new_dues.keys()).collect::<BTreeSet<_>>() {
            let old = old_dues.get(period);
            let new = new_dues.get(period);
            let is_zero = old.into_iter().chain(new).all(|(_, due)| *due == Amount::ZERO);
            if old == new || is_zero {
                continue;
            }
            changes.push(v1::DueChange {
                contract: id.to_string(),
                period: period.to_string(),
                before: old.map(print),
                after: new.map(print),
                currency_code: new.or(old).map(code).unwrap_or_default(),
                before_currency_code: old.or(new).map(code).unwrap_or_default(),
            });
        }
    }
    Ok(changes)
}

/// Stores `write`, or with `validate_only` works out what it would do to the amounts due.
pub(crate) fn write_or_preview(
    ledger: &Ledger,
    approvals: &Approvals,
    write: Write,
    validate_only: bool,
) -> Answer<(Written, Preview)> {
    check_label("request_id", &write.request_id)?;
    if !validate_only {
        return Ok((approvals.write(ledger, write)?, Preview::default()));
    }
    let (written, [before, after]) = ledger.preview(&write, clock::now())?;
    let approval_reasons = approvals.limits.verdict_on(ledger, &write)?.reasons;
    Ok((written, Preview { due_changes: due_changes(&before, &after)?, approval_reasons }))
}
