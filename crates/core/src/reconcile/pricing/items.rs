//! What a contract used of items other than GPU time in one period, and what that costs before any rounding.

use std::collections::BTreeMap;

use super::prices::{Tariff, item_tariffs};
use super::running_value::RunningValue;
use super::tiers::{Band, bands};
use crate::facts::{FactName, ItemUse};
use crate::reconcile::context::Context;
use crate::reconcile::holdings::Holdings;
use crate::values::exact::{self, Exact};
use crate::values::{ItemName, Period, Span};

/// What one contract is charged for one item in one period.
pub(crate) struct ItemCharges {
    pub(crate) item: ItemName,
    pub(crate) tariffs: Vec<Tariff>,
    pub(crate) bands: Vec<Band>,
    /// The quantity that accrues within the billed part of the period.
    used: RunningValue,
}

impl ItemUse {
    /// The part of the quantity that accrues in `span`.
    pub(crate) fn quantity_in(&self, span: Span) -> Exact {
        let whole = self.span();
        exact::from_decimal(self.quantity)
            * exact::fraction(whole.clip(span).length().into(), whole.length().into())
    }
}

/// The charges for each item that the contract used in `period`, in order of item.
pub(crate) fn item_charges(context: &Context, holdings: &Holdings, period: Period) -> Vec<ItemCharges> {
    let contract = holdings.contract;
    let window = holdings.window(period);
    let mut by_item: BTreeMap<&ItemName, Vec<(Span, Exact)>> = BTreeMap::new();
    for (_, used) in context.book.item_uses(&contract.id, window.start) {
        if let Some(span) = used.span().overlap(window) {
            let pace = used.quantity_in(Span::moment_before(span.end));
            by_item.entry(&used.item).or_default().push((span, pace));
        }
    }

    let of_item = |(item, paces): (&ItemName, Vec<(Span, Exact)>)| {
        let used = RunningValue::new(paces.into_iter());
        let tariffs = item_tariffs(context.book, contract, item, window);
        let bands = bands(&tariffs, window, &|span| used.value_in(span));
        ItemCharges { item: item.clone(), tariffs, bands, used }
    };
    by_item.into_iter().map(of_item).collect()
}

impl ItemCharges {
    pub(crate) fn quantity_in(&self, span: Span) -> Exact {
        self.used.value_in(span)
    }

    /// The contract's uses of this item that accrue in `window`.
    pub(crate) fn uses<'a>(
        &self,
        context: &Context<'a>,
        holdings: &Holdings,
        window: Span,
    ) -> Vec<(&'a FactName, &'a ItemUse)> {
        let uses = context.book.item_uses(&holdings.contract.id, window.start);
        uses.filter(|(_, used)| used.item == self.item && used.span().overlaps(window)).collect()
    }
}

/// The unrounded charges for all of `items` that accrue in `span`.
pub(crate) fn items_value_in(items: &[ItemCharges], span: Span) -> Exact {
    let of_item = |item: &ItemCharges| -> Exact {
        item.bands.iter().map(|band| band.value_in(span, |part| item.quantity_in(part))).sum()
    };
    items.iter().map(of_item).sum()
}
