//! The list of contracts, and that of statements.

use gpuledger_api::v1;
use maud::{Markup, html};

use crate::layout::parts::{Tone, age, badge, link};
use crate::layout::words::{count, figure, money, month, name_of};
use crate::layout::{Column, Frame, List};
use crate::pages::links::{self, Naming};
use crate::web::{Shown, Visit, directory, find_contract};

type Listed<'a> = (&'a v1::ContractSummary, &'a v1::StatementSummary);

fn last_closed(summary: &v1::ContractSummary) -> Option<&v1::StatementSummary> {
    summary.statements.iter().rfind(|statement| statement.number.is_some() && !statement.corrections_only)
}

/// How many of the contract's months are over and not closed. Its last draft may still be running.
fn unclosed_count(summary: &v1::ContractSummary, this_month: &str) -> usize {
    summary
        .statements
        .iter()
        .filter(|statement| statement.number.is_none() && statement.period.as_str() < this_month)
        .count()
}

pub(crate) async fn contracts(visit: &Visit) -> Shown {
    let found = directory(visit).get().await?;
    let this_month = &Visit::this_month().to_string();
    let mut rows = Vec::from_iter(&found.value.0);
    rows.sort_by_cached_key(|summary| {
        (
            std::cmp::Reverse(unclosed_count(summary, this_month)),
            name_of(&summary.customer, &summary.contract).to_lowercase(),
        )
    });

    type Row = v1::ContractSummary;
    let name = |row: &Row| name_of(&row.customer, &row.contract).to_owned();
    let period = |row: &Row| last_closed(row).map(|last| last.period.clone()).unwrap_or_default();
    let due = |row: &Row| last_closed(row).map(|last| last.due().to_owned()).unwrap_or_default();
    let columns = vec![
        Column::text("Customer", name)
            .shown(move |row| link(&links::contract(&row.contract), &name(row), &row.contract)),
        Column::text("Last closed", period).shown(move |row| html! { (month(period(row))) }),
        Column::number("Due on it", due, figure)
            .shown(move |row| html! { (money(&due(row), &row.currency_code)) }),
        Column::number(
            "Months to close",
            |row| unclosed_count(row, this_month).to_string(),
            |text| count(text),
        ),
    ];
    let standing = |row: &Row| {
        if unclosed_count(row, this_month) > 0 { "Months to close" } else { "Up to date" }.to_owned()
    };
    let list = List::new(["contract", "contracts"], columns)
        .search(|row| format!("{} {}", row.customer, row.contract))
        .filter(("standing", "Standing"), standing, str::to_owned)
        .filter(("currency", "Currency"), |row| row.currency_code.clone(), str::to_owned);
    let content = html! { (age(visit, &found)) section.card { (list.show(visit, rows, "There are no contracts yet.")) } };
    Frame::new(if visit.is_staff() { "contracts" } else { "" }, "Contracts").show(visit, &content)
}

fn naming((summary, statement): &Listed) -> Naming {
    Naming::new(&summary.contract, &statement.period, statement.number, statement.corrections_only)
}

fn kind((_, statement): &Listed) -> (Tone, &'static str) {
    match statement.number {
        None => (Tone::Busy, "Draft"),
        Some(_) if !statement.corrections_only => (Tone::Good, "Closed"),
        Some(_) if statement.due().starts_with('-') => (Tone::Plain, "Credit note"),
        Some(_) => (Tone::Plain, "Corrections"),
    }
}

/// The statements of `summaries`, newest first.
pub(super) fn statement_list(
    visit: &Visit,
    summaries: &[v1::ContractSummary],
    only_first: Option<usize>,
) -> Markup {
    let all = summaries
        .iter()
        .flat_map(|summary| summary.statements.iter().map(move |statement| (summary, statement)));
    let mut rows: Vec<Listed> = all.collect();
    rows.reverse();
    rows.sort_by(|(_, one), (_, other)| other.period.cmp(&one.period));

    let heading = |row: &Listed| {
        let whose = if summaries.len() > 1 { row.0.contract.as_str() } else { "" };
        link(&naming(row).address("statement", &[]), &month(&row.1.period), whose)
    };
    let files = |row: &Listed| {
        html! {
            @for (format, label) in [("pdf", "PDF"), ("xlsx", "Excel"), ("csv", "CSV")] {
                a.file href=(naming(row).address("download", &[("format", format), ("warn", "1")]))
                    aria-label={ (label) ", " (month(&row.1.period)) } { (label) }
            }
        }
    };
    let columns = vec![
        Column::text("Month", |row: &Listed| row.1.period.clone()).shown(heading),
        Column::text("State", |row| kind(row).1.to_owned()).shown(|row| badge(kind(row))),
        Column::number(
            "Number",
            |row: &Listed| row.1.number.map(|number| number.to_string()).unwrap_or_default(),
            str::to_owned,
        ),
        Column::number("Due", |row: &Listed| row.1.due().to_owned(), figure)
            .shown(|row| html! { (money(row.1.due(), &row.0.currency_code)) }),
        Column::plain("Download", files),
    ];
    let list = List::new(["statement", "statements"], columns);
    if let Some(count) = only_first {
        return list.excerpt(visit, &rows[..count.min(rows.len())]);
    }
    list.search(|(summary, statement)| {
        format!("{} {} {}", summary.contract, month(&statement.period), statement.number())
    })
    .filter(("state", "State"), |row| kind(row).1.to_owned(), str::to_owned)
    .show(visit, &rows, "There is no statement yet.")
}

pub(crate) async fn statements(visit: &Visit) -> Shown {
    let frame = Frame::new("statements", "Statements");
    let (frame, list) = match visit.asked("contract") {
        "" => (frame, statement_list(visit, &directory(visit).get().await?.value.0, None)),
        contract => {
            let summary = find_contract(visit, contract).await?;
            (
                links::under_contract(visit, frame, contract, &summary.customer),
                statement_list(visit, &[summary], None),
            )
        }
    };
    frame.show(visit, &html! { section.card { (list) } })
}
