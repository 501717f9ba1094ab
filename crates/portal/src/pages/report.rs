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

const FILTERS: [(&str, &str); 5] = [
    ("period", "From month"),
    ("last", "To month"),
    ("model", "Model"),
    ("site", "Site"),
    ("contract", "Contract"),
];
const FORMATS: [(&str, &str); 4] = [
    ("xlsx", XLSX_MEDIA_TYPE),
    ("html", "text/html; charset=utf-8"),
    ("json", "application/json"),
    ("txt", "text/plain; charset=utf-8"),
];

pub(crate) async fn page(visit: &mut Visit) -> Shown {
    let mut asked = FILTERS.map(|(field, _)| visit.asked(field).trim().to_owned());
    asked[0] = visit.period()?.to_string();
    let [first_period, last_period, model, site, contract] = asked.clone();
    let request =
        v1::GetReportRequest { first_period, last_period, model, site, contract, ..Default::default() };
    let report = visit.api.get_report(request).await?.into_inner().report.unwrap_or_default();
    if let Some((extension, media_type)) = FORMATS.into_iter().find(|it| it.0 == visit.asked("format")) {
        let content = match extension {
            "xlsx" => report::xlsx(&report),
            "html" => Ok(report::html(&report).into()),
            "json" => gpuledger_api::json::to_json(&report).map(|it| format!("{it:#}\n").into()),
            _ => Ok(report::text(&report).into()),
        };
        let disposition = format!("attachment; filename=\"utilization-{}.{extension}\"", report.first_period);
        let content = content.map_err(|error| Status::internal(error.to_string()))?;
        return Ok(
            ([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &disposition)], content).into_response()
        );
    }
    let (sheet, query) = (
        report::sheet(&report),
        Vec::from_iter(FILTERS.iter().zip(&asked).map(|((field, _), value)| (*field, value.as_str()))),
    );
    let content = html! {
        (title(&sheet))
        form.filters method="get" action=(address("report", &[])) {
            @for ((field, label), value) in FILTERS.iter().zip(&asked) {
                label { (label) input name=(field) value=(value) placeholder=(if *field == "last" { "the same" } else { "all" }); }
            }
            button { "Show" }
        }
        p.actions { @for (extension, _) in FORMATS {
            a.button href=(address("report", &[&query[..], &[("format", extension)]].concat())) { "Download " (extension) }
        } }
        (blocks(&sheet.blocks))
    };
    Ok(frame::page(visit, ("report", &sheet.title), &[], &content))
}
