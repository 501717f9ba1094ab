//! Who may do what, over gRPC and HTTP alike.

use gpuledger_api::fields::stamp;
use gpuledger_api::v1::ledger_service_server::SERVICE_NAME;
use gpuledger_api::{clock, v1};
use serde_json::json;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;

use crate::guarded::{ROLES, ledger_with_tokens};
use crate::support::{Sandbox, Server, assert_says, eventually, reason};

/// Written apart from the server's table, so that a change to either shows.
const ALLOWED: [(&str, &str); 14] = [
    ("GetCaller", "collector billing operator auditor customer admin monitor reporter signup"),
    ("ReportUse", "reporter billing operator admin"),
    ("GetSpendable", "reporter billing operator auditor customer admin"),
    (
        "GetStatementDocument ExportStatement ListContracts GetHeatMap GetReport GetTerms Search GetDispute ListDisputes",
        "billing operator auditor customer admin",
    ),
    ("StreamSamples ReportStatus", "collector operator admin"),
    ("ListCollectors", "collector billing operator auditor admin"),
    ("WriteFacts Import ClosePeriod DecideDispute", "billing operator admin"),
    ("OpenDispute ReplyToDispute", "billing operator customer admin"),
    (
        "GetFact ListFacts ListFactVersions GetFleet GetAudit ListApprovals ExportSamples ListPostings SampleLines ListChanges",
        "billing operator auditor admin",
    ),
    (
        "GetStatement ListEvents StreamEvents ListStatements StreamStatements ExplainLine ListBalances GetCoverage ListUsage GetKeys \
         GetCheckpoint GetInclusionProof GetConsistencyProof ExportBundle",
        "billing operator auditor customer admin",
    ),
    ("AcknowledgeFinding DecideApproval", "operator admin"),
    ("ListTokens ExportBackup", "auditor admin"),
    ("CreateToken RevokeToken CreatePortalLink", "signup admin"),
    ("RotateKey ResumeLedger", "admin"),
];

/// An empty message is a valid one of every type.
async fn grpc(server: &Server, path: &str, secret: &str) -> Code {
    let mut client = tonic::client::Grpc::new(server.link(secret).await);
    client.ready().await.unwrap();
    let (request, codec) =
        (tonic::Request::new(tokio_stream::once(())), tonic_prost::ProstCodec::<(), ()>::default());
    match client.streaming(request, path.parse().unwrap(), codec).await {
        Ok(answer) => answer.into_inner().message().await.err().map_or(Code::Ok, |status| status.code()),
        Err(status) => status.code(),
    }
}

#[tokio::test]
async fn every_rpc_and_route_admits_only_its_roles() {
    let sandbox = ledger_with_tokens();
    let admin = sandbox.read("admin");
    let forged = format!("{}{}", &admin[..admin.len() - 9], "00000000");
    let revoked = sandbox.json("token create --data ledger --name gone --role admin");
    sandbox.ok(&format!("token revoke --data ledger {}", revoked["token"]["id"].as_str().unwrap()));
    let server = sandbox.serve();
    let service = gpuledger_api::json::descriptors().get_service_by_name(SERVICE_NAME).unwrap();
    assert_eq!(gpuledger_api::json::descriptors().services().count(), 1, "walk the new service too");
    for method in service.methods() {
        let (name, path) = (method.name(), format!("/{SERVICE_NAME}/{}", method.name()));
        let row = ALLOWED.iter().find(|(names, _)| names.split_whitespace().any(|it| it == name));
        let (_, allowed) = row.unwrap_or_else(|| panic!("say who may call {name}"));
        for stranger in ["", &forged, revoked["secret"].as_str().unwrap()] {
            assert_eq!(grpc(&server, &path, stranger).await, Code::Unauthenticated, "{name}");
            assert_eq!(server.post(name, stranger, &json!({})).0, 401, "{name}");
        }
        for role in ROLES {
            let secret = sandbox.read(role);
            let (code, (status, _)) =
                (grpc(&server, &path, &secret).await, server.post(name, &secret, &json!({})));
            let is_stream = method.is_client_streaming() || method.is_server_streaming();
            let expected = match code {
                // A customer must say which of its contracts.
                Code::PermissionDenied
                    if role == "customer" && ["ListUsage", "GetHeatMap"].contains(&name) =>
                {
                    403
                }
                Code::PermissionDenied if !allowed.contains(role) => 403,
                _ if !allowed.contains(role) => 0,
                Code::Ok | Code::InvalidArgument if is_stream => 404,
                Code::Ok => 200,
                Code::InvalidArgument => 400,
                Code::NotFound => 404,
                _ => 0,
            };
            assert_eq!(status, expected, "{role} calls {name}: {code:?}");
        }
    }
    for path in ["/gpuledger.v1.LedgerService/Erase", "/other.Service/GetKeys", "/other"] {
        assert_eq!(
            [grpc(&server, path, "").await, grpc(&server, path, &admin).await],
            [Code::Unauthenticated, Code::Unimplemented]
        );
    }
    assert_eq!(grpc(&server, "/grpc.health.v1.Health/Check", "").await, Code::Ok);
    for version in ["v1", "v1alpha"] {
        let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        assert_eq!(grpc(&server, &path, "").await, Code::Unauthenticated);
        assert_ne!(grpc(&server, &path, &sandbox.read("customer")).await, Code::PermissionDenied);
    }
}

#[test]
fn a_customer_sees_its_own_contracts_and_no_costs() {
    let sandbox = ledger_with_tokens();
    sandbox.ok("close --data ledger --period 2026-06");
    let (server, secret) = (sandbox.serve(), sandbox.read("customer"));
    let (customer, auditor) = (server.flags("customer"), server.flags("auditor"));
    for command in ["statement --period 2026-06..2026-07", "feed", "balances", "statement"] {
        let [own, all] =
            [&customer, &auditor].map(|who| sandbox.ok(&format!("{command} {who} --format json")));
        assert!(own.contains("acme") && !own.contains("cobalt") && all.contains("cobalt"), "{command}");
    }
    let statement =
        |secret: &str| server.post("GetStatement", secret, &json!({ "number": 1 })).1["statement"].take();
    let mut whole: v1::Statement =
        gpuledger_api::json::from_json(statement(&sandbox.read("auditor")).to_string().as_bytes()).unwrap();
    assert_ne!(gpuledger_api::json::to_json(&whole).unwrap(), statement(&secret));
    whole.hide_costs();
    assert_eq!(gpuledger_api::json::to_json(&whole).unwrap(), statement(&secret));
    for contract in ["cobalt", "nobody"] {
        let asked = json!({ "contract": contract });
        for method in [
            "GetStatement",
            "ListStatements",
            "ListBalances",
            "GetSpendable",
            "GetCoverage",
            "ListUsage",
            "ListContracts",
            "GetHeatMap",
            "GetReport",
        ] {
            assert_eq!(server.post(method, &secret, &asked).0, 403, "{method}");
        }
        for method in ["ExplainLine", "GetStatementDocument", "ExportStatement"] {
            assert_eq!(server.post(method, &secret, &json!({ "statement": asked })).0, 403, "{method}");
        }
        for command in ["feed", "bundle --period 2026-06 --out theirs"] {
            assert_says(
                &sandbox.refusal(&format!("{command} --contract {contract} {customer}")),
                &["not for the contract"],
            );
        }
    }
    assert_eq!(server.post("GetStatement", &secret, &json!({ "number": 2 })).0, 403);
    assert_eq!(server.post("ExplainLine", &secret, &json!({ "statement": { "number": 2 } })).0, 403);
    assert_eq!(server.post("ListUsage", &secret, &json!({ "node": "node-1" })).0, 403);
    let entry = |secret: &str| {
        server.post("GetInclusionProof", secret, &json!({ "index": 3 })).1["entry"]["entry"].take()
    };
    assert!(entry(&secret) == "" && entry(&sandbox.read("auditor")) != "");
    sandbox.ok(&format!("bundle --contract acme --period 2026-06 --out own {customer}"));
    sandbox.ok(&format!("verify own --key {}", sandbox.ok(&format!("key {customer}"))));
}

fn batch(sequence: i64, gpu: &str, node: &str) -> v1::StreamSamplesRequest {
    let series = json!({ "gpu": gpu, "node": node, "samples": [{ "start_time_ms": 1_780_358_400_000_i64, "duration_ms": 60_000 }] });
    let request = json!({ "batch": { "stream_id": "s", "sequence": sequence, "series": [series] } });
    gpuledger_api::json::from_json(request.to_string().as_bytes()).unwrap()
}

#[tokio::test]
async fn a_collector_speaks_for_its_own_node_until_its_token_ends() {
    let sandbox = ledger_with_tokens();
    let (server, secret) = (sandbox.serve(), sandbox.read("collector"));
    let mut client = server.client_with(&secret).await;
    for (gpu, node) in
        [("node-2-gpu-0", "node-1"), ("node-2-gpu-0", ""), ("node-1-gpu-0", "node-2"), ("new", "node-2")]
    {
        let mut answers =
            client.stream_samples(tokio_stream::once(batch(1, gpu, node))).await.unwrap().into_inner();
        assert_eq!(reason(answers.message().await), "PERMISSION_DENIED", "{gpu} on {node}");
    }
    assert_eq!(server.post("ReportStatus", &secret, &json!({ "status": { "node": "node-2" } })).0, 403);
    let (requests, stream) = tokio::sync::mpsc::channel(1);
    requests.send(batch(1, "node-1-gpu-0", "")).await.unwrap();
    let mut answers = client.stream_samples(ReceiverStream::new(stream)).await.unwrap().into_inner();
    assert_eq!(answers.message().await.unwrap().unwrap().outcome(), v1::BatchOutcome::Accepted);
    sandbox.ok(&format!("token revoke {} {}", secret.split('_').nth(1).unwrap(), server.flags("admin")));
    requests.send(batch(2, "node-1-gpu-0", "")).await.unwrap();
    assert_eq!(reason(answers.message().await), "UNAUTHENTICATED");
}

#[test]
fn a_token_names_the_actor_and_limits_what_is_written() {
    let sandbox = ledger_with_tokens();
    let server = sandbox.serve();
    let billing = server.flags("billing");
    sandbox.ok(&format!("withdraw allocations/acme-eval --actor someone-else {billing}"));
    assert_eq!(
        sandbox.json(&format!("history allocations/acme-eval {billing}"))["versions"][1]["actor"],
        "billing"
    );
    sandbox.write("samples.csv", "gpu,start,end,utilization\nnode-1-gpu-0,2026-06-01,2026-06-02,50\n");
    assert_says(&sandbox.refusal(&format!("import samples.csv {billing}")), &["may not import samples"]);
    sandbox.ok(&format!("import samples.csv {}", server.flags("operator")));
    let waiver = json!({ "period": "2026-06", "contract": "acme", "waiver_reason": "why not" });
    assert_eq!(server.post("ClosePeriod", &sandbox.read("billing"), &waiver).0, 403);
    let token = v1::Token {
        name: "brief".to_owned(),
        role: v1::Role::Auditor.into(),
        expire_time: stamp(clock::now() + 3000),
        ..Default::default()
    };
    let token = json!({ "token": gpuledger_api::json::to_json(&token).unwrap() });
    let secret =
        server.post("CreateToken", &sandbox.read("admin"), &token).1["secret"].as_str().unwrap().to_owned();
    let refusal = eventually("the token expires", || {
        Some(server.post("GetKeys", &secret, &json!({}))).filter(|it| it.0 == 401)
    });
    assert_says(&refusal.1.to_string(), &["expired at"]);
}

#[test]
fn an_open_server_refuses_foreign_hosts_and_origins_and_closes_with_its_first_token() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let status = |headers: &str| {
        server.http(&format!("POST /v1/GetKeys HTTP/1.1\nContent-Type: application/json\n{headers}"), "{}").0
    };
    for own in ["Host: localhost:1", "Host: [::1]:1", "Host: 127.0.0.1:1\nOrigin: http://127.0.0.1:1"] {
        assert_eq!(status(own), 200, "{own}");
    }
    let origins = ["http://site.example", "null", "http://localhost:2"]
        .map(|it| format!("Host: localhost:1\nOrigin: {it}"));
    for foreign in origins.iter().map(String::as_str).chain([
        "Host: site.example",
        "Host: localhost.site.example",
        "Accept: */*",
    ]) {
        assert_eq!(status(foreign), 403, "{foreign}");
    }
    assert_eq!(
        server.http("POST /v1/RotateKey HTTP/1.1\nHost: localhost\nContent-Type: text/plain", "{}").0,
        400
    );
    let create = format!("token create --server {} --name first --role", server.url);
    assert_says(&sandbox.refusal(&format!("{create} auditor")), &["create an admin's token first"]);
    let secret = sandbox.ok(&format!("{create} admin"));
    assert_eq!([status("Host: localhost"), server.post("GetKeys", &secret, &json!({})).0], [401, 200]);
}

#[test]
fn a_sign_up_service_issues_and_revokes_only_its_own_customers_tokens() {
    let sandbox = ledger_with_tokens();
    let listed = sandbox.json("token list --data ledger")["tokens"].take();
    let server = sandbox.serve();
    let signup = server.flags("signup");

    for role in ROLES.into_iter().filter(|role| *role != "customer") {
        let node = if role == "collector" { "--node node-1" } else { "" };
        let line = format!("token create --name mine --role {role} {node} {signup}");
        assert_says(&sandbox.refusal(&line), &["may not create a token for anyone but a customer"]);
    }
    for other in listed.as_array().unwrap() {
        let line = format!("token revoke {} {signup}", other["id"].as_str().unwrap());
        assert_says(&sandbox.refusal(&line), &["may not revoke"]);
    }

    let made = sandbox.json(&format!("token create --name new --role customer --contract acme {signup}"));
    let ask =
        || server.post("GetSpendable", made["secret"].as_str().unwrap(), &json!({ "contract": "acme" })).0;
    assert_eq!(ask(), 200);
    sandbox.ok(&format!("token revoke {} {signup}", made["token"]["id"].as_str().unwrap()));
    assert_eq!(ask(), 401);
}
