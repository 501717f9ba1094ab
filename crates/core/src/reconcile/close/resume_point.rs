//! Finds where work on a contract's open periods can begin, so that its cost does not grow with the
//! closed ones. This changes no figure: where history might matter, there is no resume point and all of
//! it is read.

use super::impact::{counts_silence, has_sessions, impacts_within};
use super::scope::widest_scope;
use crate::facts::Contract;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holdings, ResumePoint, holdings_from, rounds};
use crate::values::{Instant, Span, SpanSet};

/// Holdings that are right for the open periods, and for the closed ones too if any may need correcting.
pub(super) fn open_holdings<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<Holdings<'a>> {
    holdings_from(context, contract, find_resume_point(context, contract)?)
}

/// The point from which the open periods can be worked out, or `None` if all history must be read.
///
/// With fewer facts, as in a bundle, a point is found whenever one was found with all, and is no earlier.
fn find_resume_point<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<Option<ResumePoint<'a>>> {
    let Some(closed) = context.book.last_closed(&contract.id) else { return Ok(None) };
    let billing_goes_on = contract.bills(closed.period) && contract.bills(closed.period.next());
    if !billing_goes_on {
        return Ok(None);
    }

    // Sessions and silences can run back any distance.
    if (rounds(contract) && has_sessions(context, contract)) || counts_silence(contract) {
        return Ok(None);
    }

    let scope = widest_scope(context, &contract.id)?;
    let end = contract.period_span(closed.period).end;
    let impacts = impacts_within(context, contract, &scope, |_| true, closed)?;
    if impacts.iter().any(|impact| impact.reach.overlaps(Span::new(Instant::EPOCH, end))) {
        return Ok(None);
    }

    // Under an SLA, a GPU that is drained in an outage stays in use, and competes with others that were.
    // So the horizon goes back to the start of any chain of incidents that runs to the period's end.
    let mut incident_spans = Vec::new();
    if contract.slas().next().is_some() {
        for gpu in scope.gpus() {
            incident_spans.extend(context.inventory.incidents(gpu)?.iter().map(|incident| incident.span));
        }
    }
    let running_on =
        SpanSet::from_iter(incident_spans).iter().find(|span| span.start < end && end <= span.end);
    let horizon = running_on.map_or(end, |span| span.start);
    Ok(Some(ResumePoint { closed, horizon }))
}
