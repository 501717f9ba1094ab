//! How much of each reservation went unused.

use std::collections::BTreeMap;

use super::charge_lines::reservation_line;
use super::{Reconciler, Result};
use crate::Period;
use crate::exact::{self, Exact};
use crate::facts::Contract;
use crate::spans::cut;

impl<'a> Reconciler<'a> {
    /// By the id of its line. Reservations that are in force together share the unused time pro rata.
    pub fn unused_hours(&self, contract: &'a Contract, period: Period) -> Result<BTreeMap<String, Exact>> {
        let (account, mut all) = (self.account(contract)?, BTreeMap::new());
        for charges in self.charges(&account, period) {
            let (levels, window) = (charges.levels, charges.window);
            let edges = levels
                .tranches
                .iter()
                .map(|it| &it.delivered)
                .chain([&levels.allocated])
                .flat_map(|it| it.edges(window));
            let mut weights = vec![exact::zero(); levels.tranches.len()];
            for piece in cut(window, edges) {
                let (reserved, allocated) =
                    (levels.reserved.at(piece.start), levels.allocated.at(piece.start));
                for (weight, tranche) in
                    weights.iter_mut().zip(&levels.tranches).filter(|_| reserved > allocated)
                {
                    *weight += charges.hours(&tranche.delivered, piece)
                        * exact::fraction((reserved - allocated).into(), reserved.into());
                }
            }
            // Netting fills some of that time with use from other moments.
            let unused = charges.hours_in(window).reserved_unused();
            let total: Exact = weights.iter().sum();
            for (tranche, weight) in
                levels.tranches.iter().enumerate().zip(weights).filter(|_| total > exact::zero())
            {
                all.extend(
                    reservation_line(contract, &charges, tranche)
                        .map(|line| (line.id, &unused * weight / &total)),
                );
            }
        }
        Ok(all)
    }
}
