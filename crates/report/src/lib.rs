//! The utilization report, and the what-if model. No I/O and no clock. A figure whose input is missing
//! says which, and is never guessed.
//!
//! Internal to gpuledger. `docs/reference/report.md` defines every figure.

#![forbid(unsafe_code)]

#[path = "owners/assets.rs"]
mod assets;
mod books;
mod buyer;
#[path = "owners/costs.rs"]
mod costs;
#[path = "owners/debts.rs"]
mod debts;
mod measure;
mod notes;
pub mod rental;
#[path = "owners/revenue.rs"]
mod revenue;
#[path = "owners/stages.rs"]
mod stages;
#[path = "owners/unit_economics.rs"]
mod unit_economics;
pub mod what_if;

use gpuledger_api::fields::stamp;
use gpuledger_api::{money_message, v1};
use gpuledger_core::facts::Contract;
use gpuledger_core::reconcile::Reconciler;
use gpuledger_core::reconcile::utilization::{CoarseTime, Filter};
use gpuledger_core::{Book, Instant, Period, Span, TelemetryError, Zone, exact};

use books::Books;
use costs::Costs;
use unit_economics::Economics;

pub use unit_economics::StressAxes;

/// The buyers' part reads every sample, so it is not made for more than this without being asked for.
const UNASKED_BUYER_HOURS_MAX: i128 = 1_000_000;

pub struct Question<'a> {
    pub first: Period,
    pub last: Period,
    pub zone: Zone,
    pub filter: Filter<'a>,
    pub stress: StressAxes,
    /// With these, the report has only their buyers' parts.
    pub buyers: Option<Vec<&'a Contract>>,
}

/// What the report is worked out from.
pub struct Ledger<'a> {
    pub book: &'a Book,
    pub reconciler: Reconciler<'a>,
    pub now: Instant,
    pub coarse_time: CoarseTime<'a>,
}

impl Question<'_> {
    fn month(&self, period: Period, now: Instant) -> Span {
        self.filter
            .contract
            .map_or_else(|| period.span(&self.zone), |it| it.period_span(period))
            .clip(Span::new(Instant::EPOCH, now))
    }

    fn window(&self, now: Instant) -> Span {
        let (start, end) = (self.month(self.first, now).start, self.month(self.last, now).end);
        Span::new(start, end.min(now).max(start))
    }

    fn scope(&self) -> String {
        let Filter { model, site, contract, .. } = &self.filter;
        let parts = [
            contract.map(|it| format!("contract {}", it.id)),
            model.as_ref().map(|it| format!("model {it}")),
            site.as_ref().map(|it| format!("site {it}")),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        match &self.buyers {
            _ if !parts.is_empty() => parts.join(", "),
            Some(_) => "each contract".to_owned(),
            None => "the whole fleet".to_owned(),
        }
    }
}

pub fn report<'a>(ledger: &Ledger<'a>, question: &Question<'a>) -> Result<v1::Report, TelemetryError> {
    let window = question.window(ledger.now);
    let mut report = v1::Report {
        first_period: question.first.to_string(),
        last_period: question.last.to_string(),
        time_zone: question.zone.to_string(),
        start_time: stamp(window.start),
        end_time: stamp(window.end),
        scope: question.scope(),
        ..Default::default()
    };
    let mut buyers = question.buyers.clone().unwrap_or_default();
    if question.buyers.is_none() {
        let books = Books::new(ledger, question)?;
        add_owners_parts(&books, &mut report);
        report.notes = notes::for_owners(&books);
        if question.filter.contract.is_some()
            || books.used.hours.allocated <= exact::whole(UNASKED_BUYER_HOURS_MAX)
        {
            buyers = books.contracts().into_values().collect();
        } else {
            report.notes.push(
                "The buyers' part is left out for a fleet of this size. Name a contract to get it."
                    .to_owned(),
            );
        }
    }
    for contract in buyers {
        let Some((buyer, money, notes)) = buyer::view(ledger, question, contract)? else { continue };
        report.buyers.push(buyer);
        let Some(all) = &question.buyers else { continue };
        report.notes.extend(notes.iter().map(|note| format!("{}: {note}", contract.id)));
        if all.len() == 1 {
            report.money.insert(contract.currency.to_string(), money_message(&money, contract.currency));
        }
    }
    Ok(report)
}

fn add_owners_parts(books: &Books, report: &mut v1::Report) {
    let (costs, assets, debts) = (Costs::new(books), assets::Assets::new(books), debts::Debts::new(books));
    let economics = Economics::new(books, &costs, &debts);
    report.money = books
        .money_by_currency()
        .into_iter()
        .map(|(currency, it)| (currency.to_string(), money_message(&it, currency)))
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
}
