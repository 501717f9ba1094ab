//! Disputes, and the comparisons that are attached to them.

use gpuledger_api::fields::length;
use gpuledger_api::v1::{self, DisputeAction, DisputeState};
use gpuledger_core::describe_duration;

use crate::page::{Page, Row, Surface, brief, counted, grouped, is_zero, local_time, some_of};

const UNMATCHED_SHOWN_MAX: usize = 5;

pub fn dispute_state_in_words(state: DisputeState) -> &'static str {
    match state {
        DisputeState::Open | DisputeState::Unspecified => "Open",
        DisputeState::Answered => "Answered",
        DisputeState::AwaitingApproval => "Awaiting approval",
        DisputeState::Upheld => "Upheld",
        DisputeState::PartlyUpheld => "Upheld in part",
        DisputeState::Rejected => "Rejected",
        DisputeState::Withdrawn => "Withdrawn",
    }
}

/// What the dispute is about, within its period.
pub fn dispute_subject(dispute: &v1::Dispute) -> &str {
    match dispute.line_description.as_str() {
        _ if dispute.sla_claim => "Claim to the downtime credit",
        "" => "The statement as a whole",
        description => description,
    }
}

/// What the step's actor did. It follows their name.
pub fn dispute_step_in_words(step: &v1::DisputeStep, currency_code: &str) -> String {
    let amount = format!("{} {currency_code}", grouped(step.amount()));
    let mut words = match step.action() {
        DisputeAction::Opened => "opened it".to_owned(),
        DisputeAction::Replied | DisputeAction::Unspecified => "wrote".to_owned(),
        DisputeAction::Proposed => format!("proposed to uphold {amount}"),
        DisputeAction::ProposalRejected => "did not approve that".to_owned(),
        DisputeAction::Upheld => format!("upheld it, for {amount}"),
        DisputeAction::PartlyUpheld => format!("upheld it in part, for {amount}"),
        DisputeAction::Rejected => "rejected it".to_owned(),
        DisputeAction::Withdrawn => "withdrew it".to_owned(),
    };
    if step.by_correction {
        words += ", by correcting the records";
    }
    if let Some(returned) = &step.returned_amount {
        words += &format!(", of which {} goes back to the contract's balances", grouped(returned));
    }
    if !step.approved_by.is_empty() {
        words += &format!(", with the approval of {}", step.approved_by);
    }
    words
}

pub fn disputes(disputes: &[v1::Dispute]) -> String {
    let mut page = Page::default();
    let row = |dispute: &v1::Dispute| {
        let cells = [
            &dispute.id.to_string(),
            &dispute.contract,
            &dispute.period,
            dispute_state_in_words(dispute.state()),
            &dispute.currency_code,
            &grouped(&dispute.amount),
            &grouped(dispute.upheld_amount()),
        ];
        Row { notes: vec![dispute_subject(dispute).to_owned()], ..Row::from_iter(cells) }
    };
    if disputes.is_empty() {
        page.paragraph(0, "There is no such dispute.");
    } else {
        let header = Row::from_iter(["Id", "Contract", "Period", "State", "Currency", "Asked", "Upheld"]);
        page.table("lllllr", header, disputes.iter().map(row));
    }
    page.into_text()
}

pub fn dispute(dispute: &v1::Dispute) -> String {
    let mut page = Page::default();
    let v1::Dispute { id, contract, period, currency_code, time_zone, .. } = dispute;
    page.title(&format!(
        "Dispute {id} of {contract}, about {period}: {}",
        dispute_state_in_words(dispute.state())
    ));
    page.paragraph(
        0,
        &format!("{}: {} {currency_code}.", dispute_subject(dispute), grouped(&dispute.amount)),
    );
    for step in &dispute.history {
        page.gap();
        let side = if step.by_customer { "the customer" } else { "the provider" };
        let time = local_time(step.time, time_zone);
        page.paragraph(
            0,
            &format!("{time}: {}, for {side}, {}.", step.actor, dispute_step_in_words(step, currency_code)),
        );
        step.text.lines().for_each(|line| page.paragraph(4, line));
        step.cautions.iter().for_each(|caution| page.paragraph(4, &format!("Accepted: {caution}")));
        if let Some(evidence) = &step.evidence {
            comparison_summary(&mut page, evidence);
        }
    }

    page.gap();
    match (dispute.credit_statement_number, &dispute.upheld_amount) {
        (Some(number), _) => page.paragraph(0, &format!("The credit is on statement {number}.")),
        (None, Some(_)) => page.paragraph(0, "The credit waits for a statement."),
        (None, None) => {}
    }
    dispute.warnings.iter().for_each(|warning| page.paragraph(0, warning));
    page.into_text().trim_end().to_owned() + "\n"
}

pub fn difference_in_words(kind: &str) -> &str {
    match kind {
        "not_held" => "Billed, and not held",
        "gap_shown_up" => "A gap, shown as up",
        "activity" => "Activity disagrees",
        other => other,
    }
}

/// The GPU that a difference is on or, failing that, the node.
pub fn difference_place(difference: &v1::Difference) -> String {
    match (difference.gpu.as_str(), difference.node.as_str()) {
        ("", "") => "Some of the GPUs".to_owned(),
        ("", node) => format!("Some GPUs of {node}"),
        (gpu, _) => gpu.to_owned(),
    }
}

/// The totals of a comparison, how much it covers, and its tolerances.
pub fn comparison_summary(page: &mut impl Surface, comparison: &v1::Comparison) {
    let row = |total: &v1::DifferenceTotal| {
        let kind = difference_in_words(&total.kind);
        if is_zero(&total.compared_hours) {
            let logs = if total.kind == "not_held" { "job logs" } else { "telemetry" };
            let notes = vec![format!("Not compared: the files have no usable {logs} of these GPUs.")];
            return Row { notes, ..Row::from_iter([kind, "", "", "", "0", ""]) };
        }
        let hours = [&total.hours, &total.compared_hours, &total.tolerated_hours].map(|hours| brief(hours));
        let count = grouped(&total.difference_count.to_string());
        Row::from_iter([kind, &count, &hours[0], &grouped(&total.amount), &hours[1], &hours[2]])
    };
    let header =
        ["Difference", "Count", "GPU-hours", &comparison.currency_code, "Hours compared", "Hours tolerated"];
    page.table("lr", Row::from_iter(header), comparison.totals.iter().map(row));

    let tolerances = comparison.tolerances.clone().unwrap_or_default();
    let stretch = length("", tolerances.stretch).map(describe_duration).unwrap_or_default();
    page.gap();
    page.paragraph(
        0,
        &format!(
            "The statement has {} allocated GPU-hours. Tolerances: {} points of utilization in an hour, and {stretch} \
             for a gap or for time not held. Money is the hours at the period's average rate. Reserved hours are \
             billed whether or not they are held, and activity sets no charge.",
            brief(&comparison.allocated_hours),
            tolerances.utilization_points
        ),
    );
    if !comparison.unmatched.is_empty() {
        let names = some_of(&comparison.unmatched, UNMATCHED_SHOWN_MAX);
        page.paragraph(0, &format!("The logs also name hardware that the statement does not: {names}."));
    }
}

/// A comparison with its first `row_count` differences.
pub fn comparison(comparison: &v1::Comparison, row_count: usize) -> String {
    let mut page = Page::default();
    let count = comparison.differences.len();
    let found = if count == 0 { "no differences".to_owned() } else { counted(count, "difference") };
    page.title(&format!("Compared with {}: {found}", counted(comparison.files.len(), "file")));
    comparison_summary(&mut page, comparison);

    let time = |time| local_time(time, &comparison.time_zone);
    let row = |difference: &v1::Difference| {
        let mut row = Row::from_iter([
            difference_in_words(&difference.kind),
            &difference_place(difference),
            &time(difference.start_time),
            &time(difference.end_time),
            &brief(&difference.hours),
            &grouped(&difference.amount),
        ]);
        if let Some(logged) = &difference.logged_percent {
            row.notes.push(format!(
                "Utilization is {logged}% in the logs, and {}% in the bundle.",
                difference.billed_percent()
            ));
        }
        row
    };
    if count > 0 {
        let from = format!("From, {}", comparison.time_zone);
        let header =
            Row::from_iter(["Largest first", "GPU", &from, "To", "GPU-hours", &comparison.currency_code]);
        page.table("llllr", header, comparison.differences.iter().take(row_count).map(row));
    }
    if count > row_count {
        page.paragraph(0, &format!("And {} more, which --format json and --out list.", count - row_count));
    }
    page.into_text()
}
