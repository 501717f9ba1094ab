//! Starts, stops and items as they happen: in any order, and however often.

use gpuledger_api::fields::stamp;
use gpuledger_api::v1::{self, allocation::Target};
use gpuledger_core::{DAY, HOUR, Instant, Period, Zone};
use gpuledger_testkit::worlds::{Dice, name};
use serde_json::{Value, json};

use crate::deals::{import, ledger_with};
use crate::events::events;
use crate::support::{Sandbox, Server, assert_says, eventually, figures};

const START: &str = "2026-06-02T00:00:00Z";
const STOP: &str = "2026-06-02T08:00:00Z";

fn start(id: &str) -> Value {
    json!({ "id": id, "contract": "acme", "gpu": "g0", "start_time": START, "labels": { "team": "ads" } })
}

fn stop(id: &str, time: &str) -> Value {
    json!({ "id": id, "end_time": time })
}

/// The problems of a request, each as its id and kind.
#[track_caller]
fn problems(server: &Server, request: Value) -> Vec<String> {
    let (status, answer) = server.post("ReportUse", "", &request);
    assert_eq!(status, 200, "{answer}");
    let all = answer["problems"].as_array().unwrap().iter();
    all.map(|problem| format!("{} {}", problem["id"].as_str().unwrap(), problem["kind"].as_str().unwrap()))
        .collect()
}

#[track_caller]
fn report(server: &Server, allocation: Value) -> Vec<String> {
    problems(server, json!({ "allocations": [allocation] }))
}

fn june(server: &Server) -> Value {
    let asked = json!({ "contract": "acme", "period": "2026-06", "by": "team" });
    server.post("GetStatement", "", &asked).1["statement"].take()
}

fn close_warnings(sandbox: &Sandbox, server: &Server) -> String {
    sandbox.ok(&format!("close --period 2026-06 --dry-run --server {}", server.url))
}

#[test]
fn a_stop_before_its_start_is_kept_through_a_kill_and_erases_nothing() {
    let sandbox = ledger_with("");
    let server = sandbox.serve();
    assert_eq!(report(&server, stop("vm", STOP)), ["vm no_start"]);
    assert_says(&close_warnings(&sandbox, &server), &["no_start", "partial_allocations/vm"]);

    server.kill();
    let server = sandbox.serve();
    for message in [start("vm"), stop("vm", STOP), start("vm")] {
        assert_eq!(report(&server, message), [""; 0]);
        let statement = june(&server);
        assert_eq!([&statement["money"]["due"], &statement["breakdown"][0]["value"]], ["24.00", "ads"]);
    }
    assert!(!close_warnings(&sandbox, &server).contains("Warning"));
}

#[test]
fn a_start_that_comes_from_a_file_meets_its_waiting_stop() {
    let sandbox = ledger_with("");
    sandbox.ok(&format!("report-use --id vm --end {STOP} --data ledger"));
    for _again in 0..2 {
        import(&sandbox, "use.csv", &format!("id,contract,gpu,start\nvm,acme,g0,{START}\n"));
        assert_eq!(june(&sandbox.serve())["money"]["due"], "24.00");
    }
}

#[test]
fn of_two_stops_the_earlier_holds_in_every_order_and_the_close_is_told() {
    let messages = [start("vm"), stop("vm", STOP), stop("vm", "2026-06-03T00:00:00Z")];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let sandbox = ledger_with("");
        let server = sandbox.serve();
        let said = order.map(|index| report(&server, messages[index].clone())).concat();
        assert!(said.contains(&"vm second_stop".to_owned()), "{order:?}: {said:?}");
        assert_eq!(june(&server)["money"]["due"], "24.00", "{order:?}");
        assert_says(&close_warnings(&sandbox, &server), &["second_stop"]);
    }
}

#[test]
fn no_message_undoes_a_correction_or_a_withdrawal() {
    let sandbox = ledger_with("");
    let server = sandbox.serve();
    let place = format!("--server {}", server.url);
    problems(&server, json!({ "allocations": [stop("vm", STOP), start("vm")] }));
    sandbox.write("fix.csv", format!("id,contract,gpu,start,end\nvm,acme,g0,{START},2026-06-02T10:00Z\n"));
    sandbox.ok(&format!("import fix.csv {place}"));

    assert_eq!(report(&server, stop("vm", STOP)), [""; 0]);
    assert_eq!(report(&server, start("vm")), [""; 0]);
    assert_eq!(report(&server, stop("vm", "2026-06-02T01:00:00Z")), ["vm conflict"]);
    assert_eq!(june(&server)["money"]["due"], "30.00");

    sandbox.ok(&format!("withdraw allocations/vm {place}"));
    assert_eq!(report(&server, start("vm")), ["vm withdrawn"]);
    assert_eq!(report(&server, stop("vm", "2026-06-02T02:00:00Z")), ["vm withdrawn"]);
    assert_eq!(june(&server)["money"]["due"], "0.00");
}

#[test]
fn a_stop_is_lost_neither_to_a_later_write_nor_over_a_label_or_a_correction() {
    let sandbox = ledger_with("");
    let server = sandbox.serve();
    let write = |row: Value| {
        let request = json!({ "changes": [{ "fact": { "allocation": row }, "revision": 1 }] });
        server.post("WriteFacts", "", &request).1["results"][0]["message"].take()
    };
    problems(&server, json!({ "allocations": [start("erased"), stop("erased", STOP)] }));
    assert_says(write(start("erased")).as_str().unwrap(), &["erases the stop"]);
    assert_eq!(report(&server, stop("erased", STOP)), ["erased stop_restored"]);

    let mut relabelled = stop("labelled", STOP);
    relabelled["labels"] = json!({ "team": "labs" });
    assert_eq!(
        problems(&server, json!({ "allocations": [start("labelled"), relabelled] })),
        ["labelled label_conflict"]
    );

    let [mut moved, mut both] = [start("moved"), start("moved")];
    report(&server, start("moved"));
    moved["gpu"] = "g1".into();
    write(moved);
    both["end_time"] = STOP.into();
    assert_eq!(report(&server, both), [""; 0]);
    assert_eq!(june(&server)["money"]["due"], "48.00");
}

#[test]
fn no_later_message_lowers_a_bill_in_silence() {
    let sandbox = ledger_with("");
    let server = sandbox.serve();
    problems(&server, json!({ "allocations": [start("vm"), stop("vm", STOP)] }));
    assert_eq!(report(&server, json!({ "id": "vm", "share": "0.5" })), ["vm changed_terms"]);
    assert_says(&close_warnings(&sandbox, &server), &["changed_terms"]);

    sandbox.write(
        "fix.csv",
        format!("id,contract,gpu,start,end,share,label:team\nvm,acme,g0,{START},2026-06-02T06:00Z,0.5,ads\n"),
    );
    sandbox.ok(&format!("import fix.csv --server {}", server.url));
    assert_eq!(report(&server, stop("vm", "2026-06-02T01:00:00Z")), ["vm conflict"]);
    assert_eq!(report(&server, json!({ "id": "vm", "kind": "ALLOCATION_KIND_SPARE" })), ["vm conflict"]);
    assert_eq!(june(&server)["money"]["due"], "9.00");
}

#[test]
fn the_answer_says_what_is_not_billed_and_the_rest_of_the_batch_is() {
    let sandbox = ledger_with(r#"price = [{ item = "egress", unit = "GB", rate = "0.50" }]"#);
    let server = sandbox.serve();
    let with = |id: &str, field: &str, value: &str| {
        let mut message = start(id);
        message["end_time"] = STOP.into();
        message[field] = value.into();
        message
    };
    let item = |id: &str, item: &str, quantity: &str| json!({ "id": id, "contract": "acme", "item": item, "quantity": quantity, "start_time": START });
    let request = json!({
        "allocations": [
            with("good", "gpu", "g0"),
            with("good", "gpu", "g1"),
            with("who", "contract", "nobody"),
            with("where", "gpu", "g9"),
            with("early", "start_time", "2026-05-31T00:00:00Z"),
            with("skewed", "end_time", "2026-06-01T23:59:59Z"),
            with("bad", "share", "lots"),
            with("pod", "account", "physics"),
            stop("", STOP),
        ],
        "items": [item("a", "egress", "10"), item("a", "egress", "10"), item("a", "egress", "11"), item("b", "tape", "1")],
    });
    let mut said = problems(&server, request);
    said.sort();
    let expected = [
        " invalid",
        "a conflict",
        "b unpriced_item",
        "bad invalid",
        "early outside_term",
        "good conflict",
        "pod invalid",
        "skewed stop_before_start",
        "where unknown_target",
        "who unknown_contract",
    ];
    assert_eq!(said, expected);
    // `early` holds g0 for 32 hours of the term, which take in those of `good`. The egress is 5.00.
    assert_eq!(june(&server)["money"]["due"], "101.00");

    let too_many = json!({ "allocations": vec![stop("x", STOP); 10_001] });
    assert_eq!(server.post("ReportUse", "", &too_many).0, 400);
    let line = format!("report-use --id good --contract other --server {}", server.url);
    assert_says(&sandbox.refusal(&line), &["messages that were refused: 1"]);
}

#[test]
fn a_list_of_what_runs_shows_lost_stops_and_lost_starts() {
    let sandbox = ledger_with("");
    let mut elsewhere = start("elsewhere");
    elsewhere["gpu"] = "g1".into();
    let all = [start("lost"), start("alive"), elsewhere, start("done"), stop("done", STOP)];
    sandbox.write("batch.json", json!({ "allocations": all }).to_string());
    sandbox.ok("report-use batch.json --data ledger");
    // The close puts them in the saved history.
    sandbox.ok("close --period 2026-06 --data ledger");

    let server = sandbox.serve();
    let running = json!({ "ids": ["alive", "done", "unheard"], "node": "n0" });
    let expected = ["lost lost_stop", "done already_stopped", "unheard lost_start"];
    assert_eq!(problems(&server, json!({ "running": running })), expected);
    assert_eq!(
        problems(&server, json!({ "running": { "ids": ["alive", "lost"] } })),
        ["elsewhere lost_stop"]
    );
    assert_eq!(problems(&server, json!({ "running": { "time": "2026-06-01T00:00:00Z" } })), [""; 0]);
    assert_eq!(problems(&server, json!({ "running": { "contract": "acne" } })), [" unknown_contract"]);
    assert_eq!(problems(&server, json!({ "running": { "node": "n7" } })), [" unknown_target"]);
    report(&server, stop("elsewhere", "2999-01-01T00:00:00Z"));
    assert_eq!(problems(&server, json!({ "running": { "node": "n1" } })), ["elsewhere lost_stop"]);
}

#[test]
fn a_write_that_is_ignored_says_how_to_make_it_stand() {
    let sandbox = ledger_with("");
    let server = sandbox.serve();
    let write = |gpu: &str, revision: i64| {
        let row = json!({ "id": "vm", "contract": "acme", "gpu": gpu, "start_time": START });
        let request = json!({ "changes": [{ "fact": { "allocation": row }, "revision": revision }] });
        server.post("WriteFacts", "", &request).1["results"][0].take()
    };
    assert!(write("g0", 2)["message"].is_null() && write("g1", 2)["message"].is_null());
    assert_says(write("g0", 2)["message"].as_str().unwrap(), &["repeats a version", "with revision 3"]);
    assert_says(write("g0", 1)["message"].as_str().unwrap(), &["revision 1 is lower", "with revision 3"]);
    assert_eq!(write("g0", 3)["outcome"], "WRITE_OUTCOME_AMENDED");
}

#[derive(Clone)]
enum Message {
    Use(Box<v1::Allocation>),
    Item(Box<v1::ItemUse>),
    TopUp(Box<v1::Prepayment>),
}

/// Forty jobs in order of time, each as a start and a stop, with items and top-ups among them.
fn orderly_messages(dice: &mut Dice) -> Vec<Message> {
    let mut time: Instant = name::<Period>("2026-06").span(&Zone::default()).start;
    let mut messages = Vec::new();
    for index in 0..40 {
        let id = format!("job-{index}");
        let contract = "acme".to_owned();
        let start_time = stamp(time);
        let kind = dice.pick(&[v1::AllocationKind::Unspecified, v1::AllocationKind::Spot]).into();
        let target = Some(Target::Gpu(dice.pick(&["g0", "g1"]).to_owned()));
        let start = v1::Allocation {
            id: id.clone(),
            contract: contract.clone(),
            target,
            start_time,
            kind,
            ..Default::default()
        };
        time = time + dice.below(DAY) + 1;
        let labels = [("team".to_owned(), dice.pick(&["ads", "labs"]).to_owned())].into();
        let stop = v1::Allocation { id: id.clone(), end_time: stamp(time), labels, ..Default::default() };
        if dice.one_in(4) {
            messages.push(Message::Use(v1::Allocation { end_time: stop.end_time, ..start.clone() }.into()));
        }
        messages.extend([start, stop].map(|message| Message::Use(message.into())));

        let amount = (1 + dice.below(200)).to_string();
        if dice.one_in(3) {
            let item = "egress".to_owned();
            messages.push(Message::Item(
                v1::ItemUse { id, contract, item, quantity: amount, start_time, ..Default::default() }.into(),
            ));
        } else if dice.one_in(3) {
            messages.push(Message::TopUp(
                v1::Prepayment { id, contract, amount, start_time, ..Default::default() }.into(),
            ));
        }
        time = time + dice.below(30) * HOUR;
    }
    messages
}

async fn send(mut client: crate::support::Client, batch: Vec<Message>) -> Result<(), tonic::Status> {
    let mut request = v1::ReportUseRequest::default();
    let mut changes = Vec::new();
    for message in batch {
        match message {
            Message::Use(allocation) => request.allocations.push(*allocation),
            Message::Item(used) => request.items.push(*used),
            Message::TopUp(paid) => {
                let fact = v1::Fact { kind: Some(v1::fact::Kind::Prepayment(*paid)) };
                changes.push(v1::FactChange { fact: Some(fact), ..Default::default() });
            }
        }
    }
    let problems = client.report_use(request).await?.into_inner().problems;
    assert!(problems.iter().all(|problem| problem.kind == "no_start"), "{problems:?}");
    client.write_facts(v1::WriteFactsRequest { changes, ..Default::default() }).await.map(drop)
}

/// Which balances were ever seen to be low depends on the order. Top-ups and closes do not.
fn assert_each_event_is_there_once(sandbox: &Sandbox, server: &mut Server, messages: &[Message]) {
    let is_over_limit =
        |event: &Value| event["kind"] == "spending_limit_reached" && event["period"] == "2026-06";
    eventually("June is over its limit", || events(server, "").into_iter().find(is_over_limit));
    for period in ["2026-06", "2026-07", "2026-08"] {
        let line =
            format!("close --period {period} --contract acme --waive overlaps --server {}", server.url);
        sandbox.ok(&line);
        server.process.signal(rustix::process::Signal::KILL);
        server.process.wait();
        *server = sandbox.serve();
    }
    let of_kind = |all: &[Value], kind: &str, field: &str| {
        let mut found = Vec::from_iter(
            all.iter()
                .filter(|event| event["kind"] == kind)
                .map(|event| event[field].as_str().unwrap().to_owned()),
        );
        found.sort();
        found
    };
    let has_last =
        |all: &Vec<Value>| of_kind(all, "statement_closed", "period").contains(&"2026-08".to_owned());
    let all = eventually("the last close has its event", || Some(events(server, "")).filter(has_last));
    assert!(all.iter().zip(1..).all(|(event, number)| event["number"] == json!(number.to_string())));
    assert_eq!(of_kind(&all, "statement_closed", "statement_number"), ["1", "2", "3"]);

    let mut top_ups = Vec::from_iter(messages.iter().filter_map(|message| match message {
        Message::TopUp(paid) => Some(format!("prepayments/acme/{}", paid.id)),
        _ => None,
    }));
    top_ups.sort();
    assert_eq!(of_kind(&all, "balance_topped_up", "subject"), top_ups);
    assert_eq!(
        of_kind(&all, "spending_limit_reached", "period")
            .iter()
            .filter(|period| *period == "2026-06")
            .count(),
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn shuffled_repeated_and_interrupted_messages_give_the_orderly_statements() {
    let terms = r#"wallet = true
        minimum = "1h"
        spending_limit = "0.01"
        price = [{ model = "H100", kind = "spot", rate = "1" }, { item = "egress", unit = "GB", rate = "0.07" }]"#;
    let mut kill_count = 0;
    for seed in 0..6 {
        let mut dice = Dice::new(seed);
        let messages = orderly_messages(&mut dice);
        let [orderly, chaotic] = [ledger_with(terms), ledger_with(terms)];
        let calm = orderly.serve();
        for message in &messages {
            send(calm.client().await, vec![message.clone()]).await.unwrap();
        }

        let mut server = chaotic.serve();
        let mut unanswered =
            Vec::from_iter(messages.iter().chain(messages.iter().filter(|_| dice.one_in(2))).cloned());
        while !unanswered.is_empty() {
            let client = server.client().await;
            let mut calls = Vec::new();
            for _caller in 0..4 {
                let count = (1 + dice.below(4) as usize).min(unanswered.len());
                let draw = |_| unanswered.swap_remove(dice.below(unanswered.len() as i64) as usize);
                let batch = Vec::from_iter((0..count).map(draw));
                calls.push((tokio::spawn(send(client.clone(), batch.clone())), batch));
            }
            let is_killed = dice.one_in(3);
            if is_killed {
                // The other calls are then at any stage.
                _ = (&mut calls[0].0).await;
                calls[0].0 = tokio::spawn(async { Err(tonic::Status::unknown("the answer was lost")) });
                server.kill();
                server = chaotic.serve();
                kill_count += 1;
            }
            for (call, batch) in calls {
                if let Err(status) = call.await.unwrap() {
                    assert!(is_killed, "seed {seed}: {status}");
                    unanswered.extend(batch);
                }
            }
        }

        let [expected, found] = [(&orderly, &calm), (&chaotic, &server)].map(|(sandbox, server)| {
            let place = format!("--server {}", server.url);
            assert_eq!(sandbox.json(&format!("facts partial_allocations {place}"))["versions"], json!([]));
            figures(sandbox.json(&format!("statement --period 2026-06..2026-08 --by team {place}")))
        });
        assert_eq!(found, expected, "seed {seed}");
        assert_each_event_is_there_once(&chaotic, &mut server, &messages);
        server.kill();
        chaotic.ok("verify --data ledger");
    }
    assert!(kill_count > 10);
}
