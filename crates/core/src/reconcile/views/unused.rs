//! How much of each reservation went unused.

use std::collections::BTreeMap;

use crate::facts::Contract;
use crate::reconcile::bill::reservation_line;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::holdings_around;
use crate::reconcile::pricing::period_charges;
use crate::values::Period;
use crate::values::exact::Exact;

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
        for (tranche, unused) in charges.levels.tranches.iter().enumerate().zip(charges.unused_by_tranche()) {
            if let Some(line) = reservation_line(contract, &charges, tranche) {
                by_line.insert(line.id, unused);
            }
        }
    }
    Ok(by_line)
}
