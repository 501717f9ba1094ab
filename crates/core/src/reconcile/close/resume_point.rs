//! Where work on a contract's open periods can begin, so that its cost does not grow with the closed
//! ones. It changes no figure: where history might matter, there is no outset and all of it is read.

use super::impact::{counts_silence, impacts_within};
use super::scope::widest_scope;
use crate::facts::Contract;
use crate::figures::Closed;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holdings, ResumePoint, holdings_from, rounds};
use crate::values::{Instant, Span, SpanSet};

/// Right for the periods that are not closed, and for the others if they may need correcting.
pub(super) fn open_holdings<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<Holdings<'a>> {
    holdings_from(context, contract, find_resume_point(context, contract)?)
}

/// With fewer facts, as in a bundle, it is found whenever it was found with all, and is no earlier.
fn find_resume_point<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<Option<ResumePoint<'a>>> {
    let goes_on = |closed: &&Closed| contract.bills(closed.period) && contract.bills(closed.period.next());
    let Some(closed) = context.book.last_closed(&contract.id).filter(goes_on) else { return Ok(None) };
    // Sessions and silences can run back any distance.
    if (rounds(contract)
        && context.book.allocations_of(&contract.id, Instant::EPOCH).any(|(_, row)| row.session.is_some()))
        || counts_silence(contract)
    {
        return Ok(None);
    }
    let (scope, end) = (widest_scope(context, &contract.id)?, contract.period_span(closed.period).end);
    let impacts = impacts_within(context, (contract, &scope), |_| true, closed)?;
    if impacts.iter().any(|impact| impact.reach.overlaps(Span::new(Instant::EPOCH, end))) {
        return Ok(None);
    }
    // A GPU that is drained in an outage stays in use, and competes with others that were.
    let mut incident_spans = Vec::new();
    for gpu in scope.gpus().filter(|_| contract.slas().next().is_some()) {
        incident_spans.extend(context.inventory.incidents(gpu)?.iter().map(|it| it.span));
    }
    let running_on = SpanSet::from_iter(incident_spans).iter().find(|it| it.start < end && end <= it.end);
    Ok(Some(ResumePoint { closed, horizon: running_on.map_or(end, |it| it.start) }))
}
