//! A customer sees only what its bill rests on.

use gpuledger_api::v1;
use regex::Regex;

use crate::deals::import;
use crate::support::{Sandbox, assert_says, files_under, in_project};

const TERMS: &str = r#"
[[price]]
model = "H100"
rate = "3.00"
reason = "secret-margin"

[[price]]
model = "H100"
start = 2047-02-01
rate = "7.77"

[[price]]
model = "Unannounced"
rate = "8.88"

[[price]]
item = "unannounced-storage"
unit = "GB"
rate = "0.99"

[[model]]
product_name = "NVIDIA Unannounced"
model = "Unannounced"

[[contract]]
id = "acme"
customer = "Acme"
start = 2026-09-01
reason = "secret-churn-risk"
reference = "secret-ticket"
reservation = [{ model = "H100", gpus = 1, rate = "2.00", start = 2026-10-01 }]
charge = [{ id = "later", period = "2026-10", amount = "9", reason = "secret-charge" }]
concession = [
    { id = "sorry", period = "2026-09", amount = "5", reason = "Goodwill" },
    { id = "later", period = "2026-10", amount = "9", reason = "secret-concession" },
]
"#;

const SECRETS: [&str; 6] = ["secret", "2047-02", "7.77", "unannounced", "8.88", "0.99"];

/// All that a bundle holds, with its entries decoded.
fn text_of_bundle(sandbox: &Sandbox, folder: &str) -> String {
    let mut text = String::new();
    for path in files_under(&sandbox.path(folder)) {
        let content = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        for line in content.lines().filter(|_| path.ends_with("entries.jsonl")) {
            let proven: v1::ProvenEntry = gpuledger_api::json::from_json(line.as_bytes()).unwrap();
            text += &String::from_utf8_lossy(&proven.entry);
        }
        text += &content;
    }
    text
}

/// The secrets that `text` gives away.
fn secrets_in(text: &str) -> Vec<&'static str> {
    // The seconds of a record's time, such as 07.773, can spell a price.
    let time_of_day = Regex::new(r"T\d\d:\d\d:\d\d\.\d+Z").unwrap();
    let text = time_of_day.replace_all(text, " ").to_lowercase();
    SECRETS.into_iter().filter(|secret| text.contains(secret)).collect()
}

#[track_caller]
fn assert_keeps_secrets(text: &str) {
    assert_eq!(secrets_in(text), [""; 0]);
}

fn september() -> Sandbox {
    let sandbox = Sandbox::new();
    import(
        &sandbox,
        "gpus.csv",
        "gpu,node,model,start\ng0,n0,H100,2026-01-01\nx0,n1,Unannounced,2026-01-01\nx1,n0,Unannounced,2047-02-01\n",
    );
    import(&sandbox, "contracts.toml", TERMS);
    import(
        &sandbox,
        "use.csv",
        "contract,gpu,start,end,reason\nacme,g0,2026-09-01,2026-09-02,secret-remark\n",
    );
    sandbox.ok("close --data ledger --period 2026-09");
    sandbox
}

#[test]
fn a_time_of_day_is_no_secret_and_hides_none() {
    assert_keeps_secrets("2026-10-01T09:30:07.773Z 2026-10-01T09:30:58.880Z 2026-10-01T09:30:00.991Z");
    assert_eq!(secrets_in("2047-02-01T09:30:58.880Z,7.77"), ["2047-02", "7.77"]);
    assert_eq!(secrets_in(TERMS), SECRETS);
}

#[test]
fn a_bundle_has_no_coming_price_no_other_model_and_no_remark() {
    let sandbox = september();
    sandbox.write("key", sandbox.ok("key --data ledger"));
    sandbox.ok("bundle --data ledger --contract acme --period 2026-09 --out bundle");
    sandbox.ok("verify bundle --key key");

    let text = text_of_bundle(&sandbox, "bundle");
    assert_says(&text, &["3.00", "Goodwill"]);
    assert_keeps_secrets(&text);
}

#[test]
fn remarks_stay_with_the_provider_in_explanations_and_in_backups() {
    let sandbox = september();
    let explain = "explain acme/2026-09 on_demand/H100/3.00 --format json";
    assert_keeps_secrets(&sandbox.ok(&format!("{explain} --data ledger --audience customer")));

    sandbox.ok("backup --data ledger --to backups");
    sandbox.ok("restore --from backups --data restored");
    for data in ["ledger", "restored"] {
        assert_says(&sandbox.ok(&format!("{explain} --data {data}")), &["secret-margin"]);
    }
}

#[test]
fn a_forecast_values_its_hours_at_the_list_price_of_today() {
    let forecast = september().json("forecast --data ledger --contract acme --period 2047-02");
    // 672 hours at 3.00.
    assert_eq!(forecast["statements"][0]["money"]["list"], "2016.00");
}

/// Up to format 3, an entry of the journal held its fact's remarks.
#[test]
fn remarks_that_an_earlier_release_stored_stay_out_of_new_bundles() {
    let sandbox = Sandbox::new();
    sandbox.copy(in_project("tests/released/format-3-remarks/."), "");
    sandbox.write("key", sandbox.ok("key --data ledger"));
    sandbox.ok("close --data ledger --period 2026-09");
    sandbox.ok("bundle --data ledger --contract acme --period 2026-09 --out bundle");

    assert_eq!(sandbox.json("verify bundle --key key")["copy_count"], 5);
    assert_keeps_secrets(&text_of_bundle(&sandbox, "bundle"));
    assert_says(&sandbox.ok("facts contracts --data ledger --format json"), &["secret-churn-risk"]);
    assert_eq!(sandbox.json("verify --data ledger")["statement_count"], 1);
}
