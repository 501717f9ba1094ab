//! A line of a statement, with how it came about.

use std::collections::BTreeSet;

use crate::facts::{FactName, escape, keyword_enum};
use crate::figures::BalanceKind;
use crate::reconcile::balances::Purse;
use crate::reconcile::sla::UnitCredit;
use crate::values::exact::{self, Exact, PRINTED_DECIMALS};
use crate::values::{Amount, Currency, Model, Span};

keyword_enum! {
    LineKind, "a kind of line" {
        Reservation = "reservation",
        Undelivered = "undelivered",
        OnDemand = "on_demand",
        Spot = "spot",
        DowntimeCredit = "downtime_credit",
        DelayCredit = "delay_credit",
        Concession = "concession",
        FreeCredit = "free_credit",
        MonthlyMinimum = "monthly_minimum",
        TrueUp = "true_up",
        Charge = "charge",
        Prepayment = "prepayment",
        Correction = "correction",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// Unique in its statement, and the same in every recalculation.
    pub id: String,
    pub kind: LineKind,
    pub description: String,
    pub model: Option<Model>,
    pub hours: Option<Exact>,
    pub rate: Option<rust_decimal::Decimal>,
    /// Negative where it lowers what is due, so the lines add up to that.
    pub amount: Amount,
    /// The term that applies, in words.
    pub clause: String,
    pub facts: BTreeSet<FactName>,
    pub sla_units: Vec<UnitCredit>,
    /// The arithmetic, for an explanation.
    pub(crate) steps: Vec<String>,
    /// For a free credit: the hours of each model that it covered, and when.
    pub(crate) covered: Vec<(Model, Span, Exact)>,
}

impl Line {
    pub(crate) fn new(
        kind: LineKind,
        key: &[&str],
        amount: Amount,
        description: String,
        clause: String,
    ) -> Self {
        let id = key.iter().fold(kind.to_string(), |id, part| format!("{id}/{}", escape(part)));
        let (model, hours, rate, facts, sla_units, steps, covered) = Default::default();
        Self { id, kind, description, model, hours, rate, amount, clause, facts, sla_units, steps, covered }
    }

    pub(crate) fn resting_on(mut self, facts: impl IntoIterator<Item = FactName>) -> Self {
        self.facts.extend(facts);
        self
    }

    pub(crate) fn step(mut self, step: String) -> Self {
        self.steps.push(step);
        self
    }
}

/// Hours, and amounts before their rounding.
pub(crate) fn unrounded(value: &Exact) -> String {
    exact::print(value, PRINTED_DECIMALS)
}

/// The last step of most lines.
pub(super) fn rounded(currency: Currency, value: &Exact) -> String {
    format!("{}, rounded to {}", unrounded(value), currency.print(currency.round(value)))
}

/// What the period drew from a grant or a prepayment. `how` completes "..., up to what was left".
pub(super) fn drawn_line(purse: &Purse, amount: Amount, how: &str) -> Line {
    let balance = &purse.balance;
    let (kind, title) = match balance.kind {
        BalanceKind::Credit => (LineKind::FreeCredit, "Free credit"),
        _ => (LineKind::Prepayment, "Prepayment"),
    };
    let unit = if balance.unit == Currency::GPU_HOURS { " GPU-hours" } else { "" };
    let clause =
        format!("{how}, up to the {}{unit} left.", balance.unit.print(balance.closing() + balance.used));
    Line::new(kind, &[balance.id.as_str()], -amount, format!("{title}: {}", balance.id), clause)
        .resting_on([purse.fact.clone()])
}
