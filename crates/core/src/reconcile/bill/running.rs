//! The bill that each stage adds to and hands on to the next.

use super::line::Line;
use crate::facts::Contract;
use crate::figures::{Balance, Money};
use crate::reconcile::pricing::Charges;
use crate::reconcile::sla::ClaimStatus;
use crate::values::exact::Exact;
use crate::values::{Amount, Period, Span};

/// The money of one contract in one period.
pub(crate) struct Bill<'a> {
    pub(crate) contract: &'a Contract,
    pub(crate) period: Period,
    /// The part of the period that is billed: within the term, and up to the present.
    pub(crate) window: Span,
    /// The charges for each model, in order of the model's name.
    pub(crate) charges: Vec<Charges<'a>>,
    pub(crate) lines: Vec<Line>,
    pub(crate) money: Money,
    /// Each model's part of `money`, in the order of `charges`.
    pub(crate) money_by_model: Vec<Money>,
    pub(crate) balances: Vec<Balance>,
    pub(crate) claim: Option<ClaimStatus>,
}

/// Picks one amount of a [`Money`].
pub(super) type MoneyField = fn(&mut Money) -> &mut Amount;

impl Bill<'_> {
    /// Adds a line that lowers net, counts it in `field`, and shares it among the models by `weights`.
    pub(super) fn deduct(&mut self, line: Line, field: MoneyField, weights: &[Exact]) {
        let deducted = -line.amount;
        *field(&mut self.money) += deducted;
        for (money, part) in self.money_by_model.iter_mut().zip(deducted.apportion(weights)) {
            *field(money) += part;
        }
        self.lines.push(line);
    }
}
