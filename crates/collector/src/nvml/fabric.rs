//! Whether a GPU has joined its NVLink fabric. Until it has, CUDA does not start on it.

use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::nvmlGpuFabricInfo_t;

use super::is_unsupported;

/// The fabric manager takes a minute or two after a boot.
const WAITING_POLLS_MAX: u32 = 300;
// The states of NVML's `nvmlGpuFabricState_t`.
const NOT_STARTED: u8 = 1;
const IN_PROGRESS: u8 = 2;
const COMPLETED: u8 = 3;

#[allow(unsafe_code, reason = "nvml-wrapper has no method for this call")]
fn is_waiting(device: &Device) -> Result<bool, NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetGpuFabricInfo.as_ref())?;
    // SAFETY: the struct is all integers.
    let mut info: nvmlGpuFabricInfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the handle is valid while `device` is, and the call writes one such struct.
    nvml_try(unsafe { call(device.handle(), &mut info) })?;
    let has_failed = nvml_try(info.status).is_err_and(|error| !is_unsupported(&error));
    Ok(matches!(info.state, NOT_STARTED | IN_PROGRESS) || (info.state == COMPLETED && has_failed))
}

#[derive(Default)]
pub(super) struct Fabric {
    waiting_polls: u32,
}

impl Fabric {
    /// Whether the GPU has waited too long to join. A GPU that does not say has no fabric.
    pub(super) fn is_down(&mut self, device: &Device) -> bool {
        let is_waiting = is_waiting(device).unwrap_or(false);
        self.waiting_polls = if is_waiting { self.waiting_polls.saturating_add(1) } else { 0 };
        self.waiting_polls > WAITING_POLLS_MAX
    }
}
