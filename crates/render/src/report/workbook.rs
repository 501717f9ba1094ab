//! The report as a workbook, with every decimal.

use gpuledger_api::v1;

use super::fields::{AsRecord, Field, Part, Record, parts, records};
use super::figure::{Figure, label};
use super::layout::title;
use crate::export::{Cell, Grid, Lines, Outcome, number, text, workbook_file};
use crate::page::window;

const FIGURE_COLUMNS: [&str; 9] =
    ["part", "figure", "value", "unit", "bound", "numerator", "denominator", "not_measured", "definition"];

const CHARTS: [Lines; 3] = [
    Lines {
        sheet: "Trend",
        title: "Utilization",
        columns: &["Billable", "Occupancy", "Technical", "Effective"],
    },
    Lines { sheet: "Trend", title: "Net revenue", columns: &["Net"] },
    Lines { sheet: "Weeks", title: "GPU-hours by week", columns: &["Billed", "Active"] },
];

pub fn xlsx(report: &v1::Report) -> Outcome<Vec<u8>> {
    let parts = parts(report);
    let mut grids = vec![
        ("About".to_owned(), about(report)),
        ("Figures".to_owned(), figures(report, &parts)),
        ("Money".to_owned(), money(report)),
    ];
    let mut add_table = |name: &str, records: &[Record], contracts: Option<&[&str]>| {
        grids.extend(grid(records, contracts).map(|grid| (name.to_owned(), grid)));
    };
    add_table("Stages", &records(&report.stages), None);
    add_table("Generations", &records(&report.generations), None);
    add_table("Trend", &records(&report.trend), None);
    for part in &parts {
        part.record.tables().for_each(|rows| add_table(part.worksheet, rows, None));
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
    rows.extend(report.method.iter().map(|method| vec![text("Ledger position"), number(method.position)]));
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
            let Figure(Some(measure)) = figure else { continue };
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
    report.stages.iter().for_each(|stage| add(&label(&stage.name), &stage.record()));
    parts.iter().for_each(|part| add(part.title, &part.record));
    report.buyers.iter().for_each(|buyer| add(&format!("Buyer {}", buyer.contract), &buyer.record()));
    headed(&FIGURE_COLUMNS, rows)
}

fn money(report: &v1::Report) -> Grid {
    let mut rows = Vec::new();
    for (currency, money) in &report.money {
        for (name, field) in money.record().0 {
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

/// `None` if there are no `records`. `contracts` has one for each record, for a first column.
fn grid(records: &[Record], contracts: Option<&[&str]>) -> Option<Grid> {
    let mut header = Vec::from_iter(contracts.map(|_| "Contract".to_owned()));
    header.extend(records.first()?.0.iter().map(|(name, field)| field.heading(name)));
    header.push("Bounds".to_owned());

    let row = |(index, record): (usize, &Record)| {
        let bounded = record.figures().filter(|(_, figure)| !figure.bound().is_empty());
        let bounds: Vec<String> =
            bounded.map(|(name, figure)| format!("{name}: {}", figure.bound())).collect();
        let mut cells = Vec::from_iter(contracts.map(|contracts| text(contracts[index])));
        cells.extend(record.0.iter().map(|(_, field)| cell(field)));
        cells.push(text(bounds.join(", ")));
        cells
    };
    Some(Grid { header, rows: records.iter().enumerate().map(row).collect() })
}

fn cell(field: &Field) -> Cell {
    match field {
        Field::Figure(figure) => match figure.missing() {
            Some(input) => text(format!("not measured without {input}")),
            None => number(figure.0.map_or("", v1::Measure::value)),
        },
        Field::Text(content) => text(content),
        Field::Keyword(name) => text(name),
        Field::Sentences(sentences) => text(sentences.join(" ")),
        Field::Table(_) | Field::Absent => number(""),
    }
}
