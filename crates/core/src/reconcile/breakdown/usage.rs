//! Measures what each part held and used. These figures are only weights: the statement's own are what is divided.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::parts::{Dimension, PartName};
use crate::facts::{Allocation, AllocationKind, Fact, FactName, Labels};
use crate::figures::{Activity, Hours};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holding, Holdings, Rounding, Tag, Tranche, observe_gpu, tagged_holdings};
use crate::reconcile::pricing::{Charges, Place};
use crate::values::exact::{self, Exact};
use crate::values::{GpuId, GpuTime, Share, Span, Steps, cut};

pub(super) const UNLABELLED: Tag = 0;
pub(super) const UNUSED: Tag = 1;

/// A fraction of the use at an instant is a whole number of these, since exact sums over many different fractions
/// grow without bound. Every fraction with a denominator up to 10 is exact.
const FRACTION_UNITS: i64 = Share::WHOLE.units() * 400_000;

/// How much each part counts for. A part that is left out counts for nothing.
pub(super) type Weights = BTreeMap<Tag, Exact>;

pub(super) fn add_weights(sum: &mut Weights, weights: Weights, factor: &Exact) {
    for (tag, weight) in weights {
        *sum.entry(tag).or_default() += weight * factor;
    }
}

/// Gives each part a tag.
pub(super) struct Tags {
    pub(super) names: Vec<PartName>,
    by_value: HashMap<String, Tag>,
}

impl Tags {
    fn of(&mut self, value: Option<&str>) -> Tag {
        let Some(value) = value.filter(|value| !value.is_empty()) else { return UNLABELLED };
        if let Some(tag) = self.by_value.get(value) {
            return *tag;
        }
        let tag = self.names.len() as Tag;
        self.names.push(PartName::Value(value.to_owned()));
        self.by_value.insert(value.to_owned(), tag);
        tag
    }
}

/// One contract's holdings in one period, by part.
pub(super) struct Usage<'u> {
    by: &'u Dimension,
    pub(super) tags: Tags,
    by_gpu: BTreeMap<GpuId, Vec<Holding>>,
    window: Span,
}

impl<'u> Usage<'u> {
    pub(super) fn new<'a>(
        context: &Context<'a>,
        holdings: &Holdings<'a>,
        window: Span,
        by: &'u Dimension,
    ) -> Result<Self> {
        let mut tags =
            Tags { names: vec![PartName::Unlabelled, PartName::Unused], by_value: HashMap::default() };
        // A cent that rounding leaves goes by the order of the tags, which must not depend on the order of the rows.
        for value in values_in(context, holdings, window, by) {
            tags.of(Some(value));
        }
        let tag_of = |name: &FactName, row: &Allocation| {
            if by.is_site() || !row.span.overlaps(window) {
                UNLABELLED
            } else {
                tags.of(by.of_row(name, row))
            }
        };
        let mut by_gpu = tagged_holdings(context, holdings.contract, window.start, tag_of)?;
        for gpu_holdings in by_gpu.values_mut() {
            gpu_holdings.retain(|holding| holding.span.overlaps(window));
            for holding in gpu_holdings.iter_mut().filter(|_| by.is_site()) {
                holding.tag = tags.of(Some(holding.stay.site.trim()));
            }
        }
        Ok(Self { by, tags, by_gpu, window })
    }

    pub(super) fn tag_of_labels(&mut self, labels: &Labels) -> Tag {
        self.tags.of(self.by.of_labels(labels))
    }

    /// The holdings of one model and kind at one of its places.
    pub(super) fn held_at(&self, charges: &Charges, place: usize, kind: AllocationKind) -> Vec<&Holding> {
        let of_model = self.by_gpu.values().flatten().filter(|holding| holding.model == *charges.model);
        of_model.filter(|holding| holding.kind == kind && charges.place_of(&holding.stay) == place).collect()
    }

    /// The `use` holdings of one model on one GPU.
    pub(super) fn held_on<'s>(
        &'s self,
        gpu: &GpuId,
        charges: &'s Charges,
    ) -> impl Iterator<Item = &'s Holding> + use<'s> {
        let on_gpu = self.by_gpu.get(gpu).into_iter().flatten();
        on_gpu.filter(|holding| holding.kind == AllocationKind::Use && holding.model == *charges.model)
    }

    /// The rounding hours of each part among `roundings`.
    pub(super) fn rounded(&mut self, context: &Context, roundings: &[&Rounding]) -> Weights {
        let mut times = Vec::new();
        for rounding in roundings {
            let value = match context.book.get(rounding.allocation) {
                _ if self.by.is_site() => Some(rounding.stay.site.trim()),
                Some(Fact::Allocation(row)) => self.by.of_row(rounding.allocation, row),
                _ => None,
            };
            times.push((self.tags.of(value), rounding.time));
        }
        hours_by_tag(times)
    }

    /// Each part's allocated, spot and spare hours, and what its GPUs did.
    pub(super) fn observed(&self, context: &Context) -> Result<BTreeMap<Tag, Hours>> {
        let mut activities = vec![Activity::default(); self.tags.names.len()];
        for (gpu, gpu_holdings) in &self.by_gpu {
            let slot = |_, index: usize| gpu_holdings[index].tag as usize;
            observe_gpu(context, (gpu, gpu_holdings), &[self.window], slot, &mut activities)?;
        }

        let mut by_tag: BTreeMap<Tag, Hours> = BTreeMap::new();
        for (tag, activity) in (0..).zip(&activities) {
            let hours = by_tag.entry(tag).or_default();
            hours.allocated = activity.held().hours();
            hours.observe(activity);
        }
        let of_kind = |kind| {
            held_hours(self.by_gpu.values().flatten().filter(|holding| holding.kind == kind), self.window)
        };
        for (tag, spot) in of_kind(AllocationKind::Spot) {
            let hours = by_tag.entry(tag).or_default();
            hours.overage += &spot;
            hours.spot = spot;
        }
        for (tag, spare) in of_kind(AllocationKind::Spare) {
            by_tag.entry(tag).or_default().spare = spare;
        }
        Ok(by_tag)
    }
}

/// The values that the period's use has for `by`.
fn values_in<'v>(
    context: &Context<'v>,
    holdings: &'v Holdings,
    window: Span,
    by: &Dimension,
) -> BTreeSet<&'v str> {
    let id = &holdings.contract.id;
    let items = context.book.item_uses(id, window.start).filter_map(|(_, used)| by.of_labels(&used.labels));
    let mut values = BTreeSet::from_iter(items);
    if by.is_site() {
        values.extend(holdings.by_gpu.values().flatten().map(|holding| holding.stay.site.trim()));
    } else {
        values.extend(
            context.book.allocations_of(id, window.start).filter_map(|(name, row)| by.of_row(name, row)),
        );
    }
    values
}

pub(super) fn hours_by_tag(times: impl IntoIterator<Item = (Tag, GpuTime)>) -> Weights {
    let mut by_tag: BTreeMap<Tag, GpuTime> = BTreeMap::new();
    for (tag, time) in times {
        *by_tag.entry(tag).or_default() += time;
    }
    by_tag.into_iter().map(|(tag, time)| (tag, time.hours())).collect()
}

pub(super) fn held_hours<'h>(holdings: impl IntoIterator<Item = &'h Holding>, span: Span) -> Weights {
    hours_by_tag(holdings.into_iter().map(|holding| (holding.tag, holding.time_in(span))))
}

/// The hours of `holdings` in `span`, where each instant counts by its `fraction`.
fn hours_at(fraction: &Steps, holdings: &[&Holding], span: Span) -> Weights {
    let times = holdings
        .iter()
        .map(|holding| (holding.tag, fraction.time_in(holding.span.clip(span)).times(holding.share_units)));
    let mut weights = Weights::new();
    add_weights(&mut weights, hours_by_tag(times), &exact::fraction(1, FRACTION_UNITS.into()));
    weights
}

fn part_of(units: i64, numerator: i64, denominator: i64) -> i64 {
    (i128::from(units) * i128::from(numerator)).checked_div(denominator.into()).unwrap_or(0) as i64
}

/// What the use at one place was billed as. At each instant, all who hold GPUs there share alike.
pub(super) struct Filling<'h> {
    held: Vec<&'h Holding>,
    /// The fraction of the use that is overage, that fills the site's own reservations, and that fills those with
    /// no site.
    overage: Steps,
    own: Steps,
    shared: Steps,
}

impl<'h> Filling<'h> {
    pub(super) fn new(charges: &Charges, place: &Place, held: Vec<&'h Holding>) -> Self {
        let window = charges.window;
        let has_shared =
            charges.reserved_for(None).is_some_and(|level| level.time_in(window) > GpuTime::ZERO);
        let overage_edges = place.overage.stretches(window).flat_map(|span| [span.start, span.end]);
        let edges = place.allocated.edges(window).chain(place.reserved.edges(window)).chain(overage_edges);

        let mut fractions = Vec::new();
        for piece in cut(window, edges) {
            let allocated = place.allocated.at(piece.start);
            if allocated == 0 {
                continue;
            }
            let billed = place.overage.hours_in(piece) / GpuTime::new(allocated, piece.length()).hours();
            let overage = exact::round(&(billed * exact::whole(FRACTION_UNITS.into())), 0) as i64;
            let filled = FRACTION_UNITS - overage;
            let own = match &place.site {
                None => 0,
                Some(_) if has_shared => filled.min(part_of(
                    FRACTION_UNITS,
                    place.reserved.at(piece.start).min(allocated),
                    allocated,
                )),
                Some(_) => filled,
            };
            fractions.push((piece, [overage, own, filled - own]));
        }
        let steps = |index: usize| fractions.iter().map(|(piece, all)| (*piece, all[index])).collect();
        Self { held, overage: steps(0), own: steps(1), shared: steps(2) }
    }

    pub(super) fn overage_in(&self, span: Span) -> Weights {
        hours_at(&self.overage, &self.held, span)
    }

    fn filled(&self, tranche: &Tranche) -> &Steps {
        if tranche.site().is_some() { &self.own } else { &self.shared }
    }

    /// The hours with which each part filled `tranche`. `alike` is the level of all the reservations that it shares
    /// its use with.
    pub(super) fn of_tranche(&self, tranche: &Tranche, alike: &Steps, window: Span) -> Weights {
        let filled = self.filled(tranche);
        let mut fractions = Vec::new();
        for (span, delivered) in tranche.delivered.pieces(window) {
            for piece in cut(span, filled.edges(span).chain(alike.edges(span))) {
                fractions.push((piece, part_of(filled.at(piece.start), delivered, alike.at(piece.start))));
            }
        }
        hours_at(&fractions.into_iter().collect(), &self.held, window)
    }

    /// The hours with which each part filled any reservation like `tranche`, at any time.
    pub(super) fn of_all_like(&self, tranche: &Tranche, window: Span) -> Weights {
        hours_at(self.filled(tranche), &self.held, window)
    }
}
