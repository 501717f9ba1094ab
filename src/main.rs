//! The `gpuledger` command: argument parsing and wiring.

#![forbid(unsafe_code)]

mod commands;
mod connection;
mod credentials;
mod files;
mod flags;
mod letterhead;
mod observability;
mod output;
mod settings;
mod signals;
mod upload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};
use tonic_types::StatusExt;

use observability::Daemon;
use output::Format;

/// A large ledger is millions of small values, and the system's allocator doubles the time to read it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// As for a flag that is wrong.
const USAGE_EXIT_CODE: u8 = 2;

/// GPU metering and billing reconciliation
#[derive(Parser)]
#[command(name = "gpuledger", version = env!("GPULEDGER_VERSION"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// A TOML file of settings, below variables and flags [default: the variable GPULEDGER_CONFIG]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Everywhere")]
    config: Option<PathBuf>,
    /// How the log on standard error is written
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        help_heading = "Everywhere"
    )]
    log_format: Format,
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
    /// Report utilization as owners, lenders and buyers ask about it
    Report(commands::report::Args),
    /// Compare owning, renting and paying per token, and say whether the decision flips
    WhatIf(commands::what_if::Args),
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
    /// Add a backup of a ledger, which may be running, to a folder or a bucket
    Backup(commands::backup::Args),
    /// Restore a backup into a new folder, and verify it
    Restore(commands::restore::Args),
    /// Let a restored ledger sign again, after the last statement that was ever issued
    Resume(commands::resume::Args),
    /// Write samples, hourly usage and statement lines as Parquet
    Export(commands::export::Args),
    /// Print completions for a shell
    Completions(commands::manual::Completions),
    /// Write the man pages
    Man(commands::manual::Man),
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
            Self::Report(args) => args.run().await,
            Self::WhatIf(args) => args.run(),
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
            Self::Backup(args) => args.run().await,
            Self::Restore(args) => args.run(),
            Self::Resume(args) => args.run().await,
            Self::Export(args) => args.run().await,
            Self::Completions(args) => args.run(Cli::command()),
            Self::Man(args) => args.run(Cli::command()),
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
    // Reading the flags would already fill several huge pages, which a collector cannot spare.
    let were_disabled = transparent_huge_pages_are_disabled().unwrap_or(false);
    let _ = disable_transparent_huge_pages(true);
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let Cli { command, log_format, .. } =
        match settings::complete(Cli::command(), std::env::args_os().collect()) {
            Ok(line) => Cli::parse_from(line),
            Err(error) => {
                output::complain(&error);
                return ExitCode::from(USAGE_EXIT_CODE);
            }
        };
    let daemon = match command {
        Command::Serve(_) => Some(Daemon::Server),
        Command::Collect(_) => Some(Daemon::Collector),
        _ => None,
    };
    // A collector shares its node with customers' jobs, and needs no thread for each core.
    let mut builder = match command {
        Command::Collect(_) => tokio::runtime::Builder::new_current_thread(),
        _ => {
            let _ = disable_transparent_huge_pages(were_disabled);
            tokio::runtime::Builder::new_multi_thread()
        }
    };
    let outcome = builder.enable_all().build().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            let exporters = observability::start(daemon, log_format)?;
            let outcome = command.run().await;
            exporters.finish().await;
            outcome
        });
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            match log_format {
                Format::Json if tracing::enabled!(tracing::Level::ERROR) => {
                    tracing::error!("{}", output::describe(&error))
                }
                _ => output::complain(&error),
            }
            exit_code(&error)
        }
    }
}
