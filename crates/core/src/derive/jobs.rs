//! The runs of Slurm's jobs. A run is known by its job and its start, and Slurm may change the start,
//! so one run can be in the ledger under two names. No job runs twice at once, which shows that.

use std::collections::BTreeMap;

use crate::book::Book;
use crate::facts::{Allocation, FactName, Target};
use crate::values::{Instant, SECOND, Span, id_part};

/// The topic of the caveat that a run has while it is billed beyond when it was last seen.
pub const STILL_RUNNING: &str = "running_job";
/// The topic of the caveat that a run has once it was cut or withdrawn for another.
pub const RESTARTED: &str = "restarted_job";
/// How the ids of the incidents begin that are made of Slurm's node events.
pub const EVENT_PREFIX: &str = "slurm-event.";
const PREFIX: &str = "slurm.";

/// The id of a run's caveats, and how the ids of its allocations begin.
pub fn run_id(job: &str, start: Instant) -> String {
    format!("{PREFIX}{}.{}", id_part(job), start.millis() / SECOND)
}

/// The run that an allocation or a caveat is of.
pub fn run_of(name: &FactName) -> Option<&str> {
    let id = name.as_str().split('/').nth(1)?;
    let (job, rest) = id.strip_prefix(PREFIX)?.split_once('.')?;
    let start = rest.split('.').next().filter(|start| start.parse::<u64>().is_ok())?;
    id.get(..PREFIX.len() + job.len() + 1 + start.len())
}

/// One run's rows on one node.
#[derive(Clone)]
pub struct Run<'a> {
    pub id: &'a str,
    /// The same for all the runs of one job.
    pub job: &'a str,
    pub account: &'a str,
    pub span: Span,
    pub rows: Vec<(&'a FactName, &'a Allocation)>,
}

/// Two runs of one job overlap.
pub struct Clash<'a> {
    pub wrong: Run<'a>,
    pub right: Run<'a>,
    /// Where the wrong one should end. `None` if it should not be there at all.
    pub end: Option<Instant>,
}

impl Book {
    /// The runs on `node` that end at `since` or later.
    pub fn runs_on(&self, node: &Target, since: Instant) -> Vec<Run<'_>> {
        let mut runs: BTreeMap<(&str, &str), Run> = BTreeMap::new();
        for (name, row) in self.allocations_on(node, since) {
            let Some((id, (job, _))) = run_of(name).and_then(|id| Some((id, id.rsplit_once('.')?))) else {
                continue;
            };
            let new = Run { id, job, account: &row.account, span: row.span, rows: Vec::new() };
            let run = runs.entry((id, &row.account)).or_insert(new);
            run.span = run.span.hull(row.span);
            run.rows.push((name, row));
        }
        runs.into_values().collect()
    }

    pub fn clashing_runs(&self, node: &Target, since: Instant) -> Vec<Clash<'_>> {
        let mut jobs: BTreeMap<(&str, &str), Vec<Run>> = BTreeMap::new();
        for run in self.runs_on(node, since) {
            jobs.entry((run.job, run.account)).or_default().push(run);
        }
        let mut clashes = Vec::new();
        for mut runs in jobs.into_values().filter(|runs| runs.len() > 1) {
            runs.sort_by_key(|run| run.span.start);
            runs.into_iter().reduce(|earlier, later| {
                let (wrong, right, end) = if earlier.span.end <= later.span.start {
                    return later;
                } else if earlier.span.end == Instant::NEVER {
                    (earlier, later, None)
                } else if later.span.end <= earlier.span.end || later.span.end == Instant::NEVER {
                    (later, earlier, None)
                } else {
                    let end = later.span.start;
                    (earlier, later, Some(end))
                };
                clashes.push(Clash { wrong, right: right.clone(), end });
                right
            });
        }
        clashes
    }
}
