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
use crate::books::{Books, active_hours, gpu_money_of, money_of, total};
use crate::measure::{HOURS, Known, figure, known, lengths, plain, quotient, ratio, share};

const CUSTOMERS_LISTED: usize = 10;

/// A way to count revenue: its name, and the credits that it takes off.
type Basis = (&'static str, fn(&Money) -> Amount);

const BASES: [Basis; 5] = [
    ("gross", |_| Amount::ZERO),
    ("net_of_downtime_credits", |money| money.downtime_credits),
    ("net_of_concessions", |money| money.concessions),
    ("net_of_free_credits", |money| money.free_credits),
    ("net_of_all", |money| money.downtime_credits + money.concessions + money.free_credits),
];

/// Technical utilization: active ÷ observed hours.
fn technical(Tally { hours, .. }: &Tally) -> Option<Measure> {
    quotient(known(&active_hours(hours)), plain(&hours.active + &hours.idle), "ratio", "")
}

impl Books<'_, '_> {
    /// Effective utilization: `earned` ÷ the value at list prices, as the statements and the fleet view have
    /// it.
    fn effective(&self, earned: Amount, money: &Money, offered: &Tally) -> Option<Measure> {
        let list_value = match self.question.filter.contract {
            Some(_) => self.exact(money.available_list_value()),
            None if offered.list_value.is_zero() && offered.available.is_positive() => {
                Err("a list price, as a [[price]]".to_owned())
            }
            None => Ok(offered.list_value.clone()),
        };
        self.money_ratio(&self.exact(earned), &list_value, "ratio", "")
    }

    /// The sums of the capacity and of the contracts' hours, over the buckets and pools that are wanted.
    fn tallies_where(&self, is_wanted: impl Fn(usize, &Pool) -> bool) -> [Tally; 2] {
        let of = |tallies: &Tallies| {
            total(
                tallies.iter().filter(|((bucket, pool), _)| is_wanted(*bucket, pool)).map(|(_, tally)| tally),
            )
        };
        [of(&self.capacity), of(&self.survey.uses)]
    }

    /// The sum of a `part` of each entry of the backlog.
    pub(super) fn owed(&self, part: impl Fn(&Owed) -> Exact) -> Known {
        let mut sum = exact::zero();
        for owed in &self.survey.backlog {
            sum +=
                part(owed) * self.closing_rate_of(owed.currency, || "a contract with backlog".to_owned())?;
        }
        Ok(sum)
    }

    /// The part of `gross` that is still paid after `credits`.
    fn paid_part(&self, gross: Amount, credits: Amount) -> Known {
        if credits == Amount::ZERO {
            return Ok(exact::whole(1));
        }
        Ok(exact::whole(1) - share(&self.exact(credits)?, &self.exact(gross)?))
    }
}

/// The utilizations of each model, and then of all together, on each basis.
pub(super) fn generations(books: &Books) -> Vec<v1::Generation> {
    let models: BTreeSet<&Model> =
        books.capacity.keys().chain(books.survey.uses.keys()).map(|(_, pool)| &pool.model).collect();
    let mut rows = Vec::new();
    for model in models.into_iter().map(Some).chain([None]) {
        let [offered, used] = books.tallies_where(|_, pool| model.is_none_or(|model| *model == pool.model));
        let sales = books
            .survey
            .sales
            .iter()
            .filter(|sale| model.is_none() || sale.pool.as_ref().map(|pool| &pool.model) == model);
        let money = gpu_money_of(sales);

        for (basis, credits) in BASES {
            // A credit gives back its part of what was charged, and so that part of the hours.
            let paid = books.paid_part(money.gross, credits(&money));
            let of_available = |hours: &Exact| {
                let paid_hours = paid.clone().map(|paid| hours * paid);
                quotient(known(&paid_hours), plain(offered.available.clone()), "ratio", "")
            };
            rows.push(v1::Generation {
                model: model.map(ToString::to_string).unwrap_or_default(),
                basis: basis.to_owned(),
                billable: of_available(&used.hours.billable()),
                reserved: of_available(&used.hours.reserved),
                technical: technical(&offered),
                effective: books.effective(money.gross + money.shortfall - credits(&money), &money, &offered),
            });
        }
    }
    rows
}

/// The largest customers' shares of net revenue. Contracts with the same `customer` count together.
pub(super) fn concentration(books: &Books) -> v1::Concentration {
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
    let top = |count: usize| ranked.iter().take(count).map(|(_, net)| *net).sum();
    let listed = |(customer, net): &(&str, Amount)| v1::CustomerShare {
        customer: (*customer).to_owned(),
        net: books.amount(&books.exact(*net), ""),
        share: of_net(*net, ""),
    };
    let customers = match books.currency {
        Ok(_) => ranked.iter().take(CUSTOMERS_LISTED).map(listed).collect(),
        // Sums in several currencies cannot be ranked.
        Err(_) => Vec::new(),
    };
    v1::Concentration {
        top_customer: of_net(top(1), "the largest customer's net revenue ÷ all net revenue"),
        top_five: of_net(top(5), "the five largest customers' net revenue ÷ all net revenue"),
        customers,
    }
}

/// How gross divides among kinds of charge, and allocated hours among workloads.
pub(super) fn mix(books: &Books) -> v1::Mix {
    let sales = &books.survey.sales;
    let used = &books.used;
    // `kind` is an index into `Sale::gross_by_kind`.
    let of_gross = |kind: usize, definition| {
        books.money_ratio(
            &books.exact(sales.iter().map(|sale| sale.gross_by_kind[kind]).sum()),
            &books.exact(gpu_money_of(sales).gross),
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

pub(super) fn backlog(books: &Books) -> v1::Backlog {
    let total = books.owed(|owed| owed.value.clone());
    let cancellable = books.owed(|owed| &owed.value - &owed.firm);
    let future = Span::open_ended(books.window.end, None);
    let open: Known = books.demand().map(|all| {
        let open = all.iter().filter(|demand| demand.state == DemandState::Open);
        open.map(|demand| requested_hours(demand, future)).sum()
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
            books.cash(&books.owed(|owed| &owed.value * lengths(owed.remaining, DAY))),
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

/// A point for each week of a report on one month, and otherwise for each month that has begun.
pub(super) fn trend(books: &Books) -> Vec<v1::TrendPoint> {
    let question = books.question;
    let tallies_in = |span: Span| books.tallies_where(|bucket, _| span.encloses(books.buckets[bucket].span));
    let mut points = Vec::new();
    if question.first == question.last {
        for week in question.zone.weeks(books.window) {
            let [offered, used] = tallies_in(week);
            let start = question.zone.local(week.start).date().to_string();
            points.push(trend_point(start, &offered, &used));
        }
        return points;
    }

    for period in question.first.through(question.last) {
        let month = question.month(period, books.ledger.now);
        if month.is_empty() {
            continue;
        }
        let [offered, used] = tallies_in(month);
        let money = money_of(books.survey.sales.iter().filter(|sale| sale.period == period));
        points.push(v1::TrendPoint {
            net: books.amount(&books.exact(money.net()), ""),
            effective: books.effective(money.recurring_net(), &money, &offered),
            ..trend_point(period.to_string(), &offered, &used)
        });
    }
    points
}

/// A point with only the figures that hours give, since money is known only by the month.
fn trend_point(start: String, offered: &Tally, used: &Tally) -> v1::TrendPoint {
    v1::TrendPoint {
        start,
        available: figure(plain(offered.available.clone()), HOURS, ""),
        billable: ratio(&used.hours.billable(), &offered.available, ""),
        occupancy: ratio(&used.hours.allocated, &offered.available, ""),
        technical: technical(offered),
        net: None,
        effective: None,
    }
}
