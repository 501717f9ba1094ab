//! `gpuledger verify`: the one command that asks no server, since it trusts none.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_bundle::{FILES, MANIFEST, VerifiedBundle, verify_bundle, verify_ledger};
use gpuledger_core::{Sample, Utilization};
use gpuledger_ledger::Ledger;
use gpuledger_proof::VerifierKey;
use serde_json::{Value, json};
use tempfile::TempDir;
use zip::ZipArchive;

use crate::against::Against;
use crate::connection::temporary_folder;
use crate::credentials::{read_small, trimmed};
use crate::output::{self, Output};

/// The text lists this many differences. The JSON has them all.
const DIFFERENCES_SHOWN_MAX: usize = 50;
/// A bundle's files are mostly packed already, so a zip file that swells more than this is no bundle.
const SWELLING_MAX: u64 = 200;

/// Check a bundle or a whole ledger, and recompute its statements
///
/// It calls no server. See docs/reference/auditing.md#what-verify-checks.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger verify acme-06 --key provider.key
  gpuledger verify --data ledger --key provider.key")]
pub(crate) struct Args {
    /// A bundle's folder, or its zip file from the portal
    #[arg(
        value_name = "BUNDLE",
        required_unless_present = "data",
        conflicts_with = "data",
        requires = "key"
    )]
    bundle: Option<PathBuf>,
    /// A public key that you trust, as `gpuledger key` prints it, or a file that holds one
    ///
    /// It is required for a bundle, and may be repeated.
    #[arg(long, value_name = "KEY", value_parser = key)]
    key: Vec<VerifierKey>,
    /// An earlier bundle, or a close's checkpoint: prove that the log has only grown since
    #[arg(long, value_name = "PATH", conflicts_with = "data")]
    earlier: Option<PathBuf>,
    /// Also write the bundle's samples to this CSV file, to recompute with other tools
    #[arg(long, value_name = "FILE", conflicts_with = "data")]
    samples: Option<PathBuf>,
    /// Check the whole ledger in this folder in place of a bundle, and change nothing in it
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    against: Against,
}

/// Reads `--key`, which is a key or the name of a file that holds one.
pub(super) fn key(text: &str) -> Result<VerifierKey, String> {
    let path = Path::new(text);
    let bytes =
        if path.is_file() { read_small(path).map_err(|error| error.to_string())? } else { text.into() };
    trimmed(&bytes).parse().map_err(|error| format!("{error}"))
}

/// If `path` is a zip file, a temporary folder with the bundle that is in it.
fn unzipped(path: &Path) -> Result<Option<TempDir>> {
    let file = File::open(path).ok().filter(|_| path.is_file());
    let Some(mut archive) = file.and_then(|file| ZipArchive::new(file).ok()) else { return Ok(None) };
    let folder = temporary_folder()?;
    let mut room = path.metadata()?.len().saturating_mul(SWELLING_MAX);
    // Only the bundle's own names are taken, so the zip file does not choose where to write.
    for name in FILES.into_iter().chain([MANIFEST]) {
        let unreadable = || format!("{name} cannot be read from {}; download it again", path.display());
        let mut entry = archive.by_name(name).with_context(unreadable)?.take(room);
        room -= std::io::copy(&mut entry, &mut File::create(folder.path().join(name))?)
            .with_context(unreadable)?;
        ensure!(room > 0, "{} unpacks to far more than a bundle would; download it again", path.display());
    }
    Ok(Some(folder))
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (lines, value) = match (&self.bundle, &self.data) {
            (Some(path), _) => self.bundle(path)?,
            (None, data) => self.ledger(data.as_ref().context("give a bundle's folder, or --data")?)?,
        };
        self.output.show_lines(&lines, &value)
    }

    fn bundle(&self, path: &Path) -> Result<(Vec<String>, Value)> {
        let unpacked = unzipped(path)?;
        let path = unpacked.as_ref().map_or(path, TempDir::path);
        let bundle = verify_bundle(path, &self.key)?;
        for name in path.read_dir()?.flatten().map(|entry| entry.file_name()) {
            if name != MANIFEST && FILES.iter().all(|known| name != *known) {
                output::note(&format!("{} is no part of the bundle, and was not checked", name.display()));
            }
        }
        let follows = |earlier: &Path| {
            let unpacked = unzipped(earlier)?;
            anyhow::Ok(bundle.check_follows(unpacked.as_ref().map_or(earlier, TempDir::path))?)
        };
        let earlier = self.earlier.as_deref().map(follows).transpose()?;
        if let Some(file) = &self.samples {
            crate::drafts::write_file(file, |draft| write_samples(&bundle, draft))
                .with_context(|| format!("{} cannot be written", file.display()))?;
        }

        let statement = &bundle.statement;
        let size = bundle.checkpoint.size;
        let sample_count = bundle.sample_count();
        let due = statement.money.as_ref().map_or("", |money| &money.due);
        let mut lines = vec![
            format!(
                "Verified: statement {} for {}, {}, with {due} {} due.",
                statement.number(),
                statement.contract,
                statement.period,
                statement.currency_code
            ),
            format!("It is signed, and in a log of {size} entries."),
            format!(
                "Every figure was recomputed. Facts: {}. Samples: {sample_count}. None is missing.",
                bundle.fact_count
            ),
        ];
        if bundle.copy_count > 0 {
            let count = bundle.copy_count;
            lines.push(format!("Facts that are signed copies, without the provider's remarks or a proof of their own: {count}."));
        }
        if let Some(earlier) = &earlier {
            lines.push(format!("The log was only appended to since it had {} entries.", earlier.size));
        }
        let mut value = json!({
            "statement": output::json(statement)?,
            "tree_size": size,
            "earlier_tree_size": earlier.map(|earlier| earlier.size),
            "fact_count": bundle.fact_count,
            "copy_count": bundle.copy_count,
            "sample_count": sample_count,
        });
        if let Some(comparison) = self.against.compare(&bundle)? {
            lines.push(String::new());
            lines.extend(
                gpuledger_render::comparison(&comparison, DIFFERENCES_SHOWN_MAX).lines().map(str::to_owned),
            );
            let fields = output::json(&comparison)?;
            if let Some(file) = &self.against.out {
                output::deliver(format!("{fields:#}\n").as_bytes(), true, Some(file))?;
            }
            if let (Value::Object(all), Value::Object(fields)) = (&mut value, fields) {
                all.extend(fields);
            }
        }
        Ok((lines, value))
    }

    fn ledger(&self, path: &Path) -> Result<(Vec<String>, Value)> {
        let ledger = Ledger::open_copy(path)?;
        let checked = verify_ledger(&ledger, &self.key)?;

        let size = ledger.tree_size();
        let count = checked.statement_count;
        let signed = checked.signed_entry_count;
        let samples = checked.samples;
        let mut lines = vec![
            format!("Verified: {}.", path.display()),
            format!("Statements recomputed: {count}."),
            format!("Log entries: {size}, of which signed by a close: {signed}."),
            format!("Samples: {} in the log, and {} not yet.", samples.in_segments, samples.in_logs),
        ];
        if self.key.is_empty() {
            lines.push("The keys are the ledger's own word. Give --key to check them.".to_owned());
        }
        let value = json!({
            "statement_count": count,
            "tree_size": size,
            "signed_tree_size": signed,
            "sample_count": samples.in_segments,
            "uncommitted_sample_count": samples.in_logs,
        });
        Ok((lines, value))
    }
}

fn write_samples(bundle: &VerifiedBundle, file: impl Write) -> Result<()> {
    let mut file = BufWriter::new(file);
    writeln!(file, "gpu,start,end,utilization,sm_activity,tensor_activity,memory_used_mib,energy_joules")?;
    let percent =
        |share: Utilization| format!("{}.{:02}", share.basis_points() / 100, share.basis_points() % 100);
    for of_gpu in bundle.samples() {
        let (gpu, samples) = of_gpu?;
        // Without the mark, a spreadsheet would run such an id as a formula.
        let mark = if gpu.as_str().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        let gpu = format!("\"{mark}{}\"", gpu.as_str().replace('"', "\"\""));
        for Sample {
            span, utilization, sm_activity, tensor_activity, memory_used_mib, energy_joules, ..
        } in samples
        {
            let shares = [utilization, sm_activity, tensor_activity]
                .map(|share| share.map(percent).unwrap_or_default());
            let counts = [memory_used_mib, energy_joules]
                .map(|count| count.map(|count| count.to_string()).unwrap_or_default());
            writeln!(file, "{gpu},{},{},{},{}", span.start, span.end, shares.join(","), counts.join(","))?;
        }
    }
    Ok(file.flush()?)
}
