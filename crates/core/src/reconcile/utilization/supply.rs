//! The hardware's hours, by pool.

use std::collections::BTreeMap;

use super::pools::{Filter, Pool, pool_of};
use super::survey::Survey;
use super::tally::Tally;
use crate::facts::Target;
use crate::figures::Activity;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::Findings;
use crate::reconcile::holdings::{Slice, available_spans, observe_slices};
use crate::reconcile::views::available_list_value;
use crate::values::{Share, Span, SpanSet, Steps, spread};

/// One pool's GPUs: the spans in which each was installed and available, with its share units.
#[derive(Default)]
struct Gathered {
    installed: Vec<(Span, i64)>,
    available: Vec<(Span, i64)>,
    /// What they did in each bucket.
    activity: Vec<Activity>,
}

/// Fills in the survey's `supply` and `commissioning`.
pub(super) fn add_supply(
    context: &Context,
    filter: &Filter,
    buckets: &[Span],
    survey: &mut Survey,
) -> Result<()> {
    let Some(window) = buckets.iter().copied().reduce(Span::hull) else { return Ok(()) };
    let share_units = Share::WHOLE.units();
    let mut pools: BTreeMap<Pool, Gathered> = BTreeMap::new();
    for gpu in context.book.gpus() {
        let incidents = context.inventory.incidents(gpu)?;
        let mut racked = SpanSet::default();
        for (index, stay) in context.inventory.stays(&Target::Gpu(gpu.clone()))?.iter().enumerate() {
            let pool = pool_of(context, stay);
            if index == 0
                && stay.installed < stay.service.start
                && stay.service.start <= window.end
                && filter.takes(&pool)
            {
                let delay = stay.service.start - stay.installed;
                survey.commissioning.entry(pool.clone()).or_default().push(delay);
            }

            let Some(installed) = Span::new(stay.installed, stay.service.end).overlap(window) else {
                continue;
            };
            let is_observed = filter.contract.is_none() && filter.takes(&pool);
            let gathered = pools.entry(pool).or_default();
            let available = available_spans(stay, &incidents, window);
            // A later stay may repeat the date on which the GPU was first racked.
            gathered.installed.extend(racked.outside(installed).map(|span| (span, share_units)));
            racked = racked.iter().chain([installed]).collect();
            gathered.available.extend(available.iter().map(|span| (*span, share_units)));
            gathered.activity.resize(buckets.len(), Activity::default());
            if is_observed {
                let slices: Vec<Slice> = available
                    .into_iter()
                    .flat_map(|span| spread(span, buckets))
                    .map(|(slot, span)| Slice { span, share_units, slot })
                    .collect();
                observe_slices(context, (gpu, None), &incidents, &slices, &mut gathered.activity)?;
            }
        }
    }

    for (pool, gathered) in pools {
        add_pool(context, &pool, gathered, buckets, survey);
    }
    Ok(())
}

/// Turns what was gathered of one pool into a tally for each bucket.
fn add_pool(context: &Context, pool: &Pool, gathered: Gathered, buckets: &[Span], survey: &mut Survey) {
    let installed = Steps::from_iter(gathered.installed);
    let available = Steps::from_iter(gathered.available);
    for (index, (bucket, activity)) in buckets.iter().zip(&gathered.activity).enumerate() {
        let mut tally = Tally {
            installed: installed.time_in(*bucket).hours(),
            available: available.time_in(*bucket).hours(),
            ..Tally::default()
        };
        if let Some(currency) = survey.currency {
            let ignored = &mut Findings::default();
            tally.list_value =
                available_list_value(context, &pool.model, currency, &available, *bucket, ignored);
        }
        tally.observe(activity);
        survey.supply.insert((index, pool.clone()), tally);
    }
}
