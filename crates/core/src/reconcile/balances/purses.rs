//! A contract's balances, rolled forward from period to period.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use crate::book::{Book, only};
use crate::facts::{Commitment, Contract, Credit, FactName, Prepayment};
use crate::figures::{Balance, BalanceKind};
use crate::values::{Amount, FactId, Instant, Period, Span};

/// The running balance of one free credit, prepayment or commitment.
pub(crate) struct Purse {
    pub(crate) balance: Balance,
    pub(crate) fact: FactName,
    /// The time in which the credit, prepayment or commitment is in force.
    pub(crate) valid: Span,
    /// The amount that is yet to be granted, because no period so far has reached the start of `valid`.
    pending: Amount,
    /// The refunds that are yet to be paid, each with its period.
    refunds: Vec<(Period, Amount)>,
    /// A wallet sets nothing aside for a refund. It pays one in full, and goes into debt if it must.
    is_in_wallet: bool,
}

impl Purse {
    /// A purse that is granted `size` when it starts. One that began before `billing_start` is not
    /// granted again: it opens with `opening` or, if it had ended by then, with nothing.
    fn new(
        contract: &Contract,
        mut balance: Balance,
        fact: &FactName,
        valid: Span,
        size: Decimal,
        opening: Decimal,
    ) -> Self {
        let mut pending = balance.unit.amount(size);
        if contract.predates_billing(Some(valid.start)) {
            pending = Amount::ZERO;
            if valid.end > contract.period_span(contract.first_period()).start {
                balance.opening = balance.unit.amount(opening);
            }
        }
        Self { balance, fact: fact.clone(), valid, pending, refunds: Vec::new(), is_in_wallet: false }
    }

    fn of_credit(contract: &Contract, name: &FactName, credit: &Credit) -> Self {
        let valid = Span::open_ended(credit.start.unwrap_or(contract.term.start), credit.end);
        let balance =
            Balance::empty(BalanceKind::Credit, &credit.id, credit.unit(contract.currency), valid.end);
        Self::new(contract, balance, name, valid, credit.size, credit.opening.unwrap_or(credit.size))
    }

    fn of_prepayment(contract: &Contract, name: &FactName, prepayment: &Prepayment) -> Self {
        let currency = contract.currency;
        let mut unrefunded = prepayment.amount;
        let mut refunds = Vec::new();
        for refund in &prepayment.refunds {
            let period = contract.nearest_period(refund.period);
            if period.is_none() && contract.predates_billing(prepayment.start) {
                // A refund from before `billing_start` only lowers the default opening balance.
                unrefunded -= refund.amount;
            } else {
                refunds.push((period.unwrap_or(refund.period), currency.amount(refund.amount)));
            }
        }

        let valid = Span::open_ended(prepayment.start.unwrap_or(contract.term.start), prepayment.end);
        let balance = Balance::empty(BalanceKind::Prepayment, &prepayment.id, currency, valid.end);
        let opening = prepayment.opening.unwrap_or(unrefunded);
        Self {
            refunds,
            is_in_wallet: contract.has_wallet,
            ..Self::new(contract, balance, name, valid, prepayment.amount, opening)
        }
    }

    /// The part of a wallet that is in no prepayment.
    fn of_wallet(contract: &Contract) -> Self {
        let kind = BalanceKind::Wallet;
        let balance =
            Balance::empty(kind, &FactId::made_up(kind.as_str()), contract.currency, Instant::NEVER);
        let fact = FactName::of_contract(&contract.id);
        Self {
            balance,
            fact,
            valid: Span::ALWAYS,
            pending: Amount::ZERO,
            refunds: Vec::new(),
            is_in_wallet: false,
        }
    }

    /// Returns `None` if none of the commitment lies within the term.
    fn of_commitment(contract: &Contract, commitment: &Commitment) -> Option<Self> {
        let valid = contract.within_term(commitment.start, commitment.end);
        if valid.is_empty() {
            return None;
        }
        let balance = Balance::empty(BalanceKind::Commitment, &commitment.id, contract.currency, valid.end);
        let name = FactName::of_contract(&contract.id);
        let amount = commitment.amount.unwrap_or_default();
        Some(Self::new(contract, balance, &name, valid, amount, commitment.opening.unwrap_or(amount)))
    }

    /// What is left, whether or not it has been granted yet.
    pub(crate) fn left(&self) -> Amount {
        self.balance.closing() + self.pending
    }

    /// What is left, less what is to be refunded later.
    pub(crate) fn spendable(&self) -> Amount {
        (self.left() - self.set_aside()).max(Amount::ZERO)
    }

    /// What may not be drawn, since it is kept for later refunds.
    fn set_aside(&self) -> Amount {
        if self.is_in_wallet { Amount::ZERO } else { self.later_refunds() }
    }

    fn later_refunds(&self) -> Amount {
        self.refunds.iter().map(|(_, amount)| *amount).sum()
    }

    /// What a prepayment's schedule lets `period` draw. The term's last period may draw it all, or a
    /// customer who leaves early would be billed with money still on deposit.
    pub(crate) fn drawable(&self, contract: &Contract, prepayment: &Prepayment, period: Period) -> Amount {
        let is_scheduled = prepayment.per_period.is_some() || !prepayment.schedule.is_empty();
        if !is_scheduled || contract.last_period() == Some(period) {
            return self.spendable();
        }

        let currency = contract.currency;
        let first = contract.period_at(self.valid.start.max(contract.term.start));
        let each = prepayment.per_period.map_or(Amount::ZERO, |amount| currency.amount(amount));
        let regular = each.times(first.count_through(period));
        let releases = prepayment.schedule.iter().filter(|release| release.period <= period);
        let released = regular + releases.map(|release| currency.amount(release.amount)).sum();
        let refunds: Amount = prepayment.refunds.iter().map(|refund| currency.amount(refund.amount)).sum();
        let drawn = (currency.amount(prepayment.amount) - refunds - self.spendable()).max(Amount::ZERO);
        (released - drawn).clamp(Amount::ZERO, self.spendable())
    }
}

/// All of a contract's purses. Each list is in the order in which its purses are drawn on.
pub(crate) struct Purses<'a> {
    pub(crate) credits: Vec<(&'a Credit, Purse)>,
    pub(crate) prepayments: Vec<(&'a Prepayment, Purse)>,
    /// With a wallet, what it has beside its prepayments: a debt, or money that was credited back.
    pub(crate) wallet: Option<Purse>,
    pub(crate) commitments: Vec<(&'a Commitment, Purse)>,
}

impl<'a> Purses<'a> {
    /// The purses as they stand before the contract's first period.
    pub(crate) fn new(book: &'a Book, contract: &'a Contract) -> Self {
        let mut credits: Vec<(&Credit, Purse)> = only!(Credit, book.grants(&contract.id))
            .map(|(name, credit)| (credit, Purse::of_credit(contract, name, credit)))
            .collect();
        credits.sort_by_key(|(credit, purse)| (credit.priority, purse.valid.end, &credit.id));

        let mut prepayments: Vec<(&Prepayment, Purse)> = only!(Prepayment, book.grants(&contract.id))
            .map(|(name, prepayment)| (prepayment, Purse::of_prepayment(contract, name, prepayment)))
            .collect();
        prepayments.sort_by_key(|(prepayment, purse)| (purse.valid.end, purse.valid.start, &prepayment.id));

        let commitments = contract
            .commitments
            .iter()
            .filter_map(|commitment| Some((commitment, Purse::of_commitment(contract, commitment)?)))
            .collect();
        let wallet = contract.has_wallet.then(|| Purse::of_wallet(contract));
        Self { credits, prepayments, wallet, commitments }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.credits.is_empty()
            && self.prepayments.is_empty()
            && self.wallet.is_none()
            && self.commitments.is_empty()
    }

    pub(crate) fn all(&mut self) -> impl Iterator<Item = &mut Purse> {
        let credits = self.credits.iter_mut().map(|(_, purse)| purse);
        let prepayments = self.prepayments.iter_mut().map(|(_, purse)| purse);
        let commitments = self.commitments.iter_mut().map(|(_, purse)| purse);
        credits.chain(prepayments).chain(&mut self.wallet).chain(commitments)
    }

    /// Brings new purses to the start of `period`, which opens with `openings`.
    pub(crate) fn resume(&mut self, contract: &Contract, period: Period, openings: &[Balance]) {
        self.open(contract, period.previous());
        let beside_top_ups =
            |balance: &Balance| balance.opening - balance.top_ups.iter().map(|top_up| top_up.opening).sum();
        let each = openings.iter().flat_map(|balance| balance.top_ups.iter().chain([balance]));
        let openings: BTreeMap<_, Amount> =
            each.map(|balance| (balance.subject(), beside_top_ups(balance))).collect();
        for Purse { balance, .. } in self.all() {
            let opening = openings.get(&balance.subject()).copied().unwrap_or(Amount::ZERO);
            *balance = Balance { opening, ..balance.carried() };
        }
    }

    /// Carries every balance into `period`, grants what starts before it ends, and pays its refunds.
    pub(crate) fn open(&mut self, contract: &Contract, period: Period) {
        let end = contract.period_span(period).end;
        let mut overdrawn = Amount::ZERO;
        for Purse { balance, valid, pending, refunds, .. } in self.all() {
            *balance = balance.carried();
            if valid.start < end {
                balance.granted = std::mem::take(pending);
                let due_refunds = refunds.extract_if(.., |(refund_period, _)| *refund_period <= period);
                let due: Amount = due_refunds.map(|(_, amount)| amount).sum();
                balance.refunded = due.min(balance.closing().max(Amount::ZERO));
                overdrawn += due - balance.refunded;
            }
        }
        if let Some(wallet) = &mut self.wallet {
            wallet.balance.refunded = overdrawn;
        }
    }

    /// Leaves each balance as it stands at `now`, once the periods up to then are billed. A grant that ends after the
    /// term has no later period to expire in.
    pub(crate) fn bring_to(&mut self, now: Instant) {
        for purse in self.all() {
            purse.balance = purse.balance.carried();
        }
        self.close(now);
    }

    /// Expires what has ended by `until`, and returns the balances that the period has to show.
    pub(crate) fn close(&mut self, until: Instant) -> Vec<Balance> {
        let mut shown = Vec::new();
        let mut top_ups = Vec::new();
        for purse in self.all() {
            if purse.balance.expires <= until {
                purse.balance.expired = (purse.balance.closing() - purse.later_refunds()).max(Amount::ZERO);
            }
            let balance = match purse.balance.kind {
                BalanceKind::Wallet => whole_wallet(&purse.balance, std::mem::take(&mut top_ups)),
                _ => purse.balance.clone(),
            };
            if !balance.is_blank() {
                if purse.is_in_wallet { &mut top_ups } else { &mut shown }.push(balance);
            }
        }
        shown
    }
}

/// A wallet's one balance: its `top_ups`, and the `rest` that is in none of them.
fn whole_wallet(rest: &Balance, top_ups: Vec<Balance>) -> Balance {
    let total = |figure: fn(&Balance) -> Amount| top_ups.iter().chain([rest]).map(figure).sum();
    Balance {
        opening: total(|balance| balance.opening),
        granted: total(|balance| balance.granted),
        used: total(|balance| balance.used),
        expired: total(|balance| balance.expired),
        refunded: total(|balance| balance.refunded),
        top_ups,
        ..rest.clone()
    }
}
