//! The flags that say how to read input files, such as their time zone and their columns.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use gpuledger_core::{Invalid, Millis, NodeId, Zone};
use gpuledger_import::metrics::Table;
use gpuledger_import::{DateOrder, Gres, Options, parse_duration, parse_time};

use crate::credentials::read_small;
use crate::output::{advice, flag};

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Reading files")]
pub(crate) struct FileFlags {
    /// Whether a date such as 01/02/2026 is day-first or month-first
    #[arg(long, value_name = "ORDER", value_parser = flag::<DateOrder>)]
    date_order: Option<DateOrder>,
    /// The node that the samples are from [default: a log's file name, or this host's name for NVML]
    #[arg(long, value_name = "NAME", value_parser = flag::<NodeId>)]
    pub(crate) node: Option<NodeId>,
    /// The columns of a log with no header, in order, such as timestamp,utilization.gpu
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// When a log with no times begins; each reading covers one --interval from there
    #[arg(long, value_name = "TIME")]
    start: Option<String>,
    /// The usual time between a log's readings, such as 1s [default: judged from them]
    #[arg(long, value_name = "LENGTH", value_parser = interval)]
    interval: Option<Millis>,
    /// Read a column as a field, such as "Customer No=contract"; may be repeated
    #[arg(long, value_name = "COLUMN=FIELD", value_parser = rename)]
    map: Vec<(String, String)>,
    /// The share or model that a Slurm GRES type stands for, such as a100_10g=1/7, shard=1/8 or fast=H100;
    /// may be repeated
    #[arg(long, value_name = "TYPE=SHARE", value_parser = flag::<Gres>)]
    gres: Vec<Gres>,
    #[command(flatten)]
    metrics: MetricsFlags,
}

#[derive(Default, clap::Args)]
pub(crate) struct MetricsFlags {
    /// Make allocations from the pods that an exporter's labels name
    #[arg(long)]
    pub(crate) pods: bool,
    /// A TOML file of further metrics and labels to read
    #[arg(long, value_name = "FILE")]
    metrics_table: Option<PathBuf>,
}

impl MetricsFlags {
    pub(crate) fn table(&self) -> Result<Table> {
        let Some(path) = &self.metrics_table else { return Ok(Table::default()) };
        let text = String::from_utf8_lossy(&read_small(path)?).into_owned();
        Table::default().extended(&text).map_err(|invalid| anyhow!("{}: {invalid}", path.display()))
    }
}

fn rename(text: &str) -> Result<(String, String), &'static str> {
    text.rsplit_once('=')
        .map(|(column, field)| (column.to_owned(), field.to_owned()))
        .ok_or("write it as COLUMN=FIELD")
}

#[derive(Clone, Default, clap::Args)]
pub(crate) struct ZoneFlag {
    /// The zone of times without an offset outside contracts, and of the fleet's months
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = flag::<Zone>)]
    pub(crate) time_zone: Zone,
}

/// Reads a length of up to a day. A bare number is seconds, as for nvidia-smi.
pub(crate) fn interval(text: &str) -> Result<Millis, String> {
    let is_bare = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    let with_unit = if is_bare { format!("{text}s") } else { text.to_owned() };
    match parse_duration(&with_unit).map_err(advice)? {
        length @ 1..=gpuledger_core::DAY => Ok(length),
        _ => Err(advice(Invalid::expected("a length from 1ms to 24h", text, "write it as 10s or 500ms"))),
    }
}

impl FileFlags {
    /// Whether any flag is given that makes sense only for a file.
    pub(crate) fn describe_a_file(&self) -> bool {
        self.date_order.is_some()
            || !self.columns.is_empty()
            || self.start.is_some()
            || self.interval.is_some()
            || !self.map.is_empty()
            || !self.gres.is_empty()
            || self.metrics.pods
            || self.metrics.metrics_table.is_some()
    }

    pub(crate) fn options(&self, zone: &Zone) -> Result<Options> {
        let start = self.start.as_deref().map(|start| parse_time(start, zone)).transpose();
        Ok(Options {
            zone: zone.clone(),
            date_order: self.date_order,
            node: self.node.clone(),
            columns: self.columns.clone(),
            start: start.map_err(|invalid| anyhow!("--start: {}", advice(invalid)))?,
            interval: self.interval,
            renames: self.map.clone(),
            reads_pods: self.metrics.pods,
            metrics: self.metrics.table()?,
            gres: self.gres.clone(),
            progress: Default::default(),
        })
    }
}
