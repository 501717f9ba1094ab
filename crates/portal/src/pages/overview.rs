//! The first page: a customer's home, what needs the provider's staff, or what to do with an empty ledger.

use std::time::Duration;

use gpuledger_api::v1::{self, Role};
use gpuledger_core::{MINUTE, Period, SECOND};
use gpuledger_render::sheet::{brief_percent, counted};
use maud::{Markup, html};
use tokio::time::Instant;
use tonic::Status;

use super::audit::{audit_of, changes_of};
use super::bills::{contracts, home_of};
use super::hardware::{fleet_figures, troubled_node_count};
use super::month_end::{State, dry_run, outages_in, waiting_approvals};
use super::{links, report};
use crate::layout::Frame;
use crate::layout::parts::{Task, Tile, Tone, card, tasks, text, tiles};
use crate::layout::words::{count, exact_hours, figure, from_now, hours, month, percent};
use crate::web::{Shown, Visit, address, all_pages, directory};

/// The page does not wait longer than this for the figures of the whole ledger.
const FIGURES_TIME: Duration = Duration::from_millis(250);
const KEPT: i64 = 10 * SECOND;

pub(super) async fn page(visit: &Visit) -> Shown {
    match visit.caller.token.as_ref().map(|token| token.contracts.as_slice()) {
        Some([only]) => return home_of(visit, only).await,
        _ if !visit.is_staff() => return contracts(visit).await,
        _ => {}
    }
    let request = v1::ListContractsRequest { page_size: 1, ..Default::default() };
    if visit.api().list_contracts(request).await?.into_inner().contracts.is_empty() {
        return Frame::new("", "Welcome")
            .lead("This ledger has no contract yet. Three steps lead to the first statement.")
            .show(visit, &first_steps(visit));
    }

    let last_month = Visit::this_month().previous();
    let deadline = Instant::now() + FIGURES_TIME;
    let mut to_do = waiting(visit, last_month).await?;
    let figures = headlines(visit, last_month, deadline, &mut to_do).await;
    let content = html! {
        (tiles(figures))
        (card("Needs attention", &tasks(to_do, "Nothing needs attention.")))
        div.columns { @for (title, links) in shortcuts(visit) { (card(title, &links)) } }
    };
    Frame::new("", "Overview").show(visit, &content)
}

async fn waiting(visit: &Visit, last_month: Period) -> Result<Vec<Task>, Status> {
    let mut api = visit.api();
    let mut all = Vec::new();
    let mut add = |total: usize, tone, words: String, action| {
        all.extend((total > 0).then_some(Task { tone, words, action: Some(action) }))
    };

    let approvals = waiting_approvals(visit).await?;
    let oldest = from_now(approvals.first().and_then(|approval| approval.propose_time));
    let words =
        format!("{} to approve or reject. The oldest came {oldest}.", counted(approvals.len(), "change"));
    add(approvals.len(), Tone::Warning, words, ("Approvals", address("approvals", &[])));

    let disputes = all_pages!(api.list_disputes(v1::ListDisputesRequest::default()).disputes);
    let open_count = disputes.iter().filter(|dispute| dispute.state() == v1::DisputeState::Open).count();
    add(
        open_count,
        Tone::Warning,
        format!("{} to answer.", counted(open_count, "dispute")),
        ("Disputes", address("disputes", &[])),
    );

    for period in [last_month, last_month.next()] {
        let outage_count =
            outages_in(visit, period).await?.iter().filter(|outage| outage.is_unclassified).count();
        let words = format!("{} of {} to classify.", counted(outage_count, "outage"), month(period));
        add(
            outage_count,
            Tone::Warning,
            words,
            ("Outages", address("outages", &[("period", &period.to_string())])),
        );
    }
    let node_count = troubled_node_count(visit).await?;
    let words =
        format!("{} with a collector that is silent, behind or in trouble.", counted(node_count, "node"));
    add(node_count, Tone::Warning, words, ("Collectors", address("collectors", &[])));
    Ok(all)
}

/// The figures that are at hand by `deadline`. Asking for the others gets their pages ready.
async fn headlines(visit: &Visit, last_month: Period, deadline: Instant, to_do: &mut Vec<Task>) -> Vec<Tile> {
    let recent_month = Visit::month_with_data();
    let pending = |label: &str| Tile::new(label, "…", "", "Still being worked out. Load the page again.");
    let close = dry_run(visit, last_month, "").by(deadline, KEPT).await;
    let audit = audit_of(visit, last_month, true).by(deadline, KEPT).await;
    let fleet = fleet_figures(visit, recent_month).by(deadline, KEPT).await;
    if visit.asked("fresh").is_empty() {
        let now = Instant::now();
        directory(visit).by(now, MINUTE).await;
        changes_of(visit, last_month).by(now, 10 * MINUTE).await;
        report::figures(visit, [&recent_month.to_string(), "", "", "", ""].map(str::to_owned))
            .by(now, 10 * MINUTE)
            .await;
    }

    let label = format!("Closed, {}", month(last_month));
    let mut all = match close.as_ref().map(|found| found.value.as_ref()) {
        Some(v1::ClosePeriodResponse { results, totals, .. }) => {
            let stuck_count = State::count(&[State::Blocked, State::HeldBack], results);
            let ready_count = State::count(&[State::Ready, State::Warned], results);
            for (total, tone, what) in
                [(stuck_count, Tone::Bad, "cannot close"), (ready_count, Tone::Busy, "can close")]
            {
                let words = format!("{} {what} {}.", counted(total, "contract"), month(last_month));
                to_do.extend((total > 0).then(|| Task {
                    tone,
                    words,
                    action: Some(("Close", address("close", &[]))),
                }));
            }
            let closed_count = State::count(&[State::Closed], results);
            let closed = Tile::new(
                label,
                count(closed_count),
                &format!("of {}", count(results.len())),
                format!("{} ready.", count(ready_count)),
            );
            let largest = totals.iter().max_by_key(|totals| totals.statement_count);
            let net = largest.map(|totals| {
                Tile::new(
                    format!("Net, {}", month(last_month)),
                    figure(&totals.net),
                    &totals.currency_code,
                    "Of those that are ready or closed.",
                )
            });
            [closed].into_iter().chain(net).map(|tile| tile.to(address("close", &[]))).collect()
        }
        None => vec![pending(&label).to(address("close", &[]))],
    };

    let label = format!("Active, {}", month(last_month));
    let active = audit.map_or(pending(&label), |audit| {
        let [active, billed] = audit.value.fleet.active_of_billed();
        let at_risk: i64 = audit
            .value
            .groups
            .iter()
            .filter(|group| group.at_risk)
            .map(|group| group.finding_count - group.acknowledged_count)
            .sum();
        let action = Some(("Findings", address("findings", &[("risk", "At risk")])));
        let words =
            format!("{} of {} may mean a wrong bill.", counted(at_risk, "finding"), month(last_month));
        to_do.extend((at_risk > 0).then_some(Task { tone: Tone::Warning, words, action }));
        let share =
            Some(percent(&active, &billed)).filter(|share| !share.is_empty()).unwrap_or("0%".to_owned());
        Tile::new(&label, share, "of billed hours", format!("{} GPU-hours.", exact_hours(&active)))
    });
    all.push(active.to(address("audit", &[])));

    let label = format!("Fleet billed, {}", month(recent_month));
    let billed = fleet.map_or(pending(&label), |found| {
        let fleet = &found.value.fleet;
        let share = brief_percent(fleet.utilization.as_ref().and_then(|ratios| ratios.billable.as_ref()));
        let available = hours(fleet.hours.as_ref().map_or("", |hours| &hours.available));
        Tile::new(
            &label,
            share.unwrap_or("0%".to_owned()),
            "of available",
            format!("Of {available} GPU-hours."),
        )
    });
    all.push(billed.to(address("fleet", &[])));
    all
}

/// The ways through the portal, with the visitor's own first.
fn shortcuts(visit: &Visit) -> [(&'static str, Markup); 2] {
    let list = |entries: [(&str, &str, &str); 4]| {
        html! {
            ol.route { @for (page, label, words) in entries { li { a href=(address(page, &[])) { (label) } small { (words) } } } }
        }
    };
    let month_end = list([
        ("outages", "Classify the outages", "Their causes decide the SLA credits."),
        ("disputes", "Answer the disputes", "What is upheld leads to a credit note."),
        ("approvals", "Decide the approvals", "A large change needs a second person."),
        ("close", "Mend what blocks, and close", "With totals, and the change against last month."),
    ]);
    let audit = list([
        (
            "audit",
            "Follow reserved hours to active ones",
            "For the fleet and each contract, with their money.",
        ),
        ("findings", "Go through the findings", "Each has its own evidence."),
        ("changes", "Check the manual changes", "With who proposed and who approved each."),
        ("sample", "Draw a sample of lines", "As a workbook, with its evidence."),
    ]);
    let mut both = [("To end a month", month_end), ("To audit a month", audit)];
    if visit.role() == Role::Auditor {
        both.reverse();
    }
    both
}

fn first_steps(visit: &Visit) -> Markup {
    let server = &visit.server_url;
    let token =
        if visit.caller.token.is_some() { " With your token in GPULEDGER_TOKEN, run:" } else { " Run:" };
    html! {
        (card("1. Describe your cloud", &html! {
            p { "This writes example files of contracts, prices, GPUs and allocations. Put your own in their place." }
            pre tabindex="0" { "gpuledger init books" }
        }))
        (card("2. Import it", &html! {
            p { "Nothing is stored unless every file can be read." (token) }
            pre tabindex="0" { "gpuledger import books --server " (text(server)) }
            @if visit.is_writer() { p { "Or " a href=(links::new_record(visit, "contracts", &[])) { "add one contract here" } "." } }
        }))
        (card("3. Meter the GPUs", &html! {
            p { "A bill needs no samples, but showing how busy the GPUs were does. On each node, run:" }
            pre tabindex="0" { "gpuledger collect --spool spool --server " (text(server)) }
        }))
        p.note { "To look around a full ledger first, run " code { "gpuledger demo --serve --listen 127.0.0.1:7421" } "." }
    }
}
