//! Which pods were on one device, and when, from the labels of its points.

use std::collections::VecDeque;
use std::sync::Arc;

use gpuledger_core::pods::Sighting;
use gpuledger_core::{GpuId, HOUR, Instant, Millis, Span};

use super::labels::Pod;
use crate::values::INTERVALS_BRIDGED;

/// This many pods are remembered after they have left, since a scraper that lags may still show them.
const GONE_KEPT: usize = 16;

/// One pod's unbroken time on the device.
#[derive(Debug, Clone)]
struct Visit {
    pod: Arc<Pod>,
    /// The span ends when the pod was last seen.
    span: Span,
    /// Where the span ended when the ledger was last told that the pod is still there.
    announced: Option<Instant>,
}

impl Visit {
    fn is_of(&self, pod: &Pod) -> bool {
        (&self.pod.namespace, &self.pod.name) == (&pod.namespace, &pod.name)
    }
}

/// A sighting that the ledger has yet to be told of.
#[derive(Debug, Clone)]
struct Untold {
    pod: Arc<Pod>,
    span: Span,
    /// Whether it ends an allocation that the ledger has open.
    is_last: bool,
}

/// The pods that are on one device, and those that have lately left it.
#[derive(Debug, Clone, Default)]
pub(super) struct Tenancy {
    present: Vec<Visit>,
    gone: VecDeque<Visit>,
    untold: Vec<Untold>,
}

impl Tenancy {
    /// Takes up a pod whose allocation the ledger has open.
    pub(super) fn resume(&mut self, pod: Pod, span: Span) {
        self.present.push(Visit { pod: Arc::new(pod), span, announced: Some(span.end) });
    }

    /// Records that `pod` and those `beside` it were there at the end of `cover`.
    pub(super) fn see(&mut self, pod: &Arc<Pod>, beside: &[Arc<Pod>], cover: Span, usual: Millis) {
        let others = || {
            self.present.iter().chain(&self.gone).filter(|visit| !beside.iter().any(|pod| visit.is_of(pod)))
        };
        // The pod came no earlier than the last scrape that showed another pod in its place.
        let before = others().map(|visit| visit.span.end).filter(|end| *end < cover.end).max();
        let seen = Span::new(before.map_or(cover.start, |end| end.max(cover.start)), cover.end);

        let is_told = |visit: &Visit| {
            // A scraper that lags shows the pod a moment after another has shown its successor.
            let is_succeeded = others().any(|next| next.span.start == visit.span.end);
            let slack = if is_succeeded { usual - usual / 10 } else { 0 };
            visit.is_of(pod) && Span::new(visit.span.start, visit.span.end + slack).encloses(seen)
        };
        if self.present.iter().chain(&self.gone).any(is_told) {
            return;
        }

        let Some(index) = self.present.iter().position(|visit| visit.is_of(pod)) else {
            self.end_where(|visit| seen.end - visit.span.end > INTERVALS_BRIDGED * usual);
            self.present.push(Visit { pod: pod.clone(), span: seen, announced: None });
            return;
        };
        let held = self.present[index].span;
        // Labels drop out for a scrape now and then, while the pod goes on.
        let goes_on =
            seen.end - held.end <= INTERVALS_BRIDGED * usual && before.is_none_or(|end| end <= held.end);
        if seen.start < held.start {
            self.untold.push(Untold { pod: pod.clone(), span: seen, is_last: false });
        }
        if seen.end < held.start {
            self.remember(Visit { pod: pod.clone(), span: seen, announced: None });
        } else if seen.start <= held.end || goes_on {
            self.present[index].span = held.hull(seen);
        } else {
            self.end_where(|visit| visit.is_of(pod));
            self.present.push(Visit { pod: pod.clone(), span: seen, announced: None });
        }
    }

    fn remember(&mut self, visit: Visit) {
        self.gone.truncate(GONE_KEPT - 1);
        self.gone.push_front(visit);
    }

    fn end_where(&mut self, has_left: impl Fn(&Visit) -> bool) {
        for visit in self.present.extract_if(.., |visit| has_left(visit)).collect::<Vec<_>>() {
            let is_last = visit.announced.is_some();
            self.untold.push(Untold { pod: visit.pod.clone(), span: visit.span, is_last });
            self.remember(visit);
        }
    }

    /// Ends the pods that were last seen before `overdue`, and those that another has succeeded.
    pub(super) fn end_those_gone(&mut self, overdue: Instant) {
        let arrivals: Vec<Instant> = self.present.iter().map(|visit| visit.span.start).collect();
        self.end_where(|visit| {
            visit.span.end < overdue || arrivals.iter().any(|arrived| *arrived >= visit.span.end)
        });
    }

    /// Says that the pods that are left are still there: once, and then hourly, since a contract may end under one.
    pub(super) fn announce(&mut self) {
        for visit in &mut self.present {
            if visit.announced.is_some_and(|announced| visit.span.end - announced < HOUR) {
                continue;
            }
            let span = Span::open_ended(visit.announced.unwrap_or(visit.span.start), None);
            visit.announced = Some(visit.span.end);
            self.untold.push(Untold { pod: visit.pod.clone(), span, is_last: false });
        }
    }

    /// Hands over the sightings. Those of a pod that has turned out to be an exporter are left out, except
    /// one that ends its open allocation.
    pub(super) fn take(&mut self, gpu: &GpuId, is_exporter: impl Fn(&Pod) -> bool) -> Vec<Sighting> {
        let told = self.untold.drain(..).filter(|untold| untold.is_last || !is_exporter(&untold.pod));
        let sighting = |Untold { pod, span, is_last }| Sighting {
            gpu: gpu.clone(),
            namespace: pod.namespace.clone(),
            pod: pod.name.clone(),
            span,
            is_last,
        };
        told.map(sighting).collect()
    }
}
