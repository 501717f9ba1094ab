//! An audit's findings, added up by kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuledger_api::fields::{optional, text_of};
use gpuledger_api::v1;
use gpuledger_core::reconcile::audit::DiscrepancyKind;
use gpuledger_core::{Amount, Currency};

use crate::failure::Answer;

#[derive(Default)]
struct Sums {
    finding_count: i64,
    acknowledged_count: i64,
    hours: Amount,
    amount: Amount,
}

/// Money at risk comes first, and then the largest amount.
pub(super) fn groups_of(findings: &[v1::AuditFinding]) -> Answer<Vec<v1::FindingGroup>> {
    let size = |unit: Currency, printed: &str| unit.read(printed.trim_start_matches('-'));
    let mut groups: BTreeMap<(DiscrepancyKind, Option<Currency>), Sums> = BTreeMap::new();
    for finding in findings {
        let currency: Option<Currency> = optional("", finding.currency_code())?;
        let sums = groups.entry((finding.kind.parse()?, currency)).or_default();
        sums.finding_count += 1;
        sums.acknowledged_count += i64::from(finding.acknowledgement.is_some() && !finding.grown);
        sums.hours += size(Currency::GPU_HOURS, &finding.hours)?;
        if let Some(currency) = currency {
            sums.amount += size(currency, finding.amount())?;
        }
    }

    let mut groups = Vec::from_iter(groups);
    groups.sort_by_cached_key(|((kind, currency), sums)| {
        Reverse((kind.is_at_risk(), currency.map(|currency| currency.exact(sums.amount)), sums.hours))
    });
    let message = |((kind, currency), sums): ((DiscrepancyKind, Option<Currency>), Sums)| v1::FindingGroup {
        kind: kind.to_string(),
        currency_code: text_of(currency.as_ref()),
        finding_count: sums.finding_count,
        acknowledged_count: sums.acknowledged_count,
        hours: Currency::GPU_HOURS.print(sums.hours),
        amount: currency.map(|currency| currency.print(sums.amount)),
        at_risk: kind.is_at_risk(),
    };
    Ok(groups.into_iter().map(message).collect())
}
