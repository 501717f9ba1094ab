//! The utilization report, with its filters and its files.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use gpuledger_api::v1;
use gpuledger_render::sheet::html::{blocks, title};
use gpuledger_render::{XLSX_MEDIA_TYPE, report};
use maud::html;
use tonic::Status;

use crate::frame;
use crate::visit::{Shown, Visit, address};

/// Each filter's field in the query, and its label.
const FILTERS: [(&str, &str); 5] = [
    ("period", "From month"),
    ("last", "To month"),
    ("model", "Model"),
    ("site", "Site"),
    ("contract", "Contract"),
];
/// Each download's extension, and its media type.
const FORMATS: [(&str, &str); 4] = [
    ("xlsx", XLSX_MEDIA_TYPE),
    ("html", "text/html; charset=utf-8"),
    ("json", "application/json"),
    ("txt", "text/plain; charset=utf-8"),
];

pub(super) async fn page(visit: &mut Visit) -> Shown {
    let mut asked = FILTERS.map(|(field, _)| visit.asked(field).trim().to_owned());
    // The first month is the present one unless it is given.
    asked[0] = visit.period()?.to_string();
    let [first_period, last_period, model, site, contract] = asked.clone();
    let request =
        v1::GetReportRequest { first_period, last_period, model, site, contract, ..Default::default() };
    let report = visit.api.get_report(request).await?.into_inner().report.unwrap_or_default();

    let format = visit.asked("format");
    if let Some((extension, media_type)) = FORMATS.into_iter().find(|(extension, _)| *extension == format) {
        return download(&report, extension, media_type);
    }

    let sheet = report::sheet(&report);
    let query: Vec<(&str, &str)> =
        FILTERS.iter().zip(&asked).map(|((field, _), value)| (*field, value.as_str())).collect();
    let download_link = |extension| address("report", &[&query[..], &[("format", extension)]].concat());
    let content = html! {
        (title(&sheet))
        form.filters method="get" action=(address("report", &[])) {
            @for ((field, label), value) in FILTERS.iter().zip(&asked) {
                @let placeholder = if *field == "last" { "the same" } else { "all" };
                label { (label) input name=(field) value=(value) placeholder=(placeholder); }
            }
            button { "Show" }
        }
        p.actions {
            @for (extension, _) in FORMATS {
                a.button href=(download_link(extension)) { "Download " (extension) }
            }
        }
        (blocks(&sheet.blocks))
    };
    Ok(frame::page(visit, "report", &sheet.title, &[], &content))
}

fn download(report: &v1::Report, extension: &str, media_type: &str) -> Shown {
    let content = match extension {
        "xlsx" => report::xlsx(report),
        "html" => Ok(report::html(report).into()),
        "json" => gpuledger_api::json::to_json(report).map(|json| format!("{json:#}\n").into()),
        _ => Ok(report::text(report).into()),
    };
    let content = content.map_err(|error| Status::internal(error.to_string()))?;
    let disposition = format!("attachment; filename=\"utilization-{}.{extension}\"", report.first_period);
    Ok(([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &disposition)], content).into_response())
}
