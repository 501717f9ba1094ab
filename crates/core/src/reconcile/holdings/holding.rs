//! The unit of all held time: a constant share of one GPU over a span.

use std::rc::Rc;

use foldhash::HashMap;

use super::eras::Eras;
use crate::derive::Stay;
use crate::facts::{AllocationKind, Contract};
use crate::reconcile::context::Context;
use crate::values::{GpuId, GpuTime, Model, Rules, Span};

/// A number that keeps the time of some allocations apart from that of others, for a breakdown. A bill has no use
/// for it, and gives every holding 0.
pub(crate) type Tag = u32;

/// A constant share of one GPU, which a contract holds over a span.
#[derive(Debug, Clone)]
pub(crate) struct Holding {
    pub(crate) span: Span,
    pub(crate) stay: Rc<Stay>,
    /// The model that the GPU is billed as.
    pub(crate) model: Model,
    pub(crate) kind: AllocationKind,
    pub(crate) share_units: i64,
    /// The MIG instance that is held, if any. Activity then comes from the instance's own samples.
    pub(crate) instance: Option<GpuId>,
    /// The most that overlapping allocations of `instance` can add up to, in share units. If it is 0,
    /// they hold only the largest of their shares.
    pub(crate) instance_units: i64,
    pub(crate) tag: Tag,
}

impl Holding {
    pub(crate) fn time_in(&self, span: Span) -> GpuTime {
        GpuTime::new(self.share_units, self.span.clip(span).length())
    }
}

/// What one allocation holds of one GPU: the GPU's stay, a span, and share units.
pub(super) type Portion = (Rc<Stay>, Span, i64);

/// Returns a function that turns a portion into holdings, given its allocation's kind and `billed_as`.
///
/// A portion gives one holding for each version of the rules that it falls under, since the version
/// decides which model a product is billed as.
pub(super) fn holding_maker(
    context: &Context,
    contract: &Contract,
    eras: &Eras,
) -> impl FnMut(Portion, AllocationKind, Option<&Model>) -> Vec<Holding> {
    let mut resolved_models: HashMap<(Model, Rules), Model> = HashMap::default();
    move |(stay, span, share_units), kind, billed_as| {
        let holding_in_era = |(span, rules): (Span, Rules)| {
            let own_model = resolved_models
                .entry((stay.model_name.clone(), rules))
                .or_insert_with(|| context.book.resolve_model_under(rules, &stay.model_name, Some(contract)));
            let model = billed_as.unwrap_or(own_model).clone();
            Holding {
                span,
                stay: stay.clone(),
                model,
                kind,
                share_units,
                instance: None,
                instance_units: 0,
                tag: 0,
            }
        };
        eras.over(span).map(holding_in_era).collect()
    }
}
