//! Gathers the hours, money, backlog and ramps that a report needs, in one pass over the contracts.

use std::collections::BTreeMap;

use super::backlog::{Owed, add_backlog};
use super::pools::{Filter, Pool};
use super::queues::{Queue, Waiting};
use super::ramp::{Billed, Ramp, add_billed, ramps_of};
use super::sales::{Sale, add_sales};
use super::supply::add_supply;
use super::tally::Tallies;
use super::uses::add_uses;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::holdings_of;
use crate::reconcile::views::fleet_currency;
use crate::values::{Currency, FactId, Millis, Period, Span};

/// The measurements behind one report.
#[derive(Debug, Default)]
pub struct Survey<'a> {
    /// The whole fleet's hours, whatever the filter. Activity is filled in only where the filter takes all of
    /// a pool.
    pub supply: Tallies,
    /// The contracts' hours. Like `sales` and `backlog`, it has only what the filter takes.
    pub uses: Tallies,
    pub sales: Vec<Sale<'a>>,
    pub backlog: Vec<Owed>,
    /// The currency of the supply's list value: the statements' or, where they are in several, the filter's.
    pub currency: Option<Currency>,
    /// The time from installation to service, for each GPU whose inventory gives the two apart.
    pub commissioning: BTreeMap<Pool, Vec<Millis>>,
    /// The ramp of each asset that states an economic utilization. Empty for one contract.
    pub ramps: BTreeMap<FactId, Ramp>,
    /// Empty for a buyer, who must not learn what stood free.
    pub queues: Vec<Queue>,
}

/// Takes money from the statements for `periods`, and hours from the sorted, disjoint `buckets`.
pub(crate) fn survey_pools<'a>(
    context: &Context<'a>,
    filter: &Filter<'a>,
    periods: (Period, Period),
    buckets: &[Span],
) -> Result<Survey<'a>> {
    let (first, last) = periods;
    let currency = match filter.contract {
        Some(contract) => Some(contract.currency),
        None => fleet_currency(context, first, last).or(filter.currency),
    };
    let mut survey = Survey { currency, ..Survey::default() };
    let mut billed = Billed::new(context.book, filter);
    if !filter.hides_fleet {
        add_supply(context, filter, buckets, &mut survey)?;
    }

    let window = buckets.iter().copied().reduce(Span::hull).filter(|_| !filter.hides_fleet);
    let mut waiting = Waiting::default();
    let contracts = match filter.contract {
        Some(only) => vec![only],
        None => context.book.billed_contracts().collect(),
    };
    for contract in contracts {
        let holdings = holdings_of(context, contract)?;
        add_uses(context, &holdings, filter, buckets, &mut survey)?;
        add_sales(context, &holdings, filter, first, last, &mut survey)?;
        // The backlog starts where the contract's own statements end, so that nothing is also revenue.
        let billed_to = contract.period_span(last).end.min(context.now);
        add_backlog(context, &holdings, filter, billed_to, &mut survey)?;
        if let Some(window) = window {
            waiting.add(context, &holdings, filter, window)?;
        }
        if let Some(billed) = &mut billed {
            add_billed(context, &holdings, &survey.supply, billed);
        }
    }

    survey.queues = waiting.queues(context, filter, window.unwrap_or_default())?;
    if let Some(billed) = &billed {
        let end = buckets.last().map_or(context.now, |bucket| bucket.end);
        survey.ramps = ramps_of(context, billed, end)?;
    }
    Ok(survey)
}
