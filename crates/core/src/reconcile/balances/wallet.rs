//! A contract's balances, rolled forward from period to period.

use rust_decimal::Decimal;

use crate::book::{Book, only};
use crate::facts::{Commitment, Contract, Credit, FactName, Prepayment};
use crate::figures::{Balance, BalanceKind, Closed};
use crate::values::{Amount, Instant, Period, Span};

pub(crate) struct Purse {
    pub(crate) balance: Balance,
    pub(crate) fact: FactName,
    pub(crate) valid: Span,
    /// Yet to be granted.
    pending: Amount,
    /// Yet to be paid back, each with its period.
    refunds: Vec<(Period, Amount)>,
}

impl Purse {
    /// Something that began before `billing_start` is not granted again: it opens with `opening`.
    fn new(
        contract: &Contract,
        mut balance: Balance,
        fact: &FactName,
        valid: Span,
        [size, opening]: [Decimal; 2],
    ) -> Self {
        let mut pending = balance.unit.amount(size);
        if contract.predates_billing(Some(valid.start)) {
            pending = Amount::ZERO;
            if valid.end > contract.period_span(contract.first_period()).start {
                balance.opening = balance.unit.amount(opening);
            }
        }
        Self { balance, fact: fact.clone(), valid, pending, refunds: Vec::new() }
    }

    /// Granted yet or not.
    pub(crate) fn left(&self) -> Amount {
        self.balance.closing() + self.pending
    }

    /// Less what is to be refunded later.
    pub(crate) fn spendable(&self) -> Amount {
        (self.left() - self.refunds.iter().map(|(_, amount)| *amount).sum()).max(Amount::ZERO)
    }

    /// What a prepayment's schedule lets `period` draw. The term's last period may draw it all, or a
    /// customer who leaves early would be billed with money still on deposit.
    pub(crate) fn drawable(&self, contract: &Contract, prepayment: &Prepayment, period: Period) -> Amount {
        let is_scheduled = prepayment.per_period.is_some() || !prepayment.schedule.is_empty();
        if !is_scheduled || contract.last_period() == Some(period) {
            return self.spendable();
        }
        let first = contract.period_at(self.valid.start.max(contract.term.start));
        let regular = first.through(period).filter_map(|_| prepayment.per_period);
        let scheduled = prepayment.schedule.iter().filter(|it| it.period <= period).map(|it| it.amount);
        let sum = |amounts: &mut dyn Iterator<Item = Decimal>| -> Amount {
            amounts.map(|it| contract.currency.amount(it)).sum()
        };
        let refunds = sum(&mut prepayment.refunds.iter().map(|it| it.amount));
        let drawn =
            (contract.currency.amount(prepayment.amount) - refunds - self.spendable()).max(Amount::ZERO);
        (sum(&mut regular.chain(scheduled)) - drawn).clamp(Amount::ZERO, self.spendable())
    }
}

/// Each kind in the order in which it is drawn.
pub(crate) struct Wallet<'a> {
    pub(crate) credits: Vec<(&'a Credit, Purse)>,
    pub(crate) prepayments: Vec<(&'a Prepayment, Purse)>,
    pub(crate) commitments: Vec<(&'a Commitment, Purse)>,
}

impl<'a> Wallet<'a> {
    pub(crate) fn new(book: &'a Book, contract: &'a Contract) -> Self {
        let (currency, start) = (contract.currency, contract.term.start);
        let credit = |(name, it): (&FactName, &'a Credit)| {
            let valid = Span::open_ended(it.start.unwrap_or(start), it.end);
            let balance = Balance::empty(BalanceKind::Credit, &it.id, it.unit(currency), valid.end);
            (it, Purse::new(contract, balance, name, valid, [it.size, it.opening.unwrap_or(it.size)]))
        };
        let prepayment = |(name, it): (&FactName, &'a Prepayment)| {
            let (mut unrefunded, mut refunds) = (it.amount, Vec::new());
            for refund in &it.refunds {
                match contract.nearest_period(refund.period) {
                    None if contract.predates_billing(it.start) => unrefunded -= refund.amount,
                    period => refunds.push((period.unwrap_or(refund.period), currency.amount(refund.amount))),
                }
            }
            let balance = Balance::empty(BalanceKind::Prepayment, &it.id, currency, Instant::NEVER);
            let valid = Span::open_ended(it.start.unwrap_or(start), None);
            (
                it,
                Purse {
                    refunds,
                    ..Purse::new(
                        contract,
                        balance,
                        name,
                        valid,
                        [it.amount, it.opening.unwrap_or(unrefunded)],
                    )
                },
            )
        };
        let commitment = |it: &'a Commitment| {
            let (valid, amount) = (contract.within_term(it.start, it.end), it.amount.unwrap_or_default());
            let balance = Balance::empty(BalanceKind::Commitment, &it.id, currency, valid.end);
            let (name, sizes) = (FactName::of_contract(&contract.id), [amount, it.opening.unwrap_or(amount)]);
            (!valid.is_empty()).then(|| (it, Purse::new(contract, balance, &name, valid, sizes)))
        };
        let mut wallet = Self {
            credits: only!(Credit, book.grants(&contract.id)).map(credit).collect(),
            prepayments: only!(Prepayment, book.grants(&contract.id)).map(prepayment).collect(),
            commitments: contract.commitments.iter().filter_map(commitment).collect(),
        };
        wallet.credits.sort_by_key(|(credit, purse)| (credit.priority, purse.valid.end, &credit.id));
        wallet.prepayments.sort_by_key(|(prepayment, purse)| (purse.valid.start, &prepayment.id));
        wallet
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.credits.is_empty() && self.prepayments.is_empty() && self.commitments.is_empty()
    }

    pub(crate) fn purses(&mut self) -> impl Iterator<Item = &mut Purse> {
        let credits = self.credits.iter_mut().map(|(_, purse)| purse);
        let prepayments = self.prepayments.iter_mut().map(|(_, purse)| purse);
        credits.chain(prepayments).chain(self.commitments.iter_mut().map(|(_, purse)| purse))
    }

    /// Makes a new wallet what `closed` left it. Returns the period that comes next.
    pub(crate) fn resume(&mut self, contract: &Contract, closed: &Closed) -> Period {
        self.open(contract, closed.period);
        for Purse { balance, .. } in self.purses() {
            let issued = closed.balances.iter().find(|it| it.is_the_same_as(balance));
            *balance =
                Balance { opening: issued.map_or(Amount::ZERO, Balance::closing), ..balance.carried() };
        }
        closed.period.next()
    }

    /// Carries every balance into `period`, grants what starts before it ends, and pays its refunds.
    pub(crate) fn open(&mut self, contract: &Contract, period: Period) {
        let end = contract.period_span(period).end;
        for Purse { balance, valid, pending, refunds, .. } in self.purses() {
            *balance = balance.carried();
            if valid.start < end {
                balance.granted = std::mem::take(pending);
                let due: Amount =
                    refunds.extract_if(.., |(due, _)| *due <= period).map(|(_, amount)| amount).sum();
                balance.refunded = due.min(balance.closing());
            }
        }
    }

    /// Expires what has ended by `until`, and returns the balances that the period has to show.
    pub(crate) fn close(&mut self, until: Instant) -> Vec<Balance> {
        let shown = |Purse { balance, .. }: &mut Purse| {
            if balance.expires <= until {
                balance.expired = balance.closing();
            }
            (!balance.is_blank()).then(|| balance.clone())
        };
        self.purses().filter_map(shown).collect()
    }
}
