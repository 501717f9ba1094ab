//! A backfill from a store that is private, busy or partly down.

use gpuledger_core::MINUTE;

use super::wire::{JUNE_MS, Scraped, answer_query, labels};
use crate::mocks::{serve_http, serve_https};
use crate::support::{Sandbox, assert_says, fleet_hours};

const IMPORT: &str =
    "import --data ledger --from 2026-06-01T01:00:00Z --to 2026-06-01T02:00:00Z --prometheus";

fn points() -> Vec<Scraped> {
    let labels = labels(&[("__name__", "DCGM_FI_DEV_GPU_UTIL"), ("UUID", "GPU-a"), ("Hostname", "n")]);
    (0..180)
        .map(|minute| Scraped { labels: labels.clone(), time_ms: JUNE_MS + minute * MINUTE, value: 25.0 })
        .collect()
}

fn assert_has_the_hour(sandbox: &Sandbox) {
    assert_eq!(fleet_hours(&sandbox.json("statement --data ledger --period 2026-06")), ["0.25", "0.75", "0"]);
}

#[test]
fn it_sends_its_headers_to_a_store_under_a_private_authority() {
    let sandbox = Sandbox::new();
    let address =
        serve_https(&sandbox, "store", |head| match head.to_lowercase().contains("x-scope-orgid: lab") {
            true => (200, answer_query(&points(), head).to_string()),
            false => (401, "no org id".to_owned()),
        });
    let import = format!("{IMPORT} https://{address}");
    assert_says(&sandbox.refusal(&import), &["certificate", "--prometheus-ca"]);
    assert_says(
        &sandbox.refusal(&format!("{import} --prometheus-ca store.ca")),
        &["401", "--prometheus-header"],
    );
    sandbox.ok(&format!("{import} --prometheus-ca store.ca --prometheus-header X-Scope-OrgID:lab"));
    assert_has_the_hour(&sandbox);
}

#[test]
fn it_tries_again_and_asks_for_less() {
    let (sandbox, mut count) = (Sandbox::new(), 0);
    let address = serve_http(move |head| {
        count += 1;
        match count {
            2 => (503, "starting".to_owned()),
            4 => (
                422,
                r#"{"status":"error","error":"cannot select more than -search.maxSamplesPerQuery=1"}"#
                    .to_owned(),
            ),
            _ => (200, answer_query(&points(), head).to_string()),
        }
    });
    sandbox.ok(&format!("{IMPORT} {address}"));
    assert_has_the_hour(&sandbox);
}

#[test]
fn it_stores_nothing_of_a_range_with_a_partial_answer() {
    let (sandbox, mut count) = (Sandbox::new(), 0);
    let address = serve_http(move |head| {
        let mut answer = answer_query(&points(), head);
        count += 1;
        answer["isPartial"] = (count > 2).into();
        (200, answer.to_string())
    });
    assert_says(&sandbox.refusal(&format!("{IMPORT} {address}")), &["partial answer", "nothing was stored"]);
    sandbox.write("terms.toml", "[[contract]]\nid='a'\nstart=2026-06-01");
    sandbox.ok("import --data ledger terms.toml");
    assert_eq!(fleet_hours(&sandbox.json("statement --data ledger --period 2026-06")), ["0"; 3]);
}
