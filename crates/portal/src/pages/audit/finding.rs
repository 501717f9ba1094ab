//! One finding with its own evidence: the worst GPUs, their timeline, and the records behind it.

use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_render::sheet::counted;
use maud::{Markup, html};
use tonic::{Code, Status};

use super::figures::audit_of;
use super::findings::state;
use crate::forms::acknowledge_form;
use crate::layout::parts::{Tile, age, badge, card, details, message, text, tiles};
use crate::layout::words::{figure, hours, is_zero, month, readable, time};
use crate::layout::{Frame, kind_in_words};
use crate::pages::hardware::map;
use crate::pages::links;
use crate::pages::month_end::{Trouble, remedies};
use crate::pages::records::{latest_versions, record_rows};
use crate::web::{Shown, Visit, address};

const TIMELINE_GPUS_MAX: usize = 8;

pub(crate) async fn finding(visit: &Visit) -> Shown {
    let id = visit.asked("id");
    // A finding's id begins with its period.
    let period: Period = id
        .split('/')
        .next()
        .unwrap_or_default()
        .parse()
        .map_err(|_| Status::not_found("there is no such finding"))?;
    let period_text = period.to_string();
    let found = audit_of(visit, period, true).get().await?;
    let audit = found.value.as_ref();
    let all_findings = address("findings", &[("period", &period_text)]);
    let Some(finding) = audit.findings.iter().find(|finding| finding.id == id) else {
        let content = html! { (age(visit, &found)) p.empty { "The audit of " (month(period)) " does not have this finding, or no longer does." } };
        return Frame::new("findings", "No such finding")
            .under("Findings", all_findings)
            .show(visit, &content);
    };

    // A finding may name a contract that does not exist.
    let contract = audit.gap_of(finding.contract()).map_or("", |gap| &gap.contract);
    let records = latest_versions(visit, &finding.facts).await?;
    let trouble = Trouble {
        kind: &finding.kind,
        period: &period_text,
        contract: finding.contract(),
        currency_code: if contract.is_empty() { "" } else { finding.currency_code() },
        subjects: &finding.gpus,
        times: [finding.start_time, finding.end_time],
        audit_id: id,
        records: &records,
    };
    let is_settled = finding.acknowledgement.is_some() && !finding.grown;
    let content = html! {
        (age(visit, &found))
        (tiles(figures(finding)))
        (details([
            ("Customer", audit.name_of(finding.contract()).to_owned()),
            ("From, UTC", time(finding.start_time, "UTC")),
            ("To", time(finding.end_time, "UTC")),
        ]))
        (card("What to do", &html! { p { (readable(&finding.next_step)) } div.actions { (remedies(visit, &trouble)) } }))
        @if !finding.evidence.is_empty() {
            (card("Evidence", &html! { ul.steps { @for sentence in &finding.evidence { li { (readable(sentence)) } } } }))
        }
        @if let Some(timeline) = timeline(visit, finding, contract, &period_text).await? { (card("Timeline", &timeline)) }
        @if !records.is_empty() {
            (card("The records behind it", &html! {
                (record_rows(visit, &records))
                @if finding.facts.len() > records.len() { p.note { "These are the first " (records.len()) "." } }
            }))
        }
        @if let Some(given) = &finding.acknowledgement { (card("Acknowledged", &acknowledgement(given, finding.grown))) }
        @if visit.is_operator() && !is_settled { (card("Acknowledge it", &acknowledge_form(visit, id))) }
    };
    let actions = html! {
        @if !contract.is_empty() {
            a.button href=(links::statement(contract, &period_text)) { "The statement" }
            a.button href=(address("audit", &[("period", &period_text), ("contract", contract)])) { "The contract's bridge" }
        }
    };
    Frame::new("findings", kind_in_words(&finding.kind))
        .badge(badge(state(audit, finding)))
        .lead(readable(&finding.summary))
        .under(format!("Findings of {}", month(period)), all_findings)
        .actions(actions)
        .show(visit, &content)
}

fn figures(finding: &v1::AuditFinding) -> Vec<Tile> {
    let mut all = Vec::from_iter(
        finding
            .amount
            .as_ref()
            .map(|amount| Tile::new("At stake", figure(amount), finding.currency_code(), "")),
    );
    if !is_zero(&finding.hours) {
        let gpus = if finding.gpu_count == 0 {
            String::new()
        } else {
            format!("On {}.", counted(finding.gpu_count, "GPU"))
        };
        all.push(Tile::new("Time", hours(&finding.hours), "GPU-hours", gpus));
    }
    all
}

fn acknowledgement(given: &v1::Acknowledgement, has_grown: bool) -> Markup {
    html! {
        p { "By " (text(&given.actor)) ", " (time(given.time, "UTC")) " UTC, at " (hours(&given.hours)) " GPU-hours." @if has_grown { " It has grown since." } }
        blockquote { (message(&given.note)) }
    }
}

/// The month of the finding's worst GPUs or, for an unused reservation, of its contract. Other findings have none.
async fn timeline(
    visit: &Visit,
    finding: &v1::AuditFinding,
    contract: &str,
    period: &str,
) -> Result<Option<Markup>, Status> {
    let mut api = visit.api();
    let asked = v1::GetHeatMapRequest {
        period: period.to_owned(),
        contract: contract.to_owned(),
        ..Default::default()
    };
    if finding.kind == "reserved_unallocated" {
        let whole = api.get_heat_map(asked.clone()).await?.into_inner();
        return Ok(Some(map(&v1::GetHeatMapResponse { rows: Vec::new(), ..whole }, &asked)));
    }

    let worst = finding.worst_gpus.iter().map(|part| &part.gpu);
    let gpus: Vec<String> =
        if finding.worst_gpus.is_empty() { finding.gpus.clone() } else { worst.cloned().collect() };
    if gpus.is_empty() {
        return Ok(None);
    }
    let only_gpus = Vec::from_iter(gpus.into_iter().take(TIMELINE_GPUS_MAX));
    let mut answer =
        match api.get_heat_map(v1::GetHeatMapRequest { gpus: only_gpus.clone(), ..asked.clone() }).await {
            Err(status) if status.code() == Code::InvalidArgument => return Ok(None),
            answer => answer?.into_inner(),
        };
    answer.rows.sort_by_key(|row| only_gpus.iter().position(|gpu| *gpu == row.first_gpu));
    let which = if finding.worst_gpus.is_empty() { "first" } else { "worst" };
    Ok((!answer.rows.is_empty()).then(|| html! {
        (map(&answer, &asked))
        @if finding.gpu_count > answer.rows.len() as i64 {
            p.note { "These are the " (which) " " (answer.rows.len()) " of " (counted(finding.gpu_count, "GPU")) "." }
        }
    }))
}
