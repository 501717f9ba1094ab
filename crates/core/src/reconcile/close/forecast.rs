//! Statements of periods that are still to come, from what is already promised.

use super::drafts::open_bills;
use super::resume_point::open_holdings;
use crate::facts::Contract;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::statement::{Statement, statement_of};
use crate::values::Period;

/// The statements from `first` through `last` as they would be if no more GPUs were used. Closed periods have
/// none, and none carries corrections.
pub(crate) fn forecast<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    first: Period,
    last: Period,
) -> Result<Vec<Statement<'a>>> {
    let ahead = context.billing_until(contract.period_span(last).end);
    let holdings = open_holdings(&ahead, contract)?;
    let bills =
        open_bills(&ahead, &holdings, first, last)?.into_iter().filter(|bill| contract.bills(bill.period));
    bills.map(|bill| statement_of(&ahead, &holdings, bill)).collect()
}
