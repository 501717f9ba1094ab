//! A seeded fleet's samples, with the noise of real ones at the resolution that gpuledger keeps.

use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_core::{HOUR, Instant, Millis, SECOND};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

pub(crate) const GPUS_PER_NODE: usize = 8;
const BUSY_SHARE: f64 = 0.7;
const JOB_LENGTH_MEAN: Millis = 4 * HOUR;
const JITTER_MAX: Millis = 3;

pub(crate) fn gpu_id(gpu: usize) -> String {
    let hex = hex::encode(SmallRng::seed_from_u64(gpu as u64).random::<[u8; 16]>());
    format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

pub(crate) fn node_id(node: usize) -> String {
    format!("node-{node:05}")
}

struct Gpu {
    id: String,
    last_end: Millis,
    /// The memory that its job holds, in MiB. 0 while it is idle.
    memory: i32,
}

pub(crate) struct Node {
    pub(crate) number: usize,
    random: SmallRng,
    gpus: Vec<Gpu>,
    stream_id: String,
    sequence: i64,
    found: Instant,
    due: Millis,
    interval: Millis,
}

impl Node {
    /// Nodes report at different moments of the `interval`, as collectors do.
    pub(crate) fn new(number: usize, start: Instant, interval: Millis) -> Self {
        let mut random = SmallRng::seed_from_u64((number as u64) << 44 ^ start.millis().cast_unsigned());
        let due = start.millis() + random.random_range(0..10 * SECOND);
        let gpu =
            |slot| Gpu { id: gpu_id(number * GPUS_PER_NODE + slot), last_end: due, memory: job(&mut random) };
        let gpus = (0..GPUS_PER_NODE).map(gpu).collect();
        let stream_id = hex::encode(random.random::<[u8; 16]>());
        Self { number, random, gpus, stream_id, sequence: 0, found: start, due, interval }
    }

    /// With `count` samples of each GPU, and all else that a collector says in a batch.
    pub(crate) fn batch(&mut self, count: usize) -> v1::SampleBatch {
        let (node, first_due, interval) = (node_id(self.number), self.due, self.interval);
        let series = |gpu: &mut Gpu| v1::Series {
            samples: (1..=count as i64)
                .map(|it| gpu.sample(&mut self.random, first_due + it * interval))
                .collect(),
            gpu: gpu.id.clone(),
            node: node.clone(),
            product_name: "NVIDIA H100 80GB HBM3".to_owned(),
            serial: "1654922000123".to_owned(),
            found_time: stamp(self.found),
            health: vec![healthy(first_due)],
            ..Default::default()
        };
        let series = self.gpus.iter_mut().map(series).collect();
        (self.due, self.sequence) = (first_due + count as i64 * interval, self.sequence + 1);
        let gpus = self.gpus.iter().map(|gpu| gpu.id.clone()).collect();
        let census = Some(v1::Census {
            node,
            time: stamp(Instant::EPOCH + self.due),
            gpus,
            tenancy: None,
            layouts: None,
        });
        v1::SampleBatch {
            stream_id: self.stream_id.clone(),
            sequence: self.sequence,
            series,
            census,
            caveats: Vec::new(),
            partial_census: None,
        }
    }

    /// What folding `count` batches of one sample each would give.
    pub(crate) fn folded(&mut self, count: usize) -> v1::StreamSamplesRequest {
        let (mut times, mut batch) = (
            (1..=count as i64).map(|it| self.due + it * self.interval).collect::<Vec<_>>(),
            self.batch(count),
        );
        batch.census.get_or_insert_default().time = stamp(Instant::EPOCH + times.remove(0));
        batch
            .series
            .iter_mut()
            .for_each(|it| it.health.extend(times.iter().map(|end| healthy(end - self.interval))));
        self.sequence += count as i64 - 1;
        v1::StreamSamplesRequest {
            fold: Some(v1::Fold { batch_count: count as i32, census_times_ms: times }),
            ..batch.into()
        }
    }

    /// `count` samples of each GPU in all, `per_batch` at a time.
    pub(crate) fn batches(mut self, count: usize, per_batch: usize) -> impl Iterator<Item = v1::SampleBatch> {
        (0..count).step_by(per_batch).map(move |done| self.batch(per_batch.min(count - done)))
    }

    pub(crate) fn status(&self, now: Instant) -> v1::CollectorStatus {
        let gpu = |it: &Gpu| v1::GpuStatus {
            gpu: it.id.clone(),
            method: v1::SampleMethod::Polling.into(),
            ..Default::default()
        };
        v1::CollectorStatus {
            run_id: self.stream_id.clone(),
            node: node_id(self.number),
            send_time: stamp(now),
            gpus: self.gpus.iter().map(gpu).collect(),
            ..Default::default()
        }
    }
}

fn healthy(since: Millis) -> v1::HealthReport {
    v1::HealthReport { time: stamp(Instant::EPOCH + since), fault: String::new() }
}

fn job(random: &mut SmallRng) -> i32 {
    if random.random_bool(BUSY_SHARE) { random.random_range(20_000..80_000) } else { 0 }
}

impl Gpu {
    fn sample(&mut self, random: &mut SmallRng, due: Millis) -> v1::Sample {
        let (start, end) = (self.last_end, due + random.random_range(0..=JITTER_MAX));
        if random.random_range(0..JOB_LENGTH_MEAN) < end - start {
            self.memory = job(random);
        }
        let mut normal =
            |mean: f64, deviation: f64| mean + deviation * random.sample::<f64, _>(StandardNormal);
        let (percent, watts) =
            if self.memory > 0 { (normal(92.0, 8.0), normal(560.0, 45.0)) } else { (0.0, normal(70.0, 2.0)) };
        self.last_end = end;
        v1::Sample {
            start_time_ms: start,
            duration_ms: end - start,
            utilization_basis_points: Some((percent.clamp(0.0, 100.0) * 100.0) as i32),
            memory_used_mib: Some(self.memory),
            energy_joules: Some((watts * (end - start) as f64 / 1e3) as i64),
            method: v1::SampleMethod::Polling.into(),
            ..Default::default()
        }
    }
}
