//! FOCUS 1.2, the FinOps billing format.

use gpuledger_api::fields::instant;
use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::{Currency, Span};

use super::Outcome;
use super::tables::{Cell, Grid, number as numeric, text};
use crate::sheet::number;

/// FOCUS allows no row without a provider's name.
const UNNAMED_PROVIDER: &str = "GPU provider";
/// A reader takes a column with no decimal point for integers, which FOCUS does not allow.
const DECIMALS_MIN: u32 = 2;
/// With so many decimals, a price gives its cost to the cent over a hundred million hours.
const PRICE_DECIMALS: u32 = 12;
const HOURS_DECIMALS: u32 = 6;
const HOURS_UNIT: &str = "GPU-Hours";

/// Which part of a statement's line a row stands for. A reservation is bought and then used or not,
/// so its line makes up to three rows. Any other line is one whole row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Whole,
    Purchase,
    Used,
    Unused,
}

/// The figures of one row. `billed`, `effective` and `list` are FOCUS's three costs of those names.
struct Charge<'a> {
    line: &'a v1::Line,
    part: Part,
    hours: Option<Exact>,
    billed: Exact,
    effective: Exact,
    list: Exact,
    active_hours: Option<Exact>,
}

impl Charge<'_> {
    fn category(&self) -> &'static str {
        match (self.part, self.line.kind.as_str()) {
            (Part::Purchase, _) => "Purchase",
            (Part::Used | Part::Unused, _) | (_, "on_demand" | "spot") => "Usage",
            (_, "downtime_credit" | "delay_credit" | "concession" | "free_credit") => "Credit",
            _ => "Adjustment",
        }
    }

    fn is_committed(&self) -> bool {
        self.part != Part::Whole
    }

    fn frequency(&self) -> &'static str {
        match self.category() {
            "Usage" => "Usage-Based",
            "Purchase" => "Recurring",
            _ => "One-Time",
        }
    }

    fn contracted_cost(&self) -> &Exact {
        if self.part == Part::Purchase { &self.billed } else { &self.effective }
    }

    fn pricing_category(&self) -> &'static str {
        if self.line.kind == "spot" {
            "Dynamic"
        } else if self.is_committed() && self.category() == "Usage" {
            "Committed"
        } else {
            "Standard"
        }
    }

    fn commitment_status(&self) -> &'static str {
        match self.part {
            Part::Used => "Used",
            Part::Unused => "Unused",
            Part::Whole | Part::Purchase => "",
        }
    }

    /// FOCUS wants price × quantity to be the cost, so the price follows the cost's rounding.
    /// The contract's own rate is in the column `x_Rate`.
    fn unit_price(&self, cost: &Exact) -> Cell {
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

fn charges<'a>(
    document: &v1::StatementDocument,
    statement: &'a v1::Statement,
    decimals: u32,
) -> Vec<Charge<'a>> {
    let mut all = Vec::new();
    for line in &statement.lines {
        push_line_charges(&mut all, document, line, decimals);
    }
    for model in &statement.models {
        spread_model_figures(&mut all, model, decimals);
    }
    all
}

fn push_line_charges<'a>(
    all: &mut Vec<Charge<'a>>,
    document: &v1::StatementDocument,
    line: &'a v1::Line,
    decimals: u32,
) {
    let amount = number(&line.amount);
    let hours = line.quantity.as_deref().map(number);
    let charge = |part, hours, billed: &Exact, effective: &Exact| Charge {
        line,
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

            let unused = number(document.unused_hours.get(&line.id).map_or("", String::as_str));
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
        "on_demand" | "spot" => all.push(charge(Part::Whole, hours, &amount, &amount)),
        _ => all.push(charge(Part::Whole, None, &amount, &amount)),
    }
}

/// A statement has list cost and active hours only by model. This divides them among the model's rows of
/// usage, by their hours. Unused hours are never active.
fn spread_model_figures(all: &mut [Charge], model: &v1::ModelFigures, decimals: u32) {
    let usage: Vec<&mut Charge> = all
        .iter_mut()
        .filter(|charge| charge.category() == "Usage" && charge.line.model() == model.model)
        .collect();
    let hours = |charge: &Charge| charge.hours.clone().unwrap_or_else(exact::zero);
    let used_hours =
        |charge: &Charge| if charge.part == Part::Unused { exact::zero() } else { hours(charge) };

    let list = number(model.money.as_ref().map_or("", |money| &money.list));
    let list_weights: Vec<Exact> = usage.iter().map(|charge| hours(charge)).collect();
    let lists = apportion(&list, &list_weights, decimals);

    let active = number(model.hours.as_ref().map_or("", |hours| &hours.active));
    let active_weights: Vec<Exact> = usage.iter().map(|charge| used_hours(charge)).collect();
    let actives = apportion(&active, &active_weights, HOURS_DECIMALS);

    for ((charge, list), active) in usage.into_iter().zip(lists).zip(actives) {
        charge.list = list;
        charge.active_hours = Some(active);
    }
}

fn period_span(document: &v1::StatementDocument, period: &str) -> Outcome<Span> {
    let span =
        document.periods.iter().find(|span| span.period == period).ok_or("the document lacks a period")?;
    Ok(Span::new(instant("start_time", span.start_time)?, instant("end_time", span.end_time)?))
}

fn hours_cell(hours: Option<&Exact>) -> Cell {
    numeric(hours.map(|hours| exact::print(hours, HOURS_DECIMALS)).unwrap_or_default())
}

/// A cell that has `value` if `is_so`, and is otherwise empty.
fn when(is_so: bool, value: &str) -> Cell {
    text(if is_so { value } else { "" })
}

/// The cells of a charge's row, each with the title of its column.
fn row(
    document: &v1::StatementDocument,
    statement: &v1::Statement,
    charge: &Charge,
) -> Outcome<Vec<(&'static str, Cell)>> {
    let line = charge.line;
    let currency: Currency = statement.currency_code.parse()?;
    let money = |value: &Exact| numeric(exact::print(value, currency.decimals().max(DECIMALS_MIN)));
    let provider = if document.provider.is_empty() { UNNAMED_PROVIDER } else { &document.provider };
    let id = format!("{}/{}", statement.contract, line.id);

    let corrected = line.id.strip_prefix("correction/");
    let billing = period_span(document, &statement.period)?;
    let charged = period_span(document, corrected.unwrap_or(&statement.period))?;

    let category = charge.category();
    let is_committed = charge.is_committed();
    let is_priced = charge.hours.is_some();
    let is_consumed = category == "Usage" && charge.part != Part::Unused;
    Ok(vec![
        ("BilledCost", money(&charge.billed)),
        ("BillingAccountId", text(&statement.contract)),
        ("BillingAccountName", text(&statement.customer)),
        ("BillingAccountType", text("Contract")),
        ("BillingCurrency", text(&statement.currency_code)),
        ("BillingPeriodEnd", text(billing.end.to_string())),
        ("BillingPeriodStart", text(billing.start.to_string())),
        ("ChargeCategory", text(category)),
        ("ChargeClass", when(corrected.is_some(), "Correction")),
        // The FinOps validator takes only ASCII here.
        ("ChargeDescription", text(line.description.replace('×', "x"))),
        ("ChargeFrequency", text(charge.frequency())),
        ("ChargePeriodEnd", text(charged.end.to_string())),
        ("ChargePeriodStart", text(charged.start.to_string())),
        ("CommitmentDiscountCategory", when(is_committed, "Usage")),
        ("CommitmentDiscountId", when(is_committed, &id)),
        ("CommitmentDiscountName", when(is_committed, &line.description)),
        ("CommitmentDiscountQuantity", hours_cell(charge.hours.as_ref().filter(|_| is_committed))),
        ("CommitmentDiscountStatus", text(charge.commitment_status())),
        ("CommitmentDiscountType", when(is_committed, "Reservation")),
        ("CommitmentDiscountUnit", when(is_committed, HOURS_UNIT)),
        ("ConsumedQuantity", hours_cell(charge.hours.as_ref().filter(|_| is_consumed))),
        ("ConsumedUnit", when(is_consumed, HOURS_UNIT)),
        ("ContractedCost", money(charge.contracted_cost())),
        ("EffectiveCost", money(&charge.effective)),
        ("InvoiceId", text(statement.number.map(|number| format!("statement-{number}")).unwrap_or_default())),
        ("InvoiceIssuerName", text(provider)),
        ("ListCost", money(&charge.list)),
        ("PricingCategory", when(is_priced, charge.pricing_category())),
        ("PricingQuantity", hours_cell(charge.hours.as_ref())),
        ("PricingUnit", when(is_priced, HOURS_UNIT)),
        ("ProviderName", text(provider)),
        ("PublisherName", text(provider)),
        ("ResourceId", when(matches!(charge.part, Part::Purchase | Part::Unused), &id)),
        ("ServiceCategory", text("Compute")),
        ("ServiceName", text("GPU compute")),
        ("ServiceSubcategory", text("Other (Compute)")),
        ("SkuId", when(is_priced, line.model())),
        ("x_ActiveGpuHours", hours_cell(charge.active_hours.as_ref())),
        ("x_LineId", text(&line.id)),
        ("x_LineKind", text(&line.kind)),
        ("x_Rate", numeric(line.rate())),
        // These are out of order so as not to shift the others, for a reader that counts columns.
        ("ContractedUnitPrice", charge.unit_price(charge.contracted_cost())),
        ("ListUnitPrice", charge.unit_price(&charge.list)),
        ("SkuMeter", when(is_priced, "GPU time")),
        ("SkuPriceId", when(is_priced, &id)),
    ])
}

pub(super) fn table(documents: &[v1::StatementDocument]) -> Outcome<Grid> {
    let mut rows = Vec::new();
    for document in documents {
        let Some(statement) = &document.statement else { continue };
        let currency: Currency = statement.currency_code.parse()?;
        for charge in charges(document, statement, currency.decimals()) {
            let cells = row(document, statement, &charge)?;
            rows.push(cells.into_iter().map(|(_, cell)| cell).collect());
        }
    }
    Ok(Grid { header: header()?, rows })
}

/// Takes the titles from a blank row, since a file with no charges needs them too.
fn header() -> Outcome<Vec<String>> {
    let span = v1::PeriodSpan {
        period: String::new(),
        start_time: Some(Default::default()),
        end_time: Some(Default::default()),
    };
    let document = v1::StatementDocument { periods: vec![span], ..Default::default() };
    let blank = v1::Statement {
        currency_code: "USD".to_owned(),
        lines: vec![v1::Line::default()],
        ..Default::default()
    };
    let cells = row(&document, &blank, &charges(&document, &blank, 0)[0])?;
    Ok(cells.into_iter().map(|(title, _)| title.to_owned()).collect())
}
