//! What an operator would otherwise build on. Each gets the same values, in a schema and by a path
//! that suit it, made ready before the clock starts.

pub(crate) mod clickhouse;
pub(crate) mod postgres;
pub(crate) mod victoria;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use gpuledger_api::v1;

use crate::samples::GPUS_PER_NODE;

/// One for each core.
const CLIENT_COUNT: usize = 2;

#[derive(Clone, Copy)]
pub(crate) struct Loaded {
    pub(crate) time: Duration,
    pub(crate) bytes: u64,
}

fn installed(variable: &str) -> Result<PathBuf> {
    Ok(std::env::var_os(variable).with_context(|| format!("{variable} is not set; use benches/run"))?.into())
}

/// One node's samples.
pub(crate) fn by_gpu(batches: impl Iterator<Item = v1::SampleBatch>) -> Vec<Vec<v1::Sample>> {
    let mut gpus = vec![Vec::new(); GPUS_PER_NODE];
    for batch in batches {
        gpus.iter_mut().zip(batch.series).for_each(|(all, series)| all.extend(series.samples));
    }
    gpus
}

/// Shares `items` among the clients, and times them.
fn in_parallel<T: Sync>(items: &[T], send: impl Fn(&T) -> Result<()> + Sync) -> Result<Duration> {
    let started = std::time::Instant::now();
    std::thread::scope(|scope| {
        let send = &send;
        let share = |items| scope.spawn(move || <[T]>::iter(items).try_for_each(send));
        let clients: Vec<_> = items.chunks(items.len().div_ceil(CLIENT_COUNT)).map(share).collect();
        clients.into_iter().try_for_each(|it| it.join().ok().context("a client crashed")?)
    })?;
    Ok(started.elapsed())
}

fn free_port() -> Result<u16> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) -> Result<()> {
    let is_in_time = (0..1200).any(|_| {
        is_so() || {
            std::thread::sleep(Duration::from_millis(100));
            false
        }
    });
    is_in_time.then_some(()).with_context(|| format!("gave up waiting until {what}"))
}
