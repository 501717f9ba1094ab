//! Discrepancies in what was recorded: prices, concessions and late facts.

use num_traits::Signed;

use super::discrepancy::printed;
use super::{Discrepancies, DiscrepancyKind as Kind, Scope, reaches};
use crate::facts::FactName;
use crate::reconcile::account::Account;
use crate::reconcile::bill::Bill;
use crate::reconcile::figures::BILLABLE;
use crate::reconcile::findings::Findings;
use crate::reconcile::{LineKind, Reconciler, Result};
use crate::{Currency, Issued, Period, exact};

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
}
