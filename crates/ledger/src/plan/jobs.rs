//! What follows from a write of Slurm's jobs: runs that clash are mended, and caveats that no longer
//! hold are withdrawn.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_core::facts::{Allocation, Caveat, CaveatKind, Change, Fact, FactName, Kind, Outcome, Target};
use gpuledger_core::jobs::{
    CHANGED_GRES, Clash, ENDED_REVISION, ENDED_WITH_GRES_REVISION, RESTARTED, Run, STILL_RUNNING, run_of,
};
use gpuledger_core::{HOUR, Instant, Millis, Model, Share, Span};

use super::Plan;
use crate::error::Result;

/// Slurm moves a job's start by the time that its node took to boot.
const BOOT_TIME_MAX: Millis = HOUR;

/// The most by which two time zones differ.
const ZONE_SHIFT_MAX: Millis = 26 * HOUR;
/// Time zones differ by multiples of this.
const ZONE_SHIFT_STEP: Millis = HOUR / 4;

/// What each of a row's GPUs is, which `--gres` can set.
fn each_gpu(row: &Allocation) -> (Share, Option<&Model>, Option<u32>) {
    let details = row.count_details.as_deref();
    (
        row.share,
        details.and_then(|details| details.gpu_type.as_ref()),
        details.and_then(|details| details.mig_slices),
    )
}

/// What one write says of one run.
#[derive(Default)]
struct Told<'w> {
    rows: Vec<&'w FactName>,
    caveats: Vec<&'w FactName>,
    /// Whether the write has a row of the run that the ledger's own does not supersede.
    is_current: bool,
    /// Whether the write has such a row for the run's end, read with `--gres`.
    has_gres: bool,
}

impl Plan<'_> {
    /// Mends the runs that clash with those in `changes`, and withdraws the caveats that no longer hold.
    pub(super) fn settle_runs(&mut self, changes: &[Change], outcomes: &[Outcome]) -> Result<()> {
        let mut runs: BTreeMap<&str, Told> = BTreeMap::new();
        // For each node, the earliest start among the rows that this write records.
        let mut nodes: BTreeMap<&Target, Instant> = BTreeMap::new();
        for (change, outcome) in changes.iter().zip(outcomes) {
            let Some(run) = run_of(&change.name) else { continue };
            let told = runs.entry(run).or_default();
            if change.name.is(Kind::Caveat) {
                told.caveats.push(&change.name);
            } else if change.name.is(Kind::Allocation) {
                told.rows.push(&change.name);
                told.is_current |= *outcome != Outcome::Superseded;
                told.has_gres |=
                    *outcome != Outcome::Superseded && change.revision >= ENDED_WITH_GRES_REVISION;
            }
            if let Some(Fact::Allocation(row)) = change.standing().filter(|_| outcome.is_recorded()) {
                let since = nodes.entry(&row.target).or_insert(row.span.start);
                *since = row.span.start.min(*since);
                if *outcome == Outcome::Amended && change.revision == ENDED_REVISION {
                    self.note_changed_gres(run, &change.name, row)?;
                }
            }
        }

        let unmended = self.book.clone();
        let mut mended = BTreeSet::new();
        for (node, since) in &nodes {
            let nearby = unmended.runs_on(node, *since + -ZONE_SHIFT_MAX);
            let (told, older): (Vec<Run>, Vec<Run>) =
                nearby.into_iter().partition(|run| runs.contains_key(run.id));
            for clash in self.renamed_runs(&told, older)? {
                self.mend(&clash)?;
                mended.insert(clash.wrong.id);
            }
        }

        let book = self.book.clone();
        for clash in nodes.into_iter().flat_map(|(node, since)| book.clashing_runs(node, since)) {
            self.mend(&clash)?;
            mended.insert(clash.wrong.id);
        }

        for run in mended {
            runs.entry(run).or_default();
        }
        for (run, told) in runs {
            self.withdraw_old_caveats(run, &told)?;
        }
        Ok(())
    }

    /// A revision cannot keep what `--gres` said of a run while it ran, since its end must replace that row.
    fn note_changed_gres(&mut self, run: &str, name: &FactName, ended: &Allocation) -> Result<()> {
        let ran_otherwise = |version: &Change| match version.standing() {
            Some(Fact::Allocation(row)) => row.span.end == Instant::NEVER && each_gpu(row) != each_gpu(ended),
            _ => false,
        };
        if !self.history(name)?.iter().any(ran_otherwise) {
            return Ok(());
        }
        let message = format!(
            "Slurm's {} is billed for another share or type of GPU than it had while it ran. If --gres was \
             forgotten, import it again with that flag.",
            ended.workload
        );
        self.add_run_caveat(
            run,
            ended,
            Caveat::new(CaveatKind::Guessed, CHANGED_GRES, "", ended.span, message),
        )
    }

    fn add_run_caveat(&mut self, run: &str, row: &Allocation, caveat: Caveat) -> Result<()> {
        let Ok(id) = run.parse() else { return Ok(()) };
        self.add_caveat(&Caveat { id, account: row.account.clone(), ..caveat })
    }

    /// Slurm's own name for the record, which a requeue changes and a boot does not. It may be empty.
    fn reference(&mut self, run: &Run) -> Result<String> {
        let Some((name, _)) = run.rows.first() else { return Ok(String::new()) };
        Ok(self.history(name)?.first().map(|first| first.reference.clone()).unwrap_or_default())
    }

    /// The `older` runs that are `told` again under another name: in another time zone, or by their raw id.
    fn renamed_runs<'b>(&mut self, told: &[Run<'b>], mut older: Vec<Run<'b>>) -> Result<Vec<Clash<'b>>> {
        // A run's account and length survive a renaming, so only runs that share them need to be looked up.
        let shape = |run: &Run<'b>| Some((run.account, run.span.end.bounded()? - run.span.start));
        let told_shapes: BTreeSet<_> = told.iter().filter_map(shape).collect();
        older.retain(|run| shape(run).is_some_and(|shape| told_shapes.contains(&shape)));
        let older_shapes: BTreeSet<_> = older.iter().filter_map(shape).collect();

        // A DBIndex is one record's alone, while the tasks of an array share their other references.
        let mut identity = |run: &Run<'b>| -> Result<_> {
            let reference = self.reference(run)?;
            let job = if reference.starts_with("DBIndex") { "" } else { run.job };
            Ok((shape(run), job, reference, run.span.start.millis() % ZONE_SHIFT_STEP))
        };
        let mut told_by_identity = BTreeMap::new();
        for run in told.iter().filter(|run| shape(run).is_some_and(|shape| older_shapes.contains(&shape))) {
            told_by_identity.insert(identity(run)?, run);
        }

        let mut clashes = Vec::new();
        for wrong in older {
            if let Some(right) = told_by_identity.get(&identity(&wrong)?)
                && (right.span.start - wrong.span.start).abs() <= ZONE_SHIFT_MAX
            {
                clashes.push(Clash { right: (*right).clone(), wrong, end: None });
            }
        }
        Ok(clashes)
    }

    /// Cuts short or withdraws the wrong run, and adds a caveat if that is a guess.
    fn mend(&mut self, clash: &Clash) -> Result<()> {
        let Clash { wrong, right, end } = clash;
        let reference = self.reference(wrong)?;
        let is_same_record = !reference.is_empty() && reference == self.reference(right)?;
        let reason = format!("Slurm has since given this job the run {}.", right.id);
        for (name, row) in &wrong.rows {
            let kept = end.and_then(|end| row.span.overlap(Span::new(Instant::EPOCH, end)));
            let change = match kept {
                Some(span) => Fact::Allocation(Allocation { span, ..(*row).clone() }).into(),
                None => Change::withdrawal((*name).clone()),
            };
            self.follow_with(change, &reason)?;
        }

        let moved = Span::new(wrong.span.start, right.span.start);
        let is_only_shifted =
            || wrong.span.end.bounded().is_some() && wrong.span.length() == right.span.length();
        let is_delayed_by_boot = || wrong.span.start < right.span.start && moved.length() <= BOOT_TIME_MAX;
        let is_certain = end.is_some() || (is_same_record && (is_only_shifted() || is_delayed_by_boot()));
        if is_certain {
            return Ok(());
        }

        let Some((_, row)) = wrong.rows.first() else { return Ok(()) };
        let message = format!(
            "Slurm's {} had a run from {} and now has one from {}, which is billed in its place. That is right if \
             its start moved, or its time zone was wrong. If it was requeued, export it again with --duplicates, and without --truncate.",
            row.workload, wrong.span.start, right.span.start
        );
        let span = if moved.is_empty() { Span::new(wrong.span.start, wrong.span.start + 1) } else { moved };
        self.add_run_caveat(wrong.id, row, Caveat::new(CaveatKind::Guessed, RESTARTED, "", span, message))
    }

    fn withdraw_old_caveats(&mut self, run: &str, told: &Told) -> Result<()> {
        let row = |name: &&FactName| match self.book.get(name) {
            Some(Fact::Allocation(row)) => Some(row),
            _ => None,
        };
        let is_over = |(name, caveat): &(&FactName, &Caveat)| match caveat.topic.as_str() {
            // A write of caveats alone says nothing of the rows.
            STILL_RUNNING if told.rows.is_empty() => told.caveats.is_empty(),
            STILL_RUNNING => told.rows.iter().filter_map(row).all(|row| row.span.end != Instant::NEVER),
            CHANGED_GRES => told.has_gres,
            RESTARTED => told.is_current && told.rows.iter().any(|name| row(name).is_some()),
            _ => told.is_current && !told.caveats.contains(name),
        };
        let over: Vec<FactName> =
            self.book.caveats_of(run).filter(is_over).map(|(name, _)| name.clone()).collect();
        for name in over {
            self.follow_with(Change::withdrawal(name), "A later export settles it.")?;
        }
        Ok(())
    }
}
