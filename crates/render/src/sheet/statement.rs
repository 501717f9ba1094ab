//! What a statement says, and in which order.

use gpuledger_api::v1;

use super::charts::{Bridge, Days};
use super::glance::glance;
use super::ratios::ratio_table;
use super::{Block, Sheet};
use crate::page::local_time;
use crate::text::heading::{self, in_one_line};
use crate::text::incidents::{incident_table, unit_table};
use crate::text::lines::{breakdown_table, correction_table, has_breakdown, line_table};
use crate::text::{
    balance_table, figures, has_gpu_hours, has_own_figures, has_ratios, has_reservations, own_figures,
    shows_costs,
};

/// `link` gives the address of a line's explanation, where there is one.
pub fn statement(document: &v1::StatementDocument, link: &dyn Fn(&str) -> Option<String>) -> Sheet {
    let statement = &document.statement.clone().unwrap_or_default();
    let blocks = vec![Block::Facts(parties(document, statement))];
    let mut sheet = Sheet {
        title: heading::title(statement),
        mark: heading::mark(statement),
        blocks,
        ..Sheet::default()
    };
    sheet.blocks.extend(notices(statement).into_iter().map(Block::Notice));
    sheet.blocks.push(glance(statement));
    charts(&mut sheet, statement, &document.days);

    sheet.heading("Lines");
    line_table(&mut sheet, statement, link);
    if has_breakdown(statement) {
        sheet.heading("Breakdown");
        breakdown_table(&mut sheet, statement);
    }
    outages(&mut sheet, statement);
    if !statement.balances.is_empty() {
        sheet.heading("Balances");
        balance_table(&mut sheet, &statement.balances, &statement.time_zone);
    }
    if !statement.corrections.is_empty() {
        sheet.heading("Corrections of earlier statements");
        for correction in &statement.corrections {
            correction_table(&mut sheet, statement, correction);
        }
    }

    let appendix_start = sheet.blocks.len();
    if has_ratios(statement) {
        sheet.heading("Ratios");
        ratio_table(
            &mut sheet,
            &statement.utilization.clone().unwrap_or_default(),
            has_reservations(statement),
        );
    }
    if has_own_figures(statement) {
        sheet.heading("Hours and money in full");
        own_figures(&mut sheet, statement);
    }
    sheet.appendix = appendix_start..sheet.blocks.len();
    if !statement.findings.is_empty() {
        sheet.heading(if statement.is_customers_copy() { "Notes" } else { "Findings" });
        let blocking_label = if statement.number.is_some() { "Waived" } else { "Blocks the close" };
        figures::own_findings(&mut sheet, statement, &statement.findings, blocking_label);
    }
    if statement.part.is_none() && statement.state() != v1::StatementState::Forecast {
        verification(&mut sheet, statement, &document.public_url);
    }
    sheet
}

/// Who the statement is from and to, and what it covers. Whatever is not known is left out.
fn parties(document: &v1::StatementDocument, statement: &v1::Statement) -> Vec<(&'static str, String)> {
    let time = |time| local_time(time, &statement.time_zone);
    let span = if statement.start_time == statement.end_time {
        statement.period.clone()
    } else {
        format!("{} to {}", time(statement.start_time), time(statement.end_time))
    };
    let mut all = vec![
        ("From", in_one_line(&format!("{}\n{}", document.provider, statement.provider_address()))),
        ("To", statement.customer.clone()),
    ];
    all.extend(heading::references(statement));
    all.extend([
        ("Contract", statement.contract.clone()),
        ("Period", format!("{span}, {}", statement.time_zone)),
        ("Closed", time(statement.close_time)),
    ]);
    all.retain(|(_, value)| !value.is_empty());
    all
}

fn notices(statement: &v1::Statement) -> Vec<String> {
    let draft =
        "This is a draft, and not a request for payment. Its figures may change until the period is closed.";
    let costs = "This is the provider's copy, and shows its costs. Send the customer's copy instead.";

    let mut notices = Vec::new();
    if heading::mark(statement) == Some("DRAFT") {
        notices.push(draft.to_owned());
    }
    if statement.utilization.as_ref().is_some_and(shows_costs) {
        notices.push(costs.to_owned());
    }
    notices.extend(heading::notices(statement));
    notices
}

fn charts(sheet: &mut Sheet, statement: &v1::Statement, days: &[v1::Usage]) {
    let is_of_use = has_gpu_hours(statement) && statement.state() != v1::StatementState::Forecast;
    if let Some(hours) = statement.hours.as_ref().filter(|_| is_of_use) {
        sheet.blocks.push(Block::Bridge(Bridge::of_hours(hours)));
    }
    if let Some(money) = statement.money.as_ref().filter(|_| has_own_figures(statement)) {
        sheet.blocks.push(Block::Bridge(Bridge::of_money(money, &statement.currency_code)));
    }
    sheet.blocks.extend(Days::new(days, &statement.time_zone).map(Block::Days));
}

/// The incidents, and the credit that they earned. With nothing to say, there is no such section.
fn outages(sheet: &mut Sheet, statement: &v1::Statement) {
    let credit_line = statement.lines.iter().find(|line| !line.sla_units.is_empty());
    let late = crate::late_deliveries(statement);
    if statement.incidents.is_empty() && credit_line.is_none() && statement.claim.is_none() && late.is_empty()
    {
        return;
    }
    sheet.heading("Outages");
    incident_table(sheet, statement);
    if let Some(line) = credit_line {
        unit_table(sheet, line, &statement.currency_code);
    }
    late.iter().for_each(|words| sheet.text(words));
    figures::claims(sheet, statement.claim.as_slice(), &statement.time_zone);
}

/// The names under which the portal offers a closed statement's bundle, and the provider's key.
pub fn evidence_files(number: i64) -> [String; 2] {
    [format!("evidence-{number}.zip"), "provider.key".to_owned()]
}

/// `public_url` is the server's, and may be empty.
fn verification(sheet: &mut Sheet, statement: &v1::Statement, public_url: &str) {
    sheet.heading("How to verify this statement");
    if !statement.is_customers_copy() {
        figures::method(sheet, statement.method.as_ref());
    }
    let Some(attestation) = &statement.attestation else {
        sheet.text(
            "A draft is not signed. Once the period is closed, its evidence can be exported and checked \
             with gpuledger verify.",
        );
        return;
    };
    let number = statement.number();
    let [bundle, key] = evidence_files(number);
    let address = if public_url.is_empty() {
        String::new()
    } else {
        format!(", {public_url}/portal/statement?number={number}")
    };
    sheet.text(&format!(
        "It is signed, and recorded in a log that can only be added to. Download its evidence and the provider's \
         public key from its page in the portal{address}. The command below needs no server: it checks the \
         signatures and recomputes every figure."
    ));
    sheet.blocks.push(Block::Code(format!("gpuledger verify {bundle} --key {key}")));
    sheet.text(
        "That cannot show that the collectors told the truth, but your own logs can. Put your telemetry or job \
         logs in a folder named logs, and run:",
    );
    sheet.blocks.push(Block::Code(format!(
        "gpuledger verify {bundle} --key {key} --against logs --out differences.json"
    )));
    sheet.text(&format!("The statement's signed SHA-256 is {}.", attestation.sha256));
}
