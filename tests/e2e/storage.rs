//! The ledger's files against the plain definition, and what it does when they are harmed.

use std::path::{Path, PathBuf};

use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::{
    Batch, DAY, Instant, MINUTE, MemoryTelemetry, Sample, Series, Span, Telemetry, Totals, Utilization,
};
use gpuledger_ledger::{Appended, AsOf, Ledger, Options, Staging, Write};

use crate::support::{Sandbox, assert_says};
use gpuledger_testkit::worlds::{Dice, GPU_COUNT, beginning, gpu, name};

fn now() -> Instant {
    beginning() + 200 * DAY
}

fn open(sandbox: &Sandbox) -> Ledger {
    Ledger::open(&sandbox.path("ledger"), Options { create: true, segment_samples: 3000 }).unwrap()
}

/// Sometimes long enough for several blocks.
fn series(dice: &mut Dice) -> Series {
    let mut series = dice.series();
    if dice.one_in(4) {
        let start = dice.instant();
        let sample = |index: i64| Sample {
            energy_joules: Some(dice.below(9000) as u32),
            memory_used_mib: dice.one_in(2).then_some(index as u32),
            ..Sample::new(
                Span::new(start + index * 9 * MINUTE, start + (index + 1) * 9 * MINUTE),
                Utilization::from_basis_points(dice.below(102) * 100),
            )
        };
        series.samples = (0..4500).map(sample).collect();
    }
    series
}

fn totals(telemetry: &dyn Telemetry, spans: &[Span]) -> Vec<(Vec<Totals>, Option<Span>)> {
    let of = |index| (telemetry.totals(&gpu(index), spans).unwrap(), telemetry.extent(&gpu(index)).unwrap());
    (0..GPU_COUNT).map(of).collect()
}

fn import(ledger: &Ledger, series: &Series) -> Option<Change> {
    let mut staging = Staging::new(ledger);
    staging.push(series.clone()).unwrap();
    let file = staging.finish().unwrap()?;
    let change = Change::from(Fact::SampleImport(file.import.clone()));
    ledger.write(Write { files: vec![(change.clone(), file)], ..Write::default() }, now()).unwrap();
    Some(change)
}

#[test]
fn every_position_reads_as_the_plain_definition_says_through_seals_restarts_and_replays() {
    for seed in 0..8 {
        let (mut dice, sandbox) = (Dice::new(seed), Sandbox::new());
        let mut ledger = open(&sandbox);
        let mut standing: Vec<(Option<Change>, Series)> = Vec::new();
        let mut sent: Vec<(Batch, i64)> = Vec::new();
        let mut expectations = Vec::new();
        for sequence in 0..30 {
            match dice.below(10) {
                0 => ledger.seal(now()).and_then(|()| ledger.compact()).unwrap(),
                1 => {
                    ledger.save_history().unwrap();
                    drop(ledger);
                    if dice.one_in(2) {
                        std::fs::remove_dir_all(sandbox.path("ledger/history")).unwrap();
                    }
                    ledger = open(&sandbox);
                }
                2 | 3 => {
                    let series = series(&mut dice);
                    standing.push((import(&ledger, &series), series));
                }
                4 => {
                    if let Some(at) = standing.iter().position(|(import, _)| import.is_some()) {
                        let changes = vec![Change::withdrawal(standing.remove(at).0.unwrap().name)];
                        ledger.write(Write { changes, ..Write::default() }, now()).unwrap();
                    }
                }
                _ => {
                    let stream = name(dice.pick(&["a", "b"]));
                    let batch = Batch {
                        stream,
                        sequence: 100 - sequence,
                        series: vec![series(&mut dice)],
                        census: None,
                        actor: None,
                        caveats: Vec::new(),
                    };
                    let stored = ledger.append(vec![batch.clone().into()], now()).unwrap();
                    assert_eq!(stored, [Appended::New(ledger.position())]);
                    standing.push((None, batch.series[0].clone()));
                    sent.push((batch, ledger.position()));
                }
            }
            let mut plain = MemoryTelemetry::default();
            standing.iter().for_each(|(_, series)| plain.record(&series.gpu, &series.samples));
            let mut edges: Vec<Instant> =
                (0..4).map(|_| dice.instant()).chain([Instant::EPOCH, now()]).collect();
            edges.sort();
            edges.dedup();
            let spans: Vec<Span> = edges.windows(2).map(|pair| Span::new(pair[0], pair[1])).collect();
            expectations.push((ledger.position(), totals(&plain, &spans), spans));
        }
        let last = ledger.position();
        for (batch, position) in sent {
            let other = Batch { series: Vec::new(), ..batch.clone() };
            let answers = ledger.append(vec![batch.into(), other.into()], now()).unwrap();
            assert_eq!(answers, [Appended::Duplicate(position), Appended::Conflict(position)], "seed {seed}");
        }
        assert_eq!(ledger.position(), last);
        for (position, expected, spans) in expectations {
            let snapshot = ledger.snapshot(AsOf { position: Some(position), time: None }, now()).unwrap();
            assert_eq!(totals(&snapshot, &spans), expected, "seed {seed}, position {position}");
        }
    }
}

#[test]
fn merged_catalogs_give_the_same_answers_and_are_made_again_when_garbled() {
    const SEGMENT_COUNT: i64 = 64 + 8 + 3;
    let (mut dice, sandbox, mut plain) = (Dice::new(1), Sandbox::new(), MemoryTelemetry::default());
    let (mut ledger, mut sent) = (open(&sandbox), Vec::new());
    for segment in 0..SEGMENT_COUNT {
        // Once, enough batches for several pages of receipts.
        let batch = |index: i64| {
            let series = if index == 0 { series(&mut dice) } else { dice.series() };
            plain.record(&series.gpu, &series.samples);
            Batch {
                stream: name("s"),
                sequence: segment << 20 | index,
                series: vec![series],
                census: None,
                actor: None,
                caveats: Vec::new(),
            }
        };
        let batches: Vec<Batch> = (0..if segment == 9 { 2500 } else { 2 }).map(batch).collect();
        let stored = ledger.append(batches.iter().cloned().map(Into::into).collect(), now()).unwrap();
        sent.extend(batches.into_iter().zip(stored));
        ledger.seal(now()).unwrap();
        assert_eq!(ledger.is_compaction_due(), segment % 8 == 7);
        ledger.compact().unwrap();
    }
    let (catalogs, spans) =
        (sandbox.path("ledger/catalogs"), [Span::new(beginning() + 9 * DAY, beginning() + 60 * DAY)]);
    assert_eq!(files_in(&catalogs).len(), 2 * (1 + 1 + 3));
    for garbled_at in [None, Some(0), Some(usize::MAX)] {
        drop(ledger);
        for (file, at) in files_in(&catalogs).iter().filter_map(|file| Some((file, garbled_at?))) {
            edit(file, |bytes| {
                let at = at.min(bytes.len() - 1);
                bytes[at] ^= 4
            });
        }
        ledger = open(&sandbox);
        assert_eq!(totals(&ledger.snapshot(AsOf::default(), now()).unwrap(), &spans), totals(&plain, &spans));
        let again = ledger.append(sent.iter().map(|it| it.0.clone().into()).collect(), now()).unwrap();
        assert!(sent.iter().zip(again).all(
            |pair| matches!(pair, ((_, Appended::New(first)), Appended::Duplicate(again)) if *first == again)
        ));
    }
    assert!(ledger.check_samples().unwrap().in_segments > 50_000);
}

const STATEMENT: &str = "statement --data ledger --period 2026-06";

fn filled() -> Sandbox {
    let sandbox = Sandbox::with_copy("tests/cases/every-credit");
    sandbox.ok("import in --data ledger");
    sandbox
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(path).unwrap();
    change(&mut bytes);
    std::fs::write(path, bytes).unwrap();
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect()
}

#[test]
fn a_torn_last_write_is_cut_off_and_the_rest_stands() {
    let sandbox = filled();
    let before = sandbox.ok(STATEMENT);
    sandbox.write("more.toml", "[[price]]\nmodel = 'H100'\nrate = 9\nstart = 2026-06-02");
    sandbox.ok("import more.toml --data ledger");
    assert_ne!(sandbox.ok(STATEMENT), before);
    edit(&sandbox.path("ledger/journal"), |bytes| bytes.truncate(bytes.len() - 7));
    assert_eq!(sandbox.ok(STATEMENT), before);
}

#[test]
fn each_file_of_the_saved_history_is_made_again_when_it_is_garbled() {
    let sandbox = filled();
    let before = sandbox.ok(STATEMENT);
    open(&sandbox).save_history().unwrap();
    let file_count = files_in(&sandbox.path("ledger/history")).len();
    assert!(file_count > 3);
    for index in 0..file_count {
        edit(&files_in(&sandbox.path("ledger/history"))[index], |bytes| bytes.fill(0x5a));
        assert_eq!(sandbox.ok(STATEMENT), before);
        std::fs::remove_dir_all(sandbox.path("ledger/history")).unwrap();
        open(&sandbox).save_history().unwrap();
    }
}

#[test]
fn a_flipped_bit_is_reported_with_its_file_and_never_billed() {
    let sandbox = filled();
    let segment = files_in(&sandbox.path("ledger/segments")).remove(0);
    edit(&segment, |bytes| bytes.iter_mut().skip(8).for_each(|byte| *byte ^= 1));
    assert_says(&sandbox.refusal(STATEMENT), &[".seg is damaged at byte", "backup"]);
    edit(&sandbox.path("ledger/journal"), |bytes| bytes[200] ^= 1);
    assert_says(&sandbox.refusal(STATEMENT), &["journal is damaged at byte 8", "backup"]);
}

#[test]
fn a_folder_that_is_no_ledger_of_this_format_is_left_alone() {
    let sandbox = filled();
    assert_says(&sandbox.refusal("import in --data in"), &["holds other files"]);
    assert_says(&sandbox.refusal("statement --data typo"), &["no ledger here"]);
    assert!(!sandbox.path("typo").exists());
    sandbox.write("ledger/FORMAT", "gpuledger ledger format 99\n");
    assert_says(&sandbox.refusal(STATEMENT), &["format 99", "newer gpuledger"]);
}

#[test]
fn a_second_process_is_told_what_to_do() {
    let sandbox = filled();
    let mut server = sandbox.serve();
    assert_says(
        &sandbox.refusal(STATEMENT),
        &["in use by another gpuledger process (process id", "--server URL"],
    );
    assert!(server.process.terminate().success());
    sandbox.ok(STATEMENT);
}
