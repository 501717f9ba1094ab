//! How busy a GPU or an instance was since the last poll, from the best source that it offers.

use gpuledger_core::{Method, Utilization};
use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::enums::gpm::GpmMetricId;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::gpm::{GpmSample, gpm_metrics_get};
use rust_decimal::Decimal;

use super::Symptoms;
use crate::meter::Activity;

/// GPM is contradicted if it is under this many basis points while two polls in a row are busy.
const IDLE_BELOW: u16 = 100;
/// A poll is busy from this many basis points.
const BUSY_FROM: u16 = 9000;

fn percent(percent: u64) -> Option<Utilization> {
    Utilization::from_basis_points(i64::try_from(percent).ok()?.checked_mul(100)?)
}

/// GPM samples, each compared with the one before, so that no time falls between them.
#[derive(Default)]
pub(super) struct GpmChain<'a>(Option<GpmSample<'a>>);

impl<'a> GpmChain<'a> {
    /// Whether GPM can be used, or `None` if the driver failed to say. The library must be able to free a
    /// sample, since nvml-wrapper otherwise panics on dropping one.
    pub(super) fn is_offered(device: &Device) -> Option<bool> {
        match device.gpm_support() {
            Ok(is_supported) => Some(is_supported && device.nvml().lib().nvmlGpmSampleFree.is_ok()),
            Err(error) => super::is_unsupported(&error).then_some(false),
        }
    }

    /// Keeps `sample`, and returns the activity since the one before it.
    pub(super) fn advance(
        &mut self,
        sample: Result<GpmSample<'a>, NvmlError>,
        symptoms: &mut Symptoms,
    ) -> Option<Activity> {
        let older = std::mem::replace(&mut self.0, symptoms.ok("nvmlGpmSampleGet", sample))?;
        let newer = self.0.as_ref()?;
        let ids = [GpmMetricId::GraphicsUtil, GpmMetricId::SmUtil, GpmMetricId::AnyTensorUtil];
        // Samples less than 100 ms apart are refused, which says nothing about the GPU.
        let metrics = gpm_metrics_get(newer.nvml(), &older, newer, &ids).ok()?;
        let mut values = metrics
            .into_iter()
            .map(|metric| Utilization::from_percent(Decimal::from_f64_retain(metric.ok()?.value)?));
        let utilization = values.next()??;
        let sm = values.next()?;
        let tensor = values.next()?;
        Some(Activity { utilization: Some(utilization), sm, tensor, method: Method::Gpm })
    }
}

/// The sources of an undivided GPU's activity. The best is GPM, then the driver's buffer, then a poll.
#[derive(Default)]
pub(super) struct Sources<'a> {
    /// Whether the driver has said if it offers GPM.
    knows_of_gpm: bool,
    gpm: Option<GpmChain<'a>>,
    /// The newest stamp seen in the driver's buffer. What it counts from is not known.
    cursor: Option<u64>,
    was_busy: bool,
}

impl<'a> Sources<'a> {
    pub(super) fn read(&mut self, device: &Device<'a>, symptoms: &mut Symptoms) -> Option<Activity> {
        if !self.knows_of_gpm
            && let Some(is_offered) = GpmChain::is_offered(device)
        {
            self.knows_of_gpm = true;
            self.gpm = is_offered.then(GpmChain::default);
        }
        let polled = symptoms.ok("nvmlDeviceGetUtilizationRates", device.utilization_rates());
        let polled = polled.map(|rates| Activity::plain(percent(rates.gpu.into()), Method::Polling));
        let is_busy = polled
            .and_then(|polled| polled.utilization)
            .is_some_and(|value| value.basis_points() >= BUSY_FROM);
        let stayed_busy = self.was_busy && is_busy;
        self.was_busy = is_busy;
        match self.gpm.as_mut().and_then(|chain| chain.advance(device.gpm_sample(), symptoms)) {
            Some(counted)
                if stayed_busy
                    && counted.utilization.is_some_and(|value| value.basis_points() < IDLE_BELOW) =>
            {
                polled.map(|polled| Activity { method: Method::GpmContradicted, ..polled })
            }
            Some(counted) => {
                self.cursor = None;
                Some(counted)
            }
            None => self.buffered(device, symptoms).or(polled),
        }
    }

    /// The mean of the samples that the driver has buffered since the last call.
    ///
    /// An empty buffer leaves the cursor alone. A first read only sets it, since what the buffer
    /// holds then is older than the time to be covered.
    fn buffered(&mut self, device: &Device, symptoms: &mut Symptoms) -> Option<Activity> {
        let samples =
            symptoms.ok("nvmlDeviceGetSamples", device.samples(Sampling::GpuUtilization, self.cursor));
        let seen = self.cursor;
        let new: Vec<_> =
            samples.into_iter().flatten().filter(|sample| sample.timestamp > seen.unwrap_or(0)).collect();
        self.cursor = Some(new.iter().map(|sample| sample.timestamp).max()?);
        // The first read only sets the cursor.
        seen?;
        let points = |value: &SampleValue| match value {
            SampleValue::U32(value) => percent((*value).into()).map(|share| i64::from(share.basis_points())),
            _ => None,
        };
        let sum: Option<i64> = new.iter().map(|sample| points(&sample.value)).sum();
        let count = new.len() as i64;
        let mean = sum.and_then(|sum| Utilization::from_basis_points((sum + count / 2) / count));
        Some(Activity::plain(mean, Method::DriverBuffer))
    }
}
