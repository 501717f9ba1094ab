//! Finds upheld disputes whose period was lowered again afterwards, and so may be credited twice.

use gpuledger_api::v1;
use gpuledger_core::reconcile::audit::{Discrepancies, DiscrepancyKind, Scope};
use gpuledger_core::{Amount, Period};
use gpuledger_ledger::{Ledger, Snapshot};

use crate::failure::Answer;
use crate::lookup::Case;

/// The warning for a dispute of which `again` may have been credited a second time.
pub(crate) fn credited_twice(case: &Case, again: Amount) -> Option<String> {
    (again > Amount::ZERO).then(|| {
        format!(
            "Other changes have lowered {} since the dispute was upheld, so {} {} may be credited twice.",
            case.period,
            case.currency.print(again),
            case.currency
        )
    })
}

fn upheld(
    ledger: &Ledger,
    snapshot: &Snapshot,
    is_wanted: impl Fn(&v1::Dispute) -> bool,
) -> Answer<Vec<Case>> {
    let ids: Vec<i64> = ledger.admin_state(|admin| {
        let all = admin.disputes.by_id.values().filter(|recorded| recorded.position <= snapshot.position);
        let all = all.map(|recorded| &recorded.dispute);
        all.filter(|each| each.upheld_amount.is_some() && is_wanted(each)).map(|each| each.id).collect()
    });
    ids.into_iter().map(|id| Case::find(ledger, snapshot, id)).collect()
}

fn note(ledger: &Ledger, snapshot: &Snapshot, case: &Case, found: &mut Discrepancies) -> Answer<()> {
    // A snapshot keeps what it works out, so each contract has one of its own.
    let again = case.credited_again(ledger, &snapshot.clone())?;
    if let Some(warning) = credited_twice(case, again) {
        found
            .note(DiscrepancyKind::CreditedTwice, Some(&case.contract), case.dispute.id)
            .worth((case.currency, case.currency.exact(again)))
            .facts([&case.fact_name(snapshot)?])
            .say(warning);
    }
    Ok(())
}

/// Adds those of the scope's period.
pub(super) fn note_disputes(
    ledger: &Ledger,
    snapshot: &Snapshot,
    scope: &Scope,
    found: &mut Discrepancies,
) -> Answer<()> {
    let period = scope.period.to_string();
    let is_in_scope = |dispute: &v1::Dispute| {
        dispute.period == period && scope.only.is_none_or(|only| only.id.as_str() == dispute.contract)
    };
    upheld(ledger, snapshot, is_in_scope)?.iter().try_for_each(|case| note(ledger, snapshot, case, found))
}

/// Those that a close of `period` is the first to bill or to follow, each with its own period. `contract` is
/// empty for all.
pub(crate) fn disputes_at_close(
    ledger: &Ledger,
    snapshot: &Snapshot,
    contract: &str,
    period: Period,
) -> Answer<Vec<(Period, Discrepancies)>> {
    let mut all = Vec::new();
    for case in upheld(ledger, snapshot, |dispute| contract.is_empty() || dispute.contract == contract)? {
        let Some(terms) = snapshot.book.billed_contract(&case.contract).filter(|_| case.period <= period)
        else {
            continue;
        };
        let last = snapshot.book.closed_periods(&case.contract).last();
        let is_news = last.is_none_or(|last| last.is_corrections_only || last.period < case.period)
            || snapshot.clone().reconciler().reached_periods(terms)?.contains(&case.period);
        if is_news {
            let mut found = Discrepancies::default();
            note(ledger, snapshot, &case, &mut found)?;
            all.push((case.period, found));
        }
    }
    Ok(all)
}
