//! Writes that share a sync: each still has its own answer, and its own failure.

use std::time::Duration;

use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::{Batch, DAY, Instant};
use gpuledger_frames::Reader;
use gpuledger_ledger::{Appended, Appending, AsOf, Error, Write};
use gpuledger_testkit::worlds::{CONTRACTS, Dice, beginning, name};

use crate::history::{close_next, open};
use crate::support::{Sandbox, assert_says, files_under};

fn now() -> Instant {
    beginning() + 200 * DAY
}

fn incident(id: usize) -> Change {
    let mut dice = Dice::new(id as u64);
    loop {
        if let Fact::Incident(mut incident) = dice.fact() {
            incident.id = Some(name(id.to_string()));
            return Fact::Incident(incident).into();
        }
    }
}

fn request(request_id: usize, change: Change) -> Write {
    Write { changes: vec![change], request_id: request_id.to_string(), ..Write::default() }
}

#[test]
fn small_writes_that_wait_together_share_a_frame_and_are_each_applied_once() {
    const WRITE_COUNT: usize = 40;
    let sandbox = Sandbox::new();
    let ledger = open(&sandbox);
    ledger.write(request(0, incident(0)), now()).unwrap();

    let mut answers = Vec::new();
    std::thread::scope(|scope| {
        // Each write is sent twice. The first reuses a request id, and must fail alone.
        let send = |id: usize| {
            let ledger = &ledger;
            scope.spawn(move || ledger.write(request(id, incident(id + 1)), now()))
        };
        let mut writers = Vec::new();
        let hold_the_turn = |_: &_| {
            writers.extend((0..WRITE_COUNT).map(|id| [send(id), send(id)]));
            std::thread::sleep(Duration::from_millis(300));
            Ok::<_, Error>(None)
        };
        ledger.write_admin(("tester", now()), hold_the_turn).unwrap();
        answers.extend(writers.into_iter().map(|pair| pair.map(|writer| writer.join().unwrap())));
    });
    assert!(matches!(answers.remove(0), [Err(Error::RequestIdReused(_)), Err(Error::RequestIdReused(_))]));

    let mut journal = Reader::open(&sandbox.path("ledger/journal"), *b"GLJRNL01").unwrap();
    assert!(std::iter::from_fn(|| journal.next_frame().unwrap()).count() < WRITE_COUNT);

    ledger.save_history().unwrap();
    drop(ledger);
    let ledger = open(&sandbox);
    assert_eq!(ledger.position(), WRITE_COUNT as i64);
    let snapshot = ledger.snapshot(AsOf::default(), now()).unwrap();
    for (id, pair) in (1..).zip(answers) {
        let [first, second] = pair.map(Result::unwrap);
        assert_eq!(first, second);
        assert_eq!(ledger.write(request(id, incident(id + 1)), now()).unwrap(), first);
        let versions = snapshot.versions(&incident(id + 1).name).unwrap();
        assert_eq!(Vec::from_iter(versions.iter().map(|version| version.position)), [first.position]);
    }
}

#[test]
fn a_garbled_index_is_rebuilt() {
    let sandbox = Sandbox::new();
    let ledger = open(&sandbox);
    let first = ledger.write(request(0, incident(0)), now()).unwrap();
    ledger.save_history().unwrap();
    drop(ledger);

    let files = files_under(&sandbox.path("ledger/index"));
    assert!(!files.is_empty());
    for file in files {
        std::fs::write(&file, vec![0x5a; file.metadata().unwrap().len() as usize]).unwrap();
    }
    let ledger = open(&sandbox);
    assert_eq!(ledger.write(request(0, incident(0)), now()).unwrap(), first);
    assert!(matches!(ledger.write(request(0, incident(1)), now()), Err(Error::RequestIdReused(_))));
}

#[test]
fn a_batch_whose_stored_twin_cannot_be_read_fails_alone() {
    let sandbox = Sandbox::new();
    let ledger = open(&sandbox);
    let series =
        (0..).map(|seed| Dice::new(seed).series()).find(|series| !series.samples.is_empty()).unwrap();
    let batch = |stream: &str| Batch {
        stream: name(stream),
        sequence: 1,
        series: vec![series.clone()],
        census: None,
        actor: None,
        caveats: Vec::new(),
    };
    ledger.append(vec![batch("old").into()], now()).unwrap();
    ledger.seal(now()).unwrap();
    for segment in files_under(&sandbox.path("ledger/segments")) {
        std::fs::write(&segment, vec![0; segment.metadata().unwrap().len() as usize]).unwrap();
    }

    let last = ledger.position();
    let batches = ["before", "old", "after"].map(|stream| batch(stream).into());
    let outcomes = ledger.append_each(batches.into(), now()).unwrap();
    let [Appending::Answered(before), Appending::Failed(error), Appending::Answered(after)] = &outcomes[..]
    else {
        panic!("not only the repeat failed");
    };
    assert_eq!([before[0], after[0]], [Appended::New(last + 1), Appended::New(last + 2)]);
    assert_says(&error.to_string(), &[".seg is damaged at byte"]);
}

#[test]
fn damage_to_the_saved_part_of_the_journal_is_found_and_stops_every_close() {
    let sandbox = Sandbox::new();
    let ledger = open(&sandbox);
    ledger.write(Write { changes: Dice::new(1).facts(), ..Write::default() }, now()).unwrap();
    ledger.write(request(0, incident(0)), now()).unwrap();
    ledger.save_history().unwrap();
    assert!(ledger.scrub().unwrap());
    assert!(close_next(&ledger, CONTRACTS[0], now()).unwrap().is_some());

    let mut journal = std::fs::read(sandbox.path("ledger/journal")).unwrap();
    journal[100] ^= 1;
    std::fs::write(sandbox.path("ledger/journal"), journal).unwrap();
    assert_says(&ledger.scrub().unwrap_err().to_string(), &["journal is damaged at byte"]);
    assert!(ledger.is_damaged());
    assert_says(&close_next(&ledger, CONTRACTS[1], now()).unwrap_err().to_string(), &["journal is damaged"]);
}
