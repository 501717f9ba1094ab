//! The contracts, each with a list of its statements, and one contract's terms.

use gpuledger_api::v1::{self, Role};
use gpuledger_core::Period;
use gpuledger_core::facts::Contract;
use gpuledger_ledger::{Ledger, Snapshot};

use crate::access::{Caller, READERS, check_contract, visible_contracts};
use crate::failure::Answer;
use crate::lookup::{PageSizes, Paging, contract, snapshot};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 100, max: 1000 };

impl Rpc for v1::ListContractsRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // With no contract named, the handler leaves out what the caller may not see.
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::ListContractsRequest {
    type Response = v1::ListContractsResponse;

    fn handle(mut self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let page =
            Paging::take(&mut self.page_size, &mut self.page_token, None).open(ledger, &self, PAGE_SIZES)?;
        let snapshot = &page.snapshot;

        let summaries = visible_contracts(snapshot, caller, &self.contract)?
            .into_iter()
            .filter(|contract| Some(contract.id.as_str()) > page.cursor.as_deref())
            .map(|contract| Ok(summary(&snapshot.clone(), contract)));
        let (contracts, next_page_token) = page.fill(summaries, |summary| summary.contract.clone())?;
        Ok(v1::ListContractsResponse { contracts, next_page_token })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::GetTermsRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::GetTermsRequest {
    type Response = v1::GetTermsResponse;

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let snapshot = snapshot(ledger, None)?;
        let terms = v1::Contract::from(contract(&snapshot, &self.contract)?);
        Ok(v1::GetTermsResponse { contract: Some(v1::Contract { support_cost: None, ..terms }) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// A contract with its closed statements, and then its drafts up to the present.
fn summary(snapshot: &Snapshot, contract: &Contract) -> v1::ContractSummary {
    let reconciler = snapshot.reconciler();
    let closed = snapshot.book.closed(&contract.id).map(|closed| v1::StatementSummary {
        period: closed.period.to_string(),
        number: Some(closed.number),
        due: Some(closed.currency.print(closed.issued.money.due())),
        corrections_only: closed.is_corrections_only,
    });

    let last_closed = snapshot.book.closed_periods(&contract.id).last();
    let first_open = last_closed.map_or(contract.first_period(), |closed| closed.period.next());
    // A period that the contract does not bill still has a draft if it carries corrections.
    let carries_corrections = |period: Period| {
        reconciler.carrier(contract, first_open) == Some(period)
            && reconciler.statements(contract, period, period).is_ok_and(|drafts| !drafts.is_empty())
    };
    let drafts = first_open
        .through(contract.period_at(snapshot.time))
        .filter(|period| contract.bills(*period) || carries_corrections(*period))
        .map(|period| v1::StatementSummary { period: period.to_string(), ..Default::default() });

    v1::ContractSummary {
        contract: contract.id.to_string(),
        customer: contract.customer.clone(),
        currency_code: contract.currency.to_string(),
        time_zone: contract.zone.to_string(),
        statements: closed.chain(drafts).collect(),
    }
}
