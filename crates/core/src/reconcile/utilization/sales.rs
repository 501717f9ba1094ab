//! Contracts' hours and money, by pool. A statement knows no sites, so what is not a particular GPU's
//! is shared among them by the hours that the contract held in each.

use std::collections::BTreeMap;

use num_traits::Zero;

use super::backlog::unspent_commitment;
use super::{Filter, Pool, Survey, Tallies, Tally, pool_of};
use crate::facts::{AllocationKind, Contract};
use crate::figures::{Activity, HourKind, Hours, Money};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, observe_gpu, portions_of};
use crate::reconcile::pricing::{Charges, period_charges, priced};
use crate::reconcile::views::drafted_bills;
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Currency, GpuTime, Model, Period, Span, spread};

/// A part of a statement. A statement's parts add up to it exactly.
#[derive(Debug, Clone)]
pub struct Sale<'a> {
    pub contract: &'a Contract,
    pub period: Period,
    pub is_closed: bool,
    /// `None` for what belongs to no model.
    pub pool: Option<Pool>,
    pub money: Money,
    /// The hours that this money is for. They are not those of the calendar month, nor of later facts.
    pub billable: Exact,
    /// Its gross: committed, on demand and spot.
    pub gross_by_kind: [Amount; 3],
}

/// `training`, or `training` and then a mark, as in `training/llama`.
fn is_labelled(workload: &str, class: &str) -> bool {
    workload
        .split(|it: char| !it.is_alphanumeric())
        .next()
        .is_some_and(|word| word.eq_ignore_ascii_case(class))
}

pub(super) fn held_pool(context: &Context, holding: &Holding) -> Pool {
    Pool { model: context.book.resolve_model(&holding.model, None), site: holding.stay.site.clone() }
}

/// They add up to 1. Where it held nothing, they follow the fleet's GPUs of that model.
pub(super) fn site_shares(
    context: &Context,
    holdings: &Holdings,
    (model, span): (&Model, Span),
    supply: &Tallies,
) -> Vec<(Pool, Exact)> {
    let (mut held, resolved) = (BTreeMap::<&str, GpuTime>::new(), context.book.resolve_model(model, None));
    for holding in
        holdings.by_gpu.values().flatten().filter(|it| it.model == *model && it.span.overlaps(span))
    {
        *held.entry(&holding.stay.site).or_default() += holding.time_in(span);
    }
    let mut weights: BTreeMap<&str, Exact> =
        held.into_iter().map(|(site, time)| (site, time.hours())).collect();
    if weights.is_empty() {
        for ((_, pool), tally) in
            supply.iter().filter(|((_, pool), it)| pool.model == resolved && !it.available.is_zero())
        {
            *weights.entry(&pool.site).or_default() += &tally.available;
        }
    }
    if weights.is_empty() {
        weights.insert("", exact::whole(1));
    }
    let total: Exact = weights.values().sum();
    weights
        .into_iter()
        .map(|(site, weight)| (Pool { model: resolved.clone(), site: site.to_owned() }, weight / &total))
        .collect()
}

pub(super) fn add_uses(
    context: &Context,
    holdings: &Holdings,
    filter: &Filter,
    buckets: &[Span],
    survey: &mut Survey,
) -> Result<()> {
    let (contract, Some(window)) = (holdings.contract, buckets.iter().copied().reduce(Span::hull)) else {
        return Ok(());
    };
    let mut pools: BTreeMap<Pool, Vec<Activity>> = BTreeMap::new();
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let mut by_pool: BTreeMap<Pool, Vec<Holding>> = BTreeMap::new();
        gpu_holdings
            .iter()
            .filter(|it| it.span.overlaps(window))
            .for_each(|it| by_pool.entry(held_pool(context, it)).or_default().push(it.clone()));
        for (pool, gpu_holdings) in by_pool.into_iter().filter(|(pool, _)| filter.takes(pool)) {
            let activity = pools.entry(pool).or_insert_with(|| vec![Activity::default(); buckets.len()]);
            observe_gpu(context, (gpu, &gpu_holdings), buckets, |bucket, _| bucket, activity)?;
        }
    }
    for (pool, activity) in pools {
        for (bucket, activity) in activity.iter().enumerate() {
            let tally = survey.uses.entry((bucket, pool.clone())).or_default();
            tally.hours.allocated += activity.held().hours();
            tally.observe(activity);
        }
    }
    for period in contract.period_at(window.start).through(contract.period_at(window.end + -1)) {
        for charges in period_charges(context, holdings, period) {
            let shares = site_shares(context, holdings, (charges.model, charges.window), &survey.supply);
            for (bucket, span) in spread(charges.window, buckets) {
                let whole = charges.hours_in(span);
                for (pool, share) in shares.iter().filter(|(pool, _)| filter.takes(pool)) {
                    *survey.uses.entry((bucket, pool.clone())).or_default() +=
                        &billed(&whole, share, contract);
                }
            }
        }
    }
    add_workloads(context, holdings, filter, (window, buckets), &mut survey.uses)
}

/// Where a contract's rows overlap on a GPU, each counts in full.
fn add_workloads(
    context: &Context,
    holdings: &Holdings,
    filter: &Filter,
    (window, buckets): (Span, &[Span]),
    uses: &mut Tallies,
) -> Result<()> {
    let mut times: BTreeMap<(usize, Pool), [GpuTime; 2]> = BTreeMap::new();
    for (_, row) in context
        .book
        .allocations_of(&holdings.contract.id, window.start)
        .filter(|(_, row)| row.kind != AllocationKind::Spare)
    {
        let Some(class) =
            ["training", "inference"].iter().position(|class| is_labelled(&row.workload, class))
        else {
            continue;
        };
        for placed in context.book.placements(row) {
            for (stay, span, units) in
                portions_of(context, row, &placed, placed.span.clip(holdings.elapsed).clip(window))?
            {
                let own = pool_of(context, &stay);
                let pool = Pool {
                    model: row
                        .billed_as
                        .as_ref()
                        .map_or(own.model, |it| context.book.resolve_model(it, None)),
                    ..own
                };
                for (bucket, span) in spread(span, buckets).filter(|_| filter.takes(&pool)) {
                    times.entry((bucket, pool.clone())).or_default()[class] +=
                        GpuTime::new(units, span.length());
                }
            }
        }
    }
    for (key, [training, inference]) in times {
        *uses.entry(key).or_default() += &Tally {
            training_hours: training.hours(),
            inference_hours: inference.hours(),
            ..Tally::default()
        };
    }
    Ok(())
}

/// Closed statements as they were issued, and drafts as they stand.
pub(super) fn add_sales<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    filter: &Filter,
    (first, last): (Period, Period),
    survey: &mut Survey<'a>,
) -> Result<()> {
    let contract = holdings.contract;
    let closed = context.book.closed(&contract.id).filter(|it| (first..=last).contains(&it.period));
    let mut statements: Vec<_> = closed
        .map(|it| (it.period, Some(it.issued.hours[HourKind::Billable]), it.issued.money, it.models.clone()))
        .collect();
    for bill in drafted_bills(context, holdings, first, last)? {
        let models = bill.charges.iter().map(|it| it.model.clone()).zip(bill.money_by_model).collect();
        statements.push((bill.period, None, bill.money, models));
    }
    for (period, issued_hours, mut rest, models) in statements {
        let (charges, is_closed) = (period_charges(context, holdings, period), issued_hours.is_some());
        let (billable, gross_by_kind) = Default::default();
        let whole = Sale { contract, period, is_closed, pool: None, money: rest, billable, gross_by_kind };
        let (hours, committed) = (
            hours_by_model(&models, &charges, issued_hours),
            committed_part(context, holdings, period, &charges)?,
        );
        for ((model, mut money), hours) in models.into_iter().zip(hours) {
            rest += -money;
            let own = charges.iter().find(|it| *it.model == model);
            // A statement does not print it.
            if let Some(own) = own.filter(|_| is_closed) {
                money.spare_list_value = contract.currency.round(&own.spare_list_value());
            }
            let kinds = own.map(kind_weights).unwrap_or_default();
            let [reserved, on_demand, spot] = kinds;
            let kinds = [reserved + &on_demand * &committed, &on_demand - &on_demand * &committed, spot];
            let (pools, weights): (Vec<_>, Vec<_>) =
                site_shares(context, holdings, (&model, holdings.window(period)), &survey.supply)
                    .into_iter()
                    .unzip();
            let parts = pools.into_iter().zip(money.apportion(&weights)).zip(&weights);
            for ((pool, money), weight) in parts.filter(|((pool, _), _)| filter.takes(pool)) {
                let gross_by_kind = money.gross.apportion(&kinds).try_into().unwrap_or_default();
                let (pool, billable) = (Some(pool), &hours * weight);
                survey.sales.push(Sale { pool, money, billable, gross_by_kind, ..whole.clone() });
            }
        }
        survey.sales.extend(filter.takes_all_pools().then_some(Sale { money: rest, ..whole }));
    }
    Ok(())
}

/// The part of a period's on-demand charges that commitments would have billed anyway.
fn committed_part(
    context: &Context,
    holdings: &Holdings,
    period: Period,
    charges: &[Charges],
) -> Result<Exact> {
    let (contract, mut level) = (holdings.contract, exact::zero());
    let month = contract.period_span(period);
    for it in contract.commitments.iter().filter(|it| contract.within_term(it.start, it.end).overlaps(month))
    {
        level += unspent_commitment(context, holdings, it, month.start)?
            .max(exact::from_decimal(it.monthly_minimum.unwrap_or_default()));
    }
    let sum = |kind: usize| charges.iter().map(|it| kind_weights(it)[kind].clone()).sum::<Exact>();
    if level.is_zero() || sum(1).is_zero() {
        return Ok(exact::zero());
    }
    Ok(((level - sum(0)) / sum(1)).clamp(exact::zero(), exact::whole(1)))
}

/// A closed statement keeps only their sum, which is shared as the hours are now or else as its gross was.
fn hours_by_model(models: &[(Model, Money)], charges: &[Charges], issued: Option<Amount>) -> Vec<Exact> {
    let now = |model: &Model| {
        charges.iter().filter(|it| it.model == model).map(|it| it.billable_in(it.window)).sum()
    };
    let mut hours: Vec<Exact> = models.iter().map(|(model, _)| now(model)).collect();
    let Some(issued) = issued else { return hours };
    if models.iter().zip(&hours).any(|((_, money), hours)| hours.is_zero() && money.gross != Amount::ZERO) {
        hours = models.iter().map(|(_, money)| Currency::GPU_HOURS.exact(money.gross)).collect();
    }
    issued.apportion(&hours).into_iter().map(|it| Currency::GPU_HOURS.exact(it)).collect()
}

/// A `share` of the hours that are not a particular GPU's.
fn billed(whole: &Hours, share: &Exact, contract: &Contract) -> Tally {
    let [reserved, overage, rounding, spare, spot, undelivered] =
        [&whole.reserved, &whole.overage, &whole.rounding, &whole.spare, &whole.spot, &whole.undelivered]
            .map(|it| it * share);
    let hours = Hours { reserved, overage, rounding, spare, spot, undelivered, ..Hours::default() };
    Tally {
        installed: hours.available(),
        available: hours.available(),
        support_cost: priced(hours.billable(), contract.support_cost),
        hours,
        ..Tally::default()
    }
}

fn kind_weights(charges: &Charges) -> [Exact; 3] {
    let ([reserved, rest], spot) =
        (charges.accruals_in(charges.window), charges.spot_value_in(charges.window));
    [reserved.value, rest.value - &spot, spot]
}
