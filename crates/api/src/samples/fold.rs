//! Folds: several batches of a backlog in one request. A collector makes them, and the server checks them.

use gpuledger_core::{Instant, Invalid};

use super::limits::{BATCH_SAMPLES_MAX, LIST_LENGTH_MAX};
use crate::fields::{Checked, each, instant};
use crate::v1;

const FOLDED_BATCHES_MAX: i32 = 1000;

impl From<v1::SampleBatch> for v1::StreamSamplesRequest {
    fn from(batch: v1::SampleBatch) -> Self {
        Self { batch: Some(batch), ..Self::default() }
    }
}

impl v1::StreamSamplesRequest {
    pub fn batch_count(&self) -> i32 {
        self.fold.as_ref().map_or(1, |fold| fold.batch_count)
    }

    /// Takes `next` in if it follows on and is alike, and returns whether it did.
    pub fn fold_in(&mut self, next: &v1::SampleBatch) -> bool {
        let count = self.batch_count();
        let Some(first) = &mut self.batch else { return false };
        if count >= FOLDED_BATCHES_MAX || !first.goes_on_in(next, count) {
            return false;
        }
        let Ok(time) = next.any_census().map(|census| instant("time", census.time)).transpose() else {
            return false;
        };

        for (all, more) in first.series.iter_mut().zip(&next.series) {
            all.samples.extend(&more.samples);
            if all.health != more.health {
                all.health.extend_from_slice(&more.health);
            }
        }
        let fold = self.fold.get_or_insert_default();
        fold.batch_count = count + 1;
        fold.census_times_ms.extend(time.map(Instant::millis));
        true
    }
}

impl v1::SampleBatch {
    /// Whether `next` can be folded into this batch, which holds `count` batches already.
    fn goes_on_in(&self, next: &Self, count: i32) -> bool {
        self.stream_id == next.stream_id
            && self.sequence.checked_add(count.into()) == Some(next.sequence)
            && self.series.len() == next.series.len()
            && self.series.iter().zip(&next.series).all(|(all, more)| series_goes_on(all, more, count))
            && has_same_census(self, next)
            && self.caveats == next.caveats
            && (count as usize + 1) * next.sample_count().max(next.series.len()) <= BATCH_SAMPLES_MAX
    }
}

/// Whether `more` can be folded into `all`, which holds the samples of `count` batches.
fn series_goes_on(all: &v1::Series, more: &v1::Series, count: i32) -> bool {
    // Every field is named, so that a new one cannot be forgotten.
    let v1::Series {
        gpu,
        samples,
        node,
        product_name,
        serial,
        found_time,
        partition,
        health,
        packed_samples: _,
        packed_healthy_times: _,
    } = all;
    let is_same_device = (gpu, node, product_name, serial)
        == (&more.gpu, &more.node, &more.product_name, &more.serial)
        && (found_time, partition) == (&more.found_time, &more.partition);
    // Without a `found_time`, a GPU is registered by the time of its samples.
    is_same_device
        && found_time.is_some()
        && !all.is_packed()
        && !more.is_packed()
        && samples.len() == more.samples.len() * count as usize
        && health_goes_on(health, &more.health)
}

/// A fault's place among the censuses can matter, and that of good health cannot.
fn health_goes_on(all: &[v1::HealthReport], more: &[v1::HealthReport]) -> bool {
    let is_healthy = |report: &v1::HealthReport| report.fault.is_empty();
    let stays_healthy = || all.last().is_none_or(is_healthy) && more.iter().all(is_healthy);
    (all == more || stays_healthy()) && all.len() + more.len() <= LIST_LENGTH_MAX
}

/// Whether the two batches have censuses that differ only in their time, or have none.
fn has_same_census(first: &v1::SampleBatch, next: &v1::SampleBatch) -> bool {
    let [first_content, next_content] = [first, next].map(|batch| {
        let v1::Census { node, time: _, gpus, tenancy, layouts } = batch.any_census()?;
        let is_whole = batch.census.is_some();
        Some((node, gpus, tenancy, layouts, is_whole))
    });
    first_content == next_content
}

impl v1::Fold {
    /// Returns the number of batches that `batch` holds, and the times of their later censuses.
    pub fn check(self, batch: &v1::SampleBatch) -> Checked<(usize, Vec<Instant>)> {
        let Self { batch_count: count, census_times_ms: times } = self;
        let refuse = |field: &str, problem: &str, remedy: &str| Err(Invalid::new(problem, remedy).at(field));
        if !(1..=FOLDED_BATCHES_MAX).contains(&count) || batch.sequence.checked_add(count.into()).is_none() {
            refuse("batch_count", "it is out of range", "fold from 1 to 1000 batches")
        } else if batch.series.len() * count as usize > BATCH_SAMPLES_MAX {
            refuse("batch_count", "the batches have over 100000 series between them", "fold fewer")
        } else if batch.series.iter().any(|series| series.samples.len() % count as usize > 0) {
            refuse(
                "batch_count",
                "a series has not the same number of samples for each batch",
                "send these batches singly",
            )
        } else if times.len() != batch.any_census().map_or(0, |_| count as usize - 1) {
            refuse("census_times_ms", "there is not one for each census after the first", "give just those")
        } else {
            Ok((count as usize, each("census_times_ms", times, Instant::from_millis)?))
        }
    }
}
