//! A contract's statements for the periods that are not closed, with the corrections that they carry.

use super::corrections::{corrections_amount, corrections_of};
use super::resume_point::open_holdings;
use crate::book::only;
use crate::facts::{Contract, Prepayment};
use crate::figures::{Balance, BalanceKind, Closed, follow_on};
use crate::reconcile::bill::{Bill, bills_of, empty_bill};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::Findings;
use crate::reconcile::holdings::Holdings;
use crate::reconcile::statement::{Statement, statement_of};
use crate::values::{Amount, Period, Span};

/// The contract's drafts from `first` through `last`. There is one for each period that the contract
/// bills after its last closed one. Once all of those are closed, there is at most one, which carries
/// only corrections or a refund.
pub(crate) fn open_statements<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    first: Period,
    last: Period,
) -> Result<Vec<Statement<'a>>> {
    if context.book.last_closed_period(&contract.id).is_some_and(|closed| last <= closed) {
        return Ok(Vec::new());
    }
    let holdings = open_holdings(context, contract)?;
    let mut drafts = drafts_of(context, &holdings, first, last)?;
    drafts.retain(|draft| has_something_to_state(context, draft));
    Ok(drafts)
}

/// Whether `draft` is worth issuing: its period is billed, it has corrections, or it shows a late refund.
/// A refund changes no line, but still belongs on record.
pub(super) fn has_something_to_state(context: &Context, draft: &Statement) -> bool {
    let is_refunded = |balance: &Balance| {
        let is_in_balance = |prepayment: &Prepayment| match balance.kind {
            BalanceKind::Prepayment => prepayment.id == balance.id,
            kind => kind == BalanceKind::Wallet,
        };
        let mut prepayments = only!(Prepayment, context.book.grants(&draft.contract.id));
        balance.corrected != Amount::ZERO
            && prepayments.any(|(_, prepayment)| is_in_balance(prepayment) && !prepayment.refunds.is_empty())
    };
    draft.contract.bills(draft.period)
        || !draft.corrections.is_empty()
        || draft.balances.iter().any(is_refunded)
}

/// Like [`open_statements`], but it keeps the draft after the term even if that has nothing to state.
pub(super) fn drafts_of<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    first: Period,
    last: Period,
) -> Result<Vec<Statement<'a>>> {
    let contract = holdings.contract;
    let last_closed = context.book.last_closed(&contract.id);
    let carrier = carrying_period(context, contract, first);

    let mut drafts = Vec::new();
    for bill in open_bills(context, holdings, first, last)? {
        let mut draft = statement_of(context, holdings, bill)?;
        if let Some(closed) = last_closed
            && carrier == Some(draft.period)
        {
            carry_corrections(context, holdings, closed, &mut draft)?;
        }
        drafts.push(draft);
    }
    Ok(drafts)
}

/// Adds to `draft` what has changed since `last`, the contract's last statement.
fn carry_corrections<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    last: &Closed,
    draft: &mut Statement<'a>,
) -> Result<()> {
    let mut findings = Findings::default();
    draft.corrections = corrections_of(context, holdings, last, &mut findings)?;
    draft.findings.extend(findings.into_list());
    for correction in &draft.corrections {
        draft.total.money.corrections += correction.amount();
        draft.lines.push(correction.line(holdings.contract, context.book.rules()));
    }
    follow_on(&mut draft.balances, &last.balances);
    Ok(())
}

/// A statement of the waiting corrections alone, which may be none. It is filed under the last closed period.
/// `None` if nothing is closed.
pub(crate) fn corrections_statement<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
) -> Result<Option<Statement<'a>>> {
    let contract = holdings.contract;
    let Some(last) = context.book.last_closed(&contract.id) else { return Ok(None) };
    let end = contract.period_span(last.period).end;
    let mut draft = Statement {
        is_corrections_only: true,
        balances: balances_after(context, holdings, last.period)?,
        ..Statement::blank(context, contract, last.period, Span::new(end, end))
    };
    carry_corrections(context, holdings, last, &mut draft)?;
    Ok(Some(draft))
}

/// The balances that are carried out of `period` or, if the term ends before that, out of the term.
fn balances_after(context: &Context, holdings: &Holdings, period: Period) -> Result<Vec<Balance>> {
    let end = holdings.contract.last_period().map_or(period, |last| last.min(period));
    if let Some(point) = holdings.resume_point.as_ref().filter(|point| point.resumption.period > end) {
        return Ok(point.openings.clone());
    }
    let balances = bills_of(context, holdings, end, end)?.into_iter().flat_map(|bill| bill.balances);
    Ok(balances.map(|balance| balance.carried()).collect())
}

/// The period whose statement carries the corrections, or `None` if the contract has no closed period.
///
/// This is the next period to close. Once the whole term is closed, any later period can carry them, so
/// it is the first such period from `asked` on.
pub(crate) fn carrying_period(context: &Context, contract: &Contract, asked: Period) -> Option<Period> {
    let after = context.book.last_closed_period(&contract.id)?.next();
    Some(next_to_close(context, contract).unwrap_or(after.max(asked)))
}

/// The period after the contract's last closed one, whether or not it is billed, or else the contract's first.
pub(crate) fn first_open_period(context: &Context, contract: &Contract) -> Period {
    context.book.last_closed_period(&contract.id).map_or(contract.first_period(), Period::next)
}

/// The contract's next period to close, or `None` if it bills no more periods.
pub(crate) fn next_to_close(context: &Context, contract: &Contract) -> Option<Period> {
    let after = context.book.last_closed_period(&contract.id).map(Period::next);
    let first = contract.first_period();
    let next = after.map_or(first, |after| after.max(first));
    contract.bills(next).then_some(next)
}

/// The bills behind [`open_statements`], as yet without corrections.
pub(crate) fn open_bills<'b>(
    context: &Context,
    holdings: &'b Holdings<'b>,
    first: Period,
    last: Period,
) -> Result<Vec<Bill<'b>>> {
    let contract = holdings.contract;
    if let Some(next) = next_to_close(context, contract) {
        return bills_of(context, holdings, first.max(next), last);
    }

    // The whole term is closed. What is left is an empty bill, to carry corrections and the final balances.
    let Some(carrier) = carrying_period(context, contract, first).filter(|carrier| *carrier <= last) else {
        return Ok(Vec::new());
    };
    let balances = balances_after(context, holdings, contract.last_period().unwrap_or(carrier))?;
    Ok(vec![Bill { balances, ..empty_bill(holdings, carrier) }])
}

/// The amount due on each of the contract's drafts, up to the present. The first includes the
/// corrections.
pub(crate) fn amounts_due<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
) -> Result<Vec<(Period, Amount)>> {
    let holdings = open_holdings(context, contract)?;
    let closed = context.book.last_closed(&contract.id);
    let first = first_open_period(context, contract);
    let carrier = carrying_period(context, contract, first);
    let last = contract.period_at(context.now).max(carrier.unwrap_or(first.previous()));

    let mut dues: Vec<(Period, Amount)> = open_bills(context, &holdings, first, last)?
        .iter()
        .map(|bill| (bill.period, bill.money.due()))
        .collect();
    if let Some(closed) = closed
        && let Some((_, due)) = dues.first_mut()
    {
        *due += corrections_amount(context, &holdings, closed)?;
    }
    Ok(dues)
}
