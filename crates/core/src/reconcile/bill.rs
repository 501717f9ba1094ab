//! The money of a contract, period after period. Samples play no part in it.

use num_traits::{Signed, Zero};

use super::account::Account;
use super::balances::{Balance, Wallet};
use super::charges::{Charges, priced};
use super::figures::Money;
use super::free_credits::Uncovered;
use super::lines::{self, Line};
use super::outages::Exposure;
use super::sla::unit_credits;
use super::{Reconciler, Result};
use crate::book::only;
use crate::exact::{self, Exact};
use crate::facts::Contract;
use crate::{Amount, Book, Period, Span};

pub(super) struct Bill<'a> {
    pub(super) period: Period,
    pub(super) window: Span,
    pub(super) charges: Vec<Charges<'a>>,
    pub(super) lines: Vec<Line>,
    pub(super) money: Money,
    /// In the order of `charges`. Prepayments belong to no model.
    pub(super) money_by_model: Vec<Money>,
    pub(super) balances: Vec<Balance>,
    contract: &'a Contract,
}

impl Reconciler<'_> {
    /// The bills from `first` through `last` that the term touches.
    pub(super) fn bills<'a>(
        &self,
        account: &'a Account<'a>,
        first: Period,
        last: Period,
    ) -> Result<Vec<Bill<'a>>> {
        let contract = account.contract;
        let mut wallet = Wallet::new(self.book, account);
        // Only balances carry over from one period to the next.
        let from = if wallet.is_empty() { first.max(account.first_period()) } else { account.first_period() };
        let exposure =
            contract.sla.as_ref().map(|sla| self.exposure(account, sla.minimum_outage)).transpose()?;
        let mut bills = Vec::new();
        for period in from.through(last).take_while(|period| contract.bills(*period)) {
            let mut bill = Bill::new(contract, period, account.window(period), self.charges(account, period));
            bill.credit_downtime(exposure.as_ref());
            bill.concede(self.book);
            wallet.open(account, period);
            bill.burn_credits(&mut wallet);
            bill.draw_prepayments(&mut wallet);
            bill.balances = wallet.close(contract.period_span(period).end.min(self.now));
            if period >= first {
                bills.push(bill);
            }
        }
        Ok(bills)
    }
}

impl<'a> Bill<'a> {
    fn new(contract: &'a Contract, period: Period, window: Span, charges: Vec<Charges<'a>>) -> Self {
        let (lines, money, money_by_model, balances) = Default::default();
        let mut bill = Self { period, window, charges, lines, money, money_by_model, balances, contract };
        for charges in &bill.charges {
            let lines = lines::charge_lines(contract, charges);
            let money = Money { gross: lines.iter().map(|line| line.amount).sum(), ..Money::default() };
            bill.money += money;
            bill.money_by_model.push(money);
            bill.lines.extend(lines);
        }
        bill.book_unrounded(|money| &mut money.discount, |it| it.list_value() - it.value_in(window));
        bill.book_unrounded(|money| &mut money.spare_list_value, Charges::spare_list_value);
        bill.book_unrounded(
            |money| &mut money.support_cost,
            |it| priced(it.billable_in(window), contract.support_cost),
        );
        bill
    }

    /// Rounds the models' `value`s as a running total, so that they add up to the rounded whole.
    fn book_unrounded(
        &mut self,
        field: fn(&mut Money) -> &mut Amount,
        value: impl Fn(&Charges<'a>) -> Exact,
    ) {
        let mut running = exact::zero();
        for (charges, money) in self.charges.iter().zip(&mut self.money_by_model) {
            running += value(charges);
            let so_far = self.contract.currency.round(&running);
            *field(money) = so_far - std::mem::replace(field(&mut self.money), so_far);
        }
    }

    /// Adds a line that lowers net, and shares it among the models by `weights`.
    fn deduct(&mut self, line: Line, field: fn(&mut Money) -> &mut Amount, weights: &[Exact]) {
        *field(&mut self.money) += -line.amount;
        for (money, part) in self.money_by_model.iter_mut().zip((-line.amount).apportion(weights)) {
            *field(money) += part;
        }
        self.lines.push(line);
    }

    fn credit_downtime(&mut self, exposure: Option<&Exposure>) {
        let (Some(sla), Some(exposure)) = (&self.contract.sla, exposure) else { return };
        let units = unit_credits(sla, exposure, &self.charges, self.window);
        if units.is_empty() {
            return;
        }
        let earned = |model: usize| units.iter().map(|unit| &unit.credit_by_model[model]).sum();
        let weights: Vec<Exact> = (0..self.charges.len()).map(earned).collect();
        let line = lines::downtime_line(self.contract, sla, self.money.gross, units);
        self.deduct(line, |money| &mut money.downtime_credits, &weights);
    }

    fn concede(&mut self, book: &Book) {
        let weights: Vec<Exact> =
            self.money_by_model.iter().map(|it| self.contract.currency.exact(it.gross)).collect();
        for (name, concession) in only!(Concession, book.grants(&self.contract.id)) {
            if concession.period == self.period {
                let line = lines::concession_line(self.contract, name, concession, self.money.gross);
                self.deduct(line, |money| &mut money.concessions, &weights);
            }
        }
    }

    fn burn_credits(&mut self, wallet: &mut Wallet) {
        let currency = self.contract.currency;
        if wallet.credits.is_empty() {
            return;
        }
        let unrounded: Exact = self.charges.iter().map(|it| it.value_in(self.window)).sum();
        if unrounded.is_zero() {
            return;
        }
        // Nothing is credited twice: grants see the charges shrunk by what is already taken off.
        let scale = currency.exact(self.money.net()) / unrounded;
        if !scale.is_positive() {
            return;
        }
        let mut uncovered = Uncovered::new(&self.charges, self.window);
        let (mut running, mut shown) = (exact::zero(), Amount::ZERO);
        let mut drawn: Vec<(Line, Vec<Exact>)> = Vec::new();
        for (credit, purse) in &mut wallet.credits {
            let balance = &mut purse.balance;
            let taken =
                uncovered.take(balance.valid, &credit.models, currency.exact(balance.closing()) / &scale);
            let total: Exact = taken.iter().sum();
            if total.is_positive() {
                running += total * &scale;
                balance.used = currency.round(&running) - shown;
                shown += balance.used;
                drawn.push((lines::balance_line(self.contract, balance, &credit.models), taken));
            }
        }
        for (line, weights) in drawn {
            self.deduct(line, |money| &mut money.free_credits, &weights);
        }
    }

    fn draw_prepayments(&mut self, wallet: &mut Wallet) {
        for purse in &mut wallet.prepayments {
            let used = (self.money.net() - self.money.prepaid).min(purse.balance.closing());
            if used > Amount::ZERO {
                purse.balance.used = used;
                self.money.prepaid += used;
                self.lines.push(lines::balance_line(self.contract, &purse.balance, &[]));
            }
        }
    }
}
