//! What a statement is called, who it is for, and what its reader must know first.

use gpuledger_api::v1;

use super::figures;
use crate::page::grouped;

fn is_forecast(statement: &v1::Statement) -> bool {
    statement.state() == v1::StatementState::Forecast
}

/// The word that marks a statement which is no request for payment.
pub(crate) fn mark(statement: &v1::Statement) -> Option<&'static str> {
    match statement.number {
        Some(_) => None,
        None if is_forecast(statement) => Some("FORECAST"),
        None => Some("DRAFT"),
    }
}

/// Such as "Statement 7 for 2026-06". It is without the [`mark`].
pub(crate) fn title(statement: &v1::Statement) -> String {
    let period = &statement.period;
    let number = statement.number.map(|number| format!(" {number}")).unwrap_or_default();
    let is_credit = statement.money.as_ref().is_some_and(|money| money.due.starts_with('-'));
    let mut title = if statement.corrections_only && is_credit {
        format!("Statement{number}, a credit note for corrections up to {period}")
    } else if statement.corrections_only {
        format!("Statement{number}, of corrections up to {period}")
    } else {
        format!("Statement{number} for {period}")
    };
    if let Some(part) = &statement.part {
        title += &format!(", {} {part}", label_key(statement));
    }
    title
}

/// The label that the statement is broken down by.
pub(crate) fn label_key(statement: &v1::Statement) -> &str {
    statement.breakdown_by().trim_start_matches("label:")
}

/// An address may have several lines, and is printed in one.
pub(crate) fn in_one_line(text: &str) -> String {
    Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty())).join(", ")
}

/// The references that the statement has, each with its label.
pub(crate) fn references(statement: &v1::Statement) -> Vec<(&'static str, String)> {
    let all = [
        ("Legal name", statement.legal_name()),
        ("Address", statement.address()),
        ("Purchase order", statement.purchase_order()),
        ("Reference", statement.external_id()),
    ];
    all.into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(label, value)| (label, in_one_line(value)))
        .collect()
}

/// What holds of the whole statement.
pub(crate) fn notices(statement: &v1::Statement) -> Vec<String> {
    let mut notices = Vec::new();
    if is_forecast(statement) {
        notices.push(
            "This is a forecast from what is already promised. Further use and credits for downtime come on the \
             period's own statement."
                .to_owned(),
        );
    }
    if statement.part.is_some() {
        notices.push("This is one part of the contract's statement. The parts add up to it.".to_owned());
    }
    for wallet in statement.balances.iter().filter(|balance| balance.kind == "wallet") {
        let amount = format!("{} {}", wallet.unit, grouped(wallet.closing.trim_start_matches('-')));
        notices.push(if wallet.closing.starts_with('-') {
            format!("The wallet is {amount} in debt. The next top-up pays that.")
        } else {
            format!("The wallet has {amount} left.")
        });
    }
    if let Some(v1::Waiver { actor, reason, finding_kinds }) = &statement.waiver {
        let mut kinds = finding_kinds.join(", ");
        if statement.is_customers_copy() {
            kinds = kinds.replace('_', " ");
        }
        notices.push(format!("{actor} waived {kinds}: {reason}"));
    }
    notices.extend(figures::replacements(statement));
    notices
}
