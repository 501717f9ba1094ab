//! What a write would do to the amounts due.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::{clock, v1};
use gpuledger_core::reconcile::Reconciler;
use gpuledger_core::{Amount, ContractId, Currency, Period};
use gpuledger_ledger::{Ledger, Snapshot, Write, Written};

use super::queue::Approvals;
use crate::failure::Answer;
use crate::labels::check_label;

#[derive(Default)]
pub(crate) struct Preview {
    pub(crate) due_changes: Vec<v1::DueChange>,
    pub(crate) approval_reasons: Vec<String>,
}

fn dues(
    snapshot: &Snapshot,
    reconciler: &Reconciler<'_>,
    id: &ContractId,
) -> Answer<BTreeMap<Period, (Currency, Amount)>> {
    let Some(contract) = snapshot.book.billed_contract(id) else { return Ok(BTreeMap::new()) };
    Ok(reconciler
        .dues(contract)?
        .into_iter()
        .map(|(period, due)| (period, (contract.currency, due)))
        .collect())
}

/// In order of contract, then period. A statement of nothing that comes or goes is no change.
pub(crate) fn due_changes(before: &Snapshot, after: &Snapshot) -> Answer<Vec<v1::DueChange>> {
    let ids: BTreeSet<&ContractId> =
        before.book.billed_contracts().chain(after.book.billed_contracts()).map(|it| &it.id).collect();
    let reconcilers = (before.reconciler(), after.reconciler());
    let mut changes = Vec::new();
    for id in ids {
        let (old, new) = (dues(before, &reconcilers.0, id)?, dues(after, &reconcilers.1, id)?);
        for period in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let sides = [old.get(period), new.get(period)];
            if sides[0] == sides[1] || sides.iter().flatten().all(|(_, due)| *due == Amount::ZERO) {
                continue;
            }
            let [before, after] = sides.map(|side| side.map(|(currency, due)| currency.print(*due)));
            let code =
                |side: Option<&(Currency, Amount)>| side.map(|it| it.0.to_string()).unwrap_or_default();
            changes.push(v1::DueChange {
                contract: id.to_string(),
                period: period.to_string(),
                before,
                after,
                currency_code: code(sides[1].or(sides[0])),
                before_currency_code: code(sides[0].or(sides[1])),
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
    let approval_reasons = approvals.limits.of_write(ledger, &write)?;
    Ok((written, Preview { due_changes: due_changes(&before, &after)?, approval_reasons }))
}
