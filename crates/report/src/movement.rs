//! A close's totals, and why they differ from the period before.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::reconcile::{LineKind, Money};
use gpuledger_core::{Amount, Currency, Issued, Period};

const MOVERS_MAX: usize = 5;
const CHARGES: [LineKind; 4] = [LineKind::Reservation, LineKind::OnDemand, LineKind::Spot, LineKind::Item];

/// One contract's period beside the one before it, or the sum of several.
#[derive(Clone, Copy, Default)]
pub struct Comparison {
    statement_count: i64,
    previous_count: i64,
    money: Money,
    previous: Money,
    /// The change in gross that comes of more or less use.
    volume: Amount,
}

/// The quantity and the amount of each thing that is charged for, whatever its rate.
fn charges_of(issued: Option<&Issued>) -> BTreeMap<Vec<&str>, (Amount, Amount)> {
    let mut charges: BTreeMap<_, (Amount, Amount)> = BTreeMap::new();
    for (id, line) in issued.into_iter().flat_map(|issued| &issued.lines) {
        // An id begins with the kind of line, and then the reservation, the model or the item.
        let subject = Vec::from_iter(id.split('/').take(2));
        if CHARGES.iter().any(|kind| subject.first() == Some(&kind.as_str())) {
            let (quantity, amount) = charges.entry(subject).or_default();
            *quantity += line.hours;
            *amount += line.amount;
        }
    }
    charges
}

fn credits(money: &Money) -> Amount {
    money.downtime_credits + money.concessions + money.free_credits
}

fn other(money: &Money) -> Amount {
    money.shortfall + money.one_off
}

impl Comparison {
    pub fn new(currency: Currency, previous: Option<&Issued>, present: Option<&Issued>) -> Self {
        let mut charges = charges_of(present);
        let mut volume = Amount::ZERO;
        for (subject, (old_quantity, old_amount)) in charges_of(previous) {
            let (quantity, amount) = charges.remove(&subject).unwrap_or_default();
            volume += if old_quantity == Amount::ZERO {
                amount - old_amount
            } else {
                let [growth, base] =
                    [quantity - old_quantity, old_quantity].map(|hours| Currency::GPU_HOURS.exact(hours));
                currency.round(&(currency.exact(old_amount) * growth / base))
            };
        }
        Self {
            statement_count: present.is_some().into(),
            previous_count: previous.is_some().into(),
            money: present.map(|issued| issued.money).unwrap_or_default(),
            previous: previous.map(|issued| issued.money).unwrap_or_default(),
            volume: volume + charges.into_values().map(|(_, amount)| amount).sum(),
        }
    }

    fn add(&mut self, more: &Self) {
        self.statement_count += more.statement_count;
        self.previous_count += more.previous_count;
        self.money += more.money;
        self.previous += more.previous;
        self.volume += more.volume;
    }

    fn distance(&self) -> Amount {
        let change = self.money.net() - self.previous.net();
        change.max(-change)
    }

    fn movement(&self, contract: &str, currency: Currency) -> v1::Movement {
        let Self { money, previous, volume, .. } = self;
        v1::Movement {
            contract: contract.to_owned(),
            previous_net: currency.print(previous.net()),
            volume: currency.print(*volume),
            price: currency.print(money.gross - previous.gross - *volume),
            credits: currency.print(credits(previous) - credits(money)),
            other: currency.print(other(money) - other(previous)),
            net: currency.print(money.net()),
        }
    }
}

/// Adds up contracts' comparisons by currency.
#[derive(Default)]
pub struct Totals(BTreeMap<Currency, InCurrency>);

#[derive(Default)]
struct InCurrency {
    sum: Comparison,
    /// The contracts whose net moved most.
    movers: Vec<(String, Comparison)>,
}

impl Totals {
    pub fn add(&mut self, contract: &str, currency: Currency, comparison: &Comparison) {
        if comparison.statement_count + comparison.previous_count == 0 {
            return;
        }
        let InCurrency { sum, movers } = self.0.entry(currency).or_default();
        sum.add(comparison);
        if comparison.distance() > Amount::ZERO {
            movers.push((contract.to_owned(), *comparison));
            movers.sort_by_key(|(_, mover)| Reverse(mover.distance()));
            movers.truncate(MOVERS_MAX);
        }
    }

    pub fn messages(&self, period: Period) -> Vec<v1::CloseTotals> {
        let message = |(currency, InCurrency { sum, movers }): (&Currency, &InCurrency)| {
            let money = &sum.money;
            let has_previous = sum.previous_count > 0;
            let movers = movers.iter().filter(|_| has_previous);
            v1::CloseTotals {
                period: period.to_string(),
                currency_code: currency.to_string(),
                statement_count: sum.statement_count,
                gross: currency.print(money.gross),
                credits: currency.print(credits(money)),
                other: currency.print(other(money)),
                net: currency.print(money.net()),
                prepaid: currency.print(money.prepaid),
                corrections: currency.print(money.corrections),
                due: currency.print(money.due()),
                movement: has_previous.then(|| sum.movement("", *currency)),
                largest_movements: movers
                    .map(|(contract, mover)| mover.movement(contract, *currency))
                    .collect(),
            }
        };
        self.0.iter().map(message).collect()
    }
}
