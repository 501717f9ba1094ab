//! What is behind one line of a statement: its arithmetic, where and when.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_render::sheet::{brief, number};
use maud::{Markup, html};
use tonic::Status;

use super::statement::incident_table;
use crate::layout::parts::{Tile, Tone, badge, card, link, tabs, text, tiles};
use crate::layout::words::{
    capitalized, count, figure, hours, instant_of, money, month, printed, signed, time, trimmed,
};
use crate::layout::{Column, List};
use crate::pages::links::{self, Naming};
use crate::pages::records::record_rows;
use crate::web::{Shown, Visit};

const INTERVALS_READ_MAX: usize = 100_000;
/// Of more steps than this, only the first and the last few are shown. Those between are one for each unit of an SLA.
const STEPS_MAX: usize = 12;

/// Reads the explanation of the line that the query names, page after page. If it stops at
/// [`INTERVALS_READ_MAX`], the answer keeps its `next_page_token`.
async fn read_explanation(visit: &Visit) -> Result<v1::ExplainLineResponse, Status> {
    let mut api = visit.api();
    let mut request = v1::ExplainLineRequest {
        statement: Some(visit.statement()),
        line_id: visit.asked("line").to_owned(),
        page_size: i32::MAX,
        ..Default::default()
    };
    let mut explanation = api.explain_line(request.clone()).await?.into_inner();
    while !explanation.next_page_token.is_empty() && explanation.intervals.len() < INTERVALS_READ_MAX {
        request.page_token = explanation.next_page_token;
        let page = api.explain_line(request.clone()).await?.into_inner();
        explanation.intervals.extend(page.intervals);
        explanation.sla_units.extend(page.sla_units);
        explanation.next_page_token = page.next_page_token;
    }
    Ok(explanation)
}

pub(crate) async fn line(visit: &Visit) -> Shown {
    let is_correction = visit.asked("line").starts_with("correction/");
    let request = v1::GetStatementRequest { with_incidents: is_correction, ..visit.statement() };
    let statement =
        async { Ok(visit.api().get_statement(request).await?.into_inner().statement.unwrap_or_default()) };
    let (explanation, statement) = tokio::try_join!(read_explanation(visit), statement)?;
    let line = explanation.line.clone().unwrap_or_default();
    let naming = Naming::of(&statement);
    let correction =
        statement.corrections.iter().find(|each| line.id == format!("correction/{}", each.period));

    let content = html! {
        (tiles(figures(&line, &statement.currency_code)))
        @if let Some(correction) = correction {
            (correction_cards(visit, &statement, correction, &explanation))
        } @else {
            @if !explanation.steps.is_empty() { (card("How it is worked out", &steps(&explanation.steps))) }
            (particulars(visit, &explanation, &line))
        }
        @if visit.is_staff() && !explanation.facts.is_empty() { (card("The records behind it", &record_rows(visit, &explanation.facts))) }
    };
    let actions = html! {
        @if visit.may_dispute() { a.button.primary href=(naming.query(&line.id)) { "Query this line" } }
        @if let Some(corrected) = correction.filter(|correction| correction.statement_number.is_some()) {
            a.button href=(links::statement(&statement.contract, &corrected.period)) { "The statement for " (month(&corrected.period)) }
        }
    };
    let title = correction.map_or(line.description.clone(), |correction| {
        format!("Correction of {}", month(&correction.period))
    });
    let mark = html! { @if statement.number.is_none() { (badge((Tone::Busy, "Draft"))) } };
    naming
        .frame(visit, &statement.customer, title)
        .badge(mark)
        .lead(trimmed(&line.clause))
        .actions(actions)
        .show(visit, &content)
}

fn figures(line: &v1::Line, currency: &str) -> Vec<Tile> {
    let unit = line.unit.as_deref().unwrap_or("GPU-hours");
    let mut all = vec![Tile::new("Amount", figure(&line.amount), currency, "")];
    all.extend(line.quantity.as_ref().map(|quantity| Tile::new("Quantity", brief(quantity), unit, "")));
    all.extend(
        line.rate.as_ref().map(|rate| Tile::new("Rate", figure(rate), &format!("{currency} each"), "")),
    );
    all
}

fn steps(all: &[String]) -> Markup {
    let left_out = all.len().saturating_sub(STEPS_MAX);
    let (first, rest) = all.split_at(all.len().min(STEPS_MAX - 4));
    html! {
        ul.steps {
            @for step in first { li { (text(&trimmed(step))) } }
            @if left_out > 0 { li.note { (count(left_out)) " more steps like these." } }
            @for step in &rest[left_out..] { li { (text(&trimmed(step))) } }
        }
    }
}

fn correction_cards(
    visit: &Visit,
    statement: &v1::Statement,
    correction: &v1::Correction,
    explanation: &v1::ExplainLineResponse,
) -> Markup {
    let currency = &statement.currency_code;
    let changes = html! {
        dl.rows {
            @for change in &correction.lines {
                div {
                    dt { (text(&change.description)) }
                    dd {
                        (signed(&change.amount))
                        @if number(&change.quantity) != exact::zero() {
                            small { (brief(&change.quantity)) " " (change.unit.as_deref().unwrap_or("GPU-hours")) }
                        }
                    }
                }
            }
            div.total { dt { "Together" } dd { (money(&correction.amount, currency)) } }
        }
    };
    let restated = html! {
        @for v1::RestatedLine { line, steps: own } in &explanation.restated_lines {
            @let line = line.clone().unwrap_or_default();
            h3 { (text(&line.description)) ": " (money(&line.amount, currency)) }
            p { (text(&trimmed(&line.clause))) }
            @if !line.sla_units.is_empty() { (unit_list(visit, &line.sla_units, currency)) }
            @if line.abridged { p.note { "These are only the first of its units." } }
            (steps(own))
        }
    };
    html! {
        (card("What changed", &changes))
        @if statement.incidents.iter().any(|incident| incident.period == correction.period) {
            (card("The outages behind it", &incident_table(visit, statement, &correction.period)))
        }
        @if !explanation.restated_lines.is_empty() { (card(&format!("Those lines of {}, as they stand now", month(&correction.period)), &restated)) }
    }
}

/// The lists that the line has, one at a time.
fn particulars(visit: &Visit, explanation: &v1::ExplainLineResponse, line: &v1::Line) -> Markup {
    let units = if line.abridged { &explanation.sla_units } else { &line.sla_units };
    let places = places_of(explanation);
    let lengths = [
        ("units", "Under the SLA", units.len()),
        ("places", "Where", places.len()),
        ("times", "When", explanation.intervals.len()),
    ];
    let views = Vec::from_iter(
        lengths
            .iter()
            .filter(|(.., length)| *length > 0)
            .map(|(view, label, _)| (*view, (*label).to_owned())),
    );
    let Some((chosen, _)) = views.iter().find(|(view, _)| *view == visit.asked("view")).or(views.first())
    else {
        return html! {};
    };
    html! {
        section.card {
            (tabs(visit, "view", chosen, &views))
            @match *chosen {
                "units" => (unit_list(visit, units, &explanation.currency_code)),
                "places" => (place_list(visit, explanation, &places)),
                _ => (interval_list(visit, explanation, line)),
            }
            @if !explanation.next_page_token.is_empty() {
                p.note { "This has only the first " (count(explanation.intervals.len())) " intervals. The command gpuledger explain lists them all." }
            }
        }
    }
}

fn unit_list(visit: &Visit, units: &[v1::SlaUnitCredit], currency: &str) -> Markup {
    type Row = v1::SlaUnitCredit;
    let mut rows = Vec::from_iter(units);
    rows.sort_by_cached_key(|unit| std::cmp::Reverse(number(&unit.down_hours)));
    let uptime = |row: &Row| {
        row.uptime
            .as_ref()
            .map(|share| exact::print(&(number(share) * exact::whole(100)), 4))
            .unwrap_or_default()
    };
    let columns = vec![
        Column::text("Unit", |row: &Row| row.unit.clone()),
        Column::number("Hours down", |row: &Row| row.down_hours.clone(), brief),
        Column::number("Uptime", uptime, |percent| format!("{percent}%")),
        Column::number("Tier", |row: &Row| row.tier_credit().to_owned(), |percent| format!("{percent}%")),
        Column::number("Value", |row: &Row| printed(&number(&row.value), currency), figure),
        Column::number("Earned", |row: &Row| printed(&number(&row.credit), currency), figure),
    ];
    List::new(["unit", "units"], columns)
        .search(|row| format!("{} {}", row.unit, row.continued_by.join(" ")))
        .show(visit, rows, "")
}

/// A node, or a GPU whose node is not known.
struct Place<'a> {
    /// The field and the value that narrow the heat map to it.
    narrowing: (&'static str, &'a str),
    gpu_count: usize,
    hours: Exact,
}

/// Most hours first.
fn places_of(explanation: &v1::ExplainLineResponse) -> Vec<Place<'_>> {
    let mut places: BTreeMap<(&str, &str), (BTreeSet<&str>, Exact)> = BTreeMap::new();
    for interval in explanation
        .intervals
        .iter()
        .filter(|interval| !interval.gpu.is_empty() && interval.role != "rounding")
    {
        let narrowing = if interval.node.is_empty() {
            ("gpu", interval.gpu.as_str())
        } else {
            ("node", interval.node.as_str())
        };
        let (gpus, hours) = places.entry(narrowing).or_default();
        gpus.insert(&interval.gpu);
        *hours += number(&interval.hours);
    }
    let mut all = Vec::from_iter(places.into_iter().map(|(narrowing, (gpus, hours))| Place {
        narrowing,
        gpu_count: gpus.len(),
        hours,
    }));
    all.sort_by(|one, other| other.hours.cmp(&one.hours));
    all
}

fn place_list(visit: &Visit, explanation: &v1::ExplainLineResponse, places: &[Place]) -> Markup {
    let map = |row: &Place| links::map(&explanation.contract, &explanation.period, &[row.narrowing]);
    let columns = vec![
        Column::text("Node", |row: &Place| row.narrowing.1.to_owned())
            .shown(move |row| link(&map(row), row.narrowing.1, "")),
        Column::number("GPUs", |row: &Place| row.gpu_count.to_string(), |text| count(text)),
        Column::number("GPU-hours", |row: &Place| exact::print(&row.hours, 6), brief),
    ];
    html! {
        @if explanation.intervals.iter().any(|interval| interval.role == "held") {
            p.note { "These are all the GPUs of the model that were in use at those times, since a charge belongs to no one GPU." }
        }
        (List::new(["node", "nodes"], columns).search(|row| row.narrowing.1.to_owned()).show(visit, places, ""))
    }
}

fn role_in_words(role: &str) -> String {
    match role {
        "held" => "In use".to_owned(),
        "out" => "Down".to_owned(),
        "covered" => "Paid by this credit".to_owned(),
        "rounding" => "Rounded up".to_owned(),
        other => capitalized(other),
    }
}

fn interval_list(visit: &Visit, explanation: &v1::ExplainLineResponse, line: &v1::Line) -> Markup {
    type Row = v1::LineInterval;
    let zone = &explanation.time_zone;
    let what = |row: &Row| {
        if row.gpu.is_empty() { row.item.as_ref().unwrap_or(&row.model).clone() } else { row.gpu.clone() }
    };
    let heading = move |row: &Row| {
        html! {
            @if row.gpu.is_empty() { (text(&what(row))) }
            @else { (link(&links::map(&explanation.contract, &explanation.period, &[("gpu", &row.gpu)]), &row.gpu, &row.node)) }
        }
    };
    let millis = |stamp| instant_of(stamp).map_or(0, |instant| instant.millis());
    let columns = vec![
        Column::text(if line.item.is_some() { "Item" } else { "GPU or model" }, what).shown(heading),
        Column::text("Counted as", |row: &Row| role_in_words(&row.role)),
        Column::text(&format!("From, {zone}"), |row: &Row| time(row.start_time, zone))
            .ordered(move |row| millis(row.start_time)),
        Column::text("To", |row: &Row| time(row.end_time, zone)).ordered(move |row| millis(row.end_time)),
        Column::number(line.unit.as_deref().unwrap_or("GPU-hours"), |row: &Row| row.hours.clone(), hours),
    ];
    List::new(["interval", "intervals"], columns)
        .search(|row| format!("{} {} {}", row.gpu, row.node, row.facts.join(" ")))
        .filter(("role", "Counted as"), |row| row.role.clone(), role_in_words)
        .show(visit, &explanation.intervals, "")
}
