//! Samples, to and from messages.

use gpuledger_core::accounts::{Account, Tenant};
use gpuledger_core::facts::{Caveat, Change, Fact};
use gpuledger_core::{
    Batch, Census, DAY, Device, HealthReport, Instant, Invalid, Method, Millis, Partition, Sample, Series,
    Span, Utilization,
};

use crate::fields::{Checked, each, instant, optional, optional_instant, parsed, stamp, text_of};
use crate::v1;

pub const BATCH_SAMPLES_MAX: usize = 100_000;
const BATCH_SERIES_MAX: usize = 10_000;
const SAMPLE_LENGTH_MAX: Millis = 366 * DAY;
const LEAD_MAX: Millis = DAY;
const CAVEATS_MAX: usize = 100;
const LABEL_BYTES_MAX: usize = 200;
pub const REMARK_BYTES_MAX: usize = 1000;
pub(crate) const LIST_LENGTH_MAX: usize = 1000;

pub(crate) fn short(field: &str, length: usize, length_max: usize) -> Checked<()> {
    if length > length_max {
        return Err(Invalid::new(format!("it is longer than {length_max}"), "shorten it").at(field));
    }
    Ok(())
}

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
            partition: series.device.partition.as_ref().map(Into::into),
            health: series
                .device
                .health
                .iter()
                .map(|it| v1::HealthReport {
                    time: stamp(it.time),
                    fault: it.fault.clone().unwrap_or_default(),
                })
                .collect(),
            ..Self::bare(series)
        }
    }
}

impl TryFrom<v1::Series> for Series {
    type Error = Invalid;

    fn try_from(message: v1::Series) -> Checked<Self> {
        short("serial", message.serial.len(), LABEL_BYTES_MAX)?;
        short("health", message.health.len(), LIST_LENGTH_MAX)?;
        let report = |it: v1::HealthReport| {
            short("fault", it.fault.len(), REMARK_BYTES_MAX)?;
            Ok(HealthReport {
                time: instant("time", it.time)?,
                fault: Some(it.fault).filter(|it| !it.is_empty()),
            })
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
                    .map_err(|fault| fault.at("partition"))?,
                health: each("health", message.health, report)?,
            },
            samples: each("samples", message.samples, TryInto::try_into)?,
        })
    }
}

impl v1::SampleBatch {
    /// Without the census.
    pub fn new(batch: &Batch, series: impl Fn(&Series) -> v1::Series) -> Self {
        let series = batch.series.iter().map(series).collect();
        Self { stream_id: batch.stream.to_string(), sequence: batch.sequence, series, ..Self::default() }
    }

    /// The whole one or the partial one.
    pub fn any_census(&self) -> Option<&v1::Census> {
        self.census.as_ref().or(self.partial_census.as_ref())
    }

    pub fn sample_count(&self) -> usize {
        self.series.iter().map(|series| series.samples.len()).sum()
    }

    /// About what it takes of memory, in samples.
    pub fn weight(&self) -> usize {
        let census = self
            .any_census()
            .into_iter()
            .map(|it| it.gpus.len() + it.tenancy.as_ref().map_or(0, |it| 4 * it.tenants.len()));
        self.series.iter().map(|it| 4 + it.samples.len() + it.health.len()).chain(census).sum::<usize>()
            + 32 * self.caveats.len()
    }

    /// The limits for a new batch. The first sample of a time stands, so one that is absurdly long
    /// or far ahead would hide the true ones.
    pub fn check_limits(&self, now: Instant) -> Checked<()> {
        if self.series.len() > BATCH_SERIES_MAX || self.sample_count() > BATCH_SAMPLES_MAX {
            let problem =
                format!("a batch holds at most {BATCH_SAMPLES_MAX} samples and {BATCH_SERIES_MAX} series");
            return Err(Invalid::new(problem, "split it").at("series"));
        }
        for (index, series) in self.series.iter().enumerate() {
            let fault = |at: usize, problem: &str, remedy: &str| {
                Err(Invalid::new(problem, remedy).at(&format!("series[{index}].samples[{at}]")))
            };
            for (at, sample) in series.samples.iter().enumerate() {
                if sample.duration_ms > SAMPLE_LENGTH_MAX {
                    return fault(
                        at,
                        "the sample is longer than 366 days",
                        "give its length in milliseconds",
                    );
                } else if sample.start_time_ms.saturating_add(sample.duration_ms) > (now + LEAD_MAX).millis()
                {
                    return fault(
                        at,
                        "the sample ends over a day ahead of the server's clock",
                        "correct the clock that is wrong",
                    );
                }
            }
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
        short("caveats", message.caveats.len(), CAVEATS_MAX)?;
        let caveat = |message: v1::Caveat| {
            let caveat = Caveat::try_from(message)?;
            Change::from(Fact::Caveat(caveat.clone())).check().map(|()| caveat)
        };
        let is_whole = message.census.is_some();
        let census = message.census.or(message.partial_census).map(Census::try_from).transpose();
        Ok(Self {
            stream: parsed("stream_id", &message.stream_id)?,
            sequence: message.sequence,
            series: each("series", message.series, TryInto::try_into)?,
            census: census.map_err(|fault| fault.at("census"))?.map(|census| Census { is_whole, ..census }),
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
        short("profile", profile.len(), LABEL_BYTES_MAX)?;
        Ok(Self { gpu: parsed("gpu", &gpu)?, share: parsed("share", &share)?, profile })
    }
}

const TENANTS_MAX: usize = 4096;
pub(crate) const KUBERNETES_NAME_BYTES_MAX: usize = 253;

impl From<&Census> for v1::Census {
    fn from(Census { node, time, gpus, tenants, unread_layouts, .. }: &Census) -> Self {
        let tenant = |Tenant { gpu, share, namespace, pod }: &Tenant| v1::Tenant {
            gpu: gpu.to_string(),
            share: share.to_string(),
            namespace: namespace.clone(),
            pod: pod.clone(),
        };
        Self {
            tenancy: tenants.as_ref().map(|all| v1::Tenancy { tenants: all.iter().map(tenant).collect() }),
            layouts: unread_layouts
                .as_ref()
                .map(|gpus| v1::Layouts { unread_gpus: gpus.iter().map(ToString::to_string).collect() }),
            node: node.to_string(),
            time: stamp(*time),
            gpus: gpus.iter().map(ToString::to_string).collect(),
        }
    }
}

impl TryFrom<v1::Census> for Census {
    type Error = Invalid;

    fn try_from(v1::Census { node, time, gpus, tenancy, layouts }: v1::Census) -> Checked<Self> {
        short("layouts.unread_gpus", layouts.as_ref().map_or(0, |it| it.unread_gpus.len()), LIST_LENGTH_MAX)?;
        short("gpus", gpus.len(), LIST_LENGTH_MAX)?;
        short("tenancy.tenants", tenancy.as_ref().map_or(0, |it| it.tenants.len()), TENANTS_MAX)?;
        let tenant = |v1::Tenant { gpu, share, namespace, pod }| {
            short("namespace", namespace.len(), KUBERNETES_NAME_BYTES_MAX)?;
            short("pod", pod.len(), KUBERNETES_NAME_BYTES_MAX)?;
            Ok(Tenant {
                gpu: parsed("gpu", &gpu)?,
                share: parsed("share", &share)?,
                namespace: parsed::<Account>("namespace", &namespace)?.0,
                pod,
            })
        };
        Ok(Self {
            tenants: tenancy.map(|it| each("tenancy.tenants", it.tenants, tenant)).transpose()?,
            is_whole: true,
            unread_layouts: layouts
                .map(|it| each("layouts.unread_gpus", it.unread_gpus, |gpu| gpu.parse()))
                .transpose()?,
            node: parsed("node", &node)?,
            time: instant("time", time)?,
            gpus: each("gpus", gpus, |it| it.parse())?,
        })
    }
}

impl v1::CollectorStatus {
    pub fn check_size(&self) -> Checked<()> {
        let of_gpus = self.gpus.iter().flat_map(|it| [&it.gpu, &it.problem]);
        let own = [&self.spool_path, &self.version, &self.driver_version].into_iter().chain(&self.problems);
        let longest = own.chain(of_gpus).chain(self.gaps.iter().map(|it| &it.cause)).map(String::len).max();
        short("text", longest.unwrap_or(0), REMARK_BYTES_MAX)?;
        short("list", self.gpus.len().max(self.problems.len()).max(self.gaps.len()), LIST_LENGTH_MAX)
    }
}
