//! What a request can have added to a statement: a breakdown, and its incidents. Neither is signed. For a closed
//! statement, both are worked out from what was known at its close.

use gpuledger_api::fields::{optional, parsed};
use gpuledger_api::v1;
use gpuledger_core::reconcile::{Breakdown, Dimension};
use gpuledger_core::{Amount, Invalid, Period, quote};
use gpuledger_ledger::{Ledger, Snapshot};

use super::contracts::contract;
use super::incidents::add_incidents;
use super::statements::{at_close, closed_statement, find_statement};
use crate::failure::{Answer, Failure};

/// With more parts, a statement might not fit in an answer.
const VALUES_MAX: usize = 1000;

pub(crate) struct Extras {
    by: Option<Dimension>,
    /// Empty for the whole statement.
    part: String,
    with_incidents: bool,
}

impl Extras {
    pub(crate) fn read(
        by: &str,
        part: &str,
        with_incidents: bool,
        is_forecast: bool,
    ) -> Result<Self, Invalid> {
        let by = optional("by", by)?;
        if by.is_none() && !part.is_empty() {
            return Err(Invalid::new("a part is of a breakdown", "name its label in `by`").at("part"));
        }
        if by.is_some() && is_forecast {
            return Err(Invalid::new("a forecast has no use to break down", "leave it out").at("by"));
        }
        Ok(Self { by, part: part.trim().to_owned(), with_incidents: with_incidents && !is_forecast })
    }

    /// `statement` must be from the snapshot `present`. Returns `None` if it lacks the part that is asked for.
    pub(crate) fn add_to(
        &self,
        ledger: &Ledger,
        present: &Snapshot,
        mut statement: v1::Statement,
    ) -> Answer<Option<v1::Statement>> {
        if self.by.is_none() && !self.with_incidents {
            return Ok(Some(statement));
        }
        let basis = at_close(ledger, &statement)?.unwrap_or_else(|| present.clone());
        let id = parsed("contract", &statement.contract)?;
        let previous = match basis.book.closed_periods(&id).last() {
            Some(last) => at_close(ledger, &closed_statement(&basis, last.number)?)?,
            None => None,
        };

        if self.with_incidents && self.part.is_empty() {
            add_incidents(&mut statement, &basis, previous.as_ref())?;
        }
        let Some(by) = &self.by else { return Ok(Some(statement)) };
        let mut breakdown = breakdown_of(&statement, &basis, previous.as_ref(), by)?;
        if self.part.is_empty() {
            breakdown.keep_largest(VALUES_MAX);
        } else {
            breakdown.0.retain(|name, _| name.to_string() == self.part);
        }
        statement.breakdown_by = Some(by.to_string());
        statement.set_breakdown(&breakdown, parsed("currency_code", &statement.currency_code)?);
        if self.part.is_empty() {
            return Ok(Some(statement));
        }
        Ok(statement.breakdown.first().cloned().map(|part| statement.only_part(part)))
    }
}

/// The statement that `request` names, with all that it asks for.
pub(crate) fn statement_as_asked(
    ledger: &Ledger,
    snapshot: &Snapshot,
    request: &v1::GetStatementRequest,
) -> Answer<v1::Statement> {
    let extras = Extras::read(&request.by, &request.part, request.with_incidents, request.forecast)?;
    let no_part = || {
        let part = quote(&request.part);
        Failure::NotFound(format!("the statement has no part {part}; its breakdown lists those that it has"))
    };
    extras.add_to(ledger, snapshot, find_statement(snapshot, request)?)?.ok_or_else(no_part)
}

/// `basis` is what the statement was worked out from, and `previous` the same of the contract's last one before it.
fn breakdown_of(
    statement: &v1::Statement,
    basis: &Snapshot,
    previous: Option<&Snapshot>,
    by: &Dimension,
) -> Answer<Breakdown> {
    let terms = contract(basis, &statement.contract)?;
    let reconciler = basis.reconciler();
    let own: Period = parsed("period", &statement.period)?;
    let mut breakdown = if statement.corrections_only {
        Breakdown::default()
    } else {
        reconciler.breakdown(terms, own, by)?
    };

    let is_carrier = statement.corrections_only || reconciler.carrier(terms, own) == Some(own);
    if let Some(previous) = previous.filter(|_| is_carrier) {
        let earlier_terms = contract(previous, &statement.contract)?;
        for period in reconciler.reached_periods(terms)? {
            let correction = statement.corrections.iter().find(|found| found.period == period.to_string());
            let amount = correction.map(|found| terms.currency.read(&found.amount)).transpose()?;
            let before = previous.reconciler().breakdown(earlier_terms, period, by)?;
            let after = reconciler.breakdown(terms, period, by)?;
            breakdown.add_correction(period, amount.unwrap_or_default(), &before, &after);
        }
    }

    // A part may be invoiced, so a breakdown that does not add up must not be given out.
    let sum: Amount = breakdown.0.values().map(|part| part.money.due()).sum();
    if statement.money.as_ref().is_none_or(|money| money.due != terms.currency.print(sum)) {
        return Err(Failure::Internal("the parts do not add up to the statement".to_owned()));
    }
    Ok(breakdown)
}
