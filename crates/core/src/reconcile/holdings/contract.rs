//! What a contract held and reserved at each instant of its term so far.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::counts::{Counts, counted_units, fill, portions_of, spread_counts};
use super::eras::Eras;
use super::holding::{Holding, Tag, holding_maker};
use super::levels::{Levels, levels_by_model};
use super::rounding::{Rounder, rounds_sessions};
use crate::facts::{Allocation, Contract, FactName};
use crate::figures::Balance;
use crate::reconcile::context::{Context, Result, Resumption};
use crate::values::{GpuId, Instant, Model, Period, Rules, Share, Span, cut};

/// Everything that one contract held and reserved, by GPU and by model.
pub(crate) struct Holdings<'a> {
    pub(crate) contract: &'a Contract,
    /// The term, up to the present.
    pub(crate) elapsed: Span,
    /// Each GPU's holdings, in order of time.
    pub(crate) by_gpu: BTreeMap<GpuId, Vec<Holding>>,
    pub(crate) levels: BTreeMap<Model, Levels<'a>>,
    /// `by_gpu` and `levels` are right only from here on.
    pub(crate) horizon: Instant,
    /// If this is set, only its period and later ones can be billed from these holdings.
    pub(crate) resume_point: Option<ResumePoint>,
}

impl Holdings<'_> {
    /// The first period that is worked out, if the work does not begin with the contract's first.
    pub(crate) fn resumed_period(&self) -> Option<Period> {
        self.resume_point.as_ref().map(|point| point.resumption.period)
    }

    /// The part of `period` that is billed.
    pub(crate) fn window(&self, period: Period) -> Span {
        self.contract.period_span(period).clip(self.elapsed)
    }
}

/// The contract's holdings over its whole term so far.
pub(crate) fn holdings_of<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<Holdings<'a>> {
    holdings_from(context, contract, None)
}

/// Holdings that give the right hours in the period that holds `instant`, and in later ones. They cannot be billed.
pub(crate) fn holdings_around<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    instant: Instant,
) -> Result<Holdings<'a>> {
    let start = contract.period_span(contract.period_at(instant)).start;
    holdings_since(
        context,
        contract,
        if rounds_sessions(context.book, contract) { Instant::EPOCH } else { start },
    )
}

/// Like [`holdings_of`], but it skips the allocations that ended before the horizon of `resume_point`.
pub(crate) fn holdings_from<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    resume_point: Option<ResumePoint>,
) -> Result<Holdings<'a>> {
    let horizon = resume_point.as_ref().map_or(Instant::EPOCH, |point| point.resumption.horizon);
    Ok(Holdings { resume_point, ..holdings_since(context, contract, horizon)? })
}

fn holdings_since<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    horizon: Instant,
) -> Result<Holdings<'a>> {
    let elapsed = contract.term.clip(Span::new(Instant::EPOCH, context.billed_until));
    let mut rounder = Rounder::new(context.book, contract, horizon, context.now);
    let by_gpu = held_by_gpu(context, contract, horizon, &mut rounder, |_, _| 0)?;
    let roundings = rounder.map(Rounder::finish).unwrap_or_default();
    let levels = levels_by_model(context, contract, &by_gpu, roundings);
    Ok(Holdings { contract, elapsed, by_gpu, levels, horizon, resume_point: None })
}

/// What the contract held from `since` on, with each allocation's time under its tag. Holdings with different
/// tags may overlap.
pub(crate) fn tagged_holdings<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    since: Instant,
    tag_of: impl FnMut(&FactName, &Allocation) -> Tag,
) -> Result<BTreeMap<GpuId, Vec<Holding>>> {
    held_by_gpu(context, contract, since, &mut None, tag_of)
}

fn held_by_gpu<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    horizon: Instant,
    rounder: &mut Option<Rounder<'a>>,
    mut tag_of: impl FnMut(&FactName, &Allocation) -> Tag,
) -> Result<BTreeMap<GpuId, Vec<Holding>>> {
    let elapsed = contract.term.clip(context.past());
    let eras = Eras::of(context.book, contract);
    let mut make_holdings = holding_maker(context, contract, &eras);

    // What the allocations ask for on each GPU. It may overlap, and add up to more than the GPU.
    let mut requested: HashMap<GpuId, Vec<Holding>> = HashMap::default();
    let mut counts = Counts::default();
    let rows = context.book.allocations_of(&contract.id, horizon);
    for (name, row) in rows.filter(|(_, row)| row.span.overlaps(elapsed)) {
        context.telemetry.check_wanted()?;
        let held = row.span.clip(elapsed);
        let tag = tag_of(name, row);
        for placed in context.book.placements(row) {
            if let Some(units) = counted_units(context, row)? {
                counts.add(row, held, units, tag);
            }
            for (stay, span, share_units) in portions_of(context, row, &placed, held.clip(placed.span))? {
                if let Some(rounder) = rounder {
                    rounder.see(name, row, &stay, span, share_units);
                }
                // A row that only counts GPUs gets its GPUs below, once the named ones are known.
                if row.gpu_count.is_some() {
                    continue;
                }
                let on_gpu = requested.entry(stay.gpu.clone()).or_default();
                for holding in make_holdings((stay, span, share_units), row.kind, row.billed_as.as_ref()) {
                    // Rules version 1 did not add up two rows on one MIG instance.
                    let may_add_up = eras.over(holding.span).all(|(_, rules)| rules >= Rules::V2);
                    let instance_units = if may_add_up { placed.instance_units } else { 0 };
                    on_gpu.push(Holding {
                        instance: placed.instance.cloned(),
                        instance_units,
                        tag,
                        ..holding
                    });
                }
            }
        }
    }

    let unplaced = spread_counts(context, contract, &eras, counts, &mut requested)?;
    let settled = requested.into_iter().map(|(gpu, holdings)| (gpu, settle_overlaps(holdings)));
    Ok(settled.chain(unplaced).collect())
}

/// Turns requests for one GPU, which may overlap, into holdings that never exceed the GPU. `use` gets its
/// share first, then `spot`, then `spare`. Of overlapping requests of one kind, the one that began first
/// says what the GPU is billed as.
fn settle_overlaps(mut requested: Vec<Holding>) -> Vec<Holding> {
    requested.sort_by_key(|holding| holding.span.start);
    if requested.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start) {
        return requested;
    }

    let pieces =
        cut(Span::ALWAYS, requested.iter().flat_map(|holding| [holding.span.start, holding.span.end]));
    let mut waiting = requested.into_iter().peekable();
    let mut current: Vec<Holding> = Vec::new();
    let mut settled: Vec<Holding> = Vec::new();
    for piece in pieces {
        current.retain(|holding| holding.span.end > piece.start);
        while let Some(started) = waiting.next_if(|holding| holding.span.start <= piece.start) {
            current.push(started);
        }
        current.sort_by_key(|holding| (holding.kind, holding.instance.clone()));

        let mut free = Share::WHOLE.units();
        for alike in current.chunk_by(|a, b| (a.kind, &a.instance) == (b.kind, &b.instance)) {
            let shares = alike.iter().map(|holding| holding.share_units);
            // Two rows on one instance still hold only that instance.
            let most = match alike[0].instance {
                Some(_) => shares.clone().fold(alike[0].instance_units, i64::max),
                None => free,
            };
            let share_units = shares.sum::<i64>().min(most).min(free);
            free -= share_units;
            for (tag, share_units) in by_tag(alike, share_units).into_iter().filter(|(_, units)| *units > 0) {
                settled.push(Holding { span: piece, share_units, tag, ..alike[0].clone() });
            }
        }
    }
    settled
}

/// Divides the `share_units` that overlapping `requests` get among their tags, by what each asked for.
fn by_tag(requests: &[Holding], share_units: i64) -> Vec<(Tag, i64)> {
    let tags = requests.iter().map(|request| request.tag);
    if tags.clone().all(|tag| tag == requests[0].tag) {
        return vec![(requests[0].tag, share_units)];
    }
    let asked: Vec<i64> = requests.iter().map(|request| request.share_units).collect();
    let mut shares: BTreeMap<Tag, i64> = BTreeMap::new();
    for (tag, units) in tags.zip(fill(share_units, &asked)) {
        *shares.entry(tag).or_default() += units;
    }
    shares.into_iter().collect()
}

/// Where the work on a contract begins, with the balances there.
#[derive(Debug, Clone)]
pub(crate) struct ResumePoint {
    pub(crate) resumption: Resumption,
    /// The balances that the period opens with.
    pub(crate) openings: Vec<Balance>,
}
