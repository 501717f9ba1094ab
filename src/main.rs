//! The `gpuledger` command: argument parsing and wiring.

#![forbid(unsafe_code)]

mod commands;
mod connection;
mod credentials;
mod files;
mod flags;
mod letterhead;
mod output;
mod recording;
mod rental;
mod signals;
mod simulation;
mod upload;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tonic_types::StatusExt;
use tracing_subscriber::EnvFilter;

/// A large ledger is millions of small values, and the system's allocator doubles the time to read it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// GPU metering and billing reconciliation
#[derive(Parser)]
#[command(name = "gpuledger", version = env!("GPULEDGER_VERSION"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a simulated month through a real server and collectors, and print its statements
    Demo(commands::demo::Args),
    /// Write commented starter files, to fill with your own data
    Init(commands::init::Args),
    /// Print draft statements from files, and keep nothing
    Reconcile(commands::reconcile::Args),
    /// Add files to a ledger, whole or not at all
    Import(commands::import::Args),
    /// Print statements from a ledger
    Statement(commands::statement::Args),
    /// Freeze and number a period's statements
    Close(commands::close::Args),
    /// Print the clause, GPUs, intervals and arithmetic behind a statement's line
    Explain(commands::explain::Args),
    /// Print credits, prepayments, commitments and SLA claims as they stand
    Balances(commands::balances::Args),
    /// Print closed statements in order of number, for a billing system
    Feed(commands::feed::Args),
    /// List the facts of one kind
    Facts(commands::facts::Args),
    /// Print every version of a fact
    History(commands::history::Args),
    /// Withdraw facts or imported samples; their history stays
    Withdraw(commands::withdraw::Args),
    /// Print hours by the day or the hour for a contract, a node or a GPU
    Usage(commands::usage::Args),
    /// List a period's discrepancies, largest first
    Audit(commands::audit::Args),
    /// Write a closed statement with the facts, samples and proofs behind it
    Bundle(commands::bundle::Args),
    /// Check a bundle or a whole ledger, and recompute its statements
    Verify(commands::verify::Args),
    /// Print the public key that verifies statements, or rotate it
    Key(commands::key::Args),
    /// Print a signed checkpoint of the ledger's log
    Checkpoint(commands::checkpoint::Args),
    /// Create, list and revoke tokens
    #[command(subcommand)]
    Token(commands::token::Command),
    /// List, approve and reject what waits for a second person
    Approvals(commands::approvals::Args),
    /// Serve a ledger over gRPC and HTTP, with its portal
    Serve(commands::serve::Args),
    /// Meter this node's GPUs, and send the samples to a server
    Collect(commands::collect::Args),
    /// Show what this node's NVML supports, and whether the server is reachable
    Doctor(commands::doctor::Args),
    /// List the collectors, with last contact, backlog, clock skew and version
    Nodes(commands::nodes::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => args.run().await,
            Self::Init(args) => args.run(),
            Self::Reconcile(args) => args.run().await,
            Self::Import(args) => args.run().await,
            Self::Statement(args) => args.run().await,
            Self::Close(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::Balances(args) => args.run().await,
            Self::Feed(args) => args.run().await,
            Self::Facts(args) => args.run().await,
            Self::History(args) => args.run().await,
            Self::Withdraw(args) => args.run().await,
            Self::Usage(args) => args.run().await,
            Self::Audit(args) => args.run().await,
            Self::Bundle(args) => args.run().await,
            Self::Key(args) => args.run().await,
            Self::Checkpoint(args) => args.run().await,
            Self::Token(args) => args.run().await,
            Self::Approvals(args) => args.run().await,
            Self::Verify(args) => args.run(),
            Self::Serve(args) => args.run().await,
            Self::Collect(args) => args.run().await,
            Self::Doctor(args) => args.run().await,
            Self::Nodes(args) => args.run().await,
        }
    }
}

fn exit_code(error: &anyhow::Error) -> ExitCode {
    let details = error.downcast_ref::<tonic::Status>().and_then(StatusExt::get_details_error_info);
    if error.is::<commands::close::Blocked>() {
        ExitCode::from(3)
    } else if details.is_some_and(|it| it.reason == "APPROVAL_REQUIRED") {
        ExitCode::from(4)
    } else {
        ExitCode::FAILURE
    }
}

fn main() -> ExitCode {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let command = Cli::parse().command;
    let is_daemon = matches!(command, Command::Serve(_) | Command::Collect(_));
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(if is_daemon { "warn,gpuledger=info" } else { "warn" }));
    (tracing_subscriber::fmt().with_env_filter(filter).with_target(false))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    // A collector shares its node with customers' jobs, and needs no thread for each core nor huge pages.
    let mut builder = match command {
        Command::Collect(_) => {
            let _ = rustix::thread::disable_transparent_huge_pages(true);
            tokio::runtime::Builder::new_current_thread()
        }
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let outcome = builder.enable_all().build().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::complain(&error);
            exit_code(&error)
        }
    }
}
