//! Cuts a price's time into bands, each of which has one rate. A flat price is one band.

use num_traits::{Signed, Zero};
use rust_decimal::Decimal;

use super::prices::{Rate, Tariff};
use crate::facts::Tiering;
use crate::values::exact::{self, Exact};
use crate::values::{Instant, Span};

/// Time in which use is charged at one rate.
#[derive(Debug, Clone)]
pub(crate) struct Band {
    pub(crate) span: Span,
    /// Where a tier ends within a millisecond, that millisecond is in several bands, and each has this part of it.
    part: Option<Exact>,
    /// The index of the band's tariff.
    pub(crate) tariff: usize,
    /// The index of its tier in the price.
    pub(crate) tier: usize,
    /// `None` where no price is in force.
    pub(crate) rate: Option<Decimal>,
}

impl Band {
    /// The band's part of a `quantity` that accrued in its span.
    pub(crate) fn part_of(&self, quantity: Exact) -> Exact {
        match &self.part {
            Some(part) => quantity * part,
            None => quantity,
        }
    }

    /// What the band charges in `span`, where `used_in` gives the quantity that accrues in any span.
    pub(super) fn value_in(&self, span: Span, used_in: impl Fn(Span) -> Exact) -> Exact {
        match (self.span.overlap(span), self.rate) {
            (Some(shared), Some(rate)) => self.part_of(used_in(shared)) * exact::from_decimal(rate),
            _ => exact::zero(),
        }
    }
}

/// A point in time: a millisecond, and how far through its use.
#[derive(Clone)]
struct Crossing {
    millisecond: Instant,
    part: Exact,
}

impl Crossing {
    fn at(millisecond: Instant) -> Self {
        Self { millisecond, part: exact::zero() }
    }
}

/// The bands of the on-demand prices in `tariffs`. `used_in` gives what counts toward the tiers in any span, and
/// the count runs from the start of `window`, across changes of price.
pub(super) fn bands(tariffs: &[Tariff], window: Span, used_in: &dyn Fn(Span) -> Exact) -> Vec<Band> {
    bands_of(tariffs, |tariff| tariff.on_demand.as_ref(), window, used_in)
}

/// Like [`bands`], for any one `price` of each tariff.
pub(super) fn bands_of(
    tariffs: &[Tariff],
    price: fn(&Tariff) -> Option<&Rate>,
    window: Span,
    used_in: &dyn Fn(Span) -> Exact,
) -> Vec<Band> {
    let used_until = |instant: Instant| used_in(Span::new(window.start, instant));
    let mut bands = Vec::new();
    for (index, tariff) in tariffs.iter().enumerate() {
        let span = &tariff.span;
        let whole = |tier: usize, rate| Band { span: *span, part: None, tariff: index, tier, rate };
        let Some(Rate { rates, .. }) = price(tariff) else {
            bands.push(whole(0, None));
            continue;
        };
        let mut tiers = rates.tiers().iter().enumerate();
        if rates.tiering() == Tiering::Volume {
            let total = used_in(window);
            let reached =
                tiers.find(|(_, tier)| tier.up_to.is_none_or(|up_to| total <= exact::from_decimal(up_to)));
            bands.extend(reached.map(|(index, tier)| whole(index, Some(tier.rate))));
            continue;
        }

        let mut from = Crossing::at(span.start);
        for (index, tier) in tiers {
            let to = match tier.up_to {
                Some(up_to) => crossing(*span, &exact::from_decimal(up_to), used_until),
                None => Crossing::at(span.end),
            };
            let pieces = between(&from, &to).into_iter();
            bands.extend(pieces.map(|(span, part)| Band { span, part, ..whole(index, Some(tier.rate)) }));
            from = to;
        }
    }
    bands
}

/// Where the count passes `bound`, or the nearer end of `span` if that is outside it.
fn crossing(span: Span, bound: &Exact, used_until: impl Fn(Instant) -> Exact) -> Crossing {
    if used_until(span.start) >= *bound {
        return Crossing::at(span.start);
    }
    if used_until(span.end) <= *bound {
        return Crossing::at(span.end);
    }
    let Span { start: mut within, end: mut beyond } = span;
    while beyond - within > 1 {
        let middle = within + (beyond - within) / 2;
        if used_until(middle) <= *bound {
            within = middle;
        } else {
            beyond = middle;
        }
    }
    let before = used_until(within);
    Crossing { millisecond: within, part: (bound - &before) / (used_until(beyond) - before) }
}

/// The time from one crossing to the next: whole milliseconds, and a part of the one at either end.
fn between(from: &Crossing, to: &Crossing) -> Vec<(Span, Option<Exact>)> {
    let partly = |millisecond: Instant, part: Exact| (Span::new(millisecond, millisecond + 1), Some(part));
    let mut pieces = Vec::new();
    if from.millisecond == to.millisecond {
        pieces.push(partly(from.millisecond, &to.part - &from.part));
    } else {
        let mut start = from.millisecond;
        if !from.part.is_zero() {
            pieces.push(partly(start, exact::whole(1) - &from.part));
            start = start + 1;
        }
        pieces.push((Span::new(start, to.millisecond), None));
        pieces.push(partly(to.millisecond, to.part.clone()));
    }
    pieces.retain(|(span, part)| !span.is_empty() && part.as_ref().is_none_or(Signed::is_positive));
    pieces
}
