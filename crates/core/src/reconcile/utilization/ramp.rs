//! How long each asset took to reach the utilization that makes it pay.

use std::collections::BTreeMap;

use super::pools::{Filter, Pool, pool_of, site_shares};
use super::tally::Tallies;
use crate::book::Book;
use crate::facts::business::{Asset, Business};
use crate::facts::{Kind, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::values::exact::{self, Exact};
use crate::values::{DAY, FactId, GpuTime, Instant, Millis, Share, Span, Steps, cut};

/// How long the target must hold, since one good day is not enough.
const SUSTAINED: Millis = 7 * DAY;

/// When an asset was installed, and when it reached its economic utilization.
#[derive(Debug, Clone, Copy)]
pub struct Ramp {
    pub installed: Instant,
    /// The first day on which billable ÷ in service reached the target, and also did so over the seven
    /// days from there.
    pub reached: Option<Instant>,
}

/// Billable share units over all time, with use set against reservations at each instant.
pub(super) struct Billed<'a> {
    /// The assets that state an economic utilization, each with that target as a fraction.
    assets: Vec<(&'a Asset, Exact)>,
    levels: BTreeMap<Pool, Vec<(Span, i64)>>,
}

/// When a GPU was installed, and one of its stays in service.
struct Service {
    installed: Instant,
    span: Span,
}

impl Asset {
    /// Whether the GPUs of `pool` are of this asset's model, and at its site if it names one.
    pub fn holds(&self, pool: &Pool) -> bool {
        self.model == pool.model && (self.site.is_empty() || self.site == pool.site)
    }
}

impl<'a> Billed<'a> {
    /// Returns `None` if no ramp is needed: for one contract, or when no asset states a target.
    pub(super) fn new(book: &'a Book, filter: &Filter) -> Option<Self> {
        let with_target = |fact: &'a Business| match fact {
            Business::Asset(asset) => Some((asset, exact::percent(asset.economic_utilization?))),
            _ => None,
        };
        let assets: Vec<_> = book.business(Kind::Asset).filter_map(with_target).collect();
        if filter.contract.is_some() || assets.is_empty() {
            return None;
        }
        Some(Self { assets, levels: BTreeMap::new() })
    }
}

/// Adds what one contract was billed for, from its start to the present.
pub(super) fn add_billed(context: &Context, holdings: &Holdings, supply: &Tallies, billed: &mut Billed) {
    let span = holdings.elapsed;
    for (model, levels) in &holdings.levels {
        let all_levels = [&levels.reserved, &levels.allocated, &levels.spot];
        let pieces = cut(span, all_levels.iter().flat_map(|level| level.edges(span)));
        for (pool, share) in site_shares(context, holdings, model, span, supply) {
            let millionths = exact::round(&share, 6);
            let of_pool = billed.levels.entry(pool).or_default();
            for piece in &pieces {
                let [reserved, allocated, spot] = all_levels.map(|level| level.at(piece.start));
                let units = i128::from(reserved.max(allocated) + spot) * millionths / 1_000_000;
                of_pool.push((*piece, units as i64));
            }
        }
    }
}

/// The ramp, as known at `end`, of each asset that has GPUs in the inventory.
pub(super) fn ramps_of(context: &Context, billed: &Billed, end: Instant) -> Result<BTreeMap<FactId, Ramp>> {
    let mut services: BTreeMap<Pool, Vec<Service>> = BTreeMap::new();
    for gpu in context.book.gpus() {
        for stay in context.inventory.stays(&Target::Gpu(gpu.clone()))?.iter() {
            let service = Service { installed: stay.installed, span: stay.service };
            services.entry(pool_of(context, stay)).or_default().push(service);
        }
    }

    let mut ramps = BTreeMap::new();
    for (asset, target) in &billed.assets {
        let own = || services.iter().filter(|(pool, _)| asset.holds(pool)).flat_map(|(_, services)| services);
        // The asset's pool may also hold older GPUs, from an earlier purchase.
        let installations = || own().map(|service| service.installed);
        let first_of_asset = installations().filter(|installed| *installed >= asset.start).min();
        let Some(installed) = first_of_asset.or(installations().max()) else { continue };

        let in_service: Steps = own().map(|service| (service.span, Share::WHOLE.units())).collect();
        let billable: Steps = billed
            .levels
            .iter()
            .filter(|(pool, _)| asset.holds(pool))
            .flat_map(|(_, levels)| levels.iter().copied())
            .collect();
        let pays = |span: Span| {
            let whole = in_service.time_in(span);
            whole > GpuTime::ZERO && billable.time_in(span).part_of(whole) >= *target
        };

        let mut weeks = (0..)
            .map(|day| Span::new(installed + day * DAY, installed + (day * DAY + SUSTAINED)))
            .take_while(|week| week.end <= end);
        let first_week = weeks.find(|week| pays(Span::new(week.start, week.start + DAY)) && pays(*week));
        ramps.insert(asset.id.clone(), Ramp { installed, reached: first_week.map(|week| week.start) });
    }
    Ok(ramps)
}
