//! The answers at the top of a statement.

use gpuledger_api::v1;
use gpuledger_core::{Currency, exact};

use super::{Answer, Block, brief, brief_percent, number};
use crate::page::{grouped, is_zero};
use crate::text::{has_gpu_hours, heading};

/// What a customer asks first, as far as it applies.
pub fn glance(statement: &v1::Statement) -> Block {
    let hours = statement.hours.clone().unwrap_or_default();
    let money = statement.money.clone().unwrap_or_default();
    let ratios = statement.utilization.clone().unwrap_or_default();
    let has_hours = has_gpu_hours(statement);
    let answers = [
        Some(owed(statement, &money)),
        has_hours.then(|| billed(&hours)),
        (has_hours && heading::mark(statement) != Some("FORECAST")).then(|| used(&hours, &ratios)),
        credited(&money, &statement.currency_code),
    ];
    Block::Answers(answers.into_iter().flatten().collect())
}

fn owed(statement: &v1::Statement, money: &v1::Money) -> Answer {
    let question = if money.due.starts_with('-') {
        "Owed to you"
    } else if statement.number.is_some() {
        "You owe"
    } else if statement.state() == v1::StatementState::Forecast {
        "You will owe"
    } else {
        "You owe so far"
    };
    let settled = nonzero_amounts(&[("prepaid", &money.prepaid), ("of corrections", &money.corrections)]);
    Answer {
        question,
        figure: grouped(money.due.trim_start_matches('-')),
        unit: statement.currency_code.clone(),
        detail: format!("After {}.", settled.as_deref().unwrap_or("all credits")),
    }
}

fn billed(hours: &v1::Hours) -> Answer {
    let kinds = [
        ("reserved", &hours.reserved),
        ("on demand or spot", &hours.overage),
        ("from rounding up", &hours.rounding),
    ];
    let parts = kinds
        .iter()
        .filter(|(_, hours)| !is_zero(hours))
        .map(|(kind, hours)| format!("{} {kind}", brief(hours)));
    let parts = Vec::from_iter(parts).join(", ");
    Answer {
        question: "You were billed for",
        figure: brief(&hours.billable),
        unit: "GPU-hours".to_owned(),
        detail: if parts.is_empty() { parts } else { format!("{parts}.") },
    }
}

fn used(hours: &v1::Hours, ratios: &v1::Utilization) -> Answer {
    let has_unobserved = number(&hours.unobserved) > exact::zero();
    let has_observed = number(&hours.active) + number(&hours.idle) > exact::zero();
    let question = if has_unobserved && has_observed { "You used at least" } else { "You used" };
    let figure = if has_unobserved && !has_observed { "Unknown".to_owned() } else { brief(&hours.active) };

    let mut detail = format!("Of {} allocated.", brief(&hours.allocated));
    if has_unobserved {
        detail += &format!(" {} were not observed.", brief(&hours.unobserved));
    }
    if let Some(percent) = brief_percent(ratios.technical.as_ref()) {
        detail += &format!(" Active {percent} of the time observed.");
    }
    Answer { question, figure, unit: "active GPU-hours".to_owned(), detail }
}

fn credited(money: &v1::Money, currency_code: &str) -> Option<Answer> {
    let credits = [
        ("for downtime or late delivery", &money.downtime_credits),
        ("conceded", &money.concessions),
        ("of free credit", &money.free_credits),
    ];
    let total = credits.iter().map(|(_, amount)| number(amount)).sum();
    let decimals = currency_code.parse().map_or(2, Currency::decimals);

    let mut detail = format!("{}.", nonzero_amounts(&credits)?);
    if let Some(refund) = money.corrections.strip_prefix('-') {
        detail += &format!(" {} more corrects earlier statements.", grouped(refund));
    }
    Some(Answer {
        question: "You were credited",
        figure: grouped(&exact::print(&total, decimals)),
        unit: currency_code.to_owned(),
        detail,
    })
}

/// Lists the amounts that are not zero, each followed by its label. Returns `None` if all are zero.
fn nonzero_amounts(amounts: &[(&str, &String)]) -> Option<String> {
    let parts: Vec<String> = amounts
        .iter()
        .filter(|(_, amount)| number(amount) != exact::zero())
        .map(|(label, amount)| format!("{} {label}", grouped(amount)))
        .collect();
    if parts.is_empty() { None } else { Some(parts.join(", ")) }
}
