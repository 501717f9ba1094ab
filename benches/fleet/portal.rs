//! The portal's pages for 10,000 contracts on 10,000 GPUs, at the end of a month and after its close.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use gpuledger_api::{clock, v1};
use gpuledger_core::{Period, Zone};

use crate::books::contract_id;
use crate::customers::taking_turns;
use crate::report::{Goal, goal, median_of};
use crate::samples::{gpu_id, node_id};
use crate::server::Server;

const CONTRACT_COUNT: usize = 10_000;
const GPU_COUNT: usize = 10_000;
const DISPUTE_COUNT: usize = 200;

fn pages(period: Period) -> Vec<(&'static str, String)> {
    let own = format!("contract={}&period={period}", contract_id(0));
    vec![
        ("A contract's home", format!("contract?{own}")),
        ("A statement", format!("statement?{own}")),
        ("A line", format!("line?{own}&line=on_demand/H100/3.00")),
        ("A contract's GPUs by hour", format!("map?{own}")),
        ("A contract's utilization", format!("report?{own}")),
        ("What blocks a contract", format!("close/contract?{own}")),
        ("A node", format!("map?period={period}&node={}", node_id(0))),
        ("Search", format!("search?q={}", &gpu_id(0)[..6])),
        ("Disputes", "disputes".to_owned()),
        ("A dispute", "dispute?id=1".to_owned()),
        ("Approvals", "approvals".to_owned()),
        ("Outages", format!("outages?period={period}")),
        ("Collectors", "collectors".to_owned()),
        ("Contracts", "contracts".to_owned()),
        ("Statements", "statements".to_owned()),
        ("Manual changes", format!("changes?period={period}")),
        ("A sample", format!("sample?period={period}&seed=1")),
        ("Close", format!("close?period={period}")),
        ("Findings", format!("findings?period={period}")),
        ("Fleet", format!("fleet?period={period}")),
        ("Utilization", format!("report?period={period}")),
        ("Reserved to active", format!("audit?period={period}")),
        ("Overview", String::new()),
    ]
}

/// Each page has a server that has just started, so that none profits from another's figures.
async fn visit_all(data: &Path, period: Period) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let mut largest = 0;
    for (name, address) in pages(period) {
        let server = Server::start(data)?;
        let size = async || {
            let answer = client.get(format!("{}/portal/{address}", server.url)).send().await?;
            ensure!(answer.status().is_success(), "{address}: {}", answer.status());
            Ok(answer.bytes().await?.len())
        };
        let started = Instant::now();
        largest = largest.max(size().await?);
        goal(&format!("{name}: first view"), started.elapsed().as_secs_f64() * 1e3, "ms", Goal::Under(500.0));
        goal(&format!("{name}: again"), median_of(5, size).await?, "ms", Goal::Under(500.0));
    }
    goal("The largest page", largest as f64 / 1e3, "kB", Goal::Under(300.0));
    Ok(())
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    // It is installed already if this fails.
    #[expect(deprecated, reason = "it is the provider that the binary uses")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let period = Period::containing(clock::now(), &Zone::default()).previous();
    let server = Server::start(&folder.join("ledger"))?;
    taking_turns(&server, period, CONTRACT_COUNT, GPU_COUNT).await?;
    let mut client = server.client().await?;
    for index in 0..DISPUTE_COUNT {
        let request = v1::OpenDisputeRequest {
            contract: contract_id(index),
            period: period.to_string(),
            amount: Some("1".to_owned()),
            reason: "Too much".to_owned(),
            actor: "bench".to_owned(),
            ..Default::default()
        };
        client.open_dispute(request).await?;
    }
    drop(client);

    println!("-- before the close");
    let data = server.stop()?;
    visit_all(&data, period).await?;

    println!("-- after the close");
    let server = Server::start(&data)?;
    server.close(period, CONTRACT_COUNT).await?;
    visit_all(&server.stop()?, period).await
}
