//! Messages come back as they went, and no mutation of one makes a conversion panic.

use gpuledger_core::facts::Change;
use gpuledger_core::{Batch, Closed, Instant};
use gpuledger_testkit::fuzz::{each_mutation, each_overwrite};
use gpuledger_testkit::worlds::{Dice, World, beginning, name};
use prost::Message;

use crate::fields::stamp;
use crate::{json, statement_message, v1};

/// Gives `read` each mutation of `message` that still decodes. Returns how many it accepted and refused.
fn fuzz<M: Message + Default>(message: &M, read: impl Fn(M) -> bool) -> (usize, usize) {
    let mut accepted = 0;
    let mut refused = 0;
    let mut decode = |bytes: &[u8]| match M::decode(bytes).map(&read) {
        Ok(true) => accepted += 1,
        Ok(false) => refused += 1,
        Err(_) => {}
    };
    each_mutation(&message.encode_to_vec(), &mut decode);
    each_overwrite(&message.encode_to_vec(), &mut decode);
    (accepted, refused)
}

fn assert_some_of_each((accepted, refused): (usize, usize)) {
    assert!(accepted > 0 && refused > 0, "{accepted} were accepted and {refused} refused");
}

fn closed_message(statement: &gpuledger_core::reconcile::Statement) -> v1::Statement {
    v1::Statement { number: Some(1), close_time: stamp(beginning()), ..statement_message(statement, 1) }
}

#[test]
fn every_fact_comes_back_from_its_message() {
    for change in (0..100).flat_map(|seed| Dice::new(seed).facts()) {
        assert_eq!(Change::try_from(v1::FactChange::from(&change)), Ok(change));
    }
}

#[test]
fn a_closed_statement_is_read_back_with_its_figures() {
    let mut count = 0;
    for world in (0..20).map(World::new) {
        world.each_statement(&world.series, |statement| {
            let closed = Closed::try_from(closed_message(statement)).unwrap();
            assert_eq!(closed.issued.money.due(), statement.total.money.due());
            assert_eq!(closed.issued.hours, statement.total.hours.printed());
            assert_eq!(closed.balances, statement.balances);
            count += 1;
        });
    }
    assert!(count > 20);
}

/// The journal holds accepted facts as messages, so one that did not come back could never be read again.
#[test]
fn a_mutated_fact_is_refused_or_can_be_stored() {
    let read = |message: v1::FactChange| {
        let Ok(change) = Change::try_from(message) else { return false };
        if change.check_new().is_err() {
            return false;
        }
        assert_eq!(Change::try_from(v1::FactChange::from(&change)), Ok(change));
        true
    };
    let mut accepted = 0;
    let mut refused = 0;
    for change in Dice::new(1).facts() {
        let (more_accepted, more_refused) = fuzz(&v1::FactChange::from(&change), read);
        accepted += more_accepted;
        refused += more_refused;
    }
    assert_some_of_each((accepted, refused));
}

#[test]
fn a_mutated_batch_is_refused_or_has_no_sample_that_runs_backwards() {
    let mut dice = Dice::new(2);
    let series = vec![dice.series(), dice.series()];
    let batch =
        Batch { stream: name("node"), sequence: 7, series, census: None, actor: None, caveats: Vec::new() };
    let read = |message: v1::SampleBatch| {
        let Ok(batch) = message.check_limits(Instant::NEVER).and_then(|()| Batch::try_from(message)) else {
            return false;
        };
        assert!(batch.series.iter().flat_map(|series| &series.samples).all(|sample| !sample.span.is_empty()));
        true
    };
    assert_some_of_each(fuzz(&v1::SampleBatch::new(&batch, |series| series.into()), read));
}

#[test]
fn no_mutated_statement_panics() {
    let world = World::new(3);
    let mut statements = Vec::new();
    world.each_statement(&world.series, |statement| statements.push(closed_message(statement)));
    assert_some_of_each(fuzz(&statements[0], |message| Closed::try_from(message).is_ok()));
}

#[test]
fn no_mutated_json_panics() {
    let changes = Dice::new(4).facts().iter().take(4).map(Into::into).collect();
    let request = v1::WriteFactsRequest { changes, ..Default::default() };
    let text = json::to_json(&request).unwrap().to_string();
    assert_eq!(json::from_json::<v1::WriteFactsRequest>(text.as_bytes()).unwrap(), request);
    each_mutation(text.as_bytes(), |bytes| {
        let Ok(request) = json::from_json::<v1::WriteFactsRequest>(bytes) else { return };
        for message in request.changes {
            // Either outcome will do, so long as it is not a panic.
            let _ = Change::try_from(message);
        }
    });
}
