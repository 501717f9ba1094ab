//! Xid events, and which of them are the hardware's fault.

use std::collections::BTreeSet;

use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, EventSet};

use super::Symptoms;

/// One fault can bring thousands. Any more wait for the next poll.
const EVENTS_PER_POLL_MAX: usize = 20_000;
const UNLISTED_MAX: usize = 16;
/// What NVML gives for an Xid that it does not know.
const UNKNOWN_XID: u64 = 999;

#[derive(Debug, Clone)]
pub struct XidTable {
    /// These open an incident.
    pub hardware: Vec<u64>,
    /// An application's, the result of another, or ones that leave the GPU usable. Any that is in
    /// neither list opens nothing and is pointed out.
    pub harmless: Vec<u64>,
}

impl XidTable {
    pub const HARDWARE: [u64; 15] = [46, 48, 54, 62, 64, 79, 95, 110, 119, 120, 136, 140, 143, 156, 158];
    pub const HARMLESS: [u64; 17] = [11, 13, 25, 31, 32, 43, 45, 63, 68, 69, 80, 92, 94, 121, 154, 171, 172];
}

/// One GPU's own set, since a registration that fails frees the whole set.
pub(super) struct Xids<'a> {
    events: EventSet<'a>,
    pub(super) unlisted: BTreeSet<u64>,
}

impl<'a> Xids<'a> {
    pub(super) fn register(device: &Device<'a>) -> Option<Self> {
        let nvml = device.nvml();
        // nvml-wrapper panics on dropping a set that it cannot free.
        nvml.lib().nvmlEventSetFree.as_ref().ok()?;
        let events =
            device.register_events(EventTypes::CRITICAL_XID_ERROR, nvml.create_event_set().ok()?).ok()?;
        Some(Self { events, unlisted: BTreeSet::new() })
    }

    /// The first hardware Xid since the last call.
    pub(super) fn drain(&mut self, table: &XidTable, symptoms: &mut Symptoms) -> Option<u64> {
        let mut first = None;
        for _ in 0..EVENTS_PER_POLL_MAX {
            let event = match self.events.wait(0) {
                Err(NvmlError::Timeout) => None,
                other => symptoms.ok("nvmlEventSetWait", other),
            };
            let xid = match event.map(|event| event.event_data) {
                Some(Some(XidError::Value(xid))) => xid,
                Some(_) => UNKNOWN_XID,
                None => break,
            };
            if table.hardware.contains(&xid) {
                first = first.or(Some(xid));
            } else if !table.harmless.contains(&xid) && self.unlisted.len() < UNLISTED_MAX {
                self.unlisted.insert(xid);
            }
        }
        first
    }
}
