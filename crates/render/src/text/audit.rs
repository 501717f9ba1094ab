//! An audit: its findings, and where each contract's hours went.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::{Amount, Currency};

use crate::page::{Page, Row, Surface, brief, counted, grouped, local_time, number, some_of, window};

const NAMES_MAX: usize = 4;
const SENTENCES_MAX: usize = 5;
/// Up to this many findings, or gaps, are all shown in brief.
const FEW: usize = 30;
const FINDINGS_PER_KIND: usize = 3;

/// The money at risk, a table of the kinds, and then all the findings, kind by kind.
pub fn audit(audit: &v1::GetAuditResponse) -> String {
    audit_within(audit, usize::MAX, audit)
}

/// Like [`audit`], but of many findings it has only the largest of each kind, and of many gaps the largest.
pub fn brief_audit(audit: &v1::GetAuditResponse) -> String {
    let mut gaps = audit.gaps.clone();
    if gaps.len() > FEW {
        gaps.sort_by_cached_key(|gap| Reverse(number(&gap.gap)));
        gaps.truncate(FEW);
    }
    let shown = v1::GetAuditResponse { gaps, thresholds: audit.thresholds.clone(), ..Default::default() };
    audit_within(audit, if audit.findings.len() > FEW { FINDINGS_PER_KIND } else { usize::MAX }, &shown)
}

/// `shown` has the gaps to show, and the thresholds.
fn audit_within(audit: &v1::GetAuditResponse, count_per_kind: usize, shown: &v1::GetAuditResponse) -> String {
    let mut page = Page::default();
    page.title(&format!("Audit of {}: {}", audit.period, counted(audit.findings.len(), "finding")));
    add_groups(&mut page, &audit.groups);

    // An older server gives no groups, so the findings' own kinds follow.
    let mut kinds: Vec<&String> = Vec::new();
    for kind in
        audit.groups.iter().map(|group| &group.kind).chain(audit.findings.iter().map(|finding| &finding.kind))
    {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    for kind in kinds {
        let mut findings = audit.findings.iter().filter(|finding| finding.kind == *kind);
        for finding in findings.by_ref().take(count_per_kind) {
            page.gap();
            describe(&mut page, finding, &audit.time_zone);
        }
        let rest = findings.count();
        if rest > 0 {
            page.gap();
            page.paragraph(0, &format!("And {rest} more of this kind; give --kind {kind} to see them."));
        }
    }
    if shown.gaps.len() < audit.gaps.len() {
        page.gap();
        page.paragraph(
            0,
            &format!("The largest {FEW} of {} gaps; give --all to see them all.", audit.gaps.len()),
        );
    }
    audit_gaps(&mut page, shown);
    page.into_text()
}

fn add_groups(page: &mut Page, groups: &[v1::FindingGroup]) {
    if groups.is_empty() {
        return;
    }
    let mut at_risk: BTreeMap<Currency, Amount> = BTreeMap::new();
    for group in groups.iter().filter(|group| group.at_risk) {
        if let Ok(currency) = group.currency_code.parse::<Currency>() {
            *at_risk.entry(currency).or_default() += currency.read(group.amount()).unwrap_or_default();
        }
    }
    let sums = at_risk
        .into_iter()
        .map(|(currency, amount)| format!("{} {currency}", grouped(&currency.print(amount))));
    let mut parts = Vec::from_iter(sums);
    let unpriced = groups.iter().filter(|group| group.at_risk && group.amount.is_none());
    let unpriced_count: i64 = unpriced.map(|group| group.finding_count).sum();
    parts.extend(
        (unpriced_count > 0).then(|| format!("{} with no amount", counted(unpriced_count, "finding"))),
    );
    page.paragraph(
        0,
        &format!(
            "At risk in these findings: {}.",
            if parts.is_empty() { "nothing".to_owned() } else { parts.join(", ") }
        ),
    );

    let row = |group: &v1::FindingGroup| {
        let amount =
            group.amount.as_ref().map(|amount| format!("{} {}", grouped(amount), group.currency_code));
        Row::from_iter([
            group.kind.clone(),
            if group.at_risk { "yes" } else { "" }.to_owned(),
            group.finding_count.to_string(),
            group.acknowledged_count.to_string(),
            brief(&group.hours),
            amount.unwrap_or_default(),
        ])
    };
    page.gap();
    let header = Row::from_iter(["Kind", "At risk", "Findings", "Acknowledged", "GPU-hours", "At stake"]);
    page.table("llrrrr", header, groups.iter().map(row));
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
        ("grant-amount", given.grant_amount()),
        ("skew-seconds", given.skew_seconds()),
        ("invoice-hours", given.invoice_hours()),
        ("invoice-amount", given.invoice_amount()),
    ];
    all.map(|(name, value)| format!("{name}={value}")).join(", ")
}
