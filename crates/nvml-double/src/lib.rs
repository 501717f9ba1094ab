//! A test double of `libnvidia-ml`, with NVML's C ABI, so that tests go through nvml-wrapper.
//!
//! It plays the file that `NVML_DOUBLE_SCRIPT` names, which a test may replace at any time. With no
//! script, the driver is not loaded. A `mig` line is a MIG device in the `gpu` line above it.
//!
//! ```text
//! driver; init=!9
//! gpu; uuid=GPU-a; name=NVIDIA H100; utilization=75; buffer=70; gpm=80/40/10; memory=1024; watts=300
//! gpu; uuid=GPU-b; mig=1; gpm=0/0/0; xids=62,45x10000; recovery=1; virtualization=1; energy=5000; minor=1; fabric=3
//! mig; uuid=MIG-c; slot=2; instance=1; start=4; slices=3; compute=1; gpm=50/20/5; memory=512
//! ```
//!
//! A field that is left out is not supported. In place of a value, `!15` returns that error, `hang` blocks
//! until the script changes, and `stuck` blocks for ever. The field `all` stands for every call on its
//! device, or on the whole driver.

#![allow(unsafe_code, reason = "this is the NVML boundary")]
#![allow(clippy::missing_safety_doc, reason = "each function has the contract that nvml.h gives it")]

mod activity;
mod events;
mod script;

use std::ffi::{c_char, c_int, c_uint, c_ulonglong};
use std::sync::LazyLock;
use std::time::Instant;

use nvml_wrapper_sys::bindings::field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;
use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlDeviceAttributes_t, nvmlFieldValue_t, nvmlGpuFabricInfo_t, nvmlGpuInstance_t,
    nvmlGpuInstanceInfo_t, nvmlMemory_v2_t,
    nvmlReturn_enum_NVML_ERROR_INSUFFICIENT_SIZE as INSUFFICIENT_SIZE,
    nvmlReturn_enum_NVML_ERROR_INVALID_ARGUMENT as INVALID_ARGUMENT,
    nvmlReturn_enum_NVML_ERROR_NOT_FOUND as NOT_FOUND,
    nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED as NOT_SUPPORTED, nvmlReturn_enum_NVML_SUCCESS as SUCCESS,
    nvmlReturn_t, nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT as UNSIGNED_INT,
};

use crate::script::{Answer, Script, allow, field, log};

pub use script::SCRIPT_VARIABLE;

const MIG_SLOTS: c_uint = 7;

/// When the library was first started. Its counters and timestamps run from then.
static LOADED: LazyLock<Instant> = LazyLock::new(Instant::now);

fn code(answer: Answer<()>) -> nvmlReturn_t {
    answer.err().unwrap_or(SUCCESS)
}

/// Writes an answer's value to `out`, and returns its code.
unsafe fn give<T>(answer: Answer<T>, out: *mut T) -> nvmlReturn_t {
    // SAFETY: the caller passes room for one value.
    answer.map(|value| unsafe { out.write(value) }).err().unwrap_or(SUCCESS)
}

unsafe fn give_text(answer: Answer<String>, out: *mut c_char, length: c_uint) -> nvmlReturn_t {
    match answer.map(|text| text + "\0") {
        Ok(text) if text.len() <= length as usize => {
            // SAFETY: the caller passes room for `length` bytes.
            unsafe { out.copy_from(text.as_ptr().cast(), text.len()) };
            SUCCESS
        }
        Ok(_) => INSUFFICIENT_SIZE,
        Err(code) => code,
    }
}

#[unsafe(export_name = "nvmlInit_v2")]
pub extern "C" fn init() -> nvmlReturn_t {
    LazyLock::force(&LOADED);
    code(allow(None, "init").inspect(|()| log("init")))
}

#[unsafe(export_name = "nvmlShutdown")]
pub extern "C" fn shutdown() -> nvmlReturn_t {
    log("shutdown");
    code(allow(None, "shutdown"))
}

#[unsafe(export_name = "nvmlSystemGetDriverVersion")]
pub unsafe extern "C" fn driver_version(out: *mut c_char, length: c_uint) -> nvmlReturn_t {
    unsafe { give_text(Ok(field(None, "version").unwrap_or_else(|_| "590.0".to_owned())), out, length) }
}

fn gpus() -> Answer<Vec<nvmlDevice_t>> {
    allow(None, "count").and_then(|()| Script::current()?.devices_in(None))
}

#[unsafe(export_name = "nvmlDeviceGetCount_v2")]
pub unsafe extern "C" fn device_count(out: *mut c_uint) -> nvmlReturn_t {
    unsafe { give(gpus().map(|gpus| gpus.len() as c_uint), out) }
}

#[unsafe(export_name = "nvmlDeviceGetHandleByIndex_v2")]
pub unsafe extern "C" fn device_by_index(index: c_uint, out: *mut nvmlDevice_t) -> nvmlReturn_t {
    let device = gpus().and_then(|gpus| gpus.get(index as usize).copied().ok_or(INVALID_ARGUMENT));
    unsafe { give(device.and_then(|device| allow(Some(device), "handle").map(|()| device)), out) }
}

#[unsafe(export_name = "nvmlDeviceGetUUID")]
pub unsafe extern "C" fn uuid(device: nvmlDevice_t, out: *mut c_char, length: c_uint) -> nvmlReturn_t {
    unsafe { give_text(field(Some(device), "uuid"), out, length) }
}

#[unsafe(export_name = "nvmlDeviceGetName")]
pub unsafe extern "C" fn name(device: nvmlDevice_t, out: *mut c_char, length: c_uint) -> nvmlReturn_t {
    unsafe { give_text(field(Some(device), "name"), out, length) }
}

#[unsafe(export_name = "nvmlDeviceGetMinorNumber")]
pub unsafe extern "C" fn minor_number(device: nvmlDevice_t, out: *mut c_uint) -> nvmlReturn_t {
    unsafe { give(field(Some(device), "minor"), out) }
}

#[unsafe(export_name = "nvmlDeviceGetGpuFabricInfo")]
pub unsafe extern "C" fn fabric(device: nvmlDevice_t, out: *mut nvmlGpuFabricInfo_t) -> nvmlReturn_t {
    // SAFETY: it is all integers.
    let info = |state| nvmlGpuFabricInfo_t { state, ..unsafe { std::mem::zeroed() } };
    unsafe { give(field(Some(device), "fabric").map(info), out) }
}

#[unsafe(export_name = "nvmlDeviceGetVirtualizationMode")]
pub unsafe extern "C" fn virtualization(device: nvmlDevice_t, out: *mut c_uint) -> nvmlReturn_t {
    unsafe { give(field(Some(device), "virtualization"), out) }
}

#[unsafe(export_name = "nvmlDeviceGetMemoryInfo_v2")]
pub unsafe extern "C" fn memory(device: nvmlDevice_t, out: *mut nvmlMemory_v2_t) -> nvmlReturn_t {
    let info =
        |mib: u64| nvmlMemory_v2_t { version: 0, total: mib << 20, reserved: 0, free: 0, used: mib << 20 };
    unsafe { give(field(Some(device), "memory").map(info), out) }
}

/// `energy` fixes the counter, in place of `watts`.
#[unsafe(export_name = "nvmlDeviceGetTotalEnergyConsumption")]
pub unsafe extern "C" fn energy(device: nvmlDevice_t, out: *mut c_ulonglong) -> nvmlReturn_t {
    let running =
        |_| field(Some(device), "watts").map(|watts: u64| watts * LOADED.elapsed().as_micros() as u64 / 1000);
    unsafe { give(field(Some(device), "energy").or_else(running), out) }
}

#[unsafe(export_name = "nvmlDeviceGetFieldValues")]
pub unsafe extern "C" fn field_values(
    device: nvmlDevice_t,
    count: c_int,
    values: *mut nvmlFieldValue_t,
) -> nvmlReturn_t {
    // SAFETY: the caller passes `count` values with their ids filled in.
    for value in unsafe { std::slice::from_raw_parts_mut(values, count as usize) } {
        let action = if value.fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION {
            field(Some(device), "recovery")
        } else {
            Err(NOT_SUPPORTED)
        };
        value.valueType = UNSIGNED_INT;
        value.value.uiVal = action.unwrap_or(0);
        value.nvmlReturn = code(action.map(drop));
    }
    code(allow(Some(device), "fields"))
}

#[unsafe(export_name = "nvmlDeviceGetMigMode")]
pub unsafe extern "C" fn mig_mode(
    device: nvmlDevice_t,
    current: *mut c_uint,
    pending: *mut c_uint,
) -> nvmlReturn_t {
    let mode = field(Some(device), "mig");
    unsafe { give(mode, pending).max(give(mode, current)) }
}

#[unsafe(export_name = "nvmlDeviceGetMaxMigDeviceCount")]
pub unsafe extern "C" fn mig_slot_count(device: nvmlDevice_t, out: *mut c_uint) -> nvmlReturn_t {
    unsafe { give(field::<u32>(Some(device), "mig").map(|_| MIG_SLOTS), out) }
}

/// The first MIG device in `parent` whose field `key` is `wanted`.
fn mig_device(parent: nvmlDevice_t, key: &str, wanted: c_uint) -> Answer<nvmlDevice_t> {
    allow(Some(parent), "mig")?;
    let devices = Script::current()?.devices_in(Some(parent))?;
    devices.into_iter().find(|device| field(Some(*device), key) == Ok(wanted)).ok_or(NOT_FOUND)
}

#[unsafe(export_name = "nvmlDeviceGetMigDeviceHandleByIndex")]
pub unsafe extern "C" fn mig_by_index(
    parent: nvmlDevice_t,
    index: c_uint,
    out: *mut nvmlDevice_t,
) -> nvmlReturn_t {
    unsafe { give(mig_device(parent, "slot", index), out) }
}

#[unsafe(export_name = "nvmlDeviceGetGpuInstanceId")]
pub unsafe extern "C" fn gpu_instance_id(device: nvmlDevice_t, out: *mut c_uint) -> nvmlReturn_t {
    unsafe { give(field(Some(device), "instance"), out) }
}

/// A GPU instance's handle is that of its first MIG device.
#[unsafe(export_name = "nvmlDeviceGetGpuInstanceById")]
pub unsafe extern "C" fn gpu_instance(
    parent: nvmlDevice_t,
    id: c_uint,
    out: *mut nvmlGpuInstance_t,
) -> nvmlReturn_t {
    unsafe { give(mig_device(parent, "instance", id).map(<*mut _>::cast), out) }
}

#[unsafe(export_name = "nvmlGpuInstanceGetInfo")]
pub unsafe extern "C" fn gpu_instance_info(
    instance: nvmlGpuInstance_t,
    out: *mut nvmlGpuInstanceInfo_t,
) -> nvmlReturn_t {
    let info = |start: c_uint| {
        // SAFETY: it is integers and a pointer that may be null.
        let mut info: nvmlGpuInstanceInfo_t = unsafe { std::mem::zeroed() };
        info.placement.start = start;
        info
    };
    unsafe { give(field(Some(instance.cast()), "start").map(info), out) }
}

#[unsafe(export_name = "nvmlDeviceGetAttributes_v2")]
pub unsafe extern "C" fn attributes(device: nvmlDevice_t, out: *mut nvmlDeviceAttributes_t) -> nvmlReturn_t {
    let attributes = |slices: c_uint| nvmlDeviceAttributes_t {
        gpuInstanceSliceCount: slices,
        computeInstanceSliceCount: field(Some(device), "compute").unwrap_or(slices),
        // SAFETY: it is all integers.
        ..unsafe { std::mem::zeroed() }
    };
    unsafe { give(field(Some(device), "slices").map(attributes), out) }
}
