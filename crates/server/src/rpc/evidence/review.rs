//! Samples of a period's lines, and its manual changes.

use gpuledger_api::fields::missing;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::Invalid;
use gpuledger_ledger::Ledger;
use prost::Message;

use crate::access::{Caller, STAFF, visible_contracts};
use crate::audit::{draw_sample, manual_changes};
use crate::failure::Answer;
use crate::labels::check_label;
use crate::lookup::{PAGE_BYTES_MAX, PageSizes, Paging, read_period, snapshot};
use crate::rpc::call::{Call, Rpc, Unary};

const SAMPLE_SIZES: PageSizes = PageSizes { default: 25, max: 100 };
const PAGE_SIZES: PageSizes = PageSizes { default: 100, max: 1000 };

impl Rpc for v1::SampleLinesRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::SampleLinesRequest {
    type Response = v1::SampleLinesResponse;

    fn handle(self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let period = read_period("period", &self.period)?;
        check_label("seed", &self.seed)?;
        if self.seed.is_empty() {
            return Err(missing("seed").into());
        }
        let size = match usize::try_from(self.line_count) {
            Ok(0) => SAMPLE_SIZES.default,
            Ok(size) if size <= SAMPLE_SIZES.max => size,
            _ => {
                let remedy = format!("give 1 to {}, and another seed for more", SAMPLE_SIZES.max);
                return Err(Invalid::new("it is out of range", remedy).at("line_count").into());
            }
        };
        let snapshot = snapshot(ledger, self.as_of)?;
        let contracts = visible_contracts(&snapshot, caller, &self.contract)?;
        draw_sample(ledger, &snapshot, contracts, (period, &self.seed, size))
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::ListChangesRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::ListChangesRequest {
    type Response = v1::ListChangesResponse;

    fn handle(mut self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        let page =
            Paging::take(&mut self.page_size, &mut self.page_token, None).open(ledger, &self, PAGE_SIZES)?;
        let period = read_period("period", &self.period)?;
        let all = shared.changes.take(&page, || {
            let mut all = manual_changes(ledger, &page.snapshot, period)?;
            all.retain(|change| self.contract.is_empty() || change.contract == self.contract);
            Ok(all)
        })?;
        let (changes, next_page_token) = page.part_of(&all, PAGE_BYTES_MAX, Message::encoded_len)?;
        let changes = changes.to_vec();
        shared.changes.keep(&page, all, &next_page_token);
        Ok(v1::ListChangesResponse { changes, next_page_token })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}
