//! The figures of a closed statement, as printed: what later calculations are compared with.

use std::collections::BTreeMap;

use super::balance::Balance;
use super::hours::PrintedHours;
use super::money::Money;
use crate::facts::FactName;
use crate::values::{Amount, ContractId, Currency, Instant, Model, Period, Rules};

/// One closed statement of one contract.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Closed {
    pub number: i64,
    pub contract: ContractId,
    pub period: Period,
    /// Whether it only carries corrections up to `period`, whose own statement came before it.
    pub is_corrections_only: bool,
    /// The position of the ledger at which the statement was calculated.
    pub position: i64,
    /// The instant that the calculation took as the present.
    pub time: Instant,
    pub rules: Rules,
    pub currency: Currency,
    /// The figures of the statement's own period. Their `money.corrections` is the sum of `corrections`.
    pub issued: Issued,
    /// The changes to earlier periods that this statement bills.
    pub corrections: Vec<(Period, Issued)>,
    /// For each of `corrections`, the facts that it names as its causes.
    pub late_facts: Vec<Vec<FactName>>,
    pub models: Vec<(Model, Money)>,
    pub balances: Vec<Balance>,
}

/// A period's printed figures, or a change in them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Issued {
    pub hours: PrintedHours,
    pub money: Money,
    /// The lines, by their ids.
    pub lines: BTreeMap<String, IssuedLine>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IssuedLine {
    pub description: String,
    /// The quantity, with the decimals of [`Currency::GPU_HOURS`].
    pub hours: Amount,
    /// The unit of an item's quantity. `None` for GPU-hours.
    pub unit: Option<String>,
    pub amount: Amount,
}

impl Issued {
    pub(crate) fn subtract(&mut self, other: &Self) {
        for (mine, theirs) in self.hours.iter_mut().zip(other.hours) {
            *mine += -theirs;
        }
        self.money += -other.money;
        for (id, theirs) in &other.lines {
            let blank = || IssuedLine { hours: Amount::ZERO, amount: Amount::ZERO, ..theirs.clone() };
            let mine = self.lines.entry(id.clone()).or_insert_with(blank);
            mine.hours += -theirs.hours;
            mine.amount += -theirs.amount;
        }
    }
}
