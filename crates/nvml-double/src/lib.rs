//! A test double of `libnvidia-ml`, with NVML's C ABI, so that tests go through nvml-wrapper.
//!
//! Every call reads the file that `NVML_DOUBLE_SCRIPT` names, so a test can change it at any time.
//! Each line is a GPU: `uuid,name,utilization percent,memory used in MiB,watts`. In place of a
//! value, `!3` makes that call return NVML's error 3. With no script, the driver is not loaded.

#![allow(unsafe_code, reason = "this is the NVML boundary")]
#![allow(clippy::missing_safety_doc, reason = "each function has the contract that nvml.h gives it")]

use std::ffi::{c_char, c_uint, c_ulonglong};
use std::sync::LazyLock;
use std::time::Instant;

use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlMemory_v2_t, nvmlReturn_enum_NVML_ERROR_DRIVER_NOT_LOADED as DRIVER_NOT_LOADED,
    nvmlReturn_enum_NVML_ERROR_INSUFFICIENT_SIZE as INSUFFICIENT_SIZE,
    nvmlReturn_enum_NVML_ERROR_INVALID_ARGUMENT as INVALID_ARGUMENT,
    nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED as NOT_SUPPORTED, nvmlReturn_enum_NVML_SUCCESS as SUCCESS,
    nvmlReturn_t, nvmlUtilization_t,
};

pub const SCRIPT_VARIABLE: &str = "NVML_DOUBLE_SCRIPT";

static LOADED: LazyLock<Instant> = LazyLock::new(Instant::now);

type Answer<T> = Result<T, nvmlReturn_t>;

enum Field {
    Uuid,
    Name,
    Utilization,
    MemoryMib,
    Watts,
}

fn script() -> Answer<String> {
    std::env::var_os(SCRIPT_VARIABLE)
        .and_then(|path| std::fs::read_to_string(path).ok())
        .ok_or(DRIVER_NOT_LOADED)
}

/// A handle is the GPU's line number.
fn field(device: nvmlDevice_t, field: Field) -> Answer<String> {
    let script = script()?;
    let line = script.lines().nth(device.addr().wrapping_sub(1)).ok_or(INVALID_ARGUMENT)?;
    let value = line.split(',').nth(field as usize).ok_or(NOT_SUPPORTED)?;
    value.strip_prefix('!').map_or(Ok(value.to_owned()), |code| Err(code.parse().unwrap_or(NOT_SUPPORTED)))
}

fn number(device: nvmlDevice_t, wanted: Field) -> Answer<u64> {
    field(device, wanted)?.parse().map_err(|_| NOT_SUPPORTED)
}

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
    script().err().unwrap_or(SUCCESS)
}

#[unsafe(export_name = "nvmlShutdown")]
pub extern "C" fn shutdown() -> nvmlReturn_t {
    SUCCESS
}

#[unsafe(export_name = "nvmlSystemGetDriverVersion")]
pub unsafe extern "C" fn driver_version(out: *mut c_char, length: c_uint) -> nvmlReturn_t {
    unsafe { give_text(Ok("test double".to_owned()), out, length) }
}

#[unsafe(export_name = "nvmlDeviceGetCount_v2")]
pub unsafe extern "C" fn device_count(out: *mut c_uint) -> nvmlReturn_t {
    unsafe { give(script().map(|script| script.lines().count() as c_uint), out) }
}

#[unsafe(export_name = "nvmlDeviceGetHandleByIndex_v2")]
pub unsafe extern "C" fn device_by_index(index: c_uint, out: *mut nvmlDevice_t) -> nvmlReturn_t {
    let device = std::ptr::without_provenance_mut(index as usize + 1);
    unsafe { give(field(device, Field::Uuid).map(|_| device), out) }
}

#[unsafe(export_name = "nvmlDeviceGetUUID")]
pub unsafe extern "C" fn uuid(device: nvmlDevice_t, out: *mut c_char, length: c_uint) -> nvmlReturn_t {
    unsafe { give_text(field(device, Field::Uuid), out, length) }
}

#[unsafe(export_name = "nvmlDeviceGetName")]
pub unsafe extern "C" fn name(device: nvmlDevice_t, out: *mut c_char, length: c_uint) -> nvmlReturn_t {
    unsafe { give_text(field(device, Field::Name), out, length) }
}

#[unsafe(export_name = "nvmlDeviceGetUtilizationRates")]
pub unsafe extern "C" fn utilization(device: nvmlDevice_t, out: *mut nvmlUtilization_t) -> nvmlReturn_t {
    let rates = |percent: u64| nvmlUtilization_t { gpu: percent as c_uint, memory: 0 };
    unsafe { give(number(device, Field::Utilization).map(rates), out) }
}

#[unsafe(export_name = "nvmlDeviceGetMemoryInfo_v2")]
pub unsafe extern "C" fn memory(device: nvmlDevice_t, out: *mut nvmlMemory_v2_t) -> nvmlReturn_t {
    let info =
        |mib: u64| nvmlMemory_v2_t { version: 0, total: mib << 20, reserved: 0, free: 0, used: mib << 20 };
    unsafe { give(number(device, Field::MemoryMib).map(info), out) }
}

#[unsafe(export_name = "nvmlDeviceGetTotalEnergyConsumption")]
pub unsafe extern "C" fn energy(device: nvmlDevice_t, out: *mut c_ulonglong) -> nvmlReturn_t {
    let millijoules = |watts: u64| watts * LOADED.elapsed().as_millis() as u64;
    unsafe { give(number(device, Field::Watts).map(millijoules), out) }
}
