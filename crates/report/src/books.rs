//! What every part of the report starts from: the survey as the filter sees it, and the filter's share of
//! costs and other facts that cover more than it takes.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::v1::Measure;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::Business;
use gpuledger_core::facts::{Contract, Kind};
use gpuledger_core::reconcile::utilization::{Pool, Sale, Survey, Tallies, Tally};
use gpuledger_core::reconcile::{Hours, Money};
use gpuledger_core::{Amount, ContractId, Currency, Instant, Model, Period, Span, TelemetryError};
use num_traits::Signed;

use crate::exchange::Exchange;
use crate::measure::{Known, Part, cash, figure, plain, quotient, share};
use crate::question::{Ledger, Question};

/// Iterates over the standing facts of one kind, such as `facts!(books, Debt)`.
macro_rules! facts {
    ($books:expr, $kind:ident) => {
        $books.ledger.book.business(gpuledger_core::facts::Kind::$kind).filter_map(|fact| match fact {
            gpuledger_core::facts::business::Business::$kind(inner) => Some(inner),
            _ => None,
        })
    };
}
pub(crate) use facts;

/// A stretch within one month, in which no tariff or cost changes.
pub(crate) struct Bucket {
    pub(crate) span: Span,
    pub(crate) period: Period,
    /// The whole of that month, even if it is still running.
    pub(crate) month: Span,
}

/// The hours and money that one question covers.
pub(crate) struct Books<'b, 'a> {
    pub(crate) ledger: &'b Ledger<'a>,
    pub(crate) question: &'b Question<'a>,
    pub(crate) window: Span,
    pub(crate) buckets: Vec<Bucket>,
    pub(crate) survey: Survey<'a>,
    /// What the filter takes of the hardware or, for one contract, what is set aside for it.
    pub(crate) capacity: Tallies,
    /// The sum of `capacity`.
    pub(crate) offered: Tally,
    /// The sum of the contracts' hours.
    pub(crate) used: Tally,
    pub(crate) currency: Known<Currency>,
    /// Set if the report is asked for in one currency. Where `currency` is known, the sales are then in it.
    pub(crate) exchange: Option<Exchange<'a>>,
}

/// The GPUs that a cost, tariff, asset or debt is about.
#[derive(Clone, Copy)]
pub(crate) struct Reach<'f> {
    /// `None` for every model.
    pub(crate) model: Option<&'f Model>,
    /// Empty for every site.
    pub(crate) site: &'f str,
}

impl<'f> Reach<'f> {
    pub(crate) fn new(model: Option<&'f Model>, site: &'f str) -> Self {
        Self { model, site }
    }

    pub(crate) fn covers(self, pool: &Pool) -> bool {
        self.model.is_none_or(|model| *model == pool.model)
            && (self.site.is_empty() || self.site == pool.site)
    }
}

pub(crate) fn total<'t>(tallies: impl IntoIterator<Item = &'t Tally>) -> Tally {
    let mut sum = Tally::default();
    for tally in tallies {
        sum += tally;
    }
    sum
}

pub(crate) fn money_of<'s>(sales: impl IntoIterator<Item = &'s Sale<'s>>) -> Money {
    let mut sum = Money::default();
    for sale in sales {
        sum += sale.money;
    }
    sum
}

/// Like [`money_of`], without the charges for items and the credits on them.
pub(crate) fn gpu_money_of<'s>(sales: impl IntoIterator<Item = &'s Sale<'s>>) -> Money {
    let mut sum = Money::default();
    for Sale { money, .. } in sales {
        // Only the sale that belongs to no model has items, and it has no other gross.
        let has_items = money.items != Amount::ZERO;
        sum += if has_items {
            Money { shortfall: money.shortfall, one_off: money.one_off, ..Money::default() }
        } else {
            *money
        };
    }
    sum
}

/// The active hours, which are not known if some time lacks samples and none has any.
pub(crate) fn active_hours(hours: &Hours) -> Known {
    let has_no_samples = hours.unobserved.is_positive() && !(&hours.active + &hours.idle).is_positive();
    if has_no_samples { Err("utilization samples".to_owned()) } else { Ok(hours.active.clone()) }
}

pub(crate) fn describe(pool: &Pool) -> String {
    if pool.site.is_empty() { pool.model.to_string() } else { format!("{} at {}", pool.model, pool.site) }
}

/// Cuts each month where a tariff or cost changes and, if the report shows weeks, where a week starts.
fn buckets(ledger: &Ledger, question: &Question) -> Vec<Bucket> {
    let changes = |fact: &Business| match fact {
        Business::Power(power) => [power.start, None],
        Business::Cost(cost) => [cost.start, cost.end],
        _ => [None, None],
    };
    let mut edges: BTreeSet<Instant> = [Kind::Power, Kind::Cost]
        .into_iter()
        .flat_map(|kind| ledger.book.business(kind))
        .flat_map(changes)
        .flatten()
        .collect();
    if question.first == question.last || question.buyers.is_some() {
        edges.extend(question.zone.weeks(question.window(ledger.now)).iter().map(|week| week.start));
    }

    let mut buckets = Vec::new();
    for period in question.first.through(question.last) {
        let month = question.month(period, Instant::NEVER);
        let so_far = question.month(period, ledger.now);
        let mut cuts: BTreeSet<Instant> =
            edges.iter().copied().filter(|edge| so_far.contains(*edge)).collect();
        cuts.extend([so_far.start, so_far.end]);
        for pair in Vec::from_iter(cuts).windows(2) {
            buckets.push(Bucket { span: Span::new(pair[0], pair[1]), period, month });
        }
    }
    buckets
}

fn common_currency(survey: &Survey) -> Known<Currency> {
    let sold_in: BTreeSet<Currency> = survey.sales.iter().map(|sale| sale.contract.currency).collect();
    let currency = if sold_in.len() == 1 { sold_in.first().copied() } else { survey.currency };
    currency
        .ok_or("exchange rates, since the statements are in several currencies; give --currency".to_owned())
}

/// Converts the survey's sales and list values. If a rate for a sale is missing, it converts none of them.
fn convert(survey: &mut Survey, buckets: &[Bucket], exchange: &Exchange) -> Known<Currency> {
    survey.sales = survey.sales.iter().map(|sale| exchange.convert(sale)).collect::<Known<_>>()?;
    let listed_in = survey.currency.unwrap_or(exchange.target);
    let rates = survey.supply.keys().map(|(bucket, _)| exchange.rate(listed_in, buckets[*bucket].period));
    // Without a rate there is no list value, and so no effective utilization.
    let rates = rates.collect::<Known<Vec<Exact>>>().unwrap_or_default();
    for (index, tally) in survey.supply.values_mut().enumerate() {
        tally.list_value *= rates.get(index).cloned().unwrap_or_default();
    }
    Ok(exchange.target)
}

impl<'b, 'a> Books<'b, 'a> {
    pub(crate) fn new(ledger: &'b Ledger<'a>, question: &'b Question<'a>) -> Result<Self, TelemetryError> {
        let filter = &question.filter;
        let buckets = buckets(ledger, question);
        let spans: Vec<Span> = buckets.iter().map(|bucket| bucket.span).collect();
        let mut survey = ledger.reconciler.survey(filter, (question.first, question.last), &spans)?;
        let exchange = filter.currency.map(|target| Exchange::new(ledger.book, target, ledger.now));
        let currency = match &exchange {
            Some(exchange) => convert(&mut survey, &buckets, exchange),
            None => common_currency(&survey),
        };

        let source = if filter.contract.is_some() { &survey.uses } else { &survey.supply };
        let capacity: Tallies = source
            .iter()
            .filter(|((_, pool), _)| filter.takes(pool))
            .map(|(key, tally)| (key.clone(), tally.clone()))
            .collect();

        let offered = total(capacity.values());
        let used = total(survey.uses.values());
        Ok(Self {
            ledger,
            question,
            window: question.window(ledger.now),
            buckets,
            survey,
            capacity,
            offered,
            used,
            currency,
            exchange,
        })
    }

    /// The contracts that have a statement in the report.
    pub(crate) fn contracts(&self) -> BTreeMap<&'a ContractId, &'a Contract> {
        self.survey.sales.iter().map(|sale| (&sale.contract.id, sale.contract)).collect()
    }

    pub(crate) fn money_by_currency(&self) -> BTreeMap<Currency, Money> {
        let mut all: BTreeMap<Currency, Money> = BTreeMap::new();
        for sale in &self.survey.sales {
            let converted = self.currency.clone().ok().filter(|_| self.exchange.is_some());
            *all.entry(converted.unwrap_or(sale.contract.currency)).or_default() += sale.money;
        }
        all
    }

    /// An amount of the report's currency, as a number.
    pub(crate) fn exact(&self, amount: Amount) -> Known {
        Ok(self.currency.clone()?.exact(amount))
    }

    pub(crate) fn net(&self) -> Known {
        self.exact(money_of(&self.survey.sales).net())
    }

    /// The part of net that is for items, which figures per GPU-hour leave out.
    pub(crate) fn items_net(&self) -> Known {
        self.exact(money_of(&self.survey.sales).items_net)
    }

    pub(crate) fn net_without_items(&self) -> Known {
        Ok(self.net()? - self.items_net()?)
    }

    /// The billable hours that the statements' money is for.
    pub(crate) fn stated_hours(&self) -> Exact {
        self.survey.sales.iter().map(|sale| &sale.billable).sum()
    }

    /// The currency's code, for use in units.
    pub(crate) fn code(&self) -> String {
        self.currency.as_ref().map_or("money".to_owned(), ToString::to_string)
    }

    pub(crate) fn cash(&self, value: &Known) -> Known<Part> {
        cash(&self.currency, value)
    }

    /// A figure that is a sum of money.
    pub(crate) fn amount(&self, value: &Known, definition: &str) -> Option<Measure> {
        figure(self.cash(value), &self.code(), definition)
    }

    pub(crate) fn money_ratio(
        &self,
        above: &Known,
        below: &Known,
        unit: &str,
        definition: &str,
    ) -> Option<Measure> {
        quotient(self.cash(above), self.cash(below), unit, definition)
    }

    pub(crate) fn per_hour(&self, value: &Known, hours: &Exact, definition: &str) -> Option<Measure> {
        quotient(self.cash(value), plain(hours.clone()), &format!("{} per GPU-hour", self.code()), definition)
    }

    /// What one unit of `currency` is worth in the report's, in `period`. `what` names the fact that is in it.
    pub(crate) fn rate_of(&self, currency: Currency, period: Period, what: impl FnOnce() -> String) -> Known {
        let own = self.currency.clone()?;
        match &self.exchange {
            Some(exchange) => exchange.rate(currency, period),
            None if own == currency => Ok(exact::whole(1)),
            None => Err(format!(
                "an exchange rate, since {} is in {currency} and the statements in {own}; give --currency",
                what()
            )),
        }
    }

    /// The same at the end of the report, for what is owned and owed.
    pub(crate) fn closing_rate_of(&self, currency: Currency, what: impl FnOnce() -> String) -> Known {
        self.rate_of(currency, self.question.last, what)
    }

    /// The pools and buckets in which the filter has any hours.
    pub(crate) fn occupied(&self) -> impl Iterator<Item = (&Bucket, &Pool)> {
        self.capacity
            .iter()
            .filter(|(_, tally)| tally.available.is_positive())
            .map(|((bucket, pool), _)| (&self.buckets[*bucket], pool))
    }

    /// The filter's part of something that is about `reach`, by available hours in one bucket or in all.
    pub(crate) fn share_of(&self, reach: Reach, bucket: Option<usize>) -> Exact {
        let available = |tallies: &Tallies| -> Exact {
            let reached = tallies.iter().filter(|((index, pool), _)| {
                bucket.is_none_or(|bucket| bucket == *index) && reach.covers(pool)
            });
            reached.map(|(_, tally)| &tally.available).sum()
        };
        let filter = &self.question.filter;
        let takes_all_of_it = filter.contract.is_none()
            && filter.model.as_ref().is_none_or(|model| reach.model == Some(model))
            && filter.site.as_ref().is_none_or(|site| reach.site == site);
        if takes_all_of_it {
            return exact::whole(1);
        }
        share(&available(&self.capacity), &available(&self.survey.supply)).min(exact::whole(1))
    }
}
