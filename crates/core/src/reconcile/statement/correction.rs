//! The change in a closed period, as a later statement carries it.

use crate::facts::{Contract, FactName};
use crate::figures::{Issued, Ratios};
use crate::reconcile::bill::{Line, LineKind};
use crate::reconcile::findings::Finding;
use crate::values::{Amount, Currency, Period, Rules};

/// The difference between a closed period's figures as the facts stand and those that were issued for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Correction {
    pub period: Period,
    /// The number of the period's own statement, if it has one.
    pub number: Option<i64>,
    /// The fresh figures less the issued ones.
    pub change: Issued,
    /// The period's ratios as the facts stand.
    pub ratios: Ratios,
    /// Facts that changed after `since_position` and can affect the period. Some may have had no effect.
    pub facts: Vec<FactName>,
    /// The ledger's position at the contract's last close.
    pub since_position: i64,
    /// Whether streamed samples that can affect the period arrived after `since_position`.
    pub has_late_samples: bool,
    /// The findings that would block the period's close if it were open.
    pub findings: Vec<Finding>,
}

impl Correction {
    /// What the correction adds to the amount due. It may be negative.
    pub fn amount(&self) -> Amount {
        self.change.money.due()
    }

    /// The correction's line on the statement that carries it.
    pub(crate) fn line(&self, contract: &Contract, rules: Rules) -> Line {
        let period = self.period.to_string();
        let clause = match self.number {
            // A draft that is read as of an earlier position says what it said then.
            Some(number) if rules < Rules::V4 => format!(
                "Net less prepaid as it stands now, less what statement {number} and any earlier corrections issued."
            ),
            Some(number) => format!(
                "What the period costs as things stand now, less what statement {number} and any earlier corrections billed."
            ),
            None => "The period was added after a later one had closed.".to_owned(),
        };
        let description = format!("Correction of {period}");
        let mut line = Line::new(LineKind::Correction, &[&period], self.amount(), description, clause);

        for (id, change) in &self.change.lines {
            let hours = if change.hours == Amount::ZERO {
                String::new()
            } else {
                let unit = change.unit.as_deref().unwrap_or("GPU-hours");
                format!("{} {unit} and ", Currency::GPU_HOURS.print(change.hours))
            };
            line = line.step(format!("{id} changes by {hours}{}.", contract.currency.print(change.amount)));
        }
        line.step(format!("Together: {}.", contract.currency.print(self.amount())))
            .resting_on(self.facts.iter().cloned())
    }
}
