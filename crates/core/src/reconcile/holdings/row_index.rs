//! Finds the allocations behind what a contract held.

use foldhash::HashMap;

use super::contract::Holdings;
use super::holding::Holding;
use crate::facts::{AllocationKind, FactName, Target};
use crate::reconcile::context::Context;
use crate::values::{GpuId, Span, SpanIndex};

/// One place where an allocation applies.
struct PlacedRow<'a> {
    name: &'a FactName,
    kind: AllocationKind,
    instance: Option<&'a GpuId>,
}

/// One contract's allocations by their GPU, node or model, and by time.
pub(crate) struct RowIndex<'a>(HashMap<Target, SpanIndex<PlacedRow<'a>>>);

impl<'a> RowIndex<'a> {
    /// Indexes the allocations that overlap `window`.
    pub(crate) fn new(context: &Context<'a>, holdings: &Holdings, window: Span) -> Self {
        let mut by_target: HashMap<Target, Vec<(Span, PlacedRow)>> = HashMap::default();
        let rows = context.book.allocations_of(&holdings.contract.id, window.start);
        for (name, row) in rows.filter(|(_, row)| row.span.overlaps(window)) {
            for placed in context.book.placements(row) {
                let row = PlacedRow { name, kind: row.kind, instance: placed.instance };
                by_target.entry(placed.target).or_default().push((placed.span, row));
            }
        }
        Self(by_target.into_iter().map(|(target, rows)| (target, rows.into_iter().collect())).collect())
    }

    fn on(&self, target: &Target, span: Span) -> Vec<&PlacedRow<'a>> {
        self.0.get(target).map(|rows| rows.overlapping(span)).unwrap_or_default()
    }

    /// The allocations of any kind that apply to `target` in `span`.
    pub(crate) fn names_on(
        &self,
        target: &Target,
        span: Span,
    ) -> impl Iterator<Item = &'a FactName> + use<'_, 'a> {
        self.on(target, span).into_iter().map(|row| row.name)
    }

    /// The allocations that give the contract `holding` in `span`.
    pub(crate) fn behind(&self, holding: &Holding, span: Span) -> Vec<&'a FactName> {
        let stay = &holding.stay;
        let targets = if stay.is_unplaced {
            [Some(Target::Model(stay.model_name.clone())), None]
        } else {
            [Some(Target::Gpu(stay.gpu.clone())), stay.listed_node().cloned().map(Target::Node)]
        };
        let rows = targets.iter().flatten().flat_map(|target| self.on(target, span));
        let alike = rows.filter(|row| row.kind == holding.kind && row.instance == holding.instance.as_ref());
        alike.map(|row| row.name).collect()
    }
}
