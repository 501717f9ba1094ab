//! What the collector costs a node of eight GPUs, at its default intervals, against the test double.
//! The double's own time is included; a real driver's calls cost more.

#![allow(clippy::float_arithmetic, reason = "these are no hours and no money")]

mod running;

use std::fs;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::running::Running;

const WARM_UP: Duration = Duration::from_secs(5);
const LENGTH: Duration = Duration::from_secs(60);
const CPU_PERCENT_GOAL: f64 = 0.2;
const MEGABYTES_GOAL: f64 = 25.0;

/// Finer than clock ticks, but only of the threads that it has now.
fn thread_time(process: &Running) -> Result<Duration> {
    let mut nanos = 0;
    for task in fs::read_dir(format!("/proc/{}/task", process.0.id()))? {
        let stat = fs::read_to_string(task?.path().join("schedstat"))?;
        nanos += stat.split(' ').next().context("schedstat is empty")?.parse::<u64>()?;
    }
    Ok(Duration::from_nanos(nanos))
}

/// With `instance_count` MIG devices in each GPU.
fn measure(instance_count: usize) -> Result<(f64, f64)> {
    let folder = tempfile::tempdir()?;
    let gpuledger = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpuledger"));
        command.args(arguments).current_dir(folder.path()).stderr(Stdio::null());
        command
    };
    let mut script = String::new();
    for gpu in 0..8 {
        let mig = usize::from(instance_count > 0);
        script += &format!(
            "gpu; uuid=GPU-{gpu}; name=NVIDIA H100; mig={mig}; utilization=80; gpm=80/40/10; memory=70000; watts=600; xids=; recovery=0\n"
        );
        script.extend((0..instance_count).map(|it| {
            format!(
                "mig; uuid=MIG-{gpu}-{it}; slot={it}; instance={it}; slices=1; memory=9000; gpm=50/20/5\n"
            )
        }));
    }
    fs::write(folder.path().join("script"), script)?;
    let (_server, url) = Running::server(&mut gpuledger(&["serve", "--data", "ledger"]))?;
    let url = url.as_str();
    let double = std::env::current_exe()?.with_file_name("libnvml_double.so");
    let mut collect = gpuledger(&["collect", "--server", url, "--spool", "spool", "--nvml-lib"]);
    let collector = Running(collect.arg(double).env(nvml_double::SCRIPT_VARIABLE, "script").spawn()?);
    std::thread::sleep(WARM_UP);
    let (started, used) = (Instant::now(), thread_time(&collector)?);
    std::thread::sleep(LENGTH);
    let percent = 100.0 * (thread_time(&collector)? - used).div_duration_f64(started.elapsed());
    let report: serde_json::Value = serde_json::from_slice(
        &gpuledger(&["statement", "--server", url, "--format", "json"]).output()?.stdout,
    )?;
    let observed: f64 =
        report["fleet"]["readings"]["sm_observed_hours"].as_str().context("no samples came")?.parse()?;
    ensure!(
        observed * 3600.0 > 8.0 * 0.9 * LENGTH.as_secs_f64(),
        "the collector did not meter all of the time"
    );
    Ok((percent, collector.peak_megabytes()?))
}

fn main() -> Result<()> {
    let verdict =
        |value: f64, goal: f64| format!("goal {goal}: {}", if value < goal { "met" } else { "MISSED" });
    for (label, instance_count) in [("8 GPUs", 0), ("8 GPUs in 56 MIG instances", 7)] {
        let (percent, megabytes) = measure(instance_count)?;
        let (cpu, memory) = (verdict(percent, CPU_PERCENT_GOAL), verdict(megabytes, MEGABYTES_GOAL));
        println!("{label}: {percent:.3}% of a core ({cpu}), {megabytes:.1} MB at peak ({memory})");
    }
    Ok(())
}
