//! Which statements a command prints, and how.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_api::v1::{self, ExportFormat};
use serde_json::{Value, json};

use crate::connection::{Client, all_pages};
use crate::drafts::write_folder;
use crate::files::ZoneFlag;
use crate::flags::{Audience, ByFlag, Months};
use crate::letterhead::LetterheadFlags;
use crate::output::{self, flag};

/// Which statements to print, and how.
#[derive(Default, clap::Args)]
pub(crate) struct Selection {
    /// A month such as 2026-06, or a range such as 2026-04..2026-06 [default: the months that the data
    /// covers]
    ///
    /// The default runs from the first to the last month that has any use, a sample or a concession,
    /// and on to the last month in which an incident began. An allocation with no end counts only for the
    /// month in which it starts, so name later months yourself. Closed periods count too, and so does the
    /// next period to close, once it has begun. With none of these, the months are those of the contracts'
    /// terms so far.
    #[arg(long, value_name = "MONTH", value_parser = flag::<Months>)]
    period: Option<Months>,
    /// Only this contract, and not the fleet
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    #[command(flatten)]
    by: ByFlag,
    /// Print only the part that has this value, as a document of its own; it needs `--by`
    #[arg(long, value_name = "VALUE", requires = "by")]
    part: Option<String>,
    /// List each statement's incidents in JSON too; the formats for reading always do
    #[arg(long)]
    with_incidents: bool,
    #[command(flatten)]
    pub(crate) form: Form,
    #[command(flatten)]
    pub(crate) zone: ZoneFlag,
}

/// How statements are printed.
#[derive(Default, clap::Args)]
pub(crate) struct Form {
    /// The output format; only text and json include the fleet
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
    /// Write to this file, and print nothing
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write each statement to a file of its own in this folder, named by its contract and period
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    out_dir: Option<PathBuf>,
    /// Who the statements are for; a customer's copy leaves out the provider's costs, the fleet and internal names
    #[arg(long, value_enum, default_value_t)]
    audience: Audience,
    #[command(flatten)]
    letterhead: LetterheadFlags,
}

/// What was fetched to be printed, and the moment at which it was read.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) statements: Vec<v1::Statement>,
    /// The fleet's figures over all the months together.
    pub(crate) fleet: Option<v1::Fleet>,
    pub(crate) as_of: Option<v1::AsOf>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Html,
    Pdf,
    /// The statements' lines
    Csv,
    Xlsx,
    /// FOCUS 1.2, as CSV
    Focus,
}

impl Report {
    fn json(&self) -> Result<String> {
        let statements: Vec<Value> = self.statements.iter().map(output::json).collect::<Result<_>>()?;
        let fleet = self.fleet.as_ref().map(output::json).transpose()?;
        Ok(format!("{:#}\n", json!({ "statements": statements, "fleet": fleet })))
    }

    fn text(&self) -> String {
        let pages = self.statements.iter().map(gpuledger_render::statement);
        pages.chain(self.fleet.iter().map(gpuledger_render::fleet)).collect::<Vec<_>>().join("\n\n")
    }
}

/// Asks for `statement` again, as it was listed.
fn request_for(statement: v1::Statement) -> v1::GetStatementRequest {
    let request = v1::GetStatementRequest {
        forecast: statement.state() == v1::StatementState::Forecast,
        by: statement.breakdown_by.unwrap_or_default(),
        part: statement.part.unwrap_or_default(),
        ..Default::default()
    };
    match statement.number {
        Some(number) => v1::GetStatementRequest { number, ..request },
        None => v1::GetStatementRequest { contract: statement.contract, period: statement.period, ..request },
    }
}

/// `text` as a part of a file's name, which can lead to no other folder. No two texts give the same.
fn escaped(text: &str) -> String {
    gpuledger_core::percent_encoded(text, "-_")
}

impl Form {
    pub(crate) async fn deliver(&self, client: &mut Client, mut report: Report) -> Result<()> {
        if self.audience == Audience::Customer {
            for statement in &mut report.statements {
                statement.hide_costs();
            }
        }
        if let Some(folder) = &self.out_dir {
            return self.write_each(client, report, folder).await;
        }
        let content = self.content(client, report).await?;
        output::deliver(&content, !matches!(self.format, Format::Pdf | Format::Xlsx), self.out.as_deref())
    }

    /// The files appear together or not at all, so that nobody sends out half of a month.
    async fn write_each(&self, client: &mut Client, report: Report, folder: &Path) -> Result<()> {
        let Report { statements, as_of, .. } = report;
        ensure!(!statements.is_empty(), "there is no statement; check --period and --contract");
        let names = Vec::from_iter(statements.iter().map(|statement| self.file_name(statement)));
        let fill = async |draft: &Path| {
            for (statement, name) in statements.into_iter().zip(&names) {
                let alone = Report { statements: vec![statement], fleet: None, as_of };
                let content = self.content(client, alone).await?;
                // Two ids that differ only in case would share a file on some systems.
                let written =
                    File::create_new(draft.join(name)).and_then(|mut file| file.write_all(&content));
                written.with_context(|| format!("{name} cannot be written"))?;
            }
            Ok(())
        };
        write_folder(folder, &Vec::from_iter(names.iter().map(String::as_str)), fill).await?;
        output::print(&format!("Wrote {} files to {}.\n", names.len(), folder.display()))
    }

    fn file_name(&self, statement: &v1::Statement) -> String {
        let mut name = format!("{}_{}", escaped(&statement.contract), statement.period);
        if statement.corrections_only {
            name += &format!("_corrections-{}", statement.number());
        }
        if let Some(part) = &statement.part {
            name += &format!("_{}", escaped(part));
        }
        // A draft must not pass for a bill, nor take the place of one.
        let state = match statement.state() {
            v1::StatementState::Closed => "",
            v1::StatementState::Forecast => "_forecast",
            _ => "_draft",
        };
        let extension = match self.format {
            Format::Text => "txt",
            Format::Json => "json",
            Format::Html => "html",
            Format::Pdf => "pdf",
            Format::Csv => "csv",
            Format::Xlsx => "xlsx",
            Format::Focus => "focus.csv",
        };
        format!("{name}{state}.{extension}")
    }

    async fn content(&self, client: &mut Client, report: Report) -> Result<Vec<u8>> {
        Ok(match self.format {
            Format::Text => report.text().into_bytes(),
            Format::Json => report.json()?.into_bytes(),
            Format::Html => self.export(client, report, ExportFormat::Html).await?,
            Format::Pdf => self.export(client, report, ExportFormat::Pdf).await?,
            Format::Csv => self.export(client, report, ExportFormat::Csv).await?,
            Format::Xlsx => self.export(client, report, ExportFormat::Xlsx).await?,
            Format::Focus => self.export(client, report, ExportFormat::Focus).await?,
        })
    }

    /// The file is made here and not by the server, so that it can hold several statements and use local
    /// fonts.
    async fn export(&self, client: &mut Client, report: Report, format: ExportFormat) -> Result<Vec<u8>> {
        let is_for_reading = matches!(format, ExportFormat::Html | ExportFormat::Pdf);
        ensure!(
            !(is_for_reading && report.statements.is_empty()),
            "there is no statement; check --period and --contract"
        );
        let letterhead = self.letterhead.read()?;
        let mut documents = Vec::new();
        for listed in report.statements {
            let statement = v1::GetStatementRequest {
                as_of: report.as_of,
                with_incidents: is_for_reading || format == ExportFormat::Xlsx,
                ..request_for(listed)
            };
            let request = v1::GetStatementDocumentRequest {
                statement: Some(statement),
                audience: self.audience.into(),
                ..Default::default()
            };
            let mut document =
                client.get_statement_document(request).await?.into_inner().document.unwrap_or_default();
            document.provider = letterhead.provider_or(&document.provider);
            documents.push(document);
        }

        if (is_for_reading || format == ExportFormat::Focus)
            && documents.iter().any(|document| document.provider.is_empty())
        {
            output::note("the provider has no name; give --provider, or import a [provider]");
        }
        let file = gpuledger_render::export(&documents, format, &letterhead.fonts)
            .map_err(anyhow::Error::from_boxed)?;
        for warning in &file.warnings {
            output::note(warning);
        }
        Ok(file.content)
    }
}

impl Selection {
    pub(crate) async fn print(&self, client: &mut Client, as_of: Option<v1::AsOf>) -> Result<()> {
        let report = self.fetch(client, as_of).await?;
        self.by.check(&report.statements)?;
        self.form.deliver(client, report).await
    }

    pub(crate) async fn print_numbered(
        &self,
        client: &mut Client,
        number: i64,
        as_of: Option<v1::AsOf>,
    ) -> Result<()> {
        let request = v1::GetStatementRequest {
            number,
            as_of,
            by: self.by.key(),
            part: self.part.clone().unwrap_or_default(),
            with_incidents: self.with_incidents || self.form.format == Format::Text,
            ..Default::default()
        };
        let statements = Vec::from_iter(client.get_statement(request).await?.into_inner().statement);
        self.by.check(&statements)?;
        self.form.deliver(client, Report { statements, fleet: None, as_of }).await
    }

    pub(crate) async fn fleet(&self, client: &mut Client) -> Result<Option<v1::Fleet>> {
        Ok(self.fetch(client, None).await?.fleet)
    }

    /// Every call after the first is made at the first one's moment, so that the parts agree.
    async fn fetch(&self, client: &mut Client, as_of: Option<v1::AsOf>) -> Result<Report> {
        let contract = self.contract.clone().unwrap_or_default();
        let time_zone = self.zone.time_zone.to_string();
        let (first_period, last_period, as_of) = match self.period {
            Some(Months { first, last }) => (first.to_string(), last.to_string(), as_of),
            None => {
                let request = v1::GetCoverageRequest {
                    contract: contract.clone(),
                    time_zone: time_zone.clone(),
                    as_of,
                };
                let covered = client.get_coverage(request).await?.into_inner();
                (covered.first_period, covered.last_period, covered.as_of)
            }
        };
        if first_period.is_empty() {
            output::note("the data covers no month; add contracts, allocations or samples, or give --period");
            return Ok(Report::default());
        }

        let request = v1::ListStatementsRequest {
            first_period: first_period.clone(),
            last_period: last_period.clone(),
            contract,
            as_of,
            by: self.by.key(),
            part: self.part.clone().unwrap_or_default(),
            with_incidents: self.with_incidents || self.form.format == Format::Text,
            ..Default::default()
        };
        let v1::ListStatementsResponse { statements, as_of, .. } =
            all_pages!(client.list_statements(request).statements);
        let mut report = Report { statements, fleet: None, as_of };
        if let Some(part) = &self.part {
            ensure!(
                !report.statements.is_empty(),
                "no statement has the part {part:?}; leave out --part to list the parts"
            );
            return Ok(report);
        }
        match &self.contract {
            Some(id) if report.statements.is_empty() => {
                output::note(&format!(
                    "{id} has no statement for that period: it is outside what the contract bills, or was billed as a correction"
                ));
            }
            None if self.form.audience == Audience::Provider
                && self.form.out_dir.is_none()
                && matches!(self.form.format, Format::Text | Format::Json) =>
            {
                let request = v1::GetFleetRequest { first_period, last_period, time_zone, as_of };
                report.fleet = match client.get_fleet(request).await {
                    // A customer gets its statements alone.
                    Err(status) if status.code() == tonic::Code::PermissionDenied => None,
                    answer => answer?.into_inner().fleet,
                };
            }
            _ => {}
        }
        Ok(report)
    }
}
