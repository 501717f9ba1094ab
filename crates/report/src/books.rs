//! The survey, as the filter sees it, and its share of the facts that are about more than that.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::v1::Measure;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::Business;
use gpuledger_core::facts::{Contract, Kind};
use gpuledger_core::reconcile::Money;
use gpuledger_core::reconcile::utilization::{Pool, Sale, Survey, Tallies, Tally};
use gpuledger_core::{Amount, ContractId, Currency, Instant, Model, Period, Span, TelemetryError};
use num_traits::{Signed, Zero};

use crate::measure::{Known, Part, cash, figure, plain, quotient, share};
use crate::question::{Ledger, Question};

/// Every standing fact of one of the report's kinds.
macro_rules! facts {
    ($books:expr, $kind:ident) => {
        $books.ledger.book.business(gpuledger_core::facts::Kind::$kind).filter_map(|fact| match fact {
            gpuledger_core::facts::business::Business::$kind(it) => Some(it),
            _ => None,
        })
    };
}
pub(crate) use facts;

/// A stretch within one month, in which no tariff or cost changes.
pub(crate) struct Bucket {
    pub(crate) span: Span,
    pub(crate) period: Period,
    /// The whole of that month.
    pub(crate) month: Span,
}

pub(crate) struct Books<'b, 'a> {
    pub(crate) ledger: &'b Ledger<'a>,
    pub(crate) question: &'b Question<'a>,
    pub(crate) window: Span,
    pub(crate) buckets: Vec<Bucket>,
    pub(crate) survey: Survey<'a>,
    /// What the filter takes of the hardware or, for one contract, what is set aside for it.
    pub(crate) capacity: Tallies,
    /// The sums of that, and of the contracts' hours.
    pub(crate) offered: Tally,
    pub(crate) used: Tally,
    pub(crate) currency: Known<Currency>,
}

pub(crate) fn total<'t>(tallies: impl IntoIterator<Item = &'t Tally>) -> Tally {
    tallies.into_iter().fold(Tally::default(), |mut sum, it| {
        sum += it;
        sum
    })
}

pub(crate) fn money_of<'s>(sales: impl IntoIterator<Item = &'s Sale<'s>>) -> Money {
    sales.into_iter().fold(Money::default(), |mut sum, it| {
        sum += it.money;
        sum
    })
}

/// Whether a fact about this model and site is about `pool`.
pub(crate) fn reaches((model, site): (Option<&Model>, &str), pool: &Pool) -> bool {
    model.is_none_or(|it| *it == pool.model) && (site.is_empty() || site == pool.site)
}

pub(crate) fn describe(pool: &Pool) -> String {
    if pool.site.is_empty() { pool.model.to_string() } else { format!("{} at {}", pool.model, pool.site) }
}

fn buckets(ledger: &Ledger, question: &Question) -> Vec<Bucket> {
    let changes = |fact: &Business| match fact {
        Business::Power(it) => [it.start, None],
        Business::Cost(it) => [it.start, it.end],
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
    let of_period = |period: Period| {
        let (month, so_far) = (question.month(period, Instant::NEVER), question.month(period, ledger.now));
        let inner = edges.iter().copied().filter(|it| so_far.contains(*it));
        let edges = Vec::from_iter(inner.chain([so_far.start, so_far.end]).collect::<BTreeSet<_>>());
        Vec::from_iter(edges.windows(2).map(|pair| Bucket {
            span: Span::new(pair[0], pair[1]),
            period,
            month,
        }))
    };
    question.first.through(question.last).flat_map(of_period).collect()
}

impl<'b, 'a> Books<'b, 'a> {
    pub(crate) fn new(ledger: &'b Ledger<'a>, question: &'b Question<'a>) -> Result<Self, TelemetryError> {
        let (buckets, filter) = (buckets(ledger, question), &question.filter);
        let survey = ledger.reconciler.survey(
            filter,
            (question.first, question.last),
            &Vec::from_iter(buckets.iter().map(|it| it.span)),
        )?;
        let source = if filter.contract.is_some() { &survey.uses } else { &survey.supply };
        let capacity: Tallies = source
            .iter()
            .filter(|((_, pool), _)| filter.takes(pool))
            .map(|(key, it)| (key.clone(), it.clone()))
            .collect();
        let sold_in: BTreeSet<Currency> = survey.sales.iter().map(|it| it.contract.currency).collect();
        let currency = if sold_in.len() == 1 { sold_in.first().copied() } else { survey.currency };
        let currency = currency.ok_or(
            "exchange rates, since the statements are in several currencies; filter until they are in one"
                .to_owned(),
        );
        let (offered, used) = (total(capacity.values()), total(survey.uses.values()));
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
        })
    }

    pub(crate) fn contracts(&self) -> BTreeMap<&'a ContractId, &'a Contract> {
        self.survey.sales.iter().map(|it| (&it.contract.id, it.contract)).collect()
    }

    pub(crate) fn money_by_currency(&self) -> BTreeMap<Currency, Money> {
        let mut all: BTreeMap<Currency, Money> = BTreeMap::new();
        self.survey.sales.iter().for_each(|it| *all.entry(it.contract.currency).or_default() += it.money);
        all
    }

    pub(crate) fn exact(&self, amount: Amount) -> Known {
        Ok(self.currency.clone()?.exact(amount))
    }

    pub(crate) fn net(&self) -> Known {
        self.exact(money_of(&self.survey.sales).net())
    }

    /// The billable hours that the statements' money is for.
    pub(crate) fn stated_hours(&self) -> Exact {
        self.survey.sales.iter().map(|it| &it.billable).sum()
    }

    pub(crate) fn code(&self) -> String {
        self.currency.as_ref().map_or("money".to_owned(), ToString::to_string)
    }

    pub(crate) fn cash(&self, value: &Known) -> Known<Part> {
        cash(&self.currency, value)
    }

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

    /// `what` names a fact that is in `currency`.
    pub(crate) fn check_currency(&self, currency: Currency, what: impl FnOnce() -> String) -> Known<()> {
        let own = self.currency.clone()?;
        if own == currency {
            Ok(())
        } else {
            Err(format!("an exchange rate, since {} is in {currency} and the statements in {own}", what()))
        }
    }

    /// The pools and buckets in which the filter has any hours.
    pub(crate) fn occupied(&self) -> impl Iterator<Item = (&Bucket, &Pool)> {
        self.capacity
            .iter()
            .filter(|(_, it)| it.available.is_positive())
            .map(|((bucket, pool), _)| (&self.buckets[*bucket], pool))
    }

    /// The filter's part of something that is about this model and site: its part of their available hours.
    pub(crate) fn share_of(&self, reach: (Option<&Model>, &str), bucket: Option<usize>) -> Exact {
        let hours = |tallies: &Tallies| -> Exact {
            let reached = tallies
                .iter()
                .filter(|((index, pool), _)| bucket.is_none_or(|it| it == *index) && reaches(reach, pool));
            reached.map(|(_, it)| &it.available).sum()
        };
        let (filter, whole) = (&self.question.filter, hours(&self.survey.supply));
        let is_within = filter.contract.is_none()
            && filter.model.as_ref().is_none_or(|it| reach.0 == Some(it))
            && filter.site.as_ref().is_none_or(|it| reach.1 == it);
        if is_within || whole.is_zero() {
            exact::whole(is_within.into())
        } else {
            share(&hours(&self.capacity), &whole).min(exact::whole(1))
        }
    }
}
