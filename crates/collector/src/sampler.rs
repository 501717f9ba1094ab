//! Polls every GPU, and spools a batch at each report.

use std::collections::BTreeMap;
use std::time::Duration;

use gpuledger_api::clock;
use gpuledger_core::{GpuId, Instant, Millis, NodeId, SECOND, Series};

use crate::Feed;
use crate::meter::Meter;
use crate::nvml::{Board, Driver};
use crate::spool::Stored;

/// A larger difference from the wall clock is a step or a suspend.
const DRIFT_MAX: Millis = SECOND;

#[derive(Debug, Clone)]
pub struct Sampling {
    pub node: NodeId,
    pub poll_interval: Millis,
    pub report_interval: Millis,
}

/// Wall-clock time whose lengths come from the monotonic clock.
struct Timeline {
    origin: Instant,
    started: std::time::Instant,
}

impl Timeline {
    fn start() -> Self {
        Self { origin: clock::now(), started: std::time::Instant::now() }
    }

    fn now(&self) -> Instant {
        self.origin + self.started.elapsed().as_millis() as Millis
    }
}

type Gpus<'a> = BTreeMap<GpuId, (Board<'a>, Meter)>;

/// Returns when the collector is told to stop, with the last samples spooled.
pub(crate) fn run(driver: &Driver, sampling: &Sampling, feed: &mut Feed) {
    let mut timeline = Timeline::start();
    let mut gpus = Gpus::new();
    let (mut next_poll, mut next_report) = (timeline.origin, timeline.origin);
    let mut is_running = true;
    loop {
        let drift = clock::now() - timeline.now();
        if drift.abs() > DRIFT_MAX {
            tracing::warn!(drift_ms = drift, "the wall clock jumped; following it");
            timeline = Timeline::start();
            (next_poll, next_report) = (timeline.origin, timeline.origin);
            gpus.values_mut()
                .for_each(|(_, meter)| meter.poll(timeline.origin, None, sampling.poll_interval));
        }
        let now = timeline.now();
        let is_due = now >= next_report;
        if is_due {
            find_gpus(driver, now, &mut gpus);
        }
        for (board, meter) in gpus.values_mut() {
            meter.poll(now, board.read(), sampling.poll_interval);
        }
        if is_due || !is_running {
            report(&mut gpus, &sampling.node, feed);
            next_report = after(next_report, sampling.report_interval, now);
        }
        if !is_running {
            return;
        }
        next_poll = after(next_poll, sampling.poll_interval, timeline.now());
        is_running = feed.wait(Duration::from_millis((next_poll - timeline.now()).max(0).cast_unsigned()));
    }
}

/// The first step from `last` that is later than `now`, so that missed ones are not made up for.
fn after(last: Instant, step: Millis, now: Instant) -> Instant {
    last + ((now - last).max(0) / step + 1) * step
}

fn find_gpus<'a>(driver: &'a Driver, now: Instant, gpus: &mut Gpus<'a>) {
    for board in driver.boards(now) {
        gpus.entry(board.gpu.clone()).or_insert_with(|| {
            let product = board.device.product_name.as_ref().map(ToString::to_string);
            tracing::info!(gpu = board.gpu.as_str(), product, "found a GPU");
            (board, Meter::default())
        });
    }
    if gpus.is_empty() {
        tracing::warn!("the driver lists no GPU; check with nvidia-smi");
    }
}

/// A GPU with no samples is still listed, which registers it.
fn report(gpus: &mut Gpus, node: &NodeId, feed: &mut Feed) {
    let series = gpus.values_mut().map(|(board, meter)| {
        let (gpu, device) = (board.gpu.clone(), board.device.clone());
        (&Series { gpu, node: Some(node.clone()), device, samples: meter.take() }).into()
    });
    match feed.store(series.collect()) {
        Ok(Stored::OnDisk) => {}
        Ok(Stored::NoRoom) => tracing::error!("the spool is full, so this time will be unobserved"),
        Err(error) => tracing::error!(%error, "the spool cannot be written, so this time will be unobserved"),
    }
}
