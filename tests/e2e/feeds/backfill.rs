//! A backfill from a store that is private, busy or partly down.

use std::net::TcpListener;
use std::sync::Arc;

use gpuledger_core::MINUTE;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::wire::{JUNE_MS, Scraped, answer_query, converse, labels, serve_http};
use crate::support::{Sandbox, assert_says, fleet_hours};
use crate::tls::certify;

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
    certify(&sandbox, "store");
    let certificate = CertificateDer::from_pem_file(sandbox.path("store.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path("store.key")).unwrap();
    #[expect(deprecated, reason = "it is the provider that the product is built with")]
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let config = Arc::new(
        ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let import = format!("{IMPORT} https://{}", listener.local_addr().unwrap());
    let mut answer = |head: &str| match head.to_lowercase().contains("x-scope-orgid: lab") {
        true => (200, answer_query(&points(), head).to_string()),
        false => (401, "no org id".to_owned()),
    };
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            converse(
                &mut StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket),
                &mut answer,
            );
        }
    });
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
