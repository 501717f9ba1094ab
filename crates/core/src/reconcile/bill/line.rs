//! A line of a statement, with how it came about.

use std::collections::BTreeSet;

use crate::facts::{FactName, Rates, Tiering, escape, keyword_enum};
use crate::figures::BalanceKind;
use crate::reconcile::balances::Purse;
use crate::reconcile::sla::UnitCredit;
use crate::values::exact::{self, Exact, PRINTED_DECIMALS};
use crate::values::{Amount, Currency, ItemName, Model, Site, Span};

keyword_enum! {
    LineKind, "a kind of line" {
        Reservation = "reservation",
        Undelivered = "undelivered",
        OnDemand = "on_demand",
        Spot = "spot",
        Item = "item",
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

/// One amount on a statement, with the term and the facts behind it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// The id is unique in its statement, and the same in every recalculation.
    pub id: String,
    pub kind: LineKind,
    pub description: String,
    pub model: Option<Model>,
    pub hours: Option<Exact>,
    /// The site whose own reservation or price the line is for.
    pub site: Option<Site>,
    pub item: Option<ItemQuantity>,
    pub rate: Option<rust_decimal::Decimal>,
    /// The amount is negative where it lowers what is due, so that the lines add up to what is due.
    pub amount: Amount,
    /// The term that applies, in words.
    pub clause: String,
    pub facts: BTreeSet<FactName>,
    /// For a downtime credit: the SLA units that were down.
    pub sla_units: Vec<UnitCredit>,
    /// The arithmetic, for an explanation.
    pub steps: Vec<String>,
    /// For a free credit: the hours of each model that it covered, and when.
    pub(crate) covered: Vec<(Model, Span, Exact)>,
    /// For a line that lowers net: how much it takes off each model, and then off the items if there are any.
    pub(crate) taken: Vec<Amount>,
}

/// How much of an item a line is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ItemQuantity {
    pub item: ItemName,
    pub quantity: Exact,
    /// Empty if the item has no price.
    pub unit: String,
}

impl Line {
    /// A line whose id is its `kind` followed by the parts of `key`, as in `on_demand/H100/2.80`.
    pub(crate) fn new(
        kind: LineKind,
        key: &[&str],
        amount: Amount,
        description: String,
        clause: String,
    ) -> Self {
        let id = key.iter().fold(kind.to_string(), |id, part| format!("{id}/{}", escape(part)));
        Self {
            id,
            kind,
            description,
            model: None,
            hours: None,
            site: None,
            item: None,
            rate: None,
            amount,
            clause,
            facts: BTreeSet::new(),
            sla_units: Vec::new(),
            steps: Vec::new(),
            covered: Vec::new(),
            taken: Vec::new(),
        }
    }

    /// The line's GPU-hours, or its quantity of an item.
    pub fn quantity(&self) -> Option<&Exact> {
        self.hours.as_ref().or(self.item.as_ref().map(|item| &item.quantity))
    }

    /// Adds to the facts that the line rests on.
    pub(crate) fn resting_on(mut self, facts: impl IntoIterator<Item = FactName>) -> Self {
        self.facts.extend(facts);
        self
    }

    /// Adds a step to the arithmetic that explains the line.
    pub(crate) fn step(mut self, step: String) -> Self {
        self.steps.push(step);
        self
    }
}

/// Prints hours, or an amount before it is rounded.
pub(crate) fn unrounded(value: &Exact) -> String {
    exact::print(value, PRINTED_DECIMALS)
}

/// Prints `value` and what it rounds to, which is the last step of most lines.
pub(super) fn rounded(currency: Currency, value: &Exact) -> String {
    format!("{}, rounded to {}", unrounded(value), currency.print(currency.round(value)))
}

/// What a line's clause says of its `tiers`, which are indexes into `rates`. `counted` names what they count.
pub(super) fn tiers_in_words(rates: &Rates, tiers: &BTreeSet<usize>, counted: &str) -> String {
    if rates.flat().is_some() {
        return String::new();
    }
    let bound = |index: usize| Some(rates.tiers().get(index)?.up_to?.normalize());
    let range = |tier: &usize| match (tier.checked_sub(1).and_then(bound), bound(*tier)) {
        (Some(low), Some(high)) => format!("above {low} and up to {high}"),
        (Some(low), None) => format!("above {low}"),
        (None, high) => format!("up to {}", high.unwrap_or_default()),
    };
    let ranges = tiers.iter().map(range).collect::<Vec<_>>().join(", or ");
    match rates.tiering() {
        Tiering::Graduated => format!(" The rate is for the period's {counted} {ranges}."),
        Tiering::Volume => {
            format!(" The rate is for all of the period's {counted}, when their total is {ranges}.")
        }
    }
}

/// The line for what the period drew from a free credit or a prepayment. Its clause begins with `how`,
/// and ends with ", up to the ... left."
pub(super) fn drawn_line(purse: &Purse, amount: Amount, how: &str) -> Line {
    let balance = &purse.balance;
    let (kind, title) = match balance.kind {
        BalanceKind::Credit => (LineKind::FreeCredit, "Free credit"),
        _ => (LineKind::Prepayment, "Prepayment"),
    };
    let unit = if balance.unit == Currency::GPU_HOURS { " GPU-hours" } else { "" };
    let before_draw = balance.unit.print(balance.closing() + balance.used);
    let clause = format!("{how}, up to the {before_draw}{unit} left.");
    Line::new(kind, &[balance.id.as_str()], -amount, format!("{title}: {}", balance.id), clause)
        .resting_on([purse.fact.clone()])
}
