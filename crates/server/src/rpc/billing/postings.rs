//! Closed statements as double entries.

use std::collections::BTreeSet;

use gpuledger_api::fields::parsed;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::{Amount, ClosedPeriod, ContractId, Telemetry};
use gpuledger_ledger::{Ledger, Snapshot};
use gpuledger_report::postings::{Chart, Surroundings, entry_of};

use crate::access::{Caller, STAFF, visible_contracts};
use crate::failure::{Answer, Failure};
use crate::lookup::{PageSizes, Paging, at_close, closed_statement, contract, months};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 100, max: 1000 };

impl Rpc for v1::ListPostingsRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::ListPostingsRequest {
    type Response = v1::ListPostingsResponse;

    fn handle(mut self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let page =
            Paging::take(&mut self.page_size, &mut self.page_token, None).open(ledger, &self, PAGE_SIZES)?;
        let snapshot = &page.snapshot;
        let has_range = !self.first_period.is_empty() || !self.last_period.is_empty();
        let range = has_range.then(|| months(&self.first_period, &self.last_period)).transpose()?;
        let after = page.number()?.unwrap_or(self.after_number);
        let chart = Chart::new(self.accounts)?;

        let is_wanted = |closed: &&ClosedPeriod| {
            closed.number > after && range.is_none_or(|(first, last)| (first..=last).contains(&closed.period))
        };
        let mut numbers = BTreeSet::new();
        for contract in visible_contracts(snapshot, caller, &self.contract)? {
            numbers.extend(
                snapshot
                    .book
                    .closed_periods(&contract.id)
                    .iter()
                    .filter(is_wanted)
                    .map(|closed| closed.number),
            );
        }

        let entries = numbers.into_iter().map(|number| entry(ledger, snapshot, number, &chart));
        let (entries, next_page_token) = page.fill(entries, |entry| entry.number.to_string())?;
        Ok(v1::ListPostingsResponse { entries, next_page_token })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

fn entry(ledger: &Ledger, snapshot: &Snapshot, number: i64, chart: &Chart) -> Answer<v1::JournalEntry> {
    snapshot.check_wanted()?;
    let statement = closed_statement(snapshot, number)?;
    let id: ContractId = parsed("contract", &statement.contract)?;
    let previous =
        snapshot.book.closed_periods(&id).iter().map(|closed| closed.number).rfind(|other| *other < number);

    let accrued_before = match previous {
        Some(previous) => accrued_sla_credits(ledger, &closed_statement(snapshot, previous)?)?,
        None => Amount::ZERO,
    };
    let accrued_sla_growth = accrued_sla_credits(ledger, &statement)? - accrued_before;
    let surroundings = Surroundings { is_first: previous.is_none(), accrued_sla_growth };
    entry_of(statement, &surroundings, chart).map_err(|invalid| Failure::Internal(invalid.to_string()))
}

/// What the contract had earned under its SLA and could still be paid, as `statement` closed.
fn accrued_sla_credits(ledger: &Ledger, statement: &v1::Statement) -> Answer<Amount> {
    let Some(then) = at_close(ledger, statement)? else { return Ok(Amount::ZERO) };
    let terms = contract(&then, &statement.contract)?;
    Ok(then.reconciler().undecided_credits(terms, parsed("period", &statement.period)?)?)
}
