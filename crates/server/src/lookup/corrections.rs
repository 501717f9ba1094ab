//! The corrections that came after a closed statement.

use gpuledger_api::fields::parsed;
use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_ledger::Snapshot;

use super::contracts::contract;
use super::statements::closed_statement;
use crate::failure::Answer;

/// The corrections of `statement`'s period on later statements, and then the one that waits on a draft.
pub(crate) fn later_corrections(
    present: &Snapshot,
    statement: &v1::Statement,
) -> Answer<Vec<v1::LaterCorrection>> {
    let Some(number) = statement.number.filter(|_| !statement.corrections_only) else {
        return Ok(Vec::new());
    };
    let contract = contract(present, &statement.contract)?;
    let period: Period = parsed("period", &statement.period)?;

    let mut found = Vec::new();
    for closed in present.book.closed_periods(&contract.id).iter().filter(|closed| closed.number > number) {
        let later = closed_statement(present, closed.number)?;
        let own = later.corrections.into_iter().find(|correction| correction.period == statement.period);
        found.extend(own.map(|correction| v1::LaterCorrection {
            statement_number: later.number,
            period: later.period,
            amount: correction.amount,
        }));
    }

    let reconciler = present.reconciler();
    let carrier = reconciler.carrier(contract, period).unwrap_or(period);
    let waiting =
        reconciler.draft(contract, period, true)?.map(|draft| draft.corrections).unwrap_or_default();
    found.extend(waiting.iter().find(|correction| correction.period == period).map(|correction| {
        v1::LaterCorrection {
            statement_number: None,
            period: carrier.to_string(),
            amount: contract.currency.print(correction.amount()),
        }
    }));
    Ok(found)
}
