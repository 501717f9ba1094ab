//! The stage that takes off what the provider has conceded for the period.

use rust_decimal::Decimal;

use super::line::{Line, LineKind, rounded, unrounded};
use super::running::Bill;
use crate::book::{Book, only};
use crate::facts::{Concession, ConcessionValue, Contract, FactName};
use crate::figures::Money;
use crate::reconcile::pricing::{Accrual, Charges, priced};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Model};

pub(super) fn apply_concessions<'a>(mut bill: Bill<'a>, book: &Book) -> Bill<'a> {
    let contract = bill.contract;
    for (name, concession) in only!(Concession, book.grants(&contract.id)) {
        if concession.period != bill.period {
            continue;
        }
        // Hours come off their model, or off all models. Anything else is shared by gross, with the items.
        let weight = |(charges, money): (&Charges, &Money)| match &concession.value {
            ConcessionValue::Hours(_, Some(model)) if model != charges.model => exact::zero(),
            _ => contract.currency.exact(money.gross),
        };
        let mut weights: Vec<Exact> = bill.charges.iter().zip(&bill.money_by_model).map(weight).collect();
        if !matches!(concession.value, ConcessionValue::Hours(..)) {
            weights.push(contract.currency.exact(bill.money.items));
        }
        let line = concession_line(contract, name, concession, bill.money.gross, &bill.charges);
        bill.deduct(line, |money| &mut money.concessions, &weights);
    }
    bill
}

/// What a concession is worth before rounding, and why.
struct Valuation {
    value: Exact,
    clause: String,
    /// The calculation that gives `value`, in words. A fixed amount has none.
    arithmetic: Option<String>,
}

fn concession_line(
    contract: &Contract,
    name: &FactName,
    concession: &Concession,
    gross: Amount,
    charges: &[Charges],
) -> Line {
    let currency = contract.currency;
    let Valuation { value, clause, arithmetic } = match &concession.value {
        ConcessionValue::Amount(amount) => Valuation {
            value: exact::from_decimal(*amount),
            clause: "A fixed amount.".to_owned(),
            arithmetic: None,
        },
        ConcessionValue::PercentOfGross(percent) => {
            let value = currency.exact(gross) * exact::percent(*percent);
            let percent = percent.normalize();
            let gross = currency.print(gross);
            Valuation {
                value,
                clause: format!("{percent}% of the gross {gross}."),
                arithmetic: Some(format!("{percent}% × {gross}")),
            }
        }
        ConcessionValue::Hours(hours, model) => value_hours(*hours, model.as_ref(), charges),
    };

    let why = if concession.reason.is_empty() { concession.id.as_str() } else { &concession.reason };
    let description = format!("Concession: {why}");
    let amount = -currency.round(&value);
    let mut line = Line::new(LineKind::Concession, &[concession.id.as_str()], amount, description, clause);
    if let Some(arithmetic) = arithmetic {
        line = line.step(format!("{arithmetic} = {}.", rounded(currency, &value)));
    }
    line.resting_on([name.clone()])
}

/// Values `hours` at the period's average rate for `model` or, without one, for all models together.
fn value_hours(hours: Decimal, model: Option<&Model>, charges: &[Charges]) -> Valuation {
    let matching = || charges.iter().filter(|of_model| model.is_none_or(|model| of_model.model == model));
    let billed = Accrual {
        hours: matching().map(|of_model| of_model.billable_in(of_model.window)).sum(),
        value: matching().map(|of_model| of_model.value_in(of_model.window)).sum(),
    };
    let rate = billed.average_rate();

    let printed_hours = hours.normalize();
    let of_model = model.map(|model| format!(" of {model}")).unwrap_or_default();
    let clause =
        format!("{printed_hours} GPU-hours{of_model} at the period's average rate, {}.", unrounded(&rate));
    let arithmetic = format!(
        "{printed_hours} GPU-hours × {} charged ÷ {} billable",
        unrounded(&billed.value),
        unrounded(&billed.hours)
    );
    Valuation { value: priced(rate, hours), clause, arithmetic: Some(arithmetic) }
}
