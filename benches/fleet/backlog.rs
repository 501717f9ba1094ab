//! A day's backlog of 1,000 GPUs, into gpuledger and into each peer: how fast, and how many bytes.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::{DAY, Millis, SECOND, Span};

use crate::books::month;
use crate::peers::{self, Loaded};
use crate::report::{Goal, figure, goal};
use crate::samples::{GPUS_PER_NODE, Node};
use crate::server::Server;
use crate::streams::{Encoded, encoded, folded, node_over, send_all};

const NODE_COUNT: usize = 125;
const INTERVAL: Millis = 10 * SECOND;
const PER_GPU: usize = (DAY / INTERVAL) as usize;
pub(crate) const SAMPLE_COUNT: usize = NODE_COUNT * GPUS_PER_NODE * PER_GPU;

async fn load(data: &Path, requests: impl Fn(usize) -> Vec<Encoded>) -> Result<Loaded> {
    let nodes: Vec<Vec<_>> = (0..NODE_COUNT).map(requests).collect();
    let (server, started) = (Server::start(data)?, Instant::now());
    send_all(&server.url, nodes).await?;
    Ok(Loaded { time: started.elapsed(), bytes: server.sealed_bytes()? })
}

/// How long the server at `url` takes to acknowledge the backlog, as collectors send it.
pub(crate) async fn time_folded(url: &str) -> Result<Duration> {
    let start = month("2026-06".parse()?).start;
    let requests = |number| Vec::from_iter(folded(&mut Node::new(number, start, INTERVAL), PER_GPU));
    let nodes = Vec::from_iter((0..NODE_COUNT).map(requests));
    let started = Instant::now();
    send_all(url, nodes).await.map(|()| started.elapsed())
}

pub(crate) async fn run(folder: &Path) -> Result<()> {
    let start = month("2026-06".parse()?).start;
    let in_batches = |node| node_over(node, Span::new(start, start + DAY), INTERVAL);
    let node = |number| Node::new(number, start, INTERVAL);
    let ours = [
        (
            "Collectors' batches, folded",
            load(&folder.join("folded"), |it| folded(&mut node(it), PER_GPU).collect()).await?,
        ),
        (
            "Batches of 512 samples a GPU",
            load(&folder.join("batches"), |it| in_batches(it).map(encoded).collect()).await?,
        ),
    ];
    let gpus: Vec<Vec<v1::Sample>> =
        (0..NODE_COUNT).flat_map(|node| peers::by_gpu(in_batches(node))).collect();
    let (postgres, victoria) = (peers::postgres::load(folder, &gpus)?, peers::victoria::load(folder, &gpus)?);
    let rows = folder.join("rows");
    peers::clickhouse::write_rows(&rows, gpus.into_iter(), &[])?;
    let clickhouse = peers::clickhouse::smallest(folder, &rows)?;
    let theirs =
        [("PostgreSQL", postgres), ("VictoriaMetrics", victoria), ("ClickHouse, not durable", clickhouse)];
    for (name, Loaded { time, bytes }) in ours.iter().chain(&theirs) {
        figure(
            &format!("{name}: ingest"),
            SAMPLE_COUNT as f64 / time.as_secs_f64() / 1e6,
            "million samples/s",
        );
        figure(&format!("{name}: disk"), *bytes as f64 / SAMPLE_COUNT as f64, "bytes a sample");
    }
    let best_bytes = theirs.iter().map(|it| it.1.bytes).min().unwrap_or_default();
    for (name, Loaded { time, bytes }) in ours {
        for (peer, loaded) in &theirs[..2] {
            goal(
                &format!("{name}: ingest against {peer}"),
                loaded.time.div_duration_f64(time),
                "times",
                Goal::AtLeast(10.0),
            );
        }
        goal(
            &format!("{name}: disk"),
            bytes as f64 / SAMPLE_COUNT as f64,
            "bytes a sample",
            Goal::Under(4.0),
        );
        goal(
            &format!("{name}: disk against the best peer"),
            bytes as f64 / best_bytes as f64,
            "times",
            Goal::Under(1.0),
        );
    }
    Ok(())
}
