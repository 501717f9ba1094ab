//! Each run of a job becomes a count of GPUs on each of its nodes.

use std::collections::{HashMap, HashSet};

use gpuledger_core::accounts::{id_part, unmapped};
use gpuledger_core::facts::{Allocation, Caveat, CaveatKind, Change, CountDetails, Fact, Target};
use gpuledger_core::jobs::{STILL_RUNNING, run_id};
use gpuledger_core::{GpuTime, Instant, Invalid, Millis, SECOND, Span, exact};

use super::Record;
use super::gres::{Held, held};
use super::hostlist::expand_nodes;
use crate::options::Options;
use crate::outcome::Diagnostics;

/// A job in one of these states holds nothing any more.
const FINAL_STATES: [&str; 10] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REQUEUED",
    "TIMEOUT",
];

/// A step that is killed with its job takes a moment longer to end.
const STEP_OVERRUN_MAX: Millis = 600 * SECOND;

/// Seconds, or `[DAYS-]HH:MM:SS`.
fn elapsed(text: &str) -> Option<Millis> {
    let numbers = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    numbers.map(|(digits, unit)| Some(i64::from(digits.parse::<u32>().ok()?) * unit * SECOND)).sum()
}

/// One run of a job, as one row gives it.
struct Run<'r> {
    job: &'r str,
    id: String,
    account: &'r str,
    span: Span,
    /// How long it had run, if the row says.
    took: Option<Millis>,
    /// Slurm's own name for the record, which tells a requeue from a start that has moved.
    reference: String,
}

impl Run<'_> {
    fn caveat(
        &self,
        kind: CaveatKind,
        topic: &str,
        gpu_count: u32,
        message: String,
    ) -> Result<Change, Invalid> {
        let bare = Caveat::new(kind, topic, "", self.span, message);
        let caveat = Caveat { id: self.id.parse()?, account: self.account.to_owned(), gpu_count, ..bare };
        Ok(self.version(Fact::Caveat(caveat)))
    }

    /// So that an older export, in which it still ran, cannot reopen it.
    fn version(&self, fact: Fact) -> Change {
        Change {
            revision: self.span.end.bounded().is_some().into(),
            reference: self.reference.clone(),
            ..fact.into()
        }
    }

    /// `place` counts the kinds of GPU that it holds.
    fn rows(&self, (place, held): (usize, &Held), nodes: &[String]) -> Result<Vec<Change>, Invalid> {
        let Some(each) = &held.each else { return Ok(Vec::new()) };
        let job = (nodes.len() > 1).then(|| self.id.parse()).transpose()?;
        let suffix = if place == 0 { String::new() } else { format!(".type{}", place + 1) };
        let (node_count, mut rows) = (nodes.len() as u32, Vec::new());
        for (index, node) in (0..held.count).zip(nodes) {
            let target = Target::Node(node.parse().map_err(|fault: Invalid| fault.at("NodeList"))?);
            let row = Allocation {
                id: Some(format!("{}.{}{suffix}", self.id, id_part(node)).parse()?),
                share: each.share,
                workload: format!("job {}", self.job),
                gpu_count: Some(held.count / node_count + u32::from(index < held.count % node_count)),
                count_details: CountDetails { job: job.clone(), ..each.details.clone() }.boxed(),
                account: self.account.to_owned(),
                ..Allocation::new(unmapped(self.account)?, target, self.span)
            };
            let mut change = self.version(Fact::Allocation(row));
            // So that an import in which `--gres` was forgotten cannot undo it.
            change.revision *= 1 + i64::from(held.is_mapped);
            rows.push(change);
        }
        Ok(rows)
    }
}

pub(super) struct Jobs<'a> {
    options: &'a Options,
    /// Each job's latest run, if a spreadsheet may have made the number of a step look like its job's.
    last_runs: Option<HashMap<String, Span>>,
    /// The ids of the runs so far, since one may be listed several times.
    seen: HashSet<String>,
    finished_count: u64,
    finished: GpuTime,
    /// The caveat of each run that goes on, and whether its start is when the run was last seen.
    running: HashMap<String, (Caveat, bool)>,
    /// The export was made no earlier than this.
    latest_time: Instant,
}

impl<'a> Jobs<'a> {
    pub(super) fn new(options: &'a Options, is_from_spreadsheet: bool) -> Self {
        Self {
            options,
            last_runs: is_from_spreadsheet.then(HashMap::new),
            seen: HashSet::new(),
            finished_count: 0,
            finished: GpuTime::ZERO,
            running: HashMap::new(),
            latest_time: Instant::EPOCH,
        }
    }

    /// The run, and a doubt about its times. `None` if the job has not started.
    fn run<'r>(&self, record: &Record<'r>) -> Result<Option<(Run<'r>, Option<String>)>, Invalid> {
        let state = record.cell(&["state"]).split([' ', '+']).next().unwrap_or_default();
        let Some(starts) = record.time("start", self.options)?.filter(|_| state != "PENDING") else {
            let fault =
                Invalid::new(format!("the job is {state}, and has no start"), "export it again").at("Start");
            return if ["COMPLETED", "RUNNING", "TIMEOUT"].contains(&state) { Err(fault) } else { Ok(None) };
        };
        let took = elapsed(record.cell(&["elapsedraw", "elapsed"]));
        // For a job that still runs, the end is only its time limit.
        let ends = record.time("end", self.options)?.filter(|_| !["RUNNING", "SUSPENDED"].contains(&state));
        let (span, doubt) = match (ends, took) {
            (Some(ends), _) => {
                // In an hour that the clocks repeat, the time that the job took says which is meant.
                let readings = starts.into_iter().flat_map(|start| ends.map(|end| Span::new(start, end)));
                let possible: Vec<Span> = readings.filter(|span| span.start <= span.end).collect();
                let nearest =
                    possible.iter().min_by_key(|span| took.map(|took| (span.length() - took).abs()));
                let span = nearest.copied().unwrap_or(Span::new(starts[0], ends[0]));
                let is_vague = took.is_none() && possible.iter().any(|other| other.length() != span.length());
                let doubt = "began or ended in an hour that the clocks repeat, and the earlier is taken. Export it again with the column Elapsed";
                (span, is_vague.then(|| doubt.to_owned()))
            }
            (None, _) if !FINAL_STATES.contains(&state) => (Span::open_ended(starts[0], None), None),
            (None, Some(took)) => {
                let end = Instant::from_millis(starts[0].millis() + took)?;
                let doubt = format!(
                    "is {state} with no End, and is billed for its Elapsed time. Check it with sacctmgr show runawayjobs"
                );
                (Span::new(starts[0], end), Some(doubt))
            }
            (None, None) => {
                let problem = format!("the job is {state}, a final state, and has no end");
                return Err(Invalid::new(
                    problem,
                    "mend it with sacctmgr show runawayjobs, or add the column Elapsed",
                )
                .at("End"));
            }
        };
        span.check_order()?;
        let job = record.cell(&["jobid", "jobidraw"]);
        let reference =
            [("DBIndex", "dbindex"), ("Submit", "submit")].into_iter().find_map(|(title, name)| {
                Some(record.cell(&[name]))
                    .filter(|value| !value.is_empty())
                    .map(|value| format!("{title} {value}"))
            });
        let (id, account) = (run_id(job, span.start), record.cell(&["account"]));
        Ok(Some((Run { job, id, account, span, took, reference: reference.unwrap_or_default() }, doubt)))
    }

    /// A spreadsheet saves the step 7.0 as 7. It follows its job, and lies within that.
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
            .map_err(|it| it.at("AllocTRES"))?;
        let list = record.cell(&["nodelist"]);
        if resources.is_empty() {
            let times = ["start", "end"]
                .into_iter()
                .filter_map(|name| record.time(name, self.options).ok().flatten());
            if record.cell(&["state"]) == "COMPLETED" {
                self.latest_time = times.map(|[first, _]| first).fold(self.latest_time, Instant::max);
            }
            return Ok(Some("jobs with no GPU"));
        }
        let Some((run, doubt)) = self.run(record)?.filter(|_| !list.starts_with("None")) else {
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
        for kind in resources.iter().enumerate() {
            changes.extend(run.rows(kind, &nodes)?);
        }
        let is_billed = !changes.is_empty();
        changes.extend(Self::caveats(&run, doubt, (&resources, nodes.len()))?);
        changes.iter().try_for_each(Change::check_new)?;
        changes.into_iter().for_each(|change| diagnostics.change(change, record.line));
        if !is_billed {
            return Ok(Some("jobs with shards or MPS whose worth is not given"));
        }
        self.count(&run, &resources)?;
        Ok(None)
    }

    fn caveats(
        run: &Run,
        doubt: Option<String>,
        (resources, node_count): (&[Held], usize),
    ) -> Result<Vec<Change>, Invalid> {
        let (job, mut caveats) = (run.job, Vec::new());
        if let Some(doubt) = doubt {
            caveats.push(run.caveat(CaveatKind::Guessed, "job_times", 0, format!("Job {job} {doubt}."))?);
        }
        if let Some(Held { name, count, .. }) = resources.iter().find(|held| held.each.is_none()) {
            let family = name.split(':').next().unwrap_or_default();
            let message = format!(
                "Job {job} holds {count} of gres/{name}, which is not billed. Say what share of a GPU one is, as in \
                 --gres {family}=1/8, and import it again."
            );
            caveats.push(run.caveat(CaveatKind::LeftOut, "shared_gres", 0, message)?);
        }
        if node_count > 1 && resources.len() > 1 {
            let message = format!(
                "Job {job} holds several types of GPU on several nodes, and Slurm does not say which were where. \
                 Check that each is billed as its own model."
            );
            caveats.push(run.caveat(CaveatKind::Guessed, "job_types", 0, message)?);
        }
        Ok(caveats)
    }

    fn count(&mut self, run: &Run, resources: &[Held]) -> Result<(), Invalid> {
        let billed = || resources.iter().filter_map(|held| Some((held.count, held.each.as_ref()?.share)));
        self.latest_time = self.latest_time.max(run.span.end.bounded().unwrap_or(run.span.start));
        if run.span.end.bounded().is_some() {
            self.running.remove(&run.id);
            if self.seen.insert(run.id.clone()) && !run.span.is_empty() {
                let units = billed().map(|(count, share)| i64::from(count) * share.units()).sum();
                self.finished += GpuTime::new(units, run.span.length());
                self.finished_count += 1;
            }
        } else if !self.seen.contains(&run.id) {
            let last_seen = Instant::from_millis(run.span.start.millis() + run.took.unwrap_or(0))?;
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
            self.running.insert(run.id.clone(), (caveat, run.took.is_some()));
        }
        Ok(())
    }

    pub(super) fn finish(self, diagnostics: &mut Diagnostics) {
        let mut running: Vec<(Caveat, bool)> = self.running.into_values().collect();
        running.sort_by(|(one, _), (other, _)| one.id.cmp(&other.id));
        let (finished_count, running_count, hours) =
            (self.finished_count, running.len(), exact::print(&self.finished.hours(), 6));
        let advice = if running.is_empty() { "" } else { "; import a later export to end those" };
        diagnostics.note(format!(
            "{finished_count} finished GPU jobs hold {hours} GPU-hours, and {running_count} still run{advice}"
        ));
        for (mut caveat, is_dated) in running {
            if !is_dated {
                caveat.span.start = self.latest_time;
            }
            // An older export must not take the time back.
            let revision = caveat.span.start.millis() / SECOND;
            diagnostics.emit(crate::Item::Change {
                change: Box::new(Change { revision, ..Fact::Caveat(caveat).into() }),
                line: 0,
            });
        }
    }
}
