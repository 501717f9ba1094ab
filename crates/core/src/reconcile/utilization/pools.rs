//! Pools of GPUs, the filter that picks among them, and how a contract's figures are shared among them.

use std::collections::BTreeMap;

use num_traits::Zero;

use super::tally::Tallies;
use crate::derive::Stay;
use crate::facts::Contract;
use crate::reconcile::context::Context;
use crate::reconcile::holdings::{Holding, Holdings};
use crate::reconcile::pricing::{Charges, Place};
use crate::values::exact::{self, Exact};
use crate::values::{Currency, GpuTime, Model, Span};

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
    /// The currency that the report converts to. Its list prices value a fleet that is sold in several.
    pub currency: Option<Currency>,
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

/// Each pool's share of one period's `charges`, by the `weight` of each of their places. A site that has terms of
/// its own keeps what they bill. The shares add up to 1.
pub(super) fn place_shares(
    context: &Context,
    holdings: &Holdings,
    charges: &Charges,
    supply: &Tallies,
    weight: impl Fn(&Place) -> Exact,
) -> Vec<(Pool, Exact)> {
    let by_hours_held = site_shares(context, holdings, charges.model, charges.window, supply);
    let total: Exact = charges.places.iter().map(&weight).sum();
    if charges.places.len() == 1 || total.is_zero() {
        return by_hours_held;
    }

    let model = context.book.resolve_model(charges.model, None);
    let mut shares: BTreeMap<Pool, Exact> = BTreeMap::new();
    for place in &charges.places {
        let share = weight(place) / &total;
        match &place.site {
            Some(site) => {
                *shares.entry(Pool { model: model.clone(), site: site.to_string() }).or_default() += share
            }
            None => {
                // A reservation with no site is filled from all of them. Use elsewhere is on none of the named ones.
                let is_named = |pool: &Pool| {
                    charges
                        .places
                        .iter()
                        .flat_map(|place| &place.site)
                        .any(|site| site.as_str() == pool.site.trim())
                };
                let is_shared = place.reserved.time_in(charges.window) > GpuTime::ZERO;
                let pools =
                    Vec::from_iter(by_hours_held.iter().filter(|(pool, _)| is_shared || !is_named(pool)));
                let held: Exact = pools.iter().map(|(_, held)| held).sum();
                for (pool, part) in pools {
                    *shares.entry(pool.clone()).or_default() += &share * part / &held;
                }
            }
        }
    }
    shares.into_iter().filter(|(_, share)| !share.is_zero()).collect()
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
