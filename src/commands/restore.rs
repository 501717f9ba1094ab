//! `gpuledger restore`

use std::path::{Path, PathBuf};

use anyhow::Result;
use gpuledger_api::clock;
use gpuledger_backup::{Backup, Restoration, Restore};
use gpuledger_bucket::{Bucket, Target};
use gpuledger_bundle::VerifiedLedger;
use gpuledger_proof::VerifierKey;
use serde_json::{Value, json};

use super::backup::describe;
use crate::flags::Actor;
use crate::output::{Output, flag};

/// Restore a backup into a new folder, and verify it
///
/// Checks the backup's hashes and signatures. A statement that cannot be recomputed is listed, and does not
/// stop the restore. The restored ledger signs nothing until you run `resume`. Follow docs/guides/restore.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger restore --from backups --data restored")]
pub(crate) struct Args {
    /// A folder, or s3://BUCKET/PREFIX with credentials in the AWS_* variables
    #[arg(long, value_name = "TARGET", value_parser = flag::<Target>)]
    from: Target,
    /// A new or empty folder for the ledger
    #[arg(long, value_name = "DIR", required_unless_present = "list")]
    data: Option<PathBuf>,
    /// Restore the backup with this number [default: the newest]
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i64).range(1..))]
    backup: Option<i64>,
    /// Your copy of the ledger's `keys` folder, which no backup holds
    #[arg(long, value_name = "DIR")]
    private_keys: Option<PathBuf>,
    /// A public key that the ledger must have signed with, or a file that holds one; may be repeated
    #[arg(long, value_name = "KEY", value_parser = super::verify::key)]
    key: Vec<VerifierKey>,
    /// Do nothing if the folder already holds a ledger or a cache, which makes the command safe to repeat
    #[arg(long, requires = "data")]
    if_empty: bool,
    /// List the target's backups, and restore nothing
    #[arg(long, conflicts_with_all = ["data", "backup"])]
    list: bool,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    output: Output,
}

/// The statements that were not recomputed, in words and as JSON.
pub(super) fn describe_not_recomputed(verified: &VerifiedLedger) -> (Vec<String>, Vec<Value>) {
    let describe = |(number, why): &(i64, String)| {
        let line = format!("Statement {number} is whole and signed, but was not recomputed: {why}.");
        (line, json!({ "number": number, "reason": why }))
    };
    verified.not_recomputed.iter().map(describe).unzip()
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let bucket = Bucket::open(&self.from)?;
        match &self.data {
            Some(root) if self.if_empty && root.join("FORMAT").exists() => {
                let line = format!("{} is not empty, so nothing was restored.", root.display());
                self.output.show_lines(&[line], &json!({ "backup": null }))
            }
            Some(root) => self.restore(&bucket, root),
            None => self.list_backups(&bucket),
        }
    }

    fn list_backups(&self, bucket: &Bucket) -> Result<()> {
        let mut lines = Vec::new();
        let mut values = Vec::new();
        for number in gpuledger_backup::list(bucket)? {
            let (line, value) = describe(&Backup::read(bucket, number)?);
            lines.push(line);
            values.push(value);
        }
        if values.is_empty() {
            lines.push(format!("{} holds no backup.", self.from));
        }
        self.output.show_lines(&lines, &json!({ "backups": values }))
    }

    fn restore(&self, bucket: &Bucket, root: &Path) -> Result<()> {
        let restore = Restore {
            bucket,
            number: self.backup,
            root,
            keys: self.private_keys.as_deref(),
            trusted: &self.key,
        };
        let Restoration { backup, verified, last_statement_number, lacks_key } =
            restore.run((&self.actor.name(), clock::now()))?;

        let (line, value) = describe(&backup);
        let sample_count = verified.samples.in_segments + verified.samples.in_logs;
        let mut lines = vec![
            line,
            format!(
                "Restored to {}, and verified. Statements recomputed: {}. Samples: {sample_count}.",
                root.display(),
                verified.statement_count
            ),
        ];
        let (not_recomputed_lines, not_recomputed) = describe_not_recomputed(&verified);
        lines.extend(not_recomputed_lines);
        lines.extend([
            format!(
                "It takes samples and facts, but signs nothing yet. The backups know of statements up to \
                 {last_statement_number}."
            ),
            "Stop the old server for good, ask the billing system for the highest number that it has, and \
             run:"
                .to_owned(),
            format!(
                "  gpuledger resume --data {} --last-statement NUMBER{}",
                root.display(),
                if lacks_key { " --key-lost" } else { "" }
            ),
        ]);
        let value = json!({
            "backup": value,
            "statement_count": verified.statement_count,
            "not_recomputed": not_recomputed,
            "sample_count": sample_count,
            "last_statement_number": last_statement_number,
            "lacks_key": lacks_key,
        });
        self.output.show_lines(&lines, &value)
    }
}
