//! `gpuledger postings`

use std::path::PathBuf;

use anyhow::Result;
use gpuledger_api::v1;

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::flags::Months;
use crate::output::{self, flag};

/// Print closed statements as balanced double entries, for an accounting system
///
/// See docs/reference/postings.md for the accounts.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger postings --period 2026-06 --data ledger
  gpuledger postings --after 41 --format hledger --account receivable=1200 --data ledger")]
pub(crate) struct Args {
    /// A month such as 2026-06, or a range such as 2026-04..2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Months>, required_unless_present = "after")]
    period: Option<Months>,
    /// Only statements with a higher number, so that each is posted once however late it closes
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i64).range(0..))]
    after: Option<i64>,
    /// Only this contract
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// The name of one account, in which {contract} stands for the contract's id; may be repeated
    #[arg(long, value_name = "PURPOSE=NAME", value_parser = account)]
    account: Vec<(String, String)>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file, and print nothing
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// One row for each posting
    #[default]
    Csv,
    /// A journal that hledger reads
    Hledger,
    Json,
}

fn account(text: &str) -> Result<(String, String), &'static str> {
    let (purpose, name) = text.split_once('=').ok_or("write it as receivable=assets:debtors")?;
    Ok((purpose.to_owned(), name.to_owned()))
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let request = v1::ListPostingsRequest {
            first_period: self.period.map(|months| months.first.to_string()).unwrap_or_default(),
            last_period: self.period.map(|months| months.last.to_string()).unwrap_or_default(),
            contract: self.contract.unwrap_or_default(),
            after_number: self.after.unwrap_or_default(),
            accounts: self.account.into_iter().collect(),
            ..Default::default()
        };
        let list = async |mut client: Client| Ok(all_pages!(client.list_postings(request).entries));
        let answer = self.place.with(IfAbsent::Refuse, list).await?;
        if answer.entries.is_empty() {
            output::note("there is no such closed statement, and a draft is never posted");
        }

        let content = match self.format {
            Format::Csv => {
                gpuledger_render::postings_csv(&answer.entries).map_err(anyhow::Error::from_boxed)?
            }
            Format::Hledger => gpuledger_render::postings_journal(&answer.entries).into_bytes(),
            Format::Json => format!("{:#}\n", output::json(&answer)?).into_bytes(),
        };
        output::deliver(&content, true, self.out.as_deref())
    }
}
