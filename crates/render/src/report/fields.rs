//! The report's messages as lists of typed fields, so that one layout serves them all.
//! A field that is added to the proto and not listed here does not compile.

use std::borrow::Cow;

use gpuledger_api::v1;

use super::figure::Figure;

pub(super) enum Field<'a> {
    Figure(Figure<'a>),
    Text(Cow<'a, str>),
    /// One of a fixed set of names, such as `net_of_credits`.
    Keyword(&'a str),
    Sentences(&'a [String]),
    Table(Vec<Record<'a>>),
    Absent,
}

/// A message's fields by name, in the order of the proto.
pub(super) struct Record<'a> {
    pub(super) fields: Vec<(&'static str, Field<'a>)>,
}

impl<'a> Record<'a> {
    pub(super) fn figures(&self) -> impl Iterator<Item = (&'static str, Figure<'a>)> {
        self.fields.iter().filter_map(|(name, field)| match field {
            Field::Figure(figure) => Some((*name, *figure)),
            _ => None,
        })
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &[Record<'a>]> {
        self.fields.iter().filter_map(|(_, field)| match field {
            Field::Table(rows) if !rows.is_empty() => Some(rows.as_slice()),
            _ => None,
        })
    }
}

impl Field<'_> {
    /// The heading of a column of such fields.
    pub(super) fn heading(&self, name: &str) -> String {
        match self {
            Self::Figure(figure) => figure.heading(name),
            _ => Figure { measure: None }.heading(name),
        }
    }
}

pub(super) trait AsRecord {
    fn record(&self) -> Record<'_>;
}

pub(super) fn records<T: AsRecord>(rows: &[T]) -> Vec<Record<'_>> {
    rows.iter().map(AsRecord::record).collect()
}

/// One of the report's parts that are only figures, with perhaps one table.
pub(super) struct Part<'a> {
    pub(super) title: &'static str,
    /// The name of the worksheet that its table goes to.
    pub(super) worksheet: &'static str,
    pub(super) record: Record<'a>,
}

/// The parts that the report has, in the order in which they are shown.
pub(super) fn parts(report: &v1::Report) -> Vec<Part<'_>> {
    fn part<'a>(
        title: &'static str,
        worksheet: &'static str,
        message: &'a Option<impl AsRecord>,
    ) -> Option<Part<'a>> {
        message.as_ref().map(|message| Part { title, worksheet, record: message.record() })
    }
    // Every field is named, so that a new part cannot be forgotten. The others have layouts of their own.
    let v1::Report {
        clearing,
        concentration,
        mix,
        backlog,
        costs,
        margins,
        ramp,
        debt,
        stress,
        queues,
        first_period: _,
        last_period: _,
        time_zone: _,
        start_time: _,
        end_time: _,
        scope: _,
        money: _,
        stages: _,
        generations: _,
        trend: _,
        buyers: _,
        notes: _,
        method: _,
    } = report;
    let all = [
        part("Economic clearing", "Clearing", clearing),
        part("Concentration", "Customers", concentration),
        part("Mix", "Mix", mix),
        part("Queues", "Queues", queues),
        part("Backlog", "Backlog", backlog),
        part("Costs", "Cost levels", costs),
        part("Margins", "Margins", margins),
        part("Assets", "Assets", ramp),
        part("Debt and payback", "Debt", debt),
        part("Stress", "Stress", stress),
    ];
    all.into_iter().flatten().collect()
}

impl<'a> From<&'a Option<v1::Measure>> for Field<'a> {
    fn from(measure: &'a Option<v1::Measure>) -> Self {
        if measure.is_some() { Self::Figure(Figure::of(measure)) } else { Self::Absent }
    }
}

impl<'a> From<&'a String> for Field<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a Vec<String>> for Field<'a> {
    fn from(sentences: &'a Vec<String>) -> Self {
        Self::Sentences(sentences)
    }
}

fn keyword(name: &str) -> Field<'_> {
    Field::Keyword(name)
}

fn printed(value: &impl ToString) -> Field<'static> {
    Field::Text(value.to_string().into())
}

fn printed_if_any(value: &Option<impl ToString>) -> Field<'static> {
    value.as_ref().map_or(Field::Absent, printed)
}

fn table(rows: &[impl AsRecord]) -> Field<'_> {
    Field::Table(records(rows))
}

/// Implements [`AsRecord`] from a list of each message's fields. A field that is neither a measure nor text
/// names the function that converts it.
macro_rules! records {
    ($($message:ident { $($field:ident $(: $convert:ident)?),+ })+) => {$(
        impl AsRecord for v1::$message {
            fn record(&self) -> Record<'_> {
                let Self { $($field),+ } = self;
                Record { fields: vec![$((stringify!($field), Field::from($($convert)?($field)))),+] }
            }
        }
    )+};
}
records! {
    Money {
        list, discount, gross, downtime_credits, concessions, free_credits, net, prepaid, corrections, due,
        shortfall, one_off, undelivered, items: printed_if_any, items_net: printed_if_any
    }
    Stage {
        name, measure, conversion, scope, start_time: printed_if_any, end_time: printed_if_any, source,
        independent: printed, exclusions, coverage
    }
    Clearing {
        revenue_per_available_hour, gross_profit_per_available_hour, revenue_per_megawatt,
        gross_profit_per_megawatt, annualized_installed_cost, cover_of_annualized_cost, yield_on_cost,
        yield_after_depreciation, cost_of_capital, spread_over_cost_of_capital
    }
    Generation { model, basis: keyword, billable, reserved, technical, effective }
    Concentration { top_customer, top_five, customers: table }
    CustomerShare { customer, net, share }
    Mix { committed, on_demand, spot, training, inference, unlabelled }
    Queues { queues: table }
    Queue { model, job_gpus: printed, job_count: printed, waited, waited_with_room, free, mean_free }
    Backlog { total, cancellable, cancellable_share, remaining_tenor, open_pipeline }
    Costs { power, facility, network, support, platform, financing, power_coverage, levels: table }
    CostLevel { utilization, revenue, power, other_operating, financing, margin, cost_per_billed_hour }
    Margins { after_power, after_facility, after_network, after_support, after_platform, after_financing }
    Ramp { installation_to_service, assets: table }
    AssetFigures {
        asset, book_value, useful_life_left, warranty_left, economic_utilization, days_to_reach_it
    }
    DebtCover {
        outstanding, debt_service, debt_service_coverage, payback, break_even_utilization,
        break_even_on_capital, actual_utilization, underwritten_utilization,
        utilization_against_underwritten, rate_against_underwritten, book_value, borrowing_base, headroom,
        useful_life_left, warranty_left
    }
    Stress { cases: table }
    StressCase { utilization, rate, power_price, revenue, gross_profit, debt_service_coverage }
    TrendPoint { start, available, billable, occupancy, technical, net, effective }
    Buyer {
        contract, customer, verdict, active_of_billed, peak_allocated, mean_allocated, peak_active,
        mean_active, peak_to_mean, cost_per_billed_hour, cost_per_active_hour, cost_per_job,
        cost_per_request, cost_per_million_tokens, weeks: table, advice: table, other_idle, unobserved,
        not_measured
    }
    BuyerWeek { start, band: keyword, billed, active, unobserved, active_of_billed }
    Advice {
        heading, hours, cost, saving, saving_if_unreserved, gpu_count: printed,
        cheapest_gpu_count: printed_if_any, evidence, fix
    }
}
