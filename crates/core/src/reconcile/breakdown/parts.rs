//! What a statement can be broken down by, and the parts that this gives.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::derive::jobs::run_of;
use crate::facts::{Allocation, FactName, Labels};
use crate::figures::{Issued, IssuedLine, Money};
use crate::values::{Amount, FactId, Invalid, Period};

/// The key of a label, or one of the words that stand for a field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dimension {
    key: String,
    /// Whether it was written as a column, such as `label:site`, and so means the label and not the field.
    is_label_only: bool,
}

impl FromStr for Dimension {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let written = Labels::key(text);
        let label = written.strip_prefix(Labels::COLUMN_PREFIX);
        let key = Labels::key(label.unwrap_or(&written));
        key.parse::<FactId>()?;
        Ok(Self { key, is_label_only: label.is_some() })
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.is_label_only { Labels::COLUMN_PREFIX } else { "" };
        write!(f, "{prefix}{}", self.key)
    }
}

impl Dimension {
    /// Whether it goes by where each GPU is, and not by its allocation.
    pub(super) fn is_site(&self) -> bool {
        self.key == "site" && !self.is_label_only
    }

    pub(super) fn of_labels<'r>(&self, labels: &'r Labels) -> Option<&'r str> {
        labels.get(&self.key)
    }

    pub(super) fn of_row<'r>(&self, name: &FactName, row: &'r Allocation) -> Option<&'r str> {
        let field = match self.key.as_str() {
            "workload" if !self.is_label_only => row.workload.trim(),
            "account" => &row.account,
            // A pod's namespace is kept as its account.
            "namespace" if run_of(name).is_none() => &row.account,
            _ => "",
        };
        self.of_labels(&row.labels).or(Some(field).filter(|field| !field.is_empty()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum PartName {
    Value(String),
    /// Use with no value, and one-off charges.
    Unlabelled,
    /// What was promised and not used: idle reservations, and shortfalls against commitments.
    Unused,
    /// The smallest of very many values, together.
    Others,
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Value(value) => value,
            Self::Unlabelled => "(unlabelled)",
            Self::Unused => "(unused)",
            Self::Others => "(others)",
        })
    }
}

/// Each part's figures. Its lines have the ids of the statement's, and no description.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Breakdown(pub BTreeMap<PartName, Issued>);

impl Breakdown {
    /// Adds the line that corrects `period` by `amount`. Each part gets the change from `before` to `after`, which are
    /// that period's breakdowns. Use that was only relabelled moves between parts, with an `amount` of zero.
    pub fn add_correction(&mut self, period: Period, amount: Amount, before: &Self, after: &Self) {
        let mut changes: BTreeMap<&PartName, Amount> = BTreeMap::new();
        for (name, part) in &after.0 {
            *changes.entry(name).or_default() += part.money.due();
        }
        for (name, part) in &before.0 {
            *changes.entry(name).or_default() += -part.money.due();
        }
        let unexplained = amount - changes.values().copied().sum();
        *changes.entry(&PartName::Unlabelled).or_default() += unexplained;

        for (name, amount) in changes.into_iter().filter(|(_, amount)| *amount != Amount::ZERO) {
            let part = self.0.entry(name.clone()).or_default();
            part.money += Money { corrections: amount, ..Money::default() };
            part.lines.insert(format!("correction/{period}"), IssuedLine { amount, ..IssuedLine::default() });
        }
    }

    /// Keeps the `count` values with the most money, and joins the rest.
    pub fn keep_largest(&mut self, count: usize) {
        let size = |part: &Issued| part.money.gross.max(part.money.due()).max(-part.money.due());
        let values = self.0.iter().filter(|(name, _)| matches!(name, PartName::Value(_)));
        let mut by_size = Vec::from_iter(values.map(|(name, part)| (-size(part), name.clone())));
        by_size.sort();

        let mut negated = Issued::default();
        for part in by_size.iter().skip(count).filter_map(|(_, name)| self.0.remove(name)) {
            negated.subtract(&part);
        }
        if by_size.len() > count {
            self.0.entry(PartName::Others).or_default().subtract(&negated);
        }
    }
}
