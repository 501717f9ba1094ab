//! The money of a contract or of one model. Net and due are derived, not stored.

use std::ops::{AddAssign, Neg};

use crate::values::Amount;
use crate::values::exact::Exact;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Money {
    pub gross: Amount,
    pub discount: Amount,
    pub downtime_credits: Amount,
    pub concessions: Amount,
    pub free_credits: Amount,
    pub shortfall: Amount,
    pub one_off: Amount,
    pub prepaid: Amount,
    pub corrections: Amount,
    /// What was not billed because it was not delivered.
    pub undelivered: Amount,
    /// The spare hours at list prices. Only the ratios use it.
    pub spare_list_value: Amount,
    /// The provider's cost of supporting the billable hours. Only the ratios use it.
    pub support_cost: Amount,
    /// The part of `gross` that is for items other than GPU time.
    pub items: Amount,
    /// What concessions and free credits leave of `items`.
    pub items_net: Amount,
}

impl Money {
    /// Gross as it would be without the discount.
    pub fn list(&self) -> Amount {
        self.gross + self.discount
    }

    pub fn net(&self) -> Amount {
        self.gross - self.downtime_credits - self.concessions - self.free_credits
            + self.shortfall
            + self.one_off
    }

    /// Net without one-off charges and items, which is what the ratios use.
    pub fn recurring_net(&self) -> Amount {
        self.net() - self.one_off - self.items_net
    }

    /// The billable and the spare hours at list prices.
    pub fn available_list_value(&self) -> Amount {
        self.list() - self.items + self.spare_list_value
    }

    /// Every field. The pattern names them all, so that a new one cannot be forgotten.
    fn fields(&mut self) -> [&mut Amount; 14] {
        let Self {
            gross,
            discount,
            downtime_credits,
            concessions,
            free_credits,
            shortfall,
            one_off,
            prepaid,
            corrections,
            undelivered,
            spare_list_value,
            support_cost,
            items,
            items_net,
        } = self;
        [
            gross,
            discount,
            downtime_credits,
            concessions,
            free_credits,
            shortfall,
            one_off,
            prepaid,
            corrections,
            undelivered,
            spare_list_value,
            support_cost,
            items,
            items_net,
        ]
    }

    /// Splits each field by `weights`, into parts that add up exactly.
    pub(crate) fn apportion(mut self, weights: &[Exact]) -> Vec<Self> {
        let mut parts = vec![Self::default(); weights.len()];
        for (index, whole) in self.fields().into_iter().enumerate() {
            for (part, amount) in parts.iter_mut().zip(whole.apportion(weights)) {
                *part.fields()[index] = amount;
            }
        }
        parts
    }

    /// The same money with each amount changed alike, as into another currency.
    pub fn map(mut self, change: impl Fn(Amount) -> Amount) -> Self {
        for amount in self.fields() {
            *amount = change(*amount);
        }
        self
    }

    /// The money that a statement prints for its own period. The other fields are zero.
    pub(crate) fn printed(self) -> Self {
        Self { corrections: Amount::ZERO, spare_list_value: Amount::ZERO, support_cost: Amount::ZERO, ..self }
    }

    pub fn due(&self) -> Amount {
        self.net() - self.prepaid + self.corrections
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, mut other: Self) {
        for (mine, theirs) in self.fields().into_iter().zip(other.fields()) {
            *mine += *theirs;
        }
    }
}

impl Neg for Money {
    type Output = Self;

    fn neg(mut self) -> Self {
        for amount in self.fields() {
            *amount = -*amount;
        }
        self
    }
}
