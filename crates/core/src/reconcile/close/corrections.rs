//! What has changed in closed periods since it was last issued.

use std::collections::BTreeSet;

use super::account::Account;
use super::bill::Bill;
use super::findings::{Finding, FindingKind, Findings};
use super::lines::{Line, LineKind};
use super::ratios::Ratios;
use super::statement::Statement;
use super::touches::{Source, Touch};
use super::{Reconciler, Result};
use crate::facts::{Contract, FactName};
use crate::{Amount, Closed, Currency, Issued, IssuedLine, Period};

const FACTS_NAMED_MAX: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Correction {
    pub period: Period,
    /// Of the period's own statement, if it has one.
    pub number: Option<i64>,
    pub change: Issued,
    /// As they stand now.
    pub ratios: Ratios,
    pub facts: Vec<FactName>,
    pub since_position: i64,
    pub has_late_samples: bool,
    /// Those that would block the period's close.
    pub findings: Vec<Finding>,
}

impl Correction {
    pub fn amount(&self) -> Amount {
        self.change.money.due()
    }

    pub(super) fn line(&self, contract: &Contract) -> Line {
        let period = self.period.to_string();
        let clause = match self.number {
            Some(number) => format!(
                "Net less prepaid as it stands now, less what statement {number} and any earlier corrections issued."
            ),
            None => "The period was added after a later one had closed.".to_owned(),
        };
        let step = |(id, line): (&String, &IssuedLine)| {
            let hours = Some(line.hours).filter(|hours| *hours != Amount::ZERO);
            let hours = hours
                .map(|it| format!("{} GPU-hours and ", Currency::GPU_HOURS.print(it)))
                .unwrap_or_default();
            format!("{id} changes by {hours}{}.", contract.currency.print(line.amount))
        };
        let line = Line::new(
            LineKind::Correction,
            &[&period],
            self.amount(),
            format!("Correction of {period}"),
            clause,
        );
        Line { steps: self.change.lines.iter().map(step).collect(), ..line }
            .step(format!("Together: {}.", contract.currency.print(self.amount())))
            .resting_on(self.facts.iter().cloned())
    }
}

impl Statement<'_> {
    fn printed(&self) -> Issued {
        let line = |line: &Line| {
            let hours = line.hours.as_ref().map(|hours| Currency::GPU_HOURS.round(hours)).unwrap_or_default();
            (
                line.id.clone(),
                IssuedLine { description: line.description.clone(), hours, amount: line.amount },
            )
        };
        Issued {
            hours: self.total.hours.printed(),
            money: self.total.money.printed(),
            lines: self.lines.iter().map(line).collect(),
        }
    }
}

impl<'a> Reconciler<'a> {
    /// The period's own statement, then each correction of it.
    fn issued_for(&self, contract: &Contract, period: Period) -> impl Iterator<Item = &'a Issued> {
        let own = self.book.closed_period(&contract.id, period).map(|closed| &closed.issued);
        let later = self.book.closed(&contract.id).rev().take_while(move |closed| closed.period > period);
        let corrections = later.flat_map(|closed| &closed.corrections).filter(move |(of, _)| *of == period);
        own.into_iter().chain(corrections.map(|(_, change)| change))
    }

    /// Fresh bills for the periods up to `last` that `touches` reach, and for no others.
    fn touched_bills<'b>(
        &self,
        account: &'b Account<'b>,
        last: &Closed,
        touches: &[Touch],
    ) -> Result<Vec<Bill<'b>>> {
        let contract = account.contract;
        let stated = self
            .book
            .closed(&contract.id)
            .flat_map(|it| it.corrections.iter().map(|(of, _)| *of).chain([it.period]));
        let is_touched = |period: &Period| {
            let month = contract.period_span(*period);
            touches.iter().any(|touch| touch.reach.overlaps(month))
        };
        let earliest = stated.fold(contract.first_period(), Period::min);
        let periods: Vec<Period> = earliest.through(last.period).filter(is_touched).collect();
        let Some((first, last)) = periods.first().zip(periods.last()) else { return Ok(Vec::new()) };
        let mut bills = self.bills(account, *first, *last)?;
        let bill = |period: &Period| match bills.iter().position(|bill| bill.period == *period) {
            Some(index) => bills.swap_remove(index),
            None => Bill::new(self.book, account, *period, Vec::new()),
        };
        Ok(periods.iter().map(bill).collect())
    }

    /// The sum of the corrections alone, which is quicker because activity plays no part in it.
    pub(super) fn corrections_amount(&self, account: &Account, last: &Closed) -> Result<Amount> {
        let change = |bill: &Bill| {
            let issued: Amount =
                self.issued_for(account.contract, bill.period).map(|it| it.money.printed().due()).sum();
            bill.money.due() - issued
        };
        Ok(self.touched_bills(account, last, &self.touches(account, last)?)?.iter().map(change).sum())
    }

    /// Adds to `findings` what late facts have brought that would have blocked a close.
    pub(super) fn corrections(
        &self,
        account: &Account<'a>,
        last: &Closed,
        findings: &mut Findings,
    ) -> Result<Vec<Correction>> {
        let (contract, touches) = (account.contract, self.touches(account, last)?);
        let mut corrections = Vec::new();
        for bill in self.touched_bills(account, last, &touches)? {
            let fresh = self.statement(account, bill)?;
            let mut change = fresh.printed();
            self.issued_for(contract, fresh.period).for_each(|issued| change.subtract(issued));
            change.money = change.money.printed();
            change.lines.retain(|_, line| (line.hours, line.amount) != (Amount::ZERO, Amount::ZERO));
            let is_changed = (change.hours, change.money) != Default::default();
            let is_late = |name: &&FactName| {
                touches.iter().any(|touch| matches!(&touch.source, Source::Fact(late) if late == *name))
            };
            for blocker in fresh.findings.iter().filter(|finding| finding.kind.blocks_close()) {
                if is_changed || blocker.facts.iter().any(|name| is_late(&name)) {
                    let evidence = findings.note(
                        FindingKind::ClosedPeriodBlocker,
                        format!("{} in {}", blocker.kind, fresh.period),
                    );
                    blocker.facts.iter().filter(is_late).for_each(|name| _ = evidence.fact(name));
                }
            }
            if !is_changed {
                continue;
            }
            let sources = sources(&touches, contract, fresh.period, &change);
            let facts: BTreeSet<&FactName> = sources
                .iter()
                .filter_map(|source| if let Source::Fact(name) = source { Some(name) } else { None })
                .collect();
            corrections.push(Correction {
                period: fresh.period,
                number: self.book.closed_period(&contract.id, fresh.period).map(|closed| closed.number),
                change,
                ratios: fresh.total.ratios(contract.currency),
                facts: facts.into_iter().take(FACTS_NAMED_MAX).cloned().collect(),
                since_position: last.position,
                has_late_samples: sources.contains(&&Source::StreamedSamples),
                findings: fresh.findings.into_iter().filter(|finding| finding.kind.blocks_close()).collect(),
            });
        }
        Ok(corrections)
    }

    /// Every period up to the present as it would be billed now, whether or not it is closed.
    pub fn restated(&self, contract: &'a Contract) -> Result<Vec<(Period, super::Money)>> {
        let account = self.account(contract)?;
        let bills = self.bills(&account, contract.first_period(), contract.period_at(self.now))?;
        Ok(bills.iter().map(|bill| (bill.period, bill.money)).collect())
    }

    /// What each statement that is not closed would ask for, up to the present.
    pub fn dues(&self, contract: &'a Contract) -> Result<Vec<(Period, Amount)>> {
        let account = self.open_account(contract)?;
        let closed = self.book.last_closed(&contract.id);
        let first = closed.map_or(contract.first_period(), |closed| closed.period.next());
        let last =
            contract.period_at(self.now).max(self.carrier(contract, first).unwrap_or(first.previous()));
        let mut dues: Vec<(Period, Amount)> = self
            .open_bills(&account, first, last)?
            .iter()
            .map(|bill| (bill.period, bill.money.due()))
            .collect();
        if let Some(((_, due), closed)) = dues.first_mut().zip(closed) {
            *due += self.corrections_amount(&account, closed)?;
        }
        Ok(dues)
    }
}

/// What is about the period itself. What only carries into it is named too where a figure has
/// changed that can carry, or where nothing else accounts for the change.
fn sources<'t>(
    touches: &'t [Touch],
    contract: &Contract,
    period: Period,
    change: &Issued,
) -> Vec<&'t Source> {
    let (month, money) = (contract.period_span(period), change.money);
    let has_carried = [money.free_credits, money.prepaid, money.shortfall] != [Amount::ZERO; 3]
        || !touches.iter().any(|touch| touch.direct.overlaps(month));
    let counts =
        |touch: &&Touch| if has_carried { touch.reach.overlaps(month) } else { touch.direct.overlaps(month) };
    touches.iter().filter(counts).map(|touch| &touch.source).collect()
}
