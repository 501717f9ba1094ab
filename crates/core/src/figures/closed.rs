//! The figures of a closed statement, as printed: what later calculations are compared with.

use std::collections::BTreeMap;

use super::balance::Balance;
use super::hours::PrintedHours;
use super::money::Money;
use crate::facts::FactName;
use crate::values::{Amount, ContractId, Currency, Instant, Model, Period, Rules};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Closed {
    pub number: i64,
    pub contract: ContractId,
    pub period: Period,
    /// What was known, and the present moment, when it was worked out.
    pub position: i64,
    pub time: Instant,
    pub rules: Rules,
    pub currency: Currency,
    /// For its own period. Its `money.corrections` is the sum of those below.
    pub issued: Issued,
    pub corrections: Vec<(Period, Issued)>,
    /// What each of those corrections names as its causes.
    pub late_facts: Vec<Vec<FactName>>,
    pub models: Vec<(Model, Money)>,
    pub balances: Vec<Balance>,
}

/// A period's printed figures, or a change in them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Issued {
    pub hours: PrintedHours,
    pub money: Money,
    /// By id.
    pub lines: BTreeMap<String, IssuedLine>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IssuedLine {
    pub description: String,
    /// In [`Currency::GPU_HOURS`].
    pub hours: Amount,
    pub amount: Amount,
}

impl Issued {
    pub(crate) fn subtract(&mut self, other: &Self) {
        for (mine, theirs) in self.hours.iter_mut().zip(other.hours) {
            *mine += -theirs;
        }
        self.money += -other.money;
        for (id, theirs) in &other.lines {
            let blank = || IssuedLine { description: theirs.description.clone(), ..IssuedLine::default() };
            let mine = self.lines.entry(id.clone()).or_insert_with(blank);
            mine.hours += -theirs.hours;
            mine.amount += -theirs.amount;
        }
    }
}
