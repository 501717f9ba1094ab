//! `gpuledger import`

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use gpuledger_api::{clock, v1};
use gpuledger_core::Span;
use gpuledger_import::{Backfill, Input, Tally, parse_time};
use serde_json::{Value, json};
use tonic::codegen::http::{HeaderName, HeaderValue};

use crate::connection::{IfAbsent, Place};
use crate::credentials::read_small;
use crate::files::{FileFlags, ZoneFlag};
use crate::flags::Actor;
use crate::output::{self, Output, advice};
use crate::upload::Upload;

/// Add files, or a Prometheus server's history, to a ledger
///
/// Stores all of the input or none of it. Prints what it read and left out of each file, and how many facts
/// of each kind were added, amended, withdrawn or already there. With `--data`, a new or empty folder becomes
/// a ledger.
///
/// See docs/reference/input-files.md for the files, and docs/reference/existing-data.md for logs and
/// Prometheus.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger import examples/demo --data ledger")]
pub(crate) struct Args {
    /// Files or folders, read in this order; - is standard input
    #[arg(required_unless_present = "prometheus", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Backfill GPU metrics from this Prometheus, after any files; a token for it goes in PROMETHEUS_TOKEN
    #[arg(long, value_name = "URL", requires_all = ["from", "to"])]
    prometheus: Option<String>,
    /// The start of the time range to backfill
    #[arg(long, value_name = "TIME", requires = "prometheus")]
    from: Option<String>,
    /// The end of the time range to backfill
    #[arg(long, value_name = "TIME", requires = "prometheus")]
    to: Option<String>,
    /// Backfill only the series with these labels, such as cluster="a"
    #[arg(long = "match", value_name = "MATCHERS", requires = "prometheus")]
    matchers: Option<String>,
    /// The certificate authority to trust for Prometheus, in place of the public ones
    #[arg(long, value_name = "PEM", requires = "prometheus")]
    prometheus_ca: Option<PathBuf>,
    /// An extra header to send to Prometheus, such as "X-Scope-OrgID: team"; may be repeated
    #[arg(long, value_name = "NAME: VALUE", requires = "prometheus", value_parser = header)]
    prometheus_header: Vec<(String, String)>,
    #[command(flatten)]
    place: Place,
    /// Show what would change, with each amount due before and after, and store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    actor: Actor,
    /// The revision of the files of samples; raise it to bring back samples that were withdrawn
    #[arg(long, value_name = "NUMBER", default_value_t = 0, value_parser = clap::value_parser!(i64).range(0..))]
    sample_revision: i64,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    zone: ZoneFlag,
    #[command(flatten)]
    files: FileFlags,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once([':', '=']).map(|(name, value)| (name.trim(), value.trim()));
    let is_sound = |(name, value): &(&str, &str)| {
        HeaderName::from_bytes(name.as_bytes()).is_ok() && HeaderValue::from_str(value).is_ok()
    };
    let (name, value) = parts.filter(is_sound).ok_or("write it as \"NAME: VALUE\", in ASCII")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// What was read from each input, for the JSON.
fn tallies_json(tallies: &[(PathBuf, Tally)]) -> Value {
    let tally_json = |(path, tally): &(PathBuf, Tally)| {
        let left_out: Vec<Value> =
            tally.left_out.iter().map(|(why, count)| json!({ "reason": why, "count": count })).collect();
        json!({
            "path": path.to_string_lossy(),
            "unit": tally.unit,
            "read_count": tally.read_count,
            "recorded_count": tally.recorded_count(),
            "left_out": left_out,
        })
    };
    tallies.iter().map(tally_json).collect()
}

impl Args {
    fn backfill(&self, url: &str) -> Result<Backfill> {
        let time = |flag: &str, text: &Option<String>| {
            parse_time(text.as_deref().unwrap_or_default(), &self.zone.time_zone)
                .map_err(|invalid| anyhow!("{flag}: {}", advice(invalid)))
        };
        let start = time("--from", &self.from)?;
        let end = time("--to", &self.to)?.min(clock::now());
        ensure!(start < end, "--from must be before --to, and in the past");
        Ok(Backfill {
            url: if url.contains("://") { url.to_owned() } else { format!("http://{url}") },
            span: Span::new(start, end),
            matchers: self.matchers.clone().unwrap_or_default(),
            token: std::env::var("PROMETHEUS_TOKEN").ok(),
            headers: self.prometheus_header.clone(),
            authority: self.prometheus_ca.as_deref().map(read_small).transpose()?,
        })
    }

    pub(crate) async fn run(self) -> Result<()> {
        let mut upload = Upload::new(&self.paths, self.files.options(&self.zone.time_zone)?)?;
        if let Some(url) = &self.prometheus {
            upload.add(Input::of_prometheus(self.backfill(url)?));
        }
        let commit = v1::ImportCommit {
            request_id: String::new(),
            validate_only: self.dry_run,
            actor: self.actor.name(),
            sample_revision: self.sample_revision,
        };
        let if_absent = if self.dry_run { IfAbsent::Pretend } else { IfAbsent::Create };
        let (answer, tallies) =
            self.place.with(if_absent, async |mut client| upload.send(&mut client, commit).await).await?;

        let mut lines: Vec<String> =
            tallies.iter().map(|(path, tally)| format!("{}: {tally}", path.display())).collect();
        lines.push(String::new());
        lines.extend(gpuledger_render::import(&answer, self.dry_run).lines().map(str::to_owned));
        let mut value = output::json(&answer)?;
        value["inputs"] = tallies_json(&tallies);
        self.output.show_lines(&lines, &value)
    }
}
