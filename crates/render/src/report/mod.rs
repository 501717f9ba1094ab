//! The utilization report, as text, as a sheet and as a workbook. All three follow from its JSON, so that
//! none can lack a figure that another has.

mod figure;
mod workbook;

use gpuledger_api::v1;
use serde_json::Value;
pub use workbook::xlsx;

use self::figure::{Figure, figures_in, label, tables_in};
use crate::figures::{self, MONEY};
use crate::page::{Page, Row, Surface, counted, window};
use crate::sheet::{Block, Sheet, Trend};

/// The parts that are only figures and tables: each one's field, and its title.
const PARTS: [(&str, &str); 9] = [
    ("clearing", "Economic clearing"),
    ("concentration", "Concentration"),
    ("mix", "Mix"),
    ("backlog", "Backlog"),
    ("costs", "Costs"),
    ("margins", "Margins"),
    ("ramp", "Assets"),
    ("debt", "Debt and payback"),
    ("stress", "Stress"),
];

trait Paper: Surface {
    fn section(&mut self, title: &str);
    fn chart(&mut self, _chart: Option<Trend>) {}
}

impl Paper for Page {
    fn section(&mut self, title: &str) {
        self.gap();
        self.gap();
        self.title(title);
    }
}

impl Paper for Sheet {
    fn section(&mut self, title: &str) {
        self.heading(title);
    }

    fn chart(&mut self, chart: Option<Trend>) {
        self.blocks.extend(chart.map(Block::Trend));
    }
}

fn json(report: &v1::Report) -> Value {
    gpuledger_api::json::to_json(report).unwrap_or_default()
}

fn title(report: &v1::Report) -> String {
    let through = if report.first_period == report.last_period {
        String::new()
    } else {
        format!(" to {}", report.last_period)
    };
    format!("Utilization in {}{through}: {}", report.first_period, report.scope)
}

pub fn text(report: &v1::Report) -> String {
    let mut page = Page::default();
    page.title(&title(report));
    lay_out(&mut page, report);
    page.into_text()
}

pub fn sheet(report: &v1::Report) -> Sheet {
    let mut sheet = Sheet { title: title(report), ..Sheet::default() };
    lay_out(&mut sheet, report);
    sheet
}

pub fn html(report: &v1::Report) -> String {
    crate::sheet::html::file(&[sheet(report)])
}

fn lay_out(paper: &mut impl Paper, report: &v1::Report) {
    let json = json(report);
    paper.paragraph(0, &window(report.start_time, report.end_time, &report.time_zone));
    report.notes.iter().for_each(|note| paper.paragraph(0, note));
    if !report.stages.is_empty() {
        paper.section("The six stages");
        stages(paper, &json["stages"]);
        paper.section("Trend");
        paper.chart(chart(
            "Of available GPU-hours; technical is of observed",
            &json["trend"],
            &["billable", "occupancy", "technical", "effective"],
        ));
        paper.chart(chart("Net revenue", &json["trend"], &["net"]));
        table(paper, &json["trend"]);
        paper.section("By generation, gross and net of credits");
        paper.paragraph(
            0,
            "Billable and reserved are of available hours, less the credits' part of gross. Technical is \
             active ÷ observed, which no credit changes. Effective is revenue ÷ the available hours at list \
             prices.",
        );
        table(paper, &json["generations"]);
    }
    if !report.money.is_empty() {
        paper.section("The statements' money");
        report
            .money
            .iter()
            .for_each(|(currency, money)| figures::table(paper, currency, &[("Total", money)], MONEY));
    }
    for (field, title) in PARTS.into_iter().filter(|(field, _)| json[field].is_object()) {
        paper.section(title);
        figure_table(paper, &json[field]);
        tables_in(&json[field]).for_each(|(_, rows)| table(paper, rows));
    }
    report
        .buyers
        .iter()
        .zip(json["buyers"].as_array().into_iter().flatten())
        .for_each(|(of, json)| buyer(paper, of, json));
    if report.stages.is_empty() && report.buyers.is_empty() {
        paper.paragraph(0, "No contract has a statement in this time and scope.");
    }
    figures::method(paper, report.method.as_ref());
}

fn stages(paper: &mut impl Paper, stages: &Value) {
    let row = |stage: &Value| {
        let [measure, conversion, coverage] =
            ["measure", "conversion", "coverage"].map(|field| Figure(&stage[field]));
        let [above, below] = measure.parts();
        let text = |field: &str| stage[field].as_str().unwrap_or_default();
        let independence = if stage["independent"] == true { "independent" } else { "not independent" };
        let mut notes = vec![measure.explained()];
        notes.extend(conversion.0.is_object().then(|| format!("Conversion: {}", conversion.explained())));
        notes.push(format!("Coverage: {}", coverage.explained()));
        notes.push(format!(
            "Source: {}; {independence} of the operator. Leaves out: {}",
            text("source"),
            text("exclusions")
        ));
        Row {
            cells: vec![
                label(text("name")),
                measure.with_unit(),
                above,
                below,
                conversion.with_unit(),
                coverage.with_unit(),
            ],
            notes,
            link: None,
        }
    };
    paper.table(
        "lr",
        Row::from_iter(["Stage", "Value", "Numerator", "Denominator", "Conversion", "Coverage"]),
        stages.as_array().into_iter().flatten().map(row),
    );
}

fn figure_table(paper: &mut impl Paper, part: &Value) {
    let row = |(field, figure): (&str, Figure)| {
        let [above, below] = figure.parts();
        Row {
            cells: vec![label(field), figure.with_unit(), above, below],
            notes: vec![figure.explained()],
            link: None,
        }
    };
    if figures_in(part).next().is_some() {
        paper.table(
            "lr",
            Row::from_iter(["Figure", "Value", "Numerator", "Denominator"]),
            figures_in(part).map(row),
        );
    }
}

/// A row for each entry. What is not measured is named once, below it.
fn table(paper: &mut impl Paper, rows: &Value) {
    let rows = rows.as_array().map_or(&[][..], Vec::as_slice);
    let Some(first) = rows.first().and_then(Value::as_object) else { return };
    let columns: Vec<(&String, &Value)> = first.iter().filter(|(_, it)| !it.is_null()).collect();
    let alignment: String = columns.iter().map(|(_, it)| if it.is_object() { 'r' } else { 'l' }).collect();
    let header = columns.iter().map(|(field, it)| Figure(it).heading(field));
    let cell = |field: &str, value: &Value| match value.as_str() {
        Some("") => "All".to_owned(),
        Some(word) if matches!(field, "basis" | "band") => word.replace('_', " "),
        Some(text) => text.to_owned(),
        None => Figure(value).value(),
    };
    paper.table(
        &alignment,
        header.collect(),
        rows.iter().map(|row| columns.iter().map(|(field, _)| cell(field, &row[field])).collect()),
    );
    let mut missing: Vec<&str> =
        rows.iter().flat_map(figures_in).filter_map(|(_, figure)| figure.missing()).collect();
    missing.sort_unstable();
    missing.dedup();
    missing.iter().for_each(|input| paper.paragraph(0, &format!("Not measured without {input}.")));
}

fn chart(title: &str, rows: &Value, fields: &[&str]) -> Option<Trend> {
    let rows = rows.as_array()?;
    let labels = rows.iter().map(|row| row["start"].as_str().unwrap_or_default().to_owned()).collect();
    let line = |field: &&str| (label(field), rows.iter().map(|row| Figure(&row[field]).number()).collect());
    Trend::new(
        title,
        labels,
        fields.iter().map(line).collect(),
        Figure(&rows.first()?[fields[0]]).unit() == "ratio",
    )
}

fn buyer(paper: &mut impl Paper, buyer: &v1::Buyer, json: &Value) {
    paper.section(&format!(
        "The buyer's view: {}",
        if buyer.customer.is_empty() {
            buyer.contract.clone()
        } else {
            format!("{} ({})", buyer.customer, buyer.contract)
        }
    ));
    match buyer.verdict.as_str() {
        "structural_change" => paper.paragraph(
            0,
            "Under 40% of the billed hours were active for three weeks or more in a row. That calls for a \
             structural change.",
        ),
        "tight" => paper.paragraph(
            0,
            "Over 70% of the billed hours were active for three weeks or more in a row. Capacity is tight.",
        ),
        _ => {}
    }
    paper.chart(chart("GPU-hours by week", &json["weeks"], &["billed", "active"]));
    table(paper, &json["weeks"]);
    figure_table(paper, json);
    let row = |(advice, json): (&v1::Advice, &Value)| {
        let cells = [label(&advice.heading)]
            .into_iter()
            .chain(figures_in(json).map(|(_, figure)| figure.with_unit()))
            .collect();
        let more = Some(advice.gpu_count)
            .filter(|count| *count > advice.evidence.len() as i64 && advice.cheapest_gpu_count.is_none());
        let notes = advice
            .evidence
            .iter()
            .cloned()
            .chain(more.map(|count| format!("In all, {}.", counted(count, "GPU"))))
            .chain([format!("Fix: {}", advice.fix)]);
        Row { cells, notes: notes.collect(), link: None }
    };
    if buyer.advice.is_empty() {
        paper.gap();
        paper.paragraph(0, "No pattern of idle time was found.");
    } else {
        let rows = buyer.advice.iter().zip(json["advice"].as_array().into_iter().flatten()).map(row);
        paper.table(
            "lr",
            Row::from_iter(["Where idle money goes", "Idle", "Cost", "Saving", "If unreserved, also"]),
            rows,
        );
    }
    for (heading, input) in buyer.not_measured.iter().filter_map(|it| it.split_once(": ")) {
        paper.paragraph(0, &format!("{}: not measured without {input}.", label(heading)));
    }
}
