//! Statements as files.

mod focus;
mod outcome;
mod parquet;
mod pdf;
mod postings;
mod review;
mod rows;
mod tables;
mod xlsx;

use gpuledger_api::v1::{self, ExportFormat};

use crate::sheet::{self, Sheet};

pub(crate) use outcome::Outcome;
pub use parquet::ParquetTable;
pub use pdf::Fonts;
pub use postings::{postings_csv, postings_journal};
pub use review::{changes_workbook, sample_workbook};
pub(crate) use tables::{Cell, Grid, number, text};
pub(crate) use xlsx::{LineChart, workbook_file};

pub const XLSX_MEDIA_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

/// One file that holds all of `documents`.
pub fn export(
    documents: &[v1::StatementDocument],
    format: ExportFormat,
    fonts: &Fonts,
) -> Outcome<v1::ExportStatementResponse> {
    let statements = || documents.iter().flat_map(|document| &document.statement);
    let sheets =
        || -> Vec<Sheet> { documents.iter().map(|document| sheet::statement(document, &|_| None)).collect() };
    let mut warnings = Vec::new();
    let (content, extension, media_type) = match format {
        ExportFormat::Text | ExportFormat::Unspecified => {
            let pages: Vec<String> = statements().map(crate::statement).collect();
            (pages.join("\n\n").into_bytes(), "txt", "text/plain; charset=utf-8")
        }
        ExportFormat::Json => {
            let mut json = String::new();
            for statement in statements() {
                json += &format!("{:#}\n", gpuledger_api::json::to_json(statement)?);
            }
            (json.into_bytes(), "json", "application/json")
        }
        ExportFormat::Html => (sheet::html::file(&sheets()).into_bytes(), "html", "text/html; charset=utf-8"),
        ExportFormat::Pdf => (pdf::file(&sheets(), fonts, &mut warnings)?, "pdf", "application/pdf"),
        ExportFormat::Csv => (tables::lines(documents).to_csv()?, "csv", "text/csv; charset=utf-8"),
        ExportFormat::Xlsx => {
            (xlsx::workbook_file(tables::workbook(documents), &[])?, "xlsx", XLSX_MEDIA_TYPE)
        }
        ExportFormat::Focus => (focus::table(documents)?.to_csv()?, "focus.csv", "text/csv; charset=utf-8"),
    };
    let file_name = file_name(&statements().collect::<Vec<_>>(), extension);
    Ok(v1::ExportStatementResponse { content, media_type: media_type.to_owned(), file_name, warnings })
}

/// The name has only characters that are safe in a path and in an HTTP header.
fn file_name(statements: &[&v1::Statement], extension: &str) -> String {
    let stem = match statements {
        [only] => {
            let corrections = only.corrections_only.then(|| format!("corrections-{}", only.number()));
            let mark = crate::text::heading::mark(only).map(str::to_lowercase);
            let words = [only.contract.clone(), only.period.clone()].into_iter();
            Vec::from_iter(words.chain(corrections).chain(only.part.clone()).chain(mark)).join("-")
        }
        _ => "all".to_owned(),
    };
    let stem = stem.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
    format!("statement-{stem}.{extension}")
}
