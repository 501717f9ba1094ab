//! A process that a benchmark measures. It is killed with SIGKILL when dropped.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

pub(crate) struct Running(pub(crate) Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Running {
    /// Returns once it listens, with its URL.
    pub(crate) fn server(command: &mut Command) -> Result<(Self, String)> {
        let mut server = Self(command.args(["--listen", "127.0.0.1:0"]).stdout(Stdio::piped()).spawn()?);
        let mut greeting = String::new();
        BufReader::new(server.0.stdout.take().context("the server has no output")?)
            .read_line(&mut greeting)?;
        let url = greeting.trim().strip_prefix("Listening on ").context("the server did not start")?;
        Ok((server, url.to_owned()))
    }

    pub(crate) fn peak_megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("there is no VmHWM")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}
