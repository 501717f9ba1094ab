//! What a reader should know before trusting the figures.

use std::collections::BTreeSet;

use gpuledger_core::exact;
use gpuledger_core::facts::Kind;
use gpuledger_core::facts::business::Business;
use gpuledger_core::{Amount, Model};
use num_traits::Signed;

use crate::books::{Books, describe, reaches};

/// Where the statements' money is not for the hours beside it.
pub(crate) fn of_money(books: &Books) -> Vec<String> {
    let (stated, accrued, mut notes) = (books.stated_hours(), books.used.hours.billable(), Vec::new());
    if (&stated - &accrued).abs() > exact::fraction(1, 100) {
        let [stated, accrued] = [stated, accrued].map(|it| exact::print(&it, 2));
        notes.push(format!(
            "The statements bill {stated} GPU-hours, but {accrued} accrued in this time as now known, because \
             of a billing day, a time zone or a late fact. Rates for each billed hour allow for that. Margins \
             and other ratios of money to this time's hours or costs do not."
        ));
    }
    for (currency, money) in
        books.money_by_currency().into_iter().filter(|it| it.1.corrections != Amount::ZERO)
    {
        let amount = currency.print(money.corrections);
        notes.push(format!(
            "The statements also correct earlier periods by {amount} {currency}. That is not in net revenue."
        ));
    }
    notes
}

/// Its name, and the model and site that it is about.
fn reach_of(fact: &Business) -> Option<(String, Option<&Model>, &str)> {
    Some(match fact {
        Business::Cost(it) => (format!("The cost {}", it.id), it.model.as_ref(), &it.site),
        Business::Power(it) => ("A power tariff".to_owned(), None, &it.site),
        Business::Asset(it) => (format!("The asset {}", it.id), Some(&it.model), &it.site),
        Business::Debt(it) => (format!("The debt {}", it.id), it.model.as_ref(), &it.site),
        _ => return None,
    })
}

pub(crate) fn for_owners(books: &Books) -> Vec<String> {
    if books.buckets.is_empty() {
        return vec!["This time has not begun. The backlog is today's.".to_owned()];
    }
    let (mut notes, pools) =
        (of_money(books), BTreeSet::from_iter(books.survey.supply.keys().map(|it| &it.1)));
    let fleet = Vec::from_iter(pools.iter().copied().map(describe)).join(", ");
    if books.capacity.is_empty() && books.survey.sales.is_empty() && !books.question.filter.takes_all_pools()
    {
        notes.push(format!("The filter takes no GPU. The fleet then had: {fleet}."));
    }
    let facts =
        [Kind::Cost, Kind::Power, Kind::Asset, Kind::Debt].map(|kind| books.ledger.book.business(kind));
    for (name, model, site) in facts.into_iter().flatten().filter_map(reach_of) {
        if !pools.is_empty() && !pools.iter().any(|pool| reaches((model, site), pool)) {
            let [model, site] =
                [model.map_or("GPUs", Model::as_str), if site.is_empty() { "any site" } else { site }];
            notes.push(format!(
                "{name} is for {model} at {site}, and the fleet then had none. It had: {fleet}."
            ));
        }
    }
    notes
}
