//! An audit: its findings, and where each contract's hours went.

use gpuledger_api::v1;

use crate::page::{Page, Row, Surface, counted, grouped, local_time, some_of, window};

const NAMES_MAX: usize = 4;
const SENTENCES_MAX: usize = 5;

pub fn audit(audit: &v1::GetAuditResponse) -> String {
    let mut page = Page::default();
    page.title(&format!("Audit of {}: {}", audit.period, counted(audit.findings.len(), "finding")));
    for finding in &audit.findings {
        page.gap();
        describe(&mut page, finding, &audit.time_zone);
    }
    audit_gaps(&mut page, audit);
    page.into_text()
}

/// Adds the table of where each contract's reserved hours went if not into active use, and the thresholds.
pub fn audit_gaps(page: &mut impl Surface, audit: &v1::GetAuditResponse) {
    if !audit.gaps.is_empty() {
        page.gap();
        let header =
            ["GPU-hours", "Reserved", "- Active", "= In findings", "+ Minor", "+ Credited", "- Overage"];
        page.table("lrrrrrr", Row::from_iter(header), audit.gaps.iter().map(gap_row));
    }
    page.gap();
    page.paragraph(0, &format!("Thresholds: {}.", thresholds(&audit.thresholds.clone().unwrap_or_default())));
}

pub fn audit_finding(finding: &v1::AuditFinding, zone: &str) -> String {
    let mut page = Page::default();
    describe(&mut page, finding, zone);
    page.into_text()
}

fn describe(page: &mut Page, finding: &v1::AuditFinding, zone: &str) {
    page.paragraph(0, &finding.id);
    let stake = finding
        .amount
        .as_ref()
        .map(|amount| format!(" At stake: {} {}.", grouped(amount), finding.currency_code()));
    page.paragraph(2, &format!("{}{}", finding.summary, stake.unwrap_or_default()));
    if finding.start_time.is_some() {
        page.paragraph(2, &format!("When: {}", window(finding.start_time, finding.end_time, zone)));
    }
    if finding.gpu_count > 0 {
        let shown = finding.gpus.iter().take(NAMES_MAX).map(String::as_str).collect::<Vec<_>>().join(", ");
        let rest = if finding.gpus.len() > NAMES_MAX { " and others" } else { "" };
        page.paragraph(2, &format!("{}: {shown}{rest}", counted(finding.gpu_count, "GPU")));
    }
    for sentence in finding.evidence.iter().take(SENTENCES_MAX) {
        page.paragraph(4, sentence);
    }
    if !finding.facts.is_empty() {
        page.paragraph(2, &format!("Facts: {}", some_of(&finding.facts, NAMES_MAX)));
    }
    page.paragraph(2, &format!("Next: {}", finding.next_step));
    if let Some(v1::Acknowledgement { note, actor, time, .. }) = &finding.acknowledgement {
        let since = if finding.grown { ", and it has GROWN since" } else { "" };
        page.paragraph(2, &format!("Acknowledged {} by {actor}{since}: {note}", local_time(*time, zone)));
    }
}

fn gap_row(gap: &v1::HoursGap) -> Row {
    let figures = [
        &gap.reserved,
        &gap.active,
        &gap.in_findings,
        &gap.below_thresholds,
        &gap.credited_down,
        &gap.overage,
    ];
    [gap.contract.clone()].into_iter().chain(figures.map(|hours| grouped(hours))).collect()
}

fn thresholds(given: &v1::Thresholds) -> String {
    let all = [
        ("min-hours", given.min_hours()),
        ("unallocated-percent", given.unallocated_percent()),
        ("idle-percent", given.idle_percent()),
        ("unobserved-percent", given.unobserved_percent()),
        ("active-percent", given.active_percent()),
        ("concession-percent", given.concession_percent()),
        ("skew-seconds", given.skew_seconds()),
        ("invoice-hours", given.invoice_hours()),
        ("invoice-amount", given.invoice_amount()),
    ];
    all.map(|(name, value)| format!("{name}={value}")).join(", ")
}
