//! The `gpuledger` command: argument parsing and wiring.

#![forbid(unsafe_code)]

mod against;
mod commands;
mod config;
mod connection;
mod credentials;
mod drafts;
mod files;
mod flags;
mod letterhead;
mod living_demo;
mod observability;
mod output;
mod selection;
mod sharing;
mod signals;
mod upload;

use std::os::unix::process::CommandExt;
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

/// A wrong setting exits with the code that clap gives a wrong flag.
const USAGE_EXIT_CODE: u8 = 2;
const BLOCKED_EXIT_CODE: u8 = 3;
const APPROVAL_REQUIRED_EXIT_CODE: u8 = 4;

/// GPU metering and billing reconciliation
///
/// A command that works on a ledger takes either `--data DIR`, to open the ledger's folder, or `--server
/// URL`, to call a running server. The results are the same, but only a server applies roles and approvals.
/// Only one process at a time can have a folder open.
///
/// See docs/reference/output.md for JSON output and exit codes.
#[derive(Parser)]
#[command(name = "gpuledger", version = env!("GPULEDGER_VERSION"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// A TOML file of settings [default: the variable GPULEDGER_CONFIG]
    ///
    /// It sets the flags of `serve` and `collect`, and how other commands reach a server. Flags and
    /// environment variables override it. See docs/reference/operations.md#configuration.
    #[arg(long, global = true, value_name = "FILE", help_heading = "Everywhere")]
    config: Option<PathBuf>,
    /// The format of the log on standard error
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

// Each command's help is the doc comment on its arguments.
#[derive(Subcommand)]
enum Command {
    Demo(commands::demo::Args),
    Init(commands::init::Args),
    Reconcile(commands::reconcile::Args),
    Import(commands::import::Args),
    Statement(commands::statement::Args),
    Close(commands::close::Args),
    Forecast(commands::forecast::Args),
    Explain(commands::explain::Args),
    Balances(commands::balances::Args),
    ReportUse(commands::report_use::Args),
    Spendable(commands::spendable::Args),
    Events(commands::events::Args),
    Postings(commands::postings::Args),
    Feed(commands::feed::Args),
    Facts(commands::facts::Args),
    History(commands::history::Args),
    Withdraw(commands::withdraw::Args),
    Usage(commands::usage::Args),
    Report(commands::report::Args),
    WhatIf(commands::what_if::Args),
    Audit(commands::audit::Args),
    Sample(commands::sample::Args),
    Changes(commands::changes::Args),
    Bundle(commands::bundle::Args),
    Verify(commands::verify::Args),
    Key(commands::key::Args),
    Checkpoint(commands::checkpoint::Args),
    #[command(subcommand)]
    Token(commands::token::Command),
    Link(commands::link::Args),
    Approvals(commands::approvals::Args),
    #[command(subcommand)]
    Disputes(commands::disputes::Command),
    Serve(commands::serve::Args),
    Collect(commands::collect::Args),
    Doctor(commands::doctor::Args),
    Nodes(commands::nodes::Args),
    Backup(commands::backup::Args),
    Restore(commands::restore::Args),
    Resume(commands::resume::Args),
    Share(commands::share::Args),
    Export(commands::export::Args),
    Completions(commands::manual::Completions),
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
            Self::Forecast(args) => args.run().await,
            Self::Explain(args) => args.run().await,
            Self::Balances(args) => args.run().await,
            Self::ReportUse(args) => args.run().await,
            Self::Spendable(args) => args.run().await,
            Self::Postings(args) => args.run().await,
            Self::Events(args) => args.run().await,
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
            Self::Disputes(args) => args.run().await,
            Self::Sample(args) => args.run().await,
            Self::Changes(args) => args.run().await,
            Self::Link(args) => args.run().await,
            Self::Verify(args) => args.run(),
            Self::Serve(args) => args.run().await,
            Self::Collect(args) => args.run().await,
            Self::Doctor(args) => args.run().await,
            Self::Nodes(args) => args.run().await,
            Self::Backup(args) => args.run().await,
            Self::Restore(args) => args.run(),
            Self::Resume(args) => args.run().await,
            Self::Share(args) => args.run(),
            Self::Export(args) => args.run().await,
            Self::Completions(args) => args.run(Cli::command()),
            Self::Man(args) => args.run(Cli::command()),
        }
    }
}

fn exit_code(error: &anyhow::Error) -> ExitCode {
    let details = error.downcast_ref::<tonic::Status>().and_then(StatusExt::get_details_error_info);
    if error.is::<commands::close::Blocked>() {
        ExitCode::from(BLOCKED_EXIT_CODE)
    } else if details.is_some_and(|details| details.reason == "APPROVAL_REQUIRED") {
        ExitCode::from(APPROVAL_REQUIRED_EXIT_CODE)
    } else {
        ExitCode::FAILURE
    }
}

/// Runs `command` on a new runtime, with logging and any exporters set up.
fn run(command: Command, log_format: Format) -> anyhow::Result<()> {
    let daemon = match command {
        Command::Serve(_) => Some(Daemon::Server),
        Command::Collect(_) => Some(Daemon::Collector),
        _ => None,
    };
    // A collector shares its node with customers' jobs, and needs no thread for each core.
    let mut builder = match command {
        Command::Collect(_) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(async {
        let exporters = observability::start(daemon, log_format)?;
        let outcome = command.run().await;
        exporters.finish().await;
        outcome
    });
    runtime.shutdown_background();
    outcome
}

/// Replaces this process with a new one that has the same id and arguments, if `error` asks for that.
fn restart_if_due(error: anyhow::Error, program: std::io::Result<PathBuf>) -> anyhow::Result<()> {
    if !error.is::<commands::serve::MustRestart>() {
        return Err(error);
    }
    let failure = std::process::Command::new(program?).args(std::env::args_os().skip(1)).exec();
    Err(anyhow::Error::from(failure).context("the server cannot start again"))
}

fn main() -> ExitCode {
    // Reading the flags would already fill several huge pages, which a collector cannot spare.
    let were_disabled = transparent_huge_pages_are_disabled().unwrap_or(false);
    let _ = disable_transparent_huge_pages(true);
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();

    let line = match config::settings::complete(Cli::command(), std::env::args_os().collect()) {
        Ok(line) => line,
        Err(error) => {
            output::complain(&error);
            return ExitCode::from(USAGE_EXIT_CODE);
        }
    };
    let Cli { command, log_format, .. } = Cli::parse_from(line);
    if !matches!(command, Command::Collect(_)) {
        let _ = disable_transparent_huge_pages(were_disabled);
    }

    // This is asked now, since an upgrade of the package takes the running file's name away.
    let program = std::env::current_exe();
    match run(command, log_format).or_else(|error| restart_if_due(error, program)) {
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
