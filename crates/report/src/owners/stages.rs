//! The six stages, side by side.

use std::collections::BTreeSet;

use gpuledger_api::v1::{self, Measure};
use gpuledger_core::Span;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::business::Demand;
use num_traits::Signed;

use crate::books::{Books, facts, money_of};
use crate::buyer::active_hours;
use crate::measure::{Bound, Bounded, Known, in_hours, known, plain, quotient, ratio};

impl<'a> Books<'_, 'a> {
    /// One that names no site or no contract is in no site's or contract's report.
    pub(crate) fn demand(&self) -> Known<Vec<&'a Demand>> {
        let filter = &self.question.filter;
        let is_taken = |it: &&Demand| {
            filter.model.as_ref().is_none_or(|model| *model == it.model)
                && filter.site.as_ref().is_none_or(|site| *site == it.site)
                && filter.contract.is_none_or(|contract| it.contract.as_ref() == Some(&contract.id))
        };
        Some(Vec::from_iter(facts!(self, Demand).filter(is_taken)))
            .filter(|all| !all.is_empty())
            .ok_or("[[demand]] entries of the pipeline".to_owned())
    }
}

pub(crate) fn requested_hours(demand: &Demand, within: Span) -> Exact {
    in_hours(Span::new(demand.start, demand.end).clip(within).length())
        * exact::whole(demand.gpu_count.into())
}

/// `texts` are its name, its source and its exclusions.
fn stage(
    report: &v1::Report,
    texts: [&str; 3],
    [measure, conversion, coverage]: [Option<Measure>; 3],
) -> v1::Stage {
    let [name, source, exclusions] = texts.map(str::to_owned);
    v1::Stage {
        name,
        measure,
        conversion,
        scope: report.scope.clone(),
        start_time: report.start_time,
        end_time: report.end_time,
        source,
        independent: false,
        exclusions,
        coverage,
    }
}

fn demand_stage(books: &Books, report: &v1::Report, requested: &Known) -> v1::Stage {
    let (demand, contracts) = (books.demand(), books.contracts());
    let all = demand.clone().unwrap_or_default();
    let sources: BTreeSet<&str> =
        all.iter().map(|it| it.source.as_str()).filter(|it| !it.is_empty()).collect();
    let source = if sources.is_empty() {
        "The operator's pipeline".to_owned()
    } else {
        Vec::from_iter(sources).join("; ")
    };
    let traced =
        contracts.keys().filter(|id| all.iter().any(|it| it.contract.as_ref() == Some(**id))).count();
    let [traced, count] = [traced, contracts.len()].map(|it| exact::whole(it as i128));
    let measures = [
        quotient(
            known(requested),
            plain(books.offered.available.clone()),
            "ratio",
            "GPU-hours requested, whether won, lost or open ÷ available GPU-hours",
        ),
        None,
        quotient(
            demand.and_then(|_| plain(traced)),
            plain(count),
            "ratio",
            "contracts that an entry of the pipeline names ÷ contracts with a statement",
        ),
    ];
    let stage = stage(
        report,
        [
            "demand_requested",
            &source,
            "Requests that nobody entered. A request that was made twice counts twice.",
        ],
        measures,
    );
    v1::Stage { independent: !all.is_empty() && all.iter().all(|it| it.independent), ..stage }
}

pub(crate) fn all(books: &Books, report: &v1::Report) -> Vec<v1::Stage> {
    let (hours, available, active, net) =
        (&books.used.hours, &books.offered.available, active_hours(&books.used.hours), books.net());
    let requested: Known = books.demand().and_then(|all| {
        let hours = Some(all.iter().map(|it| requested_hours(it, books.window)).sum());
        hours.filter(Signed::is_positive).ok_or("[[demand]] entries for this time".to_owned())
    });
    let contracted = &hours.reserved + &hours.undelivered + &hours.overage;
    let (delivered, working) =
        (&contracted - &hours.undelivered - &hours.down, &hours.allocated - &hours.down);
    let is_partial = hours.unobserved.is_positive();
    let observed = || ratio(&(&hours.active + &hours.idle), &working, "observed ÷ allocated and not down");
    let statements = |is_counted: fn(bool) -> bool| {
        let counted = books.survey.sales.iter().filter(|it| is_counted(it.is_closed));
        exact::whole(counted.map(|it| (&it.contract.id, it.period)).collect::<BTreeSet<_>>().len() as i128)
    };
    let closed_net = books.exact(money_of(books.survey.sales.iter().filter(|it| it.is_closed)).net());
    let of_active = |below: &Exact, definition| {
        quotient(known(&active), plain(below.clone()), "ratio", definition).bound(Bound::Lower, is_partial)
    };
    vec![
        demand_stage(books, report, &requested),
        stage(
            report,
            [
                "capacity_contracted",
                "Contracts and allocations, as the operator entered them",
                "Spares, and time added by rounding.",
            ],
            [
                ratio(
                    &contracted,
                    available,
                    "GPU-hours reserved, delivered or not, or taken on demand or as spot ÷ available GPU-hours",
                ),
                quotient(plain(contracted.clone()), known(&requested), "ratio", "contracted ÷ requested"),
                ratio(
                    &statements(|is_closed| is_closed),
                    &statements(|_| true),
                    "closed statements ÷ all statements",
                ),
            ],
        ),
        stage(
            report,
            [
                "capacity_delivered",
                "Incidents from the operator and its collectors",
                "Faults that nobody recorded, and downtime that a customer caused.",
            ],
            [
                ratio(
                    &delivered,
                    available,
                    "contracted GPU-hours less those undelivered or down ÷ available GPU-hours",
                ),
                ratio(&delivered, &contracted, "delivered ÷ contracted"),
                observed(),
            ],
        ),
        stage(
            report,
            [
                "occupancy",
                "Allocations from the operator's scheduler",
                "Spares, and use under no contract. A GPU that is allocated and down counts.",
            ],
            [
                ratio(&hours.allocated, available, "allocated GPU-hours ÷ available GPU-hours"),
                ratio(&working, &delivered, "allocated and not down ÷ delivered"),
                observed(),
            ],
        ),
        stage(
            report,
            [
                "active_workload",
                "NVML samples from the operator's nodes",
                "Unobserved time, and work on GPUs that are not allocated. A running kernel counts, useful or not.",
            ],
            [
                of_active(available, "allocated GPU-hours × their utilization ÷ available GPU-hours"),
                of_active(&working, "active ÷ allocated and not down"),
                observed(),
            ],
        ),
        stage(
            report,
            [
                "economic_clearing",
                "The operator's statements",
                "Corrections of earlier periods, and whether anyone has paid.",
            ],
            [
                books.per_hour(&net, available, "net revenue ÷ available GPU-hours"),
                quotient(
                    books.cash(&net),
                    known(&active),
                    &format!("{} per GPU-hour", books.code()),
                    "net revenue ÷ active GPU-hours",
                )
                .bound(Bound::Upper, is_partial),
                books.money_ratio(
                    &closed_net,
                    &net,
                    "ratio",
                    "net revenue on closed statements ÷ all net revenue",
                ),
            ],
        ),
    ]
}
