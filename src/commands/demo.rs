//! `gpuledger demo`: only the GPUs are simulated. The server, the collectors and the ledger are real.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_api::client::Remote;
use gpuledger_api::v1;
use gpuledger_collector::Collector;
use gpuledger_ledger::{Ledger, Options};
use gpuledger_server::{Admission, Policy};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;

use super::statement::Selection;
use crate::connection::{self, temporary_folder};
use crate::output::{Output, note};
use crate::simulation::{self, FILES};
use crate::upload::Upload;

const SPOOL_BYTES_MAX: u64 = 64 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep the ledger in this new folder, to try the other commands on it
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let scratch = temporary_folder()?;
        let data = self.data.unwrap_or_else(|| scratch.path().join("ledger"));
        let ledger = Ledger::open(&data, Options::default())?;
        ensure!(ledger.position() == 0, "{} already holds a ledger; give a new folder", data.display());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let server = Remote::from(Endpoint::from_shared(format!("http://{}", listener.local_addr()?))?);
        let policy = Policy { admission: Admission::OpenUntilTokens, approval_limits: Vec::new() };
        let stop = crate::signals::stop_request()?;
        let serving = tokio::spawn(connection::serve(ledger, policy, (listener, None), stop.clone()));
        let shown = stop.run_until_cancelled(show(&server, scratch.path(), self.output)).await;
        stop.cancel();
        serving.await??;
        shown.context("interrupted")?
    }
}

async fn show(server: &Remote, scratch: &Path, output: Output) -> Result<()> {
    note("This fleet is simulated: its GPUs, customers and outage are made up.");
    let mut client = connection::connect(server).await?;
    let mut paths = Vec::new();
    for (name, content) in FILES {
        std::fs::write(scratch.join(name), content)?;
        paths.push(scratch.join(name));
    }
    let commit = v1::ImportCommit { actor: "demo".to_owned(), ..Default::default() };
    Upload::new(&paths, Default::default())?.send(&mut client, commit).await?;

    let mut collectors = JoinSet::new();
    for node in simulation::nodes(&paths)? {
        let collector = Collector::open(&scratch.join(node.name.as_str()), SPOOL_BYTES_MAX, server.clone())?;
        let stream = format!("demo-{}", node.name).parse()?;
        collectors.spawn(async move {
            collector.replay(&stream, node.batches().map(Ok), CancellationToken::new()).await
        });
    }
    let (collector_count, mut sample_count) = (collectors.len(), 0);
    for delivered in collectors.join_all().await {
        let delivered = delivered?;
        ensure!(delivered.is_complete && delivered.refused_count == 0, "the server did not take all samples");
        sample_count += delivered.accepted_count;
    }
    note(&format!(
        "{collector_count} collectors streamed {sample_count} samples to a server at {}",
        server.endpoint.uri()
    ));
    let mut selection = Selection::default();
    selection.output = output;
    selection.print(&mut client, None).await
}
