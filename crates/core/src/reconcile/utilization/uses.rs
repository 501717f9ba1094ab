//! The contracts' hours, by pool. Hours that are not a particular GPU's, such as reserved ones, are shared
//! among the sites by the hours that the contract held in each.

use std::collections::BTreeMap;

use super::pools::{Filter, Pool, held_pool, place_shares, pool_of};
use super::survey::Survey;
use super::tally::{Tallies, Tally};
use crate::facts::{AllocationKind, Contract};
use crate::figures::{Activity, Hours};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, observe_gpu, portions_of};
use crate::reconcile::pricing::{period_charges, priced};
use crate::values::exact::Exact;
use crate::values::{GpuTime, Span, spread};

/// The classes of workload that the report tells apart.
const CLASSES: [&str; 2] = ["training", "inference"];

pub(super) fn add_uses(
    context: &Context,
    holdings: &Holdings,
    filter: &Filter,
    buckets: &[Span],
    survey: &mut Survey,
) -> Result<()> {
    let Some(window) = buckets.iter().copied().reduce(Span::hull) else { return Ok(()) };
    add_activity(context, holdings, filter, window, buckets, &mut survey.uses)?;

    let contract = holdings.contract;
    for period in contract.period_at(window.start).through(contract.period_at(window.end + -1)) {
        for charges in period_charges(context, holdings, period) {
            let shares = place_shares(context, holdings, &charges, &survey.supply, |place| {
                charges.billed_at(place).hours
            });
            for (bucket, span) in spread(charges.window, buckets) {
                let whole = charges.hours_in(span);
                for (pool, share) in shares.iter().filter(|(pool, _)| filter.takes(pool)) {
                    *survey.uses.entry((bucket, pool.clone())).or_default() +=
                        &billed_share(&whole, share, contract);
                }
            }
        }
    }

    add_workloads(context, holdings, filter, window, buckets, &mut survey.uses)
}

/// Adds the hours that the contract held in each pool, and what the GPUs did in them.
fn add_activity(
    context: &Context,
    holdings: &Holdings,
    filter: &Filter,
    window: Span,
    buckets: &[Span],
    uses: &mut Tallies,
) -> Result<()> {
    let mut pools: BTreeMap<Pool, Vec<Activity>> = BTreeMap::new();
    for (gpu, gpu_holdings) in &holdings.by_gpu {
        let mut by_pool: BTreeMap<Pool, Vec<Holding>> = BTreeMap::new();
        for holding in gpu_holdings.iter().filter(|holding| holding.span.overlaps(window)) {
            by_pool.entry(held_pool(context, holding)).or_default().push(holding.clone());
        }
        for (pool, gpu_holdings) in by_pool.into_iter().filter(|(pool, _)| filter.takes(pool)) {
            let activity = pools.entry(pool).or_insert_with(|| vec![Activity::default(); buckets.len()]);
            observe_gpu(context, (gpu, &gpu_holdings), buckets, |bucket, _| bucket, activity)?;
        }
    }

    for (pool, activity) in pools {
        for (bucket, activity) in activity.iter().enumerate() {
            let tally = uses.entry((bucket, pool.clone())).or_default();
            tally.hours.allocated += activity.held().hours();
            tally.observe(activity);
        }
    }
    Ok(())
}

/// A `share` of the hours that are not a particular GPU's.
fn billed_share(whole: &Hours, share: &Exact, contract: &Contract) -> Tally {
    let hours = Hours {
        reserved: &whole.reserved * share,
        overage: &whole.overage * share,
        rounding: &whole.rounding * share,
        spare: &whole.spare * share,
        spot: &whole.spot * share,
        undelivered: &whole.undelivered * share,
        ..Hours::default()
    };
    Tally {
        installed: hours.available(),
        available: hours.available(),
        support_cost: priced(hours.billable(), contract.support_cost),
        hours,
        ..Tally::default()
    }
}

/// Adds the hours of training and of inference. Where a contract's rows overlap on a GPU, each counts
/// in full.
fn add_workloads(
    context: &Context,
    holdings: &Holdings,
    filter: &Filter,
    window: Span,
    buckets: &[Span],
    uses: &mut Tallies,
) -> Result<()> {
    let mut times: BTreeMap<(usize, Pool), [GpuTime; CLASSES.len()]> = BTreeMap::new();
    let rows = context.book.allocations_of(&holdings.contract.id, window.start);
    for (_, row) in rows.filter(|(_, row)| row.kind != AllocationKind::Spare) {
        let Some(class) = CLASSES.iter().position(|class| is_labelled(&row.workload, class)) else {
            continue;
        };
        for placed in context.book.placements(row) {
            let within = placed.span.clip(holdings.elapsed).clip(window);
            for (stay, span, units) in portions_of(context, row, &placed, within)? {
                let mut pool = pool_of(context, &stay);
                if let Some(billed_as) = &row.billed_as {
                    pool.model = context.book.resolve_model(billed_as, None);
                }
                if !filter.takes(&pool) {
                    continue;
                }
                for (bucket, span) in spread(span, buckets) {
                    times.entry((bucket, pool.clone())).or_default()[class] +=
                        GpuTime::new(units, span.length());
                }
            }
        }
    }

    for (key, [training, inference]) in times {
        let tally = uses.entry(key).or_default();
        tally.training_hours += training.hours();
        tally.inference_hours += inference.hours();
    }
    Ok(())
}

/// Whether the first word of `workload` is `class`, as in `training` or `training/llama`.
fn is_labelled(workload: &str, class: &str) -> bool {
    workload
        .split(|character: char| !character.is_alphanumeric())
        .next()
        .is_some_and(|word| word.eq_ignore_ascii_case(class))
}
