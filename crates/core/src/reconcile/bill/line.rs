//! The lines of a statement, each with how it came about.

use std::collections::BTreeSet;

use super::balances::BalanceKind;
use super::charges::{Accrual, Charges, priced};
use super::sla::UnitCredit;
use super::wallet::Purse;
use crate::exact::{self, Exact, PRINTED_DECIMALS};
use crate::facts::keyword::keyword_enum;
use crate::facts::{
    Charge, Concession, ConcessionValue, Contract, Credit, Excused, FactName, Remedy, Sla, SlaUnit,
    Unobserved, escape,
};
use crate::{Amount, Currency, Model, Span, describe_duration};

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
    pub(super) steps: Vec<String>,
    /// For a free credit: the hours of each model that it covered, and when.
    pub(super) covered: Vec<(Model, Span, Exact)>,
}

impl Line {
    pub(super) fn new(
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

    pub(super) fn resting_on(mut self, facts: impl IntoIterator<Item = FactName>) -> Self {
        self.facts.extend(facts);
        self
    }

    pub(super) fn step(mut self, step: String) -> Self {
        self.steps.push(step);
        self
    }
}

/// Hours, and amounts before their rounding.
pub(super) fn unrounded(value: &Exact) -> String {
    exact::print(value, PRINTED_DECIMALS)
}

/// The last step of most lines.
pub(super) fn rounded(currency: Currency, value: &Exact) -> String {
    format!("{}, rounded to {}", unrounded(value), currency.print(currency.round(value)))
}

/// `gross` leaves out spot.
pub(super) fn downtime_line(contract: &Contract, sla: &Sla, gross: Amount, units: Vec<UnitCredit>) -> Line {
    let currency = contract.currency;
    let earned: Exact = units.iter().map(|unit| &unit.credit).sum();
    let cap = currency.exact(gross) * exact::percent(sla.cap);
    let mut clause = sla_in_words(sla);
    if earned > cap {
        let earned = currency.print(currency.round(&earned));
        clause += &format!(" The {earned} earned is capped at {}% of gross.", sla.cap.normalize());
    }
    let credit = (&earned).min(&cap);
    let line = Line::new(
        LineKind::DowntimeCredit,
        &[],
        -currency.round(credit),
        "Downtime credit".to_owned(),
        clause,
    )
    .step(format!("The units earn {} together.", unrounded(&earned)))
    .step(format!("The cap is {}% × {} = {}.", sla.cap.normalize(), currency.print(gross), unrounded(&cap)))
    .step(format!("The lesser is {}.", rounded(currency, credit)));
    Line { sla_units: units, ..line }.resting_on([FactName::of_contract(&contract.id)])
}

fn sla_in_words(sla: &Sla) -> String {
    let mut words = match sla.unit {
        SlaUnit::Pool => "SLA on the pool of GPU-hours: ".to_owned(),
        SlaUnit::Gpu => "SLA per GPU: ".to_owned(),
        unit => format!("SLA per {unit}: "),
    };
    words += &match &sla.remedy {
        Remedy::Multiplier(multiplier) => format!("{} × the value of the lost time.", multiplier.normalize()),
        Remedy::Tiers(tiers) => {
            let steps = tiers
                .iter()
                .map(|it| format!("below {}% earns {}%", it.below.normalize(), it.credit.normalize()));
            format!("uptime {}.", steps.collect::<Vec<_>>().join(", "))
        }
    };
    if sla.tolerated_node_count > 0 {
        words += &format!(" Nodes that may be out at once: {}.", sla.tolerated_node_count);
    }
    if sla.minimum_outage > 0 {
        words += &format!(" Outages under {} do not count.", describe_duration(sla.minimum_outage));
    }
    if sla.excused == Excused::Removed {
        words += " Excused time is left out of uptime.";
    }
    if sla.unobserved == Unobserved::Down {
        words += " Unobserved time counts as down.";
    }
    words
}

pub(super) fn concession_line(
    contract: &Contract,
    (name, concession): (&FactName, &Concession),
    gross: Amount,
    charges: &[Charges],
) -> Line {
    let currency = contract.currency;
    let (value, clause, sum) = match &concession.value {
        ConcessionValue::Amount(amount) => (exact::from_decimal(*amount), "A fixed amount.".to_owned(), None),
        ConcessionValue::PercentOfGross(percent) => {
            let (value, percent, gross) = (
                currency.exact(gross) * exact::percent(*percent),
                percent.normalize(),
                currency.print(gross),
            );
            (value, format!("{percent}% of the gross {gross}."), Some(format!("{percent}% × {gross}")))
        }
        ConcessionValue::Hours(hours, model) => {
            let meant = || charges.iter().filter(|it| model.as_ref().is_none_or(|model| it.model == model));
            let all = Accrual {
                hours: meant().map(|it| it.billable_in(it.window)).sum(),
                value: meant().map(|it| it.value_in(it.window)).sum(),
            };
            let (rate, of) =
                (all.average_rate(), model.as_ref().map(|it| format!(" of {it}")).unwrap_or_default());
            let clause = format!(
                "{} GPU-hours{of} at the period's average rate, {}.",
                hours.normalize(),
                unrounded(&rate)
            );
            let sum = format!(
                "{} GPU-hours × {} charged ÷ {} billable",
                hours.normalize(),
                unrounded(&all.value),
                unrounded(&all.hours)
            );
            (priced(rate, *hours), clause, Some(sum))
        }
    };
    let why = if concession.reason.is_empty() { concession.id.as_str() } else { &concession.reason };
    let amount = -currency.round(&value);
    let line = Line::new(
        LineKind::Concession,
        &[concession.id.as_str()],
        amount,
        format!("Concession: {why}"),
        clause,
    );
    let steps = sum.iter().map(|sum| format!("{sum} = {}.", rounded(currency, &value))).collect();
    Line { steps, ..line }.resting_on([name.clone()])
}

pub(super) fn one_off_line(contract: &Contract, (name, charge): (&FactName, &Charge)) -> Line {
    let why = if charge.reason.is_empty() { charge.id.as_str() } else { &charge.reason };
    let clause = format!("A one-off charge for {}. It is in no ratio.", charge.period);
    let amount = contract.currency.amount(charge.amount);
    Line::new(LineKind::Charge, &[charge.id.as_str()], amount, format!("Charge: {why}"), clause)
        .resting_on([name.clone()])
}

/// What the period drew from a grant or a prepayment. `how` completes "..., up to what was left".
fn drawn_line(purse: &Purse, amount: Amount, how: &str) -> Line {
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

pub(super) fn credit_line(credit: &Credit, purse: &Purse, amount: Amount) -> Line {
    let models: Vec<&str> = credit.models.iter().map(Model::as_str).collect();
    let what = if credit.overage_only { "unreserved charges" } else { "charges" };
    let on = if models.is_empty() { String::new() } else { format!(" on {}", models.join(", ")) };
    let until = purse.valid.end.bounded().map_or(String::new(), |end| format!(" until {end}"));
    drawn_line(purse, amount, &format!("Covers the earliest {what}{on} from {}{until}", purse.valid.start))
}

pub(super) fn prepayment_line(purse: &Purse, unpaid: Amount, drawable: Amount) -> Line {
    let balance = &purse.balance;
    let is_held_back = drawable < balance.closing() + balance.used;
    let how = if is_held_back { "Pays net as far as its schedule and refunds allow" } else { "Pays net" };
    let [unpaid, drawable, used] = [unpaid, drawable, balance.used].map(|amount| balance.unit.print(amount));
    drawn_line(purse, balance.used, how)
        .step(format!("{unpaid} of net is unpaid and {drawable} can be drawn. The lesser is {used}."))
}
