//! What a small cloud sends in a month. It follows from a seed, so that two ledgers can be sent the same.

use std::fmt::Write;

use gpuledger_api::v1;
use gpuledger_core::facts::{Allocation, AllocationKind, Cause, Change, Fact, Incident, Target};
use gpuledger_core::{DAY, HOUR, MINUTE, Period, Share, Span, Zone};
use rand::seq::SliceRandom;

use gpuledger_testkit::worlds::{Dice, name};

pub(super) const FIRST_MONTH: &str = "2025-01";
pub(super) const COLLECTOR_COUNT: usize = 2;
const GPUS_PER_NODE: usize = 4;
const SAMPLE_LENGTH: i64 = 20 * MINUTE;
const BATCH_COUNT: i64 = 40;

pub(super) const TERMS: &str = "
price = [{ model = 'H100', rate = '3.00' }]
[[contract]]
id = 'c0'
start = 2025-01-01
reservation = [{ model = 'H100', gpus = 3, rate = '2.10' }]
sla = { unit = 'node', tiers = [{ below = '99.5', credit = '10' }] }
[[contract]]
id = 'c1'
start = 2025-01-01
credit = [{ id = 'welcome', amount = '9000' }]
[[contract]]
id = 'c2'
start = 2025-01-01
";

/// The last node has no collector: its batches are made here, to be repeated and reordered.
pub(super) fn inventory() -> String {
    let row = |gpu: usize| format!("g{gpu},n{},H100,2025-01-01\n", gpu / GPUS_PER_NODE);
    "gpu,node,model,start\n".to_owned()
        + &(0..(COLLECTOR_COUNT + 1) * GPUS_PER_NODE).map(row).collect::<String>()
}

pub(super) struct Month {
    pub(super) period: Period,
    /// For each collector to replay.
    pub(super) recordings: Vec<String>,
    pub(super) batches: Vec<v1::SampleBatch>,
    pub(super) writes: Vec<v1::WriteFactsRequest>,
    /// These two change no statement, and are what a broken disk is asked to store.
    pub(super) spare: (v1::SampleBatch, v1::WriteFactsRequest),
    pub(super) sample_count: usize,
}

fn batch(id: (String, i64), gpu: String, start_time_ms: i64, dice: &mut Dice) -> v1::SampleBatch {
    let utilization_basis_points = Some(dice.below(10_001) as i32);
    let samples =
        vec![v1::Sample { start_time_ms, duration_ms: HOUR, utilization_basis_points, ..Default::default() }];
    v1::SampleBatch {
        stream_id: id.0,
        sequence: id.1,
        series: vec![v1::Series { gpu, samples, ..Default::default() }],
        census: None,
        caveats: Vec::new(),
        partial_census: None,
    }
}

fn write(fact: Fact) -> v1::WriteFactsRequest {
    let change = Change::from(fact);
    v1::WriteFactsRequest {
        request_id: change.name.to_string(),
        changes: vec![(&change).into()],
        ..Default::default()
    }
}

impl Month {
    pub(super) fn new(period: Period, dice: &mut Dice) -> Self {
        let (month, mut recordings, mut sample_count) =
            (period.span(&Zone::default()), Vec::new(), BATCH_COUNT as usize + 1);
        for node in 0..COLLECTOR_COUNT {
            let mut file = "gpu,start,end,utilization\n".to_owned();
            for (gpu, index) in (0..GPUS_PER_NODE)
                .flat_map(|gpu| (0..month.length() / SAMPLE_LENGTH).map(move |it| (gpu, it)))
            {
                let start = month.start + index * SAMPLE_LENGTH;
                writeln!(
                    file,
                    "g{},{start},{},{}",
                    node * GPUS_PER_NODE + gpu,
                    start + SAMPLE_LENGTH,
                    dice.below(101)
                )
                .unwrap();
                sample_count += 1;
            }
            recordings.push(file);
        }
        // The first few are late for the month before, and so make corrections.
        let one = |index: i64| {
            let start = month.start.millis() + (index - 4) * 12 * HOUR;
            batch(
                (format!("raw-{period}"), index),
                format!("g{}", COLLECTOR_COUNT * GPUS_PER_NODE),
                start,
                dice,
            )
        };
        let mut batches: Vec<_> = (0..BATCH_COUNT).map(one).collect();
        batches.extend_from_within(..10);
        batches.shuffle(&mut dice.0);
        let mut writes = Vec::new();
        for node in 0..=COLLECTOR_COUNT {
            let (id, target) =
                (Some(name(format!("{period}-{node}"))), Target::Node(name(format!("n{node}"))));
            let (contract, span) = (
                name(format!("c{node}")),
                Span::new(month.start + dice.below(DAY), month.end + -dice.below(DAY)),
            );
            let (workload, billed_as, session, gpu_count, account) = Default::default();
            let (share, kind, start) =
                (Share::WHOLE, AllocationKind::Use, month.start + dice.below(20 * DAY));
            let outage = Span::new(start, start + dice.below(DAY));
            writes.push(write(Fact::Incident(Incident {
                id: id.clone(),
                target: target.clone(),
                span: outage,
                cause: Cause::Provider,
                note: String::new(),
            })));
            writes.push(write(Fact::Allocation(Allocation {
                labels: Default::default(),
                requested: None,
                replaces: None,
                id,
                contract,
                target,
                span,
                share,
                kind,
                workload,
                billed_as,
                session,
                gpu_count,
                account,
                count_details: Default::default(),
            })));
        }
        let unheld = Incident {
            id: Some(name(format!("spare-{period}"))),
            target: Target::Gpu(name("spare")),
            span: month,
            cause: Cause::Customer,
            note: String::new(),
        };
        let spare = (
            batch(("spare".to_owned(), month.start.millis()), "spare".to_owned(), month.start.millis(), dice),
            write(Fact::Incident(unheld)),
        );
        Self { period, recordings, batches, writes, spare, sample_count }
    }
}
