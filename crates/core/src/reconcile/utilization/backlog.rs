//! What contracts have yet to be billed for their reservations and commitments.

use num_traits::Signed;

use super::sales::site_shares;
use super::{Filter, Pool, Survey};
use crate::facts::{Commitment, Contract, Fee, Reservation};
use crate::figures::{Balance, BalanceKind};
use crate::reconcile::bill::bills_of;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::pricing::priced;
use crate::values::exact::{self, Exact};
use crate::values::{Currency, GpuTime, Instant, Millis, Share, Span};

#[derive(Debug, Clone)]
pub struct Owed {
    /// `None` for what a commitment adds to the reservations.
    pub pool: Option<Pool>,
    pub currency: Currency,
    pub value: Exact,
    /// The part that would be billed even if notice were given at once.
    pub firm: Exact,
    /// What of that is not prepaid.
    pub unpaid: Exact,
    pub remaining: Millis,
}

impl Contract {
    /// In the contract's own periods, with those at either end by time.
    fn periods_in(&self, span: Span) -> Exact {
        if span.is_empty() {
            return exact::zero();
        }
        let (first, last) = (self.period_at(span.start), self.period_at(span.end + -1));
        let part = |month: Span, span: Span| {
            exact::fraction(month.clip(span).length().into(), month.length().into())
        };
        exact::whole(first.through(last).count() as i128)
            - part(self.period_span(first), Span::new(Instant::EPOCH, span.start))
            - part(self.period_span(last), Span::open_ended(span.end, None))
    }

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

    /// What is left of `own` at `moment`, and how much of that is firm. With no end, only the notice counts.
    fn rest_of(&self, own: Span, moment: Instant) -> [Span; 2] {
        let noticed = moment + self.cancellation_notice.unwrap_or(0);
        let rest = own.clip(Span::new(moment, own.end.bounded().unwrap_or(noticed)));
        [rest, if self.cancellation_notice.is_some() { rest.clip(Span::new(moment, noticed)) } else { rest }]
    }
}

pub(super) fn add_backlog(
    context: &Context,
    holdings: &Holdings,
    filter: &Filter,
    moment: Instant,
    survey: &mut Survey,
) -> Result<()> {
    let (contract, currency, mut all) = (holdings.contract, holdings.contract.currency, Vec::new());
    for reservation in &contract.reservations {
        let spans = contract.rest_of(contract.span_of(reservation), moment);
        let [value, firm] = spans.map(|span| contract.value_of(reservation, span));
        if value.is_positive() {
            let shares = site_shares(
                context,
                holdings,
                (&reservation.model, Span::moment_before(moment)),
                &survey.supply,
            );
            for (pool, share) in shares {
                all.push(Owed {
                    unpaid: exact::zero(),
                    pool: Some(pool),
                    currency,
                    value: &value * &share,
                    firm: &firm * share,
                    remaining: spans[0].end - moment,
                });
            }
        }
    }
    for commitment in &contract.commitments {
        let spans = contract.rest_of(contract.within_term(commitment.start, commitment.end), moment);
        let left = if spans[0].is_empty() {
            continue;
        } else {
            unspent_commitment(context, holdings, commitment, moment)?
        };
        let [value, firm] = spans.map(|span| {
            let due = &left * exact::fraction(span.length().into(), spans[0].length().into());
            let reserved: Exact = contract.reservations.iter().map(|it| contract.value_of(it, span)).sum();
            (due.max(priced(contract.periods_in(span), commitment.monthly_minimum.unwrap_or_default()))
                - reserved)
                .max(exact::zero())
        });
        all.push(Owed {
            unpaid: exact::zero(),
            pool: None,
            currency,
            firm: firm.min(value.clone()),
            value,
            remaining: spans[0].end - moment,
        });
    }
    let firm: Exact = all.iter().map(|it| &it.firm).sum();
    if firm.is_positive() {
        let balances = balances_at(context, holdings, moment)?.into_iter();
        let prepaid: Exact = balances
            .filter(|it| it.kind == BalanceKind::Prepayment)
            .map(|it| it.unit.exact(it.closing()))
            .sum();
        let part = (exact::whole(1) - prepaid / firm).max(exact::zero());
        all.iter_mut().for_each(|it| it.unpaid = &it.firm * &part);
    }
    let is_taken = |it: &Owed| it.pool.as_ref().map_or(filter.takes_all_pools(), |pool| filter.takes(pool));
    survey.backlog.extend(all.into_iter().filter(is_taken));
    Ok(())
}

/// `moment` is the end of a period, or the present.
fn balances_at(context: &Context, holdings: &Holdings, moment: Instant) -> Result<Vec<Balance>> {
    let period = holdings.contract.period_at(moment + -1);
    Ok(bills_of(context, holdings, period, period)?.into_iter().flat_map(|bill| bill.balances).collect())
}

pub(super) fn unspent_commitment(
    context: &Context,
    holdings: &Holdings,
    commitment: &Commitment,
    moment: Instant,
) -> Result<Exact> {
    let has_begun = holdings.contract.within_term(commitment.start, commitment.end).start < moment;
    let mut balances = balances_at(context, holdings, moment)?.into_iter();
    let own = balances.find(|it| has_begun && it.kind == BalanceKind::Commitment && it.id == commitment.id);
    Ok(own.map_or_else(
        || exact::from_decimal(commitment.opening.or(commitment.amount).unwrap_or_default()),
        |it| it.unit.exact(it.closing()),
    ))
}
