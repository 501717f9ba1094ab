//! `gpuledger demo`: only the GPUs are simulated. The server, the collectors and the ledger are real.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_api::client::{Bearer, Remote};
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
    /// Close the month, and keep the server and its portal running
    ///
    /// Prints the portal's address and tokens in place of the statements. A ledger kept with `--data` needs
    /// those tokens when it is served again.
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
        let stop = crate::signals::stop_request()?;
        let serving = tokio::spawn(connection::serve(ledger, policy, listener, None, stop.clone()));
        let work = async {
            let mut client = load(&server, scratch.path()).await?;
            if self.serve {
                return open_portal(client, &server).await;
            }
            let mut selection = Selection::default();
            selection.form.format =
                if self.output.format == output::Format::Json { Format::Json } else { Format::Text };
            selection.print(&mut client, None).await
        };
        let shown = stop.run_until_cancelled(work).await;
        if self.serve && matches!(shown, Some(Ok(()))) {
            stop.cancelled().await;
        }
        stop.cancel();
        serving.await??;
        shown.context("interrupted")?
    }
}

/// Imports the demo's files, and streams its samples through a collector for each node.
async fn load(server: &Remote, scratch: &Path) -> Result<Client> {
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

/// Closes the month for all but one contract, so that there is a draft to see too.
async fn open_portal(mut client: Client, server: &Remote) -> Result<()> {
    let period = client.get_coverage(v1::GetCoverageRequest::default()).await?.into_inner().first_period;
    for contract in ["acme", "borealis"] {
        let request = v1::ClosePeriodRequest {
            period: period.clone(),
            contract: contract.to_owned(),
            actor: "demo".to_owned(),
            ..Default::default()
        };
        client.close_period(request).await?;
    }

    let mut text = format!(
        "Portal: {}portal/?period={period}\nSign in with one of these tokens, and press Ctrl-C to stop.\n",
        server.endpoint.uri()
    );
    for (name, role) in
        [("admin", v1::Role::Admin), ("auditor", v1::Role::Auditor), ("customer", v1::Role::Customer)]
    {
        let contracts = if role == v1::Role::Customer { vec!["acme".to_owned()] } else { Vec::new() };
        let token =
            Some(v1::Token { name: name.to_owned(), role: role.into(), contracts, ..Default::default() });
        let request = v1::CreateTokenRequest { token, actor: "demo".to_owned(), secret: String::new() };
        let secret = client.create_token(request).await?.into_inner().secret;
        // With its first token the server is no longer open.
        if role == v1::Role::Admin {
            let bearer = Bearer::new(&secret).unwrap_or_default();
            client = connection::connect(&Remote { bearer, ..server.clone() }).await?;
        }
        text += &format!("  {name:<9} {secret}\n");
    }
    output::print(&text)
}
