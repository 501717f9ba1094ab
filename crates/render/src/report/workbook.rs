//! The report as a workbook, with every decimal.

use gpuledger_api::v1;

use super::fields::{AsRecord, Field, Part, Record, parts, records};
use super::figure::label;
use super::layout::title;
use crate::export::{Cell, Grid, LineChart, Outcome, number, text, workbook_file};
use crate::page::window;

const FIGURE_COLUMNS: [&str; 9] =
    ["part", "figure", "value", "unit", "bound", "numerator", "denominator", "not_measured", "definition"];

const CHARTS: [LineChart; 3] = [
    LineChart {
        sheet: "Trend",
        title: "Utilization",
        columns: &["Billable", "Occupancy", "Technical", "Effective"],
    },
    LineChart { sheet: "Trend", title: "Net revenue", columns: &["Net"] },
    LineChart { sheet: "Weeks", title: "GPU-hours by week", columns: &["Billed", "Active"] },
];

pub fn xlsx(report: &v1::Report) -> Outcome<Vec<u8>> {
    let parts = parts(report);
    let mut grids = vec![
        ("About".to_owned(), about(report)),
        ("Figures".to_owned(), figures(report, &parts)),
        ("Money".to_owned(), money(report)),
    ];
    let mut add_table = |name: &str, records: &[Record], contracts: Option<&[&str]>| {
        if let Some(grid) = grid(records, contracts) {
            grids.push((name.to_owned(), grid));
        }
    };
    add_table("Stages", &records(&report.stages), None);
    add_table("Generations", &records(&report.generations), None);
    add_table("Trend", &records(&report.trend), None);
    for part in &parts {
        for rows in part.record.tables() {
            add_table(part.worksheet, rows, None);
        }
    }
    let (contracts, weeks) = of_all_buyers(report, |buyer| &buyer.weeks);
    add_table("Weeks", &weeks, Some(&contracts));
    let (contracts, advice) = of_all_buyers(report, |buyer| &buyer.advice);
    add_table("Advice", &advice, Some(&contracts));
    workbook_file(grids, &CHARTS)
}

fn headed(header: &[&str], rows: Vec<Vec<Cell>>) -> Grid {
    Grid { header: header.iter().map(|name| label(name)).collect(), rows }
}

fn about(report: &v1::Report) -> Grid {
    let mut rows = vec![
        vec![text("Report"), text(title(report))],
        vec![text("Time"), text(window(report.start_time, report.end_time, &report.time_zone))],
    ];
    if let Some(method) = &report.method {
        rows.push(vec![text("Ledger position"), number(method.position)]);
    }
    rows.extend(report.notes.iter().map(|note| vec![text("Note"), text(note)]));
    for buyer in &report.buyers {
        if !buyer.verdict.is_empty() {
            rows.push(vec![text(&buyer.contract), text(format!("verdict: {}", buyer.verdict))]);
        }
        for missing in &buyer.not_measured {
            rows.push(vec![text(&buyer.contract), text(format!("not measured: {missing}"))]);
        }
    }
    headed(&["about", ""], rows)
}

/// Every figure that is in no table, one to a row.
fn figures(report: &v1::Report, parts: &[Part]) -> Grid {
    let mut rows = Vec::new();
    let mut add = |part: &str, record: &Record| {
        for (name, figure) in record.figures() {
            let Some(measure) = figure.measure else { continue };
            rows.push(vec![
                text(part),
                text(label(name)),
                number(measure.value()),
                text(&measure.unit),
                text(measure.bound()),
                number(measure.numerator()),
                number(measure.denominator()),
                text(measure.not_measured()),
                text(&measure.definition),
            ]);
        }
    };
    for stage in &report.stages {
        add(&label(&stage.name), &stage.record());
    }
    for part in parts {
        add(part.title, &part.record);
    }
    for buyer in &report.buyers {
        add(&format!("Buyer {}", buyer.contract), &buyer.record());
    }
    headed(&FIGURE_COLUMNS, rows)
}

fn money(report: &v1::Report) -> Grid {
    let mut rows = Vec::new();
    for (currency, money) in &report.money {
        for (name, field) in money.record().fields {
            if let Field::Text(amount) = field {
                rows.push(vec![text(currency), text(label(name)), number(amount)]);
            }
        }
    }
    headed(&["currency", "figure", "amount"], rows)
}

/// The rows of one of the buyers' tables, and the contract that each is of.
fn of_all_buyers<T: AsRecord + 'static>(
    report: &v1::Report,
    table: fn(&v1::Buyer) -> &Vec<T>,
) -> (Vec<&str>, Vec<Record<'_>>) {
    let rows = report.buyers.iter().flat_map(|buyer| table(buyer).iter().map(move |row| (buyer, row)));
    rows.map(|(buyer, row)| (buyer.contract.as_str(), row.record())).unzip()
}

/// Returns `None` if there are no `records`. `contracts`, if given, has one for each record, and makes a
/// first column.
fn grid(records: &[Record], contracts: Option<&[&str]>) -> Option<Grid> {
    let first = records.first()?;
    let mut header = Vec::new();
    if contracts.is_some() {
        header.push("Contract".to_owned());
    }
    header.extend(first.fields.iter().map(|(name, field)| field.heading(name)));
    header.push("Bounds".to_owned());

    let row = |(index, record): (usize, &Record)| {
        let bounded = record.figures().filter(|(_, figure)| !figure.bound().is_empty());
        let bounds: Vec<String> =
            bounded.map(|(name, figure)| format!("{name}: {}", figure.bound())).collect();
        let mut cells = Vec::new();
        if let Some(contracts) = contracts {
            cells.push(text(contracts[index]));
        }
        cells.extend(record.fields.iter().map(|(_, field)| cell(field)));
        cells.push(text(bounds.join(", ")));
        cells
    };
    Some(Grid { header, rows: records.iter().enumerate().map(row).collect() })
}

fn cell(field: &Field) -> Cell {
    match field {
        Field::Figure(figure) => match figure.missing() {
            Some(input) => text(format!("not measured without {input}")),
            None => number(figure.measure.map_or("", v1::Measure::value)),
        },
        Field::Text(content) => text(content),
        Field::Keyword(name) => text(name),
        Field::Sentences(sentences) => text(sentences.join(" ")),
        Field::Table(_) | Field::Absent => number(""),
    }
}
