//! Merges messages about use into the facts that they are about.

use gpuledger_core::facts::{Caveat, CaveatKind, Change, Fact, FactName, Kind, Outcome};
use gpuledger_core::reports::{Merged, Problem, ProblemKind, Report};
use gpuledger_core::{FactId, Instant, Span};

use super::{Plan, Write};
use crate::error::Result;

/// What became of a write's reports.
#[derive(Default)]
pub(crate) struct Reported {
    /// What was refused, and what is stored and not billed.
    pub(crate) problems: Vec<Problem>,
    pub(crate) held_back: Vec<Report>,
}

impl Plan<'_> {
    /// Records what the write's reports add.
    pub(crate) fn merge_reports(&mut self, write: &Write, now: Instant) -> Result<Reported> {
        let mut reported = Reported::default();
        let mut stored = Vec::new();
        for report in &write.reports {
            let merged = self.merged(report)?;
            let weight = |new: &Fact| self.book.weight_of(self.standing(report), Some(new), now);
            if write.holds_back_lowerings && merged.fact.as_ref().is_some_and(|new| weight(new).may_lower()) {
                reported.held_back.push(report.clone());
                continue;
            }
            let problems = self.store_merged(report, merged, now)?;
            if problems.iter().all(|problem| !problem.kind.is_refusal()) {
                stored.push(report);
            }
            reported.problems.extend(problems);
        }

        // Only now, since a stop's start may come later in the same batch.
        stored.sort_by_cached_key(|report| report.name());
        stored.dedup_by_key(|report| report.name());
        reported.problems.extend(
            stored.into_iter().filter_map(|report| report.unbilled(self.standing(report), &self.book)),
        );
        Ok(reported)
    }

    fn merged(&mut self, report: &Report) -> Result<Merged> {
        let pending =
            self.book.pending(report.id()).filter(|_| matches!(report, Report::Allocation(_))).cloned();
        Ok(report.merged(self.history(&report.name())?, pending.as_ref()))
    }

    /// The fact that a report is about, once that has been [merged](Self::merged). The book may not have it yet.
    fn standing(&self, report: &Report) -> Option<&Fact> {
        self.histories.get(&report.name())?.last()?.standing()
    }

    fn store_merged(&mut self, report: &Report, merged: Merged, now: Instant) -> Result<Vec<Problem>> {
        let id = report.id();
        let Merged { fact, reason, mut problems } = merged;
        if let Some(change) = fact.map(Change::from) {
            match change.check_new() {
                Ok(()) => {
                    let is_whole = change.name.is(Kind::Allocation);
                    self.make_stand(change, reason)?;
                    if is_whole && self.book.pending(id).is_some() {
                        self.drop_pending(id)?;
                    }
                }
                Err(invalid) => problems = vec![Problem::new(id, ProblemKind::Invalid, invalid.to_string())],
            }
        }
        for problem in &problems {
            self.keep_as_caveat(report, problem, now)?;
        }
        Ok(problems)
    }

    /// Records `change` even if it repeats a version that was replaced, which takes a higher revision.
    fn make_stand(&mut self, mut change: Change, reason: &str) -> Result<()> {
        change.reason = reason.to_owned();
        change.revision = self.revision_of(&change.name)?;
        if self.apply(&change)? == Outcome::Superseded {
            self.apply(&Change { revision: change.revision.saturating_add(1), ..change })?;
        }
        Ok(())
    }

    fn drop_pending(&mut self, id: &FactId) -> Result<()> {
        self.make_stand(Change::withdrawal(FactName::with_id(Kind::PartialAllocation, id)), "")
    }

    /// The sender may never read its answer, so a close is told too.
    fn keep_as_caveat(&mut self, report: &Report, problem: &Problem, now: Instant) -> Result<()> {
        let kind = if problem.kind.is_refusal() { CaveatKind::LeftOut } else { CaveatKind::Guessed };
        let stored_start = match self.standing(report) {
            Some(Fact::Allocation(row)) => Some(row.span.start),
            _ => None,
        };
        let own_start = Some(report.known_span()).filter(|span| *span != Span::ALWAYS).map(|span| span.start);
        let time = own_start.or(stored_start).unwrap_or(now);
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
            let report = Report::Allocation(pending);
            let merged = self.merged(&report)?;
            self.store_merged(&report, merged, now)?;
        }
        Ok(())
    }
}
