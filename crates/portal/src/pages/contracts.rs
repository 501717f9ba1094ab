//! The contracts, and each one's running month, balances and statements.

use gpuledger_api::v1;
use gpuledger_render::sheet::html::{blocks, title};
use gpuledger_render::sheet::{Block, Row, Sheet, Surface, glance, grouped};
use maud::html;
use tonic::Status;

use super::{heat, statements};
use crate::frame;
use crate::visit::{Shown, Visit, address};

pub(crate) async fn list(visit: &mut Visit) -> Shown {
    let request = v1::ListContractsRequest { page_token: visit.asked("page"), ..Default::default() };
    let answer = visit.api.list_contracts(request).await?.into_inner();
    let row = |it: &v1::ContractSummary| {
        let last = it.statements.iter().rfind(|it| it.number.is_some());
        let due =
            last.map(|last| format!("{} {}", grouped(last.due()), it.currency_code)).unwrap_or_default();
        let open_count = it.statements.iter().filter(|it| it.number.is_none()).count().to_string();
        let row = Row::from_iter([
            it.contract.as_str(),
            &it.customer,
            last.map_or("none yet", |it| &it.period),
            &due,
            &open_count,
        ]);
        Row { link: Some(address("contract", &[("contract", &it.contract)])), ..row }
    };
    let mut sheet = Sheet { title: "Contracts".to_owned(), ..Sheet::default() };
    if answer.contracts.is_empty() {
        sheet.text("There are no contracts yet.");
    } else {
        sheet.table(
            "lllr",
            Row::from_iter(["Contract", "Customer", "Last closed", "Due on it", "Drafts"]),
            answer.contracts.iter().map(row),
        );
    }
    let content =
        html! { (title(&sheet)) (blocks(&sheet.blocks)) (frame::more("", &[], &answer.next_page_token)) };
    Ok(frame::page(visit, ("", &sheet.title), &[], &content))
}

pub(crate) async fn one(visit: &mut Visit) -> Shown {
    let contract = visit.asked("contract");
    let request = v1::ListContractsRequest { contract: contract.clone(), ..Default::default() };
    let summary = visit
        .api
        .list_contracts(request)
        .await?
        .into_inner()
        .contracts
        .into_iter()
        .find(|it| it.contract == contract);
    let summary = summary.ok_or_else(|| Status::not_found("the address names no contract"))?;
    let name = if summary.customer.is_empty() { &contract } else { &summary.customer };
    let facts = vec![
        ("Contract", contract.clone()),
        ("Currency", summary.currency_code),
        ("Time zone", summary.time_zone),
    ];
    let mut sheet = Sheet { title: name.clone(), mark: None, blocks: vec![Block::Facts(facts)] };
    let latest = summary.statements.last();
    if let Some(latest) = latest {
        let request = v1::GetStatementRequest {
            contract: contract.clone(),
            period: latest.period.clone(),
            ..Default::default()
        };
        sheet.heading(&format!(
            "{}{}",
            latest.period,
            if latest.number.is_none() { " so far (draft)" } else { "" }
        ));
        sheet
            .blocks
            .extend(visit.api.get_statement(request).await?.into_inner().statement.as_ref().map(glance));
    }
    let request = v1::ListBalancesRequest { contract: contract.clone(), ..Default::default() };
    let mut balances = Sheet::default();
    for it in visit.api.list_balances(request).await?.into_inner().contracts {
        balances.heading("Balances");
        balances.balances(&it);
    }
    let content = html! {
        (title(&sheet)) (blocks(&sheet.blocks))
        @if let Some(latest) = latest {
            p.actions {
                a.button href=(statements::address_of(&contract, &latest.period)) { "Open this statement" }
                a.button href=(heat::address_of(&contract, &latest.period, &[])) { "GPUs by hour" }
            }
        }
        (blocks(&balances.blocks))
        h2 { "Statements" }
        div.scroll { table {
            thead { tr { th { "Period" } th { "Statement" } th.number { "Due" } th.downloads { "Download" } } }
            @for it in summary.statements.iter().rev() {
                tbody { tr {
                    th.whole-word scope="row" { a href=(statements::address_of(&contract, &it.period)) { (it.period) } }
                    td { @if let Some(number) = it.number { "No. " (number) } @else { "Draft" } }
                    td.number { (grouped(it.due())) }
                    td.downloads { (statements::downloads(&contract, &it.period, "")) }
                } }
            }
        } }
    };
    Ok(frame::page(visit, ("", name), &[("Contracts".to_owned(), address("", &[]))], &content))
}
