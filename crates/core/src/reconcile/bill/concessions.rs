//! The stage that takes off what the provider has conceded for the period.

use super::line::{Line, LineKind, rounded, unrounded};
use super::running::Bill;
use crate::book::{Book, only};
use crate::facts::{Concession, ConcessionValue, Contract, FactName};
use crate::figures::Money;
use crate::reconcile::pricing::{Accrual, Charges, priced};
use crate::values::Amount;
use crate::values::exact::{self, Exact};

pub(super) fn apply_concessions<'a>(mut bill: Bill<'a>, book: &Book) -> Bill<'a> {
    let contract = bill.contract;
    for (name, concession) in only!(Concession, book.grants(&contract.id)) {
        if concession.period != bill.period {
            continue;
        }
        // Hours of one model come off that model alone. Anything else is shared by gross.
        let weight = |(charges, money): (&Charges, &Money)| match &concession.value {
            ConcessionValue::Hours(_, Some(model)) if model != charges.model => exact::zero(),
            _ => contract.currency.exact(money.gross),
        };
        let weights: Vec<Exact> = bill.charges.iter().zip(&bill.money_by_model).map(weight).collect();
        let line = concession_line(contract, (name, concession), bill.money.gross, &bill.charges);
        bill.deduct(line, |money| &mut money.concessions, &weights);
    }
    bill
}

pub(super) fn concession_line(
    contract: &Contract,
    (name, concession): (&FactName, &Concession),
    gross: Amount,
    charges: &[Charges],
) -> Line {
    let currency = contract.currency;
    let (value, clause, sum) = match &concession.value {
        ConcessionValue::Amount(amount) => (exact::from_decimal(*amount), "A fixed amount.".to_owned(), None),
        ConcessionValue::PercentOfGross(percent) => {
            let (value, percent, gross) = (
                currency.exact(gross) * exact::percent(*percent),
                percent.normalize(),
                currency.print(gross),
            );
            (value, format!("{percent}% of the gross {gross}."), Some(format!("{percent}% × {gross}")))
        }
        ConcessionValue::Hours(hours, model) => {
            let meant = || charges.iter().filter(|it| model.as_ref().is_none_or(|model| it.model == model));
            let all = Accrual {
                hours: meant().map(|it| it.billable_in(it.window)).sum(),
                value: meant().map(|it| it.value_in(it.window)).sum(),
            };
            let (rate, of) =
                (all.average_rate(), model.as_ref().map(|it| format!(" of {it}")).unwrap_or_default());
            let clause = format!(
                "{} GPU-hours{of} at the period's average rate, {}.",
                hours.normalize(),
                unrounded(&rate)
            );
            let sum = format!(
                "{} GPU-hours × {} charged ÷ {} billable",
                hours.normalize(),
                unrounded(&all.value),
                unrounded(&all.hours)
            );
            (priced(rate, *hours), clause, Some(sum))
        }
    };
    let why = if concession.reason.is_empty() { concession.id.as_str() } else { &concession.reason };
    let amount = -currency.round(&value);
    let line = Line::new(
        LineKind::Concession,
        &[concession.id.as_str()],
        amount,
        format!("Concession: {why}"),
        clause,
    );
    let steps = sum.iter().map(|sum| format!("{sum} = {}.", rounded(currency, &value))).collect();
    Line { steps, ..line }.resting_on([name.clone()])
}
