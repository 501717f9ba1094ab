//! Samples, to and from messages.

use gpuledger_core::{Batch, Device, Instant, Invalid, Method, Sample, Series, Span, Utilization};

use crate::fields::{Checked, each, optional, optional_instant, parsed, stamp, text_of};
use crate::v1;

pub const BATCH_SAMPLES_MAX: usize = 100_000;
const BATCH_SERIES_MAX: usize = 10_000;
const SERIAL_BYTES_MAX: usize = 200;

impl From<&Sample> for v1::Sample {
    fn from(sample: &Sample) -> Self {
        let points = |reading: Option<Utilization>| reading.map(|reading| reading.basis_points().into());
        Self {
            start_time_ms: sample.span.start.millis(),
            duration_ms: sample.span.length(),
            utilization_basis_points: points(sample.utilization),
            sm_activity_basis_points: points(sample.sm_activity),
            tensor_activity_basis_points: points(sample.tensor_activity),
            memory_used_mib: sample.memory_used_mib.and_then(|mib| mib.try_into().ok()),
            energy_joules: sample.energy_joules.map(Into::into),
            method: sample.method as i32,
        }
    }
}

impl TryFrom<v1::Sample> for Sample {
    type Error = Invalid;

    fn try_from(message: v1::Sample) -> Checked<Self> {
        let start = Instant::from_millis(message.start_time_ms).map_err(|fault| fault.at("start_time_ms"))?;
        if message.duration_ms <= 0 {
            return Err(
                Invalid::new("the sample covers no time", "give a duration above 0").at("duration_ms")
            );
        }
        let end = Instant::from_millis(message.start_time_ms.saturating_add(message.duration_ms));
        let reading = |points: Option<i32>| Utilization::from_basis_points(points?.into());
        Ok(Self {
            span: Span::new(start, end.map_err(|fault| fault.at("duration_ms"))?),
            utilization: reading(message.utilization_basis_points),
            sm_activity: reading(message.sm_activity_basis_points),
            tensor_activity: reading(message.tensor_activity_basis_points),
            memory_used_mib: message.memory_used_mib.and_then(|mib| mib.try_into().ok()),
            energy_joules: message.energy_joules.and_then(|joules| joules.try_into().ok()),
            // A newer collector's method is no reason to refuse its samples.
            method: Method::from_number(message.method.into()).unwrap_or_default(),
        })
    }
}

impl v1::Series {
    /// The GPU and its samples, without what describes the GPU.
    pub fn bare(series: &Series) -> Self {
        Self {
            gpu: series.gpu.to_string(),
            samples: series.samples.iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

impl From<&Series> for v1::Series {
    fn from(series: &Series) -> Self {
        Self {
            node: text_of(series.node.as_ref()),
            product_name: text_of(series.device.product_name.as_ref()),
            serial: series.device.serial.clone(),
            found_time: series.device.found.and_then(stamp),
            ..Self::bare(series)
        }
    }
}

impl TryFrom<v1::Series> for Series {
    type Error = Invalid;

    fn try_from(message: v1::Series) -> Checked<Self> {
        if message.serial.len() > SERIAL_BYTES_MAX {
            return Err(Invalid::new(format!("it is longer than {SERIAL_BYTES_MAX} bytes"), "shorten it")
                .at("serial"));
        }
        Ok(Self {
            gpu: parsed("gpu", &message.gpu)?,
            node: optional("node", &message.node)?,
            device: Device {
                product_name: optional("product_name", &message.product_name)?,
                serial: message.serial,
                found: optional_instant("found_time", message.found_time)?,
            },
            samples: each("samples", message.samples, TryInto::try_into)?,
        })
    }
}

impl v1::SampleBatch {
    pub fn new(batch: &Batch, series: impl Fn(&Series) -> v1::Series) -> Self {
        let series = batch.series.iter().map(series).collect();
        Self { stream_id: batch.stream.to_string(), sequence: batch.sequence, series }
    }

    pub fn sample_count(&self) -> usize {
        self.series.iter().map(|series| series.samples.len()).sum()
    }

    /// The limits for a new batch.
    pub fn check_size(&self) -> Checked<()> {
        if self.series.len() > BATCH_SERIES_MAX || self.sample_count() > BATCH_SAMPLES_MAX {
            let problem =
                format!("a batch holds at most {BATCH_SAMPLES_MAX} samples and {BATCH_SERIES_MAX} series");
            return Err(Invalid::new(problem, "split it").at("series"));
        }
        Ok(())
    }
}

impl TryFrom<v1::SampleBatch> for Batch {
    type Error = Invalid;

    fn try_from(message: v1::SampleBatch) -> Checked<Self> {
        if message.sequence < 0 {
            return Err(Invalid::new("the sequence is negative", "count up from 0").at("sequence"));
        }
        Ok(Self {
            stream: parsed("stream_id", &message.stream_id)?,
            sequence: message.sequence,
            series: each("series", message.series, TryInto::try_into)?,
        })
    }
}
