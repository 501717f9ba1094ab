//! Compares what another system billed with the statements.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::fields::{optional, parsed};
use gpuledger_api::v1;
use gpuledger_core::exact::Exact;
use gpuledger_core::reconcile::audit::{Discrepancies, DiscrepancyKind as Kind, Scope, reaches};
use gpuledger_core::{ContractId, Currency, Invalid, Model, exact, quote};
use gpuledger_ledger::Snapshot;
use rust_decimal::Decimal;

use crate::facts::check_label;
use crate::failure::{Answer, Failure};
use crate::reports::find_statement;

const FIGURES: [&str; 4] = ["hours", "amount", "net", "gross"];

#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub(crate) hours: Decimal,
    pub(crate) amount: Decimal,
}

/// The lines for one contract and model, added up.
#[derive(Default)]
struct Billed {
    /// In the order of [`FIGURES`].
    figures: [Option<Decimal>; 4],
    currency: Option<Currency>,
    references: Vec<String>,
}

type Invoices = BTreeMap<ContractId, BTreeMap<Option<Model>, Billed>>;

fn add(line: &v1::InvoiceLine, all: &mut Invoices) -> Result<(), Invalid> {
    check_label("reference", &line.reference)?;
    let (models, model) =
        (all.entry(parsed("contract", &line.contract)?).or_default(), optional("model", &line.model)?);
    let (billed, currency) =
        (models.entry(model).or_default(), optional("currency_code", &line.currency_code)?);
    if billed.currency.zip(currency).is_some_and(|(known, given)| known != given) {
        return Err(
            Invalid::new("the contract's other lines have another", "give one for all").at("currency_code")
        );
    }
    billed.currency = billed.currency.or(currency);
    let given = [&line.hours, &line.amount, &line.net, &line.gross];
    if given.iter().all(|it| it.is_none()) {
        return Err(Invalid::new("it has no figure", "give its hours or its amount"));
    }
    for ((name, text), sum) in FIGURES.into_iter().zip(given).zip(&mut billed.figures) {
        if let Some(text) = text {
            let total =
                sum.unwrap_or_default().checked_add(exact::parse_decimal(text).map_err(|it| it.at(name))?);
            *sum = Some(total.ok_or_else(|| Invalid::new("the sum is too large", "check it").at(name))?);
        }
    }
    billed.references.extend((!line.reference.is_empty()).then(|| quote(&line.reference)));
    Ok(())
}

/// Like [`Billed::figures`].
fn ours(statement: &v1::Statement, model: Option<&Model>) -> [Decimal; 4] {
    let part = model.map(|model| statement.models.iter().find(|it| it.model == model.as_str()));
    let (hours, money) = match part {
        Some(part) => (part.and_then(|it| it.hours.clone()), part.and_then(|it| it.money.clone())),
        None => (statement.hours.clone(), statement.money.clone()),
    };
    let (hours, money) = (hours.unwrap_or_default(), money.unwrap_or_default());
    let amount = if model.is_some() { &money.net } else { &money.due };
    [&hours.billable, amount, &money.net, &money.gross].map(|it| exact::parse_decimal(it).unwrap_or_default())
}

fn is_beyond(difference: &Exact, tolerance: Decimal) -> bool {
    reaches(&difference.clone().max(-difference), &exact::from_decimal(tolerance))
}

pub(crate) fn compare(
    snapshot: &Snapshot,
    scope: &Scope,
    lines: &[v1::InvoiceLine],
    tolerance: Tolerance,
    found: &mut Discrepancies,
) -> Answer<()> {
    let mut invoices = Invoices::new();
    // A line with no model, such as a credit, belongs to the whole, so then only the whole is compared.
    let whole: BTreeSet<&String> =
        lines.iter().filter(|it| it.model.is_empty()).map(|it| &it.contract).collect();
    for (index, line) in lines.iter().enumerate() {
        let model = if whole.contains(&line.contract) { String::new() } else { line.model.clone() };
        add(&v1::InvoiceLine { model, ..line.clone() }, &mut invoices)
            .map_err(|fault| fault.at(&format!("invoices[{index}]")))?;
    }
    for contract in snapshot.book.billed_contracts() {
        invoices.entry(contract.id.clone()).or_default();
    }
    for (id, mut billed) in
        invoices.into_iter().filter(|(id, _)| scope.only.is_none_or(|only| only.id == *id))
    {
        let asked = v1::GetStatementRequest {
            contract: id.to_string(),
            period: scope.period.to_string(),
            ..Default::default()
        };
        let statement = match find_statement(snapshot, &asked) {
            Err(Failure::NotFound(_)) => None,
            other => Some(other?),
        };
        let contract = snapshot.book.billed_contract(&id);
        let span = contract.map_or(scope.period.span(&scope.zone), |it| it.period_span(scope.period));
        // Where the invoice is by model, a model that it leaves out is missing from it.
        if billed.is_empty() {
            billed.insert(None, Billed::default());
        } else if !billed.contains_key(&None) {
            for part in statement.iter().flat_map(|it| &it.models) {
                billed.entry(Some(parsed("model", &part.model)?)).or_default();
            }
        }
        for (model, billed) in billed {
            let (kind, theirs) = match &statement {
                None => (Kind::InvoiceUnmatched, billed.figures),
                Some(_) if billed.figures == [None; 4] => {
                    (Kind::InvoiceMissing, [Some(Decimal::ZERO), Some(Decimal::ZERO), None, None])
                }
                Some(_) => (Kind::InvoiceDiffers, billed.figures),
            };
            let ours = statement.as_ref().map(|it| ours(it, model.as_ref())).unwrap_or_default();
            let currency = contract.map(|it| it.currency).or(billed.currency);
            let foreign = billed.currency.zip(currency).filter(|(theirs, ours)| theirs != ours);
            let (mut sentences, mut hours, mut value) = (Vec::new(), exact::zero(), None);
            sentences.extend(
                foreign.map(|(theirs, ours)| format!("It is in {theirs}, and the contract in {ours}.")),
            );
            for ((name, theirs), ours) in FIGURES.into_iter().zip(theirs).zip(ours) {
                let is_hours = name == FIGURES[0];
                let Some(theirs) = theirs.filter(|_| is_hours || foreign.is_none()) else { continue };
                let difference = exact::from_decimal(theirs) - exact::from_decimal(ours);
                if is_beyond(&difference, if is_hours { tolerance.hours } else { tolerance.amount }) {
                    sentences.push(format!("Invoiced {name}: {theirs}. On the statement: {ours}."));
                    if is_hours { hours = difference } else { value = value.or(Some(difference)) }
                }
            }
            if !sentences.is_empty() {
                let subject = model.map(|it| it.to_string()).unwrap_or_default();
                let entry = found
                    .note(kind, Some(&id), subject)
                    .during(span)
                    .hours(&hours)
                    .worth(currency.zip(value));
                let references = billed.references.iter().map(|it| format!("The invoice is {it}."));
                sentences.into_iter().chain(references).for_each(|sentence| _ = entry.say(sentence));
            }
        }
    }
    Ok(())
}
