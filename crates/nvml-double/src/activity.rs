//! Utilization rates, the sample buffer and GPM.

use std::ffi::{c_uint, c_ulonglong};
use std::time::{Duration, Instant};

use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlGpmMetricsGet_t, nvmlGpmSample_t, nvmlGpmSupport_t, nvmlReturn_t, nvmlSample_t,
    nvmlUtilization_t, nvmlValue_t,
};

use crate::script::{Answer, field};
use crate::{
    INVALID_ARGUMENT, LOADED, NOT_FOUND, NOT_SUPPORTED, SUCCESS, UNSIGNED_INT, code, give, mig_device,
};

const BUFFER_PERIOD_US: u64 = 5000;
const BUFFER_DEPTH: u64 = 70;
const GPM_GAP_MIN: Duration = Duration::from_millis(100);
/// Graphics, SM and tensor activity: the order of the field `gpm`.
const GPM_METRICS: [c_uint; 3] = [1, 2, 5];

/// A field of a GPU that has MIG off. Neither rates nor samples are offered under MIG.
fn undivided<T: std::str::FromStr>(device: nvmlDevice_t, key: &str) -> Answer<T> {
    if field(Some(device), "mig") == Ok(1) { Err(NOT_SUPPORTED) } else { field(Some(device), key) }
}

#[unsafe(export_name = "nvmlDeviceGetUtilizationRates")]
pub(crate) unsafe extern "C" fn utilization(
    device: nvmlDevice_t,
    out: *mut nvmlUtilization_t,
) -> nvmlReturn_t {
    unsafe { give(undivided(device, "utilization").map(|gpu| nvmlUtilization_t { gpu, memory: 0 }), out) }
}

/// The timestamps count from when the library was loaded, and the newest sample comes first.
#[unsafe(export_name = "nvmlDeviceGetSamples")]
pub(crate) unsafe extern "C" fn samples(
    device: nvmlDevice_t,
    _kind: c_uint,
    seen: c_ulonglong,
    value_type: *mut c_uint,
    count: *mut c_uint,
    out: *mut nvmlSample_t,
) -> nvmlReturn_t {
    let newest = LOADED.elapsed().as_micros() as u64 / BUFFER_PERIOD_US;
    let stamps = (newest.saturating_sub(BUFFER_DEPTH)..=newest)
        .rev()
        .map(|tick| tick * BUFFER_PERIOD_US)
        .filter(|stamp| *stamp > seen);
    let answer = undivided(device, "buffer")
        .and_then(|percent| stamps.clone().next().map(|_| percent).ok_or(NOT_FOUND));
    // SAFETY: `out` is null, to ask for the count, or has room for `*count` samples.
    code(answer.map(|percent| unsafe {
        let stamps: Vec<u64> =
            stamps.take(if out.is_null() { usize::MAX } else { *count as usize }).collect();
        *value_type = UNSIGNED_INT;
        *count = stamps.len() as c_uint;
        if out.is_null() {
            return;
        }
        for (index, stamp) in stamps.into_iter().enumerate() {
            let sample = nvmlSample_t { timeStamp: stamp, sampleValue: nvmlValue_t { uiVal: percent } };
            out.add(index).write(sample);
        }
    }))
}

/// What a GPM sample's handle points to: when it was taken, and the field `gpm` at that time.
type Taken = Option<(Instant, String)>;

#[unsafe(export_name = "nvmlGpmQueryDeviceSupport")]
pub(crate) unsafe extern "C" fn gpm_support(
    device: nvmlDevice_t,
    out: *mut nvmlGpmSupport_t,
) -> nvmlReturn_t {
    let is_supported = field::<String>(Some(device), "gpm") != Err(NOT_SUPPORTED);
    unsafe { give(Ok(nvmlGpmSupport_t { version: 1, isSupportedDevice: is_supported.into() }), out) }
}

#[unsafe(export_name = "nvmlGpmSampleAlloc")]
pub(crate) unsafe extern "C" fn gpm_alloc(out: *mut nvmlGpmSample_t) -> nvmlReturn_t {
    unsafe { give(Ok(Box::into_raw(Box::<Taken>::default()).cast()), out) }
}

#[unsafe(export_name = "nvmlGpmSampleFree")]
pub(crate) unsafe extern "C" fn gpm_free(sample: nvmlGpmSample_t) -> nvmlReturn_t {
    // SAFETY: it came from `gpm_alloc`, here and below.
    drop(unsafe { Box::from_raw(sample.cast::<Taken>()) });
    SUCCESS
}

#[unsafe(export_name = "nvmlGpmSampleGet")]
pub(crate) unsafe extern "C" fn gpm_sample(device: nvmlDevice_t, sample: nvmlGpmSample_t) -> nvmlReturn_t {
    code(
        field(Some(device), "gpm")
            .map(|values| unsafe { *sample.cast::<Taken>() = Some((Instant::now(), values)) }),
    )
}

#[unsafe(export_name = "nvmlGpmMigSampleGet")]
pub(crate) unsafe extern "C" fn gpm_mig_sample(
    parent: nvmlDevice_t,
    instance: c_uint,
    sample: nvmlGpmSample_t,
) -> nvmlReturn_t {
    mig_device(parent, "instance", instance)
        .map_or_else(|code| code, |device| unsafe { gpm_sample(device, sample) })
}

#[unsafe(export_name = "nvmlGpmMetricsGet")]
pub(crate) unsafe extern "C" fn gpm_metrics(request: *mut nvmlGpmMetricsGet_t) -> nvmlReturn_t {
    let request = unsafe { &mut *request };
    let [older, newer] = [request.sample1, request.sample2].map(|sample| unsafe { &*sample.cast::<Taken>() });
    let (Some((older_time, _)), Some((newer_time, values))) = (older, newer) else {
        return INVALID_ARGUMENT;
    };
    if newer_time.duration_since(*older_time) <= GPM_GAP_MIN {
        return INVALID_ARGUMENT;
    }
    for metric in request.metrics.iter_mut().take(request.numMetrics as usize) {
        let value = GPM_METRICS
            .iter()
            .zip(values.split('/'))
            .find(|(id, _)| **id == metric.metricId)
            .and_then(|(_, text)| text.parse().ok());
        metric.value = value.unwrap_or(0.0);
        metric.nvmlReturn = if value.is_some() { SUCCESS } else { NOT_SUPPORTED };
    }
    SUCCESS
}
