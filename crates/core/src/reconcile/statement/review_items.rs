//! The findings about items other than GPU time.

use std::collections::BTreeSet;

use crate::facts::FactName;
use crate::reconcile::bill::Bill;
use crate::reconcile::context::Context;
use crate::reconcile::findings::{FindingKind, Findings};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::pricing::ItemCharges;
use crate::values::Instant;

/// The form in which names are compared for slips: "GB month" is "gb-month".
fn plain(name: &str) -> String {
    name.to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect()
}

pub(super) fn review_items(context: &Context, holdings: &Holdings, bill: &Bill, findings: &mut Findings) {
    let contract = bill.contract;
    for charges in &bill.items {
        review_units(context, holdings, bill, charges, findings);

        let own_items = || contract.item_prices.iter().map(|price| &price.item);
        if !own_items().any(|own| *own == charges.item) {
            for own in own_items().filter(|own| plain(own.as_str()) == plain(charges.item.as_str())) {
                findings.note(FindingKind::UnknownItem, own).fact(&FactName::of_contract(&contract.id));
            }
        }
    }

    // Use just beside the term is often in another time zone, and no statement of the contract would show it.
    let term = contract.term;
    let [is_first, is_last] = [bill.window.start == term.start, bill.window.end == term.end];
    if is_first || is_last {
        let since = if is_first { Instant::EPOCH } else { bill.window.start };
        for (name, used) in context.book.item_uses(&contract.id, since) {
            if (is_first && used.span().start < term.start) || (is_last && used.span().end > term.end) {
                findings.note(FindingKind::OutsideTerm, name).fact(name);
            }
        }
    }
}

/// Notes a use that may be in another unit than its price. One that names no unit could be in that of any price
/// of the item that the contract has, or of the list price.
fn review_units(
    context: &Context,
    holdings: &Holdings,
    bill: &Bill,
    charges: &ItemCharges,
    findings: &mut Findings,
) {
    let own = bill.contract.item_prices.iter().filter(|price| price.item == charges.item);
    let listed = charges.tariffs.iter().filter_map(|tariff| tariff.list.as_ref()?.unit.as_deref());
    let possible: BTreeSet<&str> = own.map(|price| price.unit.as_str()).chain(listed).collect();

    for tariff in &charges.tariffs {
        let Some(priced) = tariff.on_demand.as_ref().and_then(|price| price.unit.as_deref()) else {
            continue;
        };
        let is_other = |unit: &&str| plain(unit) != plain(priced);
        let other_possible = possible.iter().copied().find(is_other);
        for (name, used) in charges.uses(context, holdings, tariff.span) {
            let other =
                if used.unit.is_empty() { other_possible } else { Some(used.unit.as_str()).filter(is_other) };
            if let Some(other) = other {
                let subject = format!("{} in {other} or {priced}", charges.item);
                findings.note(FindingKind::UnitMismatch, subject).fact(name);
            }
        }
    }
}
