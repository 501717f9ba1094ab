//! The utilization report, with its filters and its files.

use axum::http::StatusCode;
use gpuledger_api::v1;
use gpuledger_render::sheet::{Block, Row, Sheet};
use gpuledger_render::{XLSX_MEDIA_TYPE, report};
use maud::{Markup, html};
use tonic::{Code, Status};

use super::files::attachment;
use crate::layout::parts::age;
use crate::layout::words::{count, readable, sentence};
use crate::layout::{Frame, on_screen};
use crate::web::{Figures, Shown, Visit, address};

/// Each filter's field in the query, its label, and what it means when it is empty.
const FILTERS: [(&str, &str, &str); 5] = [
    ("period", "From month", ""),
    ("last", "To month", "the same"),
    ("model", "Model", "all"),
    ("site", "Site", "all"),
    ("contract", "Contract", "all"),
];
/// Each download's extension, label and media type.
const FORMATS: [(&str, &str, &str); 4] = [
    ("xlsx", "Excel", XLSX_MEDIA_TYPE),
    ("html", "HTML", "text/html; charset=utf-8"),
    ("json", "JSON", "application/json"),
    ("txt", "Text", "text/plain; charset=utf-8"),
];
// The files have all that the page leaves out.
const ROWS_MAX: usize = 40;
const NOTES_MAX: usize = 10;
const OWN_BUYERS_MAX: usize = 3;

/// The values of the filters, in their order.
fn asked(visit: &Visit) -> [String; 5] {
    let mut values = FILTERS.map(|(field, ..)| visit.asked(field).to_owned());
    let [period, .., contract] = &mut values;
    if period.is_empty() {
        *period = Visit::month_with_data().to_string();
    }
    // A report on one contract follows that contract's own billing months.
    if let Some([only]) =
        visit.caller.token.as_ref().map(|token| token.contracts.as_slice()).filter(|_| contract.is_empty())
    {
        contract.clone_from(only);
    }
    values
}

pub(super) fn figures(visit: &Visit, values: [String; 5]) -> Figures<v1::Report> {
    let [first_period, last_period, model, site, contract] = values.clone();
    let request =
        v1::GetReportRequest { first_period, last_period, model, site, contract, ..Default::default() };
    visit.figures(&format!("report {values:?}"), move |mut api| {
        let request = request.clone();
        async move { Ok(api.get_report(request).await?.into_inner().report.unwrap_or_default()) }
    })
}

pub(super) async fn page(visit: &Visit) -> Shown {
    let values = asked(visit);
    let frame = Frame::new("report", "Utilization");
    let filters = filter_form(visit, &values);
    let found = match figures(visit, values.clone()).get().await {
        Err(status) if status.code() == Code::InvalidArgument => {
            let problem = sentence(
                &status
                    .message()
                    .replace("first_period", "the first month")
                    .replace("last_period", "the last month"),
            );
            let content = html! { (filters) p.notice.bad role="alert" { (problem) } };
            return frame.code(StatusCode::BAD_REQUEST).show(visit, &content);
        }
        other => other?,
    };
    if let Some((extension, _, media_type)) =
        FORMATS.into_iter().find(|(extension, ..)| *extension == visit.asked("format"))
    {
        return download(&found.value, extension, media_type);
    }

    let buyer_count_max =
        if visit.is_staff() { usize::from(!visit.asked("contract").is_empty()) } else { OWN_BUYERS_MAX };
    let sheet = shortened(&found.value, buyer_count_max);
    let content = html! {
        (filters)
        (age(visit, &found))
        article.card.sheet {
            h2 { (readable(&sheet.title)) }
            (on_screen(sheet))
            @if found.value.buyers.len() > buyer_count_max { p.note { "Name a contract above to see its buyer's view." } }
        }
    };
    let actions = html! {
        span.files { @for (extension, label, _) in FORMATS { a.button href=(visit.here(&[("format", extension)])) { (label) } } }
    };
    frame.actions(actions).show(visit, &content)
}

fn filter_form(visit: &Visit, values: &[String; 5]) -> Markup {
    html! {
        form.filters action=(address("report", &[])) {
            @for ((field, label, placeholder), value) in FILTERS.iter().zip(values) {
                @let has_one = visit.caller.token.as_ref().is_some_and(|token| token.contracts.len() == 1);
                @if *field != "contract" || !has_one { label { (label) input name=(field) value=(value) placeholder=(placeholder); } }
            }
            button { "Show" }
        }
    }
}

/// The report's sheet, with no more rows and buyers than a page can hold.
fn shortened(whole: &v1::Report, buyer_count_max: usize) -> Sheet {
    let mut short = whole.clone();
    short.buyers.truncate(buyer_count_max);
    short.notes.truncate(NOTES_MAX);
    let mut sheet = report::sheet(&short);
    for block in &mut sheet.blocks {
        let Block::Table(table) = block else { continue };
        let rest = table.rows.len().saturating_sub(ROWS_MAX);
        table.rows.truncate(ROWS_MAX);
        table
            .rows
            .extend((rest > 0).then(|| Row::from_iter([format!("And {} more, in the files", count(rest))])));
    }
    // The owners' report has many sections, of which the first two give the picture.
    let mut headings =
        sheet.blocks.iter().enumerate().filter(|(_, block)| matches!(block, Block::Heading(_)));
    if let Some((third, _)) = headings.nth(2).filter(|_| !whole.stages.is_empty()) {
        sheet.appendix = third..sheet.blocks.len();
    }
    sheet
}

fn download(report: &v1::Report, extension: &str, media_type: &str) -> Shown {
    let content = match extension {
        "xlsx" => report::xlsx(report),
        "html" => Ok(report::html(report).into()),
        "json" => gpuledger_api::json::to_json(report).map(|json| format!("{json:#}\n").into()),
        _ => Ok(report::text(report).into()),
    };
    let content: Vec<u8> = content.map_err(|error| Status::internal(error.to_string()))?;
    attachment(&format!("utilization-{}.{extension}", report.first_period), media_type, content)
}
