//! The report as a workbook, with every decimal.

use gpuledger_api::v1;
use serde_json::Value;

use super::figure::{Figure, figures_in, label, tables_in};
use super::{PARTS, json, title};
use crate::export::tables::{Cell, Grid, number, text};
use crate::export::{Outcome, xlsx};

const FIGURE_COLUMNS: [&str; 7] =
    ["value", "unit", "bound", "numerator", "denominator", "not_measured", "definition"];

const CHARTS: [xlsx::Lines; 3] = [
    xlsx::Lines {
        sheet: "Trend",
        title: "Utilization",
        columns: &["Billable", "Occupancy", "Technical", "Effective"],
    },
    xlsx::Lines { sheet: "Trend", title: "Net revenue", columns: &["Net"] },
    xlsx::Lines { sheet: "Weeks", title: "GPU-hours by week", columns: &["Billed", "Active"] },
];

fn figure_rows(part: &str, figures: &Value) -> Vec<Vec<Cell>> {
    let row = |(field, figure): (&str, Figure)| {
        let cell = |column: &str| {
            if matches!(column, "value" | "numerator" | "denominator") {
                number(figure.field(column))
            } else {
                text(figure.field(column))
            }
        };
        [text(part), text(label(field))].into_iter().chain(FIGURE_COLUMNS.map(cell)).collect()
    };
    figures_in(figures).map(row).collect()
}

/// `rows` each have the contract that they are of, if any.
fn grid(rows: &[(&str, &Value)]) -> Grid {
    let columns: Vec<(&String, &Value)> =
        rows.iter().take(1).flat_map(|(_, row)| row.as_object()).flatten().collect();
    let has_contract = rows.iter().any(|(contract, _)| !contract.is_empty());
    let cell = |value: &Value| match value {
        Value::Object(_) => Figure(value).missing().map_or_else(
            || number(Figure(value).field("value")),
            |input| text(format!("not measured without {input}")),
        ),
        Value::Array(items) => text(items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")),
        Value::Null => number(""),
        other => text(other.as_str().map_or_else(|| other.to_string(), str::to_owned)),
    };
    let row = |(contract, row): &(&str, &Value)| {
        let bounds = figures_in(row)
            .filter(|(_, it)| !it.field("bound").is_empty())
            .map(|(field, it)| format!("{field}: {}", it.field("bound")));
        let cells = columns
            .iter()
            .map(|(field, _)| cell(&row[field]))
            .chain([text(bounds.collect::<Vec<_>>().join(", "))]);
        has_contract.then(|| text(contract)).into_iter().chain(cells).collect()
    };
    let header = columns.iter().map(|(field, it)| Figure(it).heading(field)).chain(["Bounds".to_owned()]);
    Grid {
        header: has_contract.then(|| "Contract".to_owned()).into_iter().chain(header).collect(),
        rows: rows.iter().map(row).collect(),
    }
}

pub fn xlsx(report: &v1::Report) -> Outcome<Vec<u8>> {
    let json = json(report);
    let entries = |list: &'_ Value| -> Vec<Value> { list.as_array().cloned().unwrap_or_default() };
    let (stages, buyers) = (entries(&json["stages"]), entries(&json["buyers"]));
    let name_of = |it: &Value, field: &str| it[field].as_str().unwrap_or_default().to_owned();
    let mut about = vec![
        vec![text("Report"), text(title(report))],
        vec![text("Time"), text(crate::page::window(report.start_time, report.end_time, &report.time_zone))],
    ];
    about.extend(report.method.iter().map(|it| vec![text("Ledger position"), number(it.position)]));
    about.extend(report.notes.iter().map(|note| vec![text("Note"), text(note)]));
    for buyer in &report.buyers {
        let remarks =
            [format!("verdict: {}", buyer.verdict)].into_iter().filter(|_| !buyer.verdict.is_empty());
        about.extend(
            remarks
                .chain(buyer.not_measured.iter().map(|it| format!("not measured: {it}")))
                .map(|it| vec![text(&buyer.contract), text(it)]),
        );
    }
    let mut figures: Vec<Vec<Cell>> =
        stages.iter().flat_map(|it| figure_rows(&label(&name_of(it, "name")), it)).collect();
    figures.extend(PARTS.iter().flat_map(|(field, title)| figure_rows(title, &json[field])));
    figures
        .extend(buyers.iter().flat_map(|it| figure_rows(&format!("Buyer {}", name_of(it, "contract")), it)));
    let money = json["money"].as_object().into_iter().flatten().flat_map(|(currency, money)| {
        money.as_object().into_iter().flatten().map(move |(field, amount)| {
            vec![text(currency), text(label(field)), number(amount.as_str().unwrap_or_default())]
        })
    });
    let headed = |header: &[&str], rows| Grid { header: header.iter().map(|it| label(it)).collect(), rows };
    let mut grids = vec![
        ("About".to_owned(), headed(&["about", ""], about)),
        ("Figures".to_owned(), headed(&[&["part", "figure"][..], &FIGURE_COLUMNS].concat(), figures)),
        ("Money".to_owned(), headed(&["currency", "figure", "amount"], money.collect())),
    ];
    let inner = PARTS.iter().flat_map(|(field, _)| tables_in(&json[field]));
    for (field, rows) in tables_in(&json).filter(|(field, _)| *field != "buyers").chain(inner) {
        let name = match field {
            "cases" => "Stress".to_owned(),
            "levels" => "Cost levels".to_owned(),
            other => label(other),
        };
        grids.push((name, grid(&Vec::from_iter(rows.as_array().into_iter().flatten().map(|row| ("", row))))));
    }
    for field in ["weeks", "advice"] {
        let rows = buyers.iter().flat_map(|buyer| {
            buyer[field]
                .as_array()
                .into_iter()
                .flatten()
                .map(|row| (buyer["contract"].as_str().unwrap_or_default(), row))
        });
        grids.extend(
            Some(Vec::from_iter(rows))
                .filter(|rows| !rows.is_empty())
                .map(|rows| (label(field), grid(&rows))),
        );
    }
    xlsx::file(grids, &CHARTS)
}
