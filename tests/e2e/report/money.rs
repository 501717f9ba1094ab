//! The report's money is that of the statements.

use gpuledger_api::v1;
use rust_decimal::Decimal;
use serde_json::Value;

use crate::support::Sandbox;
use gpuledger_testkit::worlds::{Dice, name};

#[tokio::test]
async fn the_money_ties_to_the_statements_to_the_cent_in_random_worlds() {
    let sum = |all: &mut dyn Iterator<Item = &Value>, field: &str| -> Decimal {
        all.filter_map(|it| it[field].as_str()).map(name::<Decimal>).sum()
    };
    let mut tied_count = 0;
    for seed in 0..8 {
        let (sandbox, mut dice) = (Sandbox::new(), Dice::new(seed));
        let server = sandbox.serve();
        let mut changes = dice.facts();
        for change in &mut changes {
            if let Some(gpuledger_core::facts::Fact::Gpu(gpu)) = &mut change.fact {
                gpu.site = dice.pick(&["east", "west"]).to_owned();
            }
        }
        let ((first, last), mut client) = (gpuledger_testkit::worlds::months(), server.client().await);
        let write = |changes: &[gpuledger_core::facts::Change]| v1::WriteFactsRequest {
            changes: changes.iter().map(Into::into).collect(),
            ..Default::default()
        };
        client.write_facts(write(&changes)).await.unwrap();
        client
            .close_period(v1::ClosePeriodRequest { period: first.to_string(), ..Default::default() })
            .await
            .unwrap();
        client.write_facts(write(&[dice.fact().into(), dice.fact().into()])).await.unwrap();
        let ask = |command: &str| {
            sandbox.json(&format!("{command} --server {} --period {first}..{last}", server.url))
        };
        let (report, stated) = (ask("report"), ask("statement"));
        let sites = ["east", "west"].map(|site| ask(&format!("report --site {site}")));
        for (currency, money) in report["money"].as_object().unwrap() {
            let own = || {
                stated["statements"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|it| it["currency_code"] == *currency)
                    .map(|it| &it["money"])
            };
            for field in money.as_object().unwrap().keys() {
                assert_eq!(
                    sum(&mut own(), field),
                    name(money[field].as_str().unwrap()),
                    "seed {seed}: {field}"
                );
                tied_count += 1;
            }
            let is_placed = stated["fleet"]["models"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["hours"]["available"] != "0.000000");
            if is_placed {
                assert_eq!(
                    sum(&mut sites.iter().map(|it| &it["money"][currency]), "gross"),
                    // Items are at no site.
                    sum(&mut own(), "gross") - sum(&mut own(), "items"),
                    "seed {seed}"
                );
            }
        }
        let all = report["generations"].as_array().unwrap().iter().find(|it| it["model"] == "").unwrap();
        for ratio in ["billable", "reserved"] {
            assert_eq!(
                all[ratio]["value"], stated["fleet"]["utilization"][ratio]["value"],
                "seed {seed}: {ratio}"
            );
        }
    }
    assert!(tied_count > 50);
}
