//! Which pods were on one device, and when, from the labels of its points.

use std::collections::VecDeque;
use std::sync::Arc;

use gpuledger_core::pods::Sighting;
use gpuledger_core::{GpuId, HOUR, Instant, Millis, Span};

use super::labels::Pod;
use crate::values::INTERVALS_BRIDGED;

/// Of pods that have left, which a scraper that lags may yet show.
const GONE_KEPT: usize = 16;

#[derive(Debug, Clone)]
struct Stay {
    pod: Arc<Pod>,
    /// Up to when it was last seen.
    span: Span,
    /// Its end when the ledger was last told that it is still there.
    announced: Option<Instant>,
}

impl Stay {
    fn is_of(&self, pod: &Pod) -> bool {
        (&self.pod.namespace, &self.pod.name) == (&pod.namespace, &pod.name)
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Tenancy {
    present: Vec<Stay>,
    gone: VecDeque<Stay>,
    /// What the ledger has yet to be told: each with whether it ends an open row.
    untold: Vec<(Arc<Pod>, Span, bool)>,
}

impl Tenancy {
    /// For a pod whose row the ledger has open.
    pub(super) fn resume(&mut self, pod: Pod, span: Span) {
        self.present.push(Stay { pod: Arc::new(pod), span, announced: Some(span.end) });
    }

    /// `pod` and those `beside` it were there at the end of `cover`.
    pub(super) fn see(&mut self, pod: &Arc<Pod>, beside: &[Arc<Pod>], cover: Span, usual: Millis) {
        let others =
            || self.present.iter().chain(&self.gone).filter(|stay| !beside.iter().any(|pod| stay.is_of(pod)));
        // It came no earlier than the last scrape that showed another pod in its place.
        let before = others().map(|stay| stay.span.end).filter(|end| *end < cover.end).max();
        let seen = Span::new(before.map_or(cover.start, |end| end.max(cover.start)), cover.end);
        let is_told = |stay: &Stay| {
            // A scraper that lags shows it a moment after another has shown its successor.
            let is_succeeded = others().any(|next| next.span.start == stay.span.end);
            let slack = if is_succeeded { usual - usual / 10 } else { 0 };
            stay.is_of(pod) && Span::new(stay.span.start, stay.span.end + slack).encloses(seen)
        };
        if self.present.iter().chain(&self.gone).any(is_told) {
            return;
        }
        let Some(index) = self.present.iter().position(|stay| stay.is_of(pod)) else {
            self.end_where(|stay| seen.end - stay.span.end > INTERVALS_BRIDGED * usual);
            return self.present.push(Stay { pod: pod.clone(), span: seen, announced: None });
        };
        let held = self.present[index].span;
        // Labels drop out for a scrape now and then, while the pod goes on.
        let goes_on =
            seen.end - held.end <= INTERVALS_BRIDGED * usual && before.is_none_or(|end| end <= held.end);
        if seen.start < held.start {
            self.untold.push((pod.clone(), seen, false));
        }
        if seen.end < held.start {
            self.remember(Stay { pod: pod.clone(), span: seen, announced: None });
        } else if seen.start <= held.end || goes_on {
            self.present[index].span = held.hull(seen);
        } else {
            self.end_where(|stay| stay.is_of(pod));
            self.present.push(Stay { pod: pod.clone(), span: seen, announced: None });
        }
    }

    fn remember(&mut self, stay: Stay) {
        self.gone.truncate(GONE_KEPT - 1);
        self.gone.push_front(stay);
    }

    fn end_where(&mut self, has_left: impl Fn(&Stay) -> bool) {
        for stay in self.present.extract_if(.., |stay| has_left(stay)).collect::<Vec<_>>() {
            self.untold.push((stay.pod.clone(), stay.span, stay.announced.is_some()));
            self.remember(stay);
        }
    }

    /// Ends the pods that were last seen before `overdue`, and those that another has succeeded.
    pub(super) fn end_those_gone(&mut self, overdue: Instant) {
        let arrivals: Vec<Instant> = self.present.iter().map(|stay| stay.span.start).collect();
        self.end_where(|stay| {
            stay.span.end < overdue || arrivals.iter().any(|arrived| *arrived >= stay.span.end)
        });
    }

    /// Says that the pods that are left are still there: once, and then hourly, since a contract may end under one.
    pub(super) fn announce(&mut self) {
        for stay in
            self.present.iter_mut().filter(|it| it.announced.is_none_or(|then| it.span.end - then >= HOUR))
        {
            let start = stay.announced.replace(stay.span.end).unwrap_or(stay.span.start);
            self.untold.push((stay.pod.clone(), Span::open_ended(start, None), false));
        }
    }

    /// A pod that has turned out to be the exporter's own is left out, but a row of its is still ended.
    pub(super) fn take(&mut self, gpu: &GpuId, is_exporter: impl Fn(&Pod) -> bool) -> Vec<Sighting> {
        let told = self.untold.drain(..).filter(|(pod, _, is_last)| *is_last || !is_exporter(pod));
        let sighting = |(pod, span, is_last): (Arc<Pod>, Span, bool)| Sighting {
            gpu: gpu.clone(),
            namespace: pod.namespace.clone(),
            pod: pod.name.clone(),
            span,
            is_last,
        };
        told.map(sighting).collect()
    }
}
