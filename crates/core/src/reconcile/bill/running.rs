//! The bill that each stage adds to and hands on to the next.

use super::line::Line;
use crate::facts::Contract;
use crate::figures::{Balance, Money};
use crate::reconcile::pricing::{Charges, ItemCharges, items_value_in};
use crate::reconcile::sla::{ClaimStatus, SwapDoubts};
use crate::values::exact::Exact;
use crate::values::{Amount, Instant, Period, Span};

/// The money of one contract in one period.
pub(crate) struct Bill<'a> {
    pub(crate) contract: &'a Contract,
    pub(crate) period: Period,
    /// The part of the period that is billed: within the term, and up to the present.
    pub(crate) window: Span,
    /// The charges for each model, in order of the model's name.
    pub(crate) charges: Vec<Charges<'a>>,
    /// The charges for each other item, in order of name.
    pub(crate) items: Vec<ItemCharges>,
    pub(crate) lines: Vec<Line>,
    pub(crate) money: Money,
    /// Each model's part of `money`, in the order of `charges`.
    pub(crate) money_by_model: Vec<Money>,
    /// The parts of `money.shortfall`, each with the end of the committed time that it is for.
    pub(crate) shortfalls: Vec<(Instant, Amount)>,
    pub(crate) balances: Vec<Balance>,
    pub(crate) claim: Option<ClaimStatus>,
    pub(crate) swap_doubts: SwapDoubts,
}

/// Picks one amount of a [`Money`].
pub(super) type MoneyField = fn(&mut Money) -> &mut Amount;

impl Bill<'_> {
    /// The unrounded charges for all models and items that accrue in `span`.
    pub(crate) fn value_in(&self, span: Span) -> Exact {
        self.charges.iter().map(|charges| charges.value_in(span)).sum::<Exact>()
            + items_value_in(&self.items, span)
    }

    /// Adds a line that lowers net, counts it in `field`, and shares it by `weights`: one for each model, and
    /// perhaps one more for the items.
    pub(super) fn deduct(&mut self, mut line: Line, field: MoneyField, weights: &[Exact]) {
        let deducted = -line.amount;
        *field(&mut self.money) += deducted;

        let model_count = self.charges.len();
        line.taken =
            deducted.apportion(if self.items.is_empty() { &weights[..model_count] } else { weights });
        for (money, part) in self.money_by_model.iter_mut().zip(&line.taken) {
            *field(money) += *part;
        }
        if let Some(of_items) = line.taken.get(model_count) {
            self.money.items_net += -*of_items;
        }
        self.lines.push(line);
    }
}
