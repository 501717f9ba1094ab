//! How much of each reservation went unused.

use std::collections::BTreeMap;

use crate::facts::Contract;
use crate::reconcile::bill::reservation_line;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::holdings_of;
use crate::reconcile::pricing::period_charges;
use crate::values::exact::{self, Exact};
use crate::values::{Period, cut};

/// By the id of its line. Reservations that are in force together share the unused time pro rata.
pub(crate) fn unused_hours<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
) -> Result<BTreeMap<String, Exact>> {
    let (holdings, mut all) = (holdings_of(context, contract)?, BTreeMap::new());
    for charges in period_charges(context, &holdings, period) {
        let (levels, window) = (charges.levels, charges.window);
        let edges = levels
            .tranches
            .iter()
            .map(|it| &it.delivered)
            .chain([&levels.allocated])
            .flat_map(|it| it.edges(window));
        let mut weights = vec![exact::zero(); levels.tranches.len()];
        for piece in cut(window, edges) {
            let (reserved, allocated) = (levels.reserved.at(piece.start), levels.allocated.at(piece.start));
            for (weight, tranche) in weights.iter_mut().zip(&levels.tranches).filter(|_| reserved > allocated)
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
