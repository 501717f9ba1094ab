//! Moves ledgers in, and brings them out again.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use gpuledger_testkit::engines::{Postgres, Replica};

use super::access::write_secret;
use super::cable::{Switch, Trap};
use super::cluster::Cluster;
use crate::deals::ledger_with;
use crate::support::{Process, Sandbox, assert_says, eventually, figures, files_under, in_project, refuse};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_ledger_of_every_released_format_moves_in_and_out_whole() {
    let mut cluster = Cluster::new(Sandbox::new(), Replica::None, 1);
    write_secret(&cluster.sandbox, "admin", &gpuledger_server::new_secret());
    cluster.flags = "--ensure-token admin=admin".to_owned();
    for (format, database) in (1..).zip(["first", "second", "third", "fourth", "fifth"]) {
        let ledger = format!("ledger-{format}");
        // The released ledgers come without their keys, as one does that was restored.
        let backups = in_project(&format!("tests/released/format-{format}/backups"));
        cluster.sandbox.ok(&format!("restore --from {} --data {ledger}", backups.display()));
        let june = |cluster: &Cluster, place: &str| {
            figures(cluster.sandbox.json(&format!("statement --period 2026-06 {place}")))
        };
        let before = june(&cluster, &format!("--data {ledger}"));
        let verified = cluster.sandbox.json(&format!("verify --data {ledger}"));

        cluster.postgres.create_database(database);
        (cluster.database, cluster.store) = (database, format!("store-{format}"));
        let moved = cluster.sandbox.json(&format!("share --data {ledger} {}", cluster.parts()));
        assert_eq!((&moved["statement_count"], &moved["held"]), (&verified["statement_count"], &true.into()));

        cluster.start(0);
        cluster.stop(0);
        assert_eq!(
            cluster.sandbox.json("verify --data cache-0")["statement_count"],
            verified["statement_count"]
        );
        cluster.delete_cache(0);

        cluster.start(0);
        assert_eq!(june(&cluster, &cluster.server(0).flags("admin")), before, "format {format}");
        cluster.ok(&format!("backup --to out-{format} --token-file admin"));
        cluster.kill(0);
        cluster.delete_cache(0);

        std::fs::remove_dir_all(cluster.sandbox.path(&cluster.store)).unwrap();
        cluster.sandbox.ok(&format!("restore --from out-{format} --data again-{format}"));
        assert_eq!(june(&cluster, &format!("--data again-{format}")), before);
        assert_eq!(
            cluster.sandbox.json(&format!("verify --data again-{format}"))["sample_count"],
            verified["sample_count"]
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_moved_ledger_goes_on_with_its_key_and_numbers_and_its_folder_issues_no_more() {
    let sandbox = ledger_with("");
    sandbox.ok("close --data ledger --period 2026-06");
    let key = sandbox.ok("key --data ledger");
    let cluster = Cluster::sharing(sandbox, Replica::None, 1, "");
    cluster.ok("close --period 2026-07");
    assert_eq!(cluster.ok("key"), key);
    assert_says(&cluster.ok("statement --number 2"), &["2026"]);

    let sandbox = &cluster.sandbox;
    assert_says(&sandbox.refusal("close --data ledger --period 2026-07"), &["cache of a shared ledger"]);
    assert_says(&sandbox.refusal("serve --data ledger"), &["--shared-log"]);
    assert_says(&sandbox.ok(&format!("share --data ledger {}", cluster.parts())), &["already"]);
    sandbox.ok("import gpus.csv --data other");
    assert_says(
        &sandbox.refusal(&format!("share --data other {}", cluster.parts())),
        &["already holds a ledger"],
    );

    cluster.ok("backup --to out");
    sandbox.ok("restore --from out --data out-ledger --private-keys keys");
    assert_says(&sandbox.ok("restore --from out --data out-ledger --if-empty"), &["nothing was restored"]);
    sandbox.ok("resume --data out-ledger --last-statement 2");
    sandbox.ok("close --data out-ledger --period 2026-08");
    assert_eq!(sandbox.json("verify --data out-ledger")["statement_count"], 3);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_that_is_killed_at_any_statement_leaves_one_ledger_that_serves_and_can_be_run_again() {
    let cluster = Cluster::new(ledger_with(""), Replica::None, 1);
    let sandbox = &cluster.sandbox;
    sandbox.ok("close --data ledger --period 2026-06");
    let statement = sandbox.ok("statement --number 1 --data ledger");

    let mut kill_count = 0;
    loop {
        let network = Switch::default();
        network.set(Trap {
            matches: |bytes| !bytes.is_empty(),
            skip_count: 5 + 3 * kill_count,
            lets_through: true,
        });
        let url = Postgres::url(&[network.lay(cluster.postgres.ports[0])], "ledger");
        let line = format!("share --data ledger --shared-log {url} --shared-store store --keys keys");
        let mut share = Process::start(sandbox.command(&line).stdout(std::process::Stdio::null()));
        if eventually("it stops or ends", || share.exit().map(|_| true).or(network.is_cut().then_some(false)))
        {
            assert!(share.wait().success());
            break;
        }
        drop(share);
        network.mend();
        kill_count += 1;

        let sessions = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'ledger'";
        eventually("its sessions end", || (cluster.postgres.sql(sessions) == "0").then_some(()));
        let has_head = cluster.postgres.sql("SELECT to_regclass('gpuledger_head') IS NOT NULL") == "t";
        let state =
            if has_head { cluster.postgres.sql("SELECT state FROM gpuledger_head") } else { String::new() };
        let is_embedded = sandbox.command("key --data ledger").output().unwrap().status.success();
        assert!(!(is_embedded && state == "ready"), "both ledgers can sign");
        if state == "moving" {
            assert_says(&refuse(&mut cluster.command(0)), &["run `gpuledger share` again"]);
        }
    }
    assert!(kill_count > 10);

    let mut cluster = cluster;
    cluster.start(0);
    assert_eq!(cluster.ok("statement --number 1"), statement);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_says_what_is_wrong_with_a_copy_of_the_key_that_is_already_there() {
    let cluster = Cluster::new(ledger_with(""), Replica::None, 1);
    let sandbox = &cluster.sandbox;
    sandbox.ok("close --data ledger --period 2026-06");
    let original = files_under(&sandbox.path("ledger/keys")).remove(0);
    let copy = format!("keys/{}", original.file_name().unwrap().display());
    let share = format!("share --data ledger {}", cluster.parts());

    sandbox.write(&copy, std::fs::read(&original).unwrap());
    std::fs::set_permissions(sandbox.path(&copy), Permissions::from_mode(0o644)).unwrap();
    assert_says(&sandbox.refusal(&share), &[&copy, "chmod 600"]);

    // A move that is killed as it copies the key leaves this.
    write_secret(sandbox, &copy, "");
    assert_says(&sandbox.refusal(&share), &[&copy, "damaged", "delete this copy"]);

    std::fs::remove_file(sandbox.path(&copy)).unwrap();
    sandbox.ok(&share);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_refuses_parts_that_are_not_of_one_ledger() {
    let mut cluster = Cluster::sharing(ledger_with(""), Replica::None, 2, "");
    cluster.stop(1);
    cluster.store = "another".to_owned();
    assert_says(&refuse(&mut cluster.command(1)), &["is not the store of the ledger"]);

    // An empty database would otherwise begin again at statement 1.
    cluster.postgres.create_database("emptied");
    (cluster.database, cluster.store) = ("emptied", "store".to_owned());
    assert_says(&refuse(&mut cluster.command(1)), &["cache of a ledger that this database does not hold"]);
    cluster.delete_cache(1);
    assert_says(&refuse(&mut cluster.command(1)), &["store of a ledger that this database does not hold"]);
    cluster.database = "absent";
    assert_says(&refuse(&mut cluster.command(1)), &["does not exist"]);

    (cluster.database, cluster.store, cluster.flags) =
        ("emptied", "new".to_owned(), "--tls-by-proxy".to_owned());
    assert_says(&refuse(&mut cluster.command(1)), &["--ensure-token"]);
    assert_eq!(cluster.postgres.sql("UPDATE gpuledger_head SET layout_version = 2"), "UPDATE 1");
    (cluster.database, cluster.store, cluster.flags) = ("ledger", "store".to_owned(), String::new());
    assert_says(&refuse(&mut cluster.command(1)), &["newer gpuledger"]);
}
