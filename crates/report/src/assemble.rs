//! Puts the owners' parts and each buyer's together.

use gpuledger_api::fields::stamp;
use gpuledger_api::{money_message, v1};
use gpuledger_core::{TelemetryError, exact};

use crate::books::Books;
use crate::owners::add_owners_parts;
use crate::question::{Ledger, Question};
use crate::{buyer, notes};

/// The buyers' part reads every sample, so above this many allocated hours it is made only on request.
const UNASKED_BUYER_HOURS_MAX: i128 = 1_000_000;

/// Answers `question`. Reading samples is the only thing that can fail.
pub fn report<'a>(ledger: &Ledger<'a>, question: &Question<'a>) -> Result<v1::Report, TelemetryError> {
    let window = question.window(ledger.now);
    let mut report = v1::Report {
        first_period: question.first.to_string(),
        last_period: question.last.to_string(),
        time_zone: question.zone.to_string(),
        start_time: stamp(window.start),
        end_time: stamp(window.end),
        scope: question.scope(),
        ..Default::default()
    };

    let mut buyers = question.buyers.clone().unwrap_or_default();
    if question.buyers.is_none() {
        let books = Books::new(ledger, question)?;
        add_owners_parts(&books, &mut report);
        report.notes = notes::for_owners(&books);
        if question.filter.contract.is_some()
            || books.used.hours.allocated <= exact::whole(UNASKED_BUYER_HOURS_MAX)
        {
            buyers = books.contracts().into_values().collect();
        } else {
            report.notes.push(
                "The buyers' part is left out for a fleet of this size. Name a contract to get it."
                    .to_owned(),
            );
        }
    }

    for contract in buyers {
        let Some(view) = buyer::view(ledger, question, contract)? else { continue };
        report.buyers.push(view.buyer);
        // A report with only buyers' views takes its notes and money from them.
        if let Some(asked) = &question.buyers {
            report.notes.extend(view.notes.iter().map(|note| format!("{}: {note}", contract.id)));
            if asked.len() == 1 {
                report
                    .money
                    .insert(contract.currency.to_string(), money_message(&view.money, contract.currency));
            }
        }
    }
    Ok(report)
}
