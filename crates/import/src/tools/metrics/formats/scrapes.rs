//! Gathers the points of one file or backfill by GPU, and emits what is found in them.

use std::collections::BTreeMap;

use gpuledger_core::facts::{Caveat, CaveatKind};
use gpuledger_core::{GpuId, Instant, Invalid, Span, Utilization, quote};
use rust_decimal::Decimal;

use crate::options::{Measure, Options, Unit};
use crate::outcome::{Diagnostic, Diagnostics, Item};
use crate::tables::Scale;
use crate::tools::metrics::board::Board;
use crate::tools::metrics::found::Yield;
use crate::tools::metrics::labels::{Exporters, Labels, Source, label, looks_like_utilization};
use crate::tools::metrics::settings::{Context, Settings};

const UNREAD_NAMES_MAX: usize = 20;

pub(super) struct Scrapes {
    pub(super) settings: Settings,
    exporters: Exporters,
    boards: BTreeMap<GpuId, Board>,
    /// How many points have been added since the last flush.
    pub(super) waiting_count: usize,
    sample_count: usize,
    found: Yield,
    scale: Scale,
    /// Metrics that look like utilization and are not read, each with the times of its points.
    unread: BTreeMap<String, Span>,
    /// The times of the points that name a pod.
    with_pods: Option<Span>,
}

impl Scrapes {
    pub(super) fn new(options: &Options, diagnostics: &mut Diagnostics) -> Self {
        diagnostics.tally.unit = "point";
        let settings = Settings {
            table: options.metrics.clone(),
            reads_pods: options.reads_pods,
            node: options.node.clone(),
            interval: options.interval,
        };
        Self {
            settings,
            exporters: Exporters::default(),
            boards: BTreeMap::new(),
            waiting_count: 0,
            sample_count: 0,
            found: Yield::default(),
            scale: Scale::default(),
            unread: BTreeMap::new(),
            with_pods: None,
        }
    }

    /// `None` for a metric that is not read.
    pub(super) fn source(&mut self, labels: &Labels) -> Result<Option<Source>, Invalid> {
        let source = Source::of(labels, &self.settings)?;
        if let Some(source) = &source {
            self.exporters.learn_from(source);
        }
        Ok(source)
    }

    pub(super) fn add(
        &mut self,
        source: &Source,
        time: Instant,
        value: Option<Decimal>,
        diagnostics: &mut Diagnostics,
    ) {
        let board =
            self.boards.entry(source.gpu().clone()).or_insert_with(|| Board::new(source.gpu().clone()));
        board.add(source, time, value, &self.settings);
        if source.measure == Measure::Utilization && source.unit == Unit::PERCENT {
            self.scale.see(value.and_then(Utilization::from_percent));
        }
        if source.pod.as_ref().is_some_and(|pod| !self.exporters.has(pod)) {
            let moment = Span::moment_before(time);
            self.with_pods = Some(self.with_pods.map_or(moment, |known| known.hull(moment)));
        }
        self.waiting_count += 1;
        diagnostics.tally.read_count += 1;
    }

    /// Counts a point of a metric that is not read, and remembers the metric if it looks like utilization.
    pub(super) fn pass_over(&mut self, name: &str, time: Option<Instant>, diagnostics: &mut Diagnostics) {
        diagnostics.tally.read_count += 1;
        diagnostics.tally.leave_out("of other metrics");
        let has_room = self.unread.len() < UNREAD_NAMES_MAX || self.unread.contains_key(name);
        if let Some(time) = time
            && has_room
            && looks_like_utilization(name)
        {
            let moment = Span::moment_before(time);
            self.unread.entry(name.to_owned()).and_modify(|span| *span = span.hull(moment)).or_insert(moment);
        }
    }

    /// Emits what the points so far give. Every point of the instants so far should have been added.
    pub(super) fn flush(&mut self, is_last: bool, diagnostics: &mut Diagnostics) -> Result<(), Invalid> {
        self.waiting_count = 0;
        let context = Context { settings: &self.settings, exporters: &self.exporters, is_live: false };
        for board in self.boards.values_mut() {
            board.take(&context, is_last, &mut self.found)?;
            for series in self.found.series.drain(..) {
                self.sample_count += series.samples.len();
                diagnostics.emit(Item::Series(series));
            }
            for sighting in self.found.sightings.drain(..) {
                diagnostics.emit(Item::Sighting(sighting));
            }
            for fact in self.found.facts.drain(..) {
                diagnostics.change(fact.into(), 0);
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self, diagnostics: &mut Diagnostics) -> Result<(), Diagnostic> {
        self.flush(true, diagnostics).map_err(|invalid| Diagnostic { line: 0, invalid })?;
        self.check_has_samples(diagnostics)?;

        if self.boards.values().any(Board::has_lone_points) {
            diagnostics.note("some GPUs have a single point, which covers no time without --interval");
        }

        self.report_unread_metrics(diagnostics);
        self.report_pods(diagnostics);
        for note in &self.found.notes {
            diagnostics.note(note.words());
        }
        self.scale.warn(diagnostics);
        Ok(())
    }

    fn check_has_samples(&self, diagnostics: &Diagnostics) -> Result<(), Diagnostic> {
        if self.boards.is_empty() {
            let remedy = match self.unread.keys().next() {
                Some(name) => format!("say what {} holds, with --metrics-table", quote(name)),
                None => "export DCGM_FI_DEV_GPU_UTIL and, for MIG, DCGM_FI_PROF_GR_ENGINE_ACTIVE, or name other metrics with --metrics-table".to_owned(),
            };
            return Err(Diagnostic::new(0, "there is no series of GPU utilization", remedy));
        }
        if self.sample_count == 0 && !diagnostics.has_failed() {
            return Err(Diagnostic::new(
                0,
                "it holds a single scrape, which covers no time",
                "say how long it stands for, such as --interval 30s",
            ));
        }
        Ok(())
    }

    fn report_unread_metrics(&self, diagnostics: &mut Diagnostics) {
        for (name, span) in &self.unread {
            let message = format!(
                "The metric {name} is not read. If it is a GPU's utilization, add it with --metrics-table."
            );
            let key = format!("{name}.{}", span.start.millis());
            diagnostics.caveat(Caveat::new(
                CaveatKind::LeftOut,
                "unknown_metric",
                &key,
                span.clip(Span::ALWAYS),
                message,
            ));
        }
    }

    /// Points out pods that are named without `--pods`, or `--pods` where none is named.
    fn report_pods(&self, diagnostics: &mut Diagnostics) {
        match self.with_pods {
            Some(span) if !self.settings.reads_pods => {
                let message = "The labels name pods, which are not billed. Unless other allocations cover them, \
                               import it again: --pods makes allocations of them.";
                let key = span.start.millis().to_string();
                let span = span.clip(Span::ALWAYS);
                diagnostics.caveat(Caveat::new(
                    CaveatKind::LeftOut,
                    "unread_pods",
                    &key,
                    span,
                    message.to_owned(),
                ));
            }
            None if self.settings.reads_pods => {
                diagnostics.note(
                    "no label names a pod; if yours go by other names, give those with --metrics-table",
                );
            }
            _ => {}
        }
    }
}

pub(super) fn name_of(labels: &Labels) -> Option<&str> {
    label(labels, "__name__")
}
