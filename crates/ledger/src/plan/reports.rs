//! Merges messages about use into the facts that they are about.

use gpuledger_core::facts::{Caveat, CaveatKind, Change, Fact, FactName, Kind};
use gpuledger_core::reports::{Merged, Problem, ProblemKind, Report};
use gpuledger_core::{FactId, Instant, Span};

use super::Plan;
use crate::error::Result;

impl Plan<'_> {
    /// Records what `reports` add. Returns what was refused, and what is stored and not billed.
    pub(crate) fn merge_reports(&mut self, reports: &[Report], now: Instant) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        let mut stored = Vec::new();
        for report in reports {
            let problem = self.merge_report(report, now)?;
            if problem.as_ref().is_none_or(|problem| !problem.kind.is_refusal()) {
                stored.push(report);
            }
            problems.extend(problem);
        }

        // Only now, since a stop's start may come later in the same batch.
        stored.sort_by_cached_key(|report| report.name());
        stored.dedup_by_key(|report| report.name());
        problems.extend(stored.into_iter().filter_map(|report| report.unbilled(&self.book)));
        Ok(problems)
    }

    fn merge_report(&mut self, report: &Report, now: Instant) -> Result<Option<Problem>> {
        let id = report.id();
        let pending = self.book.pending(id).filter(|_| matches!(report, Report::Allocation(_))).cloned();
        let Merged { fact, mut problem } = report.merged(self.history(&report.name())?, pending.as_ref());

        if let Some(change) = fact.map(Change::from) {
            match change.check_new() {
                Ok(()) => {
                    self.follow_with(change.clone(), "")?;
                    if pending.is_some() && change.name.is(Kind::Allocation) {
                        self.drop_pending(id)?;
                    }
                }
                Err(invalid) => problem = Some(Problem::new(id, ProblemKind::Invalid, invalid.to_string())),
            }
        }
        if let Some(problem) = &problem {
            self.keep_as_caveat(report, problem, now)?;
        }
        Ok(problem)
    }

    fn drop_pending(&mut self, id: &FactId) -> Result<()> {
        self.follow_with(Change::withdrawal(FactName::with_id(Kind::PartialAllocation, id)), "").map(drop)
    }

    /// The sender may never read its answer, so a close is told too.
    fn keep_as_caveat(&mut self, report: &Report, problem: &Problem, now: Instant) -> Result<()> {
        let kind = if problem.kind.is_refusal() { CaveatKind::LeftOut } else { CaveatKind::Guessed };
        let time =
            Some(report.known_span()).filter(|span| *span != Span::ALWAYS).map_or(now, |span| span.start);
        let message = format!("A report of {}: {}", report.name(), problem.message);
        let topic = format!("{}_report", problem.kind);
        self.add_caveat(&Caveat::new(
            kind,
            &topic,
            report.name().as_str(),
            Span::new(time, time + 1),
            message,
        ))
    }

    /// Adds what was reported before to the allocations that `changes` have written whole. Otherwise a stop that
    /// came first would be lost to a start that came by another way.
    pub(crate) fn settle_pending(&mut self, changes: &[Change], now: Instant) -> Result<()> {
        if self.book.of_kind(Kind::PartialAllocation).next().is_none() {
            return Ok(());
        }
        for change in changes {
            let Some(Fact::Allocation(row)) = change.standing() else { continue };
            let Some(pending) = row.id.as_ref().and_then(|id| self.book.pending(id)).cloned() else {
                continue;
            };
            self.drop_pending(&pending.id)?;
            self.merge_report(&Report::Allocation(pending), now)?;
        }
        Ok(())
    }
}
