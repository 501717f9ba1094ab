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
    /// These two only serve ratios.
    pub spare_list_value: Amount,
    pub support_cost: Amount,
}

impl Money {
    pub fn list(&self) -> Amount {
        self.gross + self.discount
    }

    pub fn net(&self) -> Amount {
        self.gross - self.downtime_credits - self.concessions - self.free_credits
            + self.shortfall
            + self.one_off
    }

    /// Net as the ratios take it.
    pub fn recurring_net(&self) -> Amount {
        self.net() - self.one_off
    }

    fn fields(&mut self) -> [&mut Amount; 12] {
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
        ]
    }

    /// Into parts that add up exactly, field by field.
    pub(crate) fn apportion(mut self, weights: &[Exact]) -> Vec<Self> {
        let mut parts = vec![Self::default(); weights.len()];
        for (index, whole) in self.fields().into_iter().enumerate() {
            parts
                .iter_mut()
                .zip(whole.apportion(weights))
                .for_each(|(part, amount)| *part.fields()[index] = amount);
        }
        parts
    }

    /// Without what no statement prints as its own period's money.
    pub(crate) fn printed(self) -> Self {
        Self { corrections: Amount::ZERO, spare_list_value: Amount::ZERO, support_cost: Amount::ZERO, ..self }
    }

    pub fn due(&self) -> Amount {
        self.net() - self.prepaid + self.corrections
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, mut other: Self) {
        self.fields().into_iter().zip(other.fields()).for_each(|(mine, theirs)| *mine += *theirs);
    }
}

impl Neg for Money {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.fields().into_iter().for_each(|amount| *amount = -*amount);
        self
    }
}
