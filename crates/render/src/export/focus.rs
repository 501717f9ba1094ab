//! FOCUS 1.2, the FinOps billing format.

use gpuledger_api::fields::instant;
use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::{Currency, Span};

use super::Outcome;
use super::tables::{Cell, Grid, number as numeric, text};
use crate::sheet::number;

/// FOCUS allows no row without one.
const UNNAMED_PROVIDER: &str = "GPU provider";
/// A reader takes a column with no decimal point for integers, which FOCUS does not allow.
const DECIMALS_MIN: u32 = 2;
/// Enough for a price to give its cost to the cent over a hundred million hours.
const PRICE_DECIMALS: u32 = 12;
const HOURS_UNIT: &str = "GPU-Hours";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Whole,
    /// A reservation is bought, and then used or not.
    Purchase,
    Used,
    Unused,
}

struct Charge<'a> {
    line: &'a v1::Line,
    part: Part,
    hours: Option<Exact>,
    billed: Exact,
    effective: Exact,
    list: Exact,
    active: Option<Exact>,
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
}

fn rounded(value: &Exact, decimals: u32) -> Exact {
    exact::fraction(exact::round(value, decimals), 10_i128.pow(decimals))
}

/// Parts in proportion to `weights`, which add up to `whole` after rounding too.
fn apportion(whole: &Exact, weights: &[Exact], decimals: u32) -> Vec<Exact> {
    let (total, mut so_far, mut given): (Exact, _, _) = (weights.iter().sum(), exact::zero(), exact::zero());
    let part = |weight: &Exact| {
        so_far += weight;
        let due = if total == exact::zero() {
            whole.clone()
        } else {
            rounded(&(whole * &so_far / &total), decimals)
        };
        &due - std::mem::replace(&mut given, due.clone())
    };
    weights.iter().map(part).collect()
}

fn charges<'a>(
    document: &v1::StatementDocument,
    statement: &'a v1::Statement,
    decimals: u32,
) -> Vec<Charge<'a>> {
    let mut all = Vec::new();
    for line in &statement.lines {
        let (amount, hours) = (number(&line.amount), line.quantity.as_deref().map(number));
        let charge = |part, hours, billed: &Exact, effective: &Exact| Charge {
            line,
            part,
            hours,
            billed: billed.clone(),
            effective: effective.clone(),
            list: billed.clone(),
            active: None,
        };
        match (line.kind.as_str(), document.unused_hours.get(&line.id)) {
            ("reservation", unused) => {
                let unused = number(unused.map_or("", String::as_str));
                let weights = [number(line.quantity()) - &unused, unused];
                all.push(charge(Part::Purchase, hours.clone(), &amount, &exact::zero()));
                let shares = apportion(&hours.unwrap_or_else(exact::zero), &weights, 6)
                    .into_iter()
                    .zip(apportion(&amount, &weights, decimals));
                for (part, (hours, cost)) in [Part::Used, Part::Unused].into_iter().zip(shares) {
                    if hours != exact::zero() || cost != exact::zero() {
                        all.push(charge(part, Some(hours), &exact::zero(), &cost));
                    }
                }
            }
            // It changes how the charges are paid, and not what they cost.
            ("prepayment", _) => {
                all.push(Charge { list: exact::zero(), ..charge(Part::Whole, None, &amount, &exact::zero()) })
            }
            ("on_demand" | "spot", _) => all.push(charge(Part::Whole, hours, &amount, &amount)),
            _ => all.push(charge(Part::Whole, None, &amount, &amount)),
        }
    }
    for model in &statement.models {
        let mut usage: Vec<&mut Charge> =
            all.iter_mut().filter(|it| it.category() == "Usage" && it.line.model() == model.model).collect();
        let weights = |usage: &[&mut Charge], skipped: Option<Part>| -> Vec<Exact> {
            usage
                .iter()
                .map(|it| it.hours.clone().filter(|_| Some(it.part) != skipped).unwrap_or_else(exact::zero))
                .collect()
        };
        let lists = apportion(
            &number(model.money.as_ref().map_or("", |it| &it.list)),
            &weights(&usage, None),
            decimals,
        );
        let actives = apportion(
            &number(model.hours.as_ref().map_or("", |it| &it.active)),
            &weights(&usage, Some(Part::Unused)),
            6,
        );
        for ((charge, list), active) in usage.iter_mut().zip(lists).zip(actives) {
            (charge.list, charge.active) = (list, Some(active));
        }
    }
    all
}

fn row(
    document: &v1::StatementDocument,
    statement: &v1::Statement,
    charge: &Charge,
) -> Outcome<Vec<(&'static str, Cell)>> {
    let (line, currency): (_, Currency) = (charge.line, statement.currency_code.parse()?);
    let provider = if document.provider.is_empty() { UNNAMED_PROVIDER } else { &document.provider };
    let month = |period: &str| -> Outcome<Span> {
        let span =
            document.periods.iter().find(|it| it.period == period).ok_or("the document lacks a period")?;
        Ok(Span::new(instant("start_time", span.start_time)?, instant("end_time", span.end_time)?))
    };
    let corrected = line.id.strip_prefix("correction/");
    let (billing, charged) = (month(&statement.period)?, month(corrected.unwrap_or(&statement.period))?);
    let money = |value: &Exact| numeric(exact::print(value, currency.decimals().max(DECIMALS_MIN)));
    let hours = |value: Option<&Exact>| numeric(value.map(|it| exact::print(it, 6)).unwrap_or_default());
    let when = |is_so: bool, value: &str| text(if is_so { value } else { "" });
    let (category, is_committed, id) =
        (charge.category(), charge.part != Part::Whole, format!("{}/{}", statement.contract, line.id));
    let (is_priced, is_consumed) =
        (charge.hours.is_some(), category == "Usage" && charge.part != Part::Unused);
    let (frequency, contracted) = match category {
        "Usage" => ("Usage-Based", &charge.effective),
        "Purchase" => ("Recurring", &charge.billed),
        _ => ("One-Time", &charge.effective),
    };
    let pricing = match line.kind.as_str() {
        "spot" => "Dynamic",
        _ if is_committed && category == "Usage" => "Committed",
        _ => "Standard",
    };
    // FOCUS wants price × quantity to be the cost, so this follows the cost's rounding. `x_Rate` is the contract's.
    let unit_price = |cost: &Exact| {
        let price = |hours: &Exact| if *hours == exact::zero() { number(line.rate()) } else { cost / hours };
        numeric(
            charge
                .hours
                .as_ref()
                .map(|hours| exact::print(&price(hours), PRICE_DECIMALS))
                .unwrap_or_default(),
        )
    };
    let status = [(Part::Used, "Used"), (Part::Unused, "Unused")]
        .into_iter()
        .find(|it| it.0 == charge.part)
        .map_or("", |it| it.1);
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
        ("ChargeFrequency", text(frequency)),
        ("ChargePeriodEnd", text(charged.end.to_string())),
        ("ChargePeriodStart", text(charged.start.to_string())),
        ("CommitmentDiscountCategory", when(is_committed, "Usage")),
        ("CommitmentDiscountId", when(is_committed, &id)),
        ("CommitmentDiscountName", when(is_committed, &line.description)),
        ("CommitmentDiscountQuantity", hours(charge.hours.as_ref().filter(|_| is_committed))),
        ("CommitmentDiscountStatus", text(status)),
        ("CommitmentDiscountType", when(is_committed, "Reservation")),
        ("CommitmentDiscountUnit", when(is_committed, HOURS_UNIT)),
        ("ConsumedQuantity", hours(charge.hours.as_ref().filter(|_| is_consumed))),
        ("ConsumedUnit", when(is_consumed, HOURS_UNIT)),
        ("ContractedCost", money(contracted)),
        ("EffectiveCost", money(&charge.effective)),
        ("InvoiceId", text(statement.number.map(|number| format!("statement-{number}")).unwrap_or_default())),
        ("InvoiceIssuerName", text(provider)),
        ("ListCost", money(&charge.list)),
        ("PricingCategory", when(is_priced, pricing)),
        ("PricingQuantity", hours(charge.hours.as_ref())),
        ("PricingUnit", when(is_priced, HOURS_UNIT)),
        ("ProviderName", text(provider)),
        ("PublisherName", text(provider)),
        ("ResourceId", when(matches!(charge.part, Part::Purchase | Part::Unused), &id)),
        ("ServiceCategory", text("Compute")),
        ("ServiceName", text("GPU compute")),
        ("ServiceSubcategory", text("Other (Compute)")),
        ("SkuId", when(is_priced, line.model())),
        ("x_ActiveGpuHours", hours(charge.active.as_ref())),
        ("x_LineId", text(&line.id)),
        ("x_LineKind", text(&line.kind)),
        ("x_Rate", numeric(line.rate())),
        // Last, so that a reader that counts columns finds the others where they were.
        ("ContractedUnitPrice", unit_price(contracted)),
        ("ListUnitPrice", unit_price(&charge.list)),
        ("SkuMeter", when(is_priced, "GPU time")),
        ("SkuPriceId", when(is_priced, &id)),
    ])
}

pub(super) fn table(documents: &[v1::StatementDocument]) -> Outcome<Grid> {
    let mut rows = Vec::new();
    for (document, statement) in documents.iter().filter_map(|it| Some((it, it.statement.as_ref()?))) {
        for charge in charges(document, statement, statement.currency_code.parse::<Currency>()?.decimals()) {
            rows.push(row(document, statement, &charge)?.into_iter().map(|(_, cell)| cell).collect());
        }
    }
    // A blank row gives the titles, which a file with no charges needs too.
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
    let header = row(&document, &blank, &charges(&document, &blank, 0)[0])?;
    Ok(Grid { header: header.into_iter().map(|(title, _)| title.to_owned()).collect(), rows })
}
