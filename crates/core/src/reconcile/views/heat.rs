//! GPUs by hour, for a picture.

use std::collections::BTreeSet;

use super::account::Account;
use super::activity::{Activity, Slice};
use super::{Reconciler, Result};
use crate::facts::{Contract, Target};
use crate::spans::{Steps, cut, spread};
use crate::{GpuId, GpuTime, NodeId, Share, Span};

const IDLE_PERCENT_MAX: u8 = 4;

/// A GPU in a node. One that moved has two.
pub type Seat = (Option<NodeId>, GpuId);

#[derive(Debug, Clone, Copy, Default)]
pub struct HeatCell {
    pub active: GpuTime,
    pub idle: GpuTime,
    pub down: GpuTime,
    pub unobserved: GpuTime,
    /// The held time of the GPUs that did next to nothing, which a mean would hide.
    pub wholly_idle: GpuTime,
}

/// What one contract held or, with none, the fleet.
pub struct Heat<'r, 'a> {
    reconciler: &'r Reconciler<'a>,
    account: Option<Account<'a>>,
    hours: &'r [Span],
    window: Span,
}

/// So that node-9 comes before node-10.
fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())).collect()
}

impl<'a> Reconciler<'a> {
    /// `hours` are sorted and disjoint.
    pub fn heat<'r>(&'r self, contract: Option<&'a Contract>, hours: &'r [Span]) -> Result<Heat<'r, 'a>> {
        let account = contract.map(|contract| self.account(contract)).transpose()?;
        let window = hours.iter().copied().reduce(Span::hull).unwrap_or_default();
        Ok(Heat { reconciler: self, account, hours, window })
    }
}

impl Heat<'_, '_> {
    /// In order of node, then id.
    pub fn seats(&self) -> Result<Vec<Seat>> {
        let mut seats = BTreeSet::new();
        if let Some(account) = &self.account {
            let held = account.holdings.values().flatten().filter(|it| it.span.overlaps(self.window));
            seats.extend(held.map(|it| (it.stay.node.clone(), it.stay.gpu.clone())));
        } else {
            for gpu in self.reconciler.book.gpus() {
                let stays = self.reconciler.inventory.stays(&Target::Gpu(gpu.clone()))?;
                let present = stays.iter().filter(|stay| stay.service.overlaps(self.window));
                seats.extend(present.map(|stay| (stay.node.clone(), gpu.clone())));
            }
        }
        let mut seats: Vec<Seat> = seats.into_iter().collect();
        seats.sort_by_cached_key(|(node, gpu)| {
            (node.as_ref().map(|it| natural_key(it.as_str())), natural_key(gpu.as_str()))
        });
        Ok(seats)
    }

    /// The `seats` added up, for each hour.
    pub fn cells(&self, seats: &[Seat]) -> Result<Vec<HeatCell>> {
        let count = self.hours.len();
        // What was held comes first, and then what is not this map's, or nobody's.
        let (mut totals, mut cells) =
            (vec![Activity::default(); 2 * count], vec![HeatCell::default(); count]);
        for (node, gpu) in seats {
            if let Some(account) = &self.account {
                let holdings = account.holdings.get(gpu).map_or(&[][..], Vec::as_slice);
                let slot =
                    |hour, index: usize| if holdings[index].stay.node == *node { hour } else { count + hour };
                self.reconciler.observe_holdings((gpu, holdings), self.hours, slot, &mut totals)?;
            } else {
                self.observe_hardware((node, gpu), &mut totals)?;
            }
            for (hour, cell) in cells.iter_mut().enumerate() {
                let [held, other] = [hour, count + hour].map(|slot| std::mem::take(&mut totals[slot]));
                cell.add(&held);
                cell.unobserved += held.unobserved;
                if held.active.percent_of(held.active + held.idle) <= IDLE_PERCENT_MAX {
                    cell.wholly_idle += held.active + held.idle;
                }
                match self.account {
                    None if other.active > GpuTime::ZERO => cell.add(&other),
                    None => cell.down += other.down,
                    Some(_) => {}
                }
            }
        }
        Ok(cells)
    }

    fn observe_hardware(
        &self,
        (node, gpu): (&Option<NodeId>, &GpuId),
        totals: &mut [Activity],
    ) -> Result<()> {
        let inventory = &self.reconciler.inventory;
        for stay in inventory.stays(&Target::Gpu(gpu.clone()))?.iter().filter(|stay| stay.node == *node) {
            let Some(service) = stay.service.overlap(self.window) else { continue };
            let (in_use, mut slices) = (self.reconciler.use_of(gpu, service)?, Vec::new());
            for piece in cut(service, in_use.edges(service)) {
                let first_slot = if in_use.at(piece.start) > 0 { 0 } else { self.hours.len() };
                let slice =
                    |(hour, span)| Slice { span, share_units: Share::WHOLE.units(), slot: first_slot + hour };
                slices.extend(spread(piece, self.hours).map(slice));
            }
            self.reconciler.observe((gpu, None), &inventory.troubles(gpu)?, &slices, totals)?;
        }
        Ok(())
    }

    /// For each hour, the reserved time with no allocation, and all the reserved time.
    pub fn reservations(&self) -> Result<Vec<(GpuTime, GpuTime)>> {
        let (mut unused, mut reserved) = (Vec::new(), Vec::new());
        let mut add = |account: &Account| {
            for levels in account.levels.values() {
                let edges = levels.reserved.edges(self.window).chain(levels.allocated.edges(self.window));
                for piece in cut(self.window, edges) {
                    let level = levels.reserved.at(piece.start);
                    reserved.push((piece, level));
                    unused.push((piece, (level - levels.allocated.at(piece.start)).max(0)));
                }
            }
        };
        match &self.account {
            Some(account) => add(account),
            None => self
                .reconciler
                .book
                .contracts()
                .try_for_each(|it| self.reconciler.account(it).map(|it| add(&it)))?,
        }
        let [unused, reserved] = [unused, reserved].map(Steps::from_iter);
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
