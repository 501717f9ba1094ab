//! What the utilization report is made from: hours and money by model and site, what is still owed, how
//! soon GPUs earned, and where a buyer's idle time goes. It measures, and leaves the ratios to the report.

mod backlog;
mod idle;
mod patterns;
mod ramp;
mod sales;
mod sizing;
mod supply;

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::context::{Context, Result};
use super::holdings::holdings_of;
use super::views::fleet_currency;
use crate::derive::Stay;
use crate::facts::Contract;
use crate::figures::{Activity, Hours};
use crate::values::exact::Exact;
use crate::values::{Currency, FactId, Millis, Model, Period, Span};

use backlog::add_backlog;
use ramp::{add_billed, ramps_of};
use sales::{add_sales, add_uses};
use supply::add_supply;

pub use backlog::Owed;
pub(crate) use idle::idle_habits;
pub use idle::{Advice, CoarseTime, Habits, Heading};
pub use ramp::Ramp;
pub use sales::Sale;

/// The GPUs of one model at one site, which is empty where the inventory gives none.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub model: Model,
    pub site: String,
}

#[derive(Debug, Clone, Default)]
pub struct Filter<'a> {
    pub model: Option<Model>,
    pub site: Option<String>,
    pub contract: Option<&'a Contract>,
    /// For a buyer, who must learn nothing of the fleet, not even how it is spread over sites.
    pub hides_fleet: bool,
}

impl Filter<'_> {
    pub fn takes(&self, pool: &Pool) -> bool {
        self.model.as_ref().is_none_or(|it| *it == pool.model)
            && self.site.as_ref().is_none_or(|it| *it == pool.site)
    }

    pub fn takes_all_pools(&self) -> bool {
        self.model.is_none() && self.site.is_none()
    }
}

/// The hours of hardware, allocated or not, or those of contracts.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// Of hardware, only the activity is filled in.
    pub hours: Hours,
    pub installed: Exact,
    pub available: Exact,
    /// Of hardware's available hours.
    pub list_value: Exact,
    pub kwh: Exact,
    /// Those that have a reading of energy.
    pub metered_hours: Exact,
    /// Of contracts, as are the rest.
    pub support_cost: Exact,
    pub training_hours: Exact,
    pub inference_hours: Exact,
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.hours += &other.hours;
        self.installed += &other.installed;
        self.available += &other.available;
        self.list_value += &other.list_value;
        self.kwh += &other.kwh;
        self.metered_hours += &other.metered_hours;
        self.support_cost += &other.support_cost;
        self.training_hours += &other.training_hours;
        self.inference_hours += &other.inference_hours;
    }
}

impl Tally {
    fn observe(&mut self, activity: &Activity) {
        self.hours.observe(activity);
        self.kwh += activity.readings.energy_kwh().unwrap_or_default();
        self.metered_hours += activity.readings.energy_observed.hours();
    }
}

/// By the index of a bucket of time, and pool.
pub type Tallies = BTreeMap<(usize, Pool), Tally>;

#[derive(Debug, Default)]
pub struct Survey<'a> {
    /// The whole fleet's, whatever the filter. It has activity only where the filter takes all of a pool.
    pub supply: Tallies,
    /// These three are only of what the filter takes.
    pub uses: Tallies,
    pub sales: Vec<Sale<'a>>,
    pub backlog: Vec<Owed>,
    /// `None` where the statements are in several.
    pub currency: Option<Currency>,
    /// From installation to service, for each GPU whose inventory gives the two apart.
    pub commissioning: BTreeMap<Pool, Vec<Millis>>,
    /// Of the assets that state an economic utilization. Empty for one contract.
    pub ramps: BTreeMap<FactId, Ramp>,
}

fn pool_of(context: &Context, stay: &Stay) -> Pool {
    Pool { model: context.book.resolve_model(&stay.model_name, None), site: stay.site.clone() }
}

/// Money is of the statements for `periods`. Hours are those that accrue in the sorted, disjoint `buckets`.
pub(crate) fn survey_pools<'a>(
    context: &Context<'a>,
    filter: &Filter<'a>,
    periods: (Period, Period),
    buckets: &[Span],
) -> Result<Survey<'a>> {
    let currency =
        filter.contract.map(|it| it.currency).or_else(|| fleet_currency(context, periods.0, periods.1));
    let mut survey = Survey { currency, ..Survey::default() };
    let (end, mut billed) =
        (buckets.last().map_or(context.now, |it| it.end), ramp::Billed::new(context.book, filter));
    if !filter.hides_fleet {
        add_supply(context, filter, buckets, &mut survey)?;
    }
    for contract in
        filter.contract.map_or_else(|| context.book.billed_contracts().collect(), |only| vec![only])
    {
        let holdings = holdings_of(context, contract)?;
        add_uses(context, &holdings, filter, buckets, &mut survey)?;
        add_sales(context, &holdings, filter, periods, &mut survey)?;
        // Where its own statements end, so that nothing is both revenue and backlog.
        let billed_to = contract.period_span(periods.1).end.min(context.now);
        add_backlog(context, &holdings, filter, billed_to, &mut survey)?;
        billed.iter_mut().for_each(|billed| add_billed(context, &holdings, &survey.supply, billed));
    }
    survey.ramps = billed.map(|billed| ramps_of(context, &billed, end)).transpose()?.unwrap_or_default();
    Ok(survey)
}
