//! Discrepancies in what was recorded: prices, concessions, late facts and stray rows.

use num_traits::Signed;

use super::discrepancy::{printed, subject_of};
use super::{Discrepancies, DiscrepancyKind as Kind, Scope, reaches};
use crate::facts::{self, Allocation, Fact, FactName};
use crate::reconcile::account::Account;
use crate::reconcile::bill::Bill;
use crate::reconcile::figures::BILLABLE;
use crate::reconcile::findings::Findings;
use crate::reconcile::{LineKind, Reconciler, Result};
use crate::{Currency, GpuTime, Issued, Period, Span, SpanSet, exact};

pub(super) fn audit_bill(account: &Account, bill: &Bill, scope: &Scope, found: &mut Discrepancies) {
    let (id, currency) = (Some(&bill.contract.id), bill.contract.currency);
    for charges in &bill.charges {
        for tariff in &charges.tariffs {
            let uses = [
                ("on-demand", &tariff.on_demand, charges.on_demand_in(tariff.span)),
                ("spot", &tariff.spot, charges.spot_in(tariff.span)),
            ];
            for (name, _, hours) in
                uses.iter().filter(|(_, rate, hours)| rate.is_none() && hours.is_positive())
            {
                let entry = found.note(Kind::UnpricedUse, id, charges.model).hours(hours);
                for (gpu, holdings) in &account.holdings {
                    let held = holdings
                        .iter()
                        .filter(|it| it.model == *charges.model)
                        .filter_map(|it| it.span.overlap(tariff.span));
                    held.for_each(|span| _ = entry.gpu(gpu).during(span));
                }
                entry.say(format!(
                    "{} {name} hours are billed at nothing: no {currency} price covers them.",
                    printed(hours)
                ));
            }
        }
    }
    let (given, gross) = (currency.exact(bill.money.concessions).abs(), currency.exact(bill.money.gross));
    if reaches(&given, &(exact::percent(scope.thresholds.concession_percent) * gross)) {
        let entry = found.note(Kind::LargeConcession, id, "").during(bill.window).worth((currency, given));
        entry.say(format!("Gross is {} {currency}.", currency.print(bill.money.gross)));
        for line in bill.lines.iter().filter(|line| line.kind == LineKind::Concession) {
            entry.facts(&line.facts).say(format!(
                "{}: {} {currency}.",
                line.description,
                currency.print(line.amount)
            ));
        }
    }
}

impl<'a> Reconciler<'a> {
    /// A correction shows in the period that it corrects, and in the one that carries it.
    pub(super) fn audit_corrections(
        &self,
        account: &Account<'a>,
        period: Period,
        found: &mut Discrepancies,
    ) -> Result<()> {
        let contract = account.contract;
        let Some(last) = self.book.last_closed(&contract.id).filter(|last| period <= last.period.next())
        else {
            return Ok(());
        };
        let mut note = |(corrected, carrier): (Period, Period), change: &Issued, facts: &[FactName]| {
            let (currency, due) = (contract.currency, change.money.due());
            let hours = Currency::GPU_HOURS.exact(change.hours[BILLABLE]);
            if [corrected, carrier].contains(&period) && (!facts.is_empty() || due != crate::Amount::ZERO) {
                (found
                    .note(Kind::Backdated, Some(&contract.id), corrected)
                    .during(contract.period_span(corrected)))
                .hours(&hours.abs())
                .worth((currency, currency.exact(due).abs()))
                .facts(facts)
                .say(format!(
                    "The statement for {carrier} corrects it by {} {currency} and {} billable hours.",
                    currency.print(due),
                    printed(&hours)
                ));
            }
        };
        for closed in self.book.closed(&contract.id) {
            for ((corrected, change), facts) in closed.corrections.iter().zip(&closed.late_facts) {
                note((*corrected, closed.period), change, facts);
            }
        }
        for pending in self.corrections(account, last, &mut Findings::default())? {
            note((pending.period, last.period.next()), &pending.change, &pending.facts);
        }
        Ok(())
    }

    /// Allocations and incidents that no statement takes in.
    pub(super) fn audit_rows(&self, scope: &Scope, found: &mut Discrepancies) -> Result<()> {
        let currency = self.fleet_currency(scope.period, scope.period);
        for recorded in
            self.book.of_kind(facts::Kind::Allocation).chain(self.book.of_kind(facts::Kind::Incident))
        {
            match &recorded.fact {
                Fact::Allocation(row) if scope.only.is_none_or(|only| only.id == row.contract) => {
                    self.audit_allocation((&recorded.name, row), scope, currency, found)?;
                }
                Fact::Incident(incident) if scope.only.is_none() => {
                    let span = incident.span.overlap(self.fleet_window(scope));
                    if span.is_some() && self.inventory.stays(&incident.target)?.is_empty() {
                        (found
                            .note(Kind::UnknownGpu, None, subject_of(&incident.target))
                            .during(span)
                            .facts([&recorded.name]))
                        .say("An incident names it.".to_owned());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn audit_allocation(
        &self,
        (name, row): (&FactName, &Allocation),
        scope: &Scope,
        fleet_currency: Option<Currency>,
        found: &mut Discrepancies,
    ) -> Result<()> {
        let (id, contract) = (&row.contract, self.book.contract(&row.contract));
        let window =
            contract.map_or(self.fleet_window(scope), |it| it.period_span(scope.period).clip(self.past()));
        let Some(held) = self.claimed(row).overlap(window) else { return Ok(()) };
        let term: SpanSet = contract.map(|it| it.term).into_iter().collect();
        for placed in self.book.placements(row) {
            let Some(span) = placed.span.overlap(held) else { continue };
            let (stays, hours_of) = (self.inventory.stays(&placed.target)?, |it: Span, units: i64| {
                GpuTime::new(units, it.length()).hours()
            });
            if stays.is_empty() {
                (found
                    .note(Kind::UnknownGpu, Some(id), subject_of(&row.target))
                    .during(span)
                    .hours(&hours_of(span, placed.share.units() * i64::from(row.gpu_count.unwrap_or(1))))
                    .facts([name]))
                .say("An allocation names it, and is not billed. Its hours count it as one GPU, unless it gives a count.".to_owned());
            }
            for (stay, span, units) in crate::reconcile::counts::portions(row, placed.share, &stays, span) {
                for outside in term.outside(span) {
                    let (currency, hours) =
                        (contract.map(|it| it.currency).or(fleet_currency), hours_of(outside, units));
                    (found
                        .note(Kind::OutsideTerm, Some(id), "")
                        .during(outside)
                        .hours(&hours)
                        .gpu(&stay.gpu)
                        .facts([name]))
                    .worth(self.at_list_price(
                        &self.book.resolve_model(&stay.model_name, contract),
                        currency,
                        outside,
                        &hours,
                    ))
                    .say(contract.map_or(format!("There is no contract {id}."), |it| {
                        match it.term.end.bounded() {
                            Some(end) => format!("The term is from {} to {end}.", it.term.start),
                            None => format!("The term starts at {}.", it.term.start),
                        }
                    }));
                }
            }
        }
        Ok(())
    }

    /// A row with no end is simply cut off by the end of the term.
    pub(super) fn claimed(&self, row: &Allocation) -> Span {
        match self.book.contract(&row.contract) {
            Some(it) if row.span.end.bounded().is_none() && row.span.start < it.term.end => {
                Span::new(row.span.start, it.term.end)
            }
            _ => row.span,
        }
    }
}
