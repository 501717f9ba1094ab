//! One period's movements of a free credit, a prepayment or a commitment.

use std::collections::BTreeMap;

use crate::facts::keyword_enum;
use crate::values::{Amount, Currency, FactId, Instant};

keyword_enum! {
    BalanceKind, "a kind of balance" {
        Credit = "credit",
        Prepayment = "prepayment",
        /// All of a contract's prepayments as one balance, which may be negative.
        Wallet = "wallet",
        /// What is still to be spent.
        Commitment = "commitment",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Balance {
    pub kind: BalanceKind,
    pub id: FactId,
    pub unit: Currency,
    /// When the balance expires, or [`Instant::NEVER`].
    pub expires: Instant,
    pub opening: Amount,
    /// How much late facts have changed the balance since the last closed statement.
    pub corrected: Amount,
    pub granted: Amount,
    pub used: Amount,
    pub expired: Amount,
    pub refunded: Amount,
    /// For a wallet, the prepayments in it as the facts stand. They add up to it but for any debt, and for what
    /// was credited back.
    pub top_ups: Vec<Self>,
}

impl Balance {
    pub(crate) fn empty(kind: BalanceKind, id: &FactId, unit: Currency, expires: Instant) -> Self {
        Self {
            kind,
            id: id.clone(),
            unit,
            expires,
            opening: Amount::ZERO,
            corrected: Amount::ZERO,
            granted: Amount::ZERO,
            used: Amount::ZERO,
            expired: Amount::ZERO,
            refunded: Amount::ZERO,
            top_ups: Vec::new(),
        }
    }

    pub fn closing(&self) -> Amount {
        self.opening + self.corrected + self.granted - self.used - self.expired - self.refunded
    }

    /// The balance as the next period opens it.
    pub(crate) fn carried(&self) -> Self {
        let left = self.top_ups.iter().filter(|top_up| top_up.closing() != Amount::ZERO);
        let top_ups = left.map(Self::carried).collect();
        Self { opening: self.closing(), top_ups, ..Self::empty(self.kind, &self.id, self.unit, self.expires) }
    }

    /// The balance as its period opened it, once late facts had corrected it.
    pub(crate) fn as_opened(&self) -> Self {
        Self {
            opening: self.opening + self.corrected,
            top_ups: self.top_ups.iter().map(Self::as_opened).collect(),
            ..Self::empty(self.kind, &self.id, self.unit, self.expires)
        }
    }

    /// What it is a balance of, whatever its amounts.
    pub(crate) fn subject(&self) -> (BalanceKind, FactId, Currency) {
        (self.kind, self.id.clone(), self.unit)
    }

    /// Whether nothing was carried in, corrected or granted. A wallet can be drawn on even so.
    pub(crate) fn is_blank(&self) -> bool {
        [self.opening, self.corrected, self.granted, self.used, self.refunded] == [Amount::ZERO; 5]
            && self.top_ups.is_empty()
    }
}

/// Makes each of the `fresh` balances open where the last closed statement's `issued` balance closed. The
/// difference from the opening that was calculated becomes `corrected`.
pub(crate) fn follow_on(fresh: &mut Vec<Balance>, issued: &[Balance]) {
    let mut indexes = BTreeMap::new();
    for (index, balance) in fresh.iter_mut().enumerate() {
        balance.corrected = std::mem::take(&mut balance.opening);
        indexes.entry(balance.subject()).or_insert(index);
    }
    for before in issued {
        match indexes.get(&before.subject()).map(|index| &mut fresh[*index]) {
            Some(balance) => {
                balance.opening = before.closing();
                balance.corrected = balance.corrected - before.closing();
            }
            None => {
                fresh.push(Balance { corrected: -before.closing(), top_ups: Vec::new(), ..before.carried() })
            }
        }
    }
    fresh.retain(|balance| !balance.is_blank());
}
