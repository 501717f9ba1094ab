//! One GPU, and everything that a poll learns of it.

use std::sync::Arc;

use gpuledger_core::{GpuId, Model};
use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::GpuVirtualizationMode;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::MemoryInfo;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper_sys::bindings::field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;
use parking_lot::Mutex;

use super::activity::Sources;
use super::fabric::Fabric;
use super::mig::{Mig, MigDevice};
use super::xids::{XidTable, Xids};
use super::{Driver, Symptoms, is_unsupported};
use crate::meter::{Activity, Reading};

const SERIAL_BYTES_MAX: usize = 200;
/// The recovery action that follows a contained memory error. Running work may go on, so the GPU is down
/// only once that work has left.
const DRAIN_AND_RESET: u64 = 4;
/// A GPU that uses no more memory than this holds no CUDA context.
const IDLE_MEMORY_MIB_MAX: u32 = 200;
/// The other recovery actions are about links between GPUs.
const ACTION_NAMES: [(u64, &str); 5] = [
    (1, "a reset of the GPU"),
    (2, "a reboot of the node"),
    (DRAIN_AND_RESET, "that the GPU be drained and reset"),
    (6, "a reset of the bus"),
    (7, "a reboot of the system"),
];

/// Which GPU this is. It is read once, since a GPU that has failed may no longer say.
#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub(crate) gpu: GpuId,
    pub(crate) product_name: Option<Model>,
    pub(crate) serial: String,
    /// The N of `/dev/nvidiaN`.
    pub(crate) minor: Option<u32>,
    pub(crate) is_in_guest: bool,
}

/// A physical GPU, with the state that lasts from one poll to the next.
pub(crate) struct Board<'a> {
    pub(crate) identity: Identity,
    device: Device<'a>,
    sources: Sources<'a>,
    /// `Some` while MIG is on.
    mig: Option<Mig<'a>>,
    fabric: Fabric,
    /// Shared with the thread that listens while a poll hangs.
    pub(crate) xids: Arc<Mutex<Xids<'a>>>,
}

#[derive(Debug, Default)]
pub(crate) struct Poll {
    /// `None` if no call gave anything.
    pub(crate) reading: Option<Reading>,
    pub(crate) instances: Vec<(MigDevice, Reading)>,
    /// Whether `instances` are all that the GPU has.
    pub(crate) is_layout_read: bool,
    pub(crate) symptoms: Symptoms,
    /// The Xids in neither list of the `XidTable`, since the driver was loaded.
    pub(crate) unlisted_xids: Vec<u64>,
    /// The same, since the last poll.
    pub(crate) new_unlisted_xids: Vec<u64>,
    pub(crate) is_fabric_down: bool,
    /// A recovery action that opens no incident.
    pub(crate) other_action: Option<u64>,
    /// Whether the driver offers Xid events.
    pub(crate) has_xids: bool,
    /// Whether the driver offers the recovery action.
    pub(crate) has_recovery_action: bool,
}

pub(super) fn memory_used_mib(memory: MemoryInfo) -> Option<u32> {
    (memory.used >> 20).try_into().ok()
}

impl<'a> Board<'a> {
    pub(crate) fn open(driver: &'a Driver, index: u32) -> Result<Self, Symptoms> {
        let mut symptoms = Symptoms::default();
        let device = symptoms.ok("nvmlDeviceGetHandleByIndex", driver.nvml.device_by_index(index));
        let gpu =
            device.as_ref().and_then(|device| symptoms.ok("nvmlDeviceGetUUID", device.uuid())?.parse().ok());
        let (device, gpu) = device.zip(gpu).ok_or(symptoms)?;
        let identity = Identity {
            gpu,
            product_name: device.name().ok().and_then(|name| name.trim().parse().ok()),
            serial: device
                .serial()
                .ok()
                .filter(|serial| serial.len() <= SERIAL_BYTES_MAX)
                .unwrap_or_default(),
            minor: device.minor_number().ok(),
            is_in_guest: matches!(
                device.virtualization_mode(),
                Ok(GpuVirtualizationMode::PassThrough | GpuVirtualizationMode::Vgpu)
            ),
        };
        Ok(Self {
            identity,
            sources: Sources::default(),
            mig: None,
            fabric: Fabric::default(),
            xids: Arc::default(),
            device,
        })
    }

    /// `on_xid` hears of a hardware Xid at once, since the calls that follow one may hang.
    pub(crate) fn poll(&mut self, table: &XidTable, fault_actions: &[u64], on_xid: impl Fn(String)) -> Poll {
        let mut poll = Poll::default();
        let device = &self.device;
        let symptoms = &mut poll.symptoms;
        // Xids are read first, since one is better evidence than the errors that follow from it.
        let mut xids = self.xids.lock();
        poll.has_xids = xids.register(device, symptoms);
        if let Some(evidence) = xids.drain(table, symptoms) {
            on_xid(evidence.clone());
            symptoms.fault = Some(evidence);
        }
        poll.unlisted_xids.extend(&xids.unlisted);
        poll.new_unlisted_xids.extend(std::mem::take(&mut xids.new_unlisted));
        drop(xids);
        let is_divided = symptoms.ok("nvmlDeviceGetMigMode", is_divided(device));
        poll.is_layout_read = is_divided == Some(false);
        let is_divided = is_divided == Some(true);
        if is_divided != self.mig.is_some() {
            self.mig = is_divided.then(Mig::default);
            self.sources = Sources::default();
        }
        let activity = match &mut self.mig {
            Some(mig) => {
                let divided = mig.read(device, &self.identity, symptoms);
                poll.instances = divided.instances;
                poll.is_layout_read = divided.is_layout_read;
                divided.activity
            }
            None => self.sources.read(device, symptoms),
        };
        let memory_used_mib =
            symptoms.ok("nvmlDeviceGetMemoryInfo", device.memory_info()).and_then(memory_used_mib);
        let energy_counter_mj =
            symptoms.ok("nvmlDeviceGetTotalEnergyConsumption", device.total_energy_consumption());

        let action = recovery_action(device, symptoms);
        poll.has_recovery_action = action.is_some();
        let utilization = activity.and_then(|activity| activity.utilization);
        let is_busy = utilization.is_some_and(|value| value.basis_points() > 0)
            || memory_used_mib > Some(IDLE_MEMORY_MIB_MAX);
        match action {
            Some(code) if fault_actions.contains(&code) && !(code == DRAIN_AND_RESET && is_busy) => {
                symptoms.fault.get_or_insert_with(|| evidence_of_action(code));
            }
            _ => poll.other_action = action.filter(|code| *code != 0),
        }
        poll.is_fabric_down = self.fabric.is_down(device);
        let has_answered = activity.is_some()
            || memory_used_mib.is_some()
            || energy_counter_mj.is_some()
            || !poll.instances.is_empty();
        let activity = activity.unwrap_or(Activity::UNAVAILABLE);
        poll.reading = has_answered.then_some(Reading { activity, memory_used_mib, energy_counter_mj });
        poll
    }
}

/// Whether MIG is on.
fn is_divided(device: &Device) -> Result<bool, NvmlError> {
    match device.mig_mode() {
        Err(error) if is_unsupported(&error) => Ok(false),
        mode => Ok(mode?.current != 0),
    }
}

fn evidence_of_action(code: u64) -> String {
    match ACTION_NAMES.iter().find(|(known, _)| *known == code) {
        Some((_, what)) => format!("The driver requires {what}."),
        None => format!("The driver requires recovery action {code}."),
    }
}

fn recovery_action(device: &Device, symptoms: &mut Symptoms) -> Option<u64> {
    let fields = symptoms.ok(
        "nvmlDeviceGetFieldValues",
        device.field_values_for(&[FieldId(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)]),
    )?;
    // A driver that does not know the field gives an error for it alone.
    match fields.into_iter().next()?.ok()?.value.ok()? {
        SampleValue::U32(action) => Some(action.into()),
        SampleValue::U64(action) => Some(action),
        SampleValue::I64(action) => action.try_into().ok(),
        SampleValue::F64(_) => None,
    }
}
