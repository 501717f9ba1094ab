//! Month-end with many customers: totals, what moved, empty statements and a file for each.

use serde_json::{Value, json};

use crate::deals::{import, ledger_with};
use crate::support::{Sandbox, assert_says, files_under};

fn close(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.json(&format!("close --data ledger --period {flags}"))
}

fn use_g0(sandbox: &Sandbox, day: &str, hours: u8) {
    import(sandbox, "use.csv", &format!("contract,gpu,start,end\nacme,g0,{day}T00:00,{day}T{hours:02}:00\n"));
}

#[test]
fn a_close_says_what_moved_by_volume_price_and_credits() {
    let sandbox = ledger_with(
        r#"price = [{ model = "H100", rate = "2.50", start = 2026-07-01 }]
        credit = [{ id = "sorry", amount = "7", start = 2026-07-01 }]
        charge = [{ id = "setup", period = "2026-06", amount = "4", reason = "Setup" }]"#,
    );
    use_g0(&sandbox, "2026-06-03", 10);
    use_g0(&sandbox, "2026-07-03", 20);
    assert!(close(&sandbox, "2026-06")["totals"][0]["movement"].is_null());
    let expected = json!({ "contract": "", "previous_net": "34.00", "volume": "30.00", "price": "-10.00", "credits": "-7.00", "other": "-4.00", "net": "43.00" });
    for flags in ["2026-07 --dry-run", "2026-07", "2026-07"] {
        let totals = close(&sandbox, flags)["totals"][0].take();
        assert_eq!([&totals["movement"], &totals["due"]], [&expected, &json!("43.00")], "{flags}");
    }

    use_g0(&sandbox, "2026-06-04", 5);
    for flags in ["2026-08 --dry-run", "2026-08", "2026-08"] {
        let totals = close(&sandbox, flags)["totals"][0].take();
        assert_eq!([&totals["corrections"], &totals["due"]], ["15.00", "15.00"], "{flags}");
    }
}

#[test]
fn a_month_that_was_left_out_as_empty_loses_no_late_use() {
    for terms in ["", "wallet = true\nprepayment = [{ id = \"a\", amount = \"100\" }]"] {
        let sandbox = ledger_with(terms);
        let outcome = |flags: &str| close(&sandbox, flags)["results"][0]["outcome"].take();
        use_g0(&sandbox, "2026-06-03", 1);
        assert_eq!(outcome("2026-06 --skip-empty"), "CLOSE_OUTCOME_CLOSED");
        assert_eq!(outcome("2026-07 --skip-empty"), "CLOSE_OUTCOME_SKIPPED");
        assert_eq!(outcome("2026-08 --skip-empty"), "CLOSE_OUTCOME_SKIPPED");

        // July is still open, and now holds up the months after it.
        use_g0(&sandbox, "2026-07-03", 2);
        use_g0(&sandbox, "2026-09-03", 3);
        let blocked = sandbox.command("close --data ledger --period 2026-09 --skip-empty").output().unwrap();
        assert_says(&String::from_utf8(blocked.stdout).unwrap(), &["earlier_period_open", "2026-07"]);
        assert_eq!(outcome("2026-07 --skip-empty"), "CLOSE_OUTCOME_CLOSED");
        assert_eq!(close(&sandbox, "2026-09 --skip-empty")["results"][0]["number"], "3");

        // August is behind a closed statement, so its late use is a correction.
        use_g0(&sandbox, "2026-08-03", 4);
        assert_eq!(outcome("2026-10 --skip-empty"), "CLOSE_OUTCOME_CLOSED");
        assert_eq!(outcome("2026-11 --skip-empty"), "CLOSE_OUTCOME_SKIPPED");
        let left = if terms.is_empty() { "-30.00" } else { "70.00" };
        assert_eq!(sandbox.json("spendable --contract acme --data ledger")["spendable"], left);
        assert_says(&sandbox.ok("statement --number 4 --data ledger"), &["2026-08", "12.00"]);

        sandbox.ok("verify --data ledger");
        let key = sandbox.ok("key --data ledger");
        for number in [3, 4] {
            sandbox.ok(&format!("bundle --number {number} --out {number}.bundle --data ledger"));
            sandbox.ok(&format!("verify {number}.bundle --key {}", key.trim()));
        }
    }
}

fn many_customers() -> Sandbox {
    let others = (0..40).map(|index| format!("[[contract]]\nid = \"../c{index}\"\nstart = 2026-06-01\n"));
    let sandbox = ledger_with(&others.collect::<String>());
    let row = |index| {
        format!(
            "../c{index},g0,2026-06-{0:02}T{1:02}:00,2026-06-{0:02}T{1:02}:30\n",
            1 + index / 20,
            index % 20
        )
    };
    import(&sandbox, "use.csv", &format!("contract,gpu,start,end\n{}", (0..35).map(row).collect::<String>()));
    sandbox
}

#[test]
fn of_many_customers_a_close_lists_only_those_that_need_attention() {
    let sandbox = many_customers();
    import(&sandbox, "odd.csv", "contract,gpu,start,end\nacme,g7,2026-06-05,2026-06-06\n");
    let output = sandbox.command("close --data ledger --period 2026-06 --skip-empty").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_says(
        &printed,
        &["1 BLOCKED, 35 closed, 5 left out as empty", "acme BLOCKED", "Total of 35 statements", "Due 52.50"],
    );
    assert!(!printed.contains("../c") && output.status.code() == Some(3), "{printed}");

    let audit = sandbox.ok("audit --period 2026-06 --data ledger");
    assert_says(&audit, &["unobserved 35", "And 32 more of this kind; give --kind unobserved"]);
    assert!(audit.find("unknown_gpu") < audit.find("unobserved"));
    assert_eq!(
        sandbox
            .ok("audit --period 2026-06 --kind unobserved --data ledger")
            .matches("2026-06/unobserved/")
            .count(),
        35
    );
}

#[test]
fn each_statement_gets_a_file_of_its_own_inside_the_folder() {
    let sandbox = many_customers();
    sandbox.ok("close --data ledger --period 2026-06 --skip-empty");
    sandbox
        .ok("statement --period 2026-06 --format html --audience customer --out-dir out/june --data ledger");
    assert_eq!(files_under(&sandbox.path("out")), files_under(&sandbox.path("out/june")));
    assert_eq!(files_under(&sandbox.path("out")).len(), 41);
    let own = sandbox.read("out/june/%2E%2E%2Fc7_2026-06.html");
    assert!(own.contains("../c7") && !own.contains("../c8"));
    assert!(sandbox.path("out/june/acme_2026-06_draft.html").exists());
}
