//! What each GPU did in each hour, for a heat map.

use std::collections::BTreeSet;

use crate::facts::{Contract, Target};
use crate::figures::Activity;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holdings, Slice, holdings_around, observe_gpu, observe_slices, use_of};
use crate::values::{GpuId, GpuTime, NodeId, Share, Span, Steps, cut, spread};

/// A GPU whose hour is at most this active counts as wholly idle in it.
const IDLE_PERCENT_MAX: u8 = 4;

/// A GPU in a node. A GPU that moved to another node has two seats.
pub type Seat = (Option<NodeId>, GpuId);

/// One hour of one or more GPUs.
#[derive(Debug, Clone, Copy, Default)]
pub struct HeatCell {
    pub active: GpuTime,
    pub idle: GpuTime,
    pub down: GpuTime,
    pub unobserved: GpuTime,
    /// The held time of the GPUs that did next to nothing, which a mean would hide.
    pub wholly_idle: GpuTime,
}

/// A heat map of the GPUs that one contract held or, with no contract, of the whole fleet.
pub struct Heat<'r, 'a> {
    context: &'r Context<'a>,
    holdings: Option<Holdings<'a>>,
    pub(super) hours: &'r [Span],
    window: Span,
}

/// A key that sorts runs of digits as numbers, so that node-9 comes before node-10.
fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())).collect()
}

/// `hours` are sorted and disjoint.
pub(crate) fn heat_map<'a, 'r>(
    context: &'r Context<'a>,
    contract: Option<&'a Contract>,
    hours: &'r [Span],
) -> Result<Heat<'r, 'a>> {
    let window = hours.iter().copied().reduce(Span::hull).unwrap_or_default();
    let holdings = match contract {
        Some(contract) => Some(holdings_around(context, contract, window.start)?),
        None => None,
    };
    Ok(Heat { context, holdings, hours, window })
}

impl Heat<'_, '_> {
    /// The seats that the map has, in order of node and then of GPU.
    pub fn seats(&self) -> Result<Vec<Seat>> {
        let mut seats = BTreeSet::new();
        if let Some(holdings) = &self.holdings {
            let held =
                holdings.by_gpu.values().flatten().filter(|holding| holding.span.overlaps(self.window));
            seats.extend(held.map(|holding| (holding.stay.node.clone(), holding.stay.gpu.clone())));
        } else {
            for gpu in self.context.book.gpus() {
                let stays = self.context.inventory.stays(&Target::Gpu(gpu.clone()))?;
                let present = stays.iter().filter(|stay| stay.service.overlaps(self.window));
                seats.extend(present.map(|stay| (stay.node.clone(), gpu.clone())));
            }
        }
        let mut seats: Vec<Seat> = seats.into_iter().collect();
        seats.sort_by_cached_key(|(node, gpu)| {
            (node.as_ref().map(|node| natural_key(node.as_str())), natural_key(gpu.as_str()))
        });
        Ok(seats)
    }

    /// The `seats` added up, for each hour.
    pub fn cells(&self, seats: &[Seat]) -> Result<Vec<HeatCell>> {
        let count = self.hours.len();
        // The first `count` totals are for held time. The others are for time that nobody held or, in a
        // contract's map, that the GPU spent in another node.
        let mut totals = vec![Activity::default(); 2 * count];
        let mut cells = vec![HeatCell::default(); count];
        for (node, gpu) in seats {
            if let Some(holdings) = &self.holdings {
                let gpu_holdings = holdings.by_gpu.get(gpu).map_or(&[][..], Vec::as_slice);
                let slot = |hour, index: usize| {
                    if gpu_holdings[index].stay.node == *node { hour } else { count + hour }
                };
                observe_gpu(self.context, (gpu, gpu_holdings), self.hours, slot, &mut totals)?;
            } else {
                self.observe_hardware(node, gpu, &mut totals)?;
            }
            for (hour, cell) in cells.iter_mut().enumerate() {
                let [held, other] = [hour, count + hour].map(|slot| std::mem::take(&mut totals[slot]));
                cell.add(&held);
                cell.unobserved += held.unobserved;
                if held.active.percent_of(held.active + held.idle) <= IDLE_PERCENT_MAX {
                    cell.wholly_idle += held.active + held.idle;
                }
                match self.holdings {
                    None if other.active > GpuTime::ZERO => cell.add(&other),
                    None => cell.down += other.down,
                    Some(_) => {}
                }
            }
        }
        Ok(cells)
    }

    /// Adds the time that `gpu` spent in `node` to `totals`, which are laid out as in [`Self::cells`].
    fn observe_hardware(&self, node: &Option<NodeId>, gpu: &GpuId, totals: &mut [Activity]) -> Result<()> {
        let inventory = &self.context.inventory;
        for stay in inventory.stays(&Target::Gpu(gpu.clone()))?.iter().filter(|stay| stay.node == *node) {
            let Some(service) = stay.service.overlap(self.window) else { continue };
            let in_use = use_of(self.context, gpu, service)?;
            let mut slices = Vec::new();
            for piece in cut(service, in_use.edges(service)) {
                let first_slot = if in_use.at(piece.start) > 0 { 0 } else { self.hours.len() };
                let slice =
                    |(hour, span)| Slice { span, share_units: Share::WHOLE.units(), slot: first_slot + hour };
                slices.extend(spread(piece, self.hours).map(slice));
            }
            observe_slices(self.context, (gpu, None), &inventory.incidents(gpu)?, &slices, totals)?;
        }
        Ok(())
    }

    /// For each hour, the reserved time with no allocation, and all the reserved time.
    pub fn reservations(&self) -> Result<Vec<(GpuTime, GpuTime)>> {
        let mut unused = Vec::new();
        let mut reserved = Vec::new();
        let mut add = |holdings: &Holdings| {
            for levels in holdings.levels.values() {
                let edges = levels.reserved.edges(self.window).chain(levels.allocated.edges(self.window));
                for piece in cut(self.window, edges) {
                    let level = levels.reserved.at(piece.start);
                    reserved.push((piece, level));
                    unused.push((piece, (level - levels.allocated.at(piece.start)).max(0)));
                }
            }
        };
        match &self.holdings {
            Some(holdings) => add(holdings),
            None => {
                for contract in
                    self.context.book.contracts().filter(|contract| !contract.reservations.is_empty())
                {
                    self.context.afresh(|context| {
                        holdings_around(context, contract, self.window.start).map(|held| add(&held))
                    })?;
                }
            }
        }

        let unused = Steps::from_iter(unused);
        let reserved = Steps::from_iter(reserved);
        Ok(self.hours.iter().map(|hour| (unused.time_in(*hour), reserved.time_in(*hour))).collect())
    }
}

impl HeatCell {
    fn add(&mut self, activity: &Activity) {
        self.active += activity.active;
        self.idle += activity.idle;
        self.down += activity.down;
    }
}
