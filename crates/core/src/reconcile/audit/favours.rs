//! Large grants of free credit, and cuts of rates.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::discrepancy::Discrepancies;
use super::kinds::DiscrepancyKind as Kind;
use super::scope::{Scope, reaches};
use crate::book::{Book, Recorded, Revision};
use crate::facts::{Change, Contract, Credit, Fact, FactName};
use crate::reconcile::bill::bills_of;
use crate::reconcile::context::{Context, Result, SharedWork};
use crate::reconcile::holdings::holdings_of;
use crate::reconcile::stakes::{Cut, credit_worth, rate_cuts, reservation_cuts};
use crate::values::{Amount, ContractId, Period, Span, exact};

/// `written` has the positions of the writes that were made in the scope's month.
pub(crate) fn audit_favours(
    context: &Context,
    scope: &Scope,
    written: &RangeInclusive<i64>,
    found: &mut Discrepancies,
) -> Result<()> {
    // Each contract that has a cut, as it was before the first of them.
    let mut uncut: BTreeMap<&ContractId, &Recorded> = BTreeMap::new();
    for revision in context.book.all_revisions() {
        let Some(side) = revision.new.as_deref().or(revision.old.as_deref()) else { continue };
        let id = side.fact.contract();
        if scope.only.is_some_and(|only| id != Some(&only.id)) {
            continue;
        }
        match &side.fact {
            Fact::Credit(credit) if context.book.entry_of(&side.name) == Some(revision.entry) => {
                audit_grant(
                    context.book,
                    scope,
                    (&side.name, credit),
                    written.contains(&revision.position),
                    found,
                );
            }
            Fact::Contract(_) if revision.sides().count() == 1 => {}
            Fact::Contract(_) | Fact::Price(_) | Fact::ListedItem(_) => {
                context.telemetry.check_wanted()?;
                for cut in cuts_in(context.book, scope, revision, written) {
                    let subject = if id.is_some() { "" } else { side.name.as_str() };
                    found
                        .note(Kind::RateCut, id, subject)
                        .facts([&side.name])
                        .say(format!("At position {}, {}.", revision.position, cut.words));
                    if let Some((id, old)) = id.zip(revision.old.as_deref()) {
                        uncut.entry(id).or_insert(old);
                    }
                }
            }
            _ => {}
        }
    }

    for (id, old) in uncut {
        let Some(contract) = context.book.contract(id) else { continue };
        let as_it_was = context.book.supposing([Change::from(old.fact.clone())]);
        let fall = gross_of(context, &as_it_was, id, scope.period)?
            - gross_of(context, &context.book.clone(), id, scope.period)?;
        let worth = contract.currency.exact(fall.max(Amount::ZERO));
        found.note(Kind::RateCut, Some(id), "").worth((contract.currency, worth));
    }
    Ok(())
}

/// A grant shows in the period in which it starts, and in the month in which it was written.
fn audit_grant(
    book: &Book,
    scope: &Scope,
    (name, credit): (&FactName, &Credit),
    is_new: bool,
    found: &mut Discrepancies,
) {
    let Some(contract) = book.contract(&credit.contract) else { return };
    let start = credit.start.unwrap_or(contract.term.start);
    let worth = credit_worth(book, contract, credit, exact::from_decimal(credit.size));
    let is_due = is_new || contract.period_at(start.max(contract.term.start)) == scope.period;
    if is_due && reaches(&worth, &exact::from_decimal(scope.thresholds.grant_amount)) {
        let unit = credit.unit(contract.currency);
        found
            .note(Kind::LargeGrant, Some(&contract.id), &credit.id)
            .worth((contract.currency, worth))
            .facts([name])
            .say(format!("It grants {} {unit} from {start}.", credit.size));
    }
}

/// A cut shows in each period from its start until the month in which it was written, and in that month.
fn cuts_in(book: &Book, scope: &Scope, revision: &Revision, written: &RangeInclusive<i64>) -> Vec<Cut> {
    let Some(name) = revision.sides().next().map(|side| &side.name) else { return Vec::new() };
    let [old, new] = [&revision.old, &revision.new].map(|side| side.as_ref().map(|recorded| &recorded.fact));
    let with = |fact: Option<&Fact>| {
        book.supposing([fact.cloned().map_or_else(|| Change::withdrawal(name.clone()), Change::from)])
    };
    let mut cuts = rate_cuts((&with(old), old), (&with(new), new), Span::ALWAYS);
    let mut terms: Option<&Contract> = None;
    if let (Some(Fact::Contract(old)), Some(Fact::Contract(new))) = (old, new) {
        cuts.extend(reservation_cuts(old, new));
        terms = Some(new);
    }

    let month = terms.map_or(scope.period.span(&scope.zone), |contract| contract.period_span(scope.period));
    let is_backdated =
        |cut: &Cut| cut.start < month.end && revision.position > *written.end() && revision.old.is_some();
    cuts.retain(|cut| month.contains(cut.start) || written.contains(&revision.position) || is_backdated(cut));
    cuts
}

fn gross_of(context: &Context, book: &Book, id: &ContractId, period: Period) -> Result<Amount> {
    let Some(contract) = book.contract(id) else { return Ok(Amount::ZERO) };
    let context = &Context::new(book, context.telemetry, context.now, SharedWork::default());
    let holdings = holdings_of(context, contract)?;
    Ok(bills_of(context, &holdings, period, period)?.iter().map(|bill| bill.money.gross).sum())
}
