//! The close of a period.

use gpuledger_api::fields::parsed;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::{Invalid, Period, Rules};
use gpuledger_ledger::Ledger;

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, OPERATORS, STAFF, WRITERS, require_role, set_actor};
use crate::closing::prepare_close;
use crate::failure::Answer;
use crate::labels::check_remark;
use crate::lookup::snapshot;

impl Rpc for v1::ClosePeriodRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // An auditor may only ask what a close would do.
        if !self.validate_only {
            require_role(caller, WRITERS, "close a period")?;
        }
        if !self.waiver_reason.is_empty() {
            require_role(caller, OPERATORS, "waive a finding")?;
        }
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::ClosePeriodRequest {
    type Response = v1::ClosePeriodResponse;

    fn handle(mut self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        self.strict |= shared.closes_strictly;
        let period: Period = parsed("period", &self.period)?;
        if !self.waiver_reason.is_empty() {
            check_waiver(&self)?;
        }
        if self.validate_only {
            let mut snapshot = snapshot(ledger, None)?;
            // A close would first upgrade a ledger of an earlier format.
            snapshot.book = snapshot.book.under(Rules::CURRENT);
            let (_, response) = prepare_close(ledger, &snapshot, &self, period, None)?;
            return Ok(response);
        }
        let response = shared.approvals.close(ledger, &self, period)?;
        shared.feed.wake();
        Ok(response)
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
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
