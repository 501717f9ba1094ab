//! The limits on what a collector may send.

use gpuledger_core::{DAY, Instant, Invalid, Millis};

use crate::fields::Checked;
use crate::v1;

pub const BATCH_SAMPLES_MAX: usize = 100_000;
const BATCH_SERIES_MAX: usize = 10_000;
const SAMPLE_LENGTH_MAX: Millis = 366 * DAY;
/// How far ahead of the server's clock a sample may end.
const LEAD_MAX: Millis = DAY;
pub(super) const CAVEATS_MAX: usize = 100;
pub(super) const TENANTS_MAX: usize = 4096;
pub(super) const LIST_LENGTH_MAX: usize = 1000;
pub(super) const LABEL_BYTES_MAX: usize = 200;
/// The longest free text, such as the description of a fault.
pub const REMARK_BYTES_MAX: usize = 1000;
pub(crate) const KUBERNETES_NAME_BYTES_MAX: usize = 253;

pub(crate) fn check_length(field: &str, length: usize, length_max: usize) -> Checked<()> {
    if length > length_max {
        return Err(Invalid::new(format!("it is longer than {length_max}"), "shorten it").at(field));
    }
    Ok(())
}

impl v1::SampleBatch {
    /// Checks the limits for a new batch. The first sample of a time stands, so one that is absurdly long
    /// or far ahead would hide the true ones.
    pub fn check_limits(&self, now: Instant) -> Checked<()> {
        if self.series.len() > BATCH_SERIES_MAX || self.sample_count() > BATCH_SAMPLES_MAX {
            let problem =
                format!("a batch holds at most {BATCH_SAMPLES_MAX} samples and {BATCH_SERIES_MAX} series");
            return Err(Invalid::new(problem, "split it").at("series"));
        }
        for (series_index, series) in self.series.iter().enumerate() {
            for (sample_index, sample) in series.samples.iter().enumerate() {
                let refuse = |problem: &str, remedy: &str| {
                    let field = format!("series[{series_index}].samples[{sample_index}]");
                    Err(Invalid::new(problem, remedy).at(&field))
                };
                if sample.duration_ms > SAMPLE_LENGTH_MAX {
                    return refuse("the sample is longer than 366 days", "give its length in milliseconds");
                }
                if sample.start_time_ms.saturating_add(sample.duration_ms) > (now + LEAD_MAX).millis() {
                    return refuse(
                        "the sample ends over a day ahead of the server's clock",
                        "correct the clock that is wrong",
                    );
                }
            }
        }
        Ok(())
    }
}

impl v1::CollectorStatus {
    pub fn check_size(&self) -> Checked<()> {
        let own_texts =
            [&self.spool_path, &self.version, &self.driver_version].into_iter().chain(&self.problems);
        let gpu_texts = self.gpus.iter().flat_map(|status| [&status.gpu, &status.problem]);
        let gap_texts = self.gaps.iter().map(|gap| &gap.cause);
        let longest_text = own_texts.chain(gpu_texts).chain(gap_texts).map(String::len).max();
        check_length("text", longest_text.unwrap_or(0), REMARK_BYTES_MAX)?;

        let longest_list = self.gpus.len().max(self.problems.len()).max(self.gaps.len());
        check_length("list", longest_list, LIST_LENGTH_MAX)
    }
}
