//! `gpuledger report-use`

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use gpuledger_api::REQUEST_BYTES_MAX;
use gpuledger_api::fields::stamp;
use gpuledger_api::v1::{self, allocation::Target};
use gpuledger_core::{Instant, Zone};

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::Actor;
use crate::output::{Output, advice};

/// Report a start, a stop, or a batch of them and of items
///
/// Messages with the same id are merged, in any order and however often they are repeated. Prints what could not
/// be billed, and fails if a message was refused. See docs/reference/live-billing.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger report-use --id vm-7 --contract acme --node node-1 --start now --data ledger
  gpuledger report-use --id vm-7 --end now --data ledger")]
pub(crate) struct Args {
    /// A `ReportUseRequest` as JSON, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "id", conflicts_with = "id")]
    file: Option<PathBuf>,
    /// The id of one allocation, which the flags below describe
    #[arg(long, value_name = "ID")]
    id: Option<String>,
    /// Its contract
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    contract: Option<String>,
    /// The GPU that it holds
    #[arg(long, value_name = "ID", conflicts_with_all = ["file", "node", "model"])]
    gpu: Option<String>,
    /// The node that it holds, whole unless `--gpus` is given
    #[arg(long, value_name = "ID", conflicts_with_all = ["file", "model"])]
    node: Option<String>,
    /// The model that it holds `--gpus` of, on no known node
    #[arg(long, value_name = "MODEL", conflicts_with = "file", requires = "gpus")]
    model: Option<String>,
    /// How many GPUs of the node or the model it holds
    #[arg(long, value_name = "COUNT", conflicts_with = "file")]
    gpus: Option<i32>,
    /// When it started: a time, in UTC unless it has an offset, or now
    #[arg(long, value_name = "TIME", conflicts_with = "file", value_parser = time)]
    start: Option<Instant>,
    /// When it stopped
    #[arg(long, value_name = "TIME", conflicts_with = "file", value_parser = time)]
    end: Option<Instant>,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

fn time(text: &str) -> Result<Instant, String> {
    if text == "now" {
        return Ok(gpuledger_api::clock::now());
    }
    gpuledger_import::parse_time(text, &Zone::default()).map_err(advice)
}

fn read_request(path: &Path) -> Result<v1::ReportUseRequest> {
    let unreadable = || format!("{} cannot be read", path.display());
    let source: Box<dyn Read> = if path.as_os_str() == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).with_context(unreadable)?)
    };
    let mut json = Vec::new();
    source.take(REQUEST_BYTES_MAX as u64 + 1).read_to_end(&mut json).with_context(unreadable)?;
    ensure!(
        json.len() <= REQUEST_BYTES_MAX,
        "{} is over {REQUEST_BYTES_MAX} bytes; split it",
        path.display()
    );
    gpuledger_api::json::from_json(&json)
        .map_err(|error| anyhow!("{} is not a ReportUseRequest in UTF-8 JSON: {error}", path.display()))
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let mut request = self.file.as_deref().map(read_request).transpose()?.unwrap_or_default();
        request.actor = self.actor.name();
        if let Some(id) = self.id {
            let counted = self.node.map(Target::Node).or(self.model.map(Target::AnyOfModel));
            request.allocations.push(v1::Allocation {
                id,
                contract: self.contract.unwrap_or_default(),
                target: self.gpu.map(Target::Gpu).or(counted),
                gpu_count: self.gpus,
                start_time: self.start.and_then(stamp),
                end_time: self.end.and_then(stamp),
                ..Default::default()
            });
        }

        let report = async |mut client: Client| Ok(client.report_use(request).await?.into_inner());
        let answer = self.place.with(IfAbsent::Refuse, report).await?;
        self.output.show(&answer, gpuledger_render::reported_use)?;
        let refused_count = answer.problems.iter().filter(|problem| problem.refused).count();
        ensure!(refused_count == 0, "messages that were refused: {refused_count}; any others are stored");
        Ok(())
    }
}
