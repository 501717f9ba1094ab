//! `gpuledger statement`

use anyhow::Result;
use gpuledger_api::v1;
use serde_json::{Value, json};

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::files::ZoneFlag;
use crate::flags::{AsOfFlag, Months};
use crate::output::{self, Format, Output, flag};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    selection: Selection,
    /// The closed statement with this number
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
                Report { statements, fleet: None }.print(self.selection.output)
            }
        };
        self.place.with(IfAbsent::Refuse, print).await
    }
}

/// Which statements to print, and how.
#[derive(Default, clap::Args)]
pub(crate) struct Selection {
    /// A month such as 2026-06, or a range such as 2026-04..2026-06 [default: the months that the data covers]
    #[arg(long, value_name = "MONTH", value_parser = flag::<Months>)]
    period: Option<Months>,
    /// Only this contract, and not the fleet
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    #[command(flatten)]
    pub(crate) output: Output,
    #[command(flatten)]
    pub(crate) zone: ZoneFlag,
}

#[derive(Default)]
struct Report {
    statements: Vec<v1::Statement>,
    /// Over all the months together.
    fleet: Option<v1::Fleet>,
}

impl Report {
    fn print(self, output: Output) -> Result<()> {
        if output.format == Format::Json {
            let statements: Vec<Value> = self.statements.iter().map(output::json).collect::<Result<_>>()?;
            let fleet = self.fleet.as_ref().map(output::json).transpose()?;
            return output::print_json(&json!({ "statements": statements, "fleet": fleet }));
        }
        let pages = self.statements.iter().map(gpuledger_render::statement);
        output::print(
            &pages.chain(self.fleet.iter().map(gpuledger_render::fleet)).collect::<Vec<_>>().join("\n\n"),
        )
    }
}

impl Selection {
    pub(crate) async fn print(&self, client: &mut Client, as_of: Option<v1::AsOf>) -> Result<()> {
        self.fetch(client, as_of).await?.print(self.output)
    }

    /// Every call after the first is made at the first one's moment, so that the parts agree.
    async fn fetch(&self, client: &mut Client, as_of: Option<v1::AsOf>) -> Result<Report> {
        let (contract, time_zone) =
            (self.contract.clone().unwrap_or_default(), self.zone.time_zone.to_string());
        let (first_period, last_period, as_of) = match self.period {
            Some(Months(first, last)) => (first.to_string(), last.to_string(), as_of),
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
        let (first, last) = (first_period.clone(), last_period.clone());
        let request = v1::ListStatementsRequest {
            first_period: first,
            last_period: last,
            contract,
            as_of,
            ..Default::default()
        };
        let v1::ListStatementsResponse { statements, as_of, .. } =
            all_pages!(client.list_statements(request).statements);
        let mut report = Report { statements, fleet: None };
        match &self.contract {
            Some(id) if report.statements.is_empty() => {
                output::note(&format!(
                    "{id} has no statement for that period: it is outside what the contract bills, or was billed as a correction"
                ));
            }
            Some(_) => {}
            None => {
                let request = v1::GetFleetRequest { first_period, last_period, time_zone, as_of };
                report.fleet = match client.get_fleet(request).await {
                    // A customer gets its statements alone.
                    Err(status) if status.code() == tonic::Code::PermissionDenied => None,
                    answer => answer?.into_inner().fleet,
                };
            }
        }
        Ok(report)
    }
}
