//! `gpuledger serve`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use gpuledger_backup::Backup;
use gpuledger_bucket::{Bucket, Target};
use gpuledger_cluster::{Member, check_cache};
use gpuledger_core::Millis;
use gpuledger_import::metrics::Settings;
use gpuledger_ledger::{Ledger, Options};
use gpuledger_server::{
    Admission, ApprovalLimit, ApprovalScope, Backups, Membership, Policy, Tls, has_valid_token,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::token::EnsuredTokens;
use crate::config::sign_in::read_sign_in;
use crate::config::webhooks::read_webhooks;
use crate::credentials::{read_private, read_small};
use crate::files::MetricsFlags;
use crate::flags::{check_folder, long_length, origin};
use crate::letterhead::LetterheadFlags;
use crate::sharing::{MemberFlags, SharedFlags, SharedParts};
use crate::{connection, observability, output, signals};

/// How long a server that is starting waits to read its newest backup.
const TARGET_WAIT_MAX: Duration = Duration::from_secs(10);

/// Serve a ledger over gRPC and HTTP, with its portal
///
/// Prints `Listening on http://ADDRESS` (or `https://`) once it takes calls. The same port takes Prometheus
/// remote-write and serves /metrics. SIGTERM or SIGINT stops it gracefully.
///
/// See docs/reference/operations.md for settings and backups, docs/reference/access.md for tokens and TLS, and
/// docs/guides/run-several-servers.md for `--shared-log`.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger serve --data ledger --listen 127.0.0.1:7420")]
#[command(group = clap::ArgGroup::new("archive").args(["backup_to", "shared_log"]).multiple(true))]
pub(crate) struct Args {
    /// The ledger's folder, or with `--shared-log` this server's cache; a new or empty one becomes that
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The address to listen on; port 0 picks a free one. Any address but loopback needs tokens and TLS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420")]
    listen: String,
    /// Serve TLS with this certificate, followed by any intermediate certificates
    #[arg(long, value_name = "PEM", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of `--tls-cert`
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require a client certificate from this authority
    #[arg(long, value_name = "PEM", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Declare that a proxy in front of the server provides TLS; tokens are then needed on loopback too
    #[arg(long, conflicts_with = "tls_cert")]
    tls_by_proxy: bool,
    /// Make concessions, withdrawals and waivers above this amount wait for a second person; repeat it for
    /// each currency
    #[arg(long, value_name = "[CURRENCY=]AMOUNT", value_parser = output::flag::<ApprovalLimit>)]
    approval_above: Vec<ApprovalLimit>,
    /// Which writes `--approval-above` applies to
    #[arg(long, value_enum, value_name = "SCOPE", default_value_t)]
    approval_scope: Scope,
    /// A TOML file of the endpoints that events are sent to, and their secrets; see docs/reference/events.md
    #[arg(long, value_name = "FILE")]
    webhooks: Option<PathBuf>,
    /// The address at which people reach the server, such as https://ledger.example.com, for links and statements
    #[arg(long, value_name = "URL", value_parser = origin)]
    public_url: Option<String>,
    /// A TOML file of the OpenID Connect provider that people sign in with, and their roles; see
    /// docs/reference/sign-in.md
    #[arg(long, value_name = "FILE")]
    oidc: Option<PathBuf>,
    /// Make every close strict, as `close --strict` does
    #[arg(long)]
    strict_close: bool,
    /// The most streamed samples to hold in memory, at about 9 bytes each, before sealing them into a segment
    /// file
    #[arg(long, value_name = "COUNT", default_value_t = Options::default().segment_samples as u32, value_parser = clap::value_parser!(u32).range(1000..=200_000_000))]
    seal_samples: u32,
    /// How much of the journal gathers in memory before the history is saved to disk; a close saves it sooner
    #[arg(long, value_name = "BYTES", default_value_t = gpuledger_ledger::SAVED_BYTES_MIN)]
    save_after: u64,
    /// Back up to this folder or s3://BUCKET/PREFIX at intervals, after each close, and on stopping
    #[arg(long, value_name = "TARGET", value_parser = output::flag::<Target>)]
    backup_to: Option<Target>,
    /// The interval between backups
    #[arg(long, value_name = "LENGTH", default_value = "5m", value_parser = long_length)]
    backup_every: Millis,
    /// Delete the backups that are older than this, but never the newest
    #[arg(long, value_name = "LENGTH", default_value = "7d", value_parser = long_length)]
    backup_keep: Millis,
    /// Remove sealed samples older than this, such as 90d, from the disk, and read them from `--backup-to` or
    /// `--shared-store`
    #[arg(long, value_name = "LENGTH", value_parser = long_length, requires = "archive")]
    archive_after: Option<Millis>,
    /// Check the settings and the files that they name, and start nothing
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    tokens: EnsuredTokens,
    #[command(flatten)]
    letterhead: LetterheadFlags,
    #[command(flatten, next_help_heading = "Reading remote-write")]
    remote_write: MetricsFlags,
    #[command(flatten)]
    shared: SharedFlags,
    #[command(flatten)]
    member: MemberFlags,
}

/// The server of a shared ledger has ended, and must start again as a new process.
#[derive(Debug, thiserror::Error)]
#[error("the server must start again")]
pub(crate) struct MustRestart;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Scope {
    /// Concessions, withdrawals and waivers
    #[default]
    Standard,
    /// Also any other write that lowers what a customer owes or will owe
    All,
}

/// The usual soft limit of 1,024 open files would turn away all but that many collectors.
fn allow_a_connection_for_each_node() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!(limit = limit.current, "the limit on open files cannot be raised: {error}");
    }
}

/// Refuses a ledger whose backups know of later statements than it does.
///
/// A disk snapshot or an empty volume cannot know that it is old, and would issue numbers again. A target
/// that cannot be read does not stop the server: its backups fail, and say so.
async fn check_not_behind(ledger: &Ledger, bucket: Bucket) -> Result<()> {
    let target = bucket.target().clone();
    let own = ledger.last_number_at(ledger.position());
    let newest = timeout(TARGET_WAIT_MAX, spawn_blocking(move || Backup::newest(&bucket))).await;
    let Ok(Ok(Ok(Some(newest)))) = newest else { return Ok(()) };
    let known = newest.outline.last_statement_number;
    ensure!(
        ledger.is_held() || own >= known,
        "this ledger's last statement is {own}, but the backups in {target} reach {known}, so it would issue \
         numbers again; use `gpuledger restore`, or if it is another ledger give it a target of its own"
    );
    Ok(())
}

impl Args {
    fn tls(&self) -> Result<Option<Tls>> {
        let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else {
            return Ok(None);
        };
        let authority = self.tls_client_ca.as_deref().map(read_small).transpose()?;
        let tls = Tls::new(&read_small(certificate)?, &read_private(key)?, authority.as_deref());
        tls.map(Some).map_err(|error| {
            anyhow!("TLS cannot be set up: {error}; check the files given to the --tls flags")
        })
    }

    /// Whether the flags themselves give someone a way in.
    fn gives_access(&self) -> bool {
        self.oidc.is_some() || self.tokens.are_given()
    }

    fn admission(&self, addresses: &[SocketAddr]) -> Result<Admission> {
        if !self.tls_by_proxy && addresses.iter().all(|address| address.ip().to_canonical().is_loopback()) {
            // Signing in would mean nothing if everyone were let in without it.
            return Ok(if self.gives_access() { Admission::Tokens } else { Admission::OpenUntilTokens });
        }
        ensure!(
            self.tls_by_proxy || self.tls_cert.is_some(),
            "other machines can reach {}, so it needs TLS; give --tls-cert and --tls-key, or --tls-by-proxy",
            self.listen
        );
        Ok(Admission::Tokens)
    }

    fn approval_scope(&self) -> Result<ApprovalScope> {
        let Scope::All = self.approval_scope else { return Ok(ApprovalScope::Standard) };
        ensure!(
            !self.approval_above.is_empty(),
            "--approval-scope all has no limit to apply; give --approval-above too"
        );
        Ok(ApprovalScope::All)
    }

    fn portal(&self) -> Result<gpuledger_portal::Settings> {
        let public_url = self.public_url.clone().unwrap_or_default();
        let open_id = self.oidc.as_deref().map(|path| read_sign_in(path, &public_url)).transpose()?;
        Ok(gpuledger_portal::Settings { public_url, open_id, guests: Vec::new() })
    }

    fn backups(&self) -> Result<Option<Backups>> {
        let Some(target) = &self.backup_to else { return Ok(None) };
        let data = std::path::absolute(&self.data)?;
        ensure!(
            !matches!(target, Target::Folder(folder) if folder.starts_with(&data)),
            "--backup-to is within the ledger's own folder; give another"
        );
        if self.check {
            target.check()?;
            return Ok(None);
        }
        Ok(Some(Backups {
            bucket: Bucket::create(target)?,
            interval: self.backup_every,
            keep: self.backup_keep,
            archive_after: self.archive_after,
        }))
    }

    async fn open_embedded(
        &self,
        options: Options,
        needs_token: bool,
        backups: Option<&Backups>,
    ) -> Result<Ledger> {
        let ledger = Ledger::open(&self.data, options)?;
        ensure!(
            !needs_token || has_valid_token(&ledger),
            "other machines can reach this server, so it needs tokens; run `gpuledger token create --data {} --name NAME --role admin`",
            self.data.display()
        );
        if let Some(backups) = backups {
            check_not_behind(&ledger, backups.bucket.clone()).await?;
        }
        Ok(ledger)
    }

    async fn join(
        &self,
        parts: SharedParts,
        options: Options,
        needs_token: bool,
        backups: Option<&Backups>,
    ) -> Result<(Arc<Member>, Ledger)> {
        const TOKENLESS: &str =
            "other machines can reach this server, so it needs tokens; give --ensure-token admin=FILE";
        let settings = gpuledger_cluster::Settings {
            backups: backups.map(|backups| backups.bucket.clone()),
            cache_age_max: self.archive_after,
            ..parts.open(self.save_after)?
        };
        let (member, ledger) =
            spawn_blocking(move || Member::join(&settings, options, needs_token.then_some(TOKENLESS)))
                .await??;
        ensure!(!needs_token || has_valid_token(&ledger), TOKENLESS);
        if let Err(error) = ledger.check_key() {
            tracing::error!("this server can sign nothing, so check --keys: {error}");
        }
        Ok((member, ledger))
    }

    pub(crate) async fn run(self) -> Result<()> {
        let unusable = |error| {
            anyhow!("cannot listen on {}: {error}; give --listen a free address, as HOST:PORT", self.listen)
        };
        let addresses: Vec<SocketAddr> =
            tokio::net::lookup_host(&self.listen).await.map_err(unusable)?.collect();
        let tls = self.tls()?;
        let letterhead = self.letterhead.read()?;
        let admission = self.admission(&addresses)?;
        let backups = self.backups()?;
        let approval_scope = self.approval_scope()?;
        let webhooks = self.webhooks.as_deref().map(read_webhooks).transpose()?.unwrap_or_default();
        let portal = self.portal()?;
        let remote_write = Settings {
            table: self.remote_write.table()?,
            reads_pods: self.remote_write.pods,
            ..Settings::default()
        };
        let tokens = self.tokens.read()?;
        check_folder("--data", &self.data)?;
        let shared = self.shared.check(&self.data, self.backup_to.as_ref())?;
        if shared.is_some() {
            self.member.check(&addresses, tls.is_some(), self.tls_by_proxy)?;
            check_cache(&self.data)?;
        }
        if self.check {
            return output::print(crate::config::settings::SOUND);
        }

        allow_a_connection_for_each_node();
        let options = Options { segment_samples: self.seal_samples as usize, ..Options::default() };
        let needs_token = admission == Admission::Tokens && !self.gives_access();
        let (member, ledger) = match shared {
            Some(parts) => {
                let (member, ledger) = self.join(parts, options, needs_token, backups.as_ref()).await?;
                (Some(member), ledger)
            }
            None => (None, self.open_embedded(options, needs_token, backups.as_ref()).await?),
        };
        ledger.save_history_after(self.save_after);
        // Huge pages make the ledger open sooner, but would fill in each connection's unused buffers.
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        if let Err(held) = ledger.check_not_held() {
            tracing::warn!("{held}");
        }

        let listener = TcpListener::bind(addresses.as_slice()).await.map_err(unusable)?;
        let address = listener.local_addr()?;
        let stop = signals::stop_request()?;
        tracing::info!(data = %self.data.display(), position = ledger.position(), "opened the ledger");
        let scheme = if tls.is_some() { "https" } else { "http" };
        output::print(&format!("Listening on {scheme}://{address}\n"))?;

        let membership = member.clone().map(|member| {
            let certificate_sha256 =
                tls.as_ref().map(|tls| tls.certificate_sha256.clone()).unwrap_or_default();
            member.advertise(self.member.url(format!("{scheme}://{address}")), certificate_sha256);
            let identity = tls.as_ref().map(|tls| tls.identity.clone());
            Membership { member, read_age_max: self.member.read_age_max(), identity }
        });
        let policy = Policy {
            admission,
            approval_limits: self.approval_above,
            approval_scope,
            webhooks,
            letterhead,
            has_tls: tls.is_some() || self.tls_by_proxy,
            portal,
            backups,
            metrics: observability::METRICS.clone(),
            closes_strictly: self.strict_close,
            remote_write,
            tokens,
            membership,
        };
        connection::serve(ledger, policy, listener, tls, stop.child_token()).await?;
        if member.is_some_and(|member| member.must_restart()) && !stop.is_cancelled() {
            return Err(MustRestart.into());
        }
        tracing::info!("stopped");
        Ok(())
    }
}
