//! What a statement says, and in which order.

use gpuledger_api::v1;

use super::charts::{Bridge, Days};
use super::glance::glance;
use super::outages::outages;
use super::ratios::ratio_table;
use super::{Block, Sheet};
use crate::page::{Row, RowStyle, Surface, grouped, grouped_if_any, local_time};
use crate::text::{balance_table, correction_table, figures, own_figures, shows_costs};

/// `link` gives the address of a line's explanation, where there is one.
pub fn statement(document: &v1::StatementDocument, link: &dyn Fn(&str) -> Option<String>) -> Sheet {
    let statement = &document.statement.clone().unwrap_or_default();
    let v1::Statement { period, time_zone, currency_code, .. } = statement;
    let title = match statement.number {
        Some(number) => format!("Statement {number} for {period}"),
        None => format!("Statement for {period}"),
    };
    let mark = statement.number.is_none().then_some("DRAFT");
    let mut sheet = Sheet { title, mark, blocks: vec![Block::Facts(parties(document, statement))] };
    sheet.blocks.extend(notices(statement).into_iter().map(Block::Notice));
    sheet.blocks.push(glance(statement));

    if let Some(hours) = &statement.hours {
        sheet.blocks.push(Block::Bridge(Bridge::of_hours(hours)));
    }
    if let Some(money) = &statement.money {
        sheet.blocks.push(Block::Bridge(Bridge::of_money(money, currency_code)));
    }
    if let Some(days) = Days::new(&document.days, time_zone) {
        sheet.blocks.push(Block::Days(days));
    }

    lines(&mut sheet, statement, link);
    outages(&mut sheet, statement, &document.outages);
    if !statement.balances.is_empty() {
        sheet.heading("Balances");
        balance_table(&mut sheet, &statement.balances, time_zone);
    }
    if !statement.corrections.is_empty() {
        sheet.heading("Corrections of earlier statements");
        for correction in &statement.corrections {
            correction_table(&mut sheet, correction, currency_code);
        }
    }

    sheet.heading("Ratios");
    ratio_table(&mut sheet, &statement.utilization.clone().unwrap_or_default());
    sheet.heading("Hours and money in full");
    own_figures(&mut sheet, statement);
    if !statement.findings.is_empty() {
        sheet.heading("Findings");
        let blocking_label = if statement.number.is_some() { "Waived" } else { "Blocks the close" };
        figures::findings(&mut sheet, &statement.findings, blocking_label);
    }
    verification(&mut sheet, statement);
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
    let all = [
        ("From", document.provider.clone()),
        ("To", statement.customer.clone()),
        ("Contract", statement.contract.clone()),
        ("Period", format!("{span}, {}", statement.time_zone)),
        ("Closed", time(statement.close_time)),
    ];
    all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

fn notices(statement: &v1::Statement) -> Vec<String> {
    let draft =
        "This is a draft, and not a request for payment. Its figures may change until the period is closed.";
    let costs = "This is the provider's copy, and shows its costs. Send the customer's copy instead.";

    let mut notices = Vec::new();
    if statement.number.is_none() {
        notices.push(draft.to_owned());
    }
    if statement.utilization.as_ref().is_some_and(shows_costs) {
        notices.push(costs.to_owned());
    }
    if let Some(v1::Waiver { actor, reason, finding_kinds }) = &statement.waiver {
        notices.push(format!("{actor} waived {}: {reason}", finding_kinds.join(", ")));
    }
    notices.extend(figures::replacements(statement));
    notices
}

fn lines(sheet: &mut Sheet, statement: &v1::Statement, link: &dyn Fn(&str) -> Option<String>) {
    let row = |line: &v1::Line| {
        let hours = grouped_if_any(line.quantity.as_ref());
        let rate = grouped_if_any(line.rate.as_ref());
        Row {
            cells: vec![line.description.clone(), hours, rate, grouped(&line.amount)],
            notes: vec![format!("{} [{}]", line.clause, line.id)],
            link: link(&line.id),
            ..Row::default()
        }
    };
    let header = Row::from_iter(["Line", "GPU-hours", "Rate", &statement.currency_code]);
    let due = statement.money.as_ref().map_or("", |money| &money.due);
    let total = Row::from_iter(["Due", "", "", &grouped(due)]).styled(RowStyle::Total);

    sheet.heading("Lines");
    sheet.table("lr", header, statement.lines.iter().map(row).chain([total]));
}

fn verification(sheet: &mut Sheet, statement: &v1::Statement) {
    sheet.heading("How to verify this statement");
    figures::method(sheet, statement.method.as_ref());
    let Some(attestation) = &statement.attestation else {
        sheet.text(
            "A draft is not signed. Once the period is closed, its evidence can be exported and checked \
             with gpuledger verify.",
        );
        return;
    };
    sheet.text(
        "It is signed, and recorded in a log that can only be added to. Get the provider's public key and \
         this statement's bundle of facts and samples, with your token in GPULEDGER_TOKEN. The last command \
         needs no server: it checks the signatures and recomputes every figure. It cannot show that the \
         collectors told the truth.",
    );

    let contract = shell_quoted(&statement.contract);
    let period = &statement.period;
    sheet.blocks.push(Block::Code(format!(
        "gpuledger key --server URL > provider.key\n\
         gpuledger bundle --server URL --contract {contract} --period {period} --out evidence\n\
         gpuledger verify evidence --key provider.key"
    )));
    sheet.text(&format!("The statement's signed SHA-256 is {}.", attestation.sha256));
}

/// Quotes `word` if a shell could take it for anything but one word.
fn shell_quoted(word: &str) -> String {
    let is_plain =
        word.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', "'\\''")) }
}
