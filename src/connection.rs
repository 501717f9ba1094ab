//! How commands reach a ledger: as a gRPC client, either of a server or of the same service in this process.

use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result};
use gpuledger_api::client::{Bearer, Link, Remote, age_in};
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use gpuledger_core::{Millis, SECOND};
use gpuledger_ledger::{Ledger, Options};
use gpuledger_server::{Admission, Policy, Tls};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_util::sync::CancellationToken;
use tonic::codegen::http;
use tonic::metadata::MetadataMap;
use tonic::transport::Endpoint;
use tonic::transport::server::TcpIncoming;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tower::util::MapResponse;

use crate::credentials::Credentials;
use crate::output;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long one of several servers may take to say that it is ready.
const CHOICE_TIME: Duration = Duration::from_secs(3);
/// A call may take any time, as long as the server answers pings.
const PING_TIME: Duration = Duration::from_secs(10);
const PIPE_BYTES: usize = 1 << 20;
const ANSWER_BYTES_MAX: usize = 1 << 30;

type Answer = <Link as tower::Service<http::Request<tonic::body::Body>>>::Response;
pub(crate) type Client = LedgerServiceClient<MapResponse<Link, fn(Answer) -> Answer>>;

#[derive(clap::Args)]
#[group(required = true, multiple = false, args = ["data", "server"])]
pub(crate) struct Place {
    /// The ledger's folder
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The URL of a running server, such as http://127.0.0.1:7420; of several, the first that is ready is used
    #[arg(long, value_name = "URL", value_parser = endpoint, value_delimiter = ',')]
    server: Vec<Endpoint>,
    #[command(flatten)]
    credentials: Credentials,
}

/// What a command does where `--data` names no ledger.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfAbsent {
    Refuse,
    Create,
    /// Works on an empty ledger, and leaves no trace.
    Pretend,
}

/// Reads `--server`. A URL with no scheme is taken as `http`.
pub(crate) fn endpoint(text: &str) -> Result<Endpoint, String> {
    let text = text.trim();
    let url = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let endpoint = Endpoint::from_shared(url)
        .ok()
        .filter(|endpoint| matches!(endpoint.uri().scheme_str(), Some("http" | "https")));
    Ok(endpoint.ok_or("write it as https://HOST:PORT or http://HOST:PORT")?.connect_timeout(CONNECT_TIME))
}

impl Place {
    fn lacks_ledger(&self) -> bool {
        let Some(data) = &self.data else { return false };
        match data.read_dir() {
            Ok(entries) => entries.count() == 0,
            Err(_) => !data.exists(),
        }
    }

    /// Runs `work` with a client of the ledger that `--data` or `--server` names.
    pub(crate) async fn with<T>(
        &self,
        if_absent: IfAbsent,
        work: impl AsyncFnOnce(Client) -> Result<T>,
    ) -> Result<T> {
        match &self.data {
            Some(_) if if_absent == IfAbsent::Pretend && self.lacks_ledger() => with_temporary(work).await,
            Some(data) => with_folder(data, if_absent == IfAbsent::Create, work).await,
            None => work(connect_to_best(&self.credentials.reach_all(&self.server)?).await?).await,
        }
    }
}

/// Calls a list's `method` until its last page, and gives one answer that holds all `items`.
macro_rules! all_pages {
    ($client:ident.$method:ident($request:expr).$($items:ident),+) => {{
        let mut request = $request;
        request.page_size = i32::MAX;
        let mut all = $client.$method(request.clone()).await?.into_inner();
        while !all.next_page_token.is_empty() {
            request.page_token = all.next_page_token;
            let page = $client.$method(request.clone()).await?.into_inner();
            $(all.$items.extend(page.$items);)+
            all.next_page_token = page.next_page_token;
        }
        all
    }};
}

pub(crate) use all_pages;

/// Says, once, that a server's answers may be old.
fn note_age(answer: Answer) -> Answer {
    static NOTED: Once = Once::new();
    if let Some(age) = age_in(&MetadataMap::from_headers(answer.headers().clone())) {
        let seconds = age / SECOND + 1;
        let note =
            format!("the server cannot reach its database, so its answers may be up to {seconds} s old");
        NOTED.call_once(|| output::note(&note));
    }
    answer
}

fn client(link: Link) -> Client {
    Client::new(MapResponse::new(link, note_age)).max_decoding_message_size(ANSWER_BYTES_MAX)
}

pub(crate) async fn connect(remote: &Remote) -> Result<Client> {
    open_link(remote).await.map(client)
}

/// How a server answers a health check.
#[derive(Clone, Copy)]
struct Health {
    is_ready: bool,
    /// How old its answers may be, if it cannot reach the ledger that it shares.
    age: Option<Millis>,
}

/// `None` if it does not answer. The command's own call then says what is wrong.
async fn health_of(link: &Link) -> Option<Health> {
    let answer = HealthClient::new(link.clone()).check(HealthCheckRequest::default()).await.ok()?;
    Some(Health {
        is_ready: answer.get_ref().status() == ServingStatus::Serving,
        age: age_in(answer.metadata()),
    })
}

/// Connects to the first of `remotes` that is ready or, if none is, to the one whose answers are newest.
async fn connect_to_best(remotes: &[Remote]) -> Result<Client> {
    if let [only] = remotes {
        return connect(only).await;
    }
    let mut unready: Vec<(Link, Option<Health>)> = Vec::new();
    let mut failures = Vec::new();
    for remote in remotes {
        let asking = async {
            let link = open_link(remote).await?;
            anyhow::Ok((health_of(&link).await, link))
        };
        match timeout(CHOICE_TIME, asking).await {
            Ok(Ok((Some(Health { is_ready: true, age: None }), link))) => return Ok(client(link)),
            Ok(Ok((health, link))) => unready.push((link, health)),
            Ok(Err(error)) => failures.push(error.to_string()),
            Err(_) => failures.push(format!("{} does not answer", remote.endpoint.uri())),
        }
    }

    let newest =
        unready.into_iter().min_by_key(|(_, health)| health.map_or(Millis::MAX, |it| it.age.unwrap_or(0)));
    newest.map(|(link, _)| client(link)).with_context(|| failures.join("; "))
}

async fn open_link(remote: &Remote) -> Result<Link> {
    let server = remote.endpoint.clone().http2_keep_alive_interval(PING_TIME).keep_alive_timeout(PING_TIME);
    let channel = server.connect().await.map_err(|error| {
        let cause = anyhow::Error::from(error).root_cause().to_string();
        let uri = server.uri();
        if cause.contains("certificate") {
            let remedy =
                "give --tls-ca its authority; it must name this host, and not itself be an authority";
            return anyhow::anyhow!("the certificate of {uri} is not accepted ({cause}); {remedy}");
        }
        anyhow::anyhow!(
            "no server answers at {uri} ({cause}); check the address and its scheme, and that it runs"
        )
    })?;
    Ok(remote.bearer.over(channel))
}

pub(crate) fn temporary_folder() -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("gpuledger-")
        .tempdir()
        .context("no temporary folder could be made; set TMPDIR")
}

/// Runs `work` on an empty ledger, which is deleted afterwards.
pub(crate) async fn with_temporary<T>(work: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
    let folder = temporary_folder()?;
    let stop = crate::signals::stop_request()?;
    // Stopping by a signal's default action would leave the folder behind.
    stop.run_until_cancelled(with_folder(folder.path(), true, work)).await.context("interrupted")?
}

/// Serves the ledger in `data` over a pipe in memory, for as long as `work` runs.
async fn with_folder<T>(data: &Path, create: bool, work: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
    let ledger = Ledger::open(data, Options { create, ..Options::default() })?;
    let (client_end, server_end) = tokio::io::duplex(PIPE_BYTES);
    let connections = tokio_stream::once(Ok(server_end)).chain(tokio_stream::pending());
    let stop = CancellationToken::new();
    let policy = Policy::from(Admission::Owner);
    let serving = tokio::spawn(gpuledger_server::serve(ledger, policy, connections, stop.clone()));

    // There is one pipe, so the client cannot connect a second time.
    let mut client_end = Some(client_end);
    let connector = tower::service_fn(move |_| {
        std::future::ready(
            client_end.take().map(TokioIo::new).ok_or_else(|| std::io::Error::other("the ledger closed")),
        )
    });
    let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await?;

    let outcome = work(client(Bearer::default().over(channel))).await;
    stop.cancel();
    serving.await?.map_err(anyhow::Error::from_boxed)?;
    outcome
}

/// Serves `ledger` on `listener` until `stop` is cancelled.
pub(crate) async fn serve(
    ledger: Ledger,
    policy: Policy,
    listener: TcpListener,
    tls: Option<Tls>,
    stop: CancellationToken,
) -> Result<()> {
    let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
    let served = match tls {
        Some(tls) => gpuledger_server::serve(ledger, policy, tls.accept(connections), stop).await,
        None => gpuledger_server::serve(ledger, policy, connections, stop).await,
    };
    served.map_err(anyhow::Error::from_boxed)
}
