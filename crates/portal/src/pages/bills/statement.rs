//! A statement with its files, and the list of its outages.

use gpuledger_api::v1;
use gpuledger_core::exact;
use gpuledger_render::sheet::{self, counted, number};
use gpuledger_render::{
    cause_in_words, dispute_state_in_words, dispute_subject, incident_groups, incident_places,
    late_deliveries, verdict_in_words,
};
use maud::{Markup, html};

use crate::layout::parts::{Task, Tone, badge, tasks, text};
use crate::layout::words::{capitalized, count, hours, instant_of, money, month, time};
use crate::layout::{Column, Frame, List, on_screen};
use crate::pages::links::{self, Naming};
use crate::web::{Shown, Visit, address, all_pages};

const FORMATS: [(&str, &str); 6] = [
    ("pdf", "PDF"),
    ("xlsx", "Excel"),
    ("csv", "CSV"),
    ("focus", "FOCUS"),
    ("html", "HTML"),
    ("json", "JSON"),
];
/// The statement's page has this many rows of outages. A page of their own has them all.
const OUTAGE_ROWS_MAX: usize = 20;

/// Staff see and download the customer's copy too, since that is the one that gets passed on.
pub(crate) async fn statement(visit: &Visit) -> Shown {
    let mut api = visit.api();
    let request = v1::GetStatementDocumentRequest {
        statement: Some(v1::GetStatementRequest { with_incidents: true, ..visit.statement() }),
        audience: v1::Audience::Customer.into(),
        with_spending: false,
        with_later_corrections: true,
    };
    let mut document = api.get_statement_document(request).await?.into_inner().document.unwrap_or_default();
    let incident_count = document.statement.as_mut().map_or(0, shorten_incidents);
    let statement = document.statement.clone().unwrap_or_default();
    let naming = Naming::of(&statement);
    let request = v1::ListDisputesRequest {
        contract: statement.contract.clone(),
        show_decided: true,
        ..Default::default()
    };
    let disputes = all_pages!(api.list_disputes(request).disputes);

    let mut news = later_corrections(&document, &statement);
    news.extend(disputes.iter().filter_map(|dispute| of_dispute(dispute, &statement)));
    news.extend(open_claim(visit, &statement).await?);
    let sheet = sheet::statement(&document, &|line| Some(naming.address("line", &[("line", line)])));
    let title = sheet.title.replace(&statement.period, &month(&statement.period));
    let content = html! {
        @if !news.is_empty() { section.card aria-label="Since this statement" { (tasks(news, "")) } }
        article.card.sheet {
            (on_screen(sheet))
            @if let Some(number) = statement.number.map(|number| number.to_string()) {
                div.actions {
                    a.button href=(address("bundle", &[("number", &number)])) { "Download the evidence" }
                    a.button href=(address("key", &[("number", &number)])) { "Download the public key" }
                }
            }
        }
    };
    let actions = html! {
        span.files {
            @for (format, label) in FORMATS {
                a.button href=(naming.address("download", &[("format", format), ("warn", "1")])) { (label) }
            }
        }
        @if !statement.corrections_only { a.button href=(links::map(&statement.contract, &statement.period, &[])) { "GPUs by hour" } }
        @if incident_count > 0 { a.button href=(naming.address("statement/outages", &[])) { (counted(incident_count, "outage")) } }
        @if visit.may_dispute() { a.button href=(naming.query("")) { "Query this statement" } }
    };
    let state = if statement.number.is_some() { (Tone::Good, "Closed") } else { (Tone::Busy, "Draft") };
    let frame = Frame::new("statements", title);
    links::under_contract(visit, frame, &statement.contract, &statement.customer)
        .badge(badge(state))
        .actions(actions)
        .show(visit, &content)
}

/// Keeps as many incidents as the page has rows for, and returns how many there are in all.
fn shorten_incidents(statement: &mut v1::Statement) -> i64 {
    let count = statement.incidents.len() as i64 + statement.unlisted_incident_count();
    let groups = incident_groups(&statement.incidents).into_iter().take(OUTAGE_ROWS_MAX);
    statement.incidents = groups.flatten().cloned().collect();
    statement.unlisted_incident_count =
        Some(count - statement.incidents.len() as i64).filter(|rest| *rest > 0);
    count
}

fn later_corrections(document: &v1::StatementDocument, statement: &v1::Statement) -> Vec<Task> {
    let line = format!("correction/{}", statement.period);
    let task = |later: &v1::LaterCorrection| {
        let amount = money(&later.amount, &statement.currency_code);
        let (words, link) = match later.statement_number.map(|number| number.to_string()) {
            Some(number) => (
                format!("This month was corrected by {amount}, on statement {number}."),
                address("line", &[("number", &number), ("line", &line)]),
            ),
            None => (
                format!(
                    "A correction of {amount} to this month waits on the draft for {}.",
                    month(&later.period)
                ),
                address(
                    "line",
                    &[("contract", &statement.contract), ("period", &later.period), ("line", &line)],
                ),
            ),
        };
        Task { tone: Tone::Busy, words, action: Some(("See why", link)) }
    };
    document.later_corrections.iter().map(task).collect()
}

fn of_dispute(dispute: &v1::Dispute, statement: &v1::Statement) -> Option<Task> {
    let is_its_own = dispute.period == statement.period && !statement.corrections_only;
    let is_credited_here = statement.number.is_some() && dispute.credit_statement_number == statement.number;
    (is_its_own || is_credited_here).then(|| Task {
        tone: if dispute.is_decided() { Tone::Plain } else { Tone::Busy },
        words: format!(
            "Dispute {} ({}): {}.",
            dispute.id,
            dispute_subject(dispute),
            dispute_state_in_words(dispute.state()).to_lowercase()
        ),
        action: Some(("Read it", links::dispute(dispute.id))),
    })
}

/// A closed statement has its claim as it stood at the close, so the present one is asked for.
async fn open_claim(visit: &Visit, statement: &v1::Statement) -> Result<Option<Task>, tonic::Status> {
    let request = v1::ListBalancesRequest { contract: statement.contract.clone(), ..Default::default() };
    let balances = visit.api().list_balances(request).await?.into_inner().contracts.pop().unwrap_or_default();
    let is_open = |claim: &v1::ClaimStatus| {
        claim.period == statement.period && number(&claim.claimable) > exact::zero()
    };
    Ok(balances.claims.into_iter().find(is_open).map(|claim| Task {
        tone: Tone::Warning,
        words: format!(
            "A downtime credit of {} can be claimed before {}.",
            money(&claim.claimable, &statement.currency_code),
            time(claim.deadline_time, &statement.time_zone)
        ),
        action: visit
            .may_dispute()
            .then(|| ("Claim it", links::claim(&statement.contract, &statement.period))),
    }))
}

/// Those that earned nothing come first, since they are the ones that a customer may contest.
pub(crate) fn incident_table(visit: &Visit, statement: &v1::Statement, period: &str) -> Markup {
    type Row = v1::StatementIncident;
    let zone = &statement.time_zone;
    let mut rows = Vec::from_iter(
        statement.incidents.iter().filter(|incident| period.is_empty() || incident.period == period),
    );
    rows.sort_by_key(|incident| incident.verdict == "earned");
    let places = |row: &Row| incident_places(&[row]);
    let heading = move |row: &Row| {
        html! {
            @if visit.is_staff() { a href=(links::record(&row.incident)) { (text(&places(row))) } } @else { (text(&places(row))) }
            small { (verdict_in_words(row)) }
        }
    };
    let start = |row: &Row| instant_of(row.start_time).map_or(0, |start| start.millis());
    let columns = vec![
        Column::text("On", places).shown(heading),
        Column::text("From", |row: &Row| time(row.start_time, zone)).ordered(start),
        Column::plain(
            "To",
            |row: &Row| html! { @if row.ongoing { "Going on" } @else { (time(row.end_time, zone)) } },
        ),
        Column::text("Cause", |row: &Row| capitalized(&cause_in_words(&row.cause))),
        Column::number("GPUs", |row: &Row| row.gpu_count.to_string(), |text| count(text)),
        Column::number("GPU-hours", |row: &Row| row.hours.clone(), hours),
    ];
    let credit =
        |row: &Row| if row.verdict == "earned" { "Earned a credit" } else { "Earned none" }.to_owned();
    let list = List::new(["outage", "outages"], columns)
        .search(|row| format!("{} {}", row.places.join(" "), row.incident))
        .filter(("cause", "Cause"), |row| row.cause.clone(), |cause| capitalized(&cause_in_words(cause)))
        .filter(("credit", "Credit"), credit, str::to_owned)
        .show(visit, rows, "No outage is on record for these GPUs in this month.");
    html! {
        (list)
        @if statement.number.is_some() { p.note { "These are as they stood at the close. A later correction lists what has changed." } }
    }
}

pub(crate) async fn incidents(visit: &Visit) -> Shown {
    let request = v1::GetStatementRequest { with_incidents: true, ..visit.statement() };
    let statement = visit.api().get_statement(request).await?.into_inner().statement.unwrap_or_default();
    let naming = Naming::of(&statement);
    let content = html! {
        section.card { (incident_table(visit, &statement, "")) }
        @for words in late_deliveries(&statement) { section.card { p { (text(&words)) } } }
        @if let Some(rest) = statement.unlisted_incident_count { p.note { "The list leaves out the last " (counted(rest, "outage")) "." } }
    };
    let actions =
        html! { @if visit.may_dispute() { a.button href=(naming.query("")) { "Contest one of them" } } };
    let frame = naming
        .frame(visit, &statement.customer, "Outages")
        .lead(format!("Times are in {}.", statement.time_zone));
    frame.actions(actions).show(visit, &content)
}
