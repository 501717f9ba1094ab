//! The hardware's hours, by pool.

use std::collections::BTreeMap;

use super::{Filter, Pool, Survey, Tally, pool_of};
use crate::facts::Target;
use crate::figures::Activity;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::Findings;
use crate::reconcile::holdings::{Slice, available_spans, observe_slices};
use crate::reconcile::views::available_list_value;
use crate::values::{Share, Span, SpanSet, Steps, spread};

#[derive(Default)]
struct Gathered {
    installed: Vec<(Span, i64)>,
    available: Vec<(Span, i64)>,
    /// For each bucket.
    activity: Vec<Activity>,
}

pub(super) fn add_supply(
    context: &Context,
    filter: &Filter,
    buckets: &[Span],
    survey: &mut Survey,
) -> Result<()> {
    let Some(window) = buckets.iter().copied().reduce(Span::hull) else { return Ok(()) };
    let (mut pools, share_units) = (BTreeMap::<Pool, Gathered>::new(), Share::WHOLE.units());
    for gpu in context.book.gpus() {
        let (incidents, mut racked) = (context.inventory.incidents(gpu)?, SpanSet::default());
        for (index, stay) in context.inventory.stays(&Target::Gpu(gpu.clone()))?.iter().enumerate() {
            let pool = pool_of(context, stay);
            if index == 0
                && stay.installed < stay.service.start
                && stay.service.start <= window.end
                && filter.takes(&pool)
            {
                survey
                    .commissioning
                    .entry(pool.clone())
                    .or_default()
                    .push(stay.service.start - stay.installed);
            }
            let Some(installed) = Span::new(stay.installed, stay.service.end).overlap(window) else {
                continue;
            };
            let is_observed = filter.contract.is_none() && filter.takes(&pool);
            let (gathered, available) =
                (pools.entry(pool).or_default(), available_spans(stay, &incidents, window));
            // A later stay may repeat the date on which the GPU was first racked.
            gathered.installed.extend(racked.outside(installed).map(|span| (span, share_units)));
            racked = racked.iter().chain([installed]).collect();
            gathered.available.extend(available.iter().map(|span| (*span, share_units)));
            gathered.activity.resize(buckets.len(), Activity::default());
            if is_observed {
                let slices = available
                    .into_iter()
                    .flat_map(|span| spread(span, buckets))
                    .map(|(slot, span)| Slice { span, share_units, slot });
                observe_slices(
                    context,
                    (gpu, None),
                    &incidents,
                    &Vec::from_iter(slices),
                    &mut gathered.activity,
                )?;
            }
        }
    }
    for (pool, Gathered { installed, available, activity }) in pools {
        let [installed, available] = [installed, available].map(Steps::from_iter);
        for (index, (bucket, activity)) in buckets.iter().zip(&activity).enumerate() {
            let list_value = survey.currency.map(|currency| {
                available_list_value(
                    context,
                    &pool.model,
                    currency,
                    &available,
                    *bucket,
                    &mut Findings::default(),
                )
            });
            let mut tally = Tally {
                installed: installed.time_in(*bucket).hours(),
                available: available.time_in(*bucket).hours(),
                list_value: list_value.unwrap_or_default(),
                ..Tally::default()
            };
            tally.observe(activity);
            survey.supply.insert((index, pool.clone()), tally);
        }
    }
    Ok(())
}
