//! Opening, reading, answering and deciding disputes.

use gpuledger_api::v1::{self, Role};
use gpuledger_ledger::Ledger;

use crate::access::{Caller, DISPUTANTS, READERS, WRITERS, check_contract, check_number, set_actor};
use crate::audit::credited_twice;
use crate::disputes::{decide, open, reply};
use crate::failure::{Answer, Failure};
use crate::lookup::{Case, PageSizes, Paging, for_customer, snapshot};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 100, max: 250 };

/// Refuses a customer that names another's dispute. The answer is the same whether or not that exists.
fn check_dispute(id: i64, ledger: &Ledger, caller: &Caller) -> Answer<()> {
    let contract = ledger.admin_state(|admin| Some(admin.disputes.by_id.get(&id)?.dispute.contract.clone()));
    if caller.contracts().is_none() || id == 0 || contract.is_some_and(|contract| caller.sees(&contract)) {
        return Ok(());
    }
    Err(Failure::Denied(format!("none of this token's contracts has a dispute {id}; check the id")))
}

/// Issues the credit note of the dispute `id`, if it is upheld for a closed period and has none. The decision
/// stands even if that fails, so a failure is only a warning.
pub(in crate::rpc) fn with_credit_note(call: Call, id: i64, actor: &str) -> Answer<v1::Dispute> {
    let ledger = call.ledger;
    let present = snapshot(ledger, None)?;
    let case = Case::find(ledger, &present, id)?;
    if !case.lacks_credit_note(&present) {
        return Ok(case.dispute);
    }
    let request = v1::ClosePeriodRequest {
        contract: case.dispute.contract,
        corrections: true,
        actor: actor.to_owned(),
        ..Default::default()
    };
    let failure = request.handle(call).err();
    let mut dispute = Case::find(ledger, &snapshot(ledger, None)?, id)?.dispute;
    if let Some(failure) = failure {
        tracing::warn!(dispute = id, "no credit note was issued: {failure}");
        dispute.warnings.push(format!(
            "Its credit waits for the next statement, since no credit note was issued: {failure}."
        ));
    }
    Ok(dispute)
}

impl Rpc for v1::OpenDisputeRequest {
    const ROLES: &[Role] = DISPUTANTS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        check_contract(&self.contract, caller)?;
        check_number(self.statement_number, ledger, caller)?;
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::OpenDisputeRequest {
    type Response = v1::OpenDisputeResponse;

    fn handle(self, Call { ledger, caller, shared }: Call) -> Answer<Self::Response> {
        let dispute = open(ledger, &shared.approvals, self, caller.contracts().is_some())?;
        Ok(v1::OpenDisputeResponse { dispute: Some(dispute) })
    }

    fn redact_for_customer(response: &mut Self::Response, _: &Caller) {
        response.dispute.iter_mut().for_each(for_customer);
    }
}

impl Rpc for v1::GetDisputeRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        check_dispute(self.id, ledger, caller)
    }
}

impl Unary for v1::GetDisputeRequest {
    type Response = v1::GetDisputeResponse;

    fn handle(self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let present = snapshot(ledger, None)?;
        let mut case = Case::find(ledger, &present, self.id)?;
        case.follow_earnings(&present)?;
        case.follow_correction(ledger, &present)?;
        if caller.contracts().is_none() {
            let warning = credited_twice(&case, case.credited_again(ledger, &present)?);
            case.dispute.warnings.extend(warning);
        }
        Ok(v1::GetDisputeResponse { dispute: Some(case.dispute) })
    }

    fn redact_for_customer(response: &mut Self::Response, _: &Caller) {
        response.dispute.iter_mut().for_each(for_customer);
    }
}

impl Rpc for v1::ListDisputesRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // With no contract named, the handler leaves out what the caller may not see.
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::ListDisputesRequest {
    type Response = v1::ListDisputesResponse;

    fn handle(mut self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let page =
            Paging::take(&mut self.page_size, &mut self.page_token, None).open(ledger, &self, PAGE_SIZES)?;
        let seen = page.number()?.unwrap_or(0);
        let is_wanted = |dispute: &v1::Dispute| {
            let is_of_contract = self.contract.is_empty() || dispute.contract == self.contract;
            is_of_contract && caller.sees(&dispute.contract) && (self.show_decided || !dispute.is_decided())
        };
        let ids: Vec<i64> = ledger.admin_state(|admin| {
            let all = admin.disputes.by_id.values().map(|recorded| &recorded.dispute);
            all.filter(|dispute| dispute.id > seen && is_wanted(dispute)).map(|dispute| dispute.id).collect()
        });

        let present = snapshot(ledger, None)?;
        let brief = |id| {
            let mut dispute = Case::find(ledger, &present.clone(), id)?.dispute;
            // This comes first, since the last step that a customer sees must be the one that is kept.
            if caller.contracts().is_some() {
                for_customer(&mut dispute);
            }
            dispute.history.drain(1..dispute.history.len().max(2) - 1);
            dispute.history.iter_mut().for_each(|step| step.evidence = None);
            Ok(dispute)
        };
        // A claim may turn out to have been decided as a fact.
        let all = ids.into_iter().map(brief).filter(|dispute| dispute.as_ref().map_or(true, is_wanted));
        let (disputes, next_page_token) = page.fill(all, |dispute| dispute.id.to_string())?;
        Ok(v1::ListDisputesResponse { disputes, next_page_token })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::ReplyToDisputeRequest {
    const ROLES: &[Role] = DISPUTANTS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        check_dispute(self.id, ledger, caller)?;
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::ReplyToDisputeRequest {
    type Response = v1::ReplyToDisputeResponse;

    fn handle(self, Call { ledger, caller, shared }: Call) -> Answer<Self::Response> {
        let dispute = reply(ledger, &shared.approvals, self, caller.contracts().is_some())?;
        Ok(v1::ReplyToDisputeResponse { dispute: Some(dispute) })
    }

    fn redact_for_customer(response: &mut Self::Response, _: &Caller) {
        response.dispute.iter_mut().for_each(for_customer);
    }
}

impl Rpc for v1::DecideDisputeRequest {
    const ROLES: &[Role] = WRITERS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::DecideDisputeRequest {
    type Response = v1::DecideDisputeResponse;

    fn is_calculation(&self) -> bool {
        self.validate_only
    }

    fn handle(self, call: Call) -> Answer<Self::Response> {
        let (id, actor, is_dry_run) = (self.id, self.actor.clone(), self.validate_only);
        let response = decide(call.ledger, &call.shared.approvals, self)?;
        let dispute = if is_dry_run {
            Case::find(call.ledger, &snapshot(call.ledger, None)?, id)?.dispute
        } else {
            with_credit_note(call, id, &actor)?
        };
        Ok(v1::DecideDisputeResponse { dispute: Some(dispute), ..response })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}
