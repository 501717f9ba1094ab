//! Balances as they stand.

use gpuledger_api::v1;

use super::figures;
use super::statement::balance_name;
use crate::page::{Page, Row, grouped, is_zero, local_time};

pub fn balances(contracts: &[v1::ContractBalances]) -> String {
    let mut page = Page::default();
    for v1::ContractBalances { contract, currency_code, time_zone, balances, claims } in contracts {
        let row = |balance: &v1::LiveBalance| {
            let runs_out = match balance.run_out_time {
                _ if is_zero(&balance.left) => "empty".to_owned(),
                _ if balance.left.starts_with('-') => "overdrawn".to_owned(),
                None => "does not".to_owned(),
                time => local_time(time, time_zone),
            };
            Row::from_iter([
                balance_name(&balance.kind, &balance.id, &balance.unit),
                grouped(&balance.left),
                local_time(balance.expire_time, time_zone),
                runs_out,
            ])
        };
        page.gap();
        page.title(&format!("Balances of {contract}, in {currency_code}; times in {time_zone}"));
        if !balances.is_empty() {
            let header = Row::from_iter(["Balance", "Left", "Ends", "Runs out, at the last 30 days' pace"]);
            page.table("lrl", header, balances.iter().map(row));
        }
        figures::claims(&mut page, claims, time_zone);
    }
    if contracts.is_empty() {
        page.paragraph(0, "There are no credits, prepayments, commitments or claims.");
    }
    page.into_text()
}
