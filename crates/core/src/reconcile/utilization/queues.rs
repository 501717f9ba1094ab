//! How long jobs waited for GPUs, beside the GPUs that stood free meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use super::pools::{Filter, pool_of};
use crate::facts::{Allocation, AllocationKind, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holdings, counted_units, portions_of, use_of};
use crate::values::exact::Exact;
use crate::values::{GpuTime, Model, Share, Span, SpanSet, Steps, cut};

/// The jobs of one model and size that waited.
#[derive(Debug, Clone)]
pub struct Queue {
    pub model: Model,
    /// How many GPUs each job asked for. A part of one counts as one.
    pub job_gpus: i64,
    pub job_count: usize,
    /// The jobs' GPUs times their time in the queue.
    pub waited: Exact,
    /// The same, but only while the model had enough GPUs free for one such job.
    pub waited_with_room: Exact,
    /// The time for which any of the jobs waited, and the free GPU-hours of the model in that time.
    pub queued: SpanSet,
    pub free: Exact,
}

/// One job's wait for GPUs of one model.
struct Wait {
    span: Span,
    share_units: i64,
}

/// What the contracts waited for, gathered one contract at a time.
#[derive(Default)]
pub(super) struct Waiting {
    waits: BTreeMap<Model, Vec<Wait>>,
    /// The share units that counts held on no node, and that no GPU therefore shows as in use.
    unplaced: BTreeMap<Model, Vec<(Span, i64)>>,
}

/// The contract's allocations that waited in `window`, each with the name of its job and its wait.
fn requests<'a>(
    context: &Context<'a>,
    holdings: &Holdings,
    window: Span,
) -> impl Iterator<Item = (&'a str, &'a Allocation, Span)> + use<'a> {
    let rows = context.book.allocations_of(&holdings.contract.id, window.start);
    rows.filter(|(_, row)| row.kind != AllocationKind::Spare).filter_map(move |(name, row)| {
        let wait = Span::new(row.requested?, row.span.start).overlap(window)?;
        // The rows of one job, on its several nodes, wait as one.
        Some((row.job().or(row.session.as_ref()).map_or(name.as_str(), |job| job.as_str()), row, wait))
    })
}

impl Waiting {
    /// Adds the contract's jobs that waited in `window`.
    pub(super) fn add(
        &mut self,
        context: &Context,
        holdings: &Holdings,
        filter: &Filter,
        window: Span,
    ) -> Result<()> {
        let held = holdings.by_gpu.values().flatten().filter(|holding| holding.span.overlaps(window));
        for holding in held.filter(|holding| holding.stay.is_unplaced) {
            let pool = pool_of(context, &holding.stay);
            if filter.takes(&pool) {
                self.unplaced.entry(pool.model).or_default().push((holding.span, holding.share_units));
            }
        }

        let mut by_job: BTreeMap<(Model, &str, Span), i64> = BTreeMap::new();
        for (job, row, wait) in requests(context, holdings, window) {
            let first_moment = Span::new(row.span.start, row.span.start + 1);
            for placed in context.book.placements(row) {
                let mut portions = portions_of(context, row, &placed, first_moment.clip(placed.span))?;
                // A count asks for all of its GPUs, even if its node has fewer.
                if let Some(units) = counted_units(context, row)? {
                    portions.truncate(1);
                    portions.iter_mut().for_each(|(_, _, share_units)| *share_units = units);
                }
                for (stay, _, share_units) in portions {
                    let pool = pool_of(context, &stay);
                    if filter.takes(&pool) {
                        *by_job.entry((pool.model, job, wait)).or_default() += share_units;
                    }
                }
            }
        }
        for ((model, _, span), share_units) in by_job {
            self.waits.entry(model).or_default().push(Wait { span, share_units });
        }
        Ok(())
    }

    /// The queues, by model and size.
    pub(super) fn queues(self, context: &Context, filter: &Filter, window: Span) -> Result<Vec<Queue>> {
        let models: BTreeSet<&Model> = self.waits.keys().collect();
        let free = free_levels(context, filter, &models, window)?;

        let mut queues = Vec::new();
        for (model, waits) in &self.waits {
            let whole = Share::WHOLE.units();
            let mut by_size: BTreeMap<i64, Vec<&Wait>> = BTreeMap::new();
            for wait in waits {
                by_size.entry((wait.share_units + whole - 1) / whole).or_default().push(wait);
            }
            let unplaced =
                self.unplaced.get(model).into_iter().flatten().map(|(span, units)| (*span, -units));
            let unused: Steps = free.get(model).into_iter().flatten().copied().chain(unplaced).collect();
            let free: Steps = unused.pieces(window).map(|(span, units)| (span, units.max(0))).collect();
            for (job_gpus, waits) in by_size {
                let waiting: Steps = waits.iter().map(|wait| (wait.span, wait.share_units)).collect();
                let queued = waiting.above(0);
                let with_room = free.above(job_gpus * whole - 1);
                queues.push(Queue {
                    model: model.clone(),
                    job_gpus,
                    job_count: waits.len(),
                    waited: waiting.time_in(window).hours(),
                    waited_with_room: with_room
                        .iter()
                        .map(|span| waiting.time_in(span))
                        .sum::<GpuTime>()
                        .hours(),
                    free: queued.iter().map(|span| free.time_in(span)).sum::<GpuTime>().hours(),
                    queued,
                });
            }
        }
        Ok(queues)
    }
}

/// For each of `models`, the share units that were in service, not down, and that no allocation names.
fn free_levels(
    context: &Context,
    filter: &Filter,
    models: &BTreeSet<&Model>,
    window: Span,
) -> Result<BTreeMap<Model, Vec<(Span, i64)>>> {
    let mut free: BTreeMap<Model, Vec<(Span, i64)>> = BTreeMap::new();
    for gpu in context.book.gpus().filter(|_| !models.is_empty()) {
        for stay in context.inventory.stays(&Target::Gpu(gpu.clone()))?.iter() {
            let pool = pool_of(context, stay);
            if !models.contains(&pool.model) || !filter.takes(&pool) {
                continue;
            }
            let incidents = context.inventory.incidents(gpu)?;
            let down: SpanSet = incidents
                .iter()
                .filter(|incident| incident.cause.is_down())
                .map(|incident| incident.span)
                .collect();
            let in_use = use_of(context, gpu, stay.service.clip(window))?;
            let pieces =
                down.outside(stay.service.clip(window)).flat_map(|span| cut(span, in_use.edges(span)));
            let unused = pieces.map(|piece| (piece, (Share::WHOLE.units() - in_use.at(piece.start)).max(0)));
            free.entry(pool.model).or_default().extend(unused);
        }
    }
    Ok(free)
}
