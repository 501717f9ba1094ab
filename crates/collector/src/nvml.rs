//! The NVIDIA driver, through nvml-wrapper.

use std::path::Path;

use gpuledger_core::{Device, GpuId, Instant, Utilization};
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use crate::meter::Reading;
use crate::{Error, Result};

/// Drivers always ship this name, and not always the bare `.so`.
const LIBRARY: &str = "libnvidia-ml.so.1";

pub struct Driver(Nvml);

/// A GPU that the driver lists.
pub(crate) struct Board<'a> {
    pub(crate) gpu: GpuId,
    pub(crate) device: Device,
    handle: nvml_wrapper::Device<'a>,
}

impl Driver {
    pub fn load(library: Option<&Path>) -> Result<Self> {
        let path = library.unwrap_or(Path::new(LIBRARY));
        let shown = path.display();
        let nvml = Nvml::builder().lib_path(path.as_os_str()).init().map_err(|error| {
            Error::Driver(match error {
                NvmlError::LibloadingError(_) if library.is_none() => format!(
                    "no NVIDIA driver was found: {shown} cannot be loaded; install the driver, or give its library with --nvml-lib"
                ),
                NvmlError::LibloadingError(cause) => {
                    let cause = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
                    format!("{shown} cannot be loaded ({cause}); give --nvml-lib the path of {LIBRARY}")
                }
                NvmlError::FailedToLoadSymbol(_) => {
                    format!("{shown} is not the NVML library; give --nvml-lib the path of {LIBRARY}")
                }
                NvmlError::DriverNotLoaded => {
                    "the NVIDIA driver is installed but not running; load it, and check with nvidia-smi".to_owned()
                }
                other => format!("NVML did not start: {other}; check that nvidia-smi works for this user"),
            })
        })?;
        tracing::info!(version = nvml.sys_driver_version().unwrap_or_default(), "loaded the NVIDIA driver");
        Ok(Self(nvml))
    }

    /// A GPU that does not answer is left out.
    pub(crate) fn boards(&self, found: Instant) -> impl Iterator<Item = Board<'_>> {
        (0..self.0.device_count().unwrap_or(0)).filter_map(move |index| {
            let handle = self.0.device_by_index(index).ok()?;
            let product_name = handle.name().ok().and_then(|name| name.trim().parse().ok());
            let device =
                Device { product_name, serial: handle.serial().unwrap_or_default(), found: Some(found) };
            Some(Board { gpu: handle.uuid().ok()?.parse().ok()?, device, handle })
        })
    }
}

impl Board<'_> {
    /// A call that fails costs that field alone. `None` if they all do.
    pub(crate) fn read(&self) -> Option<Reading> {
        let percent = self.handle.utilization_rates().ok().map(|rates| rates.gpu);
        let memory_used_mib = self.handle.memory_info().ok().and_then(|it| (it.used >> 20).try_into().ok());
        let energy_counter_mj = self.handle.total_energy_consumption().ok();
        let utilization =
            percent.and_then(|percent| Utilization::from_basis_points(i64::from(percent) * 100));
        (percent.is_some() || memory_used_mib.is_some() || energy_counter_mj.is_some()).then_some(Reading {
            utilization,
            memory_used_mib,
            energy_counter_mj,
        })
    }
}
