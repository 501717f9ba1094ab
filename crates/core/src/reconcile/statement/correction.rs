//! The change in a closed period, as a later statement carries it.

use crate::facts::{Contract, FactName};
use crate::figures::{Issued, IssuedLine, Ratios};
use crate::reconcile::bill::{Line, LineKind};
use crate::reconcile::findings::Finding;
use crate::values::{Amount, Currency, Period};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Correction {
    pub period: Period,
    /// Of the period's own statement, if it has one.
    pub number: Option<i64>,
    pub change: Issued,
    /// As they stand now.
    pub ratios: Ratios,
    pub facts: Vec<FactName>,
    pub since_position: i64,
    pub has_late_samples: bool,
    /// Those that would block the period's close.
    pub findings: Vec<Finding>,
}

impl Correction {
    pub fn amount(&self) -> Amount {
        self.change.money.due()
    }

    pub(crate) fn line(&self, contract: &Contract) -> Line {
        let period = self.period.to_string();
        let clause = match self.number {
            Some(number) => format!(
                "Net less prepaid as it stands now, less what statement {number} and any earlier corrections issued."
            ),
            None => "The period was added after a later one had closed.".to_owned(),
        };
        let step = |(id, line): (&String, &IssuedLine)| {
            let hours = Some(line.hours).filter(|hours| *hours != Amount::ZERO);
            let hours = hours
                .map(|it| format!("{} GPU-hours and ", Currency::GPU_HOURS.print(it)))
                .unwrap_or_default();
            format!("{id} changes by {hours}{}.", contract.currency.print(line.amount))
        };
        let line = Line::new(
            LineKind::Correction,
            &[&period],
            self.amount(),
            format!("Correction of {period}"),
            clause,
        );
        Line { steps: self.change.lines.iter().map(step).collect(), ..line }
            .step(format!("Together: {}.", contract.currency.print(self.amount())))
            .resting_on(self.facts.iter().cloned())
    }
}
