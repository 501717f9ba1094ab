//! `gpuledger demo`: only the GPUs are simulated. The server, the collectors and the ledger are real.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_api::client::Remote;
use gpuledger_api::v1;
use gpuledger_collector::Collector;
use gpuledger_ledger::{Ledger, Options};
use gpuledger_replay::simulation::{self, FILES};
use gpuledger_server::{Admission, Policy};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::transport::Endpoint;

use crate::connection::{self, Client, temporary_folder};
use crate::living_demo::LivingDemo;
use crate::output::{self, Output, note};
use crate::selection::{Format, Selection};
use crate::upload::Upload;

const PROVIDER: &str = "Example GPU Cloud";
const SPOOL_BYTES_MAX: u64 = 64 << 20;

/// Run a simulated month through a real server and collectors, and print its statements
///
/// Starts a server on loopback, imports the files of examples/demo (built into the binary), and streams
/// seeded samples for June 2026 through four collectors.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger demo
  gpuledger demo --data ledger --serve")]
pub(crate) struct Args {
    /// Keep the ledger in this new folder, to try the other commands on it
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Serve the portal of a larger simulated cloud, whose months run up to today
    ///
    /// Prints the portal's address and a token for each role, in place of the statements. A ledger kept with
    /// `--data` needs those tokens when it is served again.
    #[arg(long)]
    serve: bool,
    /// The loopback address on which `--serve` listens
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420", requires = "serve")]
    listen: SocketAddr,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let scratch = temporary_folder()?;
        let data = self.data.unwrap_or_else(|| scratch.path().join("ledger"));
        let ledger = Ledger::open(&data, Options::default())?;
        ensure!(ledger.position() == 0, "{} already holds a ledger; give a new folder", data.display());
        ensure!(self.listen.ip().is_loopback(), "the demo has no TLS; give --listen a loopback address");

        let address = SocketAddr::new(self.listen.ip(), if self.serve { self.listen.port() } else { 0 });
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; give --listen another"))?;
        let server = Remote::from(Endpoint::from_shared(format!("http://{}", listener.local_addr()?))?);
        let mut policy = Policy::from(Admission::OpenUntilTokens);
        PROVIDER.clone_into(&mut policy.letterhead.provider);
        let living = self.serve.then(|| LivingDemo::new(&mut policy, &server)).transpose()?;
        let stop = crate::signals::stop_request()?;
        let serving = tokio::spawn(connection::serve(ledger, policy, listener, None, stop.clone()));
        let work = async {
            note("This fleet is simulated: its GPUs, customers and outages are made up.");
            if let Some(living) = living {
                return living.run(scratch.path(), stop.clone()).await;
            }
            let mut client = load(&server, scratch.path()).await?;
            let mut selection = Selection::default();
            selection.form.format =
                if self.output.format == output::Format::Json { Format::Json } else { Format::Text };
            selection.print(&mut client, None).await
        };
        let shown = stop.run_until_cancelled(work).await;
        stop.cancel();
        serving.await??;
        // Being stopped is how the served demo ends.
        if self.serve { shown.unwrap_or(Ok(())) } else { shown.context("interrupted")? }
    }
}

/// Imports the demo's files, and streams its samples through a collector for each node.
async fn load(server: &Remote, scratch: &Path) -> Result<Client> {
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
    let collector_count = collectors.len();
    let mut sample_count = 0;
    for delivered in collectors.join_all().await {
        let delivered = delivered?;
        ensure!(delivered.is_complete && delivered.refused_count == 0, "the server did not take all samples");
        sample_count += delivered.accepted_count;
    }
    note(&format!(
        "{collector_count} collectors streamed {sample_count} samples to a server at {}",
        server.endpoint.uri()
    ));
    Ok(client)
}
