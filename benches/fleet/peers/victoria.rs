//! VictoriaMetrics: three series for each GPU, by JSON import and by remote-write, whichever is faster.
//! Its acknowledgements are not durable, and it is not sent the samples' lengths.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use gpuledger_api::v1;
use prost::Message;
use serde_json::json;

use super::{Loaded, free_port, in_parallel, installed, wait_until};
use crate::running::Running;
use crate::samples::gpu_id;
use crate::server::disk_bytes;

type Reading = fn(&v1::Sample) -> i64;

const METRICS: [(&str, Reading); 3] = [
    ("utilization", |it| it.utilization_basis_points().into()),
    ("memory_mib", |it| it.memory_used_mib().into()),
    ("energy_joules", v1::Sample::energy_joules),
];

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<TimeSeries>,
}

#[derive(Message)]
struct TimeSeries {
    #[prost(btree_map = "string, string", tag = "1")]
    labels: std::collections::BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    points: Vec<Point>,
}

#[derive(Message)]
struct Point {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    time_ms: i64,
}

fn json_lines((gpu, samples): (usize, &Vec<v1::Sample>)) -> Result<Vec<u8>> {
    let line = |(name, reading): (&str, Reading)| {
        let (values, times): (Vec<i64>, Vec<i64>) =
            samples.iter().map(|it| (reading(it), it.start_time_ms)).unzip();
        format!(
            "{}\n",
            json!({ "metric": { "__name__": name, "gpu": gpu_id(gpu) }, "values": values, "timestamps": times })
        )
    };
    Ok(METRICS.map(line).concat().into_bytes())
}

fn remote_write((gpu, samples): (usize, &Vec<v1::Sample>)) -> Result<Vec<u8>> {
    let series = |(name, reading): (&str, Reading)| TimeSeries {
        labels: [("__name__".to_owned(), name.to_owned()), ("gpu".to_owned(), gpu_id(gpu))].into(),
        points: samples
            .iter()
            .map(|it| Point { value: reading(it) as f64, time_ms: it.start_time_ms })
            .collect(),
    };
    Ok(snap::raw::Encoder::new()
        .compress_vec(&WriteRequest { series: METRICS.map(series).into() }.encode_to_vec())?)
}

fn load_by(data: &Path, path: &str, bodies: &[Vec<u8>], point_count: usize) -> Result<Loaded> {
    let address = format!("127.0.0.1:{}", free_port()?);
    let mut command = Command::new(installed("VICTORIA_METRICS")?);
    command.args(["-retentionPeriod=100y", "-httpListenAddr", &address, "-storageDataPath"]).arg(data);
    let _server = Running(command.stderr(Stdio::null()).spawn()?);
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(None).build()?;
    let get = |path: &str| {
        anyhow::Ok(client.get(format!("http://{address}{path}")).send()?.error_for_status()?.text()?)
    };
    let total = |prefix: &str| {
        let page = get("/metrics").unwrap_or_default();
        page.lines()
            .filter(|it| it.starts_with(prefix))
            .filter_map(|it| it.rsplit(' ').next()?.parse::<usize>().ok())
            .sum::<usize>()
    };
    wait_until("VictoriaMetrics answers", || get("/health").is_ok())?;
    let time = in_parallel(bodies, |body| {
        Ok(client
            .post(format!("http://{address}{path}"))
            .body(body.to_vec())
            .send()?
            .error_for_status()
            .map(drop)?)
    })?;
    wait_until("it holds every point", || {
        get("/internal/force_flush").is_ok() && total("vm_rows{type=\"storage") == point_count
    })?;
    get("/internal/force_merge")?;
    std::thread::sleep(Duration::from_secs(5));
    wait_until("it has merged", || total("vm_active_merges") + total("vm_active_force_merges") == 0)?;
    Ok(Loaded { time, bytes: disk_bytes(&data.join("data"))? + disk_bytes(&data.join("indexdb"))? })
}

pub(crate) fn load(folder: &Path, gpus: &[Vec<v1::Sample>]) -> Result<Loaded> {
    let (point_count, mut all) = (METRICS.len() * gpus.iter().map(Vec::len).sum::<usize>(), Vec::new());
    for (path, body) in [("/api/v1/import", json_lines as fn(_) -> _), ("/api/v1/write", remote_write)] {
        let bodies: Vec<Vec<u8>> = gpus.iter().enumerate().map(body).collect::<Result<_>>()?;
        all.push(load_by(&folder.join(format!("victoria-{}", all.len())), path, &bodies, point_count)?);
    }
    let best = |a: Loaded, b: Loaded| Loaded { time: a.time.min(b.time), bytes: a.bytes.min(b.bytes) };
    all.into_iter().reduce(best).context("nothing was loaded")
}
