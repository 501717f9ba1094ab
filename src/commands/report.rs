//! `gpuledger report`

use std::path::PathBuf;

use anyhow::Result;
use gpuledger_api::fields::text_of;
use gpuledger_api::v1;
use gpuledger_core::{Currency, Zone};
use gpuledger_render::report;

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::{AsOfFlag, Months, rate};
use crate::output::{self, flag};

/// Print the utilization report for owners, lenders and buyers
///
/// See docs/reference/report.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger report --data ledger --period 2026-06")]
pub(crate) struct Args {
    /// A month such as 2026-06, or a range such as 2026-04..2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Months>)]
    period: Months,
    /// Only GPUs of this model
    #[arg(long, value_name = "MODEL")]
    model: Option<String>,
    /// Only GPUs at this site of the inventory
    #[arg(long, value_name = "SITE")]
    site: Option<String>,
    /// Only this contract
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// Only the buyer's view; with `--contract`, it is fit to send to that customer
    #[arg(long)]
    buyer: bool,
    /// Convert the owners' figures to this currency, at the ledger's exchange rates
    #[arg(long, value_name = "CODE", value_parser = flag::<Currency>, conflicts_with = "buyer")]
    currency: Option<Currency>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file, and print nothing
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The time zone of the months [default: the contract's zone, or UTC]
    #[arg(long, value_name = "ZONE", value_parser = flag::<Zone>)]
    time_zone: Option<Zone>,
    /// The stress grid's billable utilizations [default: 45,60,75,90]
    #[arg(long, value_name = "PERCENTS", value_delimiter = ',', value_parser = percent)]
    stress_utilization: Vec<String>,
    /// The stress grid's rates, in percent of the realized rate [default: 100,80,60]
    #[arg(long, value_name = "PERCENTS", value_delimiter = ',', value_parser = percent)]
    stress_rate: Vec<String>,
    /// The stress grid's power prices, in percent of the tariff [default: 100,150]
    #[arg(long, value_name = "PERCENTS", value_delimiter = ',', value_parser = percent)]
    stress_power_price: Vec<String>,
    #[command(flatten)]
    as_of: AsOfFlag,
    #[command(flatten)]
    place: Place,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Html,
    Xlsx,
}

fn percent(text: &str) -> Result<String, &'static str> {
    let number = rate(text.trim().trim_end_matches('%'));
    number.map(|number| number.to_string()).map_err(|_| "write percentages, such as 45,90")
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::GetReportRequest {
            first_period: self.period.first.to_string(),
            last_period: self.period.last.to_string(),
            time_zone: text_of(self.time_zone.as_ref()),
            model: self.model.unwrap_or_default(),
            site: self.site.unwrap_or_default(),
            contract: self.contract.unwrap_or_default(),
            as_of: self.as_of.read(&self.time_zone.unwrap_or_default())?,
            stress_utilizations: self.stress_utilization,
            stress_rates: self.stress_rate,
            stress_power_prices: self.stress_power_price,
            buyers_only: self.buyer,
            currency_code: text_of(self.currency.as_ref()),
        };
        let ask = async |mut client: Client| {
            Ok(client.get_report(request).await?.into_inner().report.unwrap_or_default())
        };
        let answer = self.place.with(IfAbsent::Refuse, ask).await?;
        let content = match self.format {
            Format::Text => report::text(&answer).into_bytes(),
            Format::Json => format!("{:#}\n", output::json(&answer)?).into_bytes(),
            Format::Html => report::html(&answer).into_bytes(),
            Format::Xlsx => report::xlsx(&answer).map_err(anyhow::Error::from_boxed)?,
        };
        output::deliver(&content, self.format != Format::Xlsx, self.out.as_deref())
    }
}
