//! Discrepancies in what was recorded: prices, concessions and late facts.

use num_traits::Signed;

use super::discrepancy::{Discrepancies, printed};
use super::kinds::DiscrepancyKind as Kind;
use super::scope::{Scope, reaches};
use crate::facts::FactName;
use crate::figures::{HourKind, Issued};
use crate::reconcile::bill::{Bill, LineKind};
use crate::reconcile::close::corrections_of;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::Findings;
use crate::reconcile::holdings::Holdings;
use crate::values::{Amount, Currency, Period, exact};

pub(super) fn audit_bill(holdings: &Holdings, bill: &Bill, scope: &Scope, found: &mut Discrepancies) {
    audit_unpriced_use(holdings, bill, found);
    audit_unpriced_items(bill, found);
    audit_swaps(bill, found);
    audit_concessions(bill, scope, found);
}

fn audit_unpriced_use(holdings: &Holdings, bill: &Bill, found: &mut Discrepancies) {
    let currency = bill.contract.currency;
    for charges in &bill.charges {
        for (place, tariff) in
            charges.places.iter().flat_map(|place| place.tariffs.iter().map(move |tariff| (place, tariff)))
        {
            let uses = [
                ("on-demand", &tariff.on_demand, place.on_demand_in(tariff.span)),
                ("spot", &tariff.spot, place.spot_in(tariff.span)),
            ];
            for (name, rate, hours) in &uses {
                if rate.is_some() || !hours.is_positive() {
                    continue;
                }
                let entry =
                    found.note(Kind::UnpricedUse, Some(&bill.contract.id), charges.model).hours(hours);
                for (gpu, gpu_holdings) in &holdings.by_gpu {
                    for holding in gpu_holdings.iter().filter(|holding| holding.model == *charges.model) {
                        if let Some(span) = holding.span.overlap(tariff.span) {
                            entry.gpu(gpu).during(span);
                        }
                    }
                }
                entry.say(format!(
                    "{} {name} hours are billed at nothing: no {currency} price covers them.",
                    printed(hours)
                ));
            }
        }
    }
}

fn audit_unpriced_items(bill: &Bill, found: &mut Discrepancies) {
    let contract = bill.contract;
    let unpriced = bill.lines.iter().filter(|line| line.rate.is_none());
    for used in unpriced.filter_map(|line| line.item.as_ref()) {
        let quantity = printed(&used.quantity);
        let entry = found.note(Kind::UnpricedItem, Some(&contract.id), &used.item).during(bill.window);
        entry.say(format!(
            "A quantity of {quantity} is billed at nothing: no {} price covers it.",
            contract.currency
        ));
    }
}

fn audit_swaps(bill: &Bill, found: &mut Discrepancies) {
    for swap in &bill.swap_doubts.likely {
        let entry = found.note(Kind::LikelySwap, Some(&bill.contract.id), "").during(bill.window);
        entry
            .facts([&FactName::of_contract(&bill.contract.id)])
            .say(format!("It seems to have swapped in {swap}."));
    }
}

fn audit_concessions(bill: &Bill, scope: &Scope, found: &mut Discrepancies) {
    let id = Some(&bill.contract.id);
    let currency = bill.contract.currency;
    let given = currency.exact(bill.money.concessions).abs();
    let gross = currency.exact(bill.money.gross);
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

/// A correction shows in the period that it corrects, and in the one that carries it.
pub(super) fn audit_corrections<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    period: Period,
    found: &mut Discrepancies,
) -> Result<()> {
    let contract = holdings.contract;
    let Some(last) = context.book.last_closed(&contract.id).filter(|last| period <= last.period.next())
    else {
        return Ok(());
    };
    let mut note =
        |corrected: Period, (carrier, name): (Period, &str), change: &Issued, facts: &[FactName]| {
            let currency = contract.currency;
            let due = change.money.due();
            let hours = Currency::GPU_HOURS.exact(change.hours[HourKind::Billable]);
            if [corrected, carrier].contains(&period) && (!facts.is_empty() || due != Amount::ZERO) {
                found
                    .note(Kind::Backdated, Some(&contract.id), corrected)
                    .during(contract.period_span(corrected))
                    .hours(&hours.abs())
                    .worth((currency, currency.exact(due).abs()))
                    .facts(facts)
                    .say(format!(
                        "{name} corrects it by {} {currency} and {} billable hours.",
                        currency.print(due),
                        printed(&hours)
                    ));
            }
        };

    for closed in context.book.closed_through(&contract.id, period.previous(), last.period) {
        // A statement of corrections alone stands in for the next period's.
        let (carrier, name) = if closed.is_corrections_only {
            (closed.period.next(), format!("Statement {}", closed.number))
        } else {
            (closed.period, format!("The statement for {}", closed.period))
        };
        for ((corrected, change), facts) in closed.corrections.iter().zip(&closed.late_facts) {
            note(*corrected, (carrier, &name), change, facts);
        }
    }
    for pending in corrections_of(context, holdings, last, &mut Findings::default())? {
        let carrier = last.period.next();
        note(
            pending.period,
            (carrier, &format!("The statement for {carrier}")),
            &pending.change,
            &pending.facts,
        );
    }
    Ok(())
}
