//! Xid events, and which of them mean that the hardware has failed.

use std::collections::BTreeSet;

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, EventSet};

use super::{Symptoms, is_unsupported};

/// One fault can bring thousands. Any more wait for the next poll.
const EVENTS_PER_POLL_MAX: usize = 20_000;
const UNLISTED_MAX: usize = 16;
/// What NVML gives for an Xid that it does not know.
const UNKNOWN_XID: u64 = 999;

/// Sorts Xid codes by what they mean for the GPU.
#[derive(Debug, Clone)]
pub struct XidTable {
    /// These open an incident.
    pub hardware: Vec<u64>,
    /// These come from an application, follow from another Xid, or leave the GPU usable. An Xid that is in
    /// neither list opens nothing and is pointed out.
    pub harmless: Vec<u64>,
}

impl XidTable {
    pub const HARDWARE: [u64; 15] = gpuledger_core::HARDWARE_XIDS;
    pub const HARMLESS: [u64; 17] = gpuledger_core::HARMLESS_XIDS;
}

/// The Xid events of one GPU. Each has its own event set, since a registration that fails frees the whole
/// set.
#[derive(Default)]
pub(crate) struct Xids<'a> {
    events: Option<EventSet<'a>>,
    is_unsupported: bool,
    /// The address of the GPU's handle.
    own_handle: usize,
    /// The Xids seen that are in neither list of the table.
    pub(super) unlisted: BTreeSet<u64>,
    /// The same, since a poll last emptied this set.
    pub(super) new_unlisted: BTreeSet<u64>,
}

#[allow(unsafe_code, reason = "nvml-wrapper cannot compare two devices, and a lost GPU gives no UUID")]
fn handle_address(device: &Device) -> usize {
    // SAFETY: the handle is only compared.
    unsafe { device.handle() }.addr()
}

impl<'a> Xids<'a> {
    /// Tries again at each call, until it works or the driver says that it cannot. Returns whether it works.
    pub(super) fn register(&mut self, device: &Device<'a>, symptoms: &mut Symptoms) -> bool {
        let nvml = device.nvml();
        let lib = nvml.lib();
        // nvml-wrapper panics on dropping a set that it cannot free.
        self.is_unsupported |= lib.nvmlEventSetFree.is_err() || lib.nvmlEventSetWait_v2.is_err();
        if self.events.is_none() && !self.is_unsupported {
            let register = |set| {
                device.register_events(EventTypes::CRITICAL_XID_ERROR, set).map_err(|failure| failure.error)
            };
            let outcome = nvml.create_event_set().and_then(register);
            self.own_handle = handle_address(device);
            self.is_unsupported = outcome.as_ref().is_err_and(is_unsupported);
            self.events = symptoms.ok("nvmlDeviceRegisterEvents", outcome);
        }
        self.events.is_some()
    }

    /// The first hardware Xid since the last call, as evidence.
    pub(crate) fn drain(&mut self, table: &XidTable, symptoms: &mut Symptoms) -> Option<String> {
        let events = self.events.as_ref()?;
        let mut first = None;
        for _ in 0..EVENTS_PER_POLL_MAX {
            let event = match events.wait(0) {
                Err(NvmlError::Timeout) => None,
                other => symptoms.ok("nvmlEventSetWait", other),
            };
            // An event that names another GPU is for that one's own set to report.
            let named = event.as_ref().map_or(0, |event| handle_address(&event.device));
            if named != 0 && named != self.own_handle {
                continue;
            }
            let xid = match event.map(|event| event.event_data) {
                Some(Some(XidError::Value(xid))) => xid,
                Some(_) => UNKNOWN_XID,
                None => break,
            };
            if table.hardware.contains(&xid) {
                first = first.or(Some(xid));
            } else if !table.harmless.contains(&xid) {
                for xids in [&mut self.unlisted, &mut self.new_unlisted] {
                    if xids.len() < UNLISTED_MAX {
                        xids.insert(xid);
                    }
                }
            }
        }
        first.map(|xid| format!("The driver reported Xid {xid}."))
    }
}
