//! `gpuledger token`

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use gpuledger_api::fields::stamp;
use gpuledger_api::{clock, v1};
use gpuledger_core::{DAY, Instant, Millis, Zone};
use gpuledger_ledger::OWN_ACTOR;
use gpuledger_server::id_in_secret;

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::credentials::{read_private, trimmed};
use crate::flags::{Actor, long_length};
use crate::output::{self, Output};

/// Create, list and revoke tokens
///
/// See docs/reference/access.md#tokens.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Create(Create),
    List(List),
    Revoke(Revoke),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// Sends one node's samples
    Collector,
    /// Writes facts, closes periods and reads everything that is billed
    Billing,
    /// As billing; also sends any samples, waives, approves and acknowledges
    Operator,
    /// Reads everything, and writes nothing
    Auditor,
    /// Reads its own contracts, without the provider's costs
    Customer,
    /// As operator; also manages tokens and keys
    Admin,
    /// Reads /metrics, and nothing of the ledger
    Monitor,
    /// Reports use and reads what is spendable, for any contract
    Reporter,
    /// Creates customers' tokens, and revokes those that it created
    Signup,
}

impl From<Role> for v1::Role {
    fn from(role: Role) -> Self {
        match role {
            Role::Collector => Self::Collector,
            Role::Billing => Self::Billing,
            Role::Operator => Self::Operator,
            Role::Auditor => Self::Auditor,
            Role::Customer => Self::Customer,
            Role::Admin => Self::Admin,
            Role::Monitor => Self::Monitor,
            Role::Reporter => Self::Reporter,
            Role::Signup => Self::Signup,
        }
    }
}

/// The flags with which a server creates tokens as it starts.
#[derive(clap::Args)]
pub(crate) struct EnsuredTokens {
    /// Create a token with this role and the secret in this file, unless the ledger has it; may be repeated
    ///
    /// The token is named after its role, and a collector's is for any node.
    #[arg(long, value_name = "ROLE=FILE", value_parser = role_and_file)]
    ensure_token: Vec<(Role, PathBuf)>,
    /// How long a token of `--ensure-token` lasts, from when the ledger first sees it [default: 365d]
    #[arg(long, value_name = "LENGTH", value_parser = long_length, requires = "ensure_token")]
    ensure_token_life: Option<Millis>,
}

fn role_and_file(text: &str) -> Result<(Role, PathBuf), &'static str> {
    let read =
        text.split_once('=').and_then(|(role, file)| Some((Role::from_str(role, false).ok()?, file.into())));
    read.filter(|(role, _)| !matches!(role, Role::Customer))
        .ok_or("write a role other than customer and a file, such as admin=admin.token")
}

impl EnsuredTokens {
    pub(crate) fn are_given(&self) -> bool {
        !self.ensure_token.is_empty()
    }

    pub(crate) fn read(&self) -> Result<Vec<v1::CreateTokenRequest>> {
        let request = |(role, path): &(Role, PathBuf)| {
            let secret = trimmed(&read_private(path)?);
            id_in_secret(&secret)
                .map_err(|invalid| anyhow!("{}: {}", path.display(), output::advice(invalid)))?;
            let token = v1::Token {
                name: role.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default(),
                role: v1::Role::from(*role).into(),
                node: if matches!(role, Role::Collector) { "*".to_owned() } else { String::new() },
                expire_time: self.ensure_token_life.and_then(|life| stamp(clock::now() + life)),
                ..Default::default()
            };
            Ok(v1::CreateTokenRequest { token: Some(token), actor: OWN_ACTOR.to_owned(), secret })
        };
        self.ensure_token.iter().map(request).collect()
    }
}

/// Create a token, and print its secret once
///
/// With `--data`, a new or empty folder becomes a ledger.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger token create --name alice --role admin --out alice.token --data ledger")]
pub(crate) struct Create {
    /// The person or system, recorded as the actor of whatever the token writes
    #[arg(long, value_name = "NAME")]
    name: String,
    /// What the token may do
    #[arg(long, value_enum)]
    role: Role,
    /// The node that a collector may speak for, or * for any; required for that role
    #[arg(long, value_name = "NODE")]
    node: Option<String>,
    /// A contract that a customer may read; required for that role, and may be repeated
    #[arg(long, value_name = "ID")]
    contract: Vec<String>,
    /// When it expires: a number of days such as 90d, or a time in UTC [default: 365d]
    #[arg(long, value_name = "DAYS|TIME", value_parser = expiry)]
    expires: Option<Instant>,
    /// Write the secret to this new file, which only you can read (mode 600), and do not print it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Use the secret in this file in place of a new one, which makes the command safe to repeat
    #[arg(long, value_name = "FILE", conflicts_with = "out")]
    secret_file: Option<PathBuf>,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

/// List the tokens, with their ids
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger token list --data ledger")]
pub(crate) struct List {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

/// Revoke a token at once, even for streams that are open
#[derive(clap::Args)]
pub(crate) struct Revoke {
    /// The token's id, as `token list` prints it
    id: String,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

fn expiry(text: &str) -> Result<Instant, String> {
    match text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok()) {
        Some(days) => Ok(clock::now() + i64::from(days) * DAY),
        None => gpuledger_import::parse_time(text, &Zone::default()).map_err(output::advice),
    }
}

fn private_file(path: &Path) -> Result<File> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .with_context(|| format!("{} cannot be made; give --out a new file", path.display()))
}

impl Create {
    async fn run(self) -> Result<()> {
        let token = v1::Token {
            name: self.name,
            role: v1::Role::from(self.role).into(),
            node: self.node.unwrap_or_default(),
            contracts: self.contract,
            expire_time: self.expires.and_then(stamp),
            ..Default::default()
        };
        let secret = match &self.secret_file {
            Some(path) => Some(trimmed(&read_private(path)?)),
            None => None,
        };
        ensure!(
            secret.as_ref().is_none_or(|secret| !secret.is_empty()),
            "the file of --secret-file is empty; put the secret in it"
        );
        let request = v1::CreateTokenRequest {
            token: Some(token),
            actor: self.actor.name(),
            secret: secret.unwrap_or_default(),
        };

        // The file is made first, so that no token is made whose secret has nowhere to go.
        let file = self.out.as_deref().map(private_file).transpose()?;
        let create = async |mut client: Client| Ok(client.create_token(request).await?.into_inner());
        let answer = self.place.with(IfAbsent::Create, create).await;
        if answer.is_err()
            && let Some(path) = &self.out
        {
            let _ = std::fs::remove_file(path);
        }
        let answer = answer?;
        match file {
            Some(mut file) => writeln!(file, "{}", answer.secret)
                .and_then(|()| file.sync_all())
                .context("the secret could not be saved; revoke the token")?,
            None if self.secret_file.is_some() => {}
            None => return self.output.show(&answer, |answer| format!("{}\n", answer.secret)),
        }
        let answer = v1::CreateTokenResponse { secret: String::new(), ..answer };
        self.output.show(&answer, |answer| gpuledger_render::tokens(answer.token.as_slice()))
    }
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Create(args) => args.run().await,
            Self::List(List { output, place }) => {
                let request = v1::ListTokensRequest::default();
                let list = async |mut client: Client| Ok(all_pages!(client.list_tokens(request).tokens));
                let answer = place.with(IfAbsent::Refuse, list).await?;
                output.show(&answer, |answer| gpuledger_render::tokens(&answer.tokens))
            }
            Self::Revoke(Revoke { id, actor, output, place }) => {
                let request = v1::RevokeTokenRequest { id, actor: actor.name() };
                let revoke = async |mut client: Client| Ok(client.revoke_token(request).await?.into_inner());
                let answer = place.with(IfAbsent::Refuse, revoke).await?;
                output.show(&answer, |answer| gpuledger_render::tokens(answer.token.as_slice()))
            }
        }
    }
}
