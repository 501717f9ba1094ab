//! The close, its corrections, and the stream of closed statements.

use std::process::Stdio;

use gpuledger_api::v1;
use serde_json::{Value, json};

use crate::node::at;
use crate::support::{Process, Sandbox, assert_says, eventually, reason};

const PRICE: &str = "[[price]]\nmodel = 'H100'\nrate = 3\n";

/// Reserves one GPU at $2.
fn contract(id: &str, terms: &str) -> String {
    format!(
        "[[contract]]\nid = '{id}'\n{terms}\n[[contract.reservation]]\nmodel = 'H100'\ngpus = 1\nrate = 2\n"
    )
}

impl Sandbox {
    fn tell(&self, content: &str) -> String {
        self.write("told", content);
        self.ok("import told --data ledger")
    }

    fn statement(&self, contract: &str, period: &str) -> Value {
        self.json(&format!("statement --data ledger --contract {contract} --period {period}"))["statements"]
            [0]
        .take()
    }

    fn close(&self, flags: &str) -> Value {
        self.json(&format!("close --data ledger {flags}"))["results"].take()
    }

    /// What a close that leaves something blocked prints.
    fn blocked(&self, flags: &str) -> String {
        let output = self.command(&format!("close --data ledger {flags}")).output().unwrap();
        assert_eq!(output.status.code(), Some(3));
        String::from_utf8(output.stdout).unwrap()
    }
}

fn ledger(terms: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tell(&(PRICE.to_owned() + &contract("acme", terms)));
    sandbox.tell("gpu,node,model,start\ng,n,H100,2026-01-01\nh,n,H100,2026-01-01\nx,m,X1,2026-01-01\n");
    sandbox
}

fn pick<const N: usize>(value: &Value, pointers: [&str; N]) -> [String; N] {
    pointers.map(|pointer| at(value, pointer))
}

#[test]
fn each_blocker_stops_its_own_contract_and_a_waiver_is_printed() {
    let sandbox = ledger("start = 2026-06-01");
    let ids = ["unpriced", "unknown", "shares", "shares-too", "racks"];
    sandbox.tell(
        &(ids.map(|id| contract(id, "start = 2026-06-01")).concat()
            + "[contract.sla]\nunit = 'rack'\nmultiplier = 1\n"),
    );
    sandbox.tell("contract,gpu,start\nunpriced,x,2026-06-01\nunknown,typo,2026-06-01\nshares,g,2026-06-01\nshares-too,g,2026-06-30\nracks,h,2026-06-01\n");
    let expected = [
        "acme closed 1 USD 1,440.00",
        "racks BLOCKED USD 1,440.00 Blocked, missing_rack",
        "shares BLOCKED USD 1,440.00 Blocked, oversubscribed_gpu",
        "unknown BLOCKED USD 1,440.00 Blocked, unknown_target",
        "unpriced BLOCKED USD 1,440.00 Blocked, unpriced_use",
    ];
    assert_says(&sandbox.blocked("--period 2026-06"), &expected);
    assert_says(&sandbox.refusal("close --data ledger --period 2026-06 --waive agreed"), &["--contract"]);
    assert_says(
        &sandbox.refusal("close --data ledger --period 2026-06 --contract unpriced --waive="),
        &["--waive"],
    );
    assert_eq!(
        sandbox.close("--period 2026-06 --contract unpriced --waive trial --actor kim")[0]["number"],
        "2"
    );
    assert_says(
        &sandbox.ok("statement --data ledger --number 2"),
        &["Statement 2 for 2026-06", "kim waived unpriced_use: trial"],
    );
    sandbox.tell("[[price]]\nmodel = 'X1'\nrate = 1\n");
    assert_eq!(sandbox.statement("unpriced", "2026-07")["money"]["corrections"], "720.00");
}

#[test]
fn periods_close_in_order_and_once_they_are_over() {
    let sandbox = ledger("start = 2026-06-01");
    sandbox.tell(&contract("later", "start = 2199-01-01"));
    assert_says(
        &sandbox.blocked("--period 2026-07 --contract acme --waive hurry"),
        &["earlier_period_open", "2026-06"],
    );
    assert_says(&sandbox.blocked("--period 2199-01 --contract later --waive hurry"), &["period_running"]);
    assert_says(&sandbox.refusal("statement --data ledger --period 2200-01"), &["2199-12"]);
    assert_eq!(
        pick(&sandbox.close("--period 2026-06 --dry-run")[0], ["/due", "/number"]),
        ["1440.00", "null"]
    );
    assert_eq!(pick(&sandbox.close("--period 2026-06..2026-07"), ["/0/number", "/1/number"]), ["1", "2"]);
    assert_eq!(
        pick(&sandbox.close("--period 2026-06")[0], ["/outcome", "/number"]),
        ["CLOSE_OUTCOME_ALREADY_CLOSED", "1"]
    );
}

#[test]
fn only_the_next_statement_carries_a_correction_and_the_past_reads_as_it_was() {
    let sandbox = ledger("start = 2026-06-01");
    sandbox.tell("id,contract,gpu,start\nvm,acme,g,2026-06-01\n");
    sandbox.close("--period 2026-06");
    let june = "statement --data ledger --contract acme --period 2026-06 --format json";
    let frozen = sandbox.ok(june);
    sandbox.tell("gpu,start,end,utilization\ng,2026-06-02,2026-06-03,50\n");
    sandbox.tell(
        "id,contract,gpu,start,end\nburst,acme,h,2026-06-10,2026-06-11\njuly,acme,h,2026-07-10,2026-07-11\n",
    );
    assert_eq!(sandbox.ok(june), frozen);
    let correction = &sandbox.statement("acme", "2026-07")["corrections"][0];
    let figures =
        ["/period", "/statement_number", "/amount", "/hours/active", "/hours/unobserved", "/hours/overage"];
    assert_eq!(pick(correction, figures), ["2026-06", "1", "72.00", "12.000000", "0.000000", "24.000000"]);
    let import = sandbox.json("facts imports --data ledger")["versions"][0]["change"]["name"].take();
    assert_eq!(correction["facts"], json!(["allocations/burst", import]));
    assert_eq!(sandbox.statement("acme", "2026-08")["corrections"], json!([]));
    let fleet = |period| {
        sandbox.json(&format!("statement --data ledger --period {period}"))["fleet"]["money"]["USD"]["due"]
            .take()
    };
    assert_eq!([fleet("2026-06"), fleet("2026-07")], ["1440.00", "1632.00"]);

    assert_eq!(sandbox.statement("acme", "2026-06 --as-of 3")["state"], "STATEMENT_STATE_DRAFT");
    assert_eq!(sandbox.statement("acme", "2026-07 --as-of 4")["corrections"], json!([]));
    let recorded = sandbox.json("history allocations/vm --data ledger")["versions"][0]["record_time"].take();
    assert_eq!(
        sandbox.statement("acme", &format!("2026-06 --as-of {}", recorded.as_str().unwrap()))["method"]["position"],
        "3"
    );

    sandbox.close("--period 2026-07");
    let trial = sandbox.ok("withdraw allocations/burst --data ledger --dry-run");
    assert_says(&trial, &["acme 2026-08 USD 1,488.00 USD 1,416.00"]);
    sandbox.ok(&format!("withdraw {} --data ledger", import.as_str().unwrap()));
    let correction = &sandbox.statement("acme", "2026-08")["corrections"][0];
    assert_eq!(pick(correction, ["/amount", "/hours/active"]), ["0.00", "-12.000000"]);
}

#[test]
fn a_period_that_no_new_fact_touches_is_not_read_again() {
    let sandbox = ledger("start = 2026-06-01");
    sandbox.tell("id,contract,gpu,start\nvm,acme,g,2026-06-01\n");
    sandbox.tell("gpu,start,end,utilization\ng,2026-05-31,2026-06-03,50\n");
    sandbox.close("--period 2026-06..2026-07");
    let segment = sandbox.path("ledger/segments").read_dir().unwrap().next().unwrap().unwrap().path();
    std::fs::remove_file(segment).unwrap();
    sandbox.tell("id,contract,gpu,start,end\nvm,acme,g,2026-06-01,2026-07-15\n");
    assert_eq!(sandbox.statement("acme", "2026-08")["corrections"][0]["period"], "2026-07");
    sandbox.tell("id,contract,gpu,start,end\nvm,acme,g,2026-06-01,2026-06-15\n");
    assert_says(&sandbox.refusal("statement --data ledger --contract acme --period 2026-08"), &[".seg"]);
}

#[test]
fn an_earlier_start_a_late_fee_and_a_withdrawal_are_all_corrected_after_the_term() {
    let sandbox = ledger("start = 2026-06-01\nthrough = 2026-06-30");
    sandbox.close("--period 2026-06");
    assert_eq!(sandbox.close("--period 2026-07"), json!([]));
    sandbox.tell(&contract("acme", "start = 2026-05-31\nthrough = 2026-06-30"));
    sandbox.tell("[[charge]]\ncontract = 'acme'\nid = 'fee'\nperiod = '2026-09'\namount = 7\n");
    assert_eq!(sandbox.close("--period 2026-09")[0]["due"], "55.00");
    let figures = [
        "/hours/billable",
        "/lines/0/id",
        "/lines/0/amount",
        "/corrections/0/statement_number",
        "/lines/1/amount",
    ];
    assert_eq!(
        pick(&sandbox.statement("acme", "2026-09"), figures),
        ["0.000000", "correction/2026-05", "48.00", "null", "7.00"]
    );
    sandbox.write("euro.toml", contract("acme", "start = 2026-06-01\ncurrency = 'EUR'"));
    assert_says(
        &sandbox.refusal("import euro.toml --data ledger"),
        &["euro.toml:1", "statements in USD are closed"],
    );
    sandbox.ok("withdraw contracts/acme --data ledger");
    assert_eq!(sandbox.close("--period 2026-10")[0]["due"], "-1495.00");
    assert_says(
        &sandbox.ok("explain 3 correction/2026-06 --data ledger"),
        &["charge/fee changes by -7.00", "Withdrawn."],
    );
}

#[test]
fn a_change_of_zone_neither_repeats_nor_drops_the_shift() {
    let sandbox = ledger("start = 2026-06-01T00:00:00Z");
    sandbox.close("--period 2026-06");
    sandbox.tell(&contract("acme", "start = 2026-06-01T00:00:00Z\ntime_zone = 'Asia/Tokyo'"));
    let figures = ["/start_time", "/hours/reserved", "/corrections/0/hours/reserved"];
    assert_eq!(
        pick(&sandbox.statement("acme", "2026-07"), figures),
        ["2026-06-30T15:00:00Z", "744.000000", "-9.000000"]
    );
}

#[test]
fn a_late_fact_corrects_a_balance_and_a_claim_approved_after_the_close_is_paid_once() {
    let sandbox = ledger("start = 2026-06-01");
    let sla = "[contract.sla]\nunit = 'gpu'\nmultiplier = 1\nclaim_window = '3650d'\n";
    sandbox.tell(
        &(contract("acme", "start = 2026-06-01")
            + sla
            + "[[contract.prepayment]]\nid = 'p'\namount = 5000\n"),
    );
    sandbox.tell("contract,gpu,start\nacme,g,2026-06-01\n");
    sandbox.tell("gpu,start,end,cause\ng,2026-06-10,2026-06-11,provider\n");
    sandbox.close("--period 2026-06");
    assert_eq!(
        pick(&sandbox.statement("acme", "2026-06"), ["/claim/claimable", "/money/downtime_credits"]),
        ["48.00", "0.00"]
    );
    let claim = "[[claim]]\ncontract = 'acme'\nperiod = '2026-06'\nclaimed = 2026-07-05\n";
    sandbox.tell(claim);
    assert_eq!(sandbox.json("balances --data ledger")["contracts"][0]["claims"][0]["pending"], "48.00");
    assert_eq!(sandbox.statement("acme", "2026-07")["corrections"], json!([]));
    sandbox.tell(&format!("{claim}decision = 'approved'\n"));
    sandbox.close("--period 2026-07..2026-08");
    let figures = [
        "/corrections/0/money/downtime_credits",
        "/corrections/0/amount",
        "/balances/0/opening",
        "/balances/0/corrected",
    ];
    assert_eq!(pick(&sandbox.statement("acme", "2026-07"), figures), ["48.00", "0.00", "3560.00", "48.00"]);
    assert_eq!(
        pick(&sandbox.statement("acme", "2026-08"), ["/corrections", "/balances/0/opening"]),
        ["[]", "2120.00"]
    );
}

#[tokio::test]
async fn balances_run_out_one_after_another_at_the_recent_pace() {
    let sandbox = ledger("start = 2026-06-01");
    let grants = "credit = [{ id = 'a', amount = 960 }, { id = 'b', hours = 240 }, { id = 'c', amount = 9, priority = 1, end = 2026-06-25 }]\n\
                  prepayment = [{ id = 'p', amount = 480 }, { id = 'q', amount = 48, per_period = 12 }]";
    sandbox.tell(&contract("acme", &format!("start = 2026-06-01\n{grants}")));
    let server = sandbox.serve();
    let time = gpuledger_import::parse_time("2026-06-11", &Default::default())
        .ok()
        .and_then(gpuledger_api::fields::stamp);
    let request =
        v1::ListBalancesRequest { as_of: Some(v1::AsOf { position: Some(3), time }), ..Default::default() };
    let answer =
        gpuledger_api::json::to_json(server.client().await.list_balances(request).await.unwrap().get_ref())
            .unwrap();
    let balances = answer["contracts"][0]["balances"].as_array().unwrap().iter();
    let expected = [
        ["a", "480.00", "2026-06-21T00:00:00Z"],
        ["b", "240.000000", "2026-07-01T00:00:00Z"],
        ["c", "9.00", "null"],
        ["p", "480.00", "2026-07-11T00:00:00Z"],
        ["q", "48.00", "2026-09-01T00:00:00Z"],
    ];
    assert_eq!(balances.map(|it| pick(it, ["/id", "/left", "/run_out_time"])).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_close_warns_of_a_collector_that_is_behind() {
    let sandbox = ledger("start = 2026-06-01");
    sandbox.tell("contract,node,start\nacme,n,2026-06-01\n");
    let server = sandbox.serve();
    let mut client = server.client().await;
    let warnings = || {
        sandbox.json(&format!("close --server {} --period 2026-06 --dry-run", server.url))["results"][0]["warnings"].take()
    };
    const JUNE: i64 = 1_780_272_000_000;
    for (sequence, days, expected) in [(0, 29, json!(["n"])), (1, 30, Value::Null)] {
        let samples =
            vec![v1::Sample { start_time_ms: JUNE, duration_ms: days * 86_400_000, ..Default::default() }];
        let found_time = gpuledger_api::fields::stamp(gpuledger_core::Instant::EPOCH + JUNE);
        let series =
            vec![v1::Series { gpu: "g".into(), node: "n".into(), found_time, samples, ..Default::default() }];
        let batch = Some(v1::SampleBatch {
            stream_id: "s".into(),
            sequence,
            series,
            census: None,
            caveats: Vec::new(),
            partial_census: None,
        });
        let mut answers = client
            .stream_samples(tokio_stream::once(v1::StreamSamplesRequest { batch, ..Default::default() }))
            .await
            .unwrap();
        answers.get_mut().message().await.unwrap();
        assert_eq!(warnings()[0]["subjects"], expected);
    }
}

fn many_contracts(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tell(
        &(0..count).map(|index| contract(&format!("c{index}"), "start = 2026-01-01")).collect::<String>(),
    );
    sandbox
}

/// The number, period and contract of each line of the feed.
fn entries(feed: &str) -> Vec<(usize, String, String)> {
    let entry = |words: Vec<&str>| (words[0].parse().unwrap(), words[1].to_owned(), words[4].to_owned());
    feed.lines().map(|line| entry(line.split_whitespace().collect())).collect()
}

#[test]
fn closes_that_race_or_are_killed_issue_each_statement_once_without_gaps() {
    let sandbox = many_contracts(30);
    let mut issued = Vec::new();
    for _ in 0..4 {
        let server = sandbox.serve();
        let feed = || entries(&sandbox.ok(&format!("feed --server {}", server.url)));
        assert!(feed().starts_with(&issued));
        let line = format!("close --server {} --period 2026-01..2026-10", server.url);
        let _racing = [(); 2].map(|()| Process::start(sandbox.command(&line).stdout(Stdio::null())));
        issued = eventually("more is closed", || {
            Some(feed()).filter(|now| now.len() > issued.len() || now.len() == 300)
        });
        server.kill();
    }
    sandbox.close("--period 2026-01..2026-10");
    let all = entries(&sandbox.ok("feed --data ledger"));
    assert!(all.starts_with(&issued));
    assert_eq!(all.iter().map(|entry| entry.0).collect::<Vec<_>>(), Vec::from_iter(1..=300));
    assert_eq!(
        all.iter().map(|entry| (&entry.1, &entry.2)).collect::<std::collections::BTreeSet<_>>().len(),
        300
    );
}

#[test]
fn a_close_torn_on_disk_closed_nothing() {
    let sandbox = many_contracts(5);
    sandbox.close("--period 2026-01");
    let journal = std::fs::read(sandbox.path("ledger/journal")).unwrap();
    sandbox.write("ledger/journal", &journal[..journal.len() - 900]);
    assert_eq!(sandbox.ok("feed --data ledger"), "");
    assert_eq!(sandbox.close("--period 2026-01")[4]["number"], "5");
}

#[tokio::test]
async fn a_billing_system_follows_the_stream_and_resumes_where_it_stopped() {
    let sandbox = many_contracts(10);
    let after =
        |after_number, follow| v1::StreamStatementsRequest { after_number, follow, contract: String::new() };
    let mut invoiced: Vec<i64> = Vec::new();
    for (period, count) in [("2026-01", 7), ("2026-02", 13)] {
        let server = sandbox.serve();
        let mut client = server.client().await;
        let mut stream =
            client.stream_statements(after(invoiced.len() as i64, true)).await.unwrap().into_inner();
        client
            .close_period(v1::ClosePeriodRequest { period: period.into(), ..Default::default() })
            .await
            .unwrap();
        for _ in 0..count {
            invoiced.push(stream.message().await.unwrap().unwrap().statement.unwrap().number());
        }
        let ahead = client.stream_statements(after(21, false)).await.unwrap().into_inner().message().await;
        assert_eq!(reason(ahead), "NO_SUCH_NUMBER");
        server.kill();
    }
    assert_eq!(invoiced, Vec::from_iter(1..=20));
    assert_eq!(
        entries(&sandbox.ok("feed --data ledger --contract c3 --after 4")),
        [(14, "2026-02".into(), "c3".into())]
    );
}

#[test]
fn a_closed_line_is_explained_from_what_was_known_at_its_close() {
    let sandbox = Sandbox::with_copy("examples/demo");
    sandbox.ok("import in --data ledger");
    sandbox.close("--period 2026-06");
    sandbox.ok("withdraw incidents/nvswitch-0617 --data ledger");
    let explanation = sandbox.ok("explain acme/2026-06 downtime_credit --data ledger");
    let parts = [
        "Statement 1 for 2026-06",
        "uptime below 99.5% earns 10%",
        "1 − 9.000000 ÷ 720.000000 hours = 0.987500",
        "1212.518718, rounded to 1212.52",
        "out node-2-gpu-7 node-2 2026-06-17 02:10 2026-06-17 11:10 9.000000 incidents/nvswitch-0617",
        "NVSwitch failed",
    ];
    assert_says(&explanation, &parts);
    assert!(!explanation.contains("support_cost"));
    for number in 1..=3 {
        for line in
            sandbox.json(&format!("statement --data ledger --number {number}"))["statements"][0]["lines"]
                .as_array()
                .unwrap()
        {
            assert_eq!(
                sandbox.json(&format!("explain {number} {} --data ledger", line["id"].as_str().unwrap()))["line"],
                *line
            );
        }
    }
    assert_says(
        &sandbox.refusal("explain 1 typo --data ledger"),
        &["reservation/training, on_demand/H100/2.80"],
    );
}

#[test]
fn a_fact_can_be_withdrawn_again_after_it_came_back() {
    let sandbox = ledger("start = 2026-06-01");
    for gpu in ["g", "h"] {
        sandbox.tell(&format!("id,contract,gpu,start\nvm,acme,{gpu},2026-06-01\n"));
        assert_says(&sandbox.ok("withdraw allocations/vm --data ledger"), &["allocations/vm: withdrawn"]);
    }
    assert_says(&sandbox.ok("withdraw allocations/vm --data ledger"), &["allocations/vm: unchanged"]);
    assert_says(&sandbox.refusal("withdraw allocations/typo --data ledger"), &["no fact allocations/typo"]);
}

#[test]
fn a_shorter_term_moves_a_sessions_minimum_into_an_earlier_period() {
    let sandbox = ledger("start = 2026-06-01");
    let terms = "[[contract]]\nid = 'acme'\nstart = 2026-06-01\nminimum = '1h'\n";
    sandbox.tell(terms);
    sandbox.tell("contract,gpu,start,end,session\nacme,g,2026-06-10T00:00Z,2026-06-10T00:10Z,s\nacme,g,2026-08-10T00:00Z,2026-08-10T00:10Z,s\n");
    sandbox.close("--period 2026-06..2026-08");
    sandbox.tell(&format!("{terms}through = 2026-07-31\n"));
    assert_eq!(
        pick(&sandbox.statement("acme", "2026-09"), ["/lines/0/amount", "/lines/1/amount"]),
        ["2.50", "-2.50"]
    );
}

#[test]
fn late_facts_that_cannot_be_billed_draw_a_warning() {
    let sandbox = ledger("start = 2026-06-01\nthrough = 2026-06-30");
    sandbox.close("--period 2026-06");
    sandbox.tell("contract,gpu,start\nacme,typo,2026-06-10\n");
    assert_says(
        &sandbox.ok("close --period 2026-07 --data ledger"),
        &["nothing to state", "unknown_target in 2026-06"],
    );
    sandbox.tell("contract,gpu,start\nacme,x,2026-06-10\n");
    assert_says(
        &sandbox.ok("close --period 2026-07 --data ledger"),
        &["closed 2 USD 0.00 Warning", "unpriced_use in 2026-06"],
    );
}

#[test]
fn a_refund_after_the_last_close_gets_a_statement() {
    let sandbox = ledger("start = 2026-06-01\nthrough = 2026-06-30");
    let deposit = "[[prepayment]]\ncontract = 'acme'\nid = 'p'\namount = 2000\n";
    sandbox.tell(deposit);
    sandbox.close("--period 2026-06");
    sandbox.tell(&format!("{deposit}refund = [{{ period = '2026-07', amount = 560 }}]\n"));
    assert_eq!(sandbox.close("--period 2026-07..2026-08").as_array().unwrap().len(), 1);
    assert_eq!(
        pick(
            &sandbox.statement("acme", "2026-07"),
            ["/money/due", "/balances/0/opening", "/balances/0/closing"]
        ),
        ["0.00", "560.00", "0.00"]
    );
}

#[test]
fn billing_start_cannot_undo_a_close_restart_a_commitment_or_hide_a_charge() {
    let sandbox = ledger(
        "start = 2026-01-01\nbilling_start = '2026-06'\ncharge = [{ id = 'old', period = '2026-05', amount = 9 }]",
    );
    assert_eq!(sandbox.statement("acme", "2026-06")["findings"][0]["subjects"], json!(["charges/acme/old"]));
    sandbox.close("--period 2026-06");
    for (terms, complaint) in [
        ("billing_start = '2026-07'", "2026-06 is closed"),
        (
            "billing_start = '2026-06'\ncommitment = [{ id = 'c', amount = 9, end = 2027-01-01 }]",
            "billed again",
        ),
    ] {
        sandbox.write("new.toml", contract("acme", &format!("start = 2026-01-01\n{terms}")));
        assert_says(&sandbox.refusal("import new.toml --data ledger"), &[complaint]);
    }
}
