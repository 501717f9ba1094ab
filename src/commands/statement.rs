//! `gpuledger statement`

use std::str::FromStr;

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::{Invalid, Period};
use serde_json::{Value, json};

use crate::connection::{Client, IfAbsent, Place};
use crate::files::ZoneFlag;
use crate::output::{self, Format, Output, flag};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        self.place
            .with(IfAbsent::Refuse, async |mut client| self.selection.print(&mut client, None).await)
            .await
    }
}

#[derive(Clone, Copy)]
struct Months(Period, Period);

impl FromStr for Months {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        Ok(Self(first.parse()?, last.parse()?))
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
    as_of: v1::AsOf,
}

impl Selection {
    pub(crate) async fn print(&self, client: &mut Client, as_of: Option<v1::AsOf>) -> Result<()> {
        let Report { statements, fleet, as_of } = self.fetch(client, as_of).await?;
        if self.output.format == Format::Json {
            let statements: Vec<Value> = statements.iter().map(output::json).collect::<Result<_>>()?;
            let (fleet, as_of) = (fleet.as_ref().map(output::json).transpose()?, output::json(&as_of)?);
            return output::print_json(&json!({ "statements": statements, "fleet": fleet, "as_of": as_of }));
        }
        let pages = statements
            .iter()
            .map(gpuledger_render::statement)
            .chain(fleet.iter().map(gpuledger_render::fleet));
        output::print(&pages.collect::<Vec<_>>().join("\n\n"))
    }

    /// Every call after the first is made at the first one's moment, so that the parts agree.
    async fn fetch(&self, client: &mut Client, as_of: Option<v1::AsOf>) -> Result<Report> {
        let (contract, time_zone) =
            (self.contract.clone().unwrap_or_default(), self.zone.time_zone.to_string());
        let (first_period, last_period, mut as_of) = match self.period {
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
            return Ok(Report { as_of: as_of.unwrap_or_default(), ..Report::default() });
        }
        let mut report = Report::default();
        let mut request = v1::ListStatementsRequest {
            first_period: first_period.clone(),
            last_period: last_period.clone(),
            contract,
            as_of,
            page_size: 100,
            page_token: String::new(),
        };
        loop {
            let page = client.list_statements(request.clone()).await?.into_inner();
            report.statements.extend(page.statements);
            (as_of, request.page_token) = (page.as_of, page.next_page_token);
            if request.page_token.is_empty() {
                break;
            }
        }
        report.as_of = as_of.unwrap_or_default();
        match &self.contract {
            Some(id) if report.statements.is_empty() => {
                output::note(&format!("{id} has no statement for that period, which is outside its term"));
            }
            Some(_) => {}
            None => {
                let request = v1::GetFleetRequest { first_period, last_period, time_zone, as_of };
                report.fleet = client.get_fleet(request).await?.into_inner().fleet;
            }
        }
        Ok(report)
    }
}
