//! Divides the figures of a statement that belong to no line.

use std::collections::BTreeMap;

use num_traits::Signed;

use super::shares::{Charged, all_to, divide};
use super::usage::{UNUSED, Weights};
use crate::figures::{Hours, Issued};
use crate::reconcile::holdings::Tag;
use crate::reconcile::statement::Statement;
use crate::values::exact::Exact;

/// These are the hours, the value at list prices, and what was not delivered.
pub(super) fn divide_totals(
    statement: &Statement,
    hours: &BTreeMap<Tag, Hours>,
    charged: &[Charged],
    parts: &mut BTreeMap<Tag, Issued>,
) {
    let figures = Vec::from_iter(hours.iter().map(|(tag, hours)| (*tag, hours.each(Exact::clone))));
    for (index, total) in statement.total.hours.printed().into_iter().enumerate() {
        let mut weights: Weights = figures.iter().map(|(tag, all)| (*tag, all[index].clone())).collect();
        // No part holds undelivered hours.
        if !weights.values().any(Signed::is_positive) {
            weights = all_to(UNUSED);
        }
        for (tag, share) in divide(total, &weights) {
            parts.entry(tag).or_default().hours.as_mut_slice()[index] = share;
        }
    }

    for ((_, figures), charged) in statement.models.iter().zip(charged) {
        for (tag, list) in divide(figures.money.list(), &charged.hours) {
            parts.entry(tag).or_default().money.discount += list;
        }
        for (tag, gross) in &charged.gross {
            parts.entry(*tag).or_default().money.discount += -*gross;
        }
    }
    for (tag, left) in charged.last().iter().flat_map(|items| &items.left) {
        parts.entry(*tag).or_default().money.items_net = *left;
    }
    parts.entry(UNUSED).or_default().money.undelivered = statement.total.money.undelivered;
}
