//! Xid events. The field `xids` lists all that have happened, and a test appends to it.
//! With the driver's field `broadcast`, every set hears of every GPU's Xids.

use std::ffi::{c_uint, c_ulonglong};
use std::time::{Duration, Instant};

use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlEventData_t, nvmlEventSet_t, nvmlEventTypeXidCriticalError,
    nvmlReturn_enum_NVML_ERROR_TIMEOUT as TIMEOUT, nvmlReturn_t,
};

use crate::script::{Answer, field};
use crate::{SUCCESS, code, give};

/// Each registered device, with how many of its Xids are past.
type Set = Vec<(nvmlDevice_t, u64)>;

/// Each Xid with how often it repeats.
fn xids(device: nvmlDevice_t) -> Answer<Vec<(u64, u64)>> {
    let run = |entry: &str| {
        let (xid, count) = entry.split_once('x').unwrap_or((entry, "1"));
        Some((xid.parse().ok()?, count.parse().ok()?))
    };
    Ok(field::<String>(Some(device), "xids")?.split(',').filter_map(run).collect())
}

#[unsafe(export_name = "nvmlEventSetCreate")]
pub(crate) unsafe extern "C" fn create(out: *mut nvmlEventSet_t) -> nvmlReturn_t {
    unsafe { give(Ok(Box::into_raw(Box::<Set>::default()).cast()), out) }
}

#[unsafe(export_name = "nvmlEventSetFree")]
pub(crate) unsafe extern "C" fn free(set: nvmlEventSet_t) -> nvmlReturn_t {
    // SAFETY: it came from `create`, here and below.
    drop(unsafe { Box::from_raw(set.cast::<Set>()) });
    SUCCESS
}

/// Nothing from before the registration is replayed.
#[unsafe(export_name = "nvmlDeviceRegisterEvents")]
pub(crate) unsafe extern "C" fn register(
    device: nvmlDevice_t,
    _types: c_ulonglong,
    set: nvmlEventSet_t,
) -> nvmlReturn_t {
    let set = unsafe { &mut *set.cast::<Set>() };
    let add = |device| xids(device).map(|past| set.push((device, past.iter().map(|(_, count)| count).sum())));
    let devices = if field::<u32>(None, "broadcast").is_ok() { crate::gpus() } else { Ok(vec![device]) };
    code(devices.and_then(|devices| devices.into_iter().try_for_each(add)))
}

fn next_event(set: &mut Set) -> Answer<Option<nvmlEventData_t>> {
    for (device, seen) in set {
        let mut total = 0;
        for (xid, count) in xids(*device)? {
            total += count;
            if total > *seen {
                *seen += 1;
                let event_type = nvmlEventTypeXidCriticalError.into();
                return Ok(Some(nvmlEventData_t {
                    device: *device,
                    eventType: event_type,
                    eventData: xid,
                    gpuInstanceId: c_uint::MAX,
                    computeInstanceId: c_uint::MAX,
                }));
            }
        }
    }
    Ok(None)
}

#[unsafe(export_name = "nvmlEventSetWait_v2")]
pub(crate) unsafe extern "C" fn wait(
    set: nvmlEventSet_t,
    out: *mut nvmlEventData_t,
    timeout_ms: c_uint,
) -> nvmlReturn_t {
    let deadline = Instant::now() + Duration::from_millis(timeout_ms.into());
    loop {
        match next_event(unsafe { &mut *set.cast::<Set>() }).transpose() {
            Some(event) => return unsafe { give(event, out) },
            None if Instant::now() >= deadline => return TIMEOUT,
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}
