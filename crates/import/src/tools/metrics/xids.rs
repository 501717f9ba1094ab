//! Turns a GPU's gauge of Xids into incidents and caveats.
//!
//! The gauge keeps the last Xid for ever, and has no series until the first. So an Xid is an event only if
//! an earlier scrape did not show it.

use std::collections::BTreeMap;

use gpuledger_core::accounts::id_part;
use gpuledger_core::facts::{Cause, Caveat, CaveatKind, Fact, Incident, Target};
use gpuledger_core::{GpuId, HARDWARE_XIDS, HARMLESS_XIDS, Instant, Invalid, Span};

use super::device::{Device, LOOKBACK};
use super::found::Yield;
use super::settings::Context;
use crate::options::Measure;

const REMEDY: &str = "If the GPU was down, enter the incident.";

/// The Xids that one GPU has shown.
#[derive(Debug, Clone, Default)]
pub(super) struct Xids {
    last_shown: BTreeMap<u64, Instant>,
}

impl Xids {
    /// Adds to `out` the facts that follow from `device`'s fresh points. `first_point` is the time of the
    /// first point of the GPU or of any of its instances.
    pub(super) fn report(
        &mut self,
        gpu: &GpuId,
        device: &Device,
        first_point: Option<Instant>,
        context: &Context,
        out: &mut Yield,
    ) -> Result<(), Invalid> {
        let usual = device.usual.or(context.settings.interval).unwrap_or(LOOKBACK);
        for (time, xid) in fresh_xids(device) {
            if xid == 0 || HARMLESS_XIDS.contains(&xid) {
                continue;
            }
            let last_shown = self.last_shown.get(&xid).copied();
            self.last_shown.insert(xid, last_shown.map_or(time, |last| last.max(time)));

            let span = Span::new(time + -usual, time).clip(Span::ALWAYS);
            let is_first_scrape = first_point.is_none_or(|first| time - first < usual - usual / 10);
            let was_absent =
                device.seen_inside(Span::new(last_shown.unwrap_or_default(), span.start)) >= usual / 2;
            let is_hardware = HARDWARE_XIDS.contains(&xid);
            let fact = if is_first_scrape && last_shown.is_none() && is_hardware {
                undated_caveat(gpu, xid, time, span)
            } else if is_first_scrape || !was_absent {
                continue;
            } else if is_hardware {
                incident(gpu, xid, time, span)?
            } else {
                unlisted_caveat(gpu, xid, time)
            };
            out.facts.push(fact);
        }
        Ok(())
    }
}

/// The time and value of each fresh point of the gauge, in order.
fn fresh_xids(device: &Device) -> Vec<(Instant, u64)> {
    let streams = device.streams.iter().filter(|(key, _)| key.measure == Measure::Xid);
    let fresh = streams.flat_map(|(_, stream)| &stream.points).filter(|point| point.is_fresh);
    let mut shown: Vec<_> =
        fresh.filter_map(|point| Some((point.time, point.value?.cast_unsigned()))).collect();
    shown.sort_unstable();
    shown
}

fn undated_caveat(gpu: &GpuId, xid: u64, time: Instant, span: Span) -> Fact {
    let message = format!(
        "{gpu} showed Xid {xid} when it was first read, at {time}, which may be long after it. {REMEDY}"
    );
    Fact::Caveat(Caveat::new(CaveatKind::LeftOut, "undated_xid", &format!("{gpu}.{xid}"), span, message))
}

fn incident(gpu: &GpuId, xid: u64, time: Instant, span: Span) -> Result<Fact, Invalid> {
    Ok(Fact::Incident(Incident {
        id: Some(format!("xid.{}.{}", id_part(gpu.as_str()), time.millis()).parse()?),
        target: Target::Gpu(gpu.clone()),
        span,
        cause: Cause::default(),
        note: format!("dcgm-exporter reported Xid {xid}."),
    }))
}

fn unlisted_caveat(gpu: &GpuId, xid: u64, time: Instant) -> Fact {
    let message = format!("{gpu} reported Xid {xid} at {time}, which opens no incident. {REMEDY}");
    Fact::Caveat(Caveat::daily(CaveatKind::LeftOut, "unlisted_xid", &format!("{gpu}.{xid}"), time, message))
}
