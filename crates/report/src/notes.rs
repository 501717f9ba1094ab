//! What a reader should know before trusting the figures.

use std::collections::BTreeSet;

use gpuledger_core::exact;
use gpuledger_core::facts::Kind;
use gpuledger_core::facts::business::Business;
use gpuledger_core::{Amount, Model};
use num_traits::Signed;

use crate::books::{Books, Reach, describe};

/// Notes on where the statements' money is not for the hours beside it.
pub(crate) fn of_money(books: &Books) -> Vec<String> {
    let mut notes = Vec::new();
    let stated = books.stated_hours();
    let accrued = books.used.hours.billable();
    if (&stated - &accrued).abs() > exact::fraction(1, 100) {
        let stated = exact::print(&stated, 2);
        let accrued = exact::print(&accrued, 2);
        notes.push(format!(
            "The statements bill {stated} GPU-hours, but {accrued} accrued in this time as now known, because \
             of a billing day, a time zone or a late fact. Rates for each billed hour allow for that. Margins \
             and other ratios of money to this time's hours or costs do not."
        ));
    }
    for (currency, money) in
        books.money_by_currency().into_iter().filter(|(_, money)| money.corrections != Amount::ZERO)
    {
        let amount = currency.print(money.corrections);
        notes.push(format!(
            "The statements also correct earlier periods by {amount} {currency}. That is not in net revenue."
        ));
    }
    notes
}

/// What a note calls `fact`, and the GPUs that the fact is about.
fn reach_of(fact: &Business) -> Option<(String, Reach<'_>)> {
    Some(match fact {
        Business::Cost(cost) => {
            (format!("The cost {}", cost.id), Reach::new(cost.model.as_ref(), &cost.site))
        }
        Business::Power(power) => ("A power tariff".to_owned(), Reach::new(None, &power.site)),
        Business::Asset(asset) => {
            (format!("The asset {}", asset.id), Reach::new(Some(&asset.model), &asset.site))
        }
        Business::Debt(debt) => {
            (format!("The debt {}", debt.id), Reach::new(debt.model.as_ref(), &debt.site))
        }
        _ => return None,
    })
}

pub(crate) fn for_owners(books: &Books) -> Vec<String> {
    if books.buckets.is_empty() {
        return vec!["This time has not begun. The backlog is today's.".to_owned()];
    }

    let mut notes = of_money(books);
    notes.extend(books.exchange.as_ref().and_then(|exchange| exchange.note()));
    let pools = BTreeSet::from_iter(books.survey.supply.keys().map(|(_, pool)| pool));
    let fleet = Vec::from_iter(pools.iter().copied().map(describe)).join(", ");
    if books.capacity.is_empty() && books.survey.sales.is_empty() && !books.question.filter.takes_all_pools()
    {
        notes.push(format!("The filter takes no GPU. The fleet then had: {fleet}."));
    }

    let facts =
        [Kind::Cost, Kind::Power, Kind::Asset, Kind::Debt].map(|kind| books.ledger.book.business(kind));
    for (name, reach) in facts.into_iter().flatten().filter_map(reach_of) {
        if !pools.is_empty() && !pools.iter().any(|pool| reach.covers(pool)) {
            let model = reach.model.map_or("GPUs", Model::as_str);
            let site = if reach.site.is_empty() { "any site" } else { reach.site };
            notes.push(format!(
                "{name} is for {model} at {site}, and the fleet then had none. It had: {fleet}."
            ));
        }
    }
    notes
}
