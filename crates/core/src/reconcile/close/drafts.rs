//! A contract's statements for the periods that are not closed, with the corrections that they carry.

use super::corrections::{corrections_amount, corrections_of};
use super::resume_point::open_holdings;
use crate::book::only;
use crate::facts::Contract;
use crate::figures::{Balance, BalanceKind, follow_on};
use crate::reconcile::bill::{Bill, bills_of, gross_bill};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::Findings;
use crate::reconcile::holdings::Holdings;
use crate::reconcile::statement::{Statement, statement_of};
use crate::values::{Amount, Period};

/// The drafts from `first` through `last`: one for each period after the last closed one that
/// the contract bills or, once there are no more of those, one with corrections alone.
pub(crate) fn open_statements<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    first: Period,
    last: Period,
) -> Result<Vec<Statement<'a>>> {
    if context.book.last_closed(&contract.id).is_some_and(|closed| last <= closed.period) {
        return Ok(Vec::new());
    }
    let mut drafts = drafts_of(context, &open_holdings(context, contract)?, first, last)?;
    drafts.retain(|draft| has_something_to_state(context, draft));
    Ok(drafts)
}

/// A refund moves no line, and still belongs on record.
pub(super) fn has_something_to_state(context: &Context, draft: &Statement) -> bool {
    let is_refunded = |balance: &Balance| {
        let mut prepayments = only!(Prepayment, context.book.grants(&draft.contract.id));
        balance.kind == BalanceKind::Prepayment
            && balance.corrected != Amount::ZERO
            && prepayments.any(|(_, it)| it.id == balance.id && !it.refunds.is_empty())
    };
    draft.contract.bills(draft.period)
        || !draft.corrections.is_empty()
        || draft.balances.iter().any(is_refunded)
}

/// With the one after the term even if it has nothing to state.
pub(super) fn drafts_of<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    first: Period,
    last: Period,
) -> Result<Vec<Statement<'a>>> {
    let (contract, closed) = (holdings.contract, context.book.last_closed(&holdings.contract.id));
    let carrier = carrying_period(context, contract, first);
    let mut drafts = Vec::new();
    for bill in open_bills(context, holdings, first, last)? {
        let mut draft = statement_of(context, holdings, bill)?;
        if let Some(closed) = closed.filter(|_| carrier == Some(draft.period)) {
            let mut findings = Findings::default();
            draft.corrections = corrections_of(context, holdings, closed, &mut findings)?;
            draft.findings.extend(findings.into_list());
            for correction in &draft.corrections {
                draft.total.money.corrections += correction.amount();
                draft.lines.push(correction.line(contract));
            }
            follow_on(&mut draft.balances, &closed.balances);
        }
        drafts.push(draft);
    }
    Ok(drafts)
}

/// The period whose statement carries the corrections: the next to close. After the term any
/// period can, so it is the first from `asked` on.
pub(crate) fn carrying_period(context: &Context, contract: &Contract, asked: Period) -> Option<Period> {
    let after = context.book.last_closed(&contract.id)?.period.next();
    Some(next_to_close(context, contract).unwrap_or(after.max(asked)))
}

/// Of the periods that the contract bills.
pub(crate) fn next_to_close(context: &Context, contract: &Contract) -> Option<Period> {
    let after = context.book.last_closed(&contract.id).map(|closed| closed.period.next());
    after.max(Some(contract.first_period())).filter(|period| contract.bills(*period))
}

/// The bills behind [`open_statements`], as yet without corrections.
pub(crate) fn open_bills<'b>(
    context: &Context,
    holdings: &'b Holdings<'b>,
    first: Period,
    last: Period,
) -> Result<Vec<Bill<'b>>> {
    let contract = holdings.contract;
    match (next_to_close(context, contract), carrying_period(context, contract, first)) {
        (Some(next), _) => bills_of(context, holdings, first.max(next), last),
        (None, Some(period)) if period <= last => {
            let end = contract.last_period().unwrap_or(period);
            let left = bills_of(context, holdings, end, end)?.into_iter().flat_map(|bill| bill.balances);
            let balances = left.map(|balance| balance.carried()).collect();
            Ok(vec![Bill { balances, ..gross_bill(context.book, holdings, period, Vec::new()) }])
        }
        (None, _) => Ok(Vec::new()),
    }
}

/// What each statement that is not closed would ask for, up to the present.
pub(crate) fn amounts_due<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
) -> Result<Vec<(Period, Amount)>> {
    let holdings = open_holdings(context, contract)?;
    let closed = context.book.last_closed(&contract.id);
    let first = closed.map_or(contract.first_period(), |closed| closed.period.next());
    let last = contract
        .period_at(context.now)
        .max(carrying_period(context, contract, first).unwrap_or(first.previous()));
    let mut dues: Vec<(Period, Amount)> = open_bills(context, &holdings, first, last)?
        .iter()
        .map(|bill| (bill.period, bill.money.due()))
        .collect();
    if let Some(((_, due), closed)) = dues.first_mut().zip(closed) {
        *due += corrections_amount(context, &holdings, closed)?;
    }
    Ok(dues)
}
