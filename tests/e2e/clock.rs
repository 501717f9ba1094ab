//! A server whose clock is set ahead while it runs, or before it starts.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use gpuledger_api::fields::stamp;
use gpuledger_api::{clock, v1};
use gpuledger_core::{DAY, HOUR, Millis, Period, SECOND, Zone};
use gpuledger_import::parse_time;

use crate::support::{Sandbox, Server, assert_says, eventually, preloaded_library, refuse, succeed};

const YEAR: Millis = 365 * DAY;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| preloaded_library("tests/e2e/clock.c"));

/// A period that is still running when the test ends.
fn running_period() -> Period {
    Period::containing(clock::now() + DAY, &Zone::default())
}

fn ledger_with_a_contract() -> Sandbox {
    let sandbox = Sandbox::new();
    let terms = format!(
        "[[contract]]\nid = 'acme'\nstart = {}-01\nreservation = [{{ model = 'H100', gpus = 1, rate = '1' }}]\n",
        running_period()
    );
    sandbox.write("contracts.toml", terms);
    sandbox.ok("import contracts.toml --data ledger");
    sandbox
}

pub(crate) fn set_lead(sandbox: &Sandbox, lead: Millis) {
    sandbox.write("lead", (lead / SECOND).to_string());
}

pub(crate) fn under_the_clock(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(line);
    command.env("LD_PRELOAD", &*LIBRARY).env("CLOCK_LEAD", sandbox.path("lead"));
    command
}

fn add_gpu(sandbox: &Sandbox, gpu: &str, place: &str) {
    sandbox.write("gpus.csv", format!("gpu,node,model,start\n{gpu},n,H100,2020-01-01\n"));
    sandbox.ok(&format!("import gpus.csv {place}"));
}

#[test]
fn one_write_under_a_fast_clock_closes_nothing_and_stamps_no_later_fact() {
    let sandbox = ledger_with_a_contract();
    let log = File::create(sandbox.path("log")).unwrap();
    let server =
        Server::start(&mut under_the_clock(&sandbox, "serve --data ledger --listen 127.0.0.1:0"), log);
    let place = format!("--server {}", server.url);
    sandbox.ok(&format!("balances {place}"));

    set_lead(&sandbox, YEAR);
    add_gpu(&sandbox, "early", &place);
    for flag in ["--dry-run", ""] {
        let refusal = sandbox.refusal(&format!("close --period {} {flag} {place}", running_period()));
        assert_says(&refusal, &["clock", "since the server started", "--trust-clock"]);
    }

    set_lead(&sandbox, 0);
    add_gpu(&sandbox, "later", &place);
    assert_says(&sandbox.read("log"), &["the clock was fast"]);
    server.kill();

    let versions =
        sandbox.json(&format!("facts gpus --data ledger --as-of {}", clock::now()))["versions"].take();
    assert_eq!(versions.as_array().unwrap().len(), 2);
    let recorded = parse_time(versions[1]["record_time"].as_str().unwrap(), &Zone::default()).unwrap();
    assert!((clock::now() - recorded).abs() < HOUR, "{recorded}");
    sandbox.ok("verify --data ledger");
}

#[test]
fn a_start_under_a_fast_clock_closes_only_on_someones_word() {
    let sandbox = ledger_with_a_contract();
    set_lead(&sandbox, YEAR);
    let close = format!("close --period {} --data ledger", running_period());
    assert_says(&refuse(&mut under_the_clock(&sandbox, &close)), &["no write between", "--trust-clock"]);
    assert_eq!(sandbox.json("verify --data ledger")["statement_count"], 0);

    succeed(&mut under_the_clock(&sandbox, &format!("{close} --trust-clock")));
    let next = format!("close --period {} --data ledger", running_period().next());
    succeed(&mut under_the_clock(&sandbox, &next));

    // The word was wrong, and what was closed can still be explained and verified.
    assert_says(&sandbox.ok("explain 1 reservation/H100/1 --data ledger"), &["H100"]);
    assert_eq!(sandbox.json("verify --data ledger")["statement_count"], 2);
}

#[tokio::test]
async fn the_heartbeat_of_a_node_that_left_service_is_forgotten() {
    let sandbox = Sandbox::new();
    let inventory = "gpu,node,model,start,end\na,gone,H100,2020-01-01,2021-01-01\n";
    sandbox.write("gpus.csv", inventory);
    sandbox.ok("import gpus.csv --data ledger");
    let serve = "serve --data ledger --listen 127.0.0.1:0";
    let server = Server::start(&mut under_the_clock(&sandbox, serve), Stdio::null());
    for node in ["gone", "unlisted"] {
        let status = v1::CollectorStatus {
            node: node.to_owned(),
            run_id: "run".to_owned(),
            send_time: stamp(clock::now()),
            ..Default::default()
        };
        server.client().await.report_status(v1::ReportStatusRequest { status: Some(status) }).await.unwrap();
    }

    let nodes = || sandbox.json(&format!("nodes --server {}", server.url))["collectors"].take();
    assert_eq!(nodes().as_array().unwrap().len(), 2);
    set_lead(&sandbox, HOUR);
    let left = eventually("one is forgotten", || {
        std::thread::sleep(Duration::from_millis(500));
        Some(nodes()).filter(|nodes| nodes.as_array().unwrap().len() == 1)
    });
    assert_eq!(left[0]["status"]["node"], "unlisted");
}
