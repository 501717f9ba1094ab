//! The six stages through which the report follows capacity, from demand to revenue.

use std::collections::BTreeSet;

use gpuledger_api::v1::{self, Measure};
use gpuledger_core::Span;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::Demand;
use gpuledger_core::reconcile::Hours;
use gpuledger_core::reconcile::utilization::Sale;
use num_traits::Signed;

use crate::books::{Books, active_hours, facts, money_of};
use crate::measure::{Bound, Bounded, Known, in_hours, known, plain, quotient, ratio};

impl<'a> Books<'_, 'a> {
    /// The requests that the filter takes. One that names no site or no contract is in no site's or
    /// contract's report.
    pub(super) fn demand(&self) -> Known<Vec<&'a Demand>> {
        let filter = &self.question.filter;
        let is_taken = |demand: &&Demand| {
            filter.model.as_ref().is_none_or(|model| *model == demand.model)
                && filter.site.as_ref().is_none_or(|site| *site == demand.site)
                && filter.contract.is_none_or(|contract| demand.contract.as_ref() == Some(&contract.id))
        };
        let taken: Vec<&Demand> = facts!(self, Demand).filter(is_taken).collect();
        if taken.is_empty() {
            return Err("[[demand]] entries of the pipeline".to_owned());
        }
        Ok(taken)
    }
}

pub(super) fn requested_hours(demand: &Demand, within: Span) -> Exact {
    in_hours(Span::new(demand.start, demand.end).clip(within).length())
        * exact::whole(demand.gpu_count.into())
}

/// The six stages, each with the scope and the dates of `report`.
pub(super) fn all(books: &Books, report: &v1::Report) -> Vec<v1::Stage> {
    let requested = requested_in_window(books);
    let mut stages = vec![
        demand_stage(books, &requested),
        contracted_stage(books, &requested),
        delivered_stage(books),
        occupancy_stage(books),
        active_stage(books),
        clearing_stage(books),
    ];
    for stage in &mut stages {
        stage.scope = report.scope.clone();
        stage.start_time = report.start_time;
        stage.end_time = report.end_time;
    }
    stages
}

fn requested_in_window(books: &Books) -> Known {
    let hours: Exact = books.demand()?.iter().map(|demand| requested_hours(demand, books.window)).sum();
    if hours.is_positive() { Ok(hours) } else { Err("[[demand]] entries for this time".to_owned()) }
}

fn contracted_hours(hours: &Hours) -> Exact {
    &hours.reserved + &hours.undelivered + &hours.overage
}

fn delivered_hours(hours: &Hours) -> Exact {
    contracted_hours(hours) - &hours.undelivered - &hours.down
}

/// The hours that were allocated and not down.
fn working_hours(hours: &Hours) -> Exact {
    &hours.allocated - &hours.down
}

fn sample_coverage(hours: &Hours) -> Option<Measure> {
    ratio(&(&hours.active + &hours.idle), &working_hours(hours), "observed ÷ allocated and not down")
}

/// How many statements these sales are parts of.
fn statement_count<'s>(sales: impl Iterator<Item = &'s Sale<'s>>) -> Exact {
    let statements: BTreeSet<_> = sales.map(|sale| (&sale.contract.id, sale.period)).collect();
    exact::whole(statements.len() as i128)
}

fn demand_stage(books: &Books, requested: &Known) -> v1::Stage {
    let demand = books.demand();
    let entries = demand.clone().unwrap_or_default();
    let sources: BTreeSet<&str> =
        entries.iter().map(|entry| entry.source.as_str()).filter(|source| !source.is_empty()).collect();
    let source = if sources.is_empty() {
        "The operator's pipeline".to_owned()
    } else {
        Vec::from_iter(sources).join("; ")
    };

    let contracts = books.contracts();
    let traced_count = contracts
        .keys()
        .filter(|id| entries.iter().any(|entry| entry.contract.as_ref() == Some(**id)))
        .count();
    v1::Stage {
        name: "demand_requested".to_owned(),
        source,
        independent: !entries.is_empty() && entries.iter().all(|entry| entry.independent),
        exclusions: "Requests that nobody entered. A request that was made twice counts twice.".to_owned(),
        measure: quotient(
            known(requested),
            plain(books.offered.available.clone()),
            "ratio",
            "GPU-hours requested, whether won, lost or open ÷ available GPU-hours",
        ),
        conversion: None,
        coverage: quotient(
            demand.and_then(|_| plain(exact::whole(traced_count as i128))),
            plain(exact::whole(contracts.len() as i128)),
            "ratio",
            "contracts that an entry of the pipeline names ÷ contracts with a statement",
        ),
        ..Default::default()
    }
}

fn contracted_stage(books: &Books, requested: &Known) -> v1::Stage {
    let contracted = contracted_hours(&books.used.hours);
    let sales = &books.survey.sales;
    v1::Stage {
        name: "capacity_contracted".to_owned(),
        source: "Contracts and allocations, as the operator entered them".to_owned(),
        exclusions: "Spares, and time added by rounding.".to_owned(),
        measure: ratio(
            &contracted,
            &books.offered.available,
            "GPU-hours reserved, delivered or not, or taken on demand or as spot ÷ available GPU-hours",
        ),
        conversion: quotient(plain(contracted), known(requested), "ratio", "contracted ÷ requested"),
        coverage: ratio(
            &statement_count(sales.iter().filter(|sale| sale.is_closed)),
            &statement_count(sales.iter()),
            "closed statements ÷ all statements",
        ),
        ..Default::default()
    }
}

fn delivered_stage(books: &Books) -> v1::Stage {
    let hours = &books.used.hours;
    let delivered = delivered_hours(hours);
    v1::Stage {
        name: "capacity_delivered".to_owned(),
        source: "Incidents from the operator and its collectors".to_owned(),
        exclusions: "Faults that nobody recorded, and downtime that a customer caused.".to_owned(),
        measure: ratio(
            &delivered,
            &books.offered.available,
            "contracted GPU-hours less those undelivered or down ÷ available GPU-hours",
        ),
        conversion: ratio(&delivered, &contracted_hours(hours), "delivered ÷ contracted"),
        coverage: sample_coverage(hours),
        ..Default::default()
    }
}

fn occupancy_stage(books: &Books) -> v1::Stage {
    let hours = &books.used.hours;
    v1::Stage {
        name: "occupancy".to_owned(),
        source: "Allocations from the operator's scheduler".to_owned(),
        exclusions: "Spares, and use under no contract. A GPU that is allocated and down counts.".to_owned(),
        measure: ratio(
            &hours.allocated,
            &books.offered.available,
            "allocated GPU-hours ÷ available GPU-hours",
        ),
        conversion: ratio(
            &working_hours(hours),
            &delivered_hours(hours),
            "allocated and not down ÷ delivered",
        ),
        coverage: sample_coverage(hours),
        ..Default::default()
    }
}

fn active_stage(books: &Books) -> v1::Stage {
    let hours = &books.used.hours;
    let active_over = |below: &Exact, definition| {
        quotient(known(&active_hours(hours)), plain(below.clone()), "ratio", definition)
            .bound(Bound::Lower, hours.unobserved.is_positive())
    };
    let exclusions =
        "Unobserved time, and work on GPUs that are not allocated. A running kernel counts, useful or not.";
    v1::Stage {
        name: "active_workload".to_owned(),
        source: "NVML samples from the operator's nodes".to_owned(),
        exclusions: exclusions.to_owned(),
        measure: active_over(
            &books.offered.available,
            "allocated GPU-hours × their utilization ÷ available GPU-hours",
        ),
        conversion: active_over(&working_hours(hours), "active ÷ allocated and not down"),
        coverage: sample_coverage(hours),
        ..Default::default()
    }
}

fn clearing_stage(books: &Books) -> v1::Stage {
    let hours = &books.used.hours;
    let net = books.net();
    let closed_net = books.exact(money_of(books.survey.sales.iter().filter(|sale| sale.is_closed)).net());
    v1::Stage {
        name: "economic_clearing".to_owned(),
        source: "The operator's statements".to_owned(),
        exclusions: "Corrections of earlier periods, and whether anyone has paid.".to_owned(),
        measure: books.per_hour(
            &books.net_without_items(),
            &books.offered.available,
            "net revenue without items ÷ available GPU-hours",
        ),
        conversion: quotient(
            books.cash(&books.net_without_items()),
            known(&active_hours(hours)),
            &format!("{} per GPU-hour", books.code()),
            "net revenue without items ÷ active GPU-hours",
        )
        .bound(Bound::Upper, hours.unobserved.is_positive()),
        coverage: books.money_ratio(
            &closed_net,
            &net,
            "ratio",
            "net revenue on closed statements ÷ all net revenue",
        ),
        ..Default::default()
    }
}
