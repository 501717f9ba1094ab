//! `gpuledger backup`

use std::io::{self, Cursor, Read};

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_api::v1::export_backup_response::Part;
use gpuledger_backup::{Backup, Taken, back_up};
use gpuledger_bucket::{Bucket, Target};
use gpuledger_core::Millis;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tonic::{Status, Streaming};

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::long_length;
use crate::output::{self, Output, flag};

/// Add a backup of a ledger to a folder or a bucket
///
/// Prints the backup's number and the bytes copied. With `--server`, the ledger stays in use meanwhile. See
/// docs/reference/operations.md#backups.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger backup --to backups --data ledger")]
pub(crate) struct Args {
    /// A folder, or s3://BUCKET/PREFIX with credentials in the AWS_* variables
    #[arg(long, value_name = "TARGET", value_parser = flag::<Target>)]
    to: Target,
    /// Then delete the target's backups that are older than this, but never the newest [default: delete none]
    #[arg(long, value_name = "LENGTH", value_parser = long_length)]
    keep: Option<Millis>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

/// The answer to ExportBackup, for a thread that may block.
struct Download {
    parts: Streaming<v1::ExportBackupResponse>,
    unread: Cursor<Vec<u8>>,
}

fn failure(status: Status) -> io::Error {
    io::Error::other(output::describe(&status.into()))
}

impl Download {
    fn start(mut client: Client, request: v1::ExportBackupRequest) -> io::Result<(v1::BackupOutline, Self)> {
        let parts = Handle::current().block_on(client.export_backup(request)).map_err(failure)?.into_inner();
        let mut download = Self { parts, unread: Cursor::default() };
        let Part::Outline(outline) = download.next()? else {
            return Err(io::Error::other("the server sent no outline"));
        };
        Ok((outline, download))
    }

    fn next(&mut self) -> io::Result<Part> {
        let answer = Handle::current().block_on(self.parts.message()).map_err(failure)?;
        answer
            .and_then(|answer| answer.part)
            .ok_or_else(|| io::Error::other("the backup was cut short; run it again"))
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.position() == self.unread.get_ref().len() as u64 {
            let Part::Content(bytes) = self.next()? else {
                return Err(io::Error::other("the server sent a second outline"));
            };
            self.unread = Cursor::new(bytes);
        }
        self.unread.read(buffer)
    }
}

/// Describes a backup in words, and as JSON.
pub(super) fn describe(backup: &Backup) -> (String, Value) {
    let number = backup.number;
    let time = backup.time().to_string();
    let v1::BackupOutline { position, last_statement_number, .. } = &backup.outline;
    let line =
        format!("Backup {number}, of {time}: position {position}, last statement {last_statement_number}.");
    let value = json!({ "number": number, "time": time, "position": position, "last_statement_number": last_statement_number });
    (line, value)
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let take = async |client: Client| {
            let bucket = Bucket::create(&self.to)?;
            let keep = self.keep;
            let work = move || back_up(&bucket, keep, |request| Download::start(client, request));
            Ok(tokio::task::spawn_blocking(work).await??)
        };
        let Taken { backup, is_new, copied_bytes } = self.place.with(IfAbsent::Refuse, take).await?;
        let (line, value) = describe(&backup);
        if backup.number == 1 && is_new {
            output::note(
                "the signing key is in no backup; keep a copy of the ledger's folder `keys` as a secret",
            );
        }
        let news = if is_new {
            format!("Copied {copied_bytes} bytes to {}.", self.to)
        } else {
            "Nothing has changed since.".to_owned()
        };
        self.output.show_lines(
            &[line, news],
            &json!({ "backup": value, "new": is_new, "copied_bytes": copied_bytes }),
        )
    }
}
