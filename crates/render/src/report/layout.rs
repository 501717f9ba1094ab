//! What the report says, and in which order, as text or as a sheet.

use std::collections::BTreeSet;

use gpuledger_api::v1;

use super::fields::{AsRecord, Field, Record, parts, records};
use super::figure::{Figure, label};
use crate::page::{Page, Row, Surface, counted, window};
use crate::sheet::{Block, Sheet, Trend};
use crate::text::{MONEY, figures};

/// A surface that also has sections, and perhaps charts.
pub(super) trait Paper: Surface {
    fn section(&mut self, title: &str);
    /// A page of text leaves charts out.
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

pub(super) fn title(report: &v1::Report) -> String {
    let through = if report.first_period == report.last_period {
        String::new()
    } else {
        format!(" to {}", report.last_period)
    };
    format!("Utilization in {}{through}: {}", report.first_period, report.scope)
}

pub(super) fn lay_out(paper: &mut impl Paper, report: &v1::Report) {
    paper.paragraph(0, &window(report.start_time, report.end_time, &report.time_zone));
    for note in &report.notes {
        paper.paragraph(0, note);
    }
    if !report.stages.is_empty() {
        paper.section("The six stages");
        stages(paper, &report.stages);
        paper.section("Trend");
        trend(paper, &report.trend);
        paper.section("By generation, gross and net of credits");
        paper.paragraph(
            0,
            "Billable and reserved are of available hours, less the credits' part of gross. Technical is \
             active ÷ observed, which no credit changes. Effective is revenue ÷ the available hours at list \
             prices.",
        );
        table(paper, &records(&report.generations));
    }
    if !report.money.is_empty() {
        paper.section("The statements' money");
        for (currency, money) in &report.money {
            figures::table(paper, currency, &[("Total", money)], MONEY);
        }
    }
    for part in parts(report) {
        paper.section(part.title);
        figure_table(paper, &part.record);
        for rows in part.record.tables() {
            table(paper, rows);
        }
    }
    for buyer in &report.buyers {
        buyer_section(paper, buyer);
    }
    if report.stages.is_empty() && report.buyers.is_empty() {
        paper.paragraph(0, "No contract has a statement in this time and scope.");
    }
    figures::method(paper, report.method.as_ref());
}

fn stages(paper: &mut impl Paper, stages: &[v1::Stage]) {
    let row = |stage: &v1::Stage| {
        let measure = Figure::of(&stage.measure);
        let conversion = Figure::of(&stage.conversion);
        let coverage = Figure::of(&stage.coverage);
        let independence = if stage.independent { "independent" } else { "not independent" };

        let mut notes = vec![measure.explained()];
        if stage.conversion.is_some() {
            notes.push(format!("Conversion: {}", conversion.explained()));
        }
        notes.push(format!("Coverage: {}", coverage.explained()));
        notes.push(format!(
            "Source: {}; {independence} of the operator. Leaves out: {}",
            stage.source, stage.exclusions
        ));

        let [numerator, denominator] = measure.parts();
        let cells = vec![
            label(&stage.name),
            measure.with_unit(),
            numerator,
            denominator,
            conversion.with_unit(),
            coverage.with_unit(),
        ];
        Row { cells, notes, ..Row::default() }
    };
    let header = Row::from_iter(["Stage", "Value", "Numerator", "Denominator", "Conversion", "Coverage"]);
    paper.table("lr", header, stages.iter().map(row));
}

fn trend(paper: &mut impl Paper, points: &[v1::TrendPoint]) {
    let starts = || points.iter().map(|point| point.start.clone()).collect();
    let shares: [ChartLine<v1::TrendPoint>; 4] = [
        ("Billable", |point| &point.billable),
        ("Occupancy", |point| &point.occupancy),
        ("Technical", |point| &point.technical),
        ("Effective", |point| &point.effective),
    ];
    paper.chart(chart("Of available GPU-hours; technical is of observed", starts(), points, &shares));
    paper.chart(chart("Net revenue", starts(), points, &[("Net", |point| &point.net)]));
    table(paper, &records(points));
}

fn figure_table(paper: &mut impl Paper, record: &Record) {
    let row = |(name, figure): (&str, Figure)| {
        let [numerator, denominator] = figure.parts();
        let cells = vec![label(name), figure.with_unit(), numerator, denominator];
        Row { cells, notes: vec![figure.explained()], ..Row::default() }
    };
    if record.figures().next().is_some() {
        paper.table(
            "lr",
            Row::from_iter(["Figure", "Value", "Numerator", "Denominator"]),
            record.figures().map(row),
        );
    }
}

/// A row for each record, with the columns that the first one has. What is not measured is named once, below.
fn table(paper: &mut impl Paper, records: &[Record]) {
    let Some(first) = records.first() else { return };
    let mut columns = Vec::new();
    let mut alignment = String::new();
    let mut header = Row::default();
    for (column, (name, field)) in first.fields.iter().enumerate() {
        if matches!(field, Field::Absent) {
            continue;
        }
        columns.push(column);
        alignment.push(if matches!(field, Field::Figure(_)) { 'r' } else { 'l' });
        header.cells.push(field.heading(name));
    }
    let row = |record: &Record| {
        let fields = columns.iter().map(|column| &record.fields[*column]);
        fields.map(|(_, field)| cell(field)).collect()
    };
    paper.table(&alignment, header, records.iter().map(row));

    let missing: BTreeSet<&str> =
        records.iter().flat_map(Record::figures).filter_map(|(_, figure)| figure.missing()).collect();
    for input in missing {
        paper.paragraph(0, &format!("Not measured without {input}."));
    }
}

fn cell(field: &Field) -> String {
    match field {
        Field::Figure(figure) => figure.value(),
        Field::Text(text) if text.is_empty() => "All".to_owned(),
        Field::Keyword("") => "All".to_owned(),
        Field::Text(text) => text.to_string(),
        Field::Keyword(name) => name.replace('_', " "),
        Field::Sentences(_) | Field::Table(_) | Field::Absent => String::new(),
    }
}

/// A line's name, and where each point has its value.
type ChartLine<T> = (&'static str, fn(&T) -> &Option<v1::Measure>);

fn chart<T>(title: &str, labels: Vec<String>, points: &[T], lines: &[ChartLine<T>]) -> Option<Trend> {
    let (_, first_measure) = lines.first()?;
    let is_ratio = Figure::of(first_measure(points.first()?)).unit() == "ratio";
    let line = |(name, measure): &ChartLine<T>| {
        let values = points.iter().map(|point| Figure::of(measure(point)).number());
        ((*name).to_owned(), values.collect())
    };
    Trend::new(title, labels, lines.iter().map(line).collect(), is_ratio)
}

fn buyer_section(paper: &mut impl Paper, buyer: &v1::Buyer) {
    let name = if buyer.customer.is_empty() {
        buyer.contract.clone()
    } else {
        format!("{} ({})", buyer.customer, buyer.contract)
    };
    paper.section(&format!("The buyer's view: {name}"));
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

    let starts = buyer.weeks.iter().map(|week| week.start.clone()).collect();
    let lines: [ChartLine<v1::BuyerWeek>; 2] =
        [("Billed", |week| &week.billed), ("Active", |week| &week.active)];
    paper.chart(chart("GPU-hours by week", starts, &buyer.weeks, &lines));
    table(paper, &records(&buyer.weeks));
    figure_table(paper, &buyer.record());

    if buyer.advice.is_empty() {
        paper.gap();
        paper.paragraph(0, "No pattern of idle time was found.");
    } else {
        let header =
            Row::from_iter(["Where idle money goes", "Idle", "Cost", "Saving", "If unreserved, also"]);
        paper.table("lr", header, buyer.advice.iter().map(advice_row));
    }
    for (heading, input) in buyer.not_measured.iter().filter_map(|entry| entry.split_once(": ")) {
        paper.paragraph(0, &format!("{}: not measured without {input}.", label(heading)));
    }
}

fn advice_row(advice: &v1::Advice) -> Row {
    let mut cells = vec![label(&advice.heading)];
    cells.extend(advice.record().figures().map(|(_, figure)| figure.with_unit()));

    let mut notes = advice.evidence.clone();
    let has_more_gpus = advice.gpu_count > advice.evidence.len() as i64;
    if has_more_gpus && advice.cheapest_gpu_count.is_none() {
        notes.push(format!("In all, {}.", counted(advice.gpu_count, "GPU")));
    }
    notes.push(format!("Fix: {}", advice.fix));
    Row { cells, notes, ..Row::default() }
}
