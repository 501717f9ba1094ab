//! The contracts, each with a list of its statements.

use gpuledger_api::v1::{self, Role};
use gpuledger_ledger::Ledger;

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, READERS, check_contract, visible_contracts};
use crate::failure::Answer;
use crate::lookup::Paging;

const PAGE_SIZES: (usize, usize) = (100, 1000);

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
        let (snapshot, reconciler) = (&page.snapshot, page.snapshot.reconciler());

        let wanted = visible_contracts(snapshot, caller, &self.contract)?
            .into_iter()
            .filter(|it| Some(it.id.as_str()) > page.cursor.as_deref());
        let summaries = wanted.map(|contract| {
            let closed = snapshot.book.closed(&contract.id).map(|it| v1::StatementSummary {
                period: it.period.to_string(),
                number: Some(it.number),
                due: Some(it.currency.print(it.issued.money.due())),
            });
            let first = snapshot
                .book
                .closed(&contract.id)
                .last()
                .map_or(contract.first_period(), |it| it.period.next());
            let drafts = (first.through(contract.period_at(snapshot.time)))
                .filter(|period| {
                    let carries =
                        || reconciler.statements(contract, *period, *period).is_ok_and(|it| !it.is_empty());
                    contract.bills(*period)
                        || (reconciler.carrier(contract, first) == Some(*period) && carries())
                })
                .map(|period| v1::StatementSummary { period: period.to_string(), ..Default::default() });
            Ok(v1::ContractSummary {
                contract: contract.id.to_string(),
                customer: contract.customer.clone(),
                currency_code: contract.currency.to_string(),
                time_zone: contract.zone.to_string(),
                statements: closed.chain(drafts).collect(),
            })
        });
        let (contracts, next_page_token) = page.fill(summaries, |it| it.contract.clone())?;
        Ok(v1::ListContractsResponse { contracts, next_page_token })
    }
}
