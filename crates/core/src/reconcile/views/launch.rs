//! Whether a contract can pay for GPUs that it has not started yet.

use super::funds::{Funds, funds_and_holdings, funds_of};
use crate::book::Book;
use crate::facts::{Allocation, Change, Contract, Fact};
use crate::reconcile::context::{Context, Result, SharedWork};
use crate::values::{Amount, GpuTime, Span};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LaunchCheck {
    pub is_covered: bool,
    /// What the launch adds to the bills, before free credits.
    pub cost: Amount,
    pub spendable_after: Amount,
    pub reason: String,
}

/// How things stand as the launch would end.
struct Ending {
    funds: Funds,
    /// The GPU time that the contract holds during the launch.
    held: GpuTime,
}

impl Ending {
    /// What is left that could pay for any use. An outage that is open at `present`, or the lack of samples from
    /// the future, adds nothing to it.
    fn left(&self, present: &Funds) -> Amount {
        let funds = &self.funds;
        let hoped_for = (funds.downtime_credits - present.downtime_credits).max(Amount::ZERO);
        funds.spendable() - funds.credit + funds.general_credit - hoped_for
    }
}

/// Bills the contract up to the launch's end, once with it and once without. So every term counts as it will.
pub(crate) fn check_launch<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    invoiced: Amount,
    launch: &Allocation,
) -> Result<LaunchCheck> {
    let span = launch.span;
    let ending_of = |book: &Book| -> Result<Ending> {
        let then = Context::new(book, context.telemetry, span.end, SharedWork::default());
        let (funds, holdings) = funds_and_holdings(&then, contract, invoiced)?;
        let held = holdings.by_gpu.values().flatten().map(|holding| holding.time_in(span)).sum();
        Ok(Ending { funds, held })
    };
    let present = funds_of(context, contract, invoiced)?;
    let stopped = context.book.supposing(stops_and_no_top_ups(context.book, contract, span));
    let without = ending_of(&stopped)?;
    let with = ending_of(&stopped.supposing([Fact::Allocation(launch.clone()).into()]))?;

    let cost = with.funds.charged - without.funds.charged;
    let spendable_after = with.left(&present);
    let asked = GpuTime::new(launch.share.units() * i64::from(launch.gpu_count.unwrap_or(1)), span.length());
    let print = |amount: Amount| format!("{} {}", contract.currency.print(amount), contract.currency);
    let (is_covered, reason) = if !contract.term.encloses(span)
        || !contract.bills(contract.period_at(span.start))
    {
        (false, "Some of it is outside what the contract bills.".to_owned())
    } else if with.held - without.held < asked {
        (false, "The node does not have that many GPUs free, so its cost is not known.".to_owned())
    } else if with.funds.unpriced_hours > without.funds.unpriced_hours {
        (false, "It has no price, so its cost is not known.".to_owned())
    } else if cost <= Amount::ZERO {
        (true, "It adds nothing to what the contract pays anyway.".to_owned())
    } else if spendable_after >= Amount::ZERO {
        (true, format!("It costs {}, and leaves {}.", print(cost), print(spendable_after)))
    } else if spendable_after >= without.left(&present) {
        (true, format!("It costs {}, and credit for such use pays all of that.", print(cost)))
    } else {
        (false, format!("It costs {}, and by its end {} is lacking.", print(cost), print(-spendable_after)))
    };
    Ok(LaunchCheck { is_covered, cost, spendable_after, reason })
}

/// Stops what would still run at the end of `span`, so that its minimum is charged. Also takes away the money that
/// has not come by the start of `span`, which cannot pay for the time before it comes.
fn stops_and_no_top_ups(book: &Book, contract: &Contract, span: Span) -> Vec<Change> {
    let running =
        book.allocations_of(&contract.id, span.end).filter(|(_, row)| row.span.contains(span.end + -1));
    let stops = running.map(|(name, row)| {
        let stopped = Allocation { span: Span { end: span.end, ..row.span }, ..row.clone() };
        Change { name: name.clone(), ..Fact::Allocation(stopped).into() }
    });
    let later = book.grants(&contract.id).filter(|grant| match &grant.fact {
        Fact::Credit(credit) => credit.start > Some(span.start),
        Fact::Prepayment(prepayment) => prepayment.start > Some(span.start),
        _ => false,
    });
    stops.chain(later.map(|grant| Change::withdrawal(grant.name.clone()))).collect()
}
