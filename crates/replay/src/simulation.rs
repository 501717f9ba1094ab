//! The demo's fleet: seeded samples that follow the allocations and incidents in `examples/demo`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::facts::{Allocation, Fact, Gpu, Incident, Target};
use gpuledger_core::{
    DAY, Device, GpuId, HOUR, Instant, MINUTE, Method, Millis, NodeId, Period, SECOND, Sample, Series, Span,
    Utilization, Zone,
};
use gpuledger_import::{Item, expand};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The name and content of each file of the demo.
pub const FILES: [(&str, &str); 5] = [
    ("contracts.toml", include_str!("../../../examples/demo/contracts.toml")),
    ("economics.toml", include_str!("../../../examples/demo/economics.toml")),
    ("gpus.csv", include_str!("../../../examples/demo/gpus.csv")),
    ("allocations.csv", include_str!("../../../examples/demo/allocations.csv")),
    ("incidents.csv", include_str!("../../../examples/demo/incidents.csv")),
];

const MONTH: &str = "2026-06";
const SAMPLES_PER_SERIES: i64 = 720;

/// A simulated node.
pub struct Node {
    pub name: NodeId,
    month: Span,
    gpus: Vec<Gpu>,
    allocations: Vec<Allocation>,
    incidents: Vec<Incident>,
    random: ChaCha8Rng,
}

/// The nodes of the inventory in `paths`, each with a seed of its own.
pub fn nodes(paths: &[PathBuf]) -> Result<Vec<Node>> {
    let mut by_node: BTreeMap<NodeId, Vec<Gpu>> = BTreeMap::new();
    let mut allocations = Vec::new();
    let mut incidents = Vec::new();
    for input in expand(paths)? {
        gpuledger_import::read(&input, &Default::default(), &mut |item| {
            if let Item::Change { change, .. } = item {
                match change.fact {
                    Some(Fact::Gpu(gpu)) => by_node.entry(gpu.node.clone()).or_default().push(gpu),
                    Some(Fact::Allocation(allocation)) => allocations.push(allocation),
                    Some(Fact::Incident(incident)) => incidents.push(incident),
                    _ => {}
                }
            }
            ControlFlow::Continue(())
        })?;
    }
    let month = MONTH.parse::<Period>()?.span(&Zone::default());
    let mut nodes = Vec::new();
    for (seed, (name, gpus)) in (0..).zip(by_node) {
        nodes.push(Node {
            name,
            month,
            gpus,
            allocations: allocations.clone(),
            incidents: incidents.clone(),
            random: ChaCha8Rng::seed_from_u64(seed),
        });
    }
    Ok(nodes)
}

/// Cuts `span` into the stretches that one batch each has the samples of.
pub fn batch_spans(span: Span, sample_length: Millis) -> impl Iterator<Item = Span> {
    let length = SAMPLES_PER_SERIES * sample_length;
    let starts = std::iter::successors(Some(span.start), move |start| Some(*start + length));
    starts
        .take_while(move |start| *start < span.end)
        .map(move |start| Span::new(start, span.end.min(start + length)))
}

fn reaches(target: &Target, gpu: &Gpu) -> bool {
    match target {
        Target::Gpu(id) => *id == gpu.id,
        Target::Node(node) => *node == gpu.node,
        Target::Rack(_) | Target::Site(_) | Target::Model(_) => false,
    }
}

/// The range of a workload's utilization at `time`, in percent.
fn load(workload: &str, time: Instant) -> std::ops::RangeInclusive<i64> {
    let hour = time.millis() % DAY / HOUR;
    // 1970 began on a Thursday.
    let is_weekday = (time.millis() / DAY + 3) % 7 < 5;
    match workload {
        "training" if time.millis() % (2 * HOUR) < 4 * MINUTE => 5..=20,
        "training" => 88..=100,
        "inference" if (7..22).contains(&hour) => 40..=80,
        "inference" => 5..=25,
        "notebooks" if is_weekday && (9..17).contains(&hour) => 0..=45,
        _ => 0..=0,
    }
}

impl Node {
    /// The demo's month, by the minute.
    pub fn batches(mut self) -> impl Iterator<Item = Vec<v1::Series>> {
        let month = self.month;
        batch_spans(month, MINUTE).map(move |span| self.batch(span, MINUTE))
    }

    pub fn gpus(&self) -> impl Iterator<Item = &GpuId> {
        self.gpus.iter().map(|gpu| &gpu.id)
    }

    /// The samples of `span`, which must be a whole number of them.
    pub fn batch(&mut self, span: Span, sample_length: Millis) -> Vec<v1::Series> {
        self.gpus.clone().iter().map(|gpu| (&self.series(gpu, span, sample_length)).into()).collect()
    }

    fn series(&mut self, gpu: &Gpu, span: Span, sample_length: Millis) -> Series {
        let held: Vec<&Allocation> = self
            .allocations
            .iter()
            .filter(|allocation| allocation.span.overlaps(span) && reaches(&allocation.target, gpu))
            .collect();
        let outages: Vec<Span> = self
            .incidents
            .iter()
            .filter(|incident| reaches(&incident.target, gpu))
            .map(|incident| incident.span)
            .collect();
        let sample = |time: Instant| {
            let workload = held
                .iter()
                .find(|allocation| allocation.span.contains(time))
                .map_or("", |allocation| &allocation.workload);
            let percent = self.random.random_range(load(workload, time + sample_length / 2));
            Sample {
                energy_joules: ((70 + 6 * percent) * sample_length / SECOND).try_into().ok(),
                memory_used_mib: Some(if workload.is_empty() { 0 } else { 30_000 }),
                method: Method::Polling,
                ..Sample::new(
                    Span::new(time, time + sample_length),
                    Utilization::from_basis_points(percent * 100),
                )
            }
        };
        // A node that is down reports nothing.
        let times = (0..span.length() / sample_length).map(|index| span.start + index * sample_length);
        let samples =
            times.filter(|time| !outages.iter().any(|outage| outage.contains(*time))).map(sample).collect();
        Series { gpu: gpu.id.clone(), node: Some(self.name.clone()), device: Device::default(), samples }
    }
}
