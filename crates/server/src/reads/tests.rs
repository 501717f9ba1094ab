//! One token's reads cannot keep out another's, and a read stops with its caller.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use gpuledger_api::{clock, v1};
use gpuledger_core::Telemetry;
use gpuledger_ledger::{AsOf, Ledger, Options};
use tokio::sync::oneshot;

use super::{Calculations, FairPool};
use crate::access::{Admission, Caller};
use crate::failure::Failure;

fn caller(id: &str) -> Caller {
    Caller::new(Admission::Tokens, Some(v1::Token { id: id.to_owned(), ..Default::default() }))
}

#[test]
fn a_token_takes_half_of_the_places_and_waits_in_a_bounded_queue() {
    let pool = FairPool::new(4);
    let greedy = caller("greedy");
    let mut held = Vec::new();
    let mut waiting = Vec::new();
    let refusal = loop {
        let mut entry = Box::pin(pool.enter(&greedy));
        match entry.as_mut().now_or_never() {
            Some(Ok(place)) => held.push(place),
            Some(Err(refusal)) => break refusal,
            None => waiting.push(entry),
        }
    };
    assert!(matches!(refusal, Failure::TooManyReads(_)));
    assert_eq!([held.len(), waiting.len()], [2, 1998]);
    assert!(matches!(pool.enter(&caller("modest")).now_or_never(), Some(Ok(_))));

    drop((waiting, held));
    assert!(matches!(pool.enter(&greedy).now_or_never(), Some(Ok(_))));
}

#[tokio::test]
async fn a_calculation_stops_once_its_call_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Arc::new(Ledger::open(folder.path(), Options::default()).unwrap());
    let (say_started, started) = oneshot::channel();
    let (say_ended, ended) = oneshot::channel();
    let endless = move || {
        let snapshot = ledger.snapshot(AsOf::default(), clock::now())?;
        say_started.send(snapshot.check_wanted().is_ok()).unwrap();
        while snapshot.check_wanted().is_ok() {
            std::thread::sleep(Duration::from_millis(1));
        }
        say_ended.send(()).unwrap();
        Ok(())
    };

    let calculations = Calculations::default();
    let anyone = caller("anyone");
    tokio::select! {
        _ = calculations.run(&anyone, super::Priority::Ordinary, endless) => unreachable!("it ended while it was wanted"),
        was_wanted = started => assert!(was_wanted.unwrap()),
    }
    tokio::time::timeout(Duration::from_secs(90), ended).await.unwrap().unwrap();
}
