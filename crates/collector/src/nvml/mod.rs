//! The NVIDIA driver, through nvml-wrapper. Any call in here may never return.

mod activity;
mod board;
mod fabric;
mod mig;
mod xids;

use std::path::Path;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

pub(crate) use board::{Board, Identity, Poll};
pub(crate) use mig::MigDevice;
pub use xids::XidTable;

/// Drivers always ship this name, and not always the bare `.so`.
const LIBRARY: &str = "libnvidia-ml.so.1";

pub(crate) struct Driver {
    nvml: Nvml,
    pub(crate) version: String,
}

#[derive(Debug)]
pub(crate) struct LoadFailure {
    pub(crate) message: String,
    /// There is no NVML library, as opposed to a driver that is there and does not work just now.
    pub(crate) is_absent: bool,
}

impl LoadFailure {
    fn absent(message: String) -> Self {
        Self { message, is_absent: true }
    }

    fn not_working(message: String) -> Self {
        Self { message, is_absent: false }
    }

    fn not_nvml(path: &Path) -> Self {
        let shown = path.display();
        Self::absent(format!("{shown} is not the NVML library; give --nvml-lib the path of {LIBRARY}"))
    }

    /// Explains why the library at `path` did not start. `is_default` says that the operator gave no path.
    fn explain(error: NvmlError, path: &Path, is_default: bool) -> Self {
        let shown = path.display();
        match error {
            NvmlError::LibloadingError(_) if is_default => Self::absent(format!(
                "no NVIDIA driver was found: {shown} cannot be loaded; install the driver, or give its library with --nvml-lib"
            )),
            NvmlError::LibloadingError(cause) => {
                let cause = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
                Self::absent(format!(
                    "{shown} cannot be loaded ({cause}); give --nvml-lib the path of {LIBRARY}"
                ))
            }
            NvmlError::FailedToLoadSymbol(_) => Self::not_nvml(path),
            NvmlError::DriverNotLoaded => Self::not_working(
                "the NVIDIA driver is installed but not running; load it, and check with nvidia-smi"
                    .to_owned(),
            ),
            other => Self::not_working(format!(
                "NVML did not start: {other}; check that nvidia-smi works for this user"
            )),
        }
    }
}

impl Driver {
    pub(crate) fn load(library: Option<&Path>) -> Result<Self, LoadFailure> {
        let path = library.unwrap_or(Path::new(LIBRARY));
        let started = Nvml::builder().lib_path(path.as_os_str()).init();
        let nvml = started.map_err(|error| LoadFailure::explain(error, path, library.is_none()))?;
        if nvml.lib().nvmlShutdown.is_err() {
            // nvml-wrapper panics on dropping a library that it cannot shut down.
            std::mem::forget(nvml);
            return Err(LoadFailure::not_nvml(path));
        }
        Ok(Self { version: nvml.sys_driver_version().unwrap_or_default(), nvml })
    }

    /// Whether the index gives only an unknown error. A GPU that has fallen off the bus may give no
    /// better answer.
    pub(crate) fn is_mute(&self, index: u32) -> bool {
        matches!(self.nvml.device_by_index(index), Err(NvmlError::Unknown))
    }

    pub(crate) fn count(&self) -> Result<u32, String> {
        self.nvml.device_count().map_err(|error| format!("the driver does not list its GPUs: {error}"))
    }
}

/// What the errors of a GPU's calls say, taken together.
#[derive(Debug, Default)]
pub(crate) struct Symptoms {
    /// Evidence that the GPU is down.
    pub(crate) fault: Option<String>,
    /// Why the collector cannot see, though the GPU may be fine.
    pub(crate) blindness: Option<String>,
    /// The driver has gone or changed, and NVML must be loaded again.
    pub(crate) needs_reload: bool,
}

fn is_unsupported(error: &NvmlError) -> bool {
    matches!(error, NvmlError::NotSupported | NvmlError::FunctionNotFound | NvmlError::FailedToLoadSymbol(_))
}

impl Symptoms {
    /// The value of `result`, as `Result::ok` gives it. An error is recorded, and costs only this one value.
    fn ok<T>(&mut self, call: &str, result: Result<T, NvmlError>) -> Option<T> {
        use NvmlError::*;
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let (symptom, meaning) = match error {
            NotFound | NoData => return None,
            _ if is_unsupported(&error) => return None,
            GpuLost => (&mut self.fault, "the GPU is lost".to_owned()),
            ResetRequired => (&mut self.fault, "the GPU requires a reset".to_owned()),
            InsufficientPower => (&mut self.fault, "the GPU lacks power".to_owned()),
            _ => (&mut self.blindness, error.to_string()),
        };
        symptom.get_or_insert_with(|| format!("{call} failed: {meaning}"));
        self.needs_reload |= matches!(error, DriverNotLoaded | LibRmVersionMismatch | Uninitialized);
        None
    }
}
