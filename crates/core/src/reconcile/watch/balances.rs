//! A balance that is low, empty or about to expire, and a spending limit that is reached.

use super::happening::{EventKind, Happening, Look, Marks, in_words};
use crate::facts::{Contract, Fact};
use crate::reconcile::context::Context;
use crate::reconcile::views::{EndingGrant, Funds};
use crate::values::{Amount, DAY, HOUR, Millis, exact};

/// Without a `low_balance`, a balance is low once it would run out within this time.
const LOW_NOTICE: Millis = DAY;
pub(super) const EXPIRY_NOTICE: Millis = 7 * DAY;
/// Nothing is foreseen further ahead than this.
const WAIT_MAX: Millis = 366 * DAY;

const LOW: &str = "low";
const EMPTY: &str = "empty";

/// How long the present burn takes to spend `amount`.
fn time_to_spend(contract: &Contract, funds: &Funds, amount: Amount) -> Option<Millis> {
    if funds.burn_per_hour <= Amount::ZERO {
        return None;
    }
    let hours = contract.currency.exact(amount) / contract.currency.exact(funds.burn_per_hour);
    Some(exact::round(&(hours * exact::whole(HOUR.into())), 0).clamp(0, WAIT_MAX.into()) as Millis)
}

/// A contract that has never had money, and is billed by invoice or owes nothing, has no balance to run out of.
fn has_balance(context: &Context, contract: &Contract, funds: &Funds) -> bool {
    let starts = context.book.grants(&contract.id).filter_map(|grant| match &grant.fact {
        Fact::Credit(credit) => Some(credit.start),
        Fact::Prepayment(paid) => Some(paid.start),
        _ => None,
    });
    let has_had_money = match starts.map(|start| start.unwrap_or(contract.term.start)).min() {
        Some(first) => first <= context.now,
        None => context.book.has_had_grant(&contract.id),
    };
    has_had_money
        || ((contract.has_wallet || contract.low_balance.is_some()) && funds.spendable() < Amount::ZERO)
}

pub(super) fn watch_balance(
    context: &Context,
    contract: &Contract,
    funds: &Funds,
    marks: &Marks,
    look: &mut Look,
) {
    let now = context.now;
    let currency = contract.currency;
    let spendable = funds.spendable();
    let lasts = funds.runs_out.map(|time| time - now);
    let threshold = contract.low_balance.map(|amount| currency.amount(amount));

    // Hours of credit have no worth in money while nothing runs, and are no less there for that.
    let has_idle_hours =
        funds.has_hours_left && funds.burn_per_hour == Amount::ZERO && spendable >= Amount::ZERO;
    let may_be_short = has_balance(context, contract, funds) && !has_idle_hours;
    let is_empty = may_be_short && (spendable <= Amount::ZERO || lasts == Some(0));
    let is_low = match threshold {
        Some(threshold) => spendable <= threshold,
        None => lasts.is_some_and(|lasts| lasts <= LOW_NOTICE),
    };
    let happening = |kind, word: &str| {
        let message = format!("The balance is {word}: {} is spendable.", in_words(currency, spendable));
        Happening { amount: Some((currency, spendable)), ..Happening::new(kind, Some(&contract.id), message) }
    };

    // The mark has the amount at the crossing. It stays until there is more, or each stop and start would cross again.
    let line = format!("{LOW}/{}", threshold.map(|amount| currency.print(amount)).unwrap_or_default());
    let level = marks.get(&line).and_then(|printed| currency.read(printed).ok());
    if is_empty || (may_be_short && is_low) || level.is_some_and(|level| spendable <= level) {
        let detail = currency.print(level.unwrap_or(spendable));
        look.cross(marks, (line, detail), happening(EventKind::BalanceLow, LOW));
    } else if let Some(wait) = match threshold {
        Some(threshold) => time_to_spend(contract, funds, spendable - threshold),
        None => lasts.map(|lasts| lasts - LOW_NOTICE).filter(|wait| *wait > 0),
    } {
        look.expect_in(now, wait);
    }

    if is_empty {
        look.cross(marks, (EMPTY.to_owned(), String::new()), happening(EventKind::BalanceEmpty, EMPTY));
    } else if let Some(lasts) = lasts.filter(|_| may_be_short || contract.has_wallet) {
        look.expect_in(now, lasts);
    }
}

pub(super) fn watch_expiry(
    context: &Context,
    contract: &Contract,
    funds: &Funds,
    marks: &Marks,
    look: &mut Look,
) {
    let soon = funds.ending.iter().filter(|grant| grant.end - context.now <= EXPIRY_NOTICE);
    for EndingGrant { fact, left, unit, end } in soon {
        let message = format!("{} expires at {end}, unless it is used.", in_words(*unit, *left));
        let happening = Happening {
            subject: fact.to_string(),
            amount: Some((*unit, *left)),
            ..Happening::new(EventKind::BalanceExpiring, Some(&contract.id), message)
        };
        look.cross(marks, (format!("expiring/{fact}"), end.to_string()), happening);
    }
}

pub(super) fn watch_spending(
    context: &Context,
    contract: &Contract,
    funds: &Funds,
    marks: &Marks,
    look: &mut Look,
) {
    let currency = contract.currency;
    let Some(limit) = contract.spending_limit.map(|amount| currency.amount(amount)) else { return };
    for (period, spent) in funds.spent.iter().copied() {
        if spent >= limit && spent > Amount::ZERO {
            let message = format!(
                "{} is spent in {period}, and the limit is {}.",
                in_words(currency, spent),
                currency.print(limit)
            );
            let happening = Happening {
                period: Some(period),
                amount: Some((currency, spent)),
                ..Happening::new(EventKind::SpendingLimitReached, Some(&contract.id), message)
            };
            look.cross(marks, (format!("limit/{period}"), currency.print(limit)), happening);
        } else if period == contract.period_at(context.now)
            && let Some(wait) = time_to_spend(contract, funds, limit - spent)
        {
            look.expect_in(context.now, wait);
        }
    }
}
