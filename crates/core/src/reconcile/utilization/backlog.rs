//! What contracts have yet to be billed for their reservations and commitments.

use num_traits::Signed;

use super::pools::{Filter, Pool, site_shares};
use super::survey::Survey;
use crate::facts::{Commitment, Contract, Fee, Reservation};
use crate::figures::{Balance, BalanceKind};
use crate::reconcile::bill::bills_of;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::pricing::priced;
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Currency, GpuTime, Instant, Millis, Share, Span};

/// A part of the backlog: money that is contracted and not yet billed.
#[derive(Debug, Clone)]
pub struct Owed {
    /// `None` for what a commitment adds to the reservations.
    pub pool: Option<Pool>,
    pub currency: Currency,
    pub value: Exact,
    /// The part that would be billed even if notice were given at once.
    pub firm: Exact,
    /// The part of `firm` that is not prepaid.
    pub unpaid: Exact,
    /// The time until the last of it is billed.
    pub remaining: Millis,
}

/// The time that is left of a reservation or commitment.
struct TimeLeft {
    all: Span,
    /// The part that notice could not cancel.
    firm: Span,
}

impl Contract {
    /// The length of `span` in the contract's own periods. Those at either end count by the time that it
    /// covers.
    fn periods_in(&self, span: Span) -> Exact {
        if span.is_empty() {
            return exact::zero();
        }
        let first = self.period_at(span.start);
        let last = self.period_at(span.end + -1);
        let part = |month: Span, span: Span| {
            exact::fraction(month.clip(span).length().into(), month.length().into())
        };
        exact::whole(first.through(last).count() as i128)
            - part(self.period_span(first), Span::new(Instant::EPOCH, span.start))
            - part(self.period_span(last), Span::open_ended(span.end, None))
    }

    /// What `reservation` bills for `span`.
    fn value_of(&self, reservation: &Reservation, span: Span) -> Exact {
        let span = self.span_of(reservation).clip(span);
        match reservation.fee {
            Fee::PerGpuHour(rate) => priced(
                GpuTime::new(i64::from(reservation.gpu_count) * Share::WHOLE.units(), span.length()).hours(),
                rate,
            ),
            Fee::PerPeriod(fee) => priced(self.periods_in(span), fee),
        }
    }

    /// What is left of `span` at `moment`. Of a span with no end, only the period of notice counts.
    fn time_left(&self, span: Span, moment: Instant) -> TimeLeft {
        let notice_end = moment + self.cancellation_notice.unwrap_or(0);
        let all = span.clip(Span::new(moment, span.end.bounded().unwrap_or(notice_end)));
        let firm =
            if self.cancellation_notice.is_some() { all.clip(Span::new(moment, notice_end)) } else { all };
        TimeLeft { all, firm }
    }
}

/// Adds what one contract has yet to be billed from `moment` on.
pub(super) fn add_backlog(
    context: &Context,
    holdings: &Holdings,
    filter: &Filter,
    moment: Instant,
    survey: &mut Survey,
) -> Result<()> {
    let contract = holdings.contract;
    let mut backlog = Vec::new();
    for reservation in &contract.reservations {
        let left = contract.time_left(contract.span_of(reservation), moment);
        let value = contract.value_of(reservation, left.all);
        let firm = contract.value_of(reservation, left.firm);
        if !value.is_positive() {
            continue;
        }
        let latest = Span::moment_before(moment);
        let shares = match &reservation.site {
            Some(site) => {
                let model = context.book.resolve_model(&reservation.model, None);
                vec![(Pool { model, site: site.to_string() }, exact::whole(1))]
            }
            None => site_shares(context, holdings, &reservation.model, latest, &survey.supply),
        };
        for (pool, share) in shares {
            backlog.push(Owed {
                pool: Some(pool),
                currency: contract.currency,
                value: &value * &share,
                firm: &firm * share,
                unpaid: exact::zero(),
                remaining: left.all.end - moment,
            });
        }
    }
    for commitment in &contract.commitments {
        backlog.extend(owed_on_commitment(context, holdings, commitment, moment)?);
    }

    // What is prepaid is spread over the firm backlog pro rata.
    let firm: Exact = backlog.iter().map(|owed| &owed.firm).sum();
    if firm.is_positive() {
        let prepaid: Exact = balances_at(context, holdings, moment)?
            .into_iter()
            .filter(|balance| matches!(balance.kind, BalanceKind::Prepayment | BalanceKind::Wallet))
            .map(|balance| balance.unit.exact(balance.closing().max(Amount::ZERO)))
            .sum();
        let unpaid_part = (exact::whole(1) - prepaid / firm).max(exact::zero());
        for owed in &mut backlog {
            owed.unpaid = &owed.firm * &unpaid_part;
        }
    }

    let is_taken =
        |owed: &Owed| owed.pool.as_ref().map_or(filter.takes_all_pools(), |pool| filter.takes(pool));
    survey.backlog.extend(backlog.into_iter().filter(is_taken));
    Ok(())
}

/// What `commitment` will bill beyond the reservations. `None` if it has no time left.
fn owed_on_commitment(
    context: &Context,
    holdings: &Holdings,
    commitment: &Commitment,
    moment: Instant,
) -> Result<Option<Owed>> {
    let contract = holdings.contract;
    let left = contract.time_left(contract.within_term(commitment.start, commitment.end), moment);
    if left.all.is_empty() {
        return Ok(None);
    }

    let unspent = unspent_commitment(context, holdings, commitment, moment)?;
    let beyond_reservations = |span: Span| {
        let of_total = &unspent * exact::fraction(span.length().into(), left.all.length().into());
        let of_minimum = priced(contract.periods_in(span), commitment.monthly_minimum.unwrap_or_default());
        let reserved: Exact =
            contract.reservations.iter().map(|reservation| contract.value_of(reservation, span)).sum();
        (of_total.max(of_minimum) - reserved).max(exact::zero())
    };
    let value = beyond_reservations(left.all);
    let firm = beyond_reservations(left.firm).min(value.clone());
    Ok(Some(Owed {
        pool: None,
        currency: contract.currency,
        value,
        firm,
        unpaid: exact::zero(),
        remaining: left.all.end - moment,
    }))
}

/// The contract's balances at `moment`, which must be the end of a period or the present.
fn balances_at(context: &Context, holdings: &Holdings, moment: Instant) -> Result<Vec<Balance>> {
    let period = holdings.contract.period_at(moment + -1);
    Ok(bills_of(context, holdings, period, period)?.into_iter().flat_map(|bill| bill.balances).collect())
}

/// What is left of the commitment's total at `moment`.
pub(super) fn unspent_commitment(
    context: &Context,
    holdings: &Holdings,
    commitment: &Commitment,
    moment: Instant,
) -> Result<Exact> {
    let has_begun = holdings.contract.within_term(commitment.start, commitment.end).start < moment;
    let mut balances = balances_at(context, holdings, moment)?.into_iter();
    let own = balances
        .find(|balance| has_begun && balance.kind == BalanceKind::Commitment && balance.id == commitment.id);
    Ok(match own {
        Some(balance) => balance.unit.exact(balance.closing()),
        None => exact::from_decimal(commitment.opening.or(commitment.amount).unwrap_or_default()),
    })
}
