//! An auditor's sample and a period's manual changes, as workbooks.

use gpuledger_api::{json, v1};

use super::Outcome;
use super::tables::{Cell, Grid, number, text};
use super::xlsx::workbook_file;
use crate::page::local_time;

const METHOD: &str = "Each line's draw is the SHA-256 of the seed, the contract, the statement's number or \"draft\", \
                      and the line's id, each followed by a line feed. The sample is the lines with the lowest draws.";

fn grid(header: &str, rows: impl IntoIterator<Item = Vec<Cell>>) -> Grid {
    Grid { header: header.split(' ').map(str::to_owned).collect(), rows: rows.into_iter().collect() }
}

fn utc(time: Option<prost_types::Timestamp>) -> Cell {
    text(local_time(time, "UTC"))
}

/// A grid of the `rows` of each line of the sample, each led by that line's place in it.
fn of_each_line(
    sample: &v1::SampleLinesResponse,
    header: &str,
    rows: impl Fn(&v1::SampledLine) -> Vec<Vec<Cell>>,
) -> Grid {
    let numbered = (1..).zip(&sample.lines).flat_map(|(item, line): (u32, _)| {
        rows(line).into_iter().map(move |row| [vec![number(item)], row].concat())
    });
    grid(&format!("item {header}"), numbered)
}

fn line_row(drawn: &v1::SampledLine) -> Vec<Cell> {
    let line = drawn.line.clone().unwrap_or_default();
    let statement = drawn.statement_number.map_or("draft".to_owned(), |number| number.to_string());
    let names =
        [&drawn.contract, &drawn.customer, &statement, &line.id, &line.description, &drawn.currency_code];
    let figures = [line.quantity(), line.rate(), &line.amount];
    let is_whole = if drawn.abridged { "cut short" } else { "whole" };
    let rest = [&line.clause, is_whole, drawn.statement_sha256(), &drawn.draw];
    names.map(text).into_iter().chain(figures.map(number)).chain(rest.map(text)).collect()
}

fn fact_row(version: &v1::FactVersion) -> Vec<Cell> {
    let change = version.change.clone().unwrap_or_default();
    let content = change.fact.and_then(|fact| json::to_json(&fact).ok()).map(|fact| fact.to_string());
    vec![
        text(change.name),
        text(&version.actor),
        utc(version.record_time),
        number(version.position),
        text(change.reason),
        text(change.reference),
        text(content.unwrap_or_default()),
    ]
}

fn interval_row(interval: &v1::LineInterval) -> Vec<Cell> {
    let what = interval.item.as_ref().unwrap_or(&interval.model);
    let mut row = Vec::from([&interval.role, what, &interval.node, &interval.gpu].map(text));
    row.extend([utc(interval.start_time), utc(interval.end_time), number(&interval.hours)]);
    row.push(text(interval.facts.join(" ")));
    row
}

pub fn sample_workbook(sample: &v1::SampleLinesResponse) -> Outcome<Vec<u8>> {
    let as_of = sample.as_of.unwrap_or_default();
    let about = [
        ("Period", sample.period.clone()),
        ("Seed", sample.seed.clone()),
        ("Lines drawn", sample.lines.len().to_string()),
        ("Lines in all", sample.population_count.to_string()),
        ("Statements", sample.statement_count.to_string()),
        ("Drafts among them", sample.draft_count.to_string()),
        ("Ledger position", as_of.position().to_string()),
        ("Drawn at, UTC", local_time(as_of.time, "UTC")),
        ("Method", METHOD.to_owned()),
    ];
    let lines = "contract customer statement line description currency quantity rate amount clause evidence \
                 statement_sha256 draw";
    let facts = "fact recorded_by recorded_utc position reason reference content";
    let intervals = "role model_or_item node gpu start_utc end_utc quantity facts";
    let steps = |line: &v1::SampledLine| line.steps.iter().map(|step| vec![text(step)]).collect();
    let sheets = vec![
        ("Sample", of_each_line(sample, lines, |line| vec![line_row(line)])),
        ("Arithmetic", of_each_line(sample, "step", steps)),
        ("Facts", of_each_line(sample, facts, |line| line.facts.iter().map(fact_row).collect())),
        (
            "Intervals",
            of_each_line(sample, intervals, |line| line.intervals.iter().map(interval_row).collect()),
        ),
        ("Method", grid("about value", about.map(|(label, value)| vec![text(label), text(value)]))),
    ];
    workbook_file(sheets, &[])
}

pub fn changes_workbook(changes: &[v1::ManualChange]) -> Outcome<Vec<u8>> {
    let row = |change: &v1::ManualChange| {
        let approval = change.approval_id.map(|id| id.to_string()).unwrap_or_default();
        let texts = [
            change.action.as_str(),
            &change.subject,
            &change.contract,
            &change.proposed_by,
            &change.approved_by,
            &approval,
            if change.after_close { "yes" } else { "no" },
            &change.reason,
            &change.reference,
            &change.description,
        ];
        [utc(change.record_time), number(change.position)].into_iter().chain(texts.map(text)).collect()
    };
    let header = "recorded_utc position action subject contract proposed_by approved_by approval after_close reason \
                  reference description";
    workbook_file(vec![("Changes", grid(header, changes.iter().map(row)))], &[])
}
