//! `gpuledger collect`

use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gpuledger_api::v1;
use gpuledger_collector::{Collector, Delivered, Driver, Sampling};
use gpuledger_core::{Millis, StreamId};
use gpuledger_import::{Item, Options, expand};
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::transport::Endpoint;

use crate::connection::endpoint;
use crate::files::{FileFlags, ZoneFlag, interval};
use crate::output::{self, advice};
use crate::signals::stop_request;

/// A replayed batch is closed once it holds this many samples and series.
const BATCH_WEIGHT: usize = 4096;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server, such as http://127.0.0.1:7420
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    server: Endpoint,
    /// The folder in which samples wait until the server has them
    #[arg(long, value_name = "DIR")]
    spool: PathBuf,
    /// How much may wait there
    #[arg(long, value_name = "MIB", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    spool_limit_mib: u32,
    /// The NVML library [default: libnvidia-ml.so.1 on the library path]
    #[arg(long, value_name = "PATH", conflicts_with = "replay")]
    nvml_lib: Option<PathBuf>,
    /// How often each GPU is read
    #[arg(long, value_name = "LENGTH", default_value = "1s", value_parser = interval, conflicts_with = "replay")]
    poll_every: Millis,
    /// How long a sample is
    #[arg(long, value_name = "LENGTH", default_value = "10s", value_parser = interval, conflicts_with = "replay")]
    report_every: Millis,
    /// Send a file of samples or an nvidia-smi log instead, and exit once the server has all of it
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    #[command(flatten)]
    zone: ZoneFlag,
    #[command(flatten)]
    files: FileFlags,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let open =
            || Collector::open(&self.spool, u64::from(self.spool_limit_mib) << 20, self.server.clone());
        let Some(path) = &self.replay else {
            let (sampling, driver) = (self.sampling()?, Driver::load(self.nvml_lib.as_deref())?);
            let Delivered { accepted_count, is_complete, .. } =
                open()?.meter(driver, sampling, stop_request()?).await?;
            let rest = if is_complete { "the spool is empty" } else { "the rest is sent at the next start" };
            tracing::info!(samples_delivered = accepted_count, "stopped; {rest}");
            return Ok(());
        };
        let collector = open()?;
        let (stream, batches) = prepare(path, &self.files.options(&self.zone.time_zone)?, &self.spool)?;
        let Delivered { accepted_count, duplicate_count, refused_count, is_complete } =
            collector.replay(&stream, batches, stop_request()?).await?;
        output::print(&format!(
            "Samples accepted: {accepted_count}. Already on the server: {duplicate_count}.\n"
        ))?;
        ensure!(refused_count == 0, "the server refused {refused_count} samples; the log above says why");
        ensure!(is_complete, "stopped before all was sent; run it again, and nothing is counted twice");
        Ok(())
    }

    fn sampling(&self) -> Result<Sampling> {
        ensure!(
            self.poll_every <= self.report_every,
            "--poll-every is longer than --report-every; shorten it"
        );
        ensure!(
            !self.files.describe_a_file(),
            "the flags for reading files need --replay; see --poll-every for NVML"
        );
        let host = || rustix::system::uname().nodename().to_string_lossy().parse();
        let node = (self.files.node.clone().map_or_else(host, Ok))
            .map_err(|fault| anyhow!("the host's name will not do ({}); give --node", advice(fault)))?;
        Ok(Sampling { node, poll_interval: self.poll_every, report_interval: self.report_every })
    }
}

/// Reads the whole recording into a scratch file first, so that a fault in it sends nothing and its
/// content can name its stream: the same recording always makes the same batches.
fn prepare(
    path: &Path,
    options: &Options,
    scratch_folder: &Path,
) -> Result<(StreamId, impl Iterator<Item = std::io::Result<Vec<v1::Series>>> + use<>)> {
    let failed = || format!("a scratch file in {} failed", scratch_folder.display());
    let mut scratch = BufWriter::new(tempfile::tempfile_in(scratch_folder).with_context(failed)?);
    let (mut hasher, mut lengths) = (Sha256::new(), Vec::new());
    let mut put = |batch: v1::SampleBatch| {
        let bytes = batch.encode_length_delimited_to_vec();
        hasher.update(&bytes);
        lengths.push(bytes.len());
        scratch.write_all(&bytes).with_context(failed)
    };
    let (mut batch, mut weight) = (v1::SampleBatch::default(), 0);
    for input in expand(&[path.to_owned()])? {
        let mut take = |item: Item| {
            let Item::Series(series) = item else {
                bail!("{} holds facts, not samples; load it with gpuledger import", input.path.display());
            };
            weight += series.samples.len() + 1;
            batch.series.push((&series).into());
            if weight >= BATCH_WEIGHT {
                weight = 0;
                put(std::mem::take(&mut batch))?;
            }
            Ok(())
        };
        let mut taken = Ok(());
        let notes = gpuledger_import::read(&input, options, &mut |item| {
            taken = take(item);
            if taken.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        taken?;
        notes?.iter().for_each(|text| output::note(text));
    }
    if weight > 0 {
        put(batch)?;
    }
    let mut scratch =
        BufReader::new(scratch.into_inner().map_err(|it| it.into_error()).with_context(failed)?);
    scratch.rewind().with_context(failed)?;
    let batches = lengths.into_iter().map(move |length| {
        let mut bytes = vec![0; length];
        scratch.read_exact(&mut bytes)?;
        Ok(v1::SampleBatch::decode_length_delimited(bytes.as_slice())?.series)
    });
    Ok((format!("replay-{}", hex::encode(&hasher.finalize()[..16])).parse()?, batches))
}
