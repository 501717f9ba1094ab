//! From what collectors say of GPUs' health to faults and their incidents.

use std::collections::BTreeSet;

use crate::book::Book;
use crate::facts::{Cause, Change, Fact, Fault, Incident, Registration, Target};
use crate::telemetry::{Census, HealthReport};
use crate::values::{GpuId, Instant, NodeId, Span};

impl Book {
    /// The fault that `report` begins or ends, if it does either. A report about a time that is
    /// already covered does nothing, so reports may come twice, or from two collectors.
    pub fn fault_after(&self, gpu: &GpuId, report: &HealthReport) -> Option<Fault> {
        let mut unfinished = self.faults(gpu).filter(|fault| fault.span.end > report.time);
        match &report.fault {
            Some(evidence) if unfinished.next().is_none() => Some(Fault {
                gpu: gpu.clone(),
                span: Span::open_ended(report.time, None),
                evidence: evidence.clone(),
            }),
            Some(_) => None,
            None => {
                let open = unfinished
                    .find(|fault| fault.span.end == Instant::NEVER && fault.span.start < report.time)?;
                Some(Fault { span: Span::new(open.span.start, report.time), ..open.clone() })
            }
        }
    }

    pub fn is_faulty(&self, gpu: &GpuId) -> bool {
        self.faults(gpu).any(|fault| fault.span.end == Instant::NEVER)
    }

    /// The registration from a running collector that is in force for `gpu` at `time`.
    fn last_found(&self, gpu: &GpuId, time: Instant) -> Option<&Registration> {
        self.registrations(gpu)
            .filter(|registration| registration.live && registration.start <= time)
            .max_by_key(|registration| registration.start)
            .filter(|latest| time < latest.end)
    }

    fn is_in_inventory(&self, gpu: &GpuId) -> bool {
        self.inventory_rows(gpu).next().is_some()
    }

    /// The GPUs that should be in the census and are not.
    pub fn missing_from(&self, census: &Census) -> Vec<GpuId> {
        let absent: BTreeSet<&GpuId> =
            self.gpus_of(&census.node).filter(|gpu| !census.gpus.contains(gpu)).collect();
        absent.into_iter().filter(|gpu| self.is_expected_in(census, gpu)).cloned().collect()
    }

    /// Whether `gpu` should be in the census. The inventory alone proves nothing if it names none of the
    /// node's GPUs as the driver does, or if a collector has since found the GPU in another node.
    fn is_expected_in(&self, census: &Census, gpu: &GpuId) -> bool {
        let Census { node, time, gpus, .. } = census;
        let found_in = self.last_found(gpu, *time).and_then(|registration| registration.node.as_ref());
        let Some(row) = self.latest_inventory_row(gpu, *time) else {
            return !self.is_in_inventory(gpu) && found_in == Some(node);
        };
        if row.node != *node || !row.service.contains(*time) {
            return false;
        }
        match found_in {
            Some(found_in) => found_in == node,
            None => gpus.iter().any(|seen| self.inventory_rows(seen).any(|row| row.node == *node)),
        }
    }

    /// Finds the `missing` GPUs that were replaced. Each is given with the time when it was last seen.
    ///
    /// A missing GPU that no inventory describes is paired with a GPU of `census` that arrived after that
    /// time, if one is left. The result holds its registration, ended at the arrival, and the newcomer.
    pub fn replacements<'a>(
        &'a self,
        census: &'a Census,
        missing: &[(GpuId, Instant)],
    ) -> Vec<(Registration, &'a GpuId)> {
        let mut newcomers = self.unpaired_arrivals(census);
        let mut replaced = Vec::new();
        for (gpu, last_seen) in missing.iter().filter(|(gpu, _)| !self.is_in_inventory(gpu)) {
            let Some(found) = self.last_found(gpu, census.time) else { continue };
            let is_later = |arrived: Instant| arrived >= *last_seen && arrived > found.start;
            if let Some(index) = newcomers.iter().position(|(arrived, _)| is_later(*arrived)) {
                let (end, newcomer) = newcomers.remove(index);
                replaced.push((Registration { end, ..found.clone() }, newcomer));
            }
        }
        replaced
    }

    /// The GPUs of `census` that have not replaced another yet, in order of their arrival in the node.
    fn unpaired_arrivals<'a>(&self, census: &'a Census) -> Vec<(Instant, &'a GpuId)> {
        let arrival = |gpu: &'a GpuId| {
            let here = self
                .registrations(gpu)
                .filter(|registration| registration.node.as_ref() == Some(&census.node));
            Some((here.map(|registration| registration.start).max()?, gpu))
        };
        let mut arrivals: Vec<(Instant, &GpuId)> = census.gpus.iter().filter_map(arrival).collect();
        arrivals.sort();

        // A GPU that arrived just as another's registration ended has replaced that one.
        let known: BTreeSet<&GpuId> = self.gpus_of(&census.node).collect();
        for registration in known.into_iter().flat_map(|gpu| self.registrations(gpu)) {
            if let Some(index) = arrivals.iter().position(|(arrived, _)| *arrived == registration.end) {
                arrivals.remove(index);
            }
        }
        arrivals
    }

    /// The nodes in which a collector last found a GPU that is still in service, in order.
    pub fn collected_nodes(&self, now: Instant) -> impl Iterator<Item = &NodeId> {
        let is_in_service = move |gpu: &GpuId| {
            self.inventory_rows(gpu).map(|row| row.service.end).max().is_none_or(|end| end > now)
        };
        self.nodes().filter(move |node| {
            self.gpus_of(node).any(|gpu| {
                is_in_service(gpu)
                    && self.last_found(gpu, now).is_some_and(|found| found.node.as_ref() == Some(*node))
            })
        })
    }
}

impl Fault {
    /// The first version of the fault's incident, which has no end.
    pub fn incident(&self) -> Change {
        let incident = Incident {
            id: format!("auto-{}-{}", self.gpu, self.span.start.millis()).parse().ok(),
            target: Target::Gpu(self.gpu.clone()),
            span: Span::open_ended(self.span.start, None),
            cause: Cause::Provider,
            note: self.evidence.clone(),
        };
        Change { reference: Fact::Fault(self.clone()).name().to_string(), ..Fact::Incident(incident).into() }
    }

    /// The next version of the fault's incident after `history`, if it needs one. Whatever an operator
    /// changed stays: only an end is ever added, and not even that if any version had an end or was a
    /// withdrawal.
    pub fn next_incident(&self, history: &[Change]) -> Option<Change> {
        let Some(current) = history.last() else { return Some(self.incident()) };
        let mut latest = None;
        for version in history {
            match version.standing() {
                Some(Fact::Incident(incident)) if incident.span.end == Instant::NEVER => {
                    latest = Some(incident);
                }
                _ => return None,
            }
        }
        let incident = latest?.clone();

        let end = self.span.end.bounded()?.max(incident.span.start);
        let span = Span::new(incident.span.start, end);
        let fact = Some(Fact::Incident(Incident { span, ..incident }));
        Some(Change { fact, reason: "The GPU is healthy again.".to_owned(), ..current.clone() })
    }
}
