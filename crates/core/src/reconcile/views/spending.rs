//! What a period's money went on: by the day, by which labels, and in the lines that were corrected.

use std::collections::BTreeSet;

use crate::facts::Contract;
use crate::reconcile::bill::{Line, bills_of};
use crate::reconcile::close::holdings_to_bill;
use crate::reconcile::context::{Context, Result};
use crate::values::{Amount, Period, Span};

/// The period's gross, divided among `buckets` by what accrued in each. They must cover the billed time.
pub(crate) fn gross_by_bucket<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
    buckets: &[Span],
) -> Result<Vec<Amount>> {
    let holdings = holdings_to_bill(context, contract, period)?;
    let Some(bill) = bills_of(context, &holdings, period, period)?.pop() else {
        return Ok(vec![Amount::ZERO; buckets.len()]);
    };
    let weights = Vec::from_iter(buckets.iter().map(|bucket| bill.value_in(bucket.clip(bill.window))));
    Ok(bill.money.gross.apportion(&weights))
}

/// The keys that some of the contract's use in `period` has a value for, as a breakdown takes them.
pub(crate) fn label_keys(context: &Context, contract: &Contract, period: Period) -> BTreeSet<String> {
    let month = contract.period_span(period);
    let mut labels = BTreeSet::new();
    let mut keys = BTreeSet::new();
    let allocations = context.book.allocations_of(&contract.id, month.start);
    for (_, row) in allocations.filter(|(_, row)| row.span.overlaps(month)) {
        labels.extend(row.labels.iter().map(|(key, _)| key));
        keys.extend((!row.workload.is_empty()).then_some("workload"));
        keys.extend((!row.account.is_empty()).then_some("account"));
    }
    let uses = context.book.item_uses(&contract.id, month.start);
    for (_, used) in uses.filter(|(_, used)| used.start < month.end) {
        labels.extend(used.labels.iter().map(|(key, _)| key));
    }
    let labels = labels.into_iter().map(|key| format!("label:{key}"));
    labels.chain(keys.into_iter().map(str::to_owned)).collect()
}

/// The lines of `period` as the facts stand, whether or not it is closed.
pub(crate) fn restated_lines<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
) -> Result<Vec<Line>> {
    let holdings = holdings_to_bill(context, contract, period)?;
    let bill = bills_of(context, &holdings, period, period)?.pop();
    Ok(bill.map(|bill| bill.lines).unwrap_or_default())
}
