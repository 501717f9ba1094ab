//! Collectors' heartbeats, and the list of them. Their samples go through `ingest`.

use gpuledger_api::v1::{self, Role};
use gpuledger_ledger::Ledger;

use crate::access::{Caller, SENDERS, check_own};
use crate::failure::Answer;
use crate::rpc::call::{Call, Rpc, Unary};

impl Rpc for v1::ReportStatusRequest {
    const ROLES: &[Role] = SENDERS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        self.status.as_ref().map_or(Ok(()), |status| check_own(caller, &status.node))
    }
}

impl Rpc for v1::ListCollectorsRequest {
    const ROLES: &[Role] = &[Role::Collector, Role::Billing, Role::Operator, Role::Auditor, Role::Admin];
    // Heartbeats are only in the leader's memory.
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::ListCollectorsRequest {
    type Response = v1::ListCollectorsResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, caller, shared }: Call) -> Answer<Self::Response> {
        // A collector's token for one node is shown only that node.
        shared.collectors.list(ledger, caller, self)
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}
