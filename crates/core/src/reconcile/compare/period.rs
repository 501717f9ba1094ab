//! Runs both comparisons over one period.

use std::cmp::Reverse;

use super::differences::{Billed, Comparison, Tolerances};
use super::jobs::compare_jobs;
use super::logs::Logs;
use super::readings::compare_readings;
use crate::facts::{AllocationKind, Contract};
use crate::reconcile::bill::bills_of;
use crate::reconcile::close::open_holdings;
use crate::reconcile::context::{Context, Result};
use crate::values::Period;

pub(crate) fn compare_logs<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
    logs: &Logs,
    tolerances: &Tolerances,
) -> Result<Comparison> {
    let mut comparison = Comparison::new(contract.currency);
    let holdings = open_holdings(context, contract)?;
    let Some(bill) = bills_of(context, &holdings, period, period)?.pop() else { return Ok(comparison) };

    // Spare GPUs are not billed, so they have no rate and are left out.
    let mut rates = Vec::new();
    for charges in &bill.charges {
        rates.push((charges.model, AllocationKind::Use, charges.average_rate(false)));
        rates.push((charges.model, AllocationKind::Spot, charges.average_rate(true)));
    }
    let billed = Vec::from_iter(holdings.by_gpu.values().flatten().filter_map(|holding| {
        let (.., rate) =
            rates.iter().find(|(model, kind, _)| **model == holding.model && *kind == holding.kind)?;
        Some(Billed { holding, span: holding.span.overlap(bill.window)?, rate })
    }));

    compare_jobs(context, &billed, logs, tolerances, &mut comparison);
    compare_readings(context, contract.terms(period).sla, &billed, logs, tolerances, &mut comparison)?;
    comparison.differences.sort_by_cached_key(|found| (Reverse(found.value.clone()), found.span.start));
    Ok(comparison)
}
