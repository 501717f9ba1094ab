//! Reads the jobs of one export: emits each run's facts, and keeps the totals and the runs that have not
//! ended.

use std::collections::{HashMap, HashSet};

use gpuledger_core::facts::{Caveat, CaveatKind, Change, Fact};
use gpuledger_core::jobs::STILL_RUNNING;
use gpuledger_core::{GpuTime, Instant, Invalid, Millis, SECOND, Span, exact};

use super::gres::{Held, held};
use super::hostlist::expand_nodes;
use super::record::Record;
use super::run::Run;
use crate::options::Options;
use crate::outcome::{Diagnostics, Item};

/// A step that is killed with its job takes a moment longer to end.
const STEP_OVERRUN_MAX: Millis = 600 * SECOND;

/// A run that has not ended.
struct Running {
    caveat: Caveat,
    /// Whether the row gave the elapsed time, so that the caveat starts when the run was last seen.
    is_dated: bool,
}

pub(super) struct Jobs<'a> {
    options: &'a Options,
    /// Each job's latest run, if a spreadsheet may have made the number of a step look like its job's.
    last_runs: Option<HashMap<String, Span>>,
    /// The ids of the finished runs so far, since one may be listed several times.
    finished_ids: HashSet<String>,
    finished_count: u64,
    finished: GpuTime,
    /// The runs that have not ended, by id.
    running: HashMap<String, Running>,
    /// The export was made no earlier than this.
    latest_time: Instant,
}

impl<'a> Jobs<'a> {
    pub(super) fn new(options: &'a Options, is_from_spreadsheet: bool) -> Self {
        Self {
            options,
            last_runs: is_from_spreadsheet.then(HashMap::new),
            finished_ids: HashSet::new(),
            finished_count: 0,
            finished: GpuTime::ZERO,
            running: HashMap::new(),
            latest_time: Instant::EPOCH,
        }
    }

    /// Whether `run` is really a step, since a spreadsheet saves the step 7.0 as 7. A step follows its job,
    /// and lies within the job's time.
    fn is_disguised_step(&mut self, run: &Run) -> bool {
        let Some(last_runs) = &mut self.last_runs else { return false };
        let is_step = last_runs
            .get(run.job)
            .is_some_and(|job| job.contains(run.span.start) && run.span.end + -STEP_OVERRUN_MAX <= job.end);
        // A later export may end a job that an earlier one, above it, had running.
        let is_ending = last_runs.get(run.job).is_some_and(|job| {
            job.end == Instant::NEVER && run.span.end != Instant::NEVER && job.start == run.span.start
        });
        if !is_step || is_ending {
            last_runs.insert(run.job.to_owned(), run.span);
        }
        is_step && !is_ending
    }

    /// Returns why the row is left out, if it is.
    pub(super) fn add(
        &mut self,
        record: &Record,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<&'static str>, Invalid> {
        if record.cell(&["jobid", "jobidraw"]).contains(['.', ',']) {
            return Ok(Some("steps, which run on their jobs' GPUs"));
        }
        let resources = held(record.cell(&["alloctres", "allocgres"]), &self.options.gres)
            .map_err(|invalid| invalid.at("AllocTRES"))?;
        let list = record.cell(&["nodelist"]);
        if resources.is_empty() {
            if record.cell(&["state"]) == "COMPLETED" {
                self.advance_latest_time(record);
            }
            return Ok(Some("jobs with no GPU"));
        }
        let Some(run) = Run::read(record, self.options)?.filter(|_| !list.starts_with("None")) else {
            return Ok(Some("jobs that never started"));
        };
        if self.is_disguised_step(&run) {
            return Ok(Some("steps, which run on their jobs' GPUs"));
        }
        let nodes = expand_nodes(list).ok_or_else(|| {
            Invalid::expected("a list of at most 100,000 nodes", list, "write it as n[01-03,7]")
                .at("NodeList")
        })?;

        let mut changes = Vec::new();
        for (type_index, held) in resources.iter().enumerate() {
            changes.extend(run.allocations(type_index, held, &nodes)?);
        }
        let is_billed = !changes.is_empty();
        changes.extend(run.caveats(&resources, nodes.len())?);
        for change in &changes {
            change.check_new()?;
        }
        for change in changes {
            diagnostics.change(change, record.line);
        }
        if !is_billed {
            return Ok(Some("jobs with shards or MPS whose worth is not given"));
        }
        self.count(&run, &resources)?;
        Ok(None)
    }

    /// A job with no GPU is not billed, but its times still show how late the export was made.
    fn advance_latest_time(&mut self, record: &Record) {
        for column in ["start", "end"] {
            if let Ok(Some([earlier, _])) = record.time(column, self.options) {
                self.latest_time = self.latest_time.max(earlier);
            }
        }
    }

    /// Adds a finished run to the totals, or remembers one that has not ended.
    fn count(&mut self, run: &Run, resources: &[Held]) -> Result<(), Invalid> {
        let billed = || resources.iter().filter_map(|held| Some((held.count, held.each.as_ref()?.share)));
        self.latest_time = self.latest_time.max(run.span.end.bounded().unwrap_or(run.span.start));
        if run.span.end.bounded().is_some() {
            self.running.remove(&run.id);
            if self.finished_ids.insert(run.id.clone()) && !run.span.is_empty() {
                let units = billed().map(|(count, share)| i64::from(count) * share.units()).sum();
                self.finished += GpuTime::new(units, run.span.length());
                self.finished_count += 1;
            }
        } else if !self.finished_ids.contains(&run.id) {
            let last_seen = Instant::from_millis(run.span.start.millis() + run.elapsed.unwrap_or(0))?;
            let message = format!(
                "Job {} was running when it was last exported, and is billed as if it went on. Import an export \
                 made after the period, with the column Elapsed.",
                run.job
            );
            let bare = Caveat::new(
                CaveatKind::Guessed,
                STILL_RUNNING,
                "",
                Span::open_ended(last_seen, None),
                message,
            );
            let gpu_count = billed().fold(0, |sum, (count, _)| count.saturating_add(sum));
            let caveat = Caveat { id: run.id.parse()?, account: run.account.to_owned(), gpu_count, ..bare };
            self.running.insert(run.id.clone(), Running { caveat, is_dated: run.elapsed.is_some() });
        }
        Ok(())
    }

    pub(super) fn finish(self, diagnostics: &mut Diagnostics) {
        let mut running: Vec<Running> = self.running.into_values().collect();
        running.sort_by(|one, other| one.caveat.id.cmp(&other.caveat.id));
        let finished_count = self.finished_count;
        let running_count = running.len();
        let hours = exact::print(&self.finished.hours(), 6);
        let advice = if running.is_empty() { "" } else { "; import a later export to end those" };
        diagnostics.note(format!(
            "{finished_count} finished GPU jobs hold {hours} GPU-hours, and {running_count} still run{advice}"
        ));

        for Running { mut caveat, is_dated } in running {
            if !is_dated {
                caveat.span.start = self.latest_time;
            }
            // The revision keeps an older export from moving the time back.
            let revision = caveat.span.start.millis() / SECOND;
            diagnostics.emit(Item::Change {
                change: Box::new(Change { revision, ..Fact::Caveat(caveat).into() }),
                line: 0,
            });
        }
    }
}
