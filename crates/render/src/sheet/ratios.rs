//! A statement's ratios, each with its definition.

use gpuledger_api::v1;

use super::Sheet;
use crate::page::{Row, Surface, grouped};
use crate::text::{percent, ratio_row, shows_costs};

pub(crate) struct DefinedRatio<'a> {
    pub(crate) name: &'static str,
    /// Whether the ratio rests on samples, so that their coverage is shown beside it.
    pub(crate) is_sampled: bool,
    /// Whether the ratio is an amount of money, and not a share.
    is_money: bool,
    pub(crate) definition: &'static str,
    pub(crate) ratio: Option<&'a v1::Ratio>,
}

/// The ratios that a statement shows, in their order.
pub(crate) fn defined_ratios(ratios: &v1::Utilization) -> Vec<DefinedRatio<'_>> {
    let from_records = |name, definition, ratio| DefinedRatio {
        name,
        is_sampled: false,
        is_money: false,
        definition,
        ratio,
    };
    let from_samples =
        |name, definition, ratio| DefinedRatio { name, is_sampled: true, is_money: false, definition, ratio };
    let mut all = vec![
        from_records(
            "Reserved",
            "Reserved hours, of the hours available to the contract.",
            ratios.reserved.as_ref(),
        ),
        from_records(
            "Billable",
            "Billable hours, of the hours available to the contract.",
            ratios.billable.as_ref(),
        ),
        from_records(
            "Occupancy",
            "Allocated hours, of the hours available to the contract.",
            ratios.occupancy.as_ref(),
        ),
        from_samples(
            "Technical",
            "Active hours, of the hours observed. Active means that a kernel was running, whatever it did.",
            ratios.technical.as_ref(),
        ),
        from_samples("Active", "Active hours, of billable hours.", ratios.active.as_ref()),
        from_records(
            "Coverage",
            "Hours observed, of the hours that were allocated and not down.",
            ratios.coverage.as_ref(),
        ),
        from_records(
            "Effective",
            "Net for GPU time, of what the available hours cost at list prices.",
            ratios.effective.as_ref(),
        ),
    ];
    if shows_costs(ratios) {
        all.push(from_records(
            "Effective after support",
            "The same, less the provider's support cost.",
            ratios.effective_after_support.as_ref(),
        ));
    }
    let cost = from_samples(
        "Cost per active hour",
        "Net for GPU time, divided by active hours.",
        ratios.cost_per_active_hour.as_ref(),
    );
    all.push(DefinedRatio { is_money: true, ..cost });
    all
}

pub(super) fn ratio_table(sheet: &mut Sheet, ratios: &v1::Utilization, has_reservations: bool) {
    let coverage = ratios.coverage.as_ref().and_then(|ratio| ratio.value.as_deref());
    let coverage = coverage.map_or("no value".to_owned(), percent);
    let row = |DefinedRatio { name, is_sampled, is_money, definition, ratio }| {
        let print = if is_money { grouped } else { percent };
        let basis = if is_sampled { &coverage } else { "from records" };
        Row { notes: vec![definition.to_owned()], ..ratio_row(name, basis, ratio, print) }
    };
    let applies = |ratio: &DefinedRatio| has_reservations || ratio.name != "Reserved";
    let header = Row::from_iter(["Ratio", "Value", "Numerator", "Denominator", "Coverage"]);
    sheet.table("lr", header, defined_ratios(ratios).into_iter().filter(applies).map(row));
}
