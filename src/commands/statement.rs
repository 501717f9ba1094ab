//! `gpuledger statement`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use gpuledger_api::v1::{self, ExportFormat};
use serde_json::{Value, json};

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::files::ZoneFlag;
use crate::flags::{AsOfFlag, Months};
use crate::letterhead::LetterheadFlags;
use crate::output::{self, flag};

/// Print or export statements from a ledger
///
/// Prints a statement for each contract and period, and then the fleet's figures over all of those months
/// together. A closed period gives its frozen statement, and any other a draft. Everything is read at one
/// position of the ledger.
///
/// See docs/reference/statements.md for formats, audiences and fonts.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger statement --data ledger --period 2026-04..2026-06")]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    selection: Selection,
    /// Print the closed statement with this number, in place of `--period` and `--contract`
    #[arg(long, conflicts_with_all = ["period", "contract"], value_parser = clap::value_parser!(i64).range(1..))]
    number: Option<i64>,
    #[command(flatten)]
    as_of: AsOfFlag,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let as_of = self.as_of.read(&self.selection.zone.time_zone)?;
        let print = async |mut client: Client| match self.number {
            None => self.selection.print(&mut client, as_of).await,
            Some(number) => {
                let request = v1::GetStatementRequest { number, as_of, ..Default::default() };
                let statements =
                    client.get_statement(request).await?.into_inner().statement.into_iter().collect();
                self.selection.deliver(&mut client, Report { statements, fleet: None, as_of }).await
            }
        };
        self.place.with(IfAbsent::Refuse, print).await
    }
}

/// Which statements to print, and how.
#[derive(Default, clap::Args)]
pub(super) struct Selection {
    /// A month such as 2026-06, or a range such as 2026-04..2026-06 [default: the months that the data
    /// covers]
    ///
    /// The default runs from the first to the last month that has an allocation, a sample or a concession,
    /// and on to the last month in which an incident began. An allocation with no end counts only for the
    /// month in which it starts, so name later months yourself. Closed periods count too, and so does the
    /// next period to close, once it has begun. With none of these, the months are those of the contracts'
    /// terms so far.
    #[arg(long, value_name = "MONTH", value_parser = flag::<Months>)]
    period: Option<Months>,
    /// Only this contract, and not the fleet
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// The output format; only text and json include the fleet
    #[arg(long, value_enum, default_value_t)]
    pub(super) format: Format,
    /// Write to this file, and print nothing
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Who the statements are for; a customer's copy leaves out the provider's costs and the fleet
    #[arg(long, value_enum, default_value_t)]
    audience: Audience,
    #[command(flatten)]
    letterhead: LetterheadFlags,
    #[command(flatten)]
    pub(super) zone: ZoneFlag,
}

/// What was fetched to be printed, and the moment at which it was read.
#[derive(Default)]
struct Report {
    statements: Vec<v1::Statement>,
    /// The fleet's figures over all the months together.
    fleet: Option<v1::Fleet>,
    as_of: Option<v1::AsOf>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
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

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Audience {
    #[default]
    Provider,
    Customer,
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

impl Selection {
    pub(super) async fn print(&self, client: &mut Client, as_of: Option<v1::AsOf>) -> Result<()> {
        let report = self.fetch(client, as_of).await?;
        self.deliver(client, report).await
    }

    pub(super) async fn fleet(&self, client: &mut Client) -> Result<Option<v1::Fleet>> {
        Ok(self.fetch(client, None).await?.fleet)
    }

    async fn deliver(&self, client: &mut Client, mut report: Report) -> Result<()> {
        if self.audience == Audience::Customer {
            for statement in &mut report.statements {
                statement.hide_costs();
            }
        }
        let content = match self.format {
            Format::Text => report.text().into_bytes(),
            Format::Json => report.json()?.into_bytes(),
            Format::Html => self.export(client, report, ExportFormat::Html).await?,
            Format::Pdf => self.export(client, report, ExportFormat::Pdf).await?,
            Format::Csv => self.export(client, report, ExportFormat::Csv).await?,
            Format::Xlsx => self.export(client, report, ExportFormat::Xlsx).await?,
            Format::Focus => self.export(client, report, ExportFormat::Focus).await?,
        };
        output::deliver(&content, !matches!(self.format, Format::Pdf | Format::Xlsx), self.out.as_deref())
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
        let audience =
            if self.audience == Audience::Customer { v1::Audience::Customer } else { v1::Audience::Provider };
        for v1::Statement { contract, period, .. } in report.statements {
            let statement =
                Some(v1::GetStatementRequest { contract, period, as_of: report.as_of, number: 0 });
            let request = v1::GetStatementDocumentRequest { statement, audience: audience.into() };
            let mut document =
                client.get_statement_document(request).await?.into_inner().document.unwrap_or_default();
            if !letterhead.provider.is_empty() {
                document.provider.clone_from(&letterhead.provider);
            }
            documents.push(document);
        }

        if (is_for_reading || format == ExportFormat::Focus)
            && documents.iter().any(|document| document.provider.is_empty())
        {
            output::note("the provider has no name; give --provider");
        }
        let file = gpuledger_render::export(&documents, format, &letterhead.fonts)
            .map_err(anyhow::Error::from_boxed)?;
        for warning in &file.warnings {
            output::note(warning);
        }
        Ok(file.content)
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
            ..Default::default()
        };
        let v1::ListStatementsResponse { statements, as_of, .. } =
            all_pages!(client.list_statements(request).statements);
        let mut report = Report { statements, fleet: None, as_of };
        match &self.contract {
            Some(id) if report.statements.is_empty() => {
                output::note(&format!(
                    "{id} has no statement for that period: it is outside what the contract bills, or was billed as a correction"
                ));
            }
            None if self.audience == Audience::Provider
                && matches!(self.format, Format::Text | Format::Json) =>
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
