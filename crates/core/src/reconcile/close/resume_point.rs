//! Where work on a contract's open periods can begin, so that its cost does not grow with the closed
//! ones. It changes no figure: where history might matter, there is no outset and all of it is read.

use super::account::Account;
use super::rounding::rounds;
use super::touches::counts_silence;
use super::{Reconciler, Result};
use crate::facts::Contract;
use crate::{Closed, Instant, Span, SpanSet};

#[derive(Debug, Clone, Copy)]
pub(super) struct Outset<'a> {
    /// Nothing since has changed it or an earlier one, so its balances stand and nothing needs correcting.
    pub(super) closed: &'a Closed,
    /// Allocations that ended before this have no bearing on what is open.
    pub(super) horizon: Instant,
}

impl<'a> Reconciler<'a> {
    /// Right for the periods that are not closed, and for the others if they may need correcting.
    pub(super) fn open_account(&self, contract: &'a Contract) -> Result<Account<'a>> {
        self.account_from(contract, self.outset(contract)?)
    }

    /// With fewer facts, as in a bundle, it is found whenever it was found with all, and is no earlier.
    fn outset(&self, contract: &'a Contract) -> Result<Option<Outset<'a>>> {
        let goes_on =
            |closed: &&Closed| contract.bills(closed.period) && contract.bills(closed.period.next());
        let Some(closed) = self.book.last_closed(&contract.id).filter(goes_on) else { return Ok(None) };
        // Sessions and silences can run back any distance.
        if (rounds(contract)
            && self.book.allocations_of(&contract.id, Instant::EPOCH).any(|(_, row)| row.session.is_some()))
            || counts_silence(contract)
        {
            return Ok(None);
        }
        let (scope, end) = (self.widest_scope(&contract.id)?, contract.period_span(closed.period).end);
        let touches = self.touches_within((contract, &scope), |_| true, closed)?;
        if touches.iter().any(|touch| touch.reach.overlaps(Span::new(Instant::EPOCH, end))) {
            return Ok(None);
        }
        // A GPU that is drained in an outage stays in use, and competes with others that were.
        let mut troubled = Vec::new();
        for gpu in scope.gpus().filter(|_| contract.slas().next().is_some()) {
            troubled.extend(self.inventory.troubles(gpu)?.iter().map(|it| it.span));
        }
        let running_on = SpanSet::from_iter(troubled).iter().find(|it| it.start < end && end <= it.end);
        Ok(Some(Outset { closed, horizon: running_on.map_or(end, |it| it.start) }))
    }
}
