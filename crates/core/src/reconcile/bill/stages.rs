//! The money of a contract, period after period. Samples play no part in it, unless an SLA counts
//! unobserved time as down.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use num_traits::{Signed, Zero};

use super::account::Account;
use super::balances::Balance;
use super::charge_lines::{charge_lines, delay_line};
use super::charges::{Charges, priced};
use super::claims::ClaimStatus;
use super::figures::Money;
use super::free_credits::Uncovered;
use super::lines::{self, Line, LineKind, rounded, unrounded};
use super::outages::Exposure;
use super::sla::unit_credits;
use super::wallet::Wallet;
use super::{Reconciler, Result};
use crate::book::only;
use crate::exact::{self, Exact};
use crate::facts::{ConcessionValue, Contract, Sla};
use crate::{Amount, Book, Instant, Period, Span};

pub(super) struct Bill<'a> {
    pub(super) contract: &'a Contract,
    pub(super) period: Period,
    pub(super) window: Span,
    pub(super) charges: Vec<Charges<'a>>,
    pub(super) lines: Vec<Line>,
    pub(super) money: Money,
    /// In the order of `charges`.
    pub(super) money_by_model: Vec<Money>,
    pub(super) balances: Vec<Balance>,
    pub(super) claim: Option<ClaimStatus>,
}

impl Reconciler<'_> {
    /// The bills of the periods from `first` through `last` that the contract bills.
    pub(super) fn bills<'a>(
        &self,
        account: &'a Account<'a>,
        first: Period,
        last: Period,
    ) -> Result<Vec<Bill<'a>>> {
        self.bills_from(&mut Wallet::new(self.book, account.contract), account, (first, last))
    }

    /// Leaves `wallet`, which must be new, as the last period leaves it.
    pub(super) fn bills_from<'a>(
        &self,
        wallet: &mut Wallet,
        account: &'a Account<'a>,
        (first, last): (Period, Period),
    ) -> Result<Vec<Bill<'a>>> {
        let contract = account.contract;
        // Only balances carry over from one period to the next.
        let from = match account.outset {
            _ if wallet.is_empty() => first.max(contract.first_period()),
            Some(outset) => wallet.resume(contract, outset.closed),
            None => contract.first_period(),
        };
        let mut exposures: BTreeMap<_, Exposure> = BTreeMap::new();
        let mut bills = Vec::new();
        for period in from.through(last).take_while(|period| contract.bills(*period)) {
            let mut bill = Bill::new(self.book, account, period, self.charges(account, period));
            if let Some(sla) = contract.terms(period).sla {
                let exposure = match exposures.entry((sla.minimum_outage, sla.unobserved)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => unknown.insert(self.exposure(account, sla)?),
                };
                bill.credit_downtime(self.book, sla, exposure, self.now);
            }
            bill.credit_delays(self.book);
            bill.concede(self.book);
            wallet.open(contract, period);
            bill.burn_credits(wallet);
            bill.add_other_charges(self.book, wallet);
            bill.draw_prepayments(wallet);
            bill.balances = wallet.close(contract.period_span(period).end.min(self.now));
            if period >= first {
                bills.push(bill);
            }
        }
        Ok(bills)
    }
}

impl<'a> Bill<'a> {
    /// With no charges, it is the bill of a period that the contract does not bill.
    pub(super) fn new(book: &Book, account: &Account<'a>, period: Period, charges: Vec<Charges<'a>>) -> Self {
        let (contract, window) = (account.contract, account.window(period));
        let (lines, money, money_by_model, balances, claim) = Default::default();
        let mut bill =
            Self { contract, period, window, charges, lines, money, money_by_model, balances, claim };
        for charges in &bill.charges {
            let lines = charge_lines(book, contract, charges);
            let undelivered = contract.currency.round(&charges.tranche_value(|it| &it.undelivered, window));
            let money =
                Money { gross: lines.iter().map(|line| line.amount).sum(), undelivered, ..Money::default() };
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

    fn credit_downtime(&mut self, book: &Book, sla: &Sla, exposure: &Exposure, now: Instant) {
        let units = unit_credits(sla, exposure, &self.charges, self.window);
        let earned = |model: usize| units.iter().map(|unit| &unit.credit_by_model[model]).sum();
        let weights: Vec<Exact> = (0..self.charges.len()).map(earned).collect();
        let spot: Amount = self.lines.iter().filter(|it| it.kind == LineKind::Spot).map(|it| it.amount).sum();
        let mut line = lines::downtime_line(self.contract, sla, self.money.gross - spot, units);
        let status = |window| ClaimStatus::new(book, self.contract, (self.period, window), -line.amount, now);
        self.claim = sla.claim_window.and_then(status);
        if let Some(claim) = &self.claim {
            line = claim.limit(book, self.contract, line);
        }
        if !line.sla_units.is_empty() {
            self.deduct(line, |money| &mut money.downtime_credits, &weights);
        }
    }

    fn credit_delays(&mut self, book: &Book) {
        for (charges, money) in self.charges.iter().zip(&mut self.money_by_model) {
            if let Some(line) = delay_line(book, self.contract, charges) {
                money.downtime_credits += -line.amount;
                self.money.downtime_credits += -line.amount;
                self.lines.push(line);
            }
        }
    }

    fn concede(&mut self, book: &Book) {
        let (contract, period) = (self.contract, self.period);
        for given in only!(Concession, book.grants(&contract.id)).filter(|(_, it)| it.period == period) {
            let weight = |(charges, money): (&Charges, &Money)| match &given.1.value {
                ConcessionValue::Hours(_, Some(model)) if model != charges.model => exact::zero(),
                _ => contract.currency.exact(money.gross),
            };
            let weights: Vec<Exact> = self.charges.iter().zip(&self.money_by_model).map(weight).collect();
            let line = lines::concession_line(contract, given, self.money.gross, &self.charges);
            self.deduct(line, |money| &mut money.concessions, &weights);
        }
    }

    fn burn_credits(&mut self, wallet: &mut Wallet) {
        let currency = self.contract.currency;
        if wallet.credits.is_empty() {
            return;
        }
        let (left, charged) =
            (self.money.net(), self.charges.iter().map(|it| it.value_in(self.window)).sum::<Exact>());
        if charged.is_zero() || left <= Amount::ZERO {
            return;
        }
        // Nothing is credited twice: grants see the charges shrunk by what is already taken off.
        let scale = currency.exact(left) / &charged;
        // Likewise for hours, but exactly 1 where nothing was taken off.
        let hours_scale = currency.exact(left) / currency.exact(self.money.gross);
        let mut uncovered = Uncovered::new(&self.charges, self.window);
        let (mut running, mut shown) = (exact::zero(), Amount::ZERO);
        let mut drawn: Vec<(Line, Vec<Exact>)> = Vec::new();
        for (credit, purse) in &mut wallet.credits {
            let limit = purse.balance.unit.exact(purse.balance.closing());
            let taken = uncovered.take(
                credit,
                purse.valid,
                limit / if credit.is_in_hours { &hours_scale } else { &scale },
            );
            let weights: Vec<Exact> = taken.iter().map(|it| it.accrual.value.clone()).collect();
            let (value, hours): (Exact, Exact) =
                (weights.iter().sum(), taken.iter().map(|it| &it.accrual.hours).sum());
            if !hours.is_positive() {
                continue;
            }
            running += &value * &scale;
            let amount = currency.round(&running) - shown;
            purse.balance.used =
                if credit.is_in_hours { purse.balance.unit.round(&(&hours * &hours_scale)) } else { amount };
            let mut line = lines::credit_line(credit, purse, amount)
                .step(format!("It covers {} GPU-hours, charged {}.", unrounded(&hours), unrounded(&value)))
                .step(format!(
                    "× {} left after other credits ÷ {} of all charges = {}.",
                    currency.print(left),
                    unrounded(&charged),
                    unrounded(&(&value * &scale))
                ))
                .step(format!(
                    "With the grants before it, {}; less their {} = {}.",
                    rounded(currency, &running),
                    currency.print(shown),
                    currency.print(amount)
                ));
            let covered = self
                .charges
                .iter()
                .zip(taken)
                .filter_map(|(of, it)| Some((of.model.clone(), it.span?, it.accrual.hours)));
            (line.covered, line.hours) = (covered.collect(), credit.is_in_hours.then_some(hours));
            shown += amount;
            drawn.push((line, weights));
        }
        for (line, weights) in drawn {
            self.deduct(line, |money| &mut money.free_credits, &weights);
        }
    }

    /// After the free credits, which cover none of these.
    fn add_other_charges(&mut self, book: &Book, wallet: &mut Wallet) {
        for (commitment, purse) in &mut wallet.commitments {
            for line in self.shortfall_lines(commitment, purse) {
                self.money.shortfall += line.amount;
                self.lines.push(line);
            }
        }
        let (contract, period) = (self.contract, Some(self.period));
        for charge in only!(Charge, book.grants(&contract.id))
            .filter(|(_, it)| contract.nearest_period(it.period) == period)
        {
            let line = lines::one_off_line(contract, charge);
            self.money.one_off += line.amount;
            self.lines.push(line);
        }
    }

    fn draw_prepayments(&mut self, wallet: &mut Wallet) {
        for (prepayment, purse) in &mut wallet.prepayments {
            let unpaid = self.money.net() - self.money.prepaid;
            let drawable =
                purse.drawable(self.contract, prepayment, self.period).min(purse.balance.closing());
            if unpaid.min(drawable) > Amount::ZERO {
                purse.balance.used = unpaid.min(drawable);
                self.money.prepaid += purse.balance.used;
                self.lines.push(lines::prepayment_line(purse, unpaid, drawable));
            }
        }
    }
}
