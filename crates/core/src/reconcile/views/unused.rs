//! How much of each reservation went unused.

use std::collections::BTreeMap;

use crate::facts::Contract;
use crate::reconcile::bill::reservation_line;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::holdings_around;
use crate::reconcile::pricing::{Charges, period_charges};
use crate::values::exact::{self, Exact};
use crate::values::{Period, cut};

/// Each reservation's unused hours, by the id of its line. Reservations that are in force together share the
/// unused time pro rata.
pub(crate) fn unused_hours<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
) -> Result<BTreeMap<String, Exact>> {
    let holdings = holdings_around(context, contract, contract.period_span(period).start)?;
    let mut by_line = BTreeMap::new();
    for charges in period_charges(context, &holdings, period) {
        // Netting fills some unallocated time with use from other moments, so that time is only a weight.
        let weights = unallocated_hours(&charges);
        let unused = charges.hours_in(charges.window).reserved_unused();
        let total: Exact = weights.iter().sum();
        if total <= exact::zero() {
            continue;
        }
        for (tranche, weight) in charges.levels.tranches.iter().enumerate().zip(weights) {
            if let Some(line) = reservation_line(contract, &charges, tranche) {
                by_line.insert(line.id, &unused * weight / &total);
            }
        }
    }
    Ok(by_line)
}

/// For each of a model's reservations, its part of the hours that were reserved and not allocated.
fn unallocated_hours(charges: &Charges) -> Vec<Exact> {
    let levels = charges.levels;
    let window = charges.window;
    let delivered = levels.tranches.iter().map(|tranche| &tranche.delivered);
    let edges = delivered.chain([&levels.allocated]).flat_map(|level| level.edges(window));

    let mut by_tranche = vec![exact::zero(); levels.tranches.len()];
    for piece in cut(window, edges) {
        let reserved = levels.reserved.at(piece.start);
        let allocated = levels.allocated.at(piece.start);
        if reserved <= allocated {
            continue;
        }
        for (hours, tranche) in by_tranche.iter_mut().zip(&levels.tranches) {
            *hours += charges.hours(&tranche.delivered, piece)
                * exact::fraction((reserved - allocated).into(), reserved.into());
        }
    }
    by_tranche
}
