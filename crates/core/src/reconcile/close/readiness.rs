//! Whether a contract's period can be closed.

use super::drafts::{drafts_of, has_something_to_state, next_to_close};
use super::resume_point::open_holdings;
use super::scope::{FactsUsed, facts_used_by};
use crate::facts::{AllocationKind, Contract};
use crate::figures::Closed;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{Finding, FindingKind, Findings};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::statement::Statement;
use crate::values::Period;

pub enum Readiness<'a> {
    AlreadyClosed(&'a Closed),
    /// The period is not billed, and there is nothing to correct. These are warnings.
    NoStatement(Vec<Finding>),
    /// No waiver lifts this.
    TooEarly(Vec<Finding>),
    /// Its own findings may still block it. The others are warnings.
    Ready(Box<Statement<'a>>, Vec<Finding>, FactsUsed),
}

pub(crate) fn readiness_to_close<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
) -> Result<Readiness<'a>> {
    if let Some(closed) = context.book.closed_period(&contract.id, period) {
        return Ok(Readiness::AlreadyClosed(closed));
    }
    let (mut blockers, holdings) = (Findings::default(), open_holdings(context, contract)?);
    if let Some(closed) = context.book.closed(&contract.id).find(|closed| !closed.rules.is_known()) {
        blockers.note(FindingKind::NewerRules, format!("statement {}", closed.number));
        return Ok(Readiness::TooEarly(blockers.into_list()));
    }
    let earlier = next_to_close(context, contract).filter(|next| *next < period);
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
    let late = draft
        .iter()
        .flat_map(|draft| &draft.findings)
        .filter(|it| it.kind == FindingKind::ClosedPeriodBlocker);
    let mut warnings: Vec<Finding> = late.cloned().collect();
    Ok(match draft.filter(|draft| has_something_to_state(context, draft)) {
        None if earlier.is_none() => Readiness::NoStatement(warnings),
        Some(draft) if context.now >= end => {
            warnings.extend(collectors_behind(context, &holdings, &draft)?);
            Readiness::Ready(Box::new(draft), warnings, facts_used_by(context, &holdings)?)
        }
        _ => Readiness::TooEarly(blockers.into_list()),
    })
}

/// A spool is sent in order, so a collector that has sent nothing as late as the end of a
/// GPU's use may still hold samples of it.
fn collectors_behind<'a>(
    context: &Context<'a>,
    holdings: &Holdings,
    draft: &Statement<'a>,
) -> Result<Vec<Finding>> {
    let mut warnings = Findings::default();
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let Some(collected) = context
            .book
            .registrations(gpu)
            .filter(|it| it.live)
            .max_by_key(|it| it.start)
            .filter(|it| it.end.bounded().is_none())
        else {
            continue;
        };
        let used = gpu_holdings.iter().filter(|holding| holding.kind != AllocationKind::Spare);
        let Some(until) =
            used.filter_map(|holding| holding.span.overlap(draft.window)).map(|span| span.end).max()
        else {
            continue;
        };
        if context.telemetry.extent(gpu)?.map_or(collected.start, |sampled| sampled.end) < until {
            warnings.note(
                FindingKind::CollectorBehind,
                collected.node.as_ref().map_or(gpu.as_str(), |node| node.as_str()),
            );
        }
    }
    Ok(warnings.into_list())
}
