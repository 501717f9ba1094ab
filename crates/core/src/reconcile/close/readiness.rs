//! Whether a contract's period can be closed.

use super::account::Account;
use super::findings::{Finding, FindingKind, Findings};
use super::scope::Basis;
use super::statement::Statement;
use super::{Reconciler, Result};
use crate::facts::{AllocationKind, Contract};
use crate::{Closed, Period};

pub enum Readiness<'a> {
    AlreadyClosed(&'a Closed),
    /// The period is not billed, and there is nothing to correct. These are warnings.
    NoStatement(Vec<Finding>),
    /// No waiver lifts this.
    TooEarly(Vec<Finding>),
    /// Its own findings may still block it. The others are warnings.
    Ready(Box<Statement<'a>>, Vec<Finding>, Basis),
}

impl<'a> Reconciler<'a> {
    pub fn readiness(&self, contract: &'a Contract, period: Period) -> Result<Readiness<'a>> {
        if let Some(closed) = self.book.closed_period(&contract.id, period) {
            return Ok(Readiness::AlreadyClosed(closed));
        }
        let (mut blockers, account) = (Findings::default(), self.open_account(contract)?);
        if let Some(closed) = self.book.closed(&contract.id).find(|closed| !closed.rules.is_known()) {
            blockers.note(FindingKind::NewerRules, format!("statement {}", closed.number));
            return Ok(Readiness::TooEarly(blockers.into_list()));
        }
        let earlier = self.next_to_close(contract).filter(|next| *next < period);
        let draft = match earlier {
            Some(earlier) => {
                blockers.note(FindingKind::EarlierPeriodOpen, earlier);
                None
            }
            None => self.drafts(&account, period, period)?.pop(),
        };
        let end = contract.period_span(period).end;
        if self.now < end {
            blockers.note(FindingKind::PeriodRunning, format!("it ends at {end}"));
        }
        let late = draft
            .iter()
            .flat_map(|draft| &draft.findings)
            .filter(|it| it.kind == FindingKind::ClosedPeriodBlocker);
        let mut warnings: Vec<Finding> = late.cloned().collect();
        Ok(match draft.filter(|draft| self.has_something_to_state(draft)) {
            None if earlier.is_none() => Readiness::NoStatement(warnings),
            Some(draft) if self.now >= end => {
                warnings.extend(self.collectors_behind(&account, &draft)?);
                Readiness::Ready(Box::new(draft), warnings, self.basis_of(&account)?)
            }
            _ => Readiness::TooEarly(blockers.into_list()),
        })
    }

    /// A spool is sent in order, so a collector that has sent nothing as late as the end of a
    /// GPU's use may still hold samples of it.
    fn collectors_behind(&self, account: &Account, draft: &Statement<'a>) -> Result<Vec<Finding>> {
        let mut warnings = Findings::default();
        for (gpu, holdings) in &account.holdings {
            let Some(collected) = self
                .book
                .registrations(gpu)
                .filter(|it| it.live)
                .max_by_key(|it| it.start)
                .filter(|it| it.end.bounded().is_none())
            else {
                continue;
            };
            let used = holdings.iter().filter(|holding| holding.kind != AllocationKind::Spare);
            let Some(until) =
                used.filter_map(|holding| holding.span.overlap(draft.window)).map(|span| span.end).max()
            else {
                continue;
            };
            if self.telemetry.extent(gpu)?.map_or(collected.start, |sampled| sampled.end) < until {
                warnings.note(
                    FindingKind::CollectorBehind,
                    collected.node.as_ref().map_or(gpu.as_str(), |node| node.as_str()),
                );
            }
        }
        Ok(warnings.into_list())
    }
}
