//! Balances at the present moment, and when each runs out at the recent pace of charges.

use num_traits::{Signed, Zero};

use crate::facts::Contract;
use crate::figures::{Balance, BalanceKind};
use crate::reconcile::balances::{Purse, Purses};
use crate::reconcile::bill::{bills_of, bills_with_purses};
use crate::reconcile::close::holdings_to_bill;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holdings, holdings_of};
use crate::reconcile::pricing::{Accrual, item_charges, items_value_in, period_charges};
use crate::reconcile::sla::ClaimStatus;
use crate::values::exact::{self, Exact};
use crate::values::{Amount, DAY, Instant, Millis, Period, Span};

/// The pace of charges is their mean over this much of the latest time.
const RECENT: Millis = 30 * DAY;
/// A balance that would last longer than this is taken never to run out.
const HORIZON: Millis = 36_500 * DAY;

/// A balance as it stands at the present moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LiveBalance {
    pub balance: Balance,
    pub left: Amount,
    /// When it would be spent at the recent pace of charges, if ever.
    pub runs_out: Option<Instant>,
    /// For a wallet: when its next top-up expires that would not be spent by then.
    pub lapses: Option<Instant>,
}

/// A contract's present balances, and the state of its claims for downtime credits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outlook {
    pub balances: Vec<LiveBalance>,
    pub claims: Vec<ClaimStatus>,
}

pub(crate) fn balance_outlook<'a>(context: &Context<'a>, contract: &'a Contract) -> Result<Outlook> {
    // Every period's claim is listed as the facts stand, so an SLA that pays on claims needs them all.
    let holdings = if contract.slas().any(|sla| sla.claim_window.is_some()) {
        holdings_of(context, contract)?
    } else {
        let recent = contract.period_at((context.now + -RECENT).max(Instant::EPOCH));
        holdings_to_bill(context, contract, recent.min(contract.last_period().unwrap_or(recent)))?
    };
    let mut purses = Purses::new(context.book, contract);
    let periods =
        (holdings.resumed_period().unwrap_or(contract.first_period()), contract.period_at(context.now));
    let bills = bills_with_purses(context, &mut purses, &holdings, periods)?;

    purses.bring_to(context.now);

    let future = Span::new(context.now, context.now + HORIZON).clip(contract.term);
    let mut run_outs = project(&mut purses, &holdings, &recent_pace(context, &holdings), future);
    for ((prepayment, purse), runs_out) in
        purses.prepayments.iter().zip(&mut run_outs[purses.credits.len()..])
    {
        // A prepayment lasts at least until its schedule has released all of it.
        let mut periods = contract.period_at(future.start).through(contract.period_at(future.end + -1));
        let released =
            periods.find(|period| purse.drawable(contract, prepayment, *period) == purse.spendable());
        *runs_out =
            runs_out.zip(released).map(|(spent, period)| spent.max(contract.period_span(period).start));
    }

    let live = |(purse, runs_out): (&mut Purse, Option<Instant>)| LiveBalance {
        balance: purse.balance.clone(),
        left: purse.left(),
        runs_out,
        lapses: None,
    };
    let mut balances: Vec<LiveBalance> = purses.all().zip(run_outs).map(live).collect();
    // A monthly minimum alone has nothing to run out of.
    let has_total = |balance: &Balance| {
        contract
            .commitments
            .iter()
            .any(|commitment| commitment.id == balance.id && commitment.amount.is_some())
    };
    balances.retain(|live| live.balance.kind != BalanceKind::Commitment || has_total(&live.balance));
    if contract.has_wallet {
        balances = with_one_wallet(balances);
    }
    Ok(Outlook { balances, claims: bills.iter().filter_map(|bill| bill.claim).collect() })
}

/// The downtime credits of periods up to `last` that are earned, and can still be claimed or approved.
pub(crate) fn undecided_credits<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    last: Period,
) -> Result<Amount> {
    if contract.slas().all(|sla| sla.claim_window.is_none()) {
        return Ok(Amount::ZERO);
    }
    let holdings = holdings_of(context, contract)?;
    let bills = bills_of(context, &holdings, contract.first_period(), last)?;
    Ok(bills.iter().filter_map(|bill| bill.claim).map(|claim| claim.claimable + claim.pending).sum())
}

/// Takes the prepayments into the wallet, which comes after them. It runs out when the last of its money is spent
/// or expires.
fn with_one_wallet(mut balances: Vec<LiveBalance>) -> Vec<LiveBalance> {
    let top_ups =
        Vec::from_iter(balances.extract_if(.., |live| live.balance.kind == BalanceKind::Prepayment));
    for wallet in balances.iter_mut().filter(|live| live.balance.kind == BalanceKind::Wallet) {
        let parts = || top_ups.iter().chain([&*wallet]);
        let left = parts().map(|part| part.left).sum();
        let ends = parts()
            .filter(|part| part.left > Amount::ZERO)
            .map(|part| part.runs_out.unwrap_or(part.balance.expires));
        wallet.runs_out = ends.max().and_then(Instant::bounded).filter(|_| left > Amount::ZERO);
        wallet.left = left;
        let unspent = top_ups.iter().filter(|part| part.left > Amount::ZERO && part.runs_out.is_none());
        wallet.lapses = unspent.filter_map(|part| part.balance.expires.bounded()).min();
    }
    balances
}

/// What has lately accrued in each millisecond. Each of the contract's models has two entries: what is
/// reserved, then all the rest. The last entry is for the items.
fn recent_pace(context: &Context, holdings: &Holdings) -> Vec<Accrual> {
    let contract = holdings.contract;
    let recent = Span::new(context.now + -RECENT, context.now).clip(holdings.elapsed);
    let mut pace = vec![Accrual::default(); 2 * holdings.levels.len() + 1];
    let length = exact::whole(recent.length().max(1).into());
    for period in contract.period_at(recent.start).through(contract.period_at(recent.end)) {
        let of_items = items_value_in(&item_charges(context, holdings, period), recent);
        pace[2 * holdings.levels.len()].value += of_items / &length;
        for charges in period_charges(context, holdings, period) {
            let first = 2 * holdings.levels.keys().take_while(|model| *model != charges.model).count();
            for (pace, accrual) in pace[first..].iter_mut().zip(charges.accruals_in(recent)) {
                pace.hours += accrual.hours / &length;
                pace.value += accrual.value / &length;
            }
        }
    }
    pace
}

/// When each purse runs out within `future`, in the order of the purses. It steps from one start,
/// expiry or run-out to the next.
fn project(purses: &mut Purses, holdings: &Holdings, pace: &[Accrual], future: Span) -> Vec<Option<Instant>> {
    let (valid, mut left): (Vec<Span>, Vec<Exact>) =
        purses.all().map(|purse| (purse.valid, purse.balance.unit.exact(purse.spendable()))).unzip();
    let mut run_outs = vec![None; left.len()];
    let mut now = future.start;
    while now < future.end {
        let is_open: Vec<bool> =
            valid.iter().zip(&left).map(|(valid, left)| valid.contains(now) && left.is_positive()).collect();
        let drains = drains(purses, holdings, pace, &is_open);

        let edges = valid.iter().flat_map(|span| [span.start, span.end]).filter(|edge| *edge > now);
        let mut next = edges.fold(future.end, Instant::min);
        for (left, drain) in left.iter().zip(&drains) {
            if !drain.is_zero() {
                let lasts = exact::round(&(left / drain).ceil(), 0);
                next = next.min(now + lasts.min(HORIZON.into()) as Millis);
            }
        }

        for ((left, drain), run_out) in left.iter_mut().zip(&drains).zip(&mut run_outs) {
            *left -= drain * exact::whole((next - now).into());
            if drain.is_positive() && !left.is_positive() {
                *run_out = Some(next);
            }
        }
        now = next;
    }
    run_outs
}

/// What each purse loses in a millisecond, in its own unit.
fn drains(purses: &Purses, holdings: &Holdings, pace: &[Accrual], is_open: &[bool]) -> Vec<Exact> {
    let mut uncovered = pace.to_vec();
    let mut drains = Vec::new();
    let mut is_open = is_open.iter().copied();

    // The first open credit that may cover an accrual takes all of it.
    for ((credit, _), is_open) in purses.credits.iter().zip(&mut is_open) {
        let mut drain = exact::zero();
        if is_open {
            for index in credit.eligible(holdings.levels.keys()) {
                let accrual = std::mem::take(&mut uncovered[index]);
                drain += credit.measure(&accrual);
            }
        }
        drains.push(drain);
    }

    // The first open prepayment pays for what the credits leave.
    let mut unpaid: Exact = uncovered.iter().map(|accrual| &accrual.value).sum();
    for is_open in is_open.by_ref().take(purses.prepayments.len() + usize::from(purses.wallet.is_some())) {
        drains.push(if is_open { std::mem::take(&mut unpaid) } else { exact::zero() });
    }

    // The remaining purses are commitments. All charges count towards each of them.
    for is_open in is_open {
        drains.push(if is_open { pace.iter().map(|accrual| &accrual.value).sum() } else { exact::zero() });
    }
    drains
}
