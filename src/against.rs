//! Reads a customer's own logs, and compares them with a verified bundle.

use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuledger_api::{fields, v1};
use gpuledger_bundle::VerifiedBundle;
use gpuledger_core::reconcile::compare::{Logs, Tolerances};
use gpuledger_core::{Millis, exact};
use gpuledger_import::{Item, Problems, expand};
use rust_decimal::Decimal;
use sha2::{Digest, Sha256};

use crate::files::{FileFlags, ZoneFlag};
use crate::flags::long_length;
use crate::output::{advice, note};

#[derive(clap::Args)]
#[command(next_help_heading = "Comparing with your own logs")]
pub(crate) struct Against {
    /// Telemetry or job logs of your own, in any format that `import` reads; a folder stands for its files
    ///
    /// Job logs are taken to be complete for the statement's period. Differences do not change the exit status.
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "data")]
    against: Vec<PathBuf>,
    /// By how many points an hour's mean utilization may differ [default: 15]
    #[arg(long, value_name = "POINTS", requires = "against", value_parser = points)]
    tolerate_points: Option<Decimal>,
    /// The longest gap, or billed time with no job, that is no difference [default: 5m]
    #[arg(long, value_name = "LENGTH", requires = "against", value_parser = long_length)]
    tolerate_time: Option<Millis>,
    /// Also write the comparison to this JSON file, which a dispute can have attached
    #[arg(long, value_name = "FILE", requires = "against")]
    pub(crate) out: Option<PathBuf>,
    #[command(flatten)]
    zone: ZoneFlag,
    #[command(flatten)]
    files: FileFlags,
}

fn points(text: &str) -> Result<Decimal, String> {
    let points = exact::parse_decimal(text).map_err(advice)?;
    let is_in_range = (Decimal::ZERO..=Decimal::ONE_HUNDRED).contains(&points);
    is_in_range.then_some(points).ok_or_else(|| "give a number from 0 to 100".to_owned())
}

fn sha256_of(path: &Path) -> std::io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut chunk = vec![0; 1 << 20];
    while let length @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..length]);
    }
    Ok(hex::encode(hasher.finalize()))
}

impl Against {
    /// `None` if no logs were given.
    pub(crate) fn compare(&self, bundle: &VerifiedBundle) -> Result<Option<v1::Comparison>> {
        if self.against.is_empty() {
            return Ok(None);
        }
        let statement = &bundle.statement;
        let mut logs = Logs::of(fields::span(statement.start_time, statement.end_time)?);
        let files = self.read_into(&mut logs)?;

        let defaults = Tolerances::default();
        let tolerances = Tolerances {
            utilization_points: self.tolerate_points.unwrap_or(defaults.utilization_points),
            stretch: self.tolerate_time.unwrap_or(defaults.stretch),
        };
        let compared = bundle.compare(&logs, &tolerances)?;
        // Logs of something else would otherwise pass for logs that agree.
        let named = compared.unmatched.first().map(|name| format!(" (they name {name})")).unwrap_or_default();
        ensure!(
            compared.totals.iter().any(|total| total.compared_hours > exact::zero()),
            "the bundle is verified, but the logs have nothing of its GPUs in {}{named}; check their dates, and give \
             --node, --time-zone or --pods if they need it",
            statement.period
        );
        Ok(Some(v1::Comparison::new(statement, files, &tolerances, &compared)))
    }

    /// One run reports the problems of every file.
    fn read_into(&self, logs: &mut Logs) -> Result<Vec<v1::ComparedFile>> {
        let options = self.files.options(&self.zone.time_zone)?;
        let mut files = Vec::new();
        let mut problems = Problems::default();
        for input in expand(&self.against)? {
            let mut take = |item| {
                match item {
                    Item::Change { change, .. } => logs.add_change(&change),
                    Item::Series(series) => logs.add_series(&series),
                    Item::Sighting(sighting) => logs.add_sighting(&sighting),
                    Item::Tally(_) => {}
                }
                ControlFlow::Continue(())
            };
            match gpuledger_import::read(&input, &options, &mut take) {
                Ok(notes) => notes.iter().for_each(|text| note(text)),
                Err(found) => problems.0.extend(found.0),
            }
            // A pipe cannot be read a second time, and so has no hash.
            let sha256 = input.path.is_file().then(|| sha256_of(&input.path)).transpose();
            files.push(v1::ComparedFile {
                name: input.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                sha256: sha256
                    .with_context(|| format!("{} cannot be read", input.path.display()))?
                    .unwrap_or_default(),
            });
        }
        ensure!(problems.0.is_empty(), problems);
        Ok(files)
    }
}
