//! The MIG devices in a GPU. A MIG device is a compute instance, and several may share one GPU
//! instance, which is what GPM measures.

use std::collections::BTreeMap;

use gpuledger_core::{GpuId, Method, Partition, Utilization, mig};
use nvml_wrapper::Device;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::nvmlGpuInstanceInfo_t;

use super::Symptoms;
use super::activity::GpmChain;
use super::board::{Identity, memory_used_mib};
use crate::meter::{Activity, Reading};

const SLOTS_MAX: u32 = 64;

/// A MIG device as the driver lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Slot {
    id: GpuId,
    /// `None` where the driver does not say.
    gpu_instance: Option<u32>,
    start: Option<u32>,
    gpu_slices: u32,
    compute_slices: u32,
}

/// A MIG device as the rest of the collector sees it.
#[derive(Debug, Clone)]
pub(crate) struct MigDevice {
    pub(crate) id: GpuId,
    pub(crate) partition: Partition,
    pub(crate) gpu_instance: Option<u32>,
    /// The first memory slice of its GPU instance.
    pub(crate) start: Option<u32>,
}

/// What is kept between polls of a GPU that has MIG on.
#[derive(Default)]
pub(super) struct Mig<'a> {
    /// Without the right to see instances, a GPU seems to have none.
    has_seen_one: bool,
    layout: Vec<Slot>,
    /// The last GPM sample of each GPU instance, by its id.
    chains: BTreeMap<u32, GpmChain<'a>>,
}

/// What a poll reads of a GPU that has MIG on.
pub(super) struct Divided {
    /// The activity of the whole GPU.
    pub(super) activity: Option<Activity>,
    pub(super) instances: Vec<(MigDevice, Reading)>,
    pub(super) is_layout_read: bool,
}

#[allow(unsafe_code, reason = "nvml-wrapper has no method for this call")]
fn gpu_instance_id(device: &Device) -> Result<u32, NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref())?;
    let mut id = 0;
    // SAFETY: the handle is valid while `device` is, and the call writes one integer.
    nvml_try(unsafe { call(device.handle(), &mut id) })?;
    Ok(id)
}

#[allow(unsafe_code, reason = "nvml-wrapper has no method for these calls")]
fn placement_start(parent: &Device, gpu_instance: u32) -> Result<u32, NvmlError> {
    let find = nvml_sym(parent.nvml().lib().nvmlDeviceGetGpuInstanceById.as_ref())?;
    let describe = nvml_sym(parent.nvml().lib().nvmlGpuInstanceGetInfo.as_ref())?;
    let mut handle = std::ptr::null_mut();
    // SAFETY: the GPU's handle is valid while `parent` is, and the call writes one handle.
    nvml_try(unsafe { find(parent.handle(), gpu_instance, &mut handle) })?;
    // SAFETY: the struct is integers and a pointer that may be null.
    let mut info: nvmlGpuInstanceInfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the driver just gave the handle, and the call writes one such struct.
    nvml_try(unsafe { describe(handle, &mut info) })?;
    Ok(info.placement.start)
}

/// The device in a slot, and the MiB of memory that it uses. `None` for an empty slot.
fn read_slot(parent: &Device, index: u32) -> Result<Option<(Slot, Option<u32>)>, NvmlError> {
    let device = match parent.mig_device_by_index(index) {
        Err(NvmlError::NotFound) => return Ok(None),
        other => other?,
    };
    let id = device.uuid()?.parse().map_err(|_| NvmlError::Unknown)?;
    let attributes = device.attributes()?;
    let gpu_slices = attributes.gpu_instance_slice_count;
    let compute_slices = attributes.compute_instance_slice_count;
    let gpu_instance = gpu_instance_id(&device).ok();
    let start = gpu_instance.and_then(|id| placement_start(parent, id).ok());
    let slot = Slot { id, gpu_instance, start, gpu_slices, compute_slices };
    Ok(Some((slot, device.memory_info().ok().and_then(memory_used_mib))))
}

impl Slot {
    /// `slice_count` is how many slices the whole of `gpu` has.
    fn device(&self, gpu: &GpuId, slice_count: u32) -> Option<MigDevice> {
        let Self { gpu_slices, compute_slices, .. } = self;
        let profile = if compute_slices == gpu_slices {
            format!("{gpu_slices}g")
        } else {
            format!("{compute_slices}c.{gpu_slices}g")
        };
        let share = format!("{compute_slices}/{slice_count}").parse().ok()?;
        let partition = Partition { gpu: gpu.clone(), share, profile };
        Some(MigDevice { id: self.id.clone(), partition, gpu_instance: self.gpu_instance, start: self.start })
    }
}

impl<'a> Mig<'a> {
    fn set_layout(&mut self, layout: Vec<Slot>) {
        // Instance ids are reused, so a kept sample may be of an instance that is gone.
        let kept: Vec<Option<u32>> =
            layout.iter().filter(|slot| self.layout.contains(slot)).map(|slot| slot.gpu_instance).collect();
        self.chains.retain(|id, _| kept.contains(&Some(*id)));
        self.has_seen_one |= !layout.is_empty();
        self.layout = layout;
    }

    pub(super) fn read(
        &mut self,
        parent: &Device<'a>,
        identity: &Identity,
        symptoms: &mut Symptoms,
    ) -> Divided {
        // This is the most devices that fit, and not how many there are.
        let slot_count =
            symptoms.ok("nvmlDeviceGetMaxMigDeviceCount", parent.mig_device_count()).unwrap_or(0);
        let slots: Vec<_> = (0..slot_count.min(SLOTS_MAX))
            .map(|index| symptoms.ok("a MIG device's query", read_slot(parent, index)))
            .collect();
        let is_whole = slot_count > 0 && slots.iter().all(Option::is_some);
        let (layout, memory): (Vec<Slot>, Vec<Option<u32>>) = slots.into_iter().flatten().flatten().unzip();
        self.set_layout(layout);

        let slices: BTreeMap<u32, u32> =
            self.layout.iter().filter_map(|slot| Some((slot.gpu_instance?, slot.gpu_slices))).collect();
        let listed_count = identity.product_name.as_ref().and_then(|name| mig::slice_count(name.as_str()));
        let slice_count = listed_count
            .unwrap_or(slot_count)
            .max(slices.values().fold(0, |sum, slices| slices.saturating_add(sum)));

        let mut measured: BTreeMap<u32, Activity> = BTreeMap::new();
        if GpmChain::is_offered(parent) == Some(true) {
            for &id in slices.keys() {
                let chain = self.chains.entry(id).or_default();
                if let Some(activity) = chain.advance(parent.gpm_mig_sample(id), symptoms) {
                    measured.insert(id, activity);
                }
            }
        }
        let activity_of = |slot: &Slot| measured.get(&slot.gpu_instance?).copied();

        let instance = |(slot, memory_used_mib): (&Slot, Option<u32>)| {
            let device = slot.device(&identity.gpu, slice_count)?;
            let activity = activity_of(slot).unwrap_or(Activity::UNAVAILABLE);
            Some((device, Reading { activity, memory_used_mib, energy_counter_mj: None }))
        };
        let is_measured =
            is_whole && !self.layout.is_empty() && self.layout.iter().all(|slot| activity_of(slot).is_some());
        Divided {
            is_layout_read: is_whole && self.has_seen_one,
            activity: is_measured.then(|| whole_activity(&measured, &slices, slice_count)),
            instances: self.layout.iter().zip(memory).filter_map(instance).collect(),
        }
    }
}

/// The whole GPU's activity: the mean of its GPU instances, weighted by their slices. A slice that is in
/// no instance can run nothing.
fn whole_activity(
    measured: &BTreeMap<u32, Activity>,
    slices: &BTreeMap<u32, u32>,
    slice_count: u32,
) -> Activity {
    let mean = |field: fn(&Activity) -> Option<Utilization>| {
        let weighted = |(id, activity): (&u32, &Activity)| {
            Some(i64::from(field(activity)?.basis_points()) * i64::from(*slices.get(id)?))
        };
        let sum = measured.iter().map(weighted).sum::<Option<i64>>()?;
        let count = i64::from(slice_count.max(1));
        Utilization::from_basis_points((sum + count / 2) / count)
    };
    Activity {
        utilization: mean(|activity| activity.utilization),
        sm: mean(|activity| activity.sm),
        tensor: mean(|activity| activity.tensor),
        method: Method::Gpm,
    }
}
