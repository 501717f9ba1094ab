//! The list of disputes, and one dispute beside its evidence.

use gpuledger_api::v1::{self, DisputeState};
use gpuledger_render::sheet::html::blocks;
use gpuledger_render::sheet::{Sheet, counted};
use gpuledger_render::{
    comparison_summary, difference_in_words, difference_place, dispute_state_in_words, dispute_step_in_words,
    dispute_subject,
};
use maud::{Markup, html};
use tonic::{Code, Status};

use super::bills::incident_table;
use super::links::{self, Naming};
use crate::forms::{decide_dispute_form, reply_form};
use crate::layout::parts::{Task, Tile, Tone, badge, card, details, link, message, tasks, text, tiles};
use crate::layout::words::{
    figure, from_now, hours, instant_of, money, month, name_of, readable, time, trimmed,
};
use crate::layout::{Column, Frame, List};
use crate::web::{Shown, Visit, address, all_pages};

const DIFFERENCES_SHOWN_MAX: usize = 10;

/// What waits for the visitor's own side is marked as a warning.
fn state_of(visit: &Visit, dispute: &v1::Dispute) -> (Tone, &'static str) {
    let tone = match (dispute.state(), visit.is_staff()) {
        (DisputeState::Open, true) | (DisputeState::Answered, false) => Tone::Warning,
        _ if !dispute.is_decided() => Tone::Busy,
        (DisputeState::Upheld | DisputeState::PartlyUpheld, _) => Tone::Good,
        _ => Tone::Plain,
    };
    (tone, dispute_state_in_words(dispute.state()))
}

pub(super) async fn list(visit: &Visit) -> Shown {
    type Row = v1::Dispute;
    let mut api = visit.api();
    let request = v1::ListDisputesRequest {
        contract: visit.asked("contract").to_owned(),
        show_decided: true,
        ..Default::default()
    };
    let mut rows = all_pages!(api.list_disputes(request).disputes);
    // Of those that wait, the oldest come first. Of the rest, the newest.
    rows.sort_by_key(|row| {
        if row.is_decided() { (Tone::Plain, -row.id) } else { (state_of(visit, row).0, row.id) }
    });

    let last_time = |row: &Row| row.history.last().and_then(|step| step.time);
    let heading =
        |row: &Row| link(&links::dispute(row.id), &format!("Dispute {}", row.id), dispute_subject(row));
    let mut columns = vec![
        Column::plain("Dispute", heading).ordered(|row| row.id),
        Column::text("Month", |row: &Row| row.period.clone()).shown(|row| html! { (month(&row.period)) }),
        Column::text("State", |row| state_of(visit, row).1.to_owned())
            .shown(|row| badge(state_of(visit, row))),
        Column::number("Asked", |row: &Row| row.amount.clone(), figure)
            .shown(|row| html! { (money(&row.amount, &row.currency_code)) }),
        Column::number("Upheld", |row: &Row| row.upheld_amount().to_owned(), figure),
        Column::text("Last step", move |row| from_now(last_time(row)))
            .ordered(move |row| instant_of(last_time(row)).map_or(0, |it| it.millis())),
    ];
    if visit.is_staff() {
        columns.insert(
            1,
            Column::text("Customer", |row: &Row| name_of(&row.customer, &row.contract).to_owned()),
        );
    }
    let list = List::new(["dispute", "disputes"], columns)
        .search(|row| format!("{} {} {} {}", row.id, row.customer, row.contract, dispute_subject(row)))
        .filter(("state", "State"), |row| state_of(visit, row).1.to_owned(), str::to_owned)
        .filter(("month", "Month"), |row| row.period.clone(), |period| month(period));
    let lead = if visit.is_staff() {
        "Customers' queries and claims. Those that wait for you come first."
    } else {
        "To query a charge, open its line on a statement."
    };
    Frame::new("disputes", "Disputes")
        .lead(lead)
        .show(visit, &html! { section.card { (list.show(visit, &rows, "There has been no dispute.")) } })
}

pub(super) async fn one(visit: &Visit) -> Shown {
    let request = v1::GetDisputeRequest { id: visit.number("id") };
    let dispute = visit.api().get_dispute(request).await?.into_inner().dispute.unwrap_or_default();
    let currency = &dispute.currency_code;
    let mut figures =
        vec![Tile::new("Asked for", figure(&dispute.amount), currency, dispute_subject(&dispute))];
    figures.extend(
        dispute
            .upheld_amount
            .as_ref()
            .map(|amount| Tile::new("Upheld", figure(amount), currency, "").marked(Tone::Good, true)),
    );

    let next = next_steps(visit, &dispute).await?;
    let is_open = !dispute.is_decided();
    let content = html! {
        (tiles(figures))
        @if !next.is_empty() { section.card aria-label="Where it stands" { (tasks(next, "")) } }
        div.columns {
            div {
                (card("History", &history(&dispute)))
                @if is_open && visit.is_writer() && dispute.approval_id.is_none() { (card("Decide", &decide_dispute_form(visit, &dispute))) }
                @if is_open && visit.may_dispute() { (card("Write a message", &reply_form(visit, &dispute))) }
            }
            div { (evidence(visit, &dispute).await?) }
        }
    };
    Frame::new("disputes", format!("Dispute {}", dispute.id))
        .badge(badge(state_of(visit, &dispute)))
        .lead(format!("{}, about {}.", name_of(&dispute.customer, &dispute.contract), month(&dispute.period)))
        .under("Disputes", address("disputes", &[]))
        .show(visit, &content)
}

async fn next_steps(visit: &Visit, dispute: &v1::Dispute) -> Result<Vec<Task>, Status> {
    let mut all = Vec::from_iter(dispute.warnings.iter().map(|warning| Task {
        tone: Tone::Warning,
        words: readable(warning),
        action: None,
    }));
    all.extend(dispute.approval_id.map(|id| Task {
        tone: Tone::Busy,
        words:
            "A decision to uphold it waits for a second person. The customer does not see it yet.".to_owned(),
        action: Some(("See the approval", links::approval(id))),
    }));
    if let Some(number) = dispute.credit_statement_number {
        let request = v1::GetStatementRequest { number, ..Default::default() };
        let carrier = visit.api().get_statement(request).await?.into_inner().statement.unwrap_or_default();
        let (words, label) = if carrier.corrections_only {
            (format!("Its credit note is statement {number}."), "Open the credit note")
        } else {
            (
                format!("The credit is on statement {number}, for {}.", month(&carrier.period)),
                "Open the statement",
            )
        };
        all.push(Task { tone: Tone::Good, words, action: Some((label, links::numbered(number))) });
    } else if dispute.upheld_amount.is_some() {
        let issue = address(
            "close/issue",
            &[("contract", &dispute.contract), ("corrections", "1"), ("back", &visit.here(&[]))],
        );
        let action = (visit.is_writer() && dispute.statement_number.is_some())
            .then_some(("Issue a credit note", issue));
        all.push(Task {
            tone: Tone::Good,
            words: "The credit comes off the next statement.".to_owned(),
            action,
        });
    }
    Ok(all)
}

fn history(dispute: &v1::Dispute) -> Markup {
    html! {
        ol.history {
            @for step in &dispute.history {
                li.customer[step.by_customer].internal[step.is_internal()] {
                    p { b { (text(&step.actor)) } " " (text(&dispute_step_in_words(step, &dispute.currency_code))) }
                    small {
                        @if step.by_customer { "Customer" } @else { "Provider" } " · " (time(step.time, &dispute.time_zone)) " " (dispute.time_zone)
                        @if step.is_internal() { " · not shown to the customer" }
                        @if step.evidence.is_some() { " · with a comparison of logs" }
                    }
                    @if !step.text.is_empty() { blockquote { (message(&step.text)) } }
                    @for caution in &step.cautions { p.note { "Accepted, and not shown to the customer: " (readable(caution)) } }
                }
            }
        }
    }
}

/// What the ledger has on the matter, and then what was attached.
async fn evidence(visit: &Visit, dispute: &v1::Dispute) -> Result<Markup, Status> {
    let asked = match dispute.statement_number {
        Some(number) => v1::GetStatementRequest { number, ..Default::default() },
        None => v1::GetStatementRequest {
            contract: dispute.contract.clone(),
            period: dispute.period.clone(),
            ..Default::default()
        },
    };
    // A draft may have gone since, with its contract's term.
    let statement = match visit
        .api()
        .get_statement(v1::GetStatementRequest { with_incidents: true, ..asked.clone() })
        .await
    {
        Err(status) if status.code() == Code::NotFound => None,
        answer => answer?.into_inner().statement,
    };
    let line_id = if dispute.sla_claim { "downtime_credit" } else { &dispute.line_id };
    let line = statement.iter().flat_map(|statement| &statement.lines).find(|line| line.id == line_id);
    let request = v1::ExplainLineRequest {
        statement: Some(asked),
        line_id: line_id.to_owned(),
        page_size: 1,
        ..Default::default()
    };
    let steps =
        if line.is_some() { visit.api().explain_line(request).await?.into_inner().steps } else { Vec::new() };

    Ok(html! {
        @if let Some(statement) = &statement {
            (card("What the ledger has", &ledger_side(statement, line, &steps)))
            @if dispute.sla_claim || !statement.incidents.is_empty() {
                section.card.narrow { h2 { "Outages" } (incident_table(visit, statement, "")) }
            }
        }
        @for step in &dispute.history {
            @if let Some(comparison) = &step.evidence {
                section.card.narrow { h2 { "Logs compared by " (text(&step.actor)) } (attached(dispute, comparison)) }
            }
        }
    })
}

fn ledger_side(statement: &v1::Statement, line: Option<&v1::Line>, steps: &[String]) -> Markup {
    let naming = Naming::of(statement);
    let currency = &statement.currency_code;
    let used = statement.hours.clone().unwrap_or_default();
    html! {
        @if let Some(line) = line {
            h3 { (text(&line.description)) ": " (money(&line.amount, currency)) }
            p { (text(&trimmed(&line.clause))) }
            ul.steps { @for step in steps.iter().take(DIFFERENCES_SHOWN_MAX) { li { (text(&trimmed(step))) } } }
        }
        (details([
            ("Charged in the month", money(statement.money.as_ref().map_or("", |money| &money.gross), currency)),
            ("Billed hours", hours(&used.billable)),
            ("Down", hours(&used.down)),
            ("Not observed", hours(&used.unobserved)),
        ]))
        div.actions {
            @if let Some(line) = line { a.button href=(naming.address("line", &[("line", &line.id)])) { "The line in full" } }
            a.button href=(naming.address("statement", &[])) { "The statement" }
            a.button href=(links::map(&statement.contract, &statement.period, &[])) { "GPUs by hour" }
        }
    }
}

fn attached(dispute: &v1::Dispute, comparison: &v1::Comparison) -> Markup {
    let mut summary = Sheet::default();
    comparison_summary(&mut summary, comparison);
    let zone = &dispute.time_zone;
    let row = |found: &v1::Difference| {
        html! {
            div {
                dt {
                    a href=(links::map(&dispute.contract, &dispute.period, &[("node", &found.node), ("gpu", &found.gpu)])) { (text(&difference_place(found))) }
                    small { (readable(difference_in_words(&found.kind))) ", " (time(found.start_time, zone)) " to " (time(found.end_time, zone)) }
                }
                dd { (text(&money(&found.amount, &dispute.currency_code))) small { (hours(&found.hours)) " GPU-hours" } }
            }
        }
    };
    let (first, rest) =
        comparison.differences.split_at(comparison.differences.len().min(DIFFERENCES_SHOWN_MAX));
    html! {
        p.note { "These figures are the sender's word. The ledger does not have the logs." }
        (blocks(&summary.blocks))
        dl.rows { @for found in first { (row(found)) } }
        @if !rest.is_empty() { p.note { "And " (counted(rest.len(), "smaller difference")) ", which gpuledger disputes show lists as JSON." } }
    }
}
