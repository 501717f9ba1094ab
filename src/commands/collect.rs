//! `gpuledger collect`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use gpuledger_api::client::Remote;
use gpuledger_collector::{Collector, Delivered, Sampling, XidTable};
use gpuledger_core::Millis;
use gpuledger_replay::recording::prepare;
use tonic::transport::Endpoint;

use crate::connection::endpoint;
use crate::credentials::Credentials;
use crate::files::{FileFlags, ZoneFlag, interval};
use crate::flags::{NVML_HEADING, check_folder};
use crate::output::{self, advice};
use crate::signals::{hang_ups, stop_request};

/// Meter this node's GPUs, and send the samples to a server
///
/// See docs/reference/collector.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger collect --server http://127.0.0.1:7420 --spool spool")]
pub(crate) struct Args {
    /// The server's URL, such as http://127.0.0.1:7420; several servers of one ledger are tried in turn
    #[arg(long, value_name = "URL", value_parser = endpoint, value_delimiter = ',', required = true)]
    server: Vec<Endpoint>,
    /// The folder in which samples wait until the server has them
    #[arg(long, value_name = "DIR")]
    spool: PathBuf,
    /// The most that the spool may hold
    #[arg(long, value_name = "MIB", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    spool_limit_mib: u32,
    /// Send a file of samples or an nvidia-smi log in place of live readings, and exit once the server has
    /// all of it
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Check the settings and the files that they name, and start nothing
    #[arg(long, conflicts_with = "replay")]
    check: bool,
    #[command(flatten)]
    zone: ZoneFlag,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    credentials: Credentials,
}

#[derive(clap::Args)]
#[command(next_help_heading = NVML_HEADING)]
#[group(conflicts_with = "replay")]
struct Live {
    /// The NVML library [default: libnvidia-ml.so.1 on the library path]
    #[arg(long, value_name = "PATH")]
    nvml_lib: Option<PathBuf>,
    /// How often each GPU is read
    #[arg(long, value_name = "LENGTH", default_value = "1s", value_parser = interval)]
    poll_every: Millis,
    /// The time that each sample covers
    #[arg(long, value_name = "LENGTH", default_value = "10s", value_parser = interval)]
    report_every: Millis,
    /// How long to release the driver after SIGHUP
    #[arg(long, value_name = "LENGTH", default_value = "1m", value_parser = interval)]
    release_for: Millis,
    /// Whether the collector sees only some of its node's GPUs, as in a VM or a container [default: as the
    /// driver says]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    guest: Option<bool>,
    /// Where to look for GPUs that are passed through to VMs
    #[arg(long, value_name = "DIR", default_value = "/sys/bus/pci/devices")]
    pci_devices: PathBuf,
    /// The driver's Xid error codes that open an incident
    #[arg(long, value_name = "XIDS", value_delimiter = ',', num_args = 0..=1, default_values_t = XidTable::HARDWARE)]
    hardware_xids: Vec<u64>,
    /// Make allocations for the pods that hold GPUs, by asking the kubelet on this socket
    ///
    /// With no value, the socket is /var/lib/kubelet/pod-resources/kubelet.sock.
    #[arg(long, value_name = "SOCKET", num_args = 0..=1, default_missing_value = "/var/lib/kubelet/pod-resources/kubelet.sock", conflicts_with = "replay")]
    kubelet: Option<PathBuf>,
    /// The Xid error codes that need no review
    #[arg(long, value_name = "XIDS", value_delimiter = ',', num_args = 0..=1, default_values_t = XidTable::HARMLESS)]
    harmless_xids: Vec<u64>,
    /// The driver's recovery actions that open an incident; 4, "drain and reset", opens one only after work
    /// has left the GPU
    #[arg(long, value_name = "CODES", value_delimiter = ',', num_args = 0..=1, default_values_t = Sampling::FAULT_ACTIONS)]
    fault_actions: Vec<u64>,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let servers = self.credentials.reach_all(&self.server)?;
        check_folder("--spool", &self.spool)?;
        if self.check {
            return self.check_settings();
        }
        match &self.replay {
            Some(path) => self.send_recording(path, servers).await,
            None => self.meter(servers).await,
        }
    }

    fn check_settings(&self) -> Result<()> {
        // A bare name is looked for on the library path.
        if let Some(path) = &self.live.nvml_lib
            && path.iter().count() > 1
        {
            ensure!(path.is_file(), "there is no file {}; check --nvml-lib", path.display());
        }
        self.sampling()?;
        output::print(crate::config::settings::SOUND)
    }

    fn open(&self, servers: Vec<Remote>) -> Result<Collector> {
        let mut servers = servers.into_iter();
        let first = servers.next().context("give --server")?;
        let spool_bytes_max = u64::from(self.spool_limit_mib) << 20;
        Ok(Collector::open_with_fallbacks(&self.spool, spool_bytes_max, first, servers.collect())?)
    }

    async fn meter(&self, servers: Vec<Remote>) -> Result<()> {
        let sampling = self.sampling()?;
        let release = hang_ups()?;
        let stop = stop_request()?;
        let Delivered { accepted_count, is_complete, .. } =
            self.open(servers)?.meter(sampling, env!("GPULEDGER_VERSION"), &release, stop).await?;
        let rest = if is_complete { "the spool is empty" } else { "the rest is sent at the next start" };
        tracing::info!(samples_delivered = accepted_count, "stopped; {rest}");
        Ok(())
    }

    async fn send_recording(&self, path: &Path, servers: Vec<Remote>) -> Result<()> {
        let collector = self.open(servers)?;
        let options = self.files.options(&self.zone.time_zone)?;
        let (stream, batches) = prepare(path, &options, &self.spool, output::note)?;
        let Delivered { accepted_count, duplicate_count, refused_count, has_set_aside, is_complete } =
            collector.replay(&stream, batches, stop_request()?).await?;
        output::print(&format!(
            "Samples accepted: {accepted_count}. Already on the server: {duplicate_count}.\n"
        ))?;
        ensure!(refused_count == 0, "the server refused {refused_count} samples; the log above says why");
        ensure!(
            !has_set_aside,
            "the server set aside those of another node's GPUs; the log above names them"
        );
        ensure!(is_complete, "stopped before all was sent; run it again, and nothing is counted twice");
        Ok(())
    }

    fn sampling(&self) -> Result<Sampling> {
        let live = &self.live;
        let node = self.files.node.clone();
        ensure!(
            live.poll_every <= live.report_every,
            "--poll-every is longer than --report-every; shorten it"
        );
        ensure!(
            !self.files.describe_a_file(),
            "the flags for reading files need --replay; see --poll-every for NVML"
        );
        let host_name = match &node {
            Some(node) => node.clone(),
            None => {
                let parsed = rustix::system::uname().nodename().to_string_lossy().parse();
                parsed.map_err(|invalid| {
                    anyhow!("the host's name will not do ({}); give --node", advice(invalid))
                })?
            }
        };
        Ok(Sampling {
            kubelet: live.kubelet.clone(),
            library: live.nvml_lib.clone(),
            node,
            host_name,
            is_guest: live.guest,
            pci_devices: live.pci_devices.clone(),
            poll_interval: live.poll_every,
            report_interval: live.report_every,
            release_time: live.release_for,
            xids: XidTable { hardware: live.hardware_xids.clone(), harmless: live.harmless_xids.clone() },
            fault_actions: live.fault_actions.clone(),
        })
    }
}
