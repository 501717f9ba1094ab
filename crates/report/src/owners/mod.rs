//! The parts for owners and lenders: the fleet's stages, revenue, costs, assets and debt.

mod assets;
mod costs;
mod debts;
mod queues;
mod revenue;
mod stages;
mod unit_economics;

use gpuledger_api::{money_message, v1};

use crate::books::Books;

use assets::Assets;
use costs::Costs;
use debts::Debts;
use unit_economics::Economics;

pub(crate) fn add_owners_parts(books: &Books, report: &mut v1::Report) {
    let costs = Costs::new(books);
    let assets = Assets::new(books);
    let debts = Debts::new(books);
    let economics = Economics::new(books, &costs, &debts);

    report.money = books
        .money_by_currency()
        .into_iter()
        .map(|(currency, money)| (currency.to_string(), money_message(&money, currency)))
        .collect();
    report.stages = stages::all(books, report);
    report.clearing = Some(assets.clearing(&economics));
    report.generations = revenue::generations(books);
    report.concentration = Some(revenue::concentration(books));
    report.mix = Some(revenue::mix(books));
    report.backlog = Some(revenue::backlog(books));
    report.costs = Some(economics.costs());
    report.margins = Some(economics.margins());
    report.ramp = Some(assets.ramp());
    report.debt = Some(debts.cover(&economics, &assets));
    report.stress = Some(economics.stress());
    report.trend = revenue::trend(books);
    report.queues = queues::queues(books);
}
