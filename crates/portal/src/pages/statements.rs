//! A statement, its files, and what is behind each of its lines.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use gpuledger_api::v1;
use gpuledger_core::exact;
use gpuledger_render::sheet::html::{blocks, title};
use gpuledger_render::sheet::{self, Block, Row, Sheet, Surface, grouped, local_time, some_of};
use maud::{Markup, html};
use tonic::Status;

use super::heat;
use crate::frame;
use crate::visit::{Shown, Visit, address};

const FORMATS: [(&str, &str); 6] = [
    ("pdf", "PDF"),
    ("xlsx", "Excel"),
    ("csv", "CSV"),
    ("focus", "FOCUS"),
    ("html", "HTML"),
    ("json", "JSON"),
];
const INTERVALS_READ_MAX: usize = 100_000;
const ROWS_SHOWN_MAX: usize = 200;

pub(crate) fn address_of(contract: &str, period: &str) -> String {
    address("statement", &[("contract", contract), ("period", period)])
}

pub(crate) fn trail(contract: &str, period: Option<&str>) -> Vec<(String, String)> {
    let above = [
        ("Contracts".to_owned(), address("", &[])),
        (contract.to_owned(), address("contract", &[("contract", contract)])),
    ];
    above.into_iter().chain(period.map(|period| (period.to_owned(), address_of(contract, period)))).collect()
}

pub(crate) fn downloads(contract: &str, period: &str, class: &str) -> Markup {
    html! {
        @for (format, label) in FORMATS {
            a class=(class) href=(address("download", &[("contract", contract), ("period", period), ("format", format)]))
                aria-label=(format!("{label}, {period}")) { (label) }
            " "
        }
    }
}

/// Staff see and download the customer's copy too, since that is the one that gets passed on.
pub(crate) async fn show(visit: &mut Visit) -> Shown {
    let (contract, period) = (visit.asked("contract"), visit.asked("period"));
    let request = v1::GetStatementDocumentRequest {
        statement: visit.statement(),
        audience: v1::Audience::Customer.into(),
    };
    let document = visit.api.get_statement_document(request).await?.into_inner().document.unwrap_or_default();
    let sheet = sheet::statement(&document, &|line| {
        Some(address("line", &[("contract", &contract), ("period", &period), ("line", line)]))
    });
    let content = html! {
        (title(&sheet))
        p.actions { (downloads(&contract, &period, "button")) a.button href=(heat::address_of(&contract, &period, &[])) { "GPUs by hour" } }
        (blocks(&sheet.blocks))
    };
    Ok(frame::page(visit, ("", &sheet.title), &trail(&contract, None), &content))
}

pub(crate) async fn download(visit: &mut Visit) -> Shown {
    let format =
        v1::ExportFormat::from_str_name(&format!("EXPORT_FORMAT_{}", visit.asked("format").to_uppercase()));
    let format = format.ok_or_else(|| Status::invalid_argument("the address names no format"))?.into();
    let request = v1::ExportStatementRequest {
        statement: visit.statement(),
        format,
        audience: v1::Audience::Customer.into(),
    };
    let file = visit.api.export_statement(request).await?.into_inner();
    let disposition = format!("attachment; filename=\"{}\"", file.file_name);
    Ok(([(CONTENT_TYPE, file.media_type), (CONTENT_DISPOSITION, disposition)], file.content).into_response())
}

pub(crate) async fn line(visit: &mut Visit) -> Shown {
    let mut request = v1::ExplainLineRequest {
        statement: visit.statement(),
        line_id: visit.asked("line"),
        page_size: i32::MAX,
        ..Default::default()
    };
    let mut all = visit.api.explain_line(request.clone()).await?.into_inner();
    while !all.next_page_token.is_empty() && all.intervals.len() < INTERVALS_READ_MAX {
        request.page_token = all.next_page_token;
        let page = visit.api.explain_line(request.clone()).await?.into_inner();
        all.intervals.extend(page.intervals);
        all.next_page_token = page.next_page_token;
    }
    let line = all.line.clone().unwrap_or_default();
    let facts = [
        ("Amount", format!("{} {}", grouped(&line.amount), all.currency_code)),
        ("GPU-hours", grouped(line.quantity())),
        ("Rate", grouped(line.rate())),
        ("Line", line.id.clone()),
    ];
    let facts = Block::Facts(facts.into_iter().filter(|(_, value)| !value.is_empty()).collect());
    let mut sheet =
        Sheet { title: line.description, mark: all.number.is_none().then_some("DRAFT"), blocks: vec![facts] };
    sheet.text(&line.clause);
    if !all.steps.is_empty() {
        sheet.heading("How it is worked out");
        all.steps.iter().for_each(|step| sheet.text(step));
    }
    nodes(&mut sheet, &all);
    intervals(&mut sheet, &all);
    let content = html! { (title(&sheet)) (blocks(&sheet.blocks)) };
    Ok(frame::page(visit, ("", &sheet.title), &trail(&all.contract, Some(&all.period)), &content))
}

fn nodes(sheet: &mut Sheet, all: &v1::ExplainLineResponse) {
    let mut places: BTreeMap<(&str, &str), (BTreeSet<&str>, exact::Exact)> = BTreeMap::new();
    for it in all.intervals.iter().filter(|it| !it.gpu.is_empty() && it.role != "rounding") {
        let (gpus, hours) =
            places.entry(if it.node.is_empty() { ("gpu", &it.gpu) } else { ("node", &it.node) }).or_default();
        gpus.insert(&it.gpu);
        *hours += sheet::number(&it.hours);
    }
    if places.is_empty() {
        return;
    }
    sheet.heading("Where");
    if all.intervals.iter().any(|it| it.role == "held") {
        sheet.text("These are all the GPUs of the model that were in use at those times, since a charge belongs to no one GPU.");
    }
    if places.len() > ROWS_SHOWN_MAX || !all.next_page_token.is_empty() {
        sheet.text("This list is cut short. The statement's GPUs by hour has every node.");
    }
    let rows = places.iter().take(ROWS_SHOWN_MAX).map(|(place, (gpus, hours))| Row {
        link: Some(heat::address_of(&all.contract, &all.period, &[*place])),
        ..Row::from_iter([place.1.to_owned(), gpus.len().to_string(), grouped(&exact::print(hours, 6))])
    });
    sheet.table("lr", Row::from_iter(["Node", "GPUs", "GPU-hours"]), rows);
}

fn intervals(sheet: &mut Sheet, all: &v1::ExplainLineResponse) {
    if all.intervals.is_empty() {
        return;
    }
    sheet.heading(&format!("When, in {}", all.time_zone));
    if all.intervals.len() > ROWS_SHOWN_MAX {
        sheet.text(&format!(
            "These are the first {ROWS_SHOWN_MAX} intervals. The command gpuledger explain lists them all."
        ));
    }
    let rows = all.intervals.iter().take(ROWS_SHOWN_MAX).map(|it| {
        let [start, end] = [it.start_time, it.end_time].map(|time| local_time(time, &all.time_zone));
        let what = if it.gpu.is_empty() { &it.model } else { &it.gpu };
        let link =
            (!it.gpu.is_empty()).then(|| heat::address_of(&all.contract, &all.period, &[("gpu", &it.gpu)]));
        Row {
            link,
            ..Row::from_iter([what, &it.role, &start, &end, &some_of(&it.facts, 2), &grouped(&it.hours)])
        }
    });
    sheet.table(
        "lllllr",
        Row::from_iter(["GPU or model", "Role", "From", "To", "Because of", "GPU-hours"]),
        rows,
    );
}
