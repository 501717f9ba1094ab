//! Series that travel packed in columns: how a collector packs them, and how the server takes them in.

use gpuledger_api::fields::instant;
use gpuledger_api::{BATCH_SAMPLES_MAX, v1};
use gpuledger_core::{Batch, DAY, GpuId, HealthReport, Instant, Invalid, Millis, Sample};

use super::columns;
use super::fold::SampleBlock;

/// Fewer samples are not worth packing.
const PACKED_SAMPLES_MIN: usize = 32;
const HEALTHY_TIMES_MAX: usize = 1000;
/// A block that is stored as it came is checked by its first and last sample, so it must not reach far.
const STORED_LENGTH_MAX: Millis = DAY;

/// Packs what can be packed of the series. The server must have said that it takes packed series.
pub fn pack_series(series: &mut v1::Series) {
    if series.samples.len() < PACKED_SAMPLES_MIN {
        return;
    }
    let samples: Option<Vec<Sample>> =
        series.samples.iter().map(|sample| (*sample).try_into().ok()).collect();
    let Some(block) = samples.and_then(|samples| SampleBlock::pack(&samples)) else { return };
    series.packed_samples = block;
    series.samples = Vec::new();

    let healthy_time =
        |report: &v1::HealthReport| instant("", report.time).ok().filter(|_| report.fault.is_empty());
    let mut times = Vec::from_iter(series.health.iter().rev().map_while(healthy_time).map(Instant::millis));
    if (1..=HEALTHY_TIMES_MAX).contains(&times.len()) {
        times.reverse();
        series.health.truncate(series.health.len() - times.len());
        series.packed_healthy_times = columns::pack(&[&times]);
    }
}

/// The packed fields of a batch's series, once they are taken out of it and checked.
#[derive(Default)]
pub struct Unpacked {
    /// A block for each series, if all can be stored as they are. If not, there are none.
    blocks: Vec<(String, SampleBlock)>,
    /// The index of a series, and the times of its last reports.
    healthy_times: Vec<(usize, Vec<i64>)>,
}

impl Unpacked {
    /// Takes the packed fields out of `batch`, which folds `batch_count` batches. Blocks that cannot be stored as
    /// they are become its samples.
    pub fn take(batch: &mut v1::SampleBatch, batch_count: usize) -> Result<Self, Invalid> {
        let mut blocks = Vec::new();
        let mut healthy_times = Vec::new();
        let mut sample_count = batch.sample_count();
        let mut report_count = 0;
        for (index, series) in batch.series.iter_mut().enumerate().filter(|(_, series)| series.is_packed()) {
            let (block, times) =
                take_fields(series).map_err(|invalid| invalid.at(&format!("series[{index}]")))?;
            sample_count += block.as_ref().map_or(0, SampleBlock::sample_count);
            report_count += times.len();
            if sample_count.max(report_count) > BATCH_SAMPLES_MAX {
                let problem =
                    format!("a batch holds at most {BATCH_SAMPLES_MAX} samples, and as many packed reports");
                return Err(Invalid::new(problem, "split it").at("series"));
            }
            blocks.extend(block.map(|block| (index, block)));
            healthy_times.push((index, times));
        }

        if are_storable(batch, &blocks, batch_count) {
            let named = blocks.into_iter().map(|(index, block)| (batch.series[index].gpu.clone(), block));
            return Ok(Self { blocks: named.collect(), healthy_times });
        }
        for (index, block) in blocks {
            batch.series[index].samples = block.samples().iter().map(Into::into).collect();
        }
        Ok(Self { blocks: Vec::new(), healthy_times })
    }

    /// The samples that are in blocks, and so not in the batch.
    pub fn sample_count(&self) -> usize {
        self.blocks.iter().map(|(_, block)| block.sample_count()).sum()
    }

    /// Gives each series whose samples are in a block the first and the last of them, which is enough to check it.
    pub fn show_extremes(&self, batch: &mut v1::SampleBatch) {
        for (series, (_, block)) in batch.series.iter_mut().zip(&self.blocks) {
            series.samples = block.extremes().iter().map(Into::into).collect();
        }
    }

    /// Adds the reports of good health to `batch`, which must still have all its series.
    pub fn add_health(&mut self, batch: &mut Batch) {
        for (index, times) in self.healthy_times.drain(..) {
            let reports =
                times.into_iter().map(|millis| HealthReport { time: Instant::EPOCH + millis, fault: None });
            if let Some(series) = batch.series.get_mut(index) {
                series.device.health.extend(reports);
            }
        }
    }

    /// The blocks of the series that `batch` still has, in order.
    pub(super) fn blocks_of(self, batch: &Batch) -> Vec<SampleBlock> {
        let mut gpus = batch.series.iter().map(|series| &series.gpu).peekable();
        let is_kept = |(name, _): &(String, _)| {
            gpus.next_if(|gpu| name.parse::<GpuId>().as_ref() == Ok(*gpu)).is_some()
        };
        self.blocks.into_iter().filter(is_kept).map(|(_, block)| block).collect()
    }
}

fn take_fields(series: &mut v1::Series) -> Result<(Option<SampleBlock>, Vec<i64>), Invalid> {
    let malformed = |field: &str| Invalid::new("it is malformed", "send the series unpacked").at(field);
    let block = match std::mem::take(&mut series.packed_samples) {
        bytes if bytes.is_empty() => None,
        _ if !series.samples.is_empty() => {
            return Err(Invalid::new("there are `samples` too", "give one or the other").at("packed_samples"));
        }
        bytes => Some(SampleBlock::read(&bytes).ok_or_else(|| malformed("packed_samples"))?),
    };

    let are_instants =
        |[times]: &[Vec<i64>; 1]| times.iter().all(|millis| Instant::from_millis(*millis).is_ok());
    let [times] = match std::mem::take(&mut series.packed_healthy_times) {
        bytes if bytes.is_empty() => Default::default(),
        bytes => columns::unpack(&bytes, HEALTHY_TIMES_MAX)
            .filter(are_instants)
            .ok_or_else(|| malformed("packed_healthy_times"))?,
    };
    Ok((block, times))
}

fn are_storable(batch: &v1::SampleBatch, blocks: &[(usize, SampleBlock)], batch_count: usize) -> bool {
    let is_storable = |(_, block): &(usize, SampleBlock)| {
        block.is_storable()
            && block.span().length() <= STORED_LENGTH_MAX
            && block.sample_count().is_multiple_of(batch_count)
    };
    let has_distinct_gpus = || {
        let gpus = batch.series.iter().filter_map(|series| series.gpu.parse::<GpuId>().ok());
        foldhash::HashSet::from_iter(gpus).len() == blocks.len()
    };
    blocks.len() == batch.series.len() && blocks.iter().all(is_storable) && has_distinct_gpus()
}
