//! Grants and prepayments, rolled forward from period to period.

use super::account::Account;
use crate::book::only;
use crate::facts::keyword::keyword_enum;
use crate::facts::{Credit, FactName};
use crate::{Amount, Book, FactId, Instant, Period, Span};

keyword_enum! {
    BalanceKind, "a kind of balance" {
        Credit = "credit",
        Prepayment = "prepayment",
    }
}

/// One period's movements: opening + corrected + granted − used − expired = closing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Balance {
    pub kind: BalanceKind,
    pub id: FactId,
    pub fact: FactName,
    pub valid: Span,
    pub opening: Amount,
    pub corrected: Amount,
    pub granted: Amount,
    pub used: Amount,
    pub expired: Amount,
}

impl Balance {
    pub fn closing(&self) -> Amount {
        self.opening + self.corrected + self.granted - self.used - self.expired
    }

    fn unopened(kind: BalanceKind, id: &FactId, fact: &FactName, valid: Span) -> Self {
        let [opening, corrected, granted, used, expired] = [Amount::ZERO; 5];
        Self { kind, id: id.clone(), fact: fact.clone(), valid, opening, corrected, granted, used, expired }
    }

    fn is_blank(&self) -> bool {
        [self.opening, self.corrected, self.granted] == [Amount::ZERO; 3]
    }
}

/// A balance, and the amount that it has yet to be granted.
pub(super) struct Purse {
    pub(super) balance: Balance,
    pending: Amount,
}

/// All of a contract's balances, each kind in the order in which it is drawn.
pub(super) struct Wallet<'a> {
    pub(super) credits: Vec<(&'a Credit, Purse)>,
    pub(super) prepayments: Vec<Purse>,
}

impl<'a> Wallet<'a> {
    pub(super) fn new(book: &'a Book, account: &Account) -> Self {
        let contract = account.contract;
        let purse = |kind, id, name, start: Option<Instant>, end, amount| Purse {
            balance: Balance::unopened(
                kind,
                id,
                name,
                Span::open_ended(start.unwrap_or(contract.term.start), end),
            ),
            pending: contract.currency.amount(amount),
        };
        let mut credits: Vec<(&Credit, Purse)> = only!(Credit, book.grants(&contract.id))
            .map(|(name, it)| (it, purse(BalanceKind::Credit, &it.id, name, it.start, it.end, it.amount)))
            .collect();
        credits.sort_by_key(|(credit, purse)| (credit.priority, purse.balance.valid.end, &credit.id));
        let mut prepayments: Vec<Purse> = only!(Prepayment, book.grants(&contract.id))
            .map(|(name, it)| purse(BalanceKind::Prepayment, &it.id, name, it.start, None, it.amount))
            .collect();
        prepayments.sort_by_key(|purse| (purse.balance.valid.start, purse.balance.id.clone()));
        Self { credits, prepayments }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.credits.is_empty() && self.prepayments.is_empty()
    }

    fn purses(&mut self) -> impl Iterator<Item = &mut Purse> {
        self.credits.iter_mut().map(|(_, purse)| purse).chain(&mut self.prepayments)
    }

    /// Carries every balance into `period`, and grants what starts before it ends.
    pub(super) fn open(&mut self, account: &Account, period: Period) {
        let end = account.contract.period_span(period).end;
        for Purse { balance, pending } in self.purses() {
            let granted = if balance.valid.start < end { std::mem::take(pending) } else { Amount::ZERO };
            let unopened = Balance::unopened(balance.kind, &balance.id, &balance.fact, balance.valid);
            *balance = Balance { opening: balance.closing(), granted, ..unopened };
        }
    }

    /// Expires what has ended by `until`, and returns the balances that the period has to show.
    pub(super) fn close(&mut self, until: Instant) -> Vec<Balance> {
        let shown = |Purse { balance, .. }: &mut Purse| {
            if balance.valid.end <= until {
                balance.expired = balance.closing();
            }
            (!balance.is_blank()).then(|| balance.clone())
        };
        self.purses().filter_map(shown).collect()
    }
}
