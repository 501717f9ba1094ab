//! FOCUS 1.2, the FinOps billing format.

mod charges;

use gpuledger_api::fields::instant;
use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::{Currency, Span};

use super::Outcome;
use super::rows::label_column;
use super::tables::{Cell, Grid, number as numeric, text};
use crate::text::heading::label_key;
use charges::{Charge, HOURS_DECIMALS, Part, charges};

/// FOCUS allows no row without a provider's name.
const UNNAMED_PROVIDER: &str = "GPU provider";
/// A reader takes a column with no decimal point for integers, which FOCUS does not allow.
const DECIMALS_MIN: u32 = 2;
const HOURS_UNIT: &str = "GPU-Hours";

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

struct Service<'l> {
    category: &'static str,
    name: &'l str,
}

impl<'l> Service<'l> {
    /// The ledger knows no more of an item than its name, so it is in FOCUS's category for what fits no other.
    fn of(line: &'l v1::Line) -> Self {
        match &line.item {
            Some(item) => Self { category: "Other", name: item },
            None => Self { category: "Compute", name: "GPU compute" },
        }
    }
}

/// The row's label as a JSON object, or nothing if it has none.
fn tags(statement: &v1::Statement, charge: &Charge) -> Cell {
    let value = charge.owner.and_then(v1::BreakdownPart::label_value);
    // The JSON is not passed through `text`, whose escapes are not JSON's.
    Cell::Text(
        value.map(|value| serde_json::json!({ label_key(statement): value }).to_string()).unwrap_or_default(),
    )
}

/// The cells of a charge's row, each with the title of its column.
fn row(
    document: &v1::StatementDocument,
    statement: &v1::Statement,
    charge: &Charge,
) -> Outcome<Vec<(&'static str, Cell)>> {
    let line = &charge.line;
    let unit = line.unit.as_deref().map_or(HOURS_UNIT, |unit| if unit.is_empty() { "Units" } else { unit });
    let service = Service::of(line);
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
        ("ConsumedUnit", when(is_consumed, unit)),
        ("ContractedCost", money(charge.contracted_cost())),
        ("EffectiveCost", money(&charge.effective)),
        ("InvoiceId", text(statement.number.map(|number| format!("statement-{number}")).unwrap_or_default())),
        ("InvoiceIssuerName", text(provider)),
        ("ListCost", money(&charge.list)),
        ("PricingCategory", when(is_priced, charge.pricing_category())),
        ("PricingQuantity", hours_cell(charge.hours.as_ref())),
        ("PricingUnit", when(is_priced, unit)),
        ("ProviderName", text(provider)),
        ("PublisherName", text(provider)),
        ("ResourceId", when(matches!(charge.part, Part::Purchase | Part::Unused), &id)),
        ("ServiceCategory", text(service.category)),
        ("ServiceName", text(service.name)),
        ("ServiceSubcategory", text(format!("Other ({})", service.category))),
        ("SkuId", when(is_priced, line.item.as_deref().unwrap_or(line.model()))),
        ("x_ActiveGpuHours", hours_cell(charge.active_hours.as_ref())),
        ("x_LineId", text(&line.id)),
        ("x_LineKind", text(&line.kind)),
        ("x_Rate", numeric(line.rate())),
        // These are out of order so as not to shift the others, for a reader that counts columns.
        ("ContractedUnitPrice", charge.unit_price(charge.contracted_cost())),
        ("ListUnitPrice", charge.unit_price(&charge.list)),
        ("SkuMeter", when(is_priced, line.item.as_deref().unwrap_or("GPU time"))),
        ("SkuPriceId", when(is_priced, &id)),
    ])
}

pub(super) fn table(documents: &[v1::StatementDocument]) -> Outcome<Grid> {
    let has_tags = label_column(documents.iter().flat_map(|document| &document.statement)).is_some();
    let mut rows = Vec::new();
    for document in documents {
        let Some(statement) = &document.statement else { continue };
        let currency: Currency = statement.currency_code.parse()?;
        for charge in charges(document, statement, currency.decimals()) {
            let cells = row(document, statement, &charge)?;
            let tags = has_tags.then(|| tags(statement, &charge));
            rows.push(cells.into_iter().map(|(_, cell)| cell).chain(tags).collect());
        }
    }
    let header = header()?.into_iter().chain(has_tags.then(|| "Tags".to_owned())).collect();
    Ok(Grid { header, rows })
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
