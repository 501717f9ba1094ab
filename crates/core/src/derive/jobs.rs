//! The runs of Slurm's jobs. A run is known by its job and its start, and Slurm may change the start,
//! so one run can be in the ledger under two names. No job runs twice at once, so an overlap reveals that.

use std::collections::BTreeMap;

use crate::book::Book;
use crate::facts::{Allocation, FactName, Target};
use crate::values::{Instant, SECOND, Span, id_part};

/// The topic of the caveat that a run has while it is billed beyond when it was last seen.
pub const STILL_RUNNING: &str = "running_job";
/// The topic of the caveat that a run has once it was cut or withdrawn for another.
pub const RESTARTED: &str = "restarted_job";
/// The topic of the caveat that a run has once it ended with other GPUs than it had while it ran.
pub const CHANGED_GRES: &str = "changed_gres";
/// The revision of a run's facts once it has ended. While it runs, they have 0.
pub const ENDED_REVISION: i64 = 1;
/// The revision of an ended run's row that `--gres` gave its value. An import that forgets the flag cannot undo it.
pub const ENDED_WITH_GRES_REVISION: i64 = 2;
/// The prefix of the ids of the incidents that are made from Slurm's node events.
pub const EVENT_PREFIX: &str = "slurm-event.";
/// The prefix of the id of a run.
const RUN_PREFIX: &str = "slurm.";

/// The id of a run. The run's caveats have this id, and the ids of its allocations begin with it.
pub fn run_id(job: &str, start: Instant) -> String {
    format!("{RUN_PREFIX}{}.{}", id_part(job), start.millis() / SECOND)
}

/// The id of the run that an allocation or a caveat belongs to.
pub fn run_of(name: &FactName) -> Option<&str> {
    let id = name.as_str().split('/').nth(1)?;
    let (job, rest) = id.strip_prefix(RUN_PREFIX)?.split_once('.')?;
    let start = rest.split('.').next().filter(|start| start.parse::<u64>().is_ok())?;
    id.get(..RUN_PREFIX.len() + job.len() + 1 + start.len())
}

/// One run's rows on one node.
#[derive(Clone)]
pub struct Run<'a> {
    pub id: &'a str,
    /// The part of `id` that all the runs of one job share.
    pub job: &'a str,
    pub account: &'a str,
    pub span: Span,
    pub rows: Vec<(&'a FactName, &'a Allocation)>,
}

/// Two runs of one job overlap.
pub struct Clash<'a> {
    pub wrong: Run<'a>,
    pub right: Run<'a>,
    /// Where the wrong run should end, or `None` if it should be withdrawn.
    pub end: Option<Instant>,
}

impl<'a> Clash<'a> {
    /// Decides which of two overlapping runs is wrong. `earlier` does not start after `later`.
    fn between(earlier: Run<'a>, later: Run<'a>) -> Self {
        if earlier.span.end == Instant::NEVER {
            Self { wrong: earlier, right: later, end: None }
        } else if later.span.end <= earlier.span.end || later.span.end == Instant::NEVER {
            Self { wrong: later, right: earlier, end: None }
        } else {
            let end = Some(later.span.start);
            Self { wrong: earlier, right: later, end }
        }
    }
}

impl Book {
    /// The runs on `node` that end at `since` or later.
    pub fn runs_on(&self, node: &Target, since: Instant) -> Vec<Run<'_>> {
        let mut runs: BTreeMap<(&str, &str), Run> = BTreeMap::new();
        for (name, row) in self.allocations_on(node, since) {
            let Some(id) = run_of(name) else { continue };
            let Some((job, _start)) = id.rsplit_once('.') else { continue };
            let new = Run { id, job, account: &row.account, span: row.span, rows: Vec::new() };
            let run = runs.entry((id, &row.account)).or_insert(new);
            run.span = run.span.hull(row.span);
            run.rows.push((name, row));
        }
        runs.into_values().collect()
    }

    /// The overlaps between runs of one job, among the runs on `node` that end at `since` or later.
    pub fn clashing_runs(&self, node: &Target, since: Instant) -> Vec<Clash<'_>> {
        let mut jobs: BTreeMap<(&str, &str), Vec<Run>> = BTreeMap::new();
        for run in self.runs_on(node, since) {
            jobs.entry((run.job, run.account)).or_default().push(run);
        }

        let mut clashes = Vec::new();
        for mut runs in jobs.into_values().filter(|runs| runs.len() > 1) {
            runs.sort_by_key(|run| run.span.start);
            let mut runs = runs.into_iter();
            let Some(mut standing) = runs.next() else { continue };
            for later in runs {
                if standing.span.end <= later.span.start {
                    standing = later;
                } else {
                    let clash = Clash::between(standing, later);
                    standing = clash.right.clone();
                    clashes.push(clash);
                }
            }
        }
        clashes
    }
}
