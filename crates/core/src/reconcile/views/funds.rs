//! What a contract can still spend at the present moment, and for how long at the pace of that moment.

use num_traits::{Signed, Zero};

use crate::facts::{Contract, Credit, FactName};
use crate::reconcile::balances::Purses;
use crate::reconcile::bill::{Bill, LineKind, bills_with_purses};
use crate::reconcile::close::{corrections_amount, first_open_period, open_holdings};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::pricing::{Accrual, item_charges, items_value_in, period_charges};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Currency, DAY, HOUR, Instant, Millis, Period, Span};

/// Money that would last longer than this is taken never to run out.
const HORIZON: Millis = 36_500 * DAY;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Funds {
    /// The free credit that can be used now, and the part of it that is not limited to some use.
    pub credit: Amount,
    pub general_credit: Amount,
    /// Whether a credit in hours has some left. It adds to `credit` only while such hours are being used.
    pub has_hours_left: bool,
    /// What prepayments can pay now, or the wallet's balance.
    pub prepaid: Amount,
    /// What the drafts have due, with their corrections.
    pub unpaid: Amount,
    /// What the closed statements had due.
    pub invoiced: Amount,
    /// The drafts' gross and shortfalls.
    pub charged: Amount,
    pub downtime_credits: Amount,
    /// The drafts' GPU-hours that have no price.
    pub unpriced_hours: Exact,
    /// Whether the drafts have use of an item that has no price.
    pub has_unpriced_items: bool,
    /// Each draft's net.
    pub spent: Vec<(Period, Amount)>,
    /// The credits and prepayments that are in force, have something left, and end.
    pub ending: Vec<EndingGrant>,
    pub burn_per_hour: Amount,
    /// When something that runs now would no longer be paid for, if ever.
    pub runs_out: Option<Instant>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EndingGrant {
    pub fact: FactName,
    pub left: Amount,
    /// A currency, or GPU-hours.
    pub unit: Currency,
    pub end: Instant,
}

impl Funds {
    pub fn spendable(&self) -> Amount {
        self.credit + self.prepaid - self.unpaid - self.invoiced
    }
}

/// A credit or a prepayment that is in force.
struct Pot<'a> {
    /// In money or, for a credit in hours, in those.
    left: Exact,
    end: Instant,
    /// `None` for money that was paid, and covers anything.
    credit: Option<&'a Credit>,
    /// The indexes of the accruals that it may cover.
    covers: Vec<usize>,
}

impl Pot<'_> {
    fn is_in_hours(&self) -> bool {
        self.credit.is_some_and(|credit| credit.is_in_hours)
    }
}

/// `invoiced` is the sum of what the contract's closed statements had due.
pub(crate) fn funds_of<'a>(context: &Context<'a>, contract: &'a Contract, invoiced: Amount) -> Result<Funds> {
    funds_and_holdings(context, contract, invoiced).map(|(funds, _)| funds)
}

/// The funds, and the holdings up to the present.
pub(crate) fn funds_and_holdings<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    invoiced: Amount,
) -> Result<(Funds, Holdings<'a>)> {
    let now = context.now;
    // The pace is what accrues in the next millisecond, so that a start at this very instant counts.
    let context = &Context::new(context.book, context.telemetry, now + 1, context.shared.clone());
    let mut holdings = open_holdings(context, contract)?;
    let last_closed = context.book.last_closed(&contract.id);
    let first_open = first_open_period(context, contract);

    let mut purses = Purses::new(context.book, contract);
    let mut funds = Funds { invoiced, ..Funds::default() };
    for bill in bills_with_purses(context, &mut purses, &holdings, (first_open, contract.period_at(now)))? {
        add_bill(&mut funds, &bill);
    }
    if let Some(closed) = last_closed {
        funds.unpaid += corrections_amount(context, &holdings, closed)?;
    }

    funds.ending = ending_grants(&purses, now);

    let pace = present_pace(context, &mut holdings, now);
    let burn: Exact = pace.iter().map(|accrual| &accrual.value).sum();
    funds.burn_per_hour = contract.currency.round(&(&burn * exact::whole(HOUR.into())));

    let mut pots = credit_pots(&purses, &holdings, now);
    for pot in &pots {
        let worth = contract.currency.round(&worth_of(pot, &pace));
        funds.credit += worth;
        funds.has_hours_left |= pot.is_in_hours() && pot.left.is_positive();
        if pot.credit.is_some_and(|credit| credit.models.is_empty() && !credit.overage_only)
            && !pot.is_in_hours()
        {
            funds.general_credit += worth;
        }
    }
    let mut cash_pot = |left: Amount, end: Instant| {
        pots.push(Pot {
            left: contract.currency.exact(left),
            end,
            credit: None,
            covers: (0..pace.len()).collect(),
        });
    };
    let mut in_pots = Amount::ZERO;
    for (prepayment, purse) in &purses.prepayments {
        if purse.valid.contains(now) {
            let drawable = purse.drawable(contract, prepayment, contract.period_at(now));
            cash_pot(drawable, purse.valid.end);
            in_pots += drawable;
        } else if now < purse.valid.start {
            // A draft draws on all of its period's prepayments, even on one whose day has not come.
            funds.prepaid += -purse.balance.used;
        }
    }
    funds.prepaid += purses.wallet.iter().map(|rest| rest.left()).sum();
    let owed = funds.unpaid + invoiced - funds.prepaid;
    funds.prepaid += in_pots;
    cash_pot((-owed).max(Amount::ZERO), Instant::NEVER);

    if burn.is_positive() && funds.spendable() <= Amount::ZERO {
        funds.runs_out = Some(now);
    } else if burn.is_positive() {
        settle(&mut pots, contract.currency.exact(owed.max(Amount::ZERO)));
        funds.runs_out = first_unpaid(pots, &pace, Span::new(now, now + HORIZON).clip(contract.term));
    }
    Ok((funds, holdings))
}

fn add_bill(funds: &mut Funds, bill: &Bill) {
    funds.unpaid += bill.money.due();
    funds.spent.push((bill.period, bill.money.net()));
    funds.has_unpriced_items |= bill.lines.iter().any(|line| line.item.is_some() && line.rate.is_none());
    funds.charged += bill.money.gross + bill.money.shortfall;
    funds.downtime_credits += bill.money.downtime_credits;
    let metered = bill.lines.iter().filter(|line| matches!(line.kind, LineKind::OnDemand | LineKind::Spot));
    funds.unpriced_hours +=
        metered.filter(|line| line.rate.is_none()).flat_map(|line| &line.hours).sum::<Exact>();
}

fn ending_grants(purses: &Purses, now: Instant) -> Vec<EndingGrant> {
    let credits = purses.credits.iter().map(|(_, purse)| purse);
    let grants = credits.chain(purses.prepayments.iter().map(|(_, purse)| purse));
    let in_force = grants.filter(|purse| purse.valid.contains(now) && purse.spendable() > Amount::ZERO);
    let ending = in_force.filter_map(|purse| {
        let end = purse.valid.end.bounded()?;
        Some(EndingGrant { fact: purse.fact.clone(), left: purse.spendable(), unit: purse.balance.unit, end })
    });
    ending.collect()
}

/// What the millisecond from `now` adds to the bill, which is the last that `holdings` have. Each of the contract's
/// models has two entries: what is reserved, then all the rest. The last entry is for the items.
///
/// It is the difference of two bills, since under netting by the hour or period no instant has a cost of its own.
fn present_pace(context: &Context, holdings: &mut Holdings, now: Instant) -> Vec<Accrual> {
    let period = holdings.contract.period_at(now);
    let accrued = |holdings: &Holdings| {
        let mut all = vec![Accrual::default(); 2 * holdings.levels.len() + 1];
        if !holdings.contract.bills(period) {
            return all;
        }
        let window = holdings.window(period);
        all[2 * holdings.levels.len()].value =
            items_value_in(&item_charges(context, holdings, period), window);
        for charges in period_charges(context, holdings, period) {
            let first = 2 * holdings.levels.keys().take_while(|model| *model != charges.model).count();
            all[first..first + 2].clone_from_slice(&charges.accruals_in(window));
        }
        all
    };

    let after = accrued(holdings);
    holdings.elapsed = holdings.elapsed.clip(Span::new(Instant::EPOCH, now));
    let growth = |(after, before): (Accrual, Accrual)| Accrual {
        hours: (after.hours - before.hours).max(exact::zero()),
        value: (after.value - before.value).max(exact::zero()),
    };
    let mut pace = Vec::from_iter(after.into_iter().zip(accrued(holdings)).map(growth));

    // An item that is used all at once, at this very instant, does not go on.
    let mut uses = context.book.item_uses(&holdings.contract.id, now);
    if uses.any(|(_, used)| used.span() == Span::new(now, now + 1)) {
        pace[2 * holdings.levels.len()] = Accrual::default();
    }
    pace
}

/// The credits that are in force, in burn order.
fn credit_pots<'a>(purses: &Purses<'a>, holdings: &Holdings, now: Instant) -> Vec<Pot<'a>> {
    let in_force = purses.credits.iter().filter(|(_, purse)| purse.valid.contains(now));
    let pots = in_force.map(|(credit, purse)| Pot {
        left: purse.balance.unit.exact(purse.left()),
        end: purse.valid.end,
        credit: Some(credit),
        covers: credit.eligible(holdings.levels.keys()),
    });
    pots.collect()
}

/// A credit is worth nothing while all that runs is of use that it cannot cover. Its hours are worth what the hours
/// that it covers now cost.
fn worth_of(pot: &Pot, pace: &[Accrual]) -> Exact {
    let covered = Accrual {
        hours: pot.covers.iter().map(|index| &pace[*index].hours).sum(),
        value: pot.covers.iter().map(|index| &pace[*index].value).sum(),
    };
    if pot.is_in_hours() {
        &pot.left * covered.average_rate()
    } else if covered.is_empty() && !pace.iter().all(Accrual::is_empty) {
        exact::zero()
    } else {
        pot.left.clone()
    }
}

/// Takes what is `owed` out of the money that was paid, and then out of the credits.
fn settle(pots: &mut [Pot], mut owed: Exact) {
    for pot in pots.iter_mut().rev().filter(|pot| !pot.is_in_hours()) {
        let taken = (&owed).min(&pot.left).clone();
        pot.left -= &taken;
        owed -= taken;
    }
}

/// The first instant of `future` at which no pot pays for some of `pace`. It steps from one pot's end to the next.
fn first_unpaid(mut pots: Vec<Pot>, pace: &[Accrual], future: Span) -> Option<Instant> {
    let mut now = future.start;
    while now < future.end {
        pots.retain(|pot| pot.left.is_positive() && now < pot.end);
        let mut unpaid = pace.to_vec();
        let mut drains = Vec::new();
        for pot in &pots {
            let taken = pot.covers.iter().map(|index| std::mem::take(&mut unpaid[*index]));
            drains.push(
                taken
                    .map(|accrual| if pot.is_in_hours() { accrual.hours } else { accrual.value })
                    .sum::<Exact>(),
            );
        }
        if unpaid.iter().any(|accrual| accrual.value.is_positive()) {
            return Some(now);
        }

        let mut next = future.end;
        for (pot, drain) in pots.iter().zip(&drains).filter(|(_, drain)| !drain.is_zero()) {
            let lasts = exact::round(&(&pot.left / drain).ceil(), 0).min(HORIZON.into());
            next = next.min(pot.end).min(now + lasts as Millis);
        }
        for (pot, drain) in pots.iter_mut().zip(drains) {
            pot.left -= drain * exact::whole((next - now).into());
        }
        now = next;
    }
    None
}
