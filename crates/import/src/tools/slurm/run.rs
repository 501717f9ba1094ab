//! One run of a job: its times, and the count of GPUs that it held on each of its nodes.

use gpuledger_core::accounts::{id_part, unmapped};
use gpuledger_core::facts::{Allocation, Caveat, CaveatKind, Change, CountDetails, Fact, Labels, Target};
use gpuledger_core::jobs::{ENDED_REVISION, ENDED_WITH_GRES_REVISION, run_id};
use gpuledger_core::{Instant, Invalid, Millis, SECOND, Span};

use super::gres::Held;
use super::record::Record;
use crate::options::Options;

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

/// One run of a job, as one row gives it.
pub(super) struct Run<'r> {
    pub(super) job: &'r str,
    pub(super) id: String,
    pub(super) account: &'r str,
    user: &'r str,
    /// When the job could first have started, had there been GPUs for it.
    requested: Option<Instant>,
    pub(super) span: Span,
    /// How long it had run, if the row says.
    pub(super) elapsed: Option<Millis>,
    /// What was guessed about its times, as the rest of a sentence that begins with the job.
    doubt: Option<String>,
    /// Slurm's own name for the record, which tells a requeue from a start that has moved.
    reference: String,
}

impl<'r> Run<'r> {
    /// `None` if the job has not started.
    pub(super) fn read(record: &Record<'r>, options: &Options) -> Result<Option<Self>, Invalid> {
        let state = record.cell(&["state"]).split([' ', '+']).next().unwrap_or_default();
        let Some(starts) = record.time("start", options)?.filter(|_| state != "PENDING") else {
            if ["COMPLETED", "RUNNING", "TIMEOUT"].contains(&state) {
                let problem = format!("the job is {state}, and has no start");
                return Err(Invalid::new(problem, "export it again").at("Start"));
            }
            return Ok(None);
        };

        let elapsed = parse_elapsed(record.cell(&["elapsedraw", "elapsed"]));
        // For a job that still runs, the end is only its time limit.
        let ends = record.time("end", options)?.filter(|_| !["RUNNING", "SUSPENDED"].contains(&state));
        let (span, doubt) = match ends {
            Some(ends) => span_with_end(starts, ends, elapsed),
            None => span_without_end(starts[0], state, elapsed)?,
        };
        span.check_order()?;

        let job = record.cell(&["jobid", "jobidraw"]);
        Ok(Some(Self {
            job,
            id: run_id(job, span.start),
            account: record.cell(&["account"]),
            user: record.cell(&["user"]),
            requested: requested(record, span.start, options),
            span,
            elapsed,
            doubt,
            reference: reference(record),
        }))
    }

    /// The caveats for what was guessed about the run, or left out of it.
    pub(super) fn caveats(&self, resources: &[Held], node_count: usize) -> Result<Vec<Change>, Invalid> {
        let job = self.job;
        let mut caveats = Vec::new();
        if let Some(doubt) = &self.doubt {
            caveats.push(self.caveat(CaveatKind::Guessed, "job_times", format!("Job {job} {doubt}."))?);
        }
        if let Some(Held { name, count, .. }) = resources.iter().find(|held| held.each.is_none()) {
            let family = name.split(':').next().unwrap_or_default();
            let message = format!(
                "Job {job} holds {count} of gres/{name}, which is not billed. Say what share of a GPU one is, as in \
                 --gres {family}=1/8, and import it again."
            );
            caveats.push(self.caveat(CaveatKind::LeftOut, "shared_gres", message)?);
        }
        if node_count > 1 && resources.len() > 1 {
            let message = format!(
                "Job {job} holds several types of GPU on several nodes, and Slurm does not say which were where. \
                 Check that each is billed as its own model."
            );
            caveats.push(self.caveat(CaveatKind::Guessed, "job_types", message)?);
        }
        Ok(caveats)
    }

    fn caveat(&self, kind: CaveatKind, topic: &str, message: String) -> Result<Change, Invalid> {
        let bare = Caveat::new(kind, topic, "", self.span, message);
        let caveat = Caveat { id: self.id.parse()?, account: self.account.to_owned(), gpu_count: 0, ..bare };
        Ok(self.version(Fact::Caveat(caveat)))
    }

    /// A run that has ended gets a higher revision, so that an older export in which it still ran cannot
    /// reopen it.
    fn version(&self, fact: Fact) -> Change {
        Change {
            revision: if self.span.end.bounded().is_some() { ENDED_REVISION } else { 0 },
            reference: self.reference.clone(),
            ..fact.into()
        }
    }

    /// Spreads one of the run's resources evenly over its nodes. `type_index` is that resource's place among
    /// those that the run holds.
    pub(super) fn allocations(
        &self,
        type_index: usize,
        held: &Held,
        nodes: &[String],
    ) -> Result<Vec<Change>, Invalid> {
        let Some(each) = &held.each else { return Ok(Vec::new()) };
        let job = if nodes.len() > 1 { Some(self.id.parse()?) } else { None };
        let suffix = if type_index == 0 { String::new() } else { format!(".type{}", type_index + 1) };
        let node_count = nodes.len() as u32;
        let labels = Labels::from_iter([("user".to_owned(), self.user.to_owned())]);

        let mut rows = Vec::new();
        for (index, node) in (0..held.count).zip(nodes) {
            let target = Target::Node(node.parse().map_err(|invalid: Invalid| invalid.at("NodeList"))?);
            let row = Allocation {
                id: Some(format!("{}.{}{suffix}", self.id, id_part(node)).parse()?),
                share: each.share,
                workload: format!("job {}", self.job),
                gpu_count: Some(held.count / node_count + u32::from(index < held.count % node_count)),
                count_details: CountDetails { job: job.clone(), ..each.details.clone() }.boxed(),
                account: self.account.to_owned(),
                labels: labels.clone(),
                requested: self.requested,
                ..Allocation::new(unmapped(self.account)?, target, self.span)
            };
            let mut change = self.version(Fact::Allocation(row));
            if held.is_mapped && change.revision == ENDED_REVISION {
                change.revision = ENDED_WITH_GRES_REVISION;
            }
            rows.push(change);
        }
        Ok(rows)
    }
}

/// The record's Eligible time, which leaves out waiting for other jobs, or else its Submit time. It sets no
/// charge, so one that cannot be read refuses no row.
fn requested(record: &Record, start: Instant, options: &Options) -> Option<Instant> {
    let times = ["eligible", "submit"].into_iter().filter_map(|name| record.time(name, options).ok()?);
    times.map(|[earlier, _]| earlier).find(|requested| *requested <= start)
}

/// Reads seconds, or `[DAYS-]HH:MM:SS`.
fn parse_elapsed(text: &str) -> Option<Millis> {
    let numbers = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    numbers.map(|(digits, unit)| Some(i64::from(digits.parse::<u32>().ok()?) * unit * SECOND)).sum()
}

/// The span of a run that has an end, and any doubt about it. In an hour that the clocks repeat, the
/// elapsed time says which start and end are meant.
fn span_with_end(
    starts: [Instant; 2],
    ends: [Instant; 2],
    elapsed: Option<Millis>,
) -> (Span, Option<String>) {
    let candidates = starts.into_iter().flat_map(|start| ends.map(|end| Span::new(start, end)));
    let possible: Vec<Span> = candidates.filter(|span| span.start <= span.end).collect();
    let nearest = possible.iter().min_by_key(|span| elapsed.map(|elapsed| (span.length() - elapsed).abs()));
    let span = nearest.copied().unwrap_or(Span::new(starts[0], ends[0]));

    let is_ambiguous = elapsed.is_none() && possible.iter().any(|other| other.length() != span.length());
    let doubt = "began or ended in an hour that the clocks repeat, and the earlier is taken. Export it again with the column Elapsed";
    (span, is_ambiguous.then(|| doubt.to_owned()))
}

/// The span of a run that has no end, and any doubt about it.
fn span_without_end(
    start: Instant,
    state: &str,
    elapsed: Option<Millis>,
) -> Result<(Span, Option<String>), Invalid> {
    if !FINAL_STATES.contains(&state) {
        return Ok((Span::open_ended(start, None), None));
    }
    let Some(elapsed) = elapsed else {
        let problem = format!("the job is {state}, a final state, and has no end");
        let remedy = "mend it with sacctmgr show runawayjobs, or add the column Elapsed";
        return Err(Invalid::new(problem, remedy).at("End"));
    };
    let end = Instant::from_millis(start.millis() + elapsed)?;
    let doubt = format!(
        "is {state} with no End, and is billed for its Elapsed time. Check it with sacctmgr show runawayjobs"
    );
    Ok((Span::new(start, end), Some(doubt)))
}

/// The record's DBIndex or else its Submit time, after that title. Empty if it has neither.
fn reference(record: &Record) -> String {
    for (title, column) in [("DBIndex", "dbindex"), ("Submit", "submit")] {
        let value = record.cell(&[column]);
        if !value.is_empty() {
            return format!("{title} {value}");
        }
    }
    String::new()
}
