//! `gpuledger export`

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_api::v1::list_usage_request::Scope;
use gpuledger_render::ParquetTable;
use serde_json::{Map, Value};

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::drafts;
use crate::files::ZoneFlag;
use crate::flags::{AsOfFlag, ByFlag, Months};
use crate::output::{Output, flag};

/// Write samples, hourly usage and statement lines as Parquet
///
/// Prints the number of rows in each file. `--time-zone` sets the months of the samples; usage and lines
/// follow each contract's periods. See docs/reference/operations.md#export.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger export --period 2026-06 --out june --data ledger")]
pub(crate) struct Args {
    /// A month such as 2026-06, or a range such as 2026-04..2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Months>)]
    period: Months,
    /// The folder for samples.parquet, usage.parquet and lines.parquet; it must not have them yet
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The tables to write, separated by commas
    #[arg(long, value_enum, value_delimiter = ',', default_values_t = [Table::Samples, Table::Usage, Table::Lines])]
    tables: Vec<Table>,
    #[command(flatten)]
    by: ByFlag,
    #[command(flatten)]
    zone: ZoneFlag,
    #[command(flatten)]
    as_of: AsOfFlag,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Table {
    Samples,
    Usage,
    Lines,
}

const FILES: [(Table, &str); 3] =
    [(Table::Samples, "samples.parquet"), (Table::Usage, "usage.parquet"), (Table::Lines, "lines.parquet")];

fn write_lines(file: File, statements: &[v1::Statement]) -> Result<usize> {
    let mut table = ParquetTable::of_lines(file)?;
    for statement in statements {
        table.push(statement)?;
    }
    Ok(table.finish()?)
}

async fn write_usage(file: File, client: &mut Client, listed: &v1::ListStatementsResponse) -> Result<usize> {
    let mut table = ParquetTable::of_usage(file)?;
    for statement in listed.statements.iter().filter(|statement| !statement.corrections_only) {
        let request = v1::ListUsageRequest {
            scope: Some(Scope::Contract(statement.contract.clone())),
            period: statement.period.clone(),
            granularity: v1::Granularity::Hour.into(),
            as_of: listed.as_of,
            ..Default::default()
        };
        for hour in all_pages!(client.list_usage(request).usage).usage {
            table.push(statement, &hour)?;
        }
    }
    Ok(table.finish()?)
}

async fn write_samples(file: File, client: &mut Client, request: v1::ExportSamplesRequest) -> Result<usize> {
    let mut table = ParquetTable::of_samples(file)?;
    let mut parts = client.export_samples(request).await?.into_inner();
    while let Some(part) = parts.message().await? {
        table.push(&part)?;
    }
    Ok(table.finish()?)
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let wanted: Vec<(Table, &str)> =
            FILES.into_iter().filter(|(table, _)| self.tables.contains(table)).collect();
        for path in wanted.iter().map(|(_, name)| self.out.join(name)) {
            ensure!(!path.exists(), "{} is there already; give --out another folder", path.display());
        }
        let fill = async |folder: &Path| {
            let write = async |mut client: Client| self.write(&mut client, &wanted, folder).await;
            self.place.with(IfAbsent::Refuse, write).await
        };
        let names = Vec::from_iter(wanted.iter().map(|(_, name)| *name));
        let counts = drafts::write_folder(&self.out, &names, fill).await?;
        let lines: Vec<String> = counts
            .iter()
            .map(|(name, count)| format!("{}: {count} rows", self.out.join(name).display()))
            .collect();
        self.output.show_lines(&lines, &serde_json::json!({ "row_counts": counts }))
    }

    /// Writes the tables, and returns each file's count of rows. All are read at one moment.
    async fn write(
        &self,
        client: &mut Client,
        wanted: &[(Table, &str)],
        folder: &Path,
    ) -> Result<Map<String, Value>> {
        let Months { first, last } = self.period;
        let zone = &self.zone.time_zone;
        let request = v1::ListStatementsRequest {
            first_period: first.to_string(),
            last_period: last.to_string(),
            as_of: self.as_of.read(zone)?,
            by: self.by.key(),
            ..Default::default()
        };
        let listed = all_pages!(client.list_statements(request).statements);
        self.by.check(&listed.statements)?;

        let mut counts = Map::new();
        for (table, name) in wanted {
            let file =
                File::create_new(folder.join(name)).with_context(|| format!("{name} cannot be written"))?;
            let count = match table {
                Table::Lines => write_lines(file, &listed.statements)?,
                Table::Usage => write_usage(file, client, &listed).await?,
                Table::Samples => {
                    let request = v1::ExportSamplesRequest {
                        start_time: stamp(first.span(zone).start),
                        end_time: stamp(last.span(zone).end),
                        as_of: listed.as_of,
                    };
                    write_samples(file, client, request).await?
                }
            };
            counts.insert((*name).to_owned(), count.into());
        }
        Ok(counts)
    }
}
