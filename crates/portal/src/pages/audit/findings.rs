//! A month's findings, one by one or in groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuledger_api::v1::AuditFinding;
use gpuledger_core::exact;
use maud::{Markup, html};
use rust_decimal::Decimal;

use super::figures::{Audit, audit_of};
use crate::layout::parts::{Tone, age, badge, link, tabs};
use crate::layout::words::{count, figure, hours, is_zero, money, readable};
use crate::layout::{Column, Frame, List, kind_in_words};
use crate::web::{Shown, Visit, address};

const AT_RISK: &str = "At risk";

pub(super) fn state(audit: &Audit, finding: &AuditFinding) -> (Tone, &'static str) {
    match (&finding.acknowledgement, audit.is_at_risk(&finding.kind)) {
        (Some(_), _) if finding.grown => (Tone::Bad, "Grown since"),
        (Some(_), _) => (Tone::Good, "Acknowledged"),
        (None, true) => (Tone::Warning, AT_RISK),
        (None, false) => (Tone::Plain, "For information"),
    }
}

/// A finding that has grown since it was acknowledged is at risk again.
fn risk(audit: &Audit, finding: &AuditFinding) -> String {
    if finding.grown && audit.is_at_risk(&finding.kind) { AT_RISK } else { state(audit, finding).1 }
        .to_owned()
}

pub(crate) async fn findings(visit: &Visit) -> Shown {
    let period = visit.period_or_last()?;
    let found = audit_of(visit, period, true).get().await?;
    let audit = found.value.as_ref();
    let contract = visit.asked("contract");
    let mut rows = Vec::from_iter(
        audit.findings.iter().filter(|finding| contract.is_empty() || finding.contract() == contract),
    );
    rows.sort_by_cached_key(|finding| match state(audit, finding).0 {
        Tone::Good => (Tone::Plain, true),
        tone => (tone, false),
    });

    let views = [("", "Each finding"), ("kind", "By kind"), ("contract", "By contract")]
        .map(|(view, label)| (view, label.to_owned()));
    let content = html! {
        (age(visit, &found))
        section.card {
            (tabs(visit, "by", visit.asked("by"), &views))
            @match visit.asked("by") {
                by @ ("kind" | "contract") => (group_list(visit, audit, &rows, by)),
                _ => (finding_list(visit, audit, rows)),
            }
        }
    };
    let period_text = period.to_string();
    let mut frame = Frame::new("findings", "Findings")
        .month(period)
        .lead("Those at risk may mean a wrong bill, and come first. The rest explain the gap between billed and active hours.");
    if !contract.is_empty() {
        frame = frame.under("All findings", address("findings", &[("period", &period_text)])).under(
            audit.name_of(contract),
            address("audit", &[("period", &period_text), ("contract", contract)]),
        );
    }
    frame.show(visit, &content)
}

fn finding_list(visit: &Visit, audit: &Audit, rows: Vec<&AuditFinding>) -> Markup {
    type Row = AuditFinding;
    let heading = |row: &Row| {
        link(&address("finding", &[("id", &row.id)]), &kind_in_words(&row.kind), &readable(&row.summary))
    };
    let columns = vec![
        Column::text("Finding", |row: &Row| kind_in_words(&row.kind)).shown(heading),
        Column::text("Customer", |row: &Row| audit.name_of(row.contract()).to_owned()),
        Column::text("State", |row| state(audit, row).1.to_owned()).shown(|row| badge(state(audit, row))),
        Column::number(
            "GPU-hours",
            |row: &Row| if is_zero(&row.hours) { String::new() } else { row.hours.clone() },
            hours,
        ),
        Column::number("At stake", |row: &Row| row.amount().to_owned(), figure)
            .shown(|row| html! { (money(row.amount(), row.currency_code())) }),
    ];
    List::new(["finding", "findings"], columns)
        .search(|row| {
            format!("{} {} {} {}", audit.name_of(row.contract()), row.id, row.summary, row.gpus.join(" "))
        })
        .filter(("kind", "Kind"), |row| row.kind.clone(), kind_in_words)
        .filter(("risk", "State"), |row| risk(audit, row), str::to_owned)
        .show(visit, rows, "The audit finds nothing in this month.")
}

/// The findings that have one kind or one contract, and one currency.
#[derive(Default)]
struct Group<'a> {
    value: &'a str,
    currency: &'a str,
    count: usize,
    at_risk_count: usize,
    hours: Decimal,
    amount: Decimal,
}

/// `by` is the field of the address that narrows the findings to one group.
fn group_list(visit: &Visit, audit: &Audit, findings: &[&AuditFinding], by: &str) -> Markup {
    let size = |printed: &str| exact::parse_decimal(printed).unwrap_or_default().abs();
    let mut groups: BTreeMap<(&str, &str), Group> = BTreeMap::new();
    for finding in findings {
        let value = if by == "kind" { &finding.kind } else { finding.contract() };
        let currency = finding.currency_code();
        let group = groups.entry((value, currency)).or_insert(Group { value, currency, ..Group::default() });
        group.count += 1;
        group.at_risk_count += usize::from(risk(audit, finding) == AT_RISK);
        group.hours = group.hours.saturating_add(size(&finding.hours));
        group.amount = group.amount.saturating_add(size(finding.amount()));
    }
    let mut rows = Vec::from_iter(groups.values());
    rows.sort_by_key(|group| Reverse((group.at_risk_count > 0, group.amount, group.hours)));

    let name = |row: &Group| match (by, row.value) {
        ("kind", kind) => kind_in_words(kind),
        (_, "") => "No contract".to_owned(),
        (_, contract) => audit.name_of(contract).to_owned(),
    };
    let members =
        |row: &Group| visit.here(&[(by, row.value), ("by", ""), ("at", ""), ("sort", ""), ("find", "")]);
    let amount = |row: &Group| if row.currency.is_empty() { String::new() } else { row.amount.to_string() };
    let columns = vec![
        Column::text(if by == "kind" { "Kind" } else { "Customer" }, name)
            .shown(move |row| link(&members(row), &name(row), "")),
        Column::number("Findings", |row: &Group| row.count.to_string(), |text| count(text)),
        Column::number("At risk", |row: &Group| row.at_risk_count.to_string(), |text| count(text)),
        Column::number("GPU-hours", |row: &Group| row.hours.to_string(), hours),
        Column::number("At stake", amount, figure)
            .shown(move |row| html! { (money(&amount(row), row.currency)) }),
    ];
    List::new(["group", "groups"], columns).search(name).show(
        visit,
        rows,
        "The audit finds nothing in this month.",
    )
}
