//! The unit of all held time: a constant share of one GPU over a span.

use std::rc::Rc;

use foldhash::HashMap;

use super::eras::Eras;
use crate::derive::Stay;
use crate::facts::{AllocationKind, Contract};
use crate::reconcile::context::Context;
use crate::values::{GpuId, GpuTime, Model, Rules, Span};

/// A constant share of one GPU.
#[derive(Debug, Clone)]
pub(crate) struct Holding {
    pub(crate) span: Span,
    pub(crate) stay: Rc<Stay>,
    /// What it is billed as.
    pub(crate) model: Model,
    pub(crate) kind: AllocationKind,
    pub(crate) share_units: i64,
    /// The MIG device whose activity is meant.
    pub(crate) instance: Option<GpuId>,
    /// What rows on that device can add up to. With 0, the largest of them stands for all.
    pub(crate) instance_units: i64,
}

impl Holding {
    pub(crate) fn time_in(&self, span: Span) -> GpuTime {
        GpuTime::new(self.share_units, self.span.clip(span).length())
    }
}

/// Makes the holdings of a portion, for a kind of row and its `billed_as`: one for each version of
/// the rules that it falls under, since those say what a product is billed as.
pub(super) fn holding_maker(
    context: &Context,
    contract: &Contract,
    eras: &Eras,
) -> impl FnMut(Portion, AllocationKind, Option<&Model>) -> Vec<Holding> {
    let mut models: HashMap<(Model, Rules), Model> = HashMap::default();
    move |(stay, span, share_units), kind, billed_as| {
        let under = |(span, rules): (Span, Rules)| {
            let resolve = || context.book.resolve_model_under(rules, &stay.model_name, Some(contract));
            let own = models.entry((stay.model_name.clone(), rules)).or_insert_with(resolve);
            let model = billed_as.unwrap_or(own).clone();
            Holding { span, stay: stay.clone(), model, kind, share_units, instance: None, instance_units: 0 }
        };
        eras.over(span).map(under).collect()
    }
}

/// What a row holds of one GPU: share units, over a span.
pub(super) type Portion = (Rc<Stay>, Span, i64);
