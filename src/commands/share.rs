//! `gpuledger share`

use std::path::PathBuf;

use anyhow::{Context, Result};
use gpuledger_cluster::{MovedIn, move_in};
use gpuledger_ledger::SAVED_BYTES_MIN;
use serde_json::json;

use super::restore::describe_not_recomputed;
use crate::output::Output;
use crate::sharing::SharedFlags;

/// Move an embedded ledger into PostgreSQL and a shared store, and verify it there
///
/// Stop its server first. The folder is a cache from then on, which only `serve --shared-log` opens. It is safe to
/// run again. Follow docs/guides/run-several-servers.md.
#[derive(clap::Args)]
#[command(mut_arg("shared_log", |flag| flag.required(true).env("GPULEDGER_SHARED_LOG").hide_env_values(true)))]
pub(crate) struct Args {
    /// The ledger's folder
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    shared: SharedFlags,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let parts = self.shared.check(&self.data, None)?.context("give --shared-log")?;
        let Some(MovedIn { position, verified, is_held }) = move_in(&parts.open(SAVED_BYTES_MIN)?)? else {
            let line = format!("{} is a cache of this shared ledger already.", self.data.display());
            return self.output.show_lines(&[line], &json!({ "moved": false }));
        };

        let sample_count = verified.samples.in_segments + verified.samples.in_logs;
        let (not_recomputed_lines, not_recomputed) = describe_not_recomputed(&verified);
        let mut lines = vec![format!(
            "Moved in up to position {position}, and verified. Statements recomputed: {}. Samples: {sample_count}.",
            verified.statement_count
        )];
        lines.extend(not_recomputed_lines);
        lines.push(format!(
            "{} is now a cache. Give every server the same --shared-log, --shared-store and --keys.",
            self.data.display()
        ));
        if is_held {
            lines.push("It signs nothing until you run `gpuledger resume --server URL`.".to_owned());
        }
        let value = json!({
            "moved": true,
            "position": position,
            "statement_count": verified.statement_count,
            "not_recomputed": not_recomputed,
            "sample_count": sample_count,
            "held": is_held,
        });
        self.output.show_lines(&lines, &value)
    }
}
