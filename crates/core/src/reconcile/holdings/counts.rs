//! Allocations that say how many GPUs they hold, and not which.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::eras::Eras;
use super::holding::{Holding, Portion, holding_maker};
use crate::derive::{Placement, Stay};
use crate::facts::{Allocation, AllocationKind, Contract, Target};
use crate::reconcile::context::{Context, Result};
use crate::values::{Fit, GpuId, Instant, Model, Share, Span, Steps, cut, mig};

/// A contract's counted rows, as share units over time.
#[derive(Default)]
pub(super) struct Counts<'a>(BTreeMap<Pool<'a>, Vec<(Span, i64)>>);

/// Rows that are spread as one. Pools are placed in this order, so the least free to move come first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pool<'a> {
    target: &'a Target,
    is_split_estimated: bool,
    kind: AllocationKind,
    is_of_any_type: bool,
    gpu_type: Option<&'a Model>,
    billed_as: Option<&'a Model>,
}

/// A model, a kind of allocation, and the model that it is billed as.
type Billing<'a> = (Model, AllocationKind, Option<&'a Model>);

/// In proportion to `room` and no more than it, with no unit lost to rounding.
fn fill(wanted: i64, room: &[i64]) -> Vec<i64> {
    let (total, mut so_far, mut given) = (i128::from(room.iter().sum::<i64>()), 0, 0);
    let part = |room: &i64| {
        so_far += i128::from(*room);
        let due = (i128::from(wanted).min(total) * so_far).checked_div(total).unwrap_or(0) as i64;
        due - std::mem::replace(&mut given, due)
    };
    room.iter().map(part).collect()
}

fn service_edges(stays: &[Rc<Stay>]) -> impl Iterator<Item = Instant> {
    stays.iter().flat_map(|stay| [stay.service.start, stay.service.end])
}

impl<'a> Counts<'a> {
    pub(super) fn add(&mut self, row: &'a Allocation, span: Span, units: i64) {
        let pool = Pool {
            target: &row.target,
            is_split_estimated: row.job().is_some(),
            kind: row.kind,
            is_of_any_type: row.gpu_type().is_none(),
            gpu_type: row.gpu_type(),
            billed_as: row.billed_as.as_ref(),
        };
        self.0.entry(pool).or_default().push((span, units));
    }
}

/// The indexes of the `stays` in service in `span` that are most like `gpu_type`, and how alike they are.
pub(crate) fn stays_of_type(
    context: &Context,
    gpu_type: Option<&Model>,
    stays: &[Rc<Stay>],
    span: Span,
) -> (Vec<usize>, Fit) {
    let fit = |index: &usize| gpu_type.map_or(Fit::Same, |it| context.inventory.fit(it, &stays[*index]));
    let mut present: Vec<usize> =
        (0..stays.len()).filter(|index| stays[*index].service.overlaps(span)).collect();
    let best = present.iter().map(fit).max().unwrap_or(Fit::Same);
    present.retain(|index| fit(index) == best);
    (present, best)
}

/// The share units of all its GPUs together, if `row` is a count.
pub(crate) fn counted_units(context: &Context, row: &Allocation) -> Result<Option<i64>> {
    let Some(count) = row.gpu_count else { return Ok(None) };
    let mut share = row.share;
    if let Some(slices) = row.count_details.as_ref().and_then(|details| details.mig_slices) {
        let stays = context.inventory.stays(&row.target)?;
        let (alike, _) = stays_of_type(context, row.gpu_type(), &stays, row.span);
        let slice_count =
            alike.into_iter().find_map(|index| mig::slice_count(stays[index].model_name.as_str()));
        share = slice_count.map_or(share, |slice_count| mig::share(slices, slice_count));
    }
    Ok(Some(i64::from(count) * share.units()))
}

/// What `row` holds in `span`, as if there were no other row.
pub(crate) fn portions_of(
    context: &Context,
    row: &Allocation,
    placed: &Placement,
    span: Span,
) -> Result<Vec<Portion>> {
    let stays = context.inventory.stays(&placed.target)?;
    let Some(wanted) = counted_units(context, row)? else {
        let of_stay =
            |stay: &Rc<Stay>| Some((stay.clone(), span.overlap(stay.service)?, placed.share.units()));
        return Ok(stays.iter().filter_map(of_stay).collect());
    };
    let mut portions = Vec::new();
    for piece in cut(span, service_edges(&stays)) {
        if let Target::Model(model) = &row.target {
            portions.push((Rc::new(Stay::unplaced(model, row.kind, row.billed_as.as_ref())), piece, wanted));
            continue;
        }
        let (alike, _) = stays_of_type(context, row.gpu_type(), &stays, piece);
        let parts = fill(wanted, &vec![Share::WHOLE.units(); alike.len()]);
        let held = alike.into_iter().zip(parts).filter(|(_, units)| *units > 0);
        portions.extend(held.map(|(index, units)| (stays[index].clone(), piece, units)));
    }
    Ok(portions)
}

/// Spreads `counts` over what the contract's other `claims` leave free, so that all are billed in
/// full. Returns the holdings of what is on no GPU that can be named.
pub(super) fn spread_counts(
    context: &Context,
    (contract, eras): (&Contract, &Eras),
    counts: Counts,
    claims: &mut foldhash::HashMap<GpuId, Vec<Holding>>,
) -> Result<BTreeMap<GpuId, Vec<Holding>>> {
    let mut unplaced: BTreeMap<Billing, Vec<(Span, i64)>> = BTreeMap::new();
    let mut holder = holding_maker(context, contract, eras);
    for (pool, parts) in counts.0 {
        let (stays, wanted) = (context.inventory.stays(pool.target)?, Steps::from_iter(parts));
        let taken_of = |stay: &Rc<Stay>| {
            claims.get(&stay.gpu).into_iter().flatten().map(|it| (it.span, it.share_units)).collect()
        };
        let taken: Vec<Steps> = stays.iter().map(taken_of).collect();
        let edges = taken.iter().chain([&wanted]).flat_map(|steps| steps.edges(Span::ALWAYS));
        for span in cut(Span::ALWAYS, edges.chain(service_edges(&stays))) {
            let mut left = wanted.at(span.start);
            let (alike, _) = stays_of_type(context, pool.gpu_type, &stays, span);
            let room = |index: &usize| match stays[*index].is_unplaced {
                true => 0,
                false => (Share::WHOLE.units() - taken[*index].at(span.start)).max(0),
            };
            let shares = fill(left, &Vec::from_iter(alike.iter().map(room)));
            for (index, units) in alike.iter().zip(shares).filter(|(_, units)| *units > 0) {
                let held = holder((stays[*index].clone(), span, units), pool.kind, pool.billed_as);
                claims.entry(stays[*index].gpu.clone()).or_default().extend(held);
                left -= units;
            }
            // What finds no room was on another of the job's nodes, or beside GPUs of its type.
            let is_elsewhere =
                |stay: &&Rc<Stay>| stay.is_unplaced || pool.is_split_estimated || !pool.is_of_any_type;
            if let Some(stay) = alike.first().map(|index| &stays[*index]).filter(is_elsewhere) {
                let key = (stay.model_name.clone(), pool.kind, pool.billed_as);
                unplaced.entry(key).or_default().extend((left > 0).then_some((span, left)));
            }
        }
    }
    let mut gpu_holdings: BTreeMap<GpuId, Vec<Holding>> = BTreeMap::new();
    for ((model, kind, billed_as), parts) in unplaced {
        let stay = Rc::new(Stay::unplaced(&model, kind, billed_as));
        for (span, units) in Steps::from_iter(parts).pieces(Span::ALWAYS) {
            gpu_holdings.entry(stay.gpu.clone()).or_default().extend(holder(
                (stay.clone(), span, units),
                kind,
                billed_as,
            ));
        }
    }
    Ok(gpu_holdings)
}

/// Every contract's counted `use` and `spot` rows on `node`, cut to its term and to `window`.
pub(super) fn counts_on<'a>(
    context: &Context<'a>,
    node: &Target,
    window: Span,
) -> Vec<(&'a Allocation, Span)> {
    let rows = context.book.allocations_on(node, window.start).map(|(_, row)| row);
    rows.filter(|row| row.gpu_count.is_some() && row.kind != AllocationKind::Spare)
        .filter_map(|row| {
            Some((row, row.span.overlap(context.book.contract(&row.contract)?.term)?.overlap(window)?))
        })
        .collect()
}

/// The counts on `gpu`'s node, spread evenly.
pub(super) fn counted_shares(context: &Context, gpu: &GpuId, window: Span) -> Result<Vec<(Span, i64)>> {
    let mut shares = Vec::new();
    for stay in context.inventory.stays(&Target::Gpu(gpu.clone()))?.iter() {
        let Some((target, present)) =
            stay.listed_node().cloned().map(Target::Node).zip(stay.service.overlap(window))
        else {
            continue;
        };
        for (row, span) in counts_on(context, &target, present) {
            for placed in context.book.placements(row) {
                let own = portions_of(context, row, &placed, span)?
                    .into_iter()
                    .filter(|(stay, ..)| stay.gpu == *gpu);
                shares.extend(own.map(|(_, span, units)| (span, units)));
            }
        }
    }
    Ok(shares)
}
