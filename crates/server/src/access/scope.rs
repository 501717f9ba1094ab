//! What a caller may ask within a call that its role allows, and what it may see of the answer.

use gpuledger_api::v1::{self, fact::Kind, list_usage_request::Scope};
use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::{ContractId, quote};
use gpuledger_ledger::Ledger;

use crate::access::{Caller, nodes, roles};
use crate::failure::{Answer, Failure};
use crate::paging::snapshot;

/// No request reaches its handler without this, so a new one has to say what it allows.
pub(crate) trait Request {
    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()>;
}

/// Nor does an answer leave without this.
pub(crate) trait Reply {
    fn redact_for_customer(&mut self, _caller: &Caller) {}

    fn for_caller(mut self, caller: &Caller) -> Self
    where
        Self: Sized,
    {
        if caller.contracts().is_some() {
            self.redact_for_customer(caller);
        }
        self
    }
}

macro_rules! admit {
    ($($name:ident),+ => |$request:pat_param, $ledger:pat_param, $caller:pat_param| $body:expr) => {$(
        impl Request for v1::$name {
            fn admit(&mut self, $ledger: &Ledger, $caller: &Caller) -> Answer<()> {
                let $request = self;
                $body
            }
        }
    )+};
}

macro_rules! shown_whole {
    ($($name:ident),+) => {$(impl Reply for v1::$name {})+};
}

// The role is all that limits these.
admit!(GetFactRequest, ListFactsRequest, ListFactVersionsRequest, GetFleetRequest, GetAuditRequest,
    ListApprovalsRequest, ListTokensRequest, ListCollectorsRequest, GetKeysRequest, GetCheckpointRequest,
    GetInclusionProofRequest, GetConsistencyProofRequest, ExportSamplesRequest, ExportBackupRequest,
    GetCallerRequest => |_, _, _| Ok(()));
admit!(WriteFactsRequest, AcknowledgeFindingRequest, DecideApprovalRequest, CreateTokenRequest,
    RevokeTokenRequest, RotateKeyRequest, ResumeLedgerRequest => |it, _, caller| sign(&mut it.actor, caller));
// With no contract named, their handlers leave out what the caller does not see.
admit!(ListStatementsRequest, StreamStatementsRequest, ListBalancesRequest, GetCoverageRequest,
    ExportBundleRequest, ListContractsRequest => |it, _, caller| check_contract(&it.contract, caller));
admit!(GetStatementRequest => |it, ledger, caller| {
    check_contract(&it.contract, caller).and_then(|()| check_number(it.number, ledger, caller))
});
admit!(ExplainLineRequest => |it, ledger, caller| {
    it.statement.as_mut().map_or(Ok(()), |statement| statement.admit(ledger, caller))
});
admit!(GetStatementDocumentRequest, ExportStatementRequest => |it, ledger, caller| {
    if caller.contracts().is_some() {
        it.audience = v1::Audience::Customer.into();
    }
    it.statement.as_mut().map_or(Ok(()), |statement| statement.admit(ledger, caller))
});
admit!(GetHeatMapRequest => |it, _, caller| match caller.contracts() {
    Some(_) if it.contract.is_empty() => Err(Failure::Denied("a customer may not see the fleet; name a contract".to_owned())),
    _ => check_contract(&it.contract, caller),
});
admit!(GetReportRequest => |it, _, caller| {
    it.buyers_only |= caller.contracts().is_some();
    check_contract(&it.contract, caller)
});

admit!(ListUsageRequest => |it, _, caller| match &it.scope {
    Some(Scope::Contract(contract)) => check_contract(contract, caller),
    _ if caller.contracts().is_none() => Ok(()),
    _ => Err(Failure::Denied("a customer may not list usage by node or GPU; name a contract".to_owned())),
});
admit!(ReportStatusRequest => |it, _, caller| {
    it.status.as_ref().map_or(Ok(()), |status| nodes::check_own(caller, &status.node))
});
admit!(ClosePeriodRequest => |it, _, caller| {
    if !it.validate_only {
        roles::require(caller, roles::WRITERS, "close a period")?;
    }
    if !it.waiver_reason.is_empty() {
        roles::require(caller, roles::OPERATORS, "waive a finding")?;
    }
    sign(&mut it.actor, caller)
});
admit!(ImportRequest => |it, ledger, caller| {
    use v1::import_request::Part;
    caller.check_current(ledger)?;
    match &mut it.part {
        Some(Part::SampleFile(_) | Part::Series(_)) => roles::require(caller, roles::OPERATORS, "import samples"),
        Some(Part::Commit(commit)) => sign(&mut commit.actor, caller),
        Some(Part::Facts(_) | Part::Sightings(_)) | None => Ok(()),
    }
});

shown_whole!(
    GetFactResponse,
    ListFactsResponse,
    ListFactVersionsResponse,
    GetFleetResponse,
    GetAuditResponse,
    ListApprovalsResponse,
    ListTokensResponse,
    ListCollectorsResponse,
    GetKeysResponse,
    GetCheckpointResponse,
    GetConsistencyProofResponse,
    WriteFactsResponse,
    AcknowledgeFindingResponse,
    DecideApprovalResponse,
    CreateTokenResponse,
    RevokeTokenResponse,
    RotateKeyResponse,
    ResumeLedgerResponse,
    ListBalancesResponse,
    GetCoverageResponse,
    ListUsageResponse,
    ClosePeriodResponse,
    GetCallerResponse,
    ListContractsResponse,
    GetHeatMapResponse,
    GetReportResponse,
    GetStatementDocumentResponse,
    ExportStatementResponse
);

/// A token's name is the actor, whatever the request says.
fn sign(actor: &mut String, caller: &Caller) -> Answer<()> {
    if let Some(name) = caller.name() {
        name.clone_into(actor);
    }
    Ok(crate::facts::check_label("actor", actor)?)
}

/// The answer is the same whether or not the contract exists.
fn check_contract(contract: &str, caller: &Caller) -> Answer<()> {
    if contract.is_empty() || caller.sees(contract) {
        return Ok(());
    }
    Err(Failure::Denied(format!(
        "this token is not for the contract {}; name one of its own",
        quote(contract)
    )))
}

fn check_number(number: i64, ledger: &Ledger, caller: &Caller) -> Answer<()> {
    let Some(own) = caller.contracts().filter(|_| number != 0) else { return Ok(()) };
    let snapshot = snapshot(ledger, None)?;
    let mut own = own.iter().filter_map(|id| id.parse::<ContractId>().ok());
    if own.any(|id| snapshot.book.closed(&id).any(|closed| closed.number == number)) {
        return Ok(());
    }
    Err(Failure::Denied(format!("none of this token's contracts has a statement {number}; check the number")))
}

impl Reply for v1::GetStatementResponse {
    fn redact_for_customer(&mut self, _: &Caller) {
        self.statement.iter_mut().for_each(v1::Statement::hide_costs);
    }
}

impl Reply for v1::StreamStatementsResponse {
    fn redact_for_customer(&mut self, _: &Caller) {
        self.statement.iter_mut().for_each(v1::Statement::hide_costs);
    }
}

impl Reply for v1::ListStatementsResponse {
    fn redact_for_customer(&mut self, _: &Caller) {
        self.statements.iter_mut().for_each(v1::Statement::hide_costs);
    }
}

impl Reply for v1::GetInclusionProofResponse {
    fn redact_for_customer(&mut self, _: &Caller) {
        self.entry.iter_mut().for_each(|it| it.entry.clear());
    }
}

impl Reply for v1::ExplainLineResponse {
    fn redact_for_customer(&mut self, caller: &Caller) {
        // An allocation may have been another customer's in an earlier or later version.
        let is_seen = |message: &v1::FactChange| {
            Change::try_from(message.clone()).is_ok_and(|change| {
                change.fact.as_ref().and_then(Fact::contract).is_none_or(|id| caller.sees(id.as_str()))
            })
        };
        self.facts.retain(|version| version.change.as_ref().is_some_and(is_seen));
        for change in self.facts.iter_mut().filter_map(|version| version.change.as_mut()) {
            // A file's name may be about anyone.
            if matches!(change.fact.as_ref().and_then(|it| it.kind.as_ref()), Some(Kind::SampleImport(_))) {
                change.reference.clear();
            }
        }
    }
}
