//! Turns a statement's lines into FOCUS's charges, one for each row.

use std::rc::Rc;

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};

use crate::export::rows::lines_by_part;
use crate::export::tables::{Cell, number as numeric};
use crate::page::number;

/// With so many decimals, a price gives its cost to the cent over a hundred million hours.
const PRICE_DECIMALS: u32 = 12;
pub(super) const HOURS_DECIMALS: u32 = 6;

/// Which part of a statement's line a row stands for. A reservation is bought and then used or not,
/// so its line makes up to three rows. Any other line is one whole row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Whole,
    Purchase,
    Used,
    Unused,
}

/// The figures of one row. `billed`, `effective` and `list` are FOCUS's three costs of those names.
pub(super) struct Charge<'a> {
    pub(super) line: Rc<v1::Line>,
    /// The part of the statement's breakdown that the row belongs to.
    pub(super) owner: Option<&'a v1::BreakdownPart>,
    pub(super) part: Part,
    /// GPU-hours, or the quantity of an item.
    pub(super) hours: Option<Exact>,
    pub(super) billed: Exact,
    pub(super) effective: Exact,
    pub(super) list: Exact,
    pub(super) active_hours: Option<Exact>,
}

impl Charge<'_> {
    pub(super) fn category(&self) -> &'static str {
        match (self.part, self.line.kind.as_str()) {
            (Part::Purchase, _) => "Purchase",
            (Part::Used | Part::Unused, _) | (_, "on_demand" | "spot" | "item") => "Usage",
            (_, "downtime_credit" | "delay_credit" | "concession" | "free_credit") => "Credit",
            _ => "Adjustment",
        }
    }

    pub(super) fn is_committed(&self) -> bool {
        self.part != Part::Whole
    }

    pub(super) fn frequency(&self) -> &'static str {
        match self.category() {
            "Usage" => "Usage-Based",
            "Purchase" => "Recurring",
            _ => "One-Time",
        }
    }

    pub(super) fn contracted_cost(&self) -> &Exact {
        if self.part == Part::Purchase { &self.billed } else { &self.effective }
    }

    pub(super) fn pricing_category(&self) -> &'static str {
        if self.line.kind == "spot" {
            "Dynamic"
        } else if self.is_committed() && self.category() == "Usage" {
            "Committed"
        } else {
            "Standard"
        }
    }

    pub(super) fn commitment_status(&self) -> &'static str {
        match self.part {
            Part::Used => "Used",
            Part::Unused => "Unused",
            Part::Whole | Part::Purchase => "",
        }
    }

    /// FOCUS wants price × quantity to be the cost, so the price follows the cost's rounding.
    /// The contract's own rate is in the column `x_Rate`.
    pub(super) fn unit_price(&self, cost: &Exact) -> Cell {
        let Some(hours) = &self.hours else { return numeric("") };
        let price = if *hours == exact::zero() { number(self.line.rate()) } else { cost / hours };
        numeric(exact::print(&price, PRICE_DECIMALS))
    }
}

fn rounded(value: &Exact, decimals: u32) -> Exact {
    exact::fraction(exact::round(value, decimals), 10_i128.pow(decimals))
}

/// Divides `whole` in proportion to `weights`. The running total is rounded, so that the parts add up.
fn apportion(whole: &Exact, weights: &[Exact], decimals: u32) -> Vec<Exact> {
    let total_weight: Exact = weights.iter().sum();
    let mut weight_so_far = exact::zero();
    let mut given = exact::zero();
    let mut parts = Vec::with_capacity(weights.len());
    for weight in weights {
        weight_so_far += weight;
        let due = if total_weight == exact::zero() {
            whole.clone()
        } else {
            rounded(&(whole * &weight_so_far / &total_weight), decimals)
        };
        parts.push(&due - given);
        given = due;
    }
    parts
}

pub(super) fn charges<'a>(
    document: &v1::StatementDocument,
    statement: &'a v1::Statement,
    decimals: u32,
) -> Vec<Charge<'a>> {
    let mut all = Vec::new();
    for (owner, lines) in lines_by_part(statement) {
        let first = all.len();
        for line in lines {
            push_line_charges(&mut all, document, (Rc::new(line), owner), decimals);
        }
        if let Some(v1::BreakdownPart { hours, money, .. }) = owner {
            let mut usage = gpu_usage(&mut all[first..], |_| true);
            spread_list(&mut usage, money.as_ref(), decimals);
            spread_active(&mut usage, hours.as_ref());
        }
    }
    for model in &statement.models {
        let mut usage = gpu_usage(&mut all, |line| line.model() == model.model);
        spread_list(&mut usage, model.money.as_ref(), decimals);
        if statement.breakdown_by.is_none() {
            spread_active(&mut usage, model.hours.as_ref());
        }
    }
    all
}

fn push_line_charges<'a>(
    all: &mut Vec<Charge<'a>>,
    document: &v1::StatementDocument,
    (line, owner): (Rc<v1::Line>, Option<&'a v1::BreakdownPart>),
    decimals: u32,
) {
    let amount = number(&line.amount);
    let hours = line.quantity.as_deref().map(number);
    let charge = |part, hours, billed: &Exact, effective: &Exact| Charge {
        line: line.clone(),
        owner,
        part,
        hours,
        billed: billed.clone(),
        effective: effective.clone(),
        list: billed.clone(),
        active_hours: None,
    };
    match line.kind.as_str() {
        "reservation" => {
            all.push(charge(Part::Purchase, hours.clone(), &amount, &exact::zero()));

            let unused = number(match owner {
                Some(owner) if owner.is_unused() => line.quantity(),
                Some(_) => "",
                None => document.unused_hours.get(&line.id).map_or("", String::as_str),
            });
            let used = number(line.quantity()) - &unused;
            let weights = [used, unused];
            let hour_shares = apportion(&hours.unwrap_or_else(exact::zero), &weights, HOURS_DECIMALS);
            let cost_shares = apportion(&amount, &weights, decimals);
            let shares = hour_shares.into_iter().zip(cost_shares);
            for (part, (hours, cost)) in [Part::Used, Part::Unused].into_iter().zip(shares) {
                if hours != exact::zero() || cost != exact::zero() {
                    all.push(charge(part, Some(hours), &exact::zero(), &cost));
                }
            }
        }
        // A prepayment changes how the charges are paid, and not what they cost.
        "prepayment" => {
            all.push(Charge { list: exact::zero(), ..charge(Part::Whole, None, &amount, &exact::zero()) })
        }
        "on_demand" | "spot" | "item" => all.push(charge(Part::Whole, hours, &amount, &amount)),
        _ => all.push(charge(Part::Whole, None, &amount, &amount)),
    }
}

/// The rows of GPU usage whose line `is_wanted`.
fn gpu_usage<'c, 'a>(
    all: &'c mut [Charge<'a>],
    is_wanted: impl Fn(&v1::Line) -> bool,
) -> Vec<&'c mut Charge<'a>> {
    let is_gpu_usage = |charge: &Charge| charge.category() == "Usage" && charge.line.item.is_none();
    all.iter_mut().filter(|charge| is_gpu_usage(charge) && is_wanted(&charge.line)).collect()
}

/// A statement has list cost only by model and by part. This divides it among their rows of `usage`, by hours.
fn spread_list(usage: &mut [&mut Charge], money: Option<&v1::Money>, decimals: u32) {
    let list = money.map(|money| number(&money.list) - number(money.items())).unwrap_or_default();
    let weights = Vec::from_iter(usage.iter().map(|charge| charge.hours.clone().unwrap_or_default()));
    for (charge, list) in usage.iter_mut().zip(apportion(&list, &weights, decimals)) {
        charge.list = list;
    }
}

/// The same for active hours. Unused hours are never active.
fn spread_active(usage: &mut [&mut Charge], hours: Option<&v1::Hours>) {
    let active = number(hours.map_or("", |hours| &hours.active));
    let used_hours =
        |charge: &Charge| charge.hours.clone().filter(|_| charge.part != Part::Unused).unwrap_or_default();
    let weights = Vec::from_iter(usage.iter().map(|charge| used_hours(charge)));
    for (charge, active) in usage.iter_mut().zip(apportion(&active, &weights, HOURS_DECIMALS)) {
        charge.active_hours = Some(active);
    }
}
