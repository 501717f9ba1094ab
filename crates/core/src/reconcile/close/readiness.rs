//! Whether a contract's period can be closed.

use super::drafts::{corrections_statement, drafts_of, has_something_to_state, next_to_close};
use super::resume_point::open_holdings;
use super::scope::{FactsUsed, facts_used_by};
use crate::facts::{AllocationKind, Contract, Kind};
use crate::figures::{Closed, Hours};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{Finding, FindingKind, Findings};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::statement::Statement;
use crate::values::Period;

/// Whether a contract's period can be closed, with what the close needs to know.
pub enum Readiness<'a> {
    AlreadyClosed(&'a Closed),
    /// The period is not billed, and there is nothing to correct. The findings are warnings.
    NoStatement(Vec<Finding>),
    /// The statement would say nothing, and the close leaves such statements out.
    Empty,
    /// The period cannot close yet. The findings are the blockers, which no waiver lifts.
    TooEarly(Vec<Finding>),
    /// The draft, the warnings, and the facts that the draft rests on. The draft's own findings may still
    /// block the close.
    Ready(Box<Statement<'a>>, Vec<Finding>, FactsUsed),
}

/// If the close `skips_empty` statements, earlier periods may be open as long as theirs are empty.
pub(crate) fn readiness_to_close<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
    skips_empty: bool,
) -> Result<Readiness<'a>> {
    if let Some(closed) = context.book.closed_period(&contract.id, period) {
        return Ok(Readiness::AlreadyClosed(closed));
    }

    let holdings = open_holdings(context, contract)?;
    if let Some(blockers) = newer_rules(context, contract) {
        return Ok(Readiness::TooEarly(blockers));
    }

    let mut blockers = Findings::default();
    let mut earlier = next_to_close(context, contract).filter(|next| *next < period);
    if let Some(first) = earlier.filter(|_| skips_empty) {
        let skipped = drafts_of(context, &holdings, first, period.previous())?;
        earlier = skipped.iter().find(|draft| !is_empty(draft)).map(|draft| draft.period);
    }
    let draft = match earlier {
        Some(earlier) => {
            blockers.note(FindingKind::EarlierPeriodOpen, earlier);
            None
        }
        None => drafts_of(context, &holdings, period, period)?.pop(),
    };
    let end = contract.period_span(period).end;
    if context.now < end {
        blockers.note(FindingKind::PeriodRunning, format!("it ends at {end}"));
    }

    let mut warnings = draft.as_ref().map(warnings_in).unwrap_or_default();
    match draft.filter(|draft| has_something_to_state(context, draft)) {
        None if earlier.is_none() => Ok(Readiness::NoStatement(warnings)),
        Some(draft) if context.now >= end && skips_empty && is_empty(&draft) => Ok(Readiness::Empty),
        Some(draft) if context.now >= end => {
            warnings.extend(collectors_behind(context, &holdings, &draft)?);
            let facts_used = facts_used_by(context, &holdings, period)?;
            Ok(Readiness::Ready(Box::new(draft), warnings, facts_used))
        }
        _ => Ok(Readiness::TooEarly(blockers.into_list())),
    }
}

/// Whether the draft has no hours, lines, corrections or findings, and no balance moves in it. The next statement
/// then follows on from the last one just as well.
fn is_empty(draft: &Statement) -> bool {
    draft.lines.is_empty()
        && draft.findings.is_empty()
        && draft.total.hours == Hours::default()
        && draft.balances.iter().all(|balance| *balance == balance.carried())
}

/// Whether the contract's waiting corrections can be issued by themselves.
pub(crate) fn readiness_to_correct<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
) -> Result<Readiness<'a>> {
    if let Some(blockers) = newer_rules(context, contract) {
        return Ok(Readiness::TooEarly(blockers));
    }
    let holdings = open_holdings(context, contract)?;
    let Some(draft) = corrections_statement(context, &holdings)? else {
        return Ok(Readiness::NoStatement(Vec::new()));
    };
    let warnings = warnings_in(&draft);
    if draft.corrections.is_empty() {
        return Ok(Readiness::NoStatement(warnings));
    }
    let facts_used = facts_used_by(context, &holdings, draft.period)?;
    Ok(Readiness::Ready(Box::new(draft), warnings, facts_used))
}

/// The blocker of a contract that has a statement which this release cannot work out again.
fn newer_rules(context: &Context, contract: &Contract) -> Option<Vec<Finding>> {
    let closed = context.book.closed_periods(&contract.id).iter().find(|closed| !closed.rules.is_known())?;
    let mut blockers = Findings::default();
    blockers.note(FindingKind::NewerRules, format!("statement {}", closed.number));
    Some(blockers.into_list())
}

/// The findings of `draft` that do not block its close, and may mean that its amount is wrong.
fn warnings_in(draft: &Statement) -> Vec<Finding> {
    let is_warning = |finding: &&Finding| match finding.kind {
        FindingKind::ClosedPeriodBlocker
        | FindingKind::LikelySwap
        | FindingKind::UnmatchedReplacement
        | FindingKind::CostlySwap
        | FindingKind::UnknownSite
        | FindingKind::UnknownItem => true,
        // Concessions and charges outside the term are loose ends.
        FindingKind::OutsideTerm => {
            finding.facts.iter().any(|name| name.is(Kind::ItemUse) || name.is(Kind::Prepayment))
        }
        _ => false,
    };
    draft.findings.iter().filter(is_warning).cloned().collect()
}

/// Warns of the collectors that may still hold samples of the draft's period. A spool is sent in order,
/// so these are the collectors that have sent nothing as late as the end of a GPU's use.
fn collectors_behind<'a>(
    context: &Context<'a>,
    holdings: &Holdings,
    draft: &Statement<'a>,
) -> Result<Vec<Finding>> {
    let mut warnings = Findings::default();
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let by_collectors = context.book.registrations(gpu).filter(|registration| registration.live);
        let Some(latest) = by_collectors.max_by_key(|registration| registration.start) else { continue };
        let has_ended = latest.end.bounded().is_some();
        if has_ended {
            continue;
        }

        let uses = gpu_holdings.iter().filter(|holding| holding.kind != AllocationKind::Spare);
        let in_period = uses.filter_map(|holding| holding.span.overlap(draft.window));
        let Some(used_until) = in_period.map(|span| span.end).max() else { continue };

        let sampled_until = context.telemetry.extent(gpu)?.map_or(latest.start, |sampled| sampled.end);
        if sampled_until < used_until {
            let place = latest.node.as_ref().map_or(gpu.as_str(), |node| node.as_str());
            warnings.note(FindingKind::CollectorBehind, place);
        }
    }
    Ok(warnings.into_list())
}
