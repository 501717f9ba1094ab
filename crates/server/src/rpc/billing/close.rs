//! The close of a period.

use gpuledger_api::v1::{self, Role};
use gpuledger_core::{Invalid, Period, Rules};
use gpuledger_ledger::{Ledger, Snapshot};

use crate::access::{Caller, OPERATORS, STAFF, WRITERS, require_role, set_actor};
use crate::closing::prepare_close;
use crate::failure::Answer;
use crate::labels::check_remark;
use crate::lookup::{contract, read_period, snapshot};
use crate::rpc::call::{Call, Rpc, Unary};

impl Rpc for v1::ClosePeriodRequest {
    const ROLES: &[Role] = STAFF;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // An auditor may only ask what a close would do.
        if !self.validate_only {
            require_role(caller, WRITERS, "close a period")?;
        }
        if !self.waiver_reason.is_empty() {
            require_role(caller, OPERATORS, "waive a finding")?;
        }
        if self.trust_clock {
            require_role(caller, OPERATORS, "vouch for the clock")?;
        }
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::ClosePeriodRequest {
    type Response = v1::ClosePeriodResponse;

    fn is_calculation(&self) -> bool {
        self.validate_only
    }

    fn handle(mut self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        self.strict |= shared.closes_strictly;
        let period = if self.corrections {
            corrected_period(ledger, &self)?
        } else {
            read_period("period", &self.period)?
        };
        if !self.waiver_reason.is_empty() {
            check_waiver(&self)?;
        }
        let check_clock = |snapshot: &Snapshot, response: &v1::ClosePeriodResponse| {
            if self.trust_clock {
                return Ok(());
            }
            shared.clock.check(ledger, snapshot, (period, response), shared.collectors.majority_time())
        };
        if self.validate_only {
            let mut snapshot = snapshot(ledger, None)?;
            // A close would first upgrade a ledger of an earlier format.
            snapshot.book = snapshot.book.under(Rules::CURRENT);
            let (_, mut response) = prepare_close(ledger, &snapshot, &self, period, None)?;
            response.approval_reasons =
                shared.approvals.reasons_for_close(ledger, &snapshot, &self, period)?;
            return check_clock(&snapshot, &response).map(|()| response);
        }

        if self.trust_clock {
            shared.clock.trust(ledger, &self.actor)?;
        }
        let response = shared.approvals.close(ledger, &self, period, check_clock)?;
        shared.feed.wake();
        Ok(response)
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// The period that a statement of corrections only is filed under: the contract's last closed one.
fn corrected_period(ledger: &Ledger, request: &v1::ClosePeriodRequest) -> Answer<Period> {
    let refuse = |field, problem, remedy| Err(Invalid::new(problem, remedy).at(field).into());
    if request.contract.is_empty() {
        return refuse("contract", "corrections are issued for one contract at a time", "name it");
    }
    if !request.period.is_empty() {
        return refuse("period", "corrections are issued for all closed periods together", "leave it out");
    }
    if !request.waiver_reason.is_empty() {
        return refuse("waiver_reason", "no finding blocks corrections", "leave it out");
    }
    let snapshot = snapshot(ledger, None)?;
    let contract = contract(&snapshot, &request.contract)?;
    let last = snapshot.book.closed_periods(&contract.id).last();
    Ok(last.map_or(contract.first_period(), |closed| closed.period))
}

fn check_waiver(request: &v1::ClosePeriodRequest) -> Result<(), Invalid> {
    check_remark("waiver_reason", &request.waiver_reason)?;
    if request.waiver_reason.trim().is_empty() {
        Err(Invalid::new("a waiver needs a reason", "say why").at("waiver_reason"))
    } else if request.contract.is_empty() {
        Err(Invalid::new("a waiver is for one contract", "name it").at("contract"))
    } else if request.actor.trim().is_empty() {
        Err(Invalid::new("a waiver records who gave it", "name that person").at("actor"))
    } else {
        Ok(())
    }
}
