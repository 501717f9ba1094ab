//! How much of each reservation went unused.

use num_traits::Signed;

use super::charges::Charges;
use crate::values::exact::{self, Exact};
use crate::values::{Site, Steps, cut};

impl Charges<'_> {
    /// The unused hours of each of the model's reservations. Those that are in force together, for the same site
    /// or for any, share the unused time pro rata.
    pub(crate) fn unused_by_tranche(&self) -> Vec<Exact> {
        // Netting fills some unallocated time with use from other moments, so that time is only a weight.
        let weights = self.unallocated_by_tranche();
        let total: Exact = weights.iter().sum();
        if !total.is_positive() {
            return weights;
        }
        let unused = self.hours_in(self.window).reserved_unused();
        weights.into_iter().map(|weight| &unused * weight / &total).collect()
    }

    /// For each reservation, its part of the hours that were reserved and not allocated.
    fn unallocated_by_tranche(&self) -> Vec<Exact> {
        let levels = self.levels;
        let delivery_edges = levels.tranches.iter().flat_map(|tranche| tranche.delivered.edges(self.window));
        let mut by_tranche = vec![exact::zero(); levels.tranches.len()];
        for piece in cut(self.window, delivery_edges.chain(levels.room_edges(self.window))) {
            let room = levels.room_at(piece.start);
            for (hours, tranche) in by_tranche.iter_mut().zip(&levels.tranches) {
                let unfilled = room.of(tranche.site());
                if unfilled > 0 {
                    let reserved = self.reserved_for(tranche.site()).map_or(0, |level| level.at(piece.start));
                    *hours += self.hours(&tranche.delivered, piece)
                        * exact::fraction(unfilled.into(), reserved.into());
                }
            }
        }
        by_tranche
    }

    /// The reservations that name `site` or, for `None`, that name none.
    pub(crate) fn reserved_for(&self, site: Option<&Site>) -> Option<&Steps> {
        self.places.iter().find(|place| place.site.as_ref() == site).map(|place| place.reserved.as_ref())
    }
}
