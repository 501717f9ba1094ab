//! What this node's NVML offers, found by polling each GPU as the collector would.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use gpuledger_core::{GpuId, Method, Model, Partition};

use crate::metering::Sampling;
use crate::nvml::{Board, Driver, MigDevice, Poll, XidTable};

const ANSWER_TIME: Duration = Duration::from_secs(10);
/// The time between polls, which is long enough for GPM and for the driver's buffer to gain a sample.
const POLL_GAP: Duration = Duration::from_millis(250);
const HANG: &str = "a call to the driver has not returned in 10 s; look for Xids in the kernel's log";

/// What NVML offers for one GPU.
#[derive(Debug, Clone)]
pub struct Offer {
    pub gpu: GpuId,
    pub product_name: Option<Model>,
    pub is_in_guest: bool,
    pub method: Method,
    /// The name of each optional feature, and whether it is offered.
    pub features: [(&'static str, bool); 6],
    /// Each MIG instance, and whether its own activity can be read.
    pub instances: Vec<(GpuId, Partition, bool)>,
    pub problem: Option<String>,
}

pub struct Probed {
    pub driver_version: String,
    /// For each of the driver's indexes, what its GPU offers or why it cannot be read.
    pub gpus: Vec<Result<Offer, String>>,
}

/// Runs `work` on a thread of its own, so that the caller can stop waiting for it.
fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Receiver<Result<T, String>> {
    let (done, outcome) = sync_channel(1);
    // If no thread starts, the channel closes, which reads as a hang.
    let _ = std::thread::Builder::new().spawn(move || done.send(work()));
    outcome
}

/// Returns within about 20 s, whatever the driver does.
pub fn probe(library: Option<PathBuf>) -> Result<Probed, String> {
    let loading = on_thread(move || {
        let driver = Driver::load(library.as_deref()).map_err(|failure| failure.message)?;
        // The driver is never shut down, since that could hang too.
        let driver: &'static Driver = Box::leak(Box::new(driver));
        Ok((driver, driver.count()?))
    });
    let (driver, count) = loading.recv_timeout(ANSWER_TIME).map_err(|_| HANG.to_owned())??;

    let probes: Vec<_> = (0..count).map(|index| on_thread(move || offer(driver, index))).collect();
    let deadline = Instant::now() + ANSWER_TIME;
    let outcome = |probe: Receiver<_>| {
        probe
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .unwrap_or_else(|_| Err(HANG.to_owned()))
    };
    Ok(Probed { driver_version: driver.version.clone(), gpus: probes.into_iter().map(outcome).collect() })
}

fn offer(driver: &Driver, index: u32) -> Result<Offer, String> {
    let mut board = Board::open(driver, index).map_err(|symptoms| {
        symptoms.fault.or(symptoms.blindness).unwrap_or_else(|| "it has no UUID".to_owned())
    })?;
    let table = XidTable { hardware: XidTable::HARDWARE.into(), harmless: Vec::new() };
    for _ in 0..2 {
        board.poll(&table, &Sampling::FAULT_ACTIONS, drop);
        std::thread::sleep(POLL_GAP);
    }
    let Poll { reading, instances, symptoms, has_xids, has_recovery_action, .. } =
        board.poll(&table, &Sampling::FAULT_ACTIONS, drop);
    Ok(Offer {
        gpu: board.identity.gpu.clone(),
        product_name: board.identity.product_name.clone(),
        is_in_guest: board.identity.is_in_guest,
        method: reading.map(|reading| reading.activity.method).unwrap_or_default(),
        features: [
            ("sm_activity", reading.is_some_and(|reading| reading.activity.sm.is_some())),
            ("tensor_activity", reading.is_some_and(|reading| reading.activity.tensor.is_some())),
            ("memory", reading.is_some_and(|reading| reading.memory_used_mib.is_some())),
            ("energy", reading.is_some_and(|reading| reading.energy_counter_mj.is_some())),
            ("xid_events", has_xids),
            ("recovery_action", has_recovery_action),
        ],
        instances: instances
            .into_iter()
            .map(|(MigDevice { id, partition, .. }, reading)| {
                (id, partition, reading.activity.utilization.is_some())
            })
            .collect(),
        problem: symptoms.fault.or(symptoms.blindness),
    })
}
