//! From what collectors say of GPUs' health to faults and their incidents.

use std::collections::BTreeSet;

use crate::book::Book;
use crate::facts::{Cause, Change, Fact, Fault, Incident, Registration, Target};
use crate::telemetry::{Census, HealthReport};
use crate::values::{GpuId, Instant, NodeId, Span};

impl Book {
    /// The fault that `report` begins or ends, if it does either. One that is about a time already
    /// accounted for does nothing, so reports may come twice, or from two collectors.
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
                let open =
                    unfinished.find(|it| it.span.end == Instant::NEVER && it.span.start < report.time)?;
                Some(Fault { span: Span::new(open.span.start, report.time), ..open.clone() })
            }
        }
    }

    pub fn is_faulty(&self, gpu: &GpuId) -> bool {
        self.faults(gpu).any(|fault| fault.span.end == Instant::NEVER)
    }

    fn last_found(&self, gpu: &GpuId, time: Instant) -> Option<&Registration> {
        self.registrations(gpu)
            .filter(|it| it.live && it.start <= time)
            .max_by_key(|it| it.start)
            .filter(|it| time < it.end)
    }

    /// The GPUs that should be in the census and are not. An inventory that names none of the
    /// node's GPUs as the driver does proves nothing, and nor does one that a GPU has moved away from.
    pub fn missing_from(&self, Census { node, time, gpus, .. }: &Census) -> Vec<GpuId> {
        let shares_names = || gpus.iter().any(|gpu| self.inventory_rows(gpu).any(|row| row.node == *node));
        let is_expected = |gpu: &&GpuId| {
            let is_found_here =
                self.last_found(gpu, *time).and_then(|it| it.node.as_ref()).map(|found| found == node);
            let stay = self
                .inventory_rows(gpu)
                .filter(|row| row.service.start <= *time)
                .max_by_key(|row| row.service.start);
            match stay {
                Some(stay) => {
                    stay.node == *node
                        && stay.service.contains(*time)
                        && is_found_here.unwrap_or_else(shares_names)
                }
                None => self.inventory_rows(gpu).next().is_none() && is_found_here == Some(true),
            }
        };
        let absent: BTreeSet<&GpuId> = self.gpus_of(node).filter(|gpu| !gpus.contains(gpu)).collect();
        absent.into_iter().filter(is_expected).cloned().collect()
    }

    /// Pairs each of the `missing` GPUs that no inventory describes with a GPU of `census` that came
    /// after it was last seen, if there is one to spare. Gives its registration, ended at that time.
    pub fn replacements<'a>(
        &'a self,
        census: &'a Census,
        missing: &[(GpuId, Instant)],
    ) -> Vec<(Registration, &'a GpuId)> {
        let arrival = |gpu: &'a GpuId| {
            let here = self.registrations(gpu).filter(|it| it.node.as_ref() == Some(&census.node));
            Some((here.map(|it| it.start).max()?, gpu))
        };
        let mut newcomers: Vec<(Instant, &GpuId)> = census.gpus.iter().filter_map(arrival).collect();
        newcomers.sort();
        // One that has taken a place already takes no second.
        let known: BTreeSet<&GpuId> = self.gpus_of(&census.node).collect();
        for ended in known.into_iter().flat_map(|gpu| self.registrations(gpu)) {
            if let Some(index) = newcomers.iter().position(|(arrived, _)| *arrived == ended.end) {
                newcomers.remove(index);
            }
        }
        let mut replaced = Vec::new();
        for (gpu, last_seen) in missing.iter().filter(|(gpu, _)| self.inventory_rows(gpu).next().is_none()) {
            let Some(found) = self.last_found(gpu, census.time) else { continue };
            let is_later = |arrived: Instant| arrived >= *last_seen && arrived > found.start;
            if let Some(index) = newcomers.iter().position(|(arrived, _)| is_later(*arrived)) {
                let (end, newcomer) = newcomers.remove(index);
                replaced.push((Registration { end, ..found.clone() }, newcomer));
            }
        }
        replaced
    }

    /// The nodes in which a collector last found a GPU that is still in service, in order.
    pub fn collected_nodes(&self, now: Instant) -> impl Iterator<Item = &NodeId> {
        let is_in_service = move |gpu: &GpuId| {
            self.inventory_rows(gpu).map(|row| row.service.end).max().is_none_or(|end| end > now)
        };
        self.nodes().filter(move |node| {
            self.gpus_of(node).any(|gpu| {
                is_in_service(gpu)
                    && self.last_found(gpu, now).is_some_and(|it| it.node.as_ref() == Some(*node))
            })
        })
    }
}

impl Fault {
    /// As it is opened.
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

    /// The version that its incident needs after `history`. Whatever an operator changed stays: all
    /// that is ever added is an end, and not even that once anyone has given one or withdrawn it.
    pub fn next_incident(&self, history: &[Change]) -> Option<Change> {
        let Some(current) = history.last() else { return Some(self.incident()) };
        let open = |version: &Change| match version.standing() {
            Some(Fact::Incident(incident)) if incident.span.end == Instant::NEVER => Some(incident.clone()),
            _ => None,
        };
        let incident = history.iter().map(open).collect::<Option<Vec<Incident>>>()?.pop()?;
        let span = Span::new(incident.span.start, self.span.end.bounded()?.max(incident.span.start));
        let fact = Some(Fact::Incident(Incident { span, ..incident }));
        Some(Change { fact, reason: "The GPU is healthy again.".to_owned(), ..current.clone() })
    }
}
