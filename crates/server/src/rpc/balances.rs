//! Credits, prepayments and claims as they stand.

use gpuledger_api::balances_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_ledger::Ledger;

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, READERS, check_contract};
use crate::failure::Answer;
use crate::lookup::{Paging, as_of, optional_contract};

const PAGE_SIZES: (usize, usize) = (20, 1000);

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
        let (snapshot, reconciler) = (&page.snapshot, page.snapshot.reconciler());
        let only = optional_contract(snapshot, &self.contract)?;
        let all = (snapshot.book.contracts())
            .filter(|it| caller.sees(it.id.as_str()))
            .filter(|it| {
                only.is_none_or(|only| only.id == it.id) && Some(it.id.as_str()) > page.cursor.as_deref()
            })
            .map(|contract| Ok(balances_message(contract, &reconciler.outlook(contract)?)))
            .filter(|found: &Answer<v1::ContractBalances>| {
                !found.as_ref().is_ok_and(|it| it.balances.is_empty() && it.claims.is_empty())
            });
        let (contracts, next_page_token) = page.fill(all, |it| it.contract.clone())?;
        Ok(v1::ListBalancesResponse { contracts, next_page_token, as_of: as_of(snapshot) })
    }
}
