//! Pools of GPUs, the filter that picks among them, and how a contract's figures are shared among them.

use std::collections::BTreeMap;

use num_traits::Zero;

use super::tally::Tallies;
use crate::derive::Stay;
use crate::facts::Contract;
use crate::reconcile::context::Context;
use crate::reconcile::holdings::{Holding, Holdings};
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Model, Span};

/// The GPUs of one model at one site. The site is empty where the inventory gives none.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub model: Model,
    pub site: String,
}

/// Narrows a report to a model, a site or a contract.
#[derive(Debug, Clone, Default)]
pub struct Filter<'a> {
    pub model: Option<Model>,
    pub site: Option<String>,
    pub contract: Option<&'a Contract>,
    /// Set for a buyer, who must learn nothing of the fleet, not even how it is spread over sites.
    pub hides_fleet: bool,
}

impl Filter<'_> {
    pub fn takes(&self, pool: &Pool) -> bool {
        self.model.as_ref().is_none_or(|model| *model == pool.model)
            && self.site.as_ref().is_none_or(|site| *site == pool.site)
    }

    pub fn takes_all_pools(&self) -> bool {
        self.model.is_none() && self.site.is_none()
    }
}

pub(super) fn pool_of(context: &Context, stay: &Stay) -> Pool {
    Pool { model: context.book.resolve_model(&stay.model_name, None), site: stay.site.clone() }
}

/// The pool of a holding, by the model that it is billed as.
pub(super) fn held_pool(context: &Context, holding: &Holding) -> Pool {
    Pool { model: context.book.resolve_model(&holding.model, None), site: holding.stay.site.clone() }
}

/// Each pool's share of a contract's `model`, by the hours that the contract held there in `span`. If it
/// held none, the shares follow the fleet's available hours of that model. They add up to 1.
pub(super) fn site_shares(
    context: &Context,
    holdings: &Holdings,
    model: &Model,
    span: Span,
    supply: &Tallies,
) -> Vec<(Pool, Exact)> {
    let resolved = context.book.resolve_model(model, None);
    let mut held: BTreeMap<&str, GpuTime> = BTreeMap::new();
    for holding in holdings.by_gpu.values().flatten() {
        if holding.model == *model && holding.span.overlaps(span) {
            *held.entry(&holding.stay.site).or_default() += holding.time_in(span);
        }
    }

    let mut weights: BTreeMap<&str, Exact> =
        held.into_iter().map(|(site, time)| (site, time.hours())).collect();
    if weights.is_empty() {
        for ((_, pool), tally) in supply {
            if pool.model == resolved && !tally.available.is_zero() {
                *weights.entry(&pool.site).or_default() += &tally.available;
            }
        }
    }
    if weights.is_empty() {
        weights.insert("", exact::whole(1));
    }

    let total: Exact = weights.values().sum();
    weights
        .into_iter()
        .map(|(site, weight)| (Pool { model: resolved.clone(), site: site.to_owned() }, weight / &total))
        .collect()
}
