//! What is behind one line of a statement.

use gpuledger_api::fields::missing;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::{Change, Fact};
use gpuledger_ledger::Ledger;
use prost::Message;

use crate::access::{Caller, READERS};
use crate::failure::Answer;
use crate::lookup::{Detail, PAGE_BYTES_MAX, PageSizes, Paging, whole_explanation};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 1000, max: 10_000 };
/// A page has this much room for details, however long its line is.
const DETAIL_BYTES_MIN: usize = 100_000;

impl Rpc for v1::ExplainLineRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        if caller.contracts().is_some() {
            self.audience = v1::Audience::Customer.into();
        }
        self.statement.as_mut().map_or(Ok(()), |statement| statement.admit(ledger, caller))
    }
}

impl Unary for v1::ExplainLineRequest {
    type Response = v1::ExplainLineResponse;

    fn handle(mut self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        let asked = self.statement.clone().ok_or_else(|| missing("statement"))?;
        let page = Paging::take(&mut self.page_size, &mut self.page_token, asked.as_of)
            .open(ledger, &self, PAGE_SIZES)?;
        let whole = shared
            .explanations
            .take(&page, || whole_explanation(ledger, &page.snapshot, &asked, &self.line_id))?;

        let mut response = whole.heading.clone();
        // Only the first page has the facts.
        if page.cursor.is_none() {
            response.facts.clone_from(&whole.facts);
        }
        if self.audience() == v1::Audience::Customer {
            for change in response.facts.iter_mut().filter_map(|version| version.change.as_mut()) {
                change.reason.clear();
                change.reference.clear();
            }
        }
        let room = PAGE_BYTES_MAX.saturating_sub(response.encoded_len()).max(DETAIL_BYTES_MIN);
        let (details, next_page_token) = page.part_of(&whole.details, room, Detail::size)?;
        for detail in details {
            detail.add_to(&mut response);
        }
        shared.explanations.keep(&page, whole, &next_page_token);
        Ok(v1::ExplainLineResponse { next_page_token, ..response })
    }

    fn redact_for_customer(response: &mut Self::Response, caller: &Caller) {
        // An allocation may have been another customer's in an earlier or later version.
        let is_seen = |message: &v1::FactChange| {
            Change::try_from(message.clone()).is_ok_and(|change| {
                change.fact.as_ref().and_then(Fact::contract).is_none_or(|id| caller.sees(id.as_str()))
            })
        };
        response.facts.retain(|version| version.change.as_ref().is_some_and(is_seen));
    }
}
