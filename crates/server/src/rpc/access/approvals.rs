//! Listing and deciding the writes that wait for a second person.

use gpuledger_api::v1::{self, Approval, ApprovalState, Role};
use gpuledger_ledger::Ledger;

use crate::access::{Caller, OPERATORS, STAFF, set_actor};
use crate::approvals::reviewed;
use crate::disputes::check_still_holds;
use crate::failure::Answer;
use crate::lookup::{PageSizes, Paging};
use crate::rpc::billing::disputes::with_credit_note;
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 10, max: 100 };

impl Rpc for v1::ListApprovalsRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::ListApprovalsRequest {
    type Response = v1::ListApprovalsResponse;

    fn handle(mut self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let page =
            Paging::take(&mut self.page_size, &mut self.page_token, None).open(ledger, &self, PAGE_SIZES)?;
        let seen = page.number()?.unwrap_or(0);
        let (approvals, next_page_token) = ledger.admin_state(|admin| {
            let is_wanted = |approval: &&Approval| {
                let is_listed = self.show_decided || approval.state() == ApprovalState::Pending;
                approval.id > seen && if self.id == 0 { is_listed } else { approval.id == self.id }
            };
            let wanted = admin.approvals.values().filter(is_wanted).cloned();
            page.fill(wanted.map(Ok), |approval| approval.id.to_string())
        })?;
        let shown = |approval| {
            if self.brief {
                Ok(Approval { changes: Vec::new(), ..approval })
            } else {
                reviewed(ledger, approval)
            }
        };
        let approvals = approvals.into_iter().map(shown).collect::<Answer<_>>()?;
        Ok(v1::ListApprovalsResponse { approvals, next_page_token })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::DecideApprovalRequest {
    const ROLES: &[Role] = OPERATORS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::DecideApprovalRequest {
    type Response = v1::DecideApprovalResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, call: Call) -> Answer<Self::Response> {
        let response = call
            .shared
            .approvals
            .decide(call.ledger, self, |proposal| check_still_holds(call.ledger, proposal))?;
        // An approved waiver closes a period.
        call.shared.feed.wake();
        if let Some(Approval { dispute: Some(dispute), decided_by, .. }) = &response.approval {
            with_credit_note(call, dispute.id, decided_by)?;
        }
        Ok(response)
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}
