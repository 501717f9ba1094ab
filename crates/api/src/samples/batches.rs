//! Samples, series and batches, to and from messages.

use gpuledger_core::facts::{Caveat, Change, Fact};
use gpuledger_core::{
    Batch, Census, Device, HealthReport, Instant, Invalid, Method, Partition, Sample, Series, Span,
    Utilization,
};

use super::limits::{CAVEATS_MAX, LABEL_BYTES_MAX, LIST_LENGTH_MAX, REMARK_BYTES_MAX, check_length};
use crate::fields::{Checked, each, instant, optional, optional_instant, parsed, stamp, text_of};
use crate::v1;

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
        let start =
            Instant::from_millis(message.start_time_ms).map_err(|invalid| invalid.at("start_time_ms"))?;
        if message.duration_ms <= 0 {
            return Err(
                Invalid::new("the sample covers no time", "give a duration above 0").at("duration_ms")
            );
        }
        let end = Instant::from_millis(message.start_time_ms.saturating_add(message.duration_ms));
        let reading = |points: Option<i32>| Utilization::from_basis_points(points?.into());
        Ok(Self {
            span: Span::new(start, end.map_err(|invalid| invalid.at("duration_ms"))?),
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
    /// Whether it has fields that only the sample stream can read.
    pub fn is_packed(&self) -> bool {
        !self.packed_samples.is_empty() || !self.packed_healthy_times.is_empty()
    }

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
        let report = |report: &HealthReport| v1::HealthReport {
            time: stamp(report.time),
            fault: report.fault.clone().unwrap_or_default(),
        };
        Self {
            node: text_of(series.node.as_ref()),
            product_name: text_of(series.device.product_name.as_ref()),
            serial: series.device.serial.clone(),
            found_time: series.device.found.and_then(stamp),
            partition: series.device.partition.as_ref().map(Into::into),
            health: series.device.health.iter().map(report).collect(),
            ..Self::bare(series)
        }
    }
}

impl TryFrom<v1::Series> for Series {
    type Error = Invalid;

    fn try_from(message: v1::Series) -> Checked<Self> {
        if message.is_packed() {
            return Err(
                Invalid::new("only StreamSamples takes packed fields", "give `samples`").at("packed_samples")
            );
        }
        check_length("serial", message.serial.len(), LABEL_BYTES_MAX)?;
        check_length("health", message.health.len(), LIST_LENGTH_MAX)?;
        let report = |report: v1::HealthReport| {
            check_length("fault", report.fault.len(), REMARK_BYTES_MAX)?;
            let time = instant("time", report.time)?;
            let fault = if report.fault.is_empty() { None } else { Some(report.fault) };
            Ok(HealthReport { time, fault })
        };
        Ok(Self {
            gpu: parsed("gpu", &message.gpu)?,
            node: optional("node", &message.node)?,
            device: Device {
                product_name: optional("product_name", &message.product_name)?,
                serial: message.serial,
                found: optional_instant("found_time", message.found_time)?,
                partition: message
                    .partition
                    .map(Partition::try_from)
                    .transpose()
                    .map_err(|invalid| invalid.at("partition"))?,
                health: each("health", message.health, report)?,
            },
            samples: each("samples", message.samples, TryInto::try_into)?,
        })
    }
}

impl v1::SampleBatch {
    /// Writes `batch` without its census and caveats. `series` writes each of its series.
    pub fn new(batch: &Batch, series: impl Fn(&Series) -> v1::Series) -> Self {
        let series = batch.series.iter().map(series).collect();
        Self { stream_id: batch.stream.to_string(), sequence: batch.sequence, series, ..Self::default() }
    }

    /// The batch's census, whether whole or partial.
    pub fn any_census(&self) -> Option<&v1::Census> {
        self.census.as_ref().or(self.partial_census.as_ref())
    }

    pub fn sample_count(&self) -> usize {
        self.series.iter().map(|series| series.samples.len()).sum()
    }

    /// Roughly how much memory the batch takes, with one sample as the unit.
    pub fn weight(&self) -> usize {
        let series_weight: usize =
            self.series.iter().map(|series| 4 + series.samples.len() + series.health.len()).sum();
        let census_weight = self.any_census().map_or(0, |census| {
            let tenant_count = census.tenancy.as_ref().map_or(0, |tenancy| tenancy.tenants.len());
            census.gpus.len() + 4 * tenant_count
        });
        series_weight + census_weight + 32 * self.caveats.len()
    }
}

impl TryFrom<v1::SampleBatch> for Batch {
    type Error = Invalid;

    fn try_from(message: v1::SampleBatch) -> Checked<Self> {
        if message.sequence < 0 {
            return Err(Invalid::new("the sequence is negative", "count up from 0").at("sequence"));
        }
        check_length("caveats", message.caveats.len(), CAVEATS_MAX)?;
        let caveat = |message: v1::Caveat| {
            let caveat = Caveat::try_from(message)?;
            Change::from(Fact::Caveat(caveat.clone())).check()?;
            Ok(caveat)
        };
        let is_whole = message.census.is_some();
        let census = message.census.or(message.partial_census).map(Census::try_from).transpose();
        Ok(Self {
            stream: parsed("stream_id", &message.stream_id)?,
            sequence: message.sequence,
            series: each("series", message.series, TryInto::try_into)?,
            census: census
                .map_err(|invalid| invalid.at("census"))?
                .map(|census| Census { is_whole, ..census }),
            caveats: each("caveats", message.caveats, caveat)?,
            actor: None,
        })
    }
}

impl From<&Partition> for v1::Partition {
    fn from(Partition { gpu, share, profile }: &Partition) -> Self {
        Self { gpu: gpu.to_string(), share: share.to_string(), profile: profile.clone() }
    }
}

impl TryFrom<v1::Partition> for Partition {
    type Error = Invalid;

    fn try_from(v1::Partition { gpu, share, profile }: v1::Partition) -> Checked<Self> {
        check_length("profile", profile.len(), LABEL_BYTES_MAX)?;
        Ok(Self { gpu: parsed("gpu", &gpu)?, share: parsed("share", &share)?, profile })
    }
}
