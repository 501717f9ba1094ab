//! A month's close as it would go now: its totals, how they moved, and each contract's state.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use gpuledger_api::v1::{self, CloseOutcome};
use gpuledger_core::{Period, exact};
use gpuledger_render::sheet::{counted, number};
use maud::{Markup, html};
use tonic::{Code, Status};

use super::approvals::waiting_approvals;
use super::blockers::finding_card;
use super::outages::outages_in;
use crate::layout::parts::{Task, Tile, Tone, age, badge, card, link, tasks, text, tiles};
use crate::layout::words::{count, figure, is_zero, money, month, printed, sentence, signed};
use crate::layout::{Column, Frame, List, kind_in_words};
use crate::pages::links;
use crate::web::{Directory, Figures, Shown, Visit, address, all_pages, directory};

/// The page shows no more of the loose ends of no contract than this.
const LOOSE_ENDS_MAX: usize = 5;

/// In order of how much each needs a look.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Blocked,
    /// Only loose ends block it, such as a change that waits for approval.
    HeldBack,
    Warned,
    Ready,
    Running,
    Closed,
    NoStatement,
}

impl State {
    pub(crate) fn of(result: &v1::CloseResult) -> Self {
        let is_loose_end = |finding: &v1::Finding| finding.audit_id.is_some() || finding.remedy.is_empty();
        match result.outcome() {
            CloseOutcome::Blocked
                if result.blockers.iter().any(|finding| finding.kind == "period_running") =>
            {
                Self::Running
            }
            CloseOutcome::Blocked if result.blockers.iter().all(is_loose_end) => Self::HeldBack,
            CloseOutcome::Blocked => Self::Blocked,
            CloseOutcome::Closed if result.warnings.is_empty() => Self::Ready,
            CloseOutcome::Closed => Self::Warned,
            CloseOutcome::AlreadyClosed => Self::Closed,
            CloseOutcome::NoStatement | CloseOutcome::Skipped | CloseOutcome::Unspecified => {
                Self::NoStatement
            }
        }
    }

    pub(super) fn words(self) -> (Tone, &'static str) {
        match self {
            Self::Blocked => (Tone::Bad, "Blocked"),
            Self::HeldBack => (Tone::Warning, "Held back"),
            Self::Warned => (Tone::Warning, "Ready, with a warning"),
            Self::Ready => (Tone::Busy, "Ready"),
            Self::Running => (Tone::Plain, "Still running"),
            Self::Closed => (Tone::Good, "Closed"),
            Self::NoStatement => (Tone::Plain, "No statement"),
        }
    }

    /// How many of `results` are in any of `states`.
    pub(crate) fn count(states: &[Self], results: &[v1::CloseResult]) -> usize {
        results.iter().filter(|result| states.contains(&Self::of(result))).count()
    }
}

/// A strict close that closes nothing, of one `contract` or, if that is empty, of all.
pub(crate) fn dry_run(visit: &Visit, period: Period, contract: &str) -> Figures<v1::ClosePeriodResponse> {
    let request = v1::ClosePeriodRequest {
        period: period.to_string(),
        contract: contract.to_owned(),
        validate_only: true,
        strict: true,
        skip_empty: !visit.asked("skip_empty").is_empty(),
        ..Default::default()
    };
    visit.figures(&format!("close {request:?}"), move |mut api| {
        let request = request.clone();
        async move { Ok(api.close_period(request).await?.into_inner()) }
    })
}

pub(crate) async fn close(visit: &Visit) -> Shown {
    let period = visit.period_or_last()?;
    let period_text = period.to_string();
    let frame = Frame::new("close", "Close").month(period);
    let issue =
        address("close/issue", &[("period", &period_text), ("skip_empty", visit.asked("skip_empty"))]);
    let found = match dry_run(visit, period, "").get().await {
        Err(status) if status.code() == Code::FailedPrecondition => {
            let action = visit.is_operator().then_some(("Close all the same", issue));
            let words = sentence(status.message());
            return frame.show(
                visit,
                &html! { section.card { (tasks(vec![Task { tone: Tone::Bad, words, action }], "")) } },
            );
        }
        other => other?,
    };
    let v1::ClosePeriodResponse { results, loose_ends, totals, .. } = found.value.as_ref();
    if results.is_empty() && loose_ends.is_empty() {
        return frame.show(
            visit,
            &html! { p.empty { "No contract bills " (month(period)) ", so there is nothing to close." } },
        );
    }
    let names = directory(visit).get().await?.value;

    let mut cards = Vec::new();
    for finding in loose_ends.iter().take(LOOSE_ENDS_MAX) {
        cards.push(finding_card(visit, finding, (&period_text, None), Tone::Bad).await?);
    }
    let tile = |label, states: &[State], tone, detail| {
        let total = State::count(states, results);
        Tile::new(label, count(total), &format!("of {}", counted(results.len(), "contract")), detail)
            .marked(tone, total > 0)
    };
    let content = html! {
        (age(visit, &found))
        (tiles([
            tile("Blocked", &[State::Blocked], Tone::Bad, "Their statements would be wrong."),
            tile("Held back", &[State::HeldBack], Tone::Warning, "Something may still change them."),
            tile("Ready", &[State::Ready, State::Warned], Tone::Busy, "They can be issued now."),
            tile("Closed", &[State::Closed], Tone::Good, "Numbered and signed."),
        ]))
        (card("Before you close", &tasks(checklist(visit, period, results).await?, "No outage, approval or dispute waits.")))
        @for card in &cards { (card) }
        @if loose_ends.len() > LOOSE_ENDS_MAX {
            p { a href=(address("findings", &[("period", &period_text), ("risk", "At risk")])) { (loose_ends.len() - LOOSE_ENDS_MAX) " more findings hold up the close." } }
        }
        (card("Contracts", &contract_list(visit, period, results, &names)))
        div #totals { @for of_currency in totals { (totals_card(of_currency, &names)) } }
    };

    let ready_count = State::count(&[State::Ready, State::Warned], results);
    let actions = html! {
        @if visit.is_writer() && ready_count > 0 { a.button.primary href=(issue) { "Close " (counted(ready_count, "contract")) } }
        @if !totals.is_empty() { a.button href="#totals" { "Totals" } }
        @if visit.asked("skip_empty").is_empty() { a.button href=(visit.here(&[("skip_empty", "1")])) { "Leave out empty statements" } }
        @else { a.button href=(visit.here(&[("skip_empty", "")])) { "Include empty statements" } }
    };
    frame.actions(actions).show(visit, &content)
}

async fn checklist(visit: &Visit, period: Period, results: &[v1::CloseResult]) -> Result<Vec<Task>, Status> {
    let period_text = period.to_string();
    let mut api = visit.api();
    let outage_count =
        outages_in(visit, period).await?.iter().filter(|outage| outage.is_unclassified).count();
    let disputes = all_pages!(api.list_disputes(v1::ListDisputesRequest::default()).disputes);
    let all = [
        (
            outage_count,
            "outage",
            "to classify",
            ("Classify", address("outages", &[("period", &period_text)])),
        ),
        (
            waiting_approvals(visit).await?.len(),
            "change",
            "to approve or reject",
            ("See them", address("approvals", &[])),
        ),
        (disputes.len(), "dispute", "to decide", ("See them", address("disputes", &[]))),
    ];
    let task = |(count, noun, what, action)| Task {
        tone: Tone::Warning,
        words: format!("{} {what}.", counted(count, noun)),
        action: Some(action),
    };
    let mut tasks = Vec::from_iter(all.into_iter().filter(|(count, ..)| *count > 0).map(task));
    if State::count(&[State::Running], results) > 0 {
        tasks.push(Task {
            tone: Tone::Plain,
            words: "A contract can close once its billing month is over.".to_owned(),
            action: None,
        });
    }
    Ok(tasks)
}

fn contract_list(visit: &Visit, period: Period, results: &[v1::CloseResult], names: &Directory) -> Markup {
    type Row = v1::CloseResult;
    let mut rows = Vec::from_iter(results);
    rows.sort_by_cached_key(|row| (State::of(row), Reverse(exact::parse_decimal(row.due()).ok())));

    let previous = &period.previous().to_string();
    let previous_due = |row: &Row| {
        let mut statements = names.get(&row.contract)?.statements.iter();
        statements.find(|each| each.period == *previous && !each.corrections_only)?.due.clone()
    };
    let change = move |row: &Row| match (&row.due, previous_due(row)) {
        (Some(due), Some(before)) => printed(&(number(due) - number(&before)), &row.currency_code),
        _ => String::new(),
    };
    let heading = |row: &Row| {
        let own = [
            ("contract", row.contract.as_str()),
            ("period", &period.to_string()),
            ("skip_empty", visit.asked("skip_empty")),
        ];
        link(&address("close/contract", &own), names.name(&row.contract), &row.contract)
    };
    let state = |row: &Row| {
        let in_words = |finding: &v1::Finding| match finding.remedy.as_str() {
            "" => "A finding that belongs to no contract".to_owned(),
            _ => kind_in_words(&finding.kind),
        };
        let kinds = BTreeSet::from_iter(row.blockers.iter().chain(&row.warnings).map(in_words));
        html! {
            (badge(State::of(row).words()))
            @if let Some(number) = row.number { small { "Statement " (number) } }
            @else if State::of(row) != State::Running { @for kind in kinds { small { (kind) } } }
        }
    };
    let columns = vec![
        Column::text("Customer", |row: &Row| names.name(&row.contract).to_owned()).shown(heading),
        Column::plain("State", state).ordered(|row| State::of(row) as i64),
        Column::number("Due", |row: &Row| row.due().to_owned(), figure)
            .shown(|row| html! { (money(row.due(), &row.currency_code)) }),
        Column::number("Against last month", change, signed),
    ];
    List::new(["contract", "contracts"], columns)
        .search(|row| format!("{} {}", names.name(&row.contract), row.contract))
        .filter(("state", "State"), |row| State::of(row).words().1.to_owned(), str::to_owned)
        .show(visit, rows, "No contract bills this month.")
}

/// A list of amounts that leaves out those of zero, unless they are totals.
fn sums(rows: &[(&str, String, bool)]) -> Markup {
    let is_shown = |(_, amount, is_total): &&(&str, String, bool)| *is_total || !is_zero(amount);
    html! { dl.rows { @for (label, amount, is_total) in rows.iter().filter(is_shown) { div.total[*is_total] { dt { (label) } dd { (amount) } } } } }
}

fn totals_card(totals: &v1::CloseTotals, names: &Directory) -> Markup {
    let currency = &totals.currency_code;
    let less = |amount: &str| signed(&printed(&-number(amount), currency));
    let own = sums(&[
        ("Charged", figure(&totals.gross), true),
        ("Credits and concessions", less(&totals.credits), false),
        ("Shortfalls and one-off charges", signed(&totals.other), false),
        ("Net", figure(&totals.net), true),
        ("Paid from prepayments", less(&totals.prepaid), false),
        ("Corrections of earlier months", signed(&totals.corrections), false),
        ("Due", money(&totals.due, currency), true),
    ]);
    let against = |moved: &v1::Movement| {
        html! {
            (sums(&[
                ("Net last month", figure(&moved.previous_net), true),
                ("More or less use", signed(&moved.volume), false),
                ("Other rates", signed(&moved.price), false),
                ("Credits", signed(&moved.credits), false),
                ("Shortfalls and one-off charges", signed(&moved.other), false),
                ("Net this month", money(&moved.net, currency), true),
            ]))
            h3 { "Who moved most" }
            dl.rows {
                @for mover in &totals.largest_movements {
                    div {
                        dt { a href=(links::statement(&mover.contract, &totals.period)) { (text(names.name(&mover.contract))) } }
                        dd { (signed(&printed(&(number(&mover.net) - number(&mover.previous_net)), currency))) }
                    }
                }
            }
        }
    };
    html! {
        div.columns {
            (card(&format!("Totals in {currency}"), &html! {
                (own)
                p.note { "This counts what is ready or closed: " (counted(totals.statement_count, "statement")) ". The rest are left out, from last month too." }
            }))
            @if let Some(moved) = &totals.movement { (card(&format!("Against last month, in {currency}"), &against(moved))) }
        }
    }
}
