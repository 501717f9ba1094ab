//! Compares what another system billed with the statements.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::discrepancy::Discrepancies;
use super::kinds::DiscrepancyKind as Kind;
use super::scope::{Scope, reaches};
use crate::book::Book;
use crate::values::exact::{self, Exact};
use crate::values::{ContractId, Currency, Invalid, Model, quote};

/// Differences below these are not findings.
#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    pub hours: Decimal,
    pub amount: Decimal,
}

/// The figures that can be compared. An invoice need not give them all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct InvoiceFigures {
    pub hours: Option<Decimal>,
    pub amount: Option<Decimal>,
    pub net: Option<Decimal>,
    pub gross: Option<Decimal>,
}

/// One row of another system's invoices.
#[derive(Debug, Clone)]
pub struct InvoiceLine {
    pub contract: ContractId,
    /// `None` for a line about the whole contract.
    pub model: Option<Model>,
    pub currency: Option<Currency>,
    pub figures: InvoiceFigures,
    /// The invoice's own number. May be empty.
    pub reference: String,
}

/// What a contract's statement says.
#[derive(Debug, Clone)]
pub struct Stated {
    pub whole: InvoiceFigures,
    pub by_model: BTreeMap<Model, InvoiceFigures>,
}

/// Invoice lines, added up by contract and model.
#[derive(Debug, Default)]
pub struct Invoices(BTreeMap<ContractId, BTreeMap<Option<Model>, Billed>>);

/// The sum of the invoice lines for one contract, or for one of its models.
#[derive(Debug, Default)]
struct Billed {
    figures: InvoiceFigures,
    currency: Option<Currency>,
    references: Vec<String>,
}

/// How an invoice and a statement disagree. The amounts are the invoice's less the statement's.
#[derive(Default)]
struct Difference {
    sentences: Vec<String>,
    hours: Exact,
    amount: Option<Exact>,
}

impl InvoiceFigures {
    fn plus(self, other: Self) -> Result<Self, Invalid> {
        let sum = |field: &str, known: Option<Decimal>, more: Option<Decimal>| {
            let Some(more) = more else { return Ok(known) };
            let total = known.unwrap_or_default().checked_add(more);
            total.map(Some).ok_or_else(|| Invalid::new("the sum is too large", "check it").at(field))
        };
        Ok(Self {
            hours: sum("hours", self.hours, other.hours)?,
            amount: sum("amount", self.amount, other.amount)?,
            net: sum("net", self.net, other.net)?,
            gross: sum("gross", self.gross, other.gross)?,
        })
    }

    fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl Stated {
    /// The figures of one model or, with none, of the whole statement.
    fn of(&self, model: Option<&Model>) -> InvoiceFigures {
        model.map_or(self.whole, |model| self.by_model.get(model).copied().unwrap_or_default())
    }
}

impl Invoices {
    pub fn add(&mut self, line: InvoiceLine) -> Result<(), Invalid> {
        let billed = self.0.entry(line.contract).or_default().entry(line.model).or_default();
        if billed.currency.zip(line.currency).is_some_and(|(known, given)| known != given) {
            return Err(Invalid::new("the contract's other lines have another", "give one for all")
                .at("currency_code"));
        }
        if line.figures.is_empty() {
            return Err(Invalid::new("it has no figure", "give its hours or its amount"));
        }
        billed.currency = billed.currency.or(line.currency);
        billed.figures = billed.figures.plus(line.figures)?;
        if !line.reference.is_empty() {
            billed.references.push(quote(&line.reference));
        }
        Ok(())
    }

    /// Adds to `found` each invoice that differs from its statement, has none, or is missing.
    /// `statement_of` gives a contract's statement for the scope's period, if it has one.
    pub fn compare<E>(
        mut self,
        book: &Book,
        scope: &Scope,
        tolerance: Tolerance,
        found: &mut Discrepancies,
        statement_of: impl Fn(&ContractId) -> Result<Option<Stated>, E>,
    ) -> Result<(), E> {
        for contract in book.billed_contracts() {
            self.0.entry(contract.id.clone()).or_default();
        }
        self.0.retain(|id, _| scope.only.is_none_or(|only| only.id == *id));
        for (id, mut by_model) in self.0 {
            let statement = statement_of(&id)?;
            add_missing_parts(&mut by_model, statement.as_ref());
            let contract = book.billed_contract(&id);
            let span = contract
                .map_or(scope.period.span(&scope.zone), |contract| contract.period_span(scope.period));

            for (model, mut billed) in by_model {
                let kind = match statement {
                    None => Kind::InvoiceUnmatched,
                    Some(_) if billed.figures.is_empty() => Kind::InvoiceMissing,
                    Some(_) => Kind::InvoiceDiffers,
                };
                if kind == Kind::InvoiceMissing {
                    billed.figures.hours = Some(Decimal::ZERO);
                    billed.figures.amount = Some(Decimal::ZERO);
                }
                let stated = statement.as_ref().map(|stated| stated.of(model.as_ref())).unwrap_or_default();
                let currency = contract.map(|contract| contract.currency).or(billed.currency);
                let difference = billed.difference_from(stated, currency, tolerance);
                if difference.sentences.is_empty() {
                    continue;
                }
                let subject = model.map(|model| model.to_string()).unwrap_or_default();
                let entry = found.note(kind, Some(&id), subject);
                entry.during(span).hours(&difference.hours).worth(currency.zip(difference.amount));
                let references =
                    billed.references.iter().map(|reference| format!("The invoice is {reference}."));
                for sentence in difference.sentences.into_iter().chain(references) {
                    entry.say(sentence);
                }
            }
        }
        Ok(())
    }
}

/// Adds an empty entry for what should have been invoiced: the whole or, if the invoice is by model,
/// each model.
fn add_missing_parts(by_model: &mut BTreeMap<Option<Model>, Billed>, statement: Option<&Stated>) {
    if by_model.is_empty() {
        by_model.insert(None, Billed::default());
    } else if !by_model.contains_key(&None) {
        for model in statement.iter().flat_map(|stated| stated.by_model.keys()) {
            by_model.entry(Some(model.clone())).or_default();
        }
    }
}

impl Billed {
    fn difference_from(
        &self,
        stated: InvoiceFigures,
        currency: Option<Currency>,
        tolerance: Tolerance,
    ) -> Difference {
        let mut found = Difference::default();
        let foreign = self.currency.zip(currency).filter(|(theirs, ours)| theirs != ours);
        if let Some((theirs, ours)) = foreign {
            found.sentences.push(format!("It is in {theirs}, and the contract in {ours}."));
        }
        let mut compare = |name: &str, theirs: Option<Decimal>, ours: Option<Decimal>, tolerance: Decimal| {
            let theirs = theirs?;
            let ours = ours.unwrap_or_default();
            let difference = exact::from_decimal(theirs) - exact::from_decimal(ours);
            let size = difference.clone().max(-&difference);
            if !reaches(&size, &exact::from_decimal(tolerance)) {
                return None;
            }
            found.sentences.push(format!("Invoiced {name}: {theirs}. On the statement: {ours}."));
            Some(difference)
        };
        found.hours = compare("hours", self.figures.hours, stated.hours, tolerance.hours).unwrap_or_default();
        // Money in two currencies cannot be compared.
        if foreign.is_none() {
            let amount = compare("amount", self.figures.amount, stated.amount, tolerance.amount);
            let net = compare("net", self.figures.net, stated.net, tolerance.amount);
            let gross = compare("gross", self.figures.gross, stated.gross, tolerance.amount);
            found.amount = amount.or(net).or(gross);
        }
        found
    }
}
