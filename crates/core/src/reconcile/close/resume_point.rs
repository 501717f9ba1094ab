//! Finds where work on a contract can begin, so that its cost does not grow with its closed periods. This
//! changes no figure: where history might matter, there is no resume point and all of it is read.

use super::drafts::next_to_close;
use super::impact::{counts_silence, impacts_within};
use super::scope::{FactScope, own_scope, widest_scope};
use crate::facts::Contract;
use crate::figures::{Balance, Closed};
use crate::reconcile::balances::Purses;
use crate::reconcile::context::{Context, Result, Resuming, Resumption};
use crate::reconcile::holdings::{Holdings, ResumePoint, holdings_from, rounds_sessions};
use crate::values::{Instant, Period, Rules, SpanSet};

/// Holdings that are right for the open periods, and for the closed ones that may need correcting.
pub(crate) fn open_holdings<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<Holdings<'a>> {
    let Some(last) = context.book.last_closed_period(&contract.id) else {
        return holdings_from(context, contract, None);
    };
    holdings_to_bill(context, contract, last.next())
}

/// Like [`open_holdings`], and right for the bills of `first` and of all later periods too.
pub(crate) fn holdings_to_bill<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    first: Period,
) -> Result<Holdings<'a>> {
    let resumption = match (context.book.last_closed(&contract.id), context.resuming) {
        (None, _) | (_, Resuming::Given(None)) => None,
        (Some(last), Resuming::Search) => search(context, contract, last, first)?,
        // A list of inputs cannot excuse a statement from correcting what the contract's own late facts reach.
        (Some(last), Resuming::Given(Some(given))) => {
            let reached = first_reached(context, contract, &own_scope(&contract.id), last)?;
            (given.period <= reached.min(last.period.next())).then_some(given)
        }
    };
    let resume_point = resumption.map(|resumption| ResumePoint {
        resumption,
        openings: openings_of(context, contract, resumption.period),
    });
    holdings_from(context, contract, resume_point)
}

/// The latest period, up to `latest`, from which the contract can be worked out. `last` is its last statement.
fn search(
    context: &Context,
    contract: &Contract,
    last: &Closed,
    latest: Period,
) -> Result<Option<Resumption>> {
    // Sessions and silences can run back any distance.
    if rounds_sessions(context.book, contract) || counts_silence(contract) {
        return Ok(None);
    }
    // Before version 3 of the rules, the work began just after the last close or not at all.
    let next = last.period.next();
    let may_go_back = context.book.rules() >= Rules::V3;
    if !may_go_back && (latest < next || !is_mid_term(contract, next)) {
        return Ok(None);
    }

    let scope = widest_scope(context, &contract.id)?;
    let mut period = first_reached(context, contract, &scope, last)?.min(latest).min(next);
    let is_term_closed = next_to_close(context, contract).is_none() && contract.last_period() < Some(next);
    if period < next || !(is_mid_term(contract, next) || is_term_closed) {
        let earlier = if may_go_back {
            sound_period(context, contract, &scope, period.min(last.period))?
        } else {
            None
        };
        let Some(earlier) = earlier else { return Ok(None) };
        period = earlier;
    }
    Ok(Some(Resumption { period, horizon: horizon_of(context, contract, &scope, period)? }))
}

/// Whether the contract bills both `period` and the one before it.
fn is_mid_term(contract: &Contract, period: Period) -> bool {
    contract.bills(period) && contract.bills(period.previous())
}

/// The latest closed period, up to `latest`, whose opening balances are known as the facts now stand.
fn sound_period(
    context: &Context,
    contract: &Contract,
    scope: &FactScope,
    latest: Period,
) -> Result<Option<Period>> {
    let has_balances = !Purses::new(context.book, contract).is_empty();
    let mut period = latest.min(contract.last_period().unwrap_or(latest));
    while is_mid_term(contract, period) {
        if !has_balances {
            return Ok(Some(period));
        }
        // A statement's openings hold for as long as nothing that came after it reaches an earlier period.
        let Some(closed) = context.book.closed_period(&contract.id, period) else { break };
        match first_reached(context, contract, scope, closed)? {
            reached if reached >= period => return Ok(Some(period)),
            reached => period = reached,
        }
    }
    Ok(None)
}

/// The first period that anything in `scope` can have changed after the close `since`. If that is no closed
/// period, the answer may be any that is open.
fn first_reached(
    context: &Context,
    contract: &Contract,
    scope: &FactScope,
    since: &Closed,
) -> Result<Period> {
    // From version 3 of the rules, the evidence leaves out what only this search has read.
    let samples = if context.book.rules() >= Rules::V3 { context.telemetry.unrecorded() } else { None };
    let impacts =
        impacts_within(context, samples.unwrap_or(context.telemetry), contract, scope, |_| true, since)?;
    let reaches = impacts.iter().map(|impact| impact.reach).filter(|reach| !reach.is_empty());
    let earliest = reaches.map(|reach| reach.start.max(Instant::EPOCH)).min();
    Ok(earliest.map_or(since.period.next(), |start| contract.period_at(start)))
}

/// The balances that `period` opens with: as its own statement had them or, if it is open, as the last left them.
fn openings_of(context: &Context, contract: &Contract, period: Period) -> Vec<Balance> {
    let book = context.book;
    match book.closed_period(&contract.id, period) {
        Some(own) => own.balances.iter().map(Balance::as_opened).collect(),
        None => book
            .last_closed(&contract.id)
            .into_iter()
            .flat_map(|last| &last.balances)
            .map(Balance::carried)
            .collect(),
    }
}

/// Under an SLA, a GPU that is drained in an outage stays in use, and competes with others that were. So the
/// horizon goes back to the start of any chain of incidents that runs to the start of `period`.
fn horizon_of(context: &Context, contract: &Contract, scope: &FactScope, period: Period) -> Result<Instant> {
    let start = contract.period_span(period).start;
    let mut incident_spans = Vec::new();
    if contract.slas().next().is_some() {
        for gpu in scope.gpus() {
            incident_spans.extend(context.inventory.incidents(gpu)?.iter().map(|incident| incident.span));
        }
    }
    let running_on =
        SpanSet::from_iter(incident_spans).iter().find(|span| span.start < start && start <= span.end);
    Ok(running_on.map_or(start, |span| span.start))
}
