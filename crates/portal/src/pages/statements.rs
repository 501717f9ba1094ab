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

pub(super) fn address_of(contract: &str, period: &str) -> String {
    address("statement", &[("contract", contract), ("period", period)])
}

/// The breadcrumbs down to a contract's page or, given a `period`, down to that statement's.
pub(super) fn trail(contract: &str, period: Option<&str>) -> Vec<(String, String)> {
    let mut trail = vec![
        ("Contracts".to_owned(), address("", &[])),
        (contract.to_owned(), address("contract", &[("contract", contract)])),
    ];
    if let Some(period) = period {
        trail.push((period.to_owned(), address_of(contract, period)));
    }
    trail
}

/// The fields of an address that name a statement. One of corrections only has no period to itself.
pub(super) fn naming(contract: &str, summary: &v1::StatementSummary) -> Vec<(&'static str, String)> {
    if summary.corrections_only {
        vec![("number", summary.number().to_string())]
    } else {
        vec![("contract", contract.to_owned()), ("period", summary.period.clone())]
    }
}

/// The address of `page` for the statement that `naming` names, with `more` fields.
pub(super) fn address_for(page: &str, naming: &[(&str, String)], more: &[(&str, &str)]) -> String {
    let fields = naming.iter().map(|(field, value)| (*field, value.as_str())).chain(more.iter().copied());
    address(page, &Vec::from_iter(fields))
}

/// A link to the statement in each format. `class` is the links' CSS class.
pub(super) fn downloads(naming: &[(&str, String)], period: &str, class: &str) -> Markup {
    let link = |format| address_for("download", naming, &[("format", format)]);
    html! {
        @for (format, label) in FORMATS {
            a class=(class) href=(link(format)) aria-label=(format!("{label}, {period}")) { (label) }
            " "
        }
    }
}

/// Staff see and download the customer's copy too, since that is the one that gets passed on.
pub(super) async fn show(visit: &mut Visit) -> Shown {
    let request = v1::GetStatementDocumentRequest {
        statement: visit.statement().map(|asked| v1::GetStatementRequest { with_incidents: true, ..asked }),
        audience: v1::Audience::Customer.into(),
    };
    let document = visit.api.get_statement_document(request).await?.into_inner().document.unwrap_or_default();
    let v1::Statement { contract, period, number, corrections_only, .. } =
        document.statement.clone().unwrap_or_default();
    let naming = naming(
        &contract,
        &v1::StatementSummary { period: period.clone(), number, corrections_only, due: None },
    );
    let sheet = sheet::statement(&document, &|line| Some(address_for("line", &naming, &[("line", line)])));
    let content = html! {
        (title(&sheet))
        p.actions {
            (downloads(&naming, &period, "button"))
            a.button href=(heat::address_of(&contract, &period, &[])) { "GPUs by hour" }
        }
        (blocks(&sheet.blocks))
    };
    Ok(frame::page(visit, "", &sheet.title, &trail(&contract, None), &content))
}

pub(super) async fn download(visit: &mut Visit) -> Shown {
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

/// Reads the explanation of the line that the query names, page after page. If it stops at
/// [`INTERVALS_READ_MAX`], the answer keeps its `next_page_token`.
async fn read_explanation(visit: &mut Visit) -> Result<v1::ExplainLineResponse, Status> {
    let mut request = v1::ExplainLineRequest {
        statement: visit.statement(),
        line_id: visit.asked("line"),
        page_size: i32::MAX,
        ..Default::default()
    };
    let mut explanation = visit.api.explain_line(request.clone()).await?.into_inner();
    while !explanation.next_page_token.is_empty() && explanation.intervals.len() < INTERVALS_READ_MAX {
        request.page_token = explanation.next_page_token;
        let page = visit.api.explain_line(request.clone()).await?.into_inner();
        explanation.intervals.extend(page.intervals);
        explanation.next_page_token = page.next_page_token;
    }
    Ok(explanation)
}

/// The page that explains one line of a statement.
pub(super) async fn line(visit: &mut Visit) -> Shown {
    let explanation = read_explanation(visit).await?;
    let line = explanation.line.clone().unwrap_or_default();
    let facts = [
        ("Amount", format!("{} {}", grouped(&line.amount), explanation.currency_code)),
        (
            if line.item.is_some() { "Quantity" } else { "GPU-hours" },
            format!("{} {}", grouped(line.quantity()), line.unit()).trim().to_owned(),
        ),
        ("Rate", grouped(line.rate())),
        ("Line", line.id.clone()),
    ];
    let facts = Block::Facts(facts.into_iter().filter(|(_, value)| !value.is_empty()).collect());
    let mut sheet = Sheet {
        title: line.description,
        mark: explanation.number.is_none().then_some("DRAFT"),
        blocks: vec![facts],
    };
    sheet.text(&line.clause);
    if !explanation.steps.is_empty() {
        sheet.heading("How it is worked out");
        for step in &explanation.steps {
            sheet.text(step);
        }
    }
    nodes(&mut sheet, &explanation);
    intervals(&mut sheet, &explanation);
    let content = html! { (title(&sheet)) (blocks(&sheet.blocks)) };
    Ok(frame::page(
        visit,
        "",
        &sheet.title,
        &trail(&explanation.contract, Some(&explanation.period)),
        &content,
    ))
}

/// Adds a table of the line's hours by node. A GPU whose node is not known has a row of its own.
fn nodes(sheet: &mut Sheet, explanation: &v1::ExplainLineResponse) {
    // Each key is the field and the value that narrow the heat map to that place.
    let mut places: BTreeMap<(&str, &str), (BTreeSet<&str>, exact::Exact)> = BTreeMap::new();
    for interval in explanation
        .intervals
        .iter()
        .filter(|interval| !interval.gpu.is_empty() && interval.role != "rounding")
    {
        let place = if interval.node.is_empty() {
            ("gpu", interval.gpu.as_str())
        } else {
            ("node", interval.node.as_str())
        };
        let (gpus, hours) = places.entry(place).or_default();
        gpus.insert(&interval.gpu);
        *hours += sheet::number(&interval.hours);
    }
    if places.is_empty() {
        return;
    }
    sheet.heading("Where");
    if explanation.intervals.iter().any(|interval| interval.role == "held") {
        sheet.text(
            "These are all the GPUs of the model that were in use at those times, since a charge belongs \
             to no one GPU.",
        );
    }
    if places.len() > ROWS_SHOWN_MAX || !explanation.next_page_token.is_empty() {
        sheet.text("This list is cut short. The statement's GPUs by hour has every node.");
    }
    let rows = places.iter().take(ROWS_SHOWN_MAX).map(|(&(field, name), (gpus, hours))| Row {
        link: Some(heat::address_of(&explanation.contract, &explanation.period, &[(field, name)])),
        ..Row::from_iter([name.to_owned(), gpus.len().to_string(), grouped(&exact::print(hours, 6))])
    });
    sheet.table("lr", Row::from_iter(["Node", "GPUs", "GPU-hours"]), rows);
}

fn intervals(sheet: &mut Sheet, explanation: &v1::ExplainLineResponse) {
    if explanation.intervals.is_empty() {
        return;
    }
    sheet.heading(&format!("When, in {}", explanation.time_zone));
    if explanation.intervals.len() > ROWS_SHOWN_MAX {
        sheet.text(&format!(
            "These are the first {ROWS_SHOWN_MAX} intervals. The command gpuledger explain lists them all."
        ));
    }
    let rows = explanation.intervals.iter().take(ROWS_SHOWN_MAX).map(|interval| {
        let [start, end] =
            [interval.start_time, interval.end_time].map(|time| local_time(time, &explanation.time_zone));
        let gpu_or_model = if interval.gpu.is_empty() {
            interval.item.as_ref().unwrap_or(&interval.model)
        } else {
            &interval.gpu
        };
        let link = (!interval.gpu.is_empty())
            .then(|| heat::address_of(&explanation.contract, &explanation.period, &[("gpu", &interval.gpu)]));
        Row {
            link,
            ..Row::from_iter([
                gpu_or_model,
                &interval.role,
                &start,
                &end,
                &some_of(&interval.facts, 2),
                &grouped(&interval.hours),
            ])
        }
    });
    let unit = explanation.line.as_ref().and_then(|line| line.unit.as_deref());
    let (what, quantity) = unit.map_or(("GPU or model", "GPU-hours"), |unit| ("Item", unit));
    sheet.table("lllllr", Row::from_iter([what, "Role", "From", "To", "Because of", quantity]), rows);
}
