//! Owning, renting or paying per token.

use serde_json::json;

use crate::support::{Sandbox, assert_says};

#[test]
fn what_if_says_whether_the_decision_flips() {
    let (sandbox, line) = (
        Sandbox::new(),
        "what-if --tokens-per-second 1000 --purchase 12000 --running-cost 0.5 --rent 2.5 --api-price 2 --quarters 4",
    );
    // A year has 8,760 hours and 31,536 million tokens. The price is 2, 1, 0.5 and 0.25.
    let answer =
        sandbox.json(&format!("{line} --api-fall 50 --cost-of-capital 0 --pessimistic 40 --realistic 80"));
    assert_eq!(
        answer["pessimistic"]["total"],
        json!({ "own": "16380.00", "rent": "21900.00", "api": "11826.00" })
    );
    assert_eq!(answer["realistic"]["total"]["api"], "23652.00");
    assert_eq!(answer["realistic"]["per_million_tokens"]["api"], "0.937500");
    assert_eq!(
        [&answer["pessimistic"]["cheapest"], &answer["realistic"]["cheapest"], &answer["flips"]],
        [&json!("api"), &json!("own"), &json!(true)]
    );
    assert_eq!(
        [
            &answer["pessimistic"]["cheapest_at_todays_price"],
            &answer["realistic"]["api_cheaper_from_quarter"]
        ],
        [&json!("own"), &json!(3)]
    );
    assert_eq!(answer["break_even_utilization"]["own"], "0.554033");
    // Twelve payments of 1,066.19 at 1% a month.
    let steady = format!("{line} --api-fall 0 --cost-of-capital 12");
    assert_eq!(sandbox.json(&steady)["realistic"]["total"]["own"], "17174.23");
    assert_says(&sandbox.ok(&steady), &["The decision does not flip: own"]);
    assert_says(&sandbox.refusal(&format!("{line} --pessimistic 0.3")), &["in percent"]);
}
