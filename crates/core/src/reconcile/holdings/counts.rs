//! Counts: allocations that say how many GPUs they hold, and not which.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::eras::Eras;
use super::holding::{Holding, Portion, Tag, holding_maker};
use crate::derive::{Placement, Stay};
use crate::facts::{Allocation, AllocationKind, Contract, Target};
use crate::reconcile::context::{Context, Result};
use crate::values::{Fit, GpuId, Instant, Model, Rules, Share, Span, Steps, cut, mig};

/// A contract's counts, as share units over time.
#[derive(Default)]
pub(super) struct Counts<'a>(BTreeMap<Group<'a>, Vec<(Span, i64)>>);

/// Counts that are added up and spread as one. The order of the fields is the order in which groups are
/// placed, so that those with the least freedom to move come first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    target: &'a Target,
    /// The counts belong to jobs, whose split among their nodes is an estimate.
    is_split_estimated: bool,
    kind: AllocationKind,
    is_of_any_type: bool,
    gpu_type: Option<&'a Model>,
    billed_as: Option<&'a Model>,
    tag: Tag,
}

/// What is known of counted GPUs that cannot be named.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Unnamed<'a> {
    model: Model,
    kind: AllocationKind,
    billed_as: Option<&'a Model>,
    site: String,
    tag: Tag,
}

/// The counted share units that are on no GPU that can be named.
type Unplaced<'a> = BTreeMap<Unnamed<'a>, Vec<(Span, i64)>>;

/// Divides `wanted` share units among GPUs in proportion to the `room` on each, and never beyond that room.
/// The running total is what is rounded down, so no unit is lost.
pub(super) fn fill(wanted: i64, room: &[i64]) -> Vec<i64> {
    let total_room = i128::from(room.iter().sum::<i64>());
    let to_give = i128::from(wanted).min(total_room);

    let mut parts = Vec::with_capacity(room.len());
    let mut room_so_far = 0;
    let mut given = 0;
    for room_on_gpu in room {
        room_so_far += i128::from(*room_on_gpu);
        let due = (to_give * room_so_far).checked_div(total_room).unwrap_or(0) as i64;
        parts.push(due - given);
        given = due;
    }
    parts
}

fn service_edges(stays: &[Rc<Stay>]) -> impl Iterator<Item = Instant> {
    stays.iter().flat_map(|stay| [stay.service.start, stay.service.end])
}

impl<'a> Counts<'a> {
    pub(super) fn add(&mut self, row: &'a Allocation, span: Span, units: i64, tag: Tag) {
        let group = Group {
            target: &row.target,
            is_split_estimated: row.job().is_some(),
            kind: row.kind,
            is_of_any_type: row.gpu_type().is_none(),
            gpu_type: row.gpu_type(),
            billed_as: row.billed_as.as_ref(),
            tag,
        };
        self.0.entry(group).or_default().push((span, units));
    }
}

/// The indexes of the `stays` in service in `span` that are most like `gpu_type`, and how alike they are.
pub(crate) fn stays_of_type(
    context: &Context,
    gpu_type: Option<&Model>,
    stays: &[Rc<Stay>],
    span: Span,
) -> (Vec<usize>, Fit) {
    let fit = |index: &usize| match gpu_type {
        Some(gpu_type) => context.inventory.fit(gpu_type, &stays[*index]),
        None => Fit::Same,
    };
    let mut present: Vec<usize> =
        (0..stays.len()).filter(|index| stays[*index].service.overlaps(span)).collect();
    let best = present.iter().map(fit).max().unwrap_or(Fit::Same);
    present.retain(|index| fit(index) == best);
    (present, best)
}

/// The share units of all of `row`'s GPUs together, or `None` if it is not a count.
pub(crate) fn counted_units(context: &Context, row: &Allocation) -> Result<Option<i64>> {
    let Some(count) = row.gpu_count else { return Ok(None) };
    let mut share = row.share;
    if let Some(slices) = row.count_details.as_ref().and_then(|details| details.mig_slices) {
        let stays = context.inventory.stays(&row.target)?;
        let (alike, _) = stays_of_type(context, row.gpu_type(), &stays, row.span);
        let slice_count =
            alike.into_iter().find_map(|index| mig::slice_count(stays[index].model_name.as_str()));
        if let Some(slice_count) = slice_count {
            share = mig::share(slices, slice_count);
        }
    }
    Ok(Some(i64::from(count) * share.units()))
}

/// What `row` holds of each GPU in `span`, as if there were no other allocation.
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

/// Spreads `counts` over the room that the contract's other allocations leave on each GPU, and adds the
/// resulting holdings to `requested`. Returns the holdings that are on no GPU that can be named.
pub(super) fn spread_counts(
    context: &Context,
    contract: &Contract,
    eras: &Eras,
    counts: Counts,
    requested: &mut foldhash::HashMap<GpuId, Vec<Holding>>,
) -> Result<BTreeMap<GpuId, Vec<Holding>>> {
    let mut make_holdings = holding_maker(context, contract, eras);
    let mut unplaced = Unplaced::new();
    for (group, parts) in counts.0 {
        let stays = context.inventory.stays(group.target)?;
        let wanted = Steps::from_iter(parts);
        let taken_of = |stay: &Rc<Stay>| {
            let holdings = requested.get(&stay.gpu).into_iter().flatten();
            holdings.map(|holding| (holding.span, holding.share_units)).collect()
        };
        let taken: Vec<Steps> = stays.iter().map(taken_of).collect();

        let edges = taken.iter().chain([&wanted]).flat_map(|steps| steps.edges(Span::ALWAYS));
        for span in cut(Span::ALWAYS, edges.chain(service_edges(&stays))) {
            let (alike, _) = stays_of_type(context, group.gpu_type, &stays, span);
            let room_on = |&index: &usize| {
                if stays[index].is_unplaced {
                    0
                } else {
                    (Share::WHOLE.units() - taken[index].at(span.start)).max(0)
                }
            };
            let room: Vec<i64> = alike.iter().map(room_on).collect();

            let mut left = wanted.at(span.start);
            let shares = fill(left, &room);
            for (&index, units) in alike.iter().zip(shares).filter(|(_, units)| *units > 0) {
                let stay = &stays[index];
                let holdings = make_holdings((stay.clone(), span, units), group.kind, group.billed_as);
                let tagged = holdings.into_iter().map(|holding| Holding { tag: group.tag, ..holding });
                requested.entry(stay.gpu.clone()).or_default().extend(tagged);
                left -= units;
            }

            // What finds no room is still billed if the count names no node, has a job or has a type. It
            // was then on another node, or beside GPUs of its type. A plain count's excess is not billed.
            let Some(stay) = alike.first().map(|&index| &stays[index]) else { continue };
            let may_be_elsewhere = stay.is_unplaced || group.is_split_estimated || !group.is_of_any_type;
            if may_be_elsewhere && left > 0 {
                // A job's other nodes are taken to be at the same site.
                let site = if context.book.rules() >= Rules::V4 { stay.site.clone() } else { String::new() };
                let Group { kind, billed_as, tag, .. } = group;
                let key = Unnamed { model: stay.model_name.clone(), kind, billed_as, site, tag };
                unplaced.entry(key).or_default().push((span, left));
            }
        }
    }
    Ok(unplaced_holdings(unplaced, make_holdings))
}

/// Turns unplaced share units into holdings of stand-in GPUs.
fn unplaced_holdings(
    unplaced: Unplaced,
    mut make_holdings: impl FnMut(Portion, AllocationKind, Option<&Model>) -> Vec<Holding>,
) -> BTreeMap<GpuId, Vec<Holding>> {
    let mut by_gpu: BTreeMap<GpuId, Vec<Holding>> = BTreeMap::new();
    for (Unnamed { model, kind, billed_as, site, tag }, parts) in unplaced {
        let stay = Rc::new(Stay::unplaced(&model, kind, billed_as).at_site(&site));
        for (span, units) in Steps::from_iter(parts).pieces(Span::ALWAYS) {
            let holdings = make_holdings((stay.clone(), span, units), kind, billed_as);
            let tagged = holdings.into_iter().map(|holding| Holding { tag, ..holding });
            by_gpu.entry(stay.gpu.clone()).or_default().extend(tagged);
        }
    }
    by_gpu
}

/// Every contract's `use` and `spot` counts on `node`, each cut to its contract's term and to `window`.
pub(super) fn counts_on<'a>(
    context: &Context<'a>,
    node: &Target,
    window: Span,
) -> Vec<(&'a Allocation, Span)> {
    let rows = context.book.allocations_on(node, window.start).map(|(_, row)| row);
    rows.filter(|row| row.gpu_count.is_some() && row.kind != AllocationKind::Spare)
        .filter_map(|row| {
            let term = context.book.contract(&row.contract)?.term;
            let span = row.span.overlap(term)?.overlap(window)?;
            Some((row, span))
        })
        .collect()
}

/// The share units of `gpu` that the counts on its node hold, if each count is spread evenly.
pub(super) fn counted_shares(context: &Context, gpu: &GpuId, window: Span) -> Result<Vec<(Span, i64)>> {
    let mut shares = Vec::new();
    for stay in context.inventory.stays(&Target::Gpu(gpu.clone()))?.iter() {
        let Some(node) = stay.listed_node().cloned().map(Target::Node) else { continue };
        let Some(present) = stay.service.overlap(window) else { continue };
        for (row, span) in counts_on(context, &node, present) {
            for placed in context.book.placements(row) {
                let portions = portions_of(context, row, &placed, span)?;
                let on_gpu = portions.into_iter().filter(|(stay, ..)| stay.gpu == *gpu);
                shares.extend(on_gpu.map(|(_, span, units)| (span, units)));
            }
        }
    }
    Ok(shares)
}
