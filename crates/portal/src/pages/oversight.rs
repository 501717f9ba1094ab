//! What operators and auditors see: the fleet, its collectors, findings, and the close.

use gpuledger_api::v1::{self, CloseOutcome};
use gpuledger_render::sheet::html::blocks;
use gpuledger_render::sheet::{
    Answer, Block, Row, Sheet, Surface, brief, brief_percent, counted, grouped, some_of, tenths, window,
};
use maud::html;

use super::{heat, statements};
use crate::frame;
use crate::visit::{Shown, Visit, address};

const NAMES_MAX: usize = 4;

fn answer(question: &'static str, figure: String, unit: &str, detail: String) -> Answer {
    Answer { question, figure, unit: unit.to_owned(), detail }
}

pub(super) async fn fleet(visit: &mut Visit) -> Shown {
    let period = visit.period()?;
    let request = v1::GetFleetRequest { first_period: period.to_string(), ..Default::default() };
    let v1::GetFleetResponse { fleet, as_of } = visit.api.get_fleet(request).await?.into_inner();
    let request = v1::GetHeatMapRequest { period: period.to_string(), as_of, ..Default::default() };
    let fleet = fleet.unwrap_or_default();
    let map = visit.api.get_heat_map(request.clone()).await?.into_inner();

    let mut sheet = Sheet::default();
    sheet.heading("In full");
    gpuledger_render::fleet_figures(&mut sheet, &fleet);
    let content = html! {
        (frame::monthly("Fleet", period, "fleet", &[]))
        (blocks(&[fleet_answers(&fleet)]))
        h2 { "GPUs by hour" }
        (heat::map(&map, &request))
        (blocks(&sheet.blocks))
    };
    Ok(frame::page(visit, "fleet", "Fleet", &[], &content))
}

fn fleet_answers(fleet: &v1::Fleet) -> Block {
    let hours = fleet.hours.clone().unwrap_or_default();
    let ratios = fleet.utilization.clone().unwrap_or_default();
    let share = |question, ratio: &Option<v1::Ratio>, unit, part: &str| {
        let percent = brief_percent(ratio.as_ref()).unwrap_or("None".to_owned());
        answer(question, percent, unit, format!("{} GPU-hours.", brief(part)))
    };
    let down = format!("{} were down.", brief(&hours.down));
    Block::Answers(vec![
        answer("Available", brief(&hours.available), "GPU-hours", down),
        share("Billable", &ratios.billable, "of available", &hours.billable),
        share("Allocated", &ratios.occupancy, "of available", &hours.allocated),
        share("Active", &ratios.technical, "of observed", &hours.active),
    ])
}

pub(super) async fn collectors(visit: &mut Visit) -> Shown {
    let request = v1::ListCollectorsRequest { page_token: visit.asked("page"), page_size: 500 };
    let answer = visit.api.list_collectors(request).await?.into_inner();
    let mut sheet = Sheet::default();
    gpuledger_render::node_table(&mut sheet, &answer.collectors);
    let content = html! {
        h1 { "Collectors" }
        (blocks(&sheet.blocks))
        (frame::next_page_link("collectors", &[], &answer.next_page_token))
    };
    Ok(frame::page(visit, "collectors", "Collectors", &[], &content))
}

fn finding_row(finding: &v1::AuditFinding, audit: &v1::GetAuditResponse) -> Row {
    let kind = frame::sentence(&finding.kind.replace('_', " "));
    let stake =
        finding.amount.as_ref().map(|amount| format!("{} {}", grouped(amount), finding.currency_code()));
    let mut row = Row::from_iter([
        kind.trim_end_matches('.'),
        finding.contract(),
        &tenths(&finding.hours),
        &stake.unwrap_or_default(),
    ]);

    row.notes.push(finding.summary.clone());
    let gpus = if finding.gpu_count == 0 {
        String::new()
    } else {
        format!(" {}.", counted(finding.gpu_count, "GPU"))
    };
    let evidence = finding.evidence.iter().take(2).map(String::as_str).collect::<Vec<_>>().join(" ");
    let when = window(finding.start_time, finding.end_time, &audit.time_zone);
    row.notes.push(format!("{}.{gpus} {evidence}", when.trim_end_matches('.')));
    row.notes.push(format!("Next: {} [{}]", finding.next_step, finding.id));
    if let Some(v1::Acknowledgement { actor, note, .. }) = &finding.acknowledgement {
        let since = if finding.grown { ", and it has grown since" } else { "" };
        row.notes.push(format!("Acknowledged by {actor}{since}: {note}"));
    }

    let gpu = if let [only] = finding.gpus.as_slice() { only.as_str() } else { "" };
    Row { link: Some(heat::address_of(finding.contract(), &audit.period, &[("gpu", gpu)])), ..row }
}

pub(super) async fn findings(visit: &mut Visit) -> Shown {
    let period = visit.period()?;
    let request = v1::GetAuditRequest {
        period: period.to_string(),
        page_token: visit.asked("page"),
        ..Default::default()
    };
    let audit = visit.api.get_audit(request).await?.into_inner();

    let mut sheet = Sheet::default();
    if audit.findings.is_empty() {
        sheet.text("The audit finds nothing in this month.");
    } else {
        let rows = audit.findings.iter().map(|finding| finding_row(finding, &audit));
        sheet.table(
            "llr",
            Row::from_iter(["Finding, largest first", "Contract", "GPU-hours", "At stake"]),
            rows,
        );
    }
    sheet.heading("From reserved to active");
    gpuledger_render::audit_gaps(&mut sheet, &audit);
    let content = html! {
        (frame::monthly("Findings", period, "findings", &[]))
        (blocks(&sheet.blocks))
        (frame::next_page_link("findings", &[("period", &audit.period)], &audit.next_page_token))
    };
    Ok(frame::page(visit, "findings", "Findings", &[], &content))
}

fn close_row(result: &v1::CloseResult) -> Row {
    let state = match result.outcome() {
        CloseOutcome::Closed => "Ready".to_owned(),
        CloseOutcome::AlreadyClosed => format!("Closed as no. {}", result.number()),
        CloseOutcome::Blocked => "Blocked".to_owned(),
        _ => "No statement".to_owned(),
    };
    let due = result
        .due
        .as_ref()
        .map(|due| format!("{} {}", grouped(due), result.currency_code))
        .unwrap_or_default();
    let mut notes = Vec::new();
    for (label, findings) in [("Blocks it", &result.blockers), ("Warning", &result.warnings)] {
        for finding in findings {
            notes.push(format!("{label}: {} {}", finding.message, finding.remedy));
        }
    }
    Row {
        cells: vec![result.contract.clone(), state, due],
        notes,
        link: Some(statements::address_of(&result.contract, &result.period)),
        ..Row::default()
    }
}

/// Shows a dry run of the close, by default of last month. Nothing is closed.
pub(super) async fn close(visit: &mut Visit) -> Shown {
    let period =
        if visit.asked("period").is_empty() { visit.period()?.previous() } else { visit.period()? };
    let request =
        v1::ClosePeriodRequest { period: period.to_string(), validate_only: true, ..Default::default() };
    let v1::ClosePeriodResponse { mut results, loose_ends, .. } =
        visit.api.close_period(request).await?.into_inner();
    let request = v1::ListApprovalsRequest { page_size: i32::MAX, ..Default::default() };
    let waiting = visit.api.list_approvals(request).await?.into_inner().approvals;

    results.sort_by_key(|result| match result.outcome() {
        CloseOutcome::Blocked => 0,
        CloseOutcome::Closed => 1,
        _ => 2,
    });
    let tally = |question, outcome| {
        let names: Vec<String> = results
            .iter()
            .filter(|result| result.outcome() == outcome)
            .map(|result| result.contract.clone())
            .collect();
        answer(
            question,
            names.len().to_string(),
            &format!("of {}", counted(results.len(), "contract")),
            some_of(&names, NAMES_MAX),
        )
    };
    let answers = vec![
        tally("Ready to close", CloseOutcome::Closed),
        tally("Blocked", CloseOutcome::Blocked),
        tally("Closed", CloseOutcome::AlreadyClosed),
        answer("Waiting for approval", waiting.len().to_string(), "writes", String::new()),
    ];
    let mut sheet = Sheet { blocks: vec![Block::Answers(answers)], ..Sheet::default() };
    if !results.is_empty() {
        sheet.table("llr", Row::from_iter(["Contract", "State", "Due"]), results.iter().map(close_row));
    }
    for loose_end in &loose_ends {
        sheet.text(&format!("A loose end of no contract: {} {}", loose_end.message, loose_end.remedy));
    }
    for approval in &waiting {
        sheet.text(&format!(
            "Approval {}, from {}: {}.",
            approval.id,
            approval.proposed_by,
            approval.reasons.join("; ")
        ));
    }
    let content = html! {
        (frame::monthly("Close", period, "close", &[]))
        (blocks(&sheet.blocks))
        p {
            "Review the "
            a href=(address("findings", &[("period", &period.to_string())])) { "findings" }
            " first. To close what is ready, run "
            code { "gpuledger close --strict --period " (period) }
            "."
        }
    };
    Ok(frame::page(visit, "close", "Close", &[], &content))
}
