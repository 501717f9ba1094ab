//! One period's movements of a grant, a prepayment or a commitment.

use crate::facts::keyword_enum;
use crate::values::{Amount, Currency, FactId, Instant};

keyword_enum! {
    BalanceKind, "a kind of balance" {
        Credit = "credit",
        Prepayment = "prepayment",
        /// What is still to be spent.
        Commitment = "commitment",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Balance {
    pub kind: BalanceKind,
    pub id: FactId,
    pub unit: Currency,
    /// [`Instant::NEVER`] if it does not.
    pub expires: Instant,
    pub opening: Amount,
    pub corrected: Amount,
    pub granted: Amount,
    pub used: Amount,
    pub expired: Amount,
    pub refunded: Amount,
}

impl Balance {
    pub(crate) fn empty(kind: BalanceKind, id: &FactId, unit: Currency, expires: Instant) -> Self {
        let [opening, corrected, granted, used, expired, refunded] = [Amount::ZERO; 6];
        Self { kind, id: id.clone(), unit, expires, opening, corrected, granted, used, expired, refunded }
    }

    pub fn closing(&self) -> Amount {
        self.opening + self.corrected + self.granted - self.used - self.expired - self.refunded
    }

    /// As the next period finds it.
    pub(crate) fn carried(&self) -> Self {
        Self { opening: self.closing(), ..Self::empty(self.kind, &self.id, self.unit, self.expires) }
    }

    pub(crate) fn is_the_same_as(&self, other: &Self) -> bool {
        (self.kind, &self.id, self.unit) == (other.kind, &other.id, other.unit)
    }

    pub(crate) fn is_blank(&self) -> bool {
        [self.opening, self.corrected, self.granted] == [Amount::ZERO; 3]
    }
}

/// Makes `fresh` open where the last closed statement's `issued` closed, with the difference as
/// `corrected`.
pub(crate) fn follow_on(fresh: &mut Vec<Balance>, issued: &[Balance]) {
    for balance in fresh.iter_mut() {
        balance.corrected = std::mem::take(&mut balance.opening);
    }
    for before in issued {
        match fresh.iter_mut().find(|balance| balance.is_the_same_as(before)) {
            Some(balance) => {
                (balance.opening, balance.corrected) =
                    (before.closing(), balance.corrected - before.closing())
            }
            None => fresh.push(Balance { corrected: -before.closing(), ..before.carried() }),
        }
    }
    fresh.retain(|balance| !balance.is_blank());
}
