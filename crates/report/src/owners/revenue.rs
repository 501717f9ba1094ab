//! Where the revenue comes from, what is still to come, and how it has moved.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::v1::{self, Measure};
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::DemandState;
use gpuledger_core::reconcile::Money;
use gpuledger_core::reconcile::utilization::{Owed, Pool, Tallies, Tally};
use gpuledger_core::{Amount, DAY, Model, Span};
use num_traits::{Signed, Zero};

use super::stages::requested_hours;
use crate::books::{Books, money_of, total};
use crate::buyer::active_hours;
use crate::measure::{HOURS, Known, figure, known, lengths, plain, quotient, ratio, share};

const CUSTOMERS_LISTED: usize = 10;

/// A name, and the credits that it takes off.
type Basis = (&'static str, fn(&Money) -> Amount);

const BASES: [Basis; 5] = [
    ("gross", |_| Amount::ZERO),
    ("net_of_downtime_credits", |it| it.downtime_credits),
    ("net_of_concessions", |it| it.concessions),
    ("net_of_free_credits", |it| it.free_credits),
    ("net_of_all", |it| it.downtime_credits + it.concessions + it.free_credits),
];

fn technical(Tally { hours, .. }: &Tally) -> Option<Measure> {
    quotient(known(&active_hours(hours)), plain(&hours.active + &hours.idle), "ratio", "")
}

impl Books<'_, '_> {
    /// As the statements and the fleet view have it.
    fn effective(&self, earned: Amount, money: &Money, offered: &Tally) -> Option<Measure> {
        let list_value = match self.question.filter.contract {
            Some(_) => self.exact(money.list() + money.spare_list_value),
            None if offered.list_value.is_zero() && offered.available.is_positive() => {
                Err("a list price, as a [[price]]".to_owned())
            }
            None => Ok(offered.list_value.clone()),
        };
        self.money_ratio(&self.exact(earned), &list_value, "ratio", "")
    }

    fn tallies_where(&self, is_wanted: impl Fn(usize, &Pool) -> bool) -> [Tally; 2] {
        let of = |tallies: &Tallies| {
            total(tallies.iter().filter(|((bucket, pool), _)| is_wanted(*bucket, pool)).map(|it| it.1))
        };
        [of(&self.capacity), of(&self.survey.uses)]
    }

    /// The sum of a `part` of each entry of the backlog.
    pub(crate) fn owed(&self, part: impl Fn(&Owed) -> Exact) -> Known {
        self.survey
            .backlog
            .iter()
            .map(|it| {
                self.check_currency(it.currency, || "a contract with backlog".to_owned()).map(|()| part(it))
            })
            .sum()
    }
}

pub(crate) fn generations(books: &Books) -> Vec<v1::Generation> {
    let models: BTreeSet<&Model> =
        books.capacity.keys().chain(books.survey.uses.keys()).map(|(_, pool)| &pool.model).collect();
    let rows = |model: Option<&Model>| {
        let [offered, used] = books.tallies_where(|_, pool| model.is_none_or(|it| *it == pool.model));
        let money = money_of(
            books
                .survey
                .sales
                .iter()
                .filter(|it| model.is_none() || it.pool.as_ref().map(|it| &it.model) == model),
        );
        BASES.map(|(basis, credits)| {
            // A credit gives back its part of what was charged, and so that part of the hours.
            let paid: Known = match credits(&money) {
                Amount::ZERO => Ok(exact::whole(1)),
                credited => books
                    .exact(credited)
                    .and_then(|it| Ok(exact::whole(1) - share(&it, &books.exact(money.gross)?))),
            };
            let of_available = |hours: &Exact| {
                quotient(
                    known(&paid.clone().map(|paid| hours * paid)),
                    plain(offered.available.clone()),
                    "ratio",
                    "",
                )
            };
            v1::Generation {
                model: model.map(ToString::to_string).unwrap_or_default(),
                basis: basis.to_owned(),
                billable: of_available(&used.hours.billable()),
                reserved: of_available(&used.hours.reserved),
                technical: technical(&offered),
                effective: books.effective(money.gross + money.shortfall - credits(&money), &money, &offered),
            }
        })
    };
    models.into_iter().map(Some).chain([None]).flat_map(rows).collect()
}

/// Contracts with the same `customer` are one customer's.
pub(crate) fn concentration(books: &Books) -> v1::Concentration {
    let mut by_customer: BTreeMap<&str, Amount> = BTreeMap::new();
    for sale in &books.survey.sales {
        let name = if sale.contract.customer.is_empty() {
            sale.contract.id.as_str()
        } else {
            &sale.contract.customer
        };
        *by_customer.entry(name).or_default() += sale.money.net();
    }
    let mut ranked = Vec::from_iter(by_customer);
    ranked.sort_by_key(|(_, net)| Reverse(*net));
    let of_net =
        |part: Amount, definition| books.money_ratio(&books.exact(part), &books.net(), "ratio", definition);
    let top = |count: usize| ranked.iter().take(count).map(|it| it.1).sum();
    let listed = |(customer, net): &(&str, Amount)| v1::CustomerShare {
        customer: (*customer).to_owned(),
        net: books.amount(&books.exact(*net), ""),
        share: of_net(*net, ""),
    };
    v1::Concentration {
        top_customer: of_net(top(1), "the largest customer's net revenue ÷ all net revenue"),
        top_five: of_net(top(5), "the five largest customers' net revenue ÷ all net revenue"),
        customers: ranked
            .iter()
            .take(CUSTOMERS_LISTED)
            .filter(|_| books.currency.is_ok())
            .map(listed)
            .collect(),
    }
}

pub(crate) fn mix(books: &Books) -> v1::Mix {
    let (sales, used) = (&books.survey.sales, &books.used);
    let of_gross = |kind: usize, definition| {
        books.money_ratio(
            &books.exact(sales.iter().map(|it| it.gross_by_kind[kind]).sum()),
            &books.exact(money_of(sales).gross),
            "ratio",
            definition,
        )
    };
    let labelled = &used.training_hours + &used.inference_hours;
    let whole = used.hours.allocated.clone().max(labelled.clone());
    let of_allocated = |hours: &Exact, definition| {
        let hours = if labelled.is_zero() && whole.is_positive() {
            Err("allocations whose workload is training or inference".to_owned())
        } else {
            plain(hours.clone())
        };
        quotient(hours, plain(whole.clone()), "ratio", definition)
    };
    v1::Mix {
        committed: of_gross(0, "charges for reservations, and for on-demand use within a commitment ÷ gross"),
        on_demand: of_gross(1, "charges for other overage and on-demand use ÷ gross"),
        spot: of_gross(2, "charges for spot use ÷ gross"),
        training: of_allocated(&used.training_hours, "GPU-hours allocated to training ÷ allocated"),
        inference: of_allocated(&used.inference_hours, "GPU-hours allocated to inference ÷ allocated"),
        unlabelled: ratio(
            &(&whole - labelled),
            &whole,
            "GPU-hours with another workload or none ÷ allocated",
        ),
    }
}

pub(crate) fn backlog(books: &Books) -> v1::Backlog {
    let (total, cancellable) = (books.owed(|it| it.value.clone()), books.owed(|it| &it.value - &it.firm));
    let future = Span::open_ended(books.window.end, None);
    let open: Known = books.demand().map(|all| {
        all.iter().filter(|it| it.state == DemandState::Open).map(|it| requested_hours(it, future)).sum()
    });
    v1::Backlog {
        total: books.amount(
            &total,
            "reservations and commitments that are signed and not yet billed; one with no end counts only \
             for its notice",
        ),
        cancellable: books.amount(&cancellable, "what of that lies beyond a contract's cancellation notice"),
        cancellable_share: books.money_ratio(&cancellable, &total, "ratio", "cancellable ÷ total"),
        remaining_tenor: quotient(
            books.cash(&books.owed(|it| &it.value * lengths(it.remaining, DAY))),
            books.cash(&total),
            "days",
            "each part of the backlog × its days left ÷ total",
        ),
        open_pipeline: figure(
            known(&open),
            HOURS,
            "future GPU-hours that are requested and neither won nor lost; no part of the backlog",
        ),
    }
}

pub(crate) fn trend(books: &Books) -> Vec<v1::TrendPoint> {
    let (question, now) = (books.question, books.ledger.now);
    let point = |start: String, span: Span| {
        let [offered, used] = books.tallies_where(|bucket, _| span.encloses(books.buckets[bucket].span));
        let (billable, occupancy) = (
            ratio(&used.hours.billable(), &offered.available, ""),
            ratio(&used.hours.allocated, &offered.available, ""),
        );
        (
            v1::TrendPoint {
                start,
                available: figure(plain(offered.available.clone()), HOURS, ""),
                billable,
                occupancy,
                technical: technical(&offered),
                net: None,
                effective: None,
            },
            offered,
        )
    };
    if question.first == question.last {
        return question
            .zone
            .weeks(books.window)
            .into_iter()
            .map(|week| point(question.zone.local(week.start).date().to_string(), week).0)
            .collect();
    }
    let of_month = |period| {
        let (point, offered) = point(format!("{period}"), question.month(period, now));
        let money = money_of(books.survey.sales.iter().filter(|it| it.period == period));
        v1::TrendPoint {
            net: books.amount(&books.exact(money.net()), ""),
            effective: books.effective(money.recurring_net(), &money, &offered),
            ..point
        }
    };
    question
        .first
        .through(question.last)
        .filter(|period| !question.month(*period, now).is_empty())
        .map(of_month)
        .collect()
}
