//! The tables of a statement's lines, its corrections and its breakdown.

use gpuledger_api::v1;
use gpuledger_core::facts::Kind;

use super::figures::{self, HOURS};
use super::heading::label_key;
use crate::page::{Row, RowStyle, Surface, grouped, grouped_if_any, is_zero, some_of};

const CAUSES_SHOWN_MAX: usize = 8;

/// A quantity in GPU-hours is bare, and an item's has its unit.
fn quantity(printed: &str, unit: Option<&str>) -> String {
    format!("{} {}", grouped(printed), unit.unwrap_or_default()).trim().to_owned()
}

fn quantity_heading(has_items: bool) -> &'static str {
    if has_items { "GPU-hours or units" } else { "GPU-hours" }
}

/// `link` gives the address of a line's explanation, where there is one.
pub(crate) fn line_table(
    page: &mut impl Surface,
    statement: &v1::Statement,
    link: &dyn Fn(&str) -> Option<String>,
) {
    let row = |line: &v1::Line| {
        let quantity = quantity(line.quantity(), line.unit.as_deref());
        let rate = grouped_if_any(line.rate.as_ref());
        let note = if statement.is_customers_copy() {
            line.clause.clone()
        } else {
            format!("[{}] {}", line.id, line.clause)
        };
        Row {
            cells: vec![line.description.clone(), quantity, rate, grouped(&line.amount)],
            notes: vec![note],
            link: link(&line.id),
            ..Row::default()
        }
    };
    let has_items = statement.lines.iter().any(|line| line.item.is_some());
    let header = Row::from_iter(["Line", quantity_heading(has_items), "Rate", &statement.currency_code]);
    let due = statement.money.as_ref().map_or("", |money| &money.due);
    let total = Row::from_iter(["Due", "", "", &grouped(due)]).styled(RowStyle::Total);
    page.table("lr", header, statement.lines.iter().map(row).chain([total]));
}

pub(crate) fn correction_table(
    page: &mut impl Surface,
    statement: &v1::Statement,
    correction: &v1::Correction,
) {
    let row = |change: &v1::LineChange| {
        let quantity = if is_zero(&change.quantity) {
            String::new()
        } else {
            quantity(&change.quantity, change.unit.as_deref())
        };
        // A change of rate or tier moves hours between two lines that differ in nothing else.
        let has_twin = correction
            .lines
            .iter()
            .any(|other| other.id != change.id && other.description == change.description);
        let is_metered = ["on_demand/", "spot/", "item/"].iter().any(|kind| change.id.starts_with(kind));
        let description = match change.id.split('/').nth(2).filter(|_| has_twin && is_metered) {
            Some(rate) => format!("{} ({rate})", change.description),
            None => change.description.clone(),
        };
        Row::from_iter([description, quantity, grouped(&change.amount)])
    };
    let title = format!("Correction of {}", correction.period);
    let has_items = correction.lines.iter().any(|change| change.unit.is_some());
    let header = Row::from_iter([&title, quantity_heading(has_items), &statement.currency_code]);
    let mut total = Row::from_iter(["Together", "", &grouped(&correction.amount)]).styled(RowStyle::Total);

    let hours = correction.hours.as_ref().map(changed_hours).unwrap_or_default();
    if !hours.is_empty() {
        total.notes.push(format!("GPU-hours: {}.", hours.join("; ")));
    }

    let mut causes = Vec::new();
    if correction.late_samples {
        causes.push("samples that came late".to_owned());
    }
    for name in &correction.facts {
        let cause = if statement.is_customers_copy() { in_words(name).to_owned() } else { name.clone() };
        if !causes.contains(&cause) {
            causes.push(cause);
        }
    }
    if !causes.is_empty() {
        total.notes.push(format!("Because of {}.", some_of(&causes, CAUSES_SHOWN_MAX)));
    }

    page.table("lr", header, correction.lines.iter().map(row).chain([total]));
    figures::own_findings(
        page,
        statement,
        &correction.findings,
        &format!("Finding in {}", correction.period),
    );
}

/// What a change of the fact with this `name` is to a customer.
fn in_words(name: &str) -> &'static str {
    match name.split('/').next().and_then(|kind| kind.parse().ok()) {
        Some(Kind::Concession) => "a concession",
        Some(Kind::Claim) => "a claim",
        Some(Kind::Credit) => "a free credit",
        Some(Kind::Prepayment) => "a prepayment",
        Some(Kind::Charge) => "a one-off charge",
        Some(Kind::Contract) => "a change in the contract",
        Some(Kind::Allocation | Kind::ItemUse) => "corrected records of use",
        Some(Kind::Incident) => "corrected records of incidents",
        Some(Kind::Price) => "a change in prices",
        Some(Kind::SampleImport) => "samples that came late",
        _ => "corrected records of the hardware",
    }
}

/// Each figure of `changes` that is not zero, with its name and its sign.
fn changed_hours(changes: &v1::Hours) -> Vec<String> {
    let mut texts = Vec::new();
    for figure in HOURS {
        let hours = (figure.value)(changes);
        if is_zero(hours) {
            continue;
        }
        let sign = if hours.starts_with('-') { "" } else { "+" };
        let text = format!("{} {sign}{}", figure.name.to_lowercase(), grouped(hours));
        // Rounding stands twice in the table of hours.
        if !texts.contains(&text) {
            texts.push(text);
        }
    }
    texts
}

/// Whether the statement is of several parts, or at least lists its only one.
pub(crate) fn has_breakdown(statement: &v1::Statement) -> bool {
    statement.part.is_none() && !statement.breakdown.is_empty()
}

pub(crate) fn breakdown_table(page: &mut impl Surface, statement: &v1::Statement) {
    let row = |name: &str, hours: &Option<v1::Hours>, money: &Option<v1::Money>| {
        let hours = hours.clone().unwrap_or_default();
        let money = money.clone().unwrap_or_default();
        let figures = [&hours.billable, &hours.active, &money.gross, &money.net, &money.due];
        Row::from_iter([name.to_owned()].into_iter().chain(figures.map(|figure| grouped(figure))))
    };
    let title = format!("By {}", label_key(statement));
    let header = Row::from_iter([&title, "Billed hours", "Active hours", "Gross", "Net", "Due"]);
    let parts = statement.breakdown.iter().map(|part| row(&part.value, &part.hours, &part.money));
    let total = row("Together", &statement.hours, &statement.money).styled(RowStyle::Total);
    page.table("lr", header, parts.chain([total]));
}
