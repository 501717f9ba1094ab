//! What has changed in closed periods since it was last issued.

use std::collections::BTreeSet;

use super::impact::{Impact, LateInput, impacts_since};
use crate::facts::{Contract, FactName};
use crate::figures::{Closed, Issued, Money};
use crate::reconcile::bill::{Bill, bills_of, gross_bill};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{FindingKind, Findings};
use crate::reconcile::holdings::{Holdings, holdings_of};
use crate::reconcile::statement::{Correction, statement_of};
use crate::values::{Amount, Period};

const FACTS_NAMED_MAX: usize = 100;

/// The period's own statement, then each correction of it.
fn issued_for<'a>(
    context: &Context<'a>,
    contract: &Contract,
    period: Period,
) -> impl Iterator<Item = &'a Issued> {
    let own = context.book.closed_period(&contract.id, period).map(|closed| &closed.issued);
    let later = context.book.closed(&contract.id).rev().take_while(move |closed| closed.period > period);
    let corrections = later.flat_map(|closed| &closed.corrections).filter(move |(of, _)| *of == period);
    own.into_iter().chain(corrections.map(|(_, change)| change))
}

/// Fresh bills for the periods up to `last` that `impacts` reach, and for no others.
fn affected_bills<'b>(
    context: &Context,
    holdings: &'b Holdings<'b>,
    last: &Closed,
    impacts: &[Impact],
) -> Result<Vec<Bill<'b>>> {
    let contract = holdings.contract;
    let stated = context
        .book
        .closed(&contract.id)
        .flat_map(|it| it.corrections.iter().map(|(of, _)| *of).chain([it.period]));
    let is_touched = |period: &Period| {
        let month = contract.period_span(*period);
        impacts.iter().any(|impact| impact.reach.overlaps(month))
    };
    let earliest = stated.fold(contract.first_period(), Period::min);
    let periods: Vec<Period> = earliest.through(last.period).filter(is_touched).collect();
    let Some((first, last)) = periods.first().zip(periods.last()) else { return Ok(Vec::new()) };
    let mut bills = bills_of(context, holdings, *first, *last)?;
    let bill = |period: &Period| match bills.iter().position(|bill| bill.period == *period) {
        Some(index) => bills.swap_remove(index),
        None => gross_bill(context.book, holdings, *period, Vec::new()),
    };
    Ok(periods.iter().map(bill).collect())
}

/// The sum of the corrections alone, which is quicker because activity plays no part in it.
pub(crate) fn corrections_amount(context: &Context, holdings: &Holdings, last: &Closed) -> Result<Amount> {
    let change = |bill: &Bill| {
        let issued: Amount =
            issued_for(context, holdings.contract, bill.period).map(|it| it.money.printed().due()).sum();
        bill.money.due() - issued
    };
    Ok(affected_bills(context, holdings, last, &impacts_since(context, holdings, last)?)?
        .iter()
        .map(change)
        .sum())
}

/// Adds to `findings` what late facts have brought that would have blocked a close.
pub(crate) fn corrections_of<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    last: &Closed,
    findings: &mut Findings,
) -> Result<Vec<Correction>> {
    let (contract, impacts) = (holdings.contract, impacts_since(context, holdings, last)?);
    let mut corrections = Vec::new();
    for bill in affected_bills(context, holdings, last, &impacts)? {
        let fresh = statement_of(context, holdings, bill)?;
        let mut change = fresh.printed();
        issued_for(context, contract, fresh.period).for_each(|issued| change.subtract(issued));
        change.money = change.money.printed();
        change.lines.retain(|_, line| (line.hours, line.amount) != (Amount::ZERO, Amount::ZERO));
        let is_changed = (change.hours, change.money) != Default::default();
        let is_late = |name: &&FactName| {
            impacts.iter().any(|impact| matches!(&impact.source, LateInput::Fact(late) if late == *name))
        };
        for blocker in fresh.findings.iter().filter(|finding| finding.kind.blocks_close()) {
            if is_changed || blocker.facts.iter().any(|name| is_late(&name)) {
                let evidence = findings
                    .note(FindingKind::ClosedPeriodBlocker, format!("{} in {}", blocker.kind, fresh.period));
                blocker.facts.iter().filter(is_late).for_each(|name| _ = evidence.fact(name));
            }
        }
        if !is_changed {
            continue;
        }
        let sources = sources(&impacts, contract, fresh.period, &change);
        let facts: BTreeSet<&FactName> = sources
            .iter()
            .filter_map(|source| if let LateInput::Fact(name) = source { Some(name) } else { None })
            .collect();
        corrections.push(Correction {
            period: fresh.period,
            number: context.book.closed_period(&contract.id, fresh.period).map(|closed| closed.number),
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

/// Every period up to the present as it would be billed now, whether or not it is closed.
pub(crate) fn restated_money<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
) -> Result<Vec<(Period, Money)>> {
    let holdings = holdings_of(context, contract)?;
    let bills = bills_of(context, &holdings, contract.first_period(), contract.period_at(context.now))?;
    Ok(bills.iter().map(|bill| (bill.period, bill.money)).collect())
}

/// What is about the period itself. What only carries into it is named too where a figure has
/// changed that can carry, or where nothing else accounts for the change.
fn sources<'t>(
    impacts: &'t [Impact],
    contract: &Contract,
    period: Period,
    change: &Issued,
) -> Vec<&'t LateInput> {
    let (month, money) = (contract.period_span(period), change.money);
    let has_carried = [money.free_credits, money.prepaid, money.shortfall] != [Amount::ZERO; 3]
        || !impacts.iter().any(|impact| impact.direct.overlaps(month));
    let counts = |impact: &&Impact| {
        if has_carried { impact.reach.overlaps(month) } else { impact.direct.overlaps(month) }
    };
    impacts.iter().filter(counts).map(|impact| &impact.source).collect()
}
