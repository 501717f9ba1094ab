//! Works out corrections: how each closed period differs from what has been issued for it.

use std::collections::BTreeSet;

use super::impact::{Impact, LateInput, impacts_since};
use super::resume_point::open_holdings;
use crate::facts::{Contract, FactName};
use crate::figures::{Closed, Issued, Money, PrintedHours};
use crate::reconcile::bill::{Bill, bills_of, empty_bill};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{FindingKind, Findings};
use crate::reconcile::holdings::{Holdings, holdings_of};
use crate::reconcile::statement::{Correction, Statement, statement_of};
use crate::values::{Amount, Period};

/// A correction lists this many facts at most.
const FACTS_NAMED_MAX: usize = 100;

/// All that has been issued for `period`: its own statement, and then each correction of it.
fn issued_for<'a>(
    context: &Context<'a>,
    contract: &Contract,
    period: Period,
) -> impl Iterator<Item = &'a Issued> {
    let own = context.book.closed_period(&contract.id, period).map(|closed| &closed.issued);
    let later = context.book.figures_of(&contract.id, context.book.closed_from(&contract.id, period)).rev();
    let corrections =
        later.flat_map(|closed| &closed.corrections).filter(move |(corrected, _)| *corrected == period);
    own.into_iter().chain(corrections.map(|(_, change)| change))
}

/// A period that was stated may since have left the term, so it can lie before the contract's first.
fn first_stated(context: &Context, contract: &Contract) -> Period {
    let stated = context.book.closed(&contract.id).flat_map(|closed| {
        let corrected = closed.corrections.iter().map(|(period, _)| *period);
        corrected.chain([closed.period])
    });
    stated.fold(contract.first_period(), Period::min)
}

/// The periods up to `last` that `impacts` reach.
fn affected_periods(
    context: &Context,
    holdings: &Holdings,
    last: &Closed,
    impacts: &[Impact],
) -> Vec<Period> {
    let contract = holdings.contract;
    let earliest = holdings.resumed_period().unwrap_or_else(|| first_stated(context, contract));
    let is_reached = |period: &Period| {
        let month = contract.period_span(*period);
        impacts.iter().any(|impact| impact.reach.overlaps(month))
    };
    earliest.through(last.period).filter(is_reached).collect()
}

/// The closed periods that anything since the contract's last statement can have changed, if only in its labels.
pub(crate) fn reached_periods<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<Vec<Period>> {
    let Some(last) = context.book.last_closed(&contract.id) else { return Ok(Vec::new()) };
    let holdings = open_holdings(context, contract)?;
    Ok(affected_periods(context, &holdings, last, &impacts_since(context, &holdings, last)?))
}

/// Fresh bills for the periods up to `last` that `impacts` reach, and for no others.
fn affected_bills<'b>(
    context: &Context,
    holdings: &'b Holdings<'b>,
    last: &Closed,
    impacts: &[Impact],
) -> Result<Vec<Bill<'b>>> {
    let periods = affected_periods(context, holdings, last, impacts);
    let (Some(&first_reached), Some(&last_reached)) = (periods.first(), periods.last()) else {
        return Ok(Vec::new());
    };

    let mut billed = bills_of(context, holdings, first_reached, last_reached)?;
    let mut affected = Vec::new();
    for period in periods {
        let bill = match billed.iter().position(|bill| bill.period == period) {
            Some(index) => billed.swap_remove(index),
            // The contract does not bill this period, so its fresh figures are all 0.
            None => empty_bill(holdings, period),
        };
        affected.push(bill);
    }
    Ok(affected)
}

/// The sum of the amounts of [`corrections_of`]. It is quicker to work out, because it needs no activity.
pub(crate) fn corrections_amount(context: &Context, holdings: &Holdings, last: &Closed) -> Result<Amount> {
    let impacts = impacts_since(context, holdings, last)?;
    let bills = affected_bills(context, holdings, last, &impacts)?;
    let change = |bill: &Bill| {
        let issued = issued_for(context, holdings.contract, bill.period);
        let issued_due: Amount = issued.map(|issued| issued.money.printed().due()).sum();
        bill.money.due() - issued_due
    };
    Ok(bills.iter().map(change).sum())
}

/// The corrections of the periods up to `last`, which is the contract's last closed statement.
///
/// Notes in `findings` where late facts give a closed period a finding that would have blocked its close.
pub(crate) fn corrections_of<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    last: &Closed,
    findings: &mut Findings,
) -> Result<Vec<Correction>> {
    let contract = holdings.contract;
    let impacts = impacts_since(context, holdings, last)?;

    let mut corrections = Vec::new();
    for bill in affected_bills(context, holdings, last, &impacts)? {
        let fresh = statement_of(context, holdings, bill)?;
        let change = change_since_issued(context, &fresh);
        // A change in how the same totals divide among lines makes no correction.
        let is_changed = change.hours != PrintedHours::default() || change.money != Money::default();
        note_late_blockers(&fresh, is_changed, &impacts, findings);
        if !is_changed {
            continue;
        }

        let sources = likely_sources(&impacts, contract, fresh.period, &change);
        let facts: BTreeSet<&FactName> = sources.iter().filter_map(|source| source.fact()).collect();
        corrections.push(Correction {
            period: fresh.period,
            number: context.book.closed_number(&contract.id, fresh.period),
            change,
            ratios: fresh.total.ratios(contract.currency),
            facts: facts.into_iter().take(FACTS_NAMED_MAX).cloned().collect(),
            since_position: last.position,
            has_late_samples: sources.contains(&&LateInput::StreamedSamples),
            findings: fresh.findings.into_iter().filter(|finding| finding.kind.blocks_close()).collect(),
        });
    }
    Ok(corrections)
}

/// The printed figures of `fresh`, less all that was issued for its period. Unchanged lines are left out.
fn change_since_issued(context: &Context, fresh: &Statement) -> Issued {
    let mut change = fresh.printed();
    for issued in issued_for(context, fresh.contract, fresh.period) {
        change.subtract(issued);
    }
    change.money = change.money.printed();
    change.lines.retain(|_, line| line.hours != Amount::ZERO || line.amount != Amount::ZERO);
    change
}

/// Notes each finding of `fresh` that would block a close, if the period's figures have changed or the
/// finding names a late fact.
fn note_late_blockers(fresh: &Statement, is_changed: bool, impacts: &[Impact], findings: &mut Findings) {
    let is_late = |name: &FactName| impacts.iter().any(|impact| impact.source.fact() == Some(name));
    for blocker in fresh.findings.iter().filter(|finding| finding.kind.blocks_close()) {
        if is_changed || blocker.facts.iter().any(is_late) {
            let subject = format!("{} in {}", blocker.kind, fresh.period);
            let evidence = findings.note(FindingKind::ClosedPeriodBlocker, subject);
            for name in blocker.facts.iter().filter(|name| is_late(name)) {
                evidence.fact(name);
            }
        }
    }
}

/// The money of each billed period up to the present as the facts stand, whether or not it is closed.
pub(crate) fn restated_money<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
) -> Result<Vec<(Period, Money)>> {
    let holdings = holdings_of(context, contract)?;
    let bills = bills_of(context, &holdings, contract.first_period(), contract.period_at(context.now))?;
    Ok(bills.iter().map(|bill| (bill.period, bill.money)).collect())
}

/// The late inputs that may have caused `change` in `period`.
///
/// These are the inputs about the period itself. Those that only carry into it are included too if a
/// figure that depends on a balance has changed, or if no input is about the period itself.
fn likely_sources<'t>(
    impacts: &'t [Impact],
    contract: &Contract,
    period: Period,
    change: &Issued,
) -> Vec<&'t LateInput> {
    let month = contract.period_span(period);
    let money = change.money;
    let has_balance_changed = money.free_credits != Amount::ZERO
        || money.prepaid != Amount::ZERO
        || money.shortfall != Amount::ZERO;
    let may_have_carried = has_balance_changed || !impacts.iter().any(|impact| impact.direct.overlaps(month));

    let is_likely = |impact: &&Impact| {
        let span = if may_have_carried { impact.reach } else { impact.direct };
        span.overlaps(month)
    };
    impacts.iter().filter(is_likely).map(|impact| &impact.source).collect()
}
