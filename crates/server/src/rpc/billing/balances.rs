//! Credits, prepayments and claims as they stand.

use gpuledger_api::balances_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::Telemetry;
use gpuledger_core::facts::Contract;
use gpuledger_ledger::Ledger;

use crate::access::{Caller, READERS, check_contract, visible_contracts};
use crate::failure::Answer;
use crate::lookup::{PageSizes, Paging, as_of};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 20, max: 1000 };

impl Rpc for v1::ListBalancesRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // With no contract named, the handler leaves out what the caller may not see.
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::ListBalancesRequest {
    type Response = v1::ListBalancesResponse;

    fn handle(mut self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let page = Paging::take(&mut self.page_size, &mut self.page_token, self.as_of)
            .open(ledger, &self, PAGE_SIZES)?;
        let snapshot = &page.snapshot;

        let is_wanted = |contract: &&Contract| {
            Some(contract.id.as_str()) > page.cursor.as_deref()
                && snapshot.book.contract(&contract.id).is_some()
        };
        let is_empty = |found: &v1::ContractBalances| found.balances.is_empty() && found.claims.is_empty();
        let balances_of = |contract| {
            snapshot.check_wanted()?;
            Ok(balances_message(contract, &snapshot.clone().reconciler().outlook(contract)?))
        };
        let all = visible_contracts(snapshot, caller, &self.contract)?
            .into_iter()
            .filter(is_wanted)
            .map(balances_of)
            .filter(|found: &Answer<_>| !found.as_ref().is_ok_and(is_empty));
        let (contracts, next_page_token) = page.fill(all, |found| found.contract.clone())?;
        Ok(v1::ListBalancesResponse { contracts, next_page_token, as_of: as_of(snapshot) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}
