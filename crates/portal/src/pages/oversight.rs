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

pub(crate) async fn fleet(visit: &mut Visit) -> Shown {
    let period = visit.period()?;
    let request = v1::GetFleetRequest { first_period: period.to_string(), ..Default::default() };
    let v1::GetFleetResponse { fleet, as_of } = visit.api.get_fleet(request).await?.into_inner();
    let request = v1::GetHeatMapRequest { period: period.to_string(), as_of, ..Default::default() };
    let (fleet, map) =
        (fleet.unwrap_or_default(), visit.api.get_heat_map(request.clone()).await?.into_inner());
    let (hours, ratios) =
        (fleet.hours.clone().unwrap_or_default(), fleet.utilization.clone().unwrap_or_default());
    let share = |question, ratio: &Option<v1::Ratio>, unit, part: &str| {
        answer(
            question,
            brief_percent(ratio.as_ref()).unwrap_or("None".to_owned()),
            unit,
            format!("{} GPU-hours.", brief(part)),
        )
    };
    let answers = Block::Answers(vec![
        answer(
            "Available",
            brief(&hours.available),
            "GPU-hours",
            format!("{} were down.", brief(&hours.down)),
        ),
        share("Billable", &ratios.billable, "of available", &hours.billable),
        share("Allocated", &ratios.occupancy, "of available", &hours.allocated),
        share("Active", &ratios.technical, "of observed", &hours.active),
    ]);
    let mut sheet = Sheet::default();
    sheet.heading("In full");
    gpuledger_render::fleet_figures(&mut sheet, &fleet);
    let content = html! {
        (frame::monthly("Fleet", period, "fleet", &[])) (blocks(&[answers]))
        h2 { "GPUs by hour" } (heat::map(&map, &request))
        (blocks(&sheet.blocks))
    };
    Ok(frame::page(visit, ("fleet", "Fleet"), &[], &content))
}

pub(crate) async fn collectors(visit: &mut Visit) -> Shown {
    let request = v1::ListCollectorsRequest { page_token: visit.asked("page"), page_size: 500 };
    let (answer, mut sheet) = (visit.api.list_collectors(request).await?.into_inner(), Sheet::default());
    gpuledger_render::node_table(&mut sheet, &answer.collectors);
    let content = html! { h1 { "Collectors" } (blocks(&sheet.blocks)) (frame::more("collectors", &[], &answer.next_page_token)) };
    Ok(frame::page(visit, ("collectors", "Collectors"), &[], &content))
}

fn finding_row(finding: &v1::AuditFinding, audit: &v1::GetAuditResponse) -> Row {
    let stake = finding
        .amount
        .as_ref()
        .map(|it| format!("{} {}", grouped(it), finding.currency_code()))
        .unwrap_or_default();
    let mut row = Row::from_iter([
        frame::sentence(&finding.kind.replace('_', " ")).trim_end_matches('.'),
        finding.contract(),
        &tenths(&finding.hours),
        &stake,
    ]);
    row.notes.push(finding.summary.clone());
    let gpus = if finding.gpu_count == 0 {
        String::new()
    } else {
        format!(" {}.", counted(finding.gpu_count, "GPU"))
    };
    let evidence = finding.evidence.iter().take(2).map(String::as_str).collect::<Vec<_>>().join(" ");
    row.notes.push(format!(
        "{}.{gpus} {evidence}",
        window(finding.start_time, finding.end_time, &audit.time_zone).trim_end_matches('.')
    ));
    row.notes.push(format!("Next: {} [{}]", finding.next_step, finding.id));
    let since = if finding.grown { ", and it has grown since" } else { "" };
    row.notes.extend(
        finding
            .acknowledgement
            .as_ref()
            .map(|it| format!("Acknowledged by {}{since}: {}", it.actor, it.note)),
    );
    let gpu = if let [only] = finding.gpus.as_slice() { only.as_str() } else { "" };
    Row { link: Some(heat::address_of(finding.contract(), &audit.period, &[("gpu", gpu)])), ..row }
}

pub(crate) async fn findings(visit: &mut Visit) -> Shown {
    let period = visit.period()?;
    let request = v1::GetAuditRequest {
        period: period.to_string(),
        page_token: visit.asked("page"),
        ..Default::default()
    };
    let (audit, mut sheet) = (visit.api.get_audit(request).await?.into_inner(), Sheet::default());
    if audit.findings.is_empty() {
        sheet.text("The audit finds nothing in this month.");
    } else {
        let rows = audit.findings.iter().map(|it| finding_row(it, &audit));
        sheet.table(
            "llr",
            Row::from_iter(["Finding, largest first", "Contract", "GPU-hours", "At stake"]),
            rows,
        );
    }
    sheet.heading("From reserved to active");
    gpuledger_render::audit_gaps(&mut sheet, &audit);
    let content = html! {
        (frame::monthly("Findings", period, "findings", &[])) (blocks(&sheet.blocks))
        (frame::more("findings", &[("period", &audit.period)], &audit.next_page_token))
    };
    Ok(frame::page(visit, ("findings", "Findings"), &[], &content))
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
    let labelled = [("Blocks it", &result.blockers), ("Warning", &result.warnings)].into_iter();
    let notes = labelled
        .flat_map(|(label, all)| all.iter().map(move |it| format!("{label}: {} {}", it.message, it.remedy)));
    Row {
        cells: vec![result.contract.clone(), state, due],
        notes: notes.collect(),
        link: Some(statements::address_of(&result.contract, &result.period)),
        ..Row::default()
    }
}

pub(crate) async fn close(visit: &mut Visit) -> Shown {
    let period =
        if visit.asked("period").is_empty() { visit.period()?.previous() } else { visit.period()? };
    let request =
        v1::ClosePeriodRequest { period: period.to_string(), validate_only: true, ..Default::default() };
    let v1::ClosePeriodResponse { mut results, loose_ends, .. } =
        visit.api.close_period(request).await?.into_inner();
    let request = v1::ListApprovalsRequest { page_size: i32::MAX, ..Default::default() };
    let waiting = visit.api.list_approvals(request).await?.into_inner().approvals;
    results.sort_by_key(|it| (it.outcome() != CloseOutcome::Blocked, it.outcome() != CloseOutcome::Closed));
    let tally = |question, outcome| {
        let names: Vec<String> =
            results.iter().filter(|it| it.outcome() == outcome).map(|it| it.contract.clone()).collect();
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
    for it in &loose_ends {
        sheet.text(&format!("A loose end of no contract: {} {}", it.message, it.remedy));
    }
    for it in &waiting {
        sheet.text(&format!("Approval {}, from {}: {}.", it.id, it.proposed_by, it.reasons.join("; ")));
    }
    let content = html! {
        (frame::monthly("Close", period, "close", &[])) (blocks(&sheet.blocks))
        p {
            "Review the " a href=(address("findings", &[("period", &period.to_string())])) { "findings" }
            " first. To close what is ready, run " code { "gpuledger close --strict --period " (period) } "."
        }
    };
    Ok(frame::page(visit, ("close", "Close"), &[], &content))
}
