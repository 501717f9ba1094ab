//! Converts money to the currency that a report is asked for. Statements never convert.

use std::cell::RefCell;
use std::collections::BTreeSet;

use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::Kind;
use gpuledger_core::facts::business::{Business, ExchangeRate};
use gpuledger_core::reconcile::utilization::Sale;
use gpuledger_core::{Book, Currency, Instant, Period, Zone};

use crate::measure::Known;

pub(crate) struct Exchange<'a> {
    pub(crate) target: Currency,
    rates: Vec<&'a ExchangeRate>,
    now: Instant,
    /// The indexes of the rates that have been applied, for the report's notes.
    applied: RefCell<BTreeSet<usize>>,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(book: &'a Book, target: Currency, now: Instant) -> Self {
        let rates = book.business(Kind::ExchangeRate).filter_map(|fact| match fact {
            Business::ExchangeRate(rate) => Some(rate),
            _ => None,
        });
        Self { target, rates: rates.collect(), now, applied: RefCell::default() }
    }

    /// What one unit of `currency` is worth at the end of the month `period` in UTC, or now if that is earlier.
    /// A rate serves in both directions. Of two that start together, the one in this direction wins.
    pub(crate) fn rate(&self, currency: Currency, period: Period) -> Known {
        let target = self.target;
        if currency == target {
            return Ok(exact::whole(1));
        }
        let moment = (period.span(&Zone::default()).end + -1).min(self.now);
        let is_in_force = |rate: &ExchangeRate| {
            rate.start <= moment && [(currency, target), (target, currency)].contains(&(rate.from, rate.to))
        };
        let in_force = self.rates.iter().enumerate().filter(|(_, rate)| is_in_force(rate));
        let (index, latest) = in_force
            .max_by_key(|(_, rate)| (rate.start, rate.to == target))
            .ok_or_else(|| format!("an [[exchange_rate]] from {currency} to {target} for {period}"))?;

        self.applied.borrow_mut().insert(index);
        let given = exact::from_decimal(latest.rate);
        Ok(if latest.to == target { given } else { given.recip() })
    }

    /// `sale` with each amount converted and rounded by itself.
    pub(crate) fn convert<'s>(&self, sale: &Sale<'s>) -> Known<Sale<'s>> {
        let currency = sale.contract.currency;
        if sale.money == Default::default() {
            return Ok(sale.clone());
        }
        let rate = self.rate(currency, sale.period)?;
        let converted = |amount| self.target.round(&(currency.exact(amount) * &rate));
        let money = sale.money.map(converted);
        let weights: [Exact; 3] = sale.gross_by_kind.map(|gross| currency.exact(gross));
        let gross_by_kind = match sale.pool {
            Some(_) => money.gross.apportion(&weights).try_into().unwrap_or_default(),
            None => sale.gross_by_kind,
        };
        Ok(Sale { money, gross_by_kind, ..sale.clone() })
    }

    /// Says which rates have been applied, if any have.
    pub(crate) fn note(&self) -> Option<String> {
        let describe = |index: &usize| {
            let ExchangeRate { from, to, rate, start } = self.rates[*index];
            format!("1 {from} = {rate} {to} from {}", Zone::default().local(*start).date())
        };
        let rates = Vec::from_iter(self.applied.borrow().iter().map(describe)).join("; ");
        (!rates.is_empty())
            .then(|| format!("Money is converted to {} at each month's end: {rates}.", self.target))
    }
}
