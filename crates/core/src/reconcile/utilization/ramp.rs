//! How long each asset took to reach the utilization that makes it pay.

use std::collections::BTreeMap;

use super::sales::site_shares;
use super::{Filter, Pool, Tallies, pool_of};
use crate::book::Book;
use crate::facts::business::{Asset, Business};
use crate::facts::{Kind, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::values::exact::{self, Exact};
use crate::values::{DAY, FactId, GpuTime, Instant, Millis, Share, Span, Steps, cut};

/// One good day is not enough.
const SUSTAINED: Millis = 7 * DAY;

#[derive(Debug, Clone, Copy)]
pub struct Ramp {
    pub installed: Instant,
    /// The first day on which billable ÷ in service reached the target, and did so over seven days from there.
    pub reached: Option<Instant>,
}

/// Billable share units over all time, with use set against reservations at each instant.
pub(super) struct Billed<'a> {
    assets: Vec<(&'a Asset, Exact)>,
    levels: BTreeMap<Pool, Vec<(Span, i64)>>,
}

impl Asset {
    pub fn holds(&self, pool: &Pool) -> bool {
        self.model == pool.model && (self.site.is_empty() || self.site == pool.site)
    }
}

impl<'a> Billed<'a> {
    /// `None` where nothing needs it.
    pub(super) fn new(book: &'a Book, filter: &Filter) -> Option<Self> {
        let targeted = |fact: &'a Business| {
            if let Business::Asset(it) = fact {
                Some((it, exact::percent(it.economic_utilization?)))
            } else {
                None
            }
        };
        let assets: Vec<_> = book.business(Kind::Asset).filter_map(targeted).collect();
        (filter.contract.is_none() && !assets.is_empty()).then_some(Self { assets, levels: BTreeMap::new() })
    }
}

pub(super) fn add_billed(context: &Context, holdings: &Holdings, supply: &Tallies, billed: &mut Billed) {
    for (model, levels) in &holdings.levels {
        let (all, span) = ([&levels.reserved, &levels.allocated, &levels.spot], holdings.elapsed);
        let pieces = cut(span, all.iter().flat_map(|it| it.edges(span)));
        for (pool, share) in site_shares(context, holdings, (model, span), supply) {
            let (millionths, of_pool) = (exact::round(&share, 6), billed.levels.entry(pool).or_default());
            for piece in &pieces {
                let [reserved, allocated, spot] = all.map(|it| it.at(piece.start));
                of_pool.push((
                    *piece,
                    (i128::from(reserved.max(allocated) + spot) * millionths / 1_000_000) as i64,
                ));
            }
        }
    }
}

pub(super) fn ramps_of(context: &Context, billed: &Billed, end: Instant) -> Result<BTreeMap<FactId, Ramp>> {
    let mut stays: BTreeMap<Pool, Vec<(Instant, Span)>> = BTreeMap::new();
    for gpu in context.book.gpus() {
        context
            .inventory
            .stays(&Target::Gpu(gpu.clone()))?
            .iter()
            .for_each(|it| stays.entry(pool_of(context, it)).or_default().push((it.installed, it.service)));
    }
    let ramp = |(asset, target): &(&Asset, Exact)| {
        let own = || stays.iter().filter(|(pool, _)| asset.holds(pool)).flat_map(|(_, stays)| stays);
        // Its pool may hold older GPUs, from an earlier purchase.
        let installed =
            own().map(|it| it.0).filter(|it| *it >= asset.start).min().or(own().map(|it| it.0).max())?;
        let in_service: Steps = own().map(|it| (it.1, Share::WHOLE.units())).collect();
        let billable: Steps = billed
            .levels
            .iter()
            .filter(|(pool, _)| asset.holds(pool))
            .flat_map(|it| it.1.iter().copied())
            .collect();
        let mut weeks = (0..)
            .map(|day| Span::new(installed + day * DAY, installed + (day * DAY + SUSTAINED)))
            .take_while(|week| week.end <= end);
        let pays = |span: Span| {
            let whole = in_service.time_in(span);
            whole > GpuTime::ZERO && billable.time_in(span).part_of(whole) >= *target
        };
        let reached = weeks
            .find(|week| pays(Span::new(week.start, week.start + DAY)) && pays(*week))
            .map(|week| week.start);
        Some((asset.id.clone(), Ramp { installed, reached }))
    };
    Ok(billed.assets.iter().filter_map(ramp).collect())
}
