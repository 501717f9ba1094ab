//! Hands another system's invoices, and the statements, to core's comparison.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::fields::{optional, parsed};
use gpuledger_api::v1;
use gpuledger_core::reconcile::audit::{
    Discrepancies, InvoiceFigures, InvoiceLine, Invoices, Scope, Stated, Tolerance,
};
use gpuledger_core::{ContractId, Invalid, Period, exact};
use gpuledger_ledger::Snapshot;

use crate::failure::{Answer, Failure};
use crate::labels::check_label;
use crate::lookup::{closed_statement, find_statement};

/// Adds to `found` each difference between the invoices' `lines` and the statements.
pub(super) fn compare_invoices(
    snapshot: &Snapshot,
    scope: &Scope,
    lines: &[v1::InvoiceLine],
    tolerance: Tolerance,
    found: &mut Discrepancies,
) -> Answer<()> {
    // A line with no model, such as a credit, belongs to the whole, so then only the whole is compared.
    let compared_whole: BTreeSet<&String> =
        lines.iter().filter(|line| line.model.is_empty()).map(|line| &line.contract).collect();
    let mut invoices = Invoices::default();
    for (index, line) in lines.iter().enumerate() {
        read_line(line, compared_whole.contains(&line.contract))
            .and_then(|line| invoices.add(line))
            .map_err(|invalid| invalid.at(&format!("invoices[{index}]")))?;
    }
    invoices
        .compare(&snapshot.book, scope, tolerance, found, |contract| stated(snapshot, contract, scope.period))
}

fn read_line(line: &v1::InvoiceLine, ignores_model: bool) -> Result<InvoiceLine, Invalid> {
    check_label("reference", &line.reference)?;
    let figure = |field: &str, text: &Option<String>| {
        text.as_deref().map(exact::parse_decimal).transpose().map_err(|invalid| invalid.at(field))
    };
    Ok(InvoiceLine {
        contract: parsed("contract", &line.contract)?,
        model: if ignores_model { None } else { optional("model", &line.model)? },
        currency: optional("currency_code", &line.currency_code)?,
        figures: InvoiceFigures {
            hours: figure("hours", &line.hours)?,
            amount: figure("amount", &line.amount)?,
            net: figure("net", &line.net)?,
            gross: figure("gross", &line.gross)?,
        },
        reference: line.reference.clone(),
    })
}

/// The figures of the contract's statement for the period, or `None` if it has no statement.
fn stated(snapshot: &Snapshot, contract: &ContractId, period: Period) -> Answer<Option<Stated>> {
    let asked = v1::GetStatementRequest {
        contract: contract.to_string(),
        period: period.to_string(),
        ..Default::default()
    };
    let statement = match find_statement(snapshot, &asked) {
        Err(Failure::NotFound(_)) => return Ok(None),
        other => other?,
    };
    let money = statement.money.unwrap_or_default();
    let mut stated =
        Stated { whole: figures(statement.hours, &money, &money.due), by_model: BTreeMap::new() };

    // Corrections that were issued by themselves carry the period of the statement before them.
    let from_period = snapshot.book.closed_from(contract, period).iter();
    for note in from_period.filter(|closed| closed.period == period && closed.is_corrections_only) {
        let due = closed_statement(snapshot, note.number)?.money.unwrap_or_default().due;
        stated.whole.amount = Some(stated.whole.amount.unwrap_or_default() + exact::parse_decimal(&due)?);
    }
    for part in statement.models {
        // Nothing is due of one model, so an invoice's amount for it is compared with its net.
        let money = part.money.unwrap_or_default();
        stated.by_model.insert(parsed("model", &part.model)?, figures(part.hours, &money, &money.net));
    }
    Ok(Some(stated))
}

/// The figures to compare with an invoice. `amount` is the one that the invoice's amount should match.
fn figures(hours: Option<v1::Hours>, money: &v1::Money, amount: &str) -> InvoiceFigures {
    let number = |printed: &str| exact::parse_decimal(printed).ok();
    InvoiceFigures {
        hours: number(&hours.unwrap_or_default().billable),
        amount: number(amount),
        net: number(&money.net),
        gross: number(&money.gross),
    }
}
