//! What a contract used of items other than GPU time in one period, and what that costs before any rounding.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::Zero;
use rust_decimal::Decimal;

use super::prices::{Tariff, item_tariffs};
use super::running_value::RunningValue;
use super::tiers::{Band, bands};
use crate::facts::{FactName, ItemUse};
use crate::reconcile::context::Context;
use crate::reconcile::holdings::Holdings;
use crate::values::exact::Exact;
use crate::values::{DAY, ItemName, Period, Span};

/// The least common multiple of 1 to 31.
const DAYS_MULTIPLE: i128 = 72_201_776_446_800;

/// How many *grains* make the last digit of a decimal with this `scale`.
///
/// A quantity accrues in whole grains, since exact sums over rows of many different lengths grow without bound. Any
/// quantity divides evenly over any number of days or hours up to 31.
fn grains_per_digit(scale: u32) -> BigInt {
    BigInt::from(10_i128.pow(Decimal::MAX_SCALE - scale)) * (DAYS_MULTIPLE * i128::from(DAY))
}

fn in_units(grains: BigInt) -> Exact {
    Exact::new(grains, grains_per_digit(0))
}

/// What one contract is charged for one item in one period.
pub(crate) struct ItemCharges {
    pub(crate) item: ItemName,
    pub(crate) tariffs: Vec<Tariff>,
    pub(crate) bands: Vec<Band>,
    /// The grains that accrue within the billed part of the period.
    used: RunningValue<BigInt>,
}

impl ItemUse {
    /// The grains that accrue in each millisecond, within `span`. What does not divide evenly accrues in the last.
    fn paces_in(&self, span: Span) -> impl Iterator<Item = (Span, BigInt)> + use<> {
        let whole = self.span();
        let grains = grains_per_digit(self.quantity.scale()) * self.quantity.mantissa();
        let (pace, remainder) = grains.div_rem(&whole.length().into());
        let paces = [(whole, pace), (Span::moment_before(whole.end), remainder)].into_iter();
        paces
            .filter(|(_, pace)| !pace.is_zero())
            .filter_map(move |(own, pace)| Some((own.overlap(span)?, pace)))
    }

    pub(crate) fn grains_in(&self, span: Span) -> BigInt {
        self.paces_in(span).map(|(part, pace)| pace * part.length()).sum()
    }

    /// The part of the quantity that accrues in `span`.
    pub(crate) fn quantity_in(&self, span: Span) -> Exact {
        in_units(self.grains_in(span))
    }
}

/// The charges for each item that the contract used in `period`, in order of item.
pub(crate) fn item_charges(context: &Context, holdings: &Holdings, period: Period) -> Vec<ItemCharges> {
    let contract = holdings.contract;
    let window = holdings.window(period);
    let mut by_item: BTreeMap<&ItemName, Vec<(Span, BigInt)>> = BTreeMap::new();
    for (_, used) in context.book.item_uses(&contract.id, window.start) {
        if used.span().overlaps(window) {
            by_item.entry(&used.item).or_default().extend(used.paces_in(window));
        }
    }

    let of_item = |(item, paces): (&ItemName, Vec<(Span, BigInt)>)| {
        let used = RunningValue::new(paces.into_iter());
        let tariffs = item_tariffs(context.book, contract, item, window);
        let bands = bands(&tariffs, window, &|span| in_units(used.value_in(span)));
        ItemCharges { item: item.clone(), tariffs, bands, used }
    };
    by_item.into_iter().map(of_item).collect()
}

impl ItemCharges {
    pub(crate) fn quantity_in(&self, span: Span) -> Exact {
        in_units(self.used.value_in(span))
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
