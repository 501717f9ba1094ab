//! One reporting currency.

use super::import;
use crate::support::{Sandbox, assert_says};

const CONTRACTS: &str = r#"
[[contract]]
id = "acme"
customer = "Acme"
start = 2026-06-01
through = 2026-08-31
reservation = [{ model = "H100", gpus = 1, rate = "2.00" }]

[[contract]]
id = "euler"
customer = "Euler"
currency = "EUR"
start = 2026-06-01
through = 2026-08-31
reservation = [{ model = "H100", gpus = 1, rate = "2.00" }]
"#;

#[test]
fn each_month_is_converted_at_its_own_rate_and_statements_are_not() {
    let sandbox = Sandbox::new();
    import(&sandbox, "gpus.csv", "gpu,node,model,start\ng0,n0,H100,2026-06-01\ng1,n0,H100,2026-06-01\n");
    import(&sandbox, "contracts.toml", CONTRACTS);
    let report = "report --data ledger --period 2026-06..2026-07 --currency USD";
    assert_says(&sandbox.ok(report), &["[[exchange_rate]] from EUR to USD"]);

    let rates = r#"exchange_rate = [
        { from = "EUR", to = "USD", rate = "1.10", start = 2026-01-01 },
        { from = "USD", to = "EUR", rate = "0.80", start = 2026-07-15 },
    ]"#;
    import(&sandbox, "rates.toml", rates);
    let converted = sandbox.json(report);
    // 1,440 + 1,488 in dollars, and in euros 1,440 × 1.10 + 1,488 ÷ 0.80.
    assert_eq!(converted["money"].as_object().unwrap().len(), 1);
    assert_eq!(converted["money"]["USD"]["net"], "6372.00");
    assert!(!converted.to_string().contains("[[exchange_rate]]"));

    let statement =
        sandbox.json("statement --data ledger --contract euler --period 2026-06")["statements"][0].take();
    assert_eq!([&statement["currency_code"], &statement["money"]["due"]], ["EUR", "1440.00"]);
}
