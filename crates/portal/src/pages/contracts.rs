//! The contracts, and each one's running month, balances and statements.

use gpuledger_api::v1;
use gpuledger_render::sheet::html::{blocks, title};
use gpuledger_render::sheet::{Block, Row, Sheet, Surface, glance, grouped};
use maud::{Markup, html};
use tonic::Status;

use super::{heat, statements};
use crate::frame;
use crate::visit::{Shown, Visit, address};

pub(super) async fn list(visit: &mut Visit) -> Shown {
    let request = v1::ListContractsRequest { page_token: visit.asked("page"), ..Default::default() };
    let answer = visit.api.list_contracts(request).await?.into_inner();

    let mut sheet = Sheet { title: "Contracts".to_owned(), ..Sheet::default() };
    if answer.contracts.is_empty() {
        sheet.text("There are no contracts yet.");
    } else {
        let header = Row::from_iter(["Contract", "Customer", "Last closed", "Due on it", "Drafts"]);
        sheet.table("lllr", header, answer.contracts.iter().map(contract_row));
    }
    let content = html! {
        (title(&sheet))
        (blocks(&sheet.blocks))
        (frame::next_page_link("", &[], &answer.next_page_token))
    };
    Ok(frame::page(visit, "", &sheet.title, &[], &content))
}

fn contract_row(summary: &v1::ContractSummary) -> Row {
    let last_closed = summary.statements.iter().rfind(|statement| statement.number.is_some());
    let due = last_closed.map(|last| format!("{} {}", grouped(last.due()), summary.currency_code));
    let draft_count = summary.statements.iter().filter(|statement| statement.number.is_none()).count();
    let row = Row::from_iter([
        summary.contract.as_str(),
        &summary.customer,
        last_closed.map_or("none yet", |last| &last.period),
        &due.unwrap_or_default(),
        &draft_count.to_string(),
    ]);
    Row { link: Some(address("contract", &[("contract", &summary.contract)])), ..row }
}

/// The page of one contract.
pub(super) async fn one(visit: &mut Visit) -> Shown {
    let contract = visit.asked("contract");
    let request = v1::ListContractsRequest { contract: contract.clone(), ..Default::default() };
    let summaries = visit.api.list_contracts(request).await?.into_inner().contracts;
    let summary = summaries.into_iter().find(|summary| summary.contract == contract);
    let summary = summary.ok_or_else(|| Status::not_found("the address names no contract"))?;

    let name = if summary.customer.is_empty() { &contract } else { &summary.customer };
    let facts = vec![
        ("Contract", contract.clone()),
        ("Currency", summary.currency_code.clone()),
        ("Time zone", summary.time_zone.clone()),
    ];
    let mut sheet = Sheet { title: name.clone(), mark: None, blocks: vec![Block::Facts(facts)] };
    let latest = summary.statements.iter().rfind(|statement| !statement.corrections_only);
    if let Some(latest) = latest {
        let request = v1::GetStatementRequest {
            contract: contract.clone(),
            period: latest.period.clone(),
            ..Default::default()
        };
        let suffix = if latest.number.is_none() { " so far (draft)" } else { "" };
        sheet.heading(&format!("{}{suffix}", latest.period));
        if let Some(statement) = visit.api.get_statement(request).await?.into_inner().statement {
            sheet.blocks.push(glance(&statement));
        }
    }

    let request = v1::ListBalancesRequest { contract: contract.clone(), ..Default::default() };
    let mut balances = Sheet::default();
    for contract_balances in visit.api.list_balances(request).await?.into_inner().contracts {
        balances.heading("Balances");
        balances.balances(&contract_balances);
    }

    let content = html! {
        (title(&sheet))
        (blocks(&sheet.blocks))
        @if let Some(latest) = latest {
            p.actions {
                a.button href=(statements::address_of(&contract, &latest.period)) { "Open this statement" }
                a.button href=(heat::address_of(&contract, &latest.period, &[])) { "GPUs by hour" }
            }
        }
        (blocks(&balances.blocks))
        h2 { "Statements" }
        (statement_table(&summary))
    };
    Ok(frame::page(visit, "", name, &[("Contracts".to_owned(), address("", &[]))], &content))
}

/// The contract's statements, newest first.
fn statement_table(summary: &v1::ContractSummary) -> Markup {
    let contract = &summary.contract;
    html! {
        div.scroll {
            table {
                thead {
                    tr { th { "Period" } th { "Statement" } th.number { "Due" } th.downloads { "Download" } }
                }
                @for statement in summary.statements.iter().rev() {
                    @let period = &statement.period;
                    @let naming = statements::naming(contract, statement);
                    tbody {
                        tr {
                            th.whole-word scope="row" {
                                a href=(statements::address_for("statement", &naming, &[])) { (period) }
                            }
                            td {
                                @if let Some(number) = statement.number { "No. " (number) } @else { "Draft" }
                                @if statement.corrections_only { ", corrections only" }
                            }
                            td.number { (grouped(statement.due())) }
                            td.downloads { (statements::downloads(&naming, period, "")) }
                        }
                    }
                }
            }
        }
    }
}
