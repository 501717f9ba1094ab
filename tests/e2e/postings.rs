//! Closed statements as double entries.

use std::collections::BTreeMap;
use std::process::Command;

use gpuledger_testkit::worlds::name;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::deals::{import, ledger_with};
use crate::support::{Sandbox, assert_says, succeed};

fn number(value: &Value) -> Decimal {
    name(value.as_str().unwrap())
}

/// Each account's balance in each currency, over all closed statements. Each entry must add up to zero.
fn balances(sandbox: &Sandbox) -> BTreeMap<(String, String), Decimal> {
    let mut balances: BTreeMap<_, Decimal> = BTreeMap::new();
    for entry in sandbox.json("postings --after 0 --data ledger")["entries"].as_array().unwrap() {
        let postings = entry["postings"].as_array().unwrap();
        assert!(
            postings.iter().map(|posting| number(&posting["amount"])).sum::<Decimal>().is_zero(),
            "{entry}"
        );
        for posting in postings {
            let key =
                [&posting["account"], &entry["currency_code"]].map(|text| text.as_str().unwrap().to_owned());
            *balances.entry(key.into()).or_default() += number(&posting["amount"]);
        }
    }
    balances.retain(|_, balance| !balance.is_zero());
    balances
}

/// Each contract's receivable is all that its statements had due, and its deferred revenue what the last left prepaid.
pub(crate) fn assert_postings_tie_to_the_statements(sandbox: &Sandbox) {
    let mut expected: BTreeMap<_, Decimal> = BTreeMap::new();
    for line in sandbox.ok("feed --data ledger --format json").lines() {
        let statement: Value = serde_json::from_str(line).unwrap();
        let [contract, currency] =
            ["contract", "currency_code"].map(|field| statement[field].as_str().unwrap());
        let key = |account: &str| (format!("{account}:{contract}"), currency.to_owned());
        *expected.entry(key("assets:receivable")).or_default() += number(&statement["money"]["due"]);
        let paid = statement["balances"].as_array().unwrap().iter();
        let paid = paid.filter(|balance| balance["kind"] == "prepayment" || balance["kind"] == "wallet");
        expected.insert(
            key("liabilities:deferred revenue"),
            paid.map(|balance| -number(&balance["closing"])).sum(),
        );
    }
    expected.retain(|_, balance| !balance.is_zero());

    let mut found = balances(sandbox);
    found
        .retain(|(account, _), _| account.contains(":receivable:") || account.contains(":deferred revenue:"));
    assert_eq!(found, expected);
}

const TERMS: &str = r#"reservation = [{ model = "H100", gpus = 1, rate = "2.00" }]
    sla = { unit = "gpu", multiplier = "1", claim_window = "3660d" }
    credit = [{ id = "welcome", amount = "40" }]
    prepayment = [{ id = "promo", amount = "2000", through = 2026-06-30 }, { id = "deposit", amount = "5000", start = 2026-07-01 }]"#;

/// June has 1,440 reserved, 72 on demand, and an outage that earns 20.32 on a claim.
fn june() -> Sandbox {
    let sandbox = ledger_with(TERMS);
    import(
        &sandbox,
        "use.csv",
        "contract,gpu,start,end\nacme,g0,2026-06-01,\nacme,g1,2026-06-01,2026-06-02\n",
    );
    import(&sandbox, "incidents.csv", "gpu,start,end,cause\ng0,2026-06-10T00:00,2026-06-10T10:00,provider\n");
    sandbox.ok("close --period 2026-06 --data ledger");
    sandbox
}

#[test]
fn revenue_is_by_kind_and_an_sla_credit_is_accrued_until_it_is_paid() {
    let sandbox = june();
    let expected = [
        "2026-06-30 (1) Statement 1 for acme, 2026-06",
        "assets:prepayments 2000.00 USD",
        "liabilities:accrued sla credits:acme -20.32 USD",
        "revenue:reserved -1440.00 USD",
        "revenue:on demand -72.00 USD",
        "revenue:expired prepayments -528.00 USD",
        "revenue:credits:downtime 20.32 USD",
        "revenue:credits:free 40.00 USD",
    ];
    assert_says(
        &sandbox.ok("postings --period 2026-06 --format hledger --data ledger"),
        &[&expected.join(" ")],
    );

    let claim = "claim = [{ period = \"2026-06\", claimed = 2026-07-02, amount = \"15\", decision = \"approved\" }]\n";
    import(&sandbox, "contracts.toml", &(sandbox.read("contracts.toml") + claim));
    sandbox.ok("close --period 2026-07 --data ledger");
    let found = balances(&sandbox);
    let of = |account: &str| found[&(account.to_owned(), "USD".to_owned())].to_string();
    assert_eq!(
        [of("liabilities:accrued sla credits:acme"), of("revenue:credits:downtime")],
        ["-5.32", "20.32"]
    );
    assert_postings_tie_to_the_statements(&sandbox);
}

#[test]
fn accounts_can_be_named_and_a_bad_name_is_refused() {
    let sandbox = june();
    let line = "postings --period 2026-06 --data ledger --account";
    let row = r#"2026-06-30,1,acme,2026-06,"Statement 1 for acme, 2026-06",4000-acme,reserved,-1440.00,,1440.00,USD"#;
    assert_says(&sandbox.ok(&format!("{line} reserved=4000-{{contract}}")), &[row]);
    assert_says(&sandbox.refusal(&format!("{line} sales=4000")), &["no account is for", "on_demand"]);
    for bad in ["(virtual)", "a;b", ""] {
        assert_says(&sandbox.refusal(&format!("{line} reserved={bad}")), &["the name of an account"]);
    }
}

#[test]
#[ignore = "needs hledger"]
fn hledger_reads_the_journal_and_has_the_same_balances() {
    let sandbox = Sandbox::with_copy("examples/demo");
    let odd = "[[contract]]\nid = \"(a;  b):c\"\ncurrency = \"KWD\"\nstart = 2026-06-01\nreservation = [{ model = \"H100\", gpus = 1, rate = \"0.001\" }]\n";
    sandbox.write("odd.toml", odd);
    sandbox.ok("import --data ledger .");
    sandbox.ok("close --period 2026-06..2026-07 --data ledger");

    for sandbox in [sandbox, june()] {
        sandbox.ok("postings --after 0 --format hledger --out books.journal --data ledger");
        let hledger = |line: &str| {
            succeed(
                Command::new("hledger").arg("-f").arg(sandbox.path("books.journal")).args(line.split(' ')),
            )
        };
        hledger("check");
        let report = hledger("balance --flat --no-total --layout=bare --output-format=csv");
        let row = |row: &str| {
            let [account, currency, balance] = Vec::from_iter(row.trim_matches('"').split("\",\""))[..]
            else {
                panic!("{row}")
            };
            ((account.to_owned(), currency.to_owned()), name::<Decimal>(balance))
        };
        assert_eq!(BTreeMap::from_iter(report.lines().skip(1).map(row)), balances(&sandbox));
    }
}
