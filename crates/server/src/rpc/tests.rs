//! The RPCs in process, on a real ledger, with no socket and no gate.

use std::sync::Arc;

use gpuledger_api::v1::ledger_service_server::{LedgerService, SERVICE_NAME};
use gpuledger_api::v1::{self, Role};
use gpuledger_api::{clock, json};
use gpuledger_ledger::{Ledger, Options};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request};

use super::{Listing, Service, Shared};
use crate::access::{Admission, Caller};
use crate::approvals::Approvals;
use crate::ingest::Ingest;

const CONTRACTS: [&str; 3] = ["acme", "borealis", "cirrus"];

/// A service whose concessions above 100 need approval, with three contracts of 720.00 for June.
async fn service(folder: &tempfile::TempDir) -> Service {
    let ledger = Arc::new(Ledger::open(folder.path(), Options::default()).unwrap());
    let stop = CancellationToken::new();
    let (ingest, _) = Ingest::start(ledger.clone(), stop.clone());
    let approvals = Approvals::new(vec!["100".parse().unwrap()], Default::default());
    let service = Service::new(Arc::new(Shared { approvals, ..Shared::new(ledger, ingest, &stop) }));
    for id in CONTRACTS {
        let contract = serde_json::json!({ "contract": {
            "id": id, "start_time": "2026-06-01T00:00:00Z", "end_time": "2026-07-01T00:00:00Z", "support_cost": "7",
            "reservations": [{ "model": "H100", "gpu_count": 1, "rate": "1" }],
        }});
        service.write_facts(from(Role::Billing, "bea", write_of(contract))).await.unwrap();
    }
    service
}

/// A request to write one fact, which is given as JSON.
fn write_of(fact: serde_json::Value) -> v1::WriteFactsRequest {
    json::from_json(serde_json::json!({ "changes": [{ "fact": fact }] }).to_string().as_bytes()).unwrap()
}

/// A request from a token with this role and name. A customer's token is for the contract of its own name.
fn from<Q>(role: Role, name: &str, message: Q) -> Request<Q> {
    let token = v1::Token {
        name: name.to_owned(),
        role: role.into(),
        contracts: vec![name.to_owned()],
        ..Default::default()
    };
    let mut request = Request::new(message);
    request.extensions_mut().insert(Caller::new(Admission::Tokens, Some(token)));
    request
}

fn june(contract: &str) -> v1::GetStatementRequest {
    v1::GetStatementRequest {
        contract: contract.to_owned(),
        period: "2026-06".to_owned(),
        ..Default::default()
    }
}

async fn due(service: &Service, contract: &str) -> String {
    let response = service.get_statement(from(Role::Billing, "bea", june(contract))).await.unwrap();
    response.into_inner().statement.unwrap().money.unwrap().due
}

#[test]
fn every_rpc_in_the_proto_has_roles_and_no_other_name_has() {
    let service = json::descriptors().get_service_by_name(SERVICE_NAME).unwrap();
    for method in service.methods() {
        assert!(Listing::named(method.name()).roles.contains(&Role::Admin), "{}", method.name());
    }
    for name in ["", "Request", "GetFactRequest", "getFact"] {
        assert_eq!(Listing::named(name).roles, []);
    }
}

#[tokio::test]
async fn a_customer_gets_its_own_statement_without_the_providers_costs() {
    let folder = tempfile::tempdir().unwrap();
    let service = service(&folder).await;
    let shows_costs = async |role| {
        let response = service.get_statement(from(role, "acme", june("acme"))).await.unwrap().into_inner();
        response.statement.unwrap().utilization.unwrap().effective_after_support.is_some()
    };
    assert!(shows_costs(Role::Auditor).await);
    assert!(!shows_costs(Role::Customer).await);

    for other in ["borealis", "no-such-contract"] {
        let refusal = service.get_statement(from(Role::Customer, "acme", june(other))).await.unwrap_err();
        assert_eq!(refusal.code(), Code::PermissionDenied);
    }
}

#[tokio::test]
async fn pages_add_up_to_the_list_and_a_token_serves_only_its_own_list() {
    let folder = tempfile::tempdir().unwrap();
    let service = service(&folder).await;
    let page = async |first_period: &str, page_token: String| {
        let request = v1::ListStatementsRequest {
            first_period: first_period.to_owned(),
            page_size: 2,
            page_token,
            ..Default::default()
        };
        service.list_statements(from(Role::Auditor, "ada", request)).await.map(tonic::Response::into_inner)
    };
    let first = page("2026-06", String::new()).await.unwrap();
    let second = page("2026-06", first.next_page_token.clone()).await.unwrap();
    let statements = first.statements.iter().chain(&second.statements);
    let listed: Vec<&str> = statements.map(|statement| statement.contract.as_str()).collect();
    assert_eq!((listed.as_slice(), second.next_page_token.as_str()), (CONTRACTS.as_slice(), ""));
    assert_eq!(page("2026-05", first.next_page_token).await.unwrap_err().code(), Code::InvalidArgument);
}

#[tokio::test]
async fn a_large_concession_counts_only_once_a_second_person_approves_it() {
    let folder = tempfile::tempdir().unwrap();
    let service = service(&folder).await;
    let concession = write_of(serde_json::json!({ "concession": {
        "contract": "acme", "id": "sorry", "period": "2026-06", "amount": "120", "reason": "An outage",
    }}));
    let waiting = service.write_facts(from(Role::Operator, "otto", concession)).await.unwrap_err();
    assert_eq!(waiting.code(), Code::FailedPrecondition);

    // The token names the actor, whatever the request claims.
    let approval = v1::DecideApprovalRequest {
        id: 1,
        state: v1::ApprovalState::Approved.into(),
        actor: "someone else".to_owned(),
        ..Default::default()
    };
    let own = service.decide_approval(from(Role::Operator, "otto", approval.clone())).await.unwrap_err();
    assert_eq!(own.code(), Code::PermissionDenied);
    assert_eq!(due(&service, "acme").await, "720.00");

    service.decide_approval(from(Role::Operator, "olga", approval)).await.unwrap();
    assert_eq!(due(&service, "acme").await, "600.00");
}

#[tokio::test]
async fn a_statement_that_does_not_add_up_is_not_signed() {
    let folder = tempfile::tempdir().unwrap();
    let service = service(&folder).await;
    let draft = service.get_statement(from(Role::Billing, "bea", june("acme"))).await.unwrap().into_inner();
    let mut statement =
        v1::Statement { number: Some(1), close_time: draft.as_of.unwrap().time, ..draft.statement.unwrap() };
    statement.lines[0].amount = "719.99".to_owned();

    let ledger = &service.shared.ledger;
    let closed = ledger.close(("bea", None), clock::now, |_, _| {
        Ok::<_, crate::failure::Failure>((
            vec![gpuledger_ledger::Closing { statement: statement.clone(), inputs: Vec::new() }],
            (),
        ))
    });
    let refusal = tonic::Status::from(closed.unwrap_err());
    assert_eq!(refusal.code(), Code::Internal);
    assert!(
        refusal.message().contains("the sum of its lines is 719.99 where it should be 720.00"),
        "{refusal}"
    );
    assert_eq!(ledger.last_number_at(ledger.position()), 0);
}
