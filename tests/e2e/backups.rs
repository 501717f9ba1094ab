//! Backups, restores and the archive. docs/guides/restore.md is run as a test too.

use std::process::Stdio;

use gpuledger_api::{clock, v1};
use gpuledger_backup::{Backup, Restore, back_up, list};
use gpuledger_bucket::{Bucket, PART_BYTES, Target};
use gpuledger_core::{Batch, Span, Telemetry};
use gpuledger_ledger::{AsOf, Ledger, Options};
use serde_json::{Value, json};

use crate::support::{
    Sandbox, Server, assert_says, eventually, figures, files_under, reason, refuse, succeed,
};
use gpuledger_testkit::engines::Seaweed;
use gpuledger_testkit::worlds::{Dice, name};

fn flip_a_bit(path: &std::path::Path) {
    let mut bytes = std::fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(path, bytes).unwrap();
}

/// The demo's facts, and a sample for each hour of June from one GPU.
fn ledger() -> Sandbox {
    let sandbox = Sandbox::with_copy("examples/demo");
    let row = |hour: u64| {
        format!(
            "node-1-gpu-0,{},{},{}\n",
            1_780_272_000 + hour * 3600,
            1_780_275_600 + hour * 3600,
            hour % 100
        )
    };
    sandbox.write(
        "in/samples.csv",
        "gpu,start,end,utilization\n".to_owned() + &(0..700).map(row).collect::<String>(),
    );
    sandbox.ok("import in --data ledger");
    sandbox
}

#[test]
fn every_backup_restores_what_was_there_while_old_ones_are_deleted_and_pieces_stay_few() {
    let (sandbox, mut dice) = (Sandbox::new(), Dice::new(1));
    let ledger = Ledger::open(&sandbox.path("ledger"), Options::default()).unwrap();
    let (bucket, start, mut expected) =
        (Bucket::create(&Target::Folder(sandbox.path("backups"))).unwrap(), clock::now(), Vec::new());
    let totals = |ledger: &Ledger| {
        let snapshot = ledger.snapshot(AsOf::default(), start).unwrap();
        Vec::from_iter(snapshot.book.gpus().map(|gpu| snapshot.totals(gpu, &[Span::ALWAYS]).unwrap()))
    };
    for round in 0..120 {
        let batch = Batch {
            stream: name("s"),
            sequence: round,
            series: vec![dice.series()],
            census: None,
            actor: None,
            caveats: Vec::new(),
        };
        ledger.append(vec![batch.into()], start).unwrap();
        // A seal deletes the log that the backup is about to read.
        let fetch = |request: v1::ExportBackupRequest| {
            let export = ledger.export_backup(&request, start + round).unwrap();
            if round % 50 == 49 {
                ledger.seal(start).unwrap();
            }
            Ok(export)
        };
        assert_eq!(back_up(&bucket, Some(25), fetch).unwrap().backup.number, round + 1);
        expected.push(totals(&ledger));
    }
    assert_eq!(list(&bucket).unwrap(), Vec::from_iter(95..=120));
    for number in 95..=120 {
        let root = sandbox.path(&format!("restored-{number}"));
        Restore { bucket: &bucket, number: Some(number), root: &root, keys: None, trusted: &[] }
            .run(("tester", start))
            .unwrap();
        assert_eq!(totals(&Ledger::open(&root, Options::default()).unwrap()), expected[number as usize - 1]);
    }
    let last = back_up(&bucket, Some(0), |request| {
        ledger.rotate_key(false, ("tester", start)).unwrap();
        Ok(ledger.export_backup(&request, start + 1000).unwrap())
    });
    assert_eq!(list(&bucket).unwrap(), [last.unwrap().backup.number]);
    let growing =
        Backup::read(&bucket, 121).unwrap().outline.files.into_iter().filter(|it| !it.name.ends_with(".seg"));
    let pieces = files_under(&sandbox.path("backups/pieces"));
    assert_eq!(
        pieces.iter().map(|it| it.metadata().unwrap().len() as i64).sum::<i64>(),
        growing.map(|it| it.length).sum::<i64>()
    );
    assert!(pieces.len() < 16, "{}", pieces.len());
}

#[test]
fn a_backup_copies_only_what_is_new_and_no_key_and_a_restore_refuses_any_damage() {
    let sandbox = ledger();
    sandbox.ok("close --data ledger --period 2026-06");
    // The server would otherwise store these between the two backups.
    sandbox.ok("events --data ledger");
    let server = sandbox.serve();
    let backup = format!("backup --to backups --server {}", server.url);
    let first = sandbox.json(&backup)["copied_bytes"].as_u64().unwrap();
    assert_eq!(sandbox.json(&backup)["new"], false);
    sandbox.ok(&format!("withdraw allocations/acme-eval --server {}", server.url));
    assert!(sandbox.json(&backup)["copied_bytes"].as_u64().unwrap() < first / 20);
    let secret = std::fs::read(&files_under(&sandbox.path("ledger/keys"))[0]).unwrap();
    for file in files_under(&sandbox.path("backups")).iter().filter(|it| !it.ends_with("0000000001.manifest"))
    {
        let whole = std::fs::read(file).unwrap();
        assert!(!whole.windows(secret.len()).any(|it| it == secret));
        flip_a_bit(file);
        assert_says(&sandbox.refusal("restore --from backups --data restored"), &["damaged"]);
        assert!(!sandbox.path("restored").exists());
        std::fs::write(file, whole).unwrap();
    }
    sandbox.ok("import in --data other");
    assert_says(
        &sandbox.refusal(&format!(
            "restore --from backups --data restored --key {}",
            sandbox.ok("key --data other")
        )),
        &["does not verify"],
    );
    assert_says(&sandbox.refusal("backup --to backups --data other"), &["does not go on from backup 2"]);
    assert_says(&sandbox.refusal("restore --from backups --data other"), &["not empty"]);
    sandbox.ok("restore --from backups --data restored");
    let statements =
        |place: &str| figures(sandbox.json(&format!("statement --period 2026-06..2026-07 {place}")));
    assert_eq!(statements("--data restored"), statements(&format!("--server {}", server.url)));
}

#[test]
fn what_a_target_has_lost_is_sent_again_and_what_is_damaged_is_not_sent() {
    let sandbox = ledger();
    let backup = "backup --to backups --data ledger";
    sandbox.ok(backup);
    sandbox.ok("withdraw allocations/acme-eval --data ledger");
    sandbox.ok(backup);
    for (index, folder) in ["pieces", "segments", "pieces", "pieces"].into_iter().enumerate() {
        let mut files = files_under(&sandbox.path("backups").join(folder));
        files.sort_by_key(|it| it.metadata().unwrap().len());
        match index {
            0 | 1 => std::fs::remove_file(files.last().unwrap()).unwrap(),
            2 => std::fs::write(files.last().unwrap(), "cut").unwrap(),
            _ => files.iter().for_each(|it| std::fs::remove_file(it).unwrap()),
        }
        assert_eq!([0; 2].map(|_| sandbox.json(backup)["new"].clone()), [true, false]);
        assert_eq!(
            sandbox.json(&format!("restore --from backups --data restored-{index}"))["sample_count"],
            700
        );
    }
    let server = sandbox.serve();
    for file in [sandbox.path("ledger/journal"), files_under(&sandbox.path("ledger/segments")).remove(0)] {
        flip_a_bit(&file);
        assert_says(&sandbox.refusal(&format!("backup --to fresh --server {}", server.url)), &["is damaged"]);
        flip_a_bit(&file);
    }
    assert_says(&sandbox.ok("restore --from fresh --list"), &["holds no backup"]);
}

#[test]
fn neither_a_drill_nor_an_old_copy_takes_the_place_of_the_live_ledger() {
    let sandbox = ledger();
    sandbox.copy("ledger", "snapshot");
    sandbox.ok("close --data ledger --period 2026-06");
    sandbox.ok("backup --to backups --data ledger");
    sandbox.ok("restore --from backups --data drill");
    assert_says(&sandbox.refusal("backup --to backups --data drill"), &["until `gpuledger resume`"]);
    sandbox.ok("backup --to own --data drill");
    sandbox.ok("withdraw allocations/acme-eval --data ledger");
    assert_eq!(sandbox.json("backup --to backups --data ledger")["backup"]["number"], 2);
    for data in ["snapshot", "empty"] {
        let refusal =
            sandbox.refusal(&format!("serve --data {data} --listen 127.0.0.1:0 --backup-to backups"));
        assert_says(&refusal, &["last statement is 0", "reach 3", "gpuledger restore"]);
    }
    assert_says(&sandbox.refusal("backup --to ledger/in --data ledger"), &["a ledger's own folder"]);
}

#[tokio::test]
async fn a_restored_server_signs_nothing_until_resumed_and_then_skips_the_numbers_that_were_lost() {
    let sandbox = ledger();
    sandbox.ok("close --data ledger --period 2026-06 --contract acme");
    let serve = |data: &str| {
        Server::start(
            &mut sandbox.command(&format!(
                "serve --data {data} --listen 127.0.0.1:0 --backup-to backups --backup-every 1h"
            )),
            Stdio::null(),
        )
    };
    let known = || {
        sandbox.json("restore --from backups --list")["backups"]
            .as_array()
            .unwrap()
            .last()
            .map_or(Value::Null, |it| it["last_statement_number"].clone())
    };
    let mut old = serve("ledger");
    eventually("it backs up at its start", || (known() == 1).then_some(()));
    sandbox.ok(&format!("close --server {} --period 2026-06", old.url));
    eventually("it backs up after a close", || (known() == 3).then_some(()));
    sandbox.ok(&format!("withdraw allocations/acme-eval --server {}", old.url));
    assert!(old.process.terminate().success());
    assert_eq!(sandbox.json("backup --to backups --data ledger")["new"], false);

    sandbox.ok("restore --from backups --backup 1 --data restored");
    let new = serve("restored");
    let (at, mut client) = (format!("--server {}", new.url), new.client().await);
    for command in [
        "close --period 2026-06",
        "checkpoint",
        "key --rotate --lost",
        "bundle --contract acme --period 2026-06 --out bundle",
    ] {
        assert_says(
            &sandbox.refusal(&format!("{command} {at}")),
            &["restored from a backup", "gpuledger resume"],
        );
    }
    assert_eq!(reason(client.get_checkpoint(v1::GetCheckpointRequest {}).await), "LEDGER_HELD");
    assert_says(
        &sandbox.refusal(&format!("resume --last-statement 2 --key-lost {at}")),
        &["numbers reached 3"],
    );
    assert_says(
        &sandbox.refusal(&format!("resume --last-statement 4 {at}")),
        &["key is missing", "--key-lost"],
    );
    assert_eq!(
        sandbox.json(&format!("resume --last-statement 4 --key-lost {at}"))["lost_numbers"],
        json!({ "first_number": "2", "last_number": "4" })
    );
    assert_says(&sandbox.refusal(&format!("resume --last-statement 9 {at}")), &["not held"]);
    assert_eq!(sandbox.ok(&format!("feed --after 4 {at}")), "");
    sandbox.ok(&format!("close --period 2026-06 {at}"));
    let fed: Vec<Value> = sandbox
        .ok(&format!("feed --format json {at}"))
        .lines()
        .map(|it| serde_json::from_str(it).unwrap())
        .collect();
    assert_eq!(
        Vec::from_iter(
            fed.iter()
                .map(|it| (it["number"].as_str().unwrap(), it["may_replace"].as_array().unwrap().len()))
        ),
        [("1", 0), ("5", 1), ("6", 1)]
    );
    eventually("it takes the target over", || (known() == 6).then_some(()));
    assert_says(&sandbox.refusal("backup --to backups --data ledger"), &["a second server writes there"]);
    sandbox.ok(&format!("bundle --contract cobalt --period 2026-06 --out bundle {at}"));
    sandbox.ok(&format!("verify bundle --key {}", sandbox.ok(&format!("key {at}"))));
    assert_eq!(sandbox.json("restore --from backups --data again")["statement_count"], 3);
}

/// A correction, a bundle and a restore all read the samples from the target.
fn archive_to(target: &str, variables: &[(&str, &str)]) -> Sandbox {
    let sandbox = ledger();
    let command = |line: &str| {
        let mut command = sandbox.command(line);
        command.envs(variables.iter().copied());
        command
    };
    let statements = |data: &str| {
        figures(
            serde_json::from_str(&succeed(&mut command(&format!(
                "statement --period 2026-06..2026-07 --format json --data {data}"
            ))))
            .unwrap(),
        )
    };
    sandbox.ok("close --data ledger --period 2026-06");
    sandbox.copy("ledger", "whole");
    let mut server = Server::start(
        &mut command(&format!(
            "serve --data ledger --listen 127.0.0.1:0 --backup-to {target} --archive-after 30d"
        )),
        Stdio::inherit(),
    );
    eventually("the segment leaves", || {
        files_under(&sandbox.path("ledger/segments")).is_empty().then_some(())
    });
    sandbox.ok(&format!("bundle --contract acme --period 2026-06 --out bundle --server {}", server.url));
    assert_eq!(
        sandbox.json(&format!("verify bundle --key {}", sandbox.ok("key --data whole")))["sample_count"],
        700
    );
    sandbox.write("late.csv", "gpu,start,end\nnode-1-gpu-0,2026-06-03 00:30,2026-06-03 07:30\n");
    sandbox.ok(&format!("import late.csv --server {}", server.url));
    sandbox.ok("import late.csv --data whole");
    assert!(server.process.terminate().success());
    std::fs::remove_dir_all(sandbox.path("ledger/catalogs")).unwrap();
    succeed(&mut command(&format!("restore --from {target} --data restored")));
    assert!(files_under(&sandbox.path("restored/segments")).is_empty());
    let [expected, archived, restored] = ["whole", "ledger", "restored"].map(statements);
    assert_eq!(expected["statements"][1]["corrections"].as_array().unwrap().len(), 1);
    assert_eq!([&archived, &restored], [&expected, &expected]);
    assert_says(&succeed(&mut command("verify --data ledger")), &["Samples: 700 in the log"]);
    sandbox
}

#[test]
fn old_samples_leave_the_disk_and_are_read_from_the_target_which_can_be_changed() {
    let sandbox = archive_to("backups", &[]);
    std::fs::rename(sandbox.path("backups"), sandbox.path("away")).unwrap();
    let (status, answer) =
        sandbox.serve().post("GetStatement", "", &json!({ "contract": "acme", "period": "2026-07" }));
    assert_eq!((status, answer["error"]["reason"].as_str()), (503, Some("STORAGE_FAILED")));
    std::fs::rename(sandbox.path("away"), sandbox.path("backups")).unwrap();
    let mut server = Server::start(
        &mut sandbox.command("serve --data ledger --listen 127.0.0.1:0 --backup-to elsewhere"),
        Stdio::null(),
    );
    assert!(server.process.terminate().success());
    std::fs::remove_dir_all(sandbox.path("backups")).unwrap();
    assert_eq!(sandbox.json("verify --data ledger")["sample_count"], 700);
}

#[test]
fn a_segment_whose_copy_is_damaged_stays_on_the_disk() {
    let sandbox = ledger();
    sandbox.ok("backup --to backups --data ledger");
    flip_a_bit(&files_under(&sandbox.path("backups/segments"))[0]);
    let log = std::fs::File::create(sandbox.path("log")).unwrap();
    let _server = Server::start(
        &mut sandbox
            .command("serve --data ledger --listen 127.0.0.1:0 --backup-to backups --archive-after 1d"),
        log,
    );
    eventually("it says so", || sandbox.read("log").contains("is damaged").then_some(()));
    assert_eq!(files_under(&sandbox.path("ledger/segments")).len(), 1);
}

#[test]
#[ignore = "needs SeaweedFS's weed"]
fn a_real_bucket_takes_backups_and_the_archive() {
    let seaweed = Seaweed::start();
    let endpoint = format!("http://127.0.0.1:{}", seaweed.port);
    let variables = [
        ("AWS_ENDPOINT_URL", endpoint.as_str()),
        ("AWS_ACCESS_KEY_ID", "id\n"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];
    let sandbox = archive_to("s3://ledgers/some/prefix", &variables);
    assert_says(&sandbox.refusal("verify --data ledger"), &["archive cannot be read", "AWS_ACCESS_KEY_ID"]);
    let mut wrong = sandbox.command("backup --data whole --to s3://ledgers/other");
    assert_says(
        &refuse(wrong.envs(variables).env("AWS_SECRET_ACCESS_KEY", "wrong")),
        &["s3://ledgers/other", "403", "check the AWS_* credentials"],
    );

    // A segment of several parts.
    let (mut dice, ledger) =
        (Dice::new(1), Ledger::open(&sandbox.path("large"), Options::default()).unwrap());
    for sequence in 0..30 {
        let sample = |index: i64| gpuledger_core::Sample {
            energy_joules: Some(dice.below(1 << 32) as u32),
            memory_used_mib: Some(dice.below(1 << 32) as u32),
            ..gpuledger_core::Sample::new(
                Span::moment_before(gpuledger_testkit::worlds::beginning() + sequence * 100_000 + index),
                None,
            )
        };
        let samples = (0..75_000).map(sample).collect();
        let series = vec![gpuledger_core::Series { samples, ..dice.series() }];
        ledger
            .append(
                vec![
                    Batch {
                        stream: name("s"),
                        sequence,
                        series,
                        census: None,
                        actor: None,
                        caveats: Vec::new(),
                    }
                    .into(),
                ],
                clock::now(),
            )
            .unwrap();
    }
    ledger.seal(clock::now()).unwrap();
    drop(ledger);
    assert!(files_under(&sandbox.path("large/segments"))[0].metadata().unwrap().len() > PART_BYTES);
    succeed(sandbox.command("backup --data large --to s3://ledgers/large").envs(variables));
    assert_says(
        &succeed(sandbox.command("restore --data again --from s3://ledgers/large").envs(variables)),
        &["Samples: 2250000."],
    );
}
