//! Divides an amount among the parts by their weights, so that nothing is lost to rounding.

use std::collections::BTreeMap;

use num_traits::Signed;

use super::usage::{UNLABELLED, Weights, add_weights};
use crate::reconcile::holdings::Tag;
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Currency};

pub(super) type Amounts = BTreeMap<Tag, Amount>;

/// Divides `whole` by the positive `weights`. With none, it is all unlabelled.
pub(super) fn divide(whole: Amount, weights: &Weights) -> Amounts {
    let (tags, weights): (Vec<Tag>, Vec<Exact>) = weights
        .iter()
        .filter(|(_, weight)| weight.is_positive())
        .map(|(tag, weight)| (*tag, weight.clone()))
        .unzip();
    if tags.is_empty() {
        [(UNLABELLED, whole)].into()
    } else {
        tags.into_iter().zip(whole.apportion(&weights)).collect()
    }
}

pub(super) fn as_weights(amounts: &Amounts) -> Weights {
    amounts.iter().map(|(tag, amount)| (*tag, Currency::GPU_HOURS.exact(*amount))).collect()
}

pub(super) fn all_to(tag: Tag) -> Weights {
    [(tag, exact::whole(1))].into()
}

/// `weights`, scaled so that they add up to `total`.
pub(super) fn scaled_to(total: &Exact, weights: Weights) -> Weights {
    let sum: Exact = weights.values().sum();
    let mut scaled = Weights::new();
    if sum.is_positive() {
        add_weights(&mut scaled, weights, &(total / sum));
    }
    scaled
}

/// What each part is charged for one model, or for all items.
#[derive(Default, Clone)]
pub(super) struct Charged {
    pub(super) hours: Weights,
    pub(super) gross: Amounts,
    /// The part of `gross` that is for no reservation.
    pub(super) unreserved: Amounts,
    /// What the credits so far leave of `gross`.
    pub(super) left: Amounts,
}
