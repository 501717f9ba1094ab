//! A statement with more detail than a gRPC client takes in one message.

use std::collections::BTreeSet;

use gpuledger_api::v1;
use gpuledger_core::{MINUTE, SECOND};
use gpuledger_testkit::worlds::beginning;

use crate::support::Sandbox;

const TERMS: &str = "
price = [{ model = 'H100', rate = 3 }]
contract = [{ id = 'acme', start = 2026-02-01, sla = { unit = 'gpu', tiers = [{ below = '99.9', credit = '10' }] } }]";
const INCIDENT_COUNT: i64 = 12_000;

#[tokio::test]
async fn it_fits_a_default_client_and_its_explanation_has_the_rest() {
    let sandbox = Sandbox::new();
    let incident = |index: i64| {
        let start = beginning() + index * MINUTE;
        format!("{index:0>190},g,{start},{}\n", start + 30 * SECOND)
    };
    sandbox.write("in/contracts.toml", TERMS);
    sandbox.write("in/gpus.csv", "gpu,node,model,start\ng,n,H100,2026-01-01\n");
    sandbox.write("in/allocations.csv", "contract,gpu,start\nacme,g,2026-02-01\n");
    sandbox.write(
        "in/incidents.csv",
        "id,gpu,start,end\n".to_owned() + &String::from_iter((0..INCIDENT_COUNT).map(incident)),
    );
    sandbox.ok("import in --data ledger");
    sandbox.ok("close --data ledger --period 2026-02");

    let server = sandbox.serve();
    let mut client = server.client().await;
    let asked = v1::GetStatementRequest { number: 1, ..Default::default() };
    let statement = client.get_statement(asked.clone()).await.unwrap().into_inner().statement.unwrap();
    let line = statement.lines.iter().find(|line| line.abridged).unwrap();
    assert_eq!(line.amount, "-201.60");

    let mut request = v1::ExplainLineRequest {
        statement: Some(asked),
        line_id: line.id.clone(),
        page_size: 10_000,
        ..Default::default()
    };
    let mut incidents = BTreeSet::new();
    loop {
        let page = client.explain_line(request.clone()).await.unwrap().into_inner();
        incidents.extend(page.fact_names.into_iter().filter(|name| name.starts_with("incidents/")));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    assert_eq!(incidents.len(), INCIDENT_COUNT as usize);

    sandbox.ok(&format!("bundle --contract acme --period 2026-02 --out bundle --server {}", server.url));
    sandbox.write("key", sandbox.ok(&format!("key --server {}", server.url)));
    sandbox.ok("verify bundle --key key");
}
