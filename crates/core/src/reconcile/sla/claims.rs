//! Downtime credits that are paid only on a claim.

use crate::book::Book;
use crate::facts::{Contract, Decision, Fact, FactName};
use crate::values::{Amount, Instant, Millis, Period};

/// earned = claimable + lapsed + pending + rejected + approved
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClaimStatus {
    pub period: Period,
    pub deadline: Instant,
    pub earned: Amount,
    pub claimable: Amount,
    pub lapsed: Amount,
    pub pending: Amount,
    pub rejected: Amount,
    pub approved: Amount,
    /// There is a claim, dated before the period or from the deadline on.
    pub(crate) is_untimely: bool,
}

impl ClaimStatus {
    pub(crate) fn new(
        book: &Book,
        contract: &Contract,
        (period, window): (Period, Millis),
        earned: Amount,
        now: Instant,
    ) -> Option<Self> {
        let claim = match book.get(&FactName::of_claim(&contract.id, period)) {
            Some(Fact::Claim(claim)) => Some(claim),
            _ if earned == Amount::ZERO => return None,
            _ => None,
        };
        let month = contract.period_span(period);
        let deadline = month.end + window;
        let is_untimely = claim.is_some_and(|claim| claim.made < month.start || claim.made >= deadline);
        let [claimable, lapsed, pending, rejected, approved] = [Amount::ZERO; 5];
        let mut status =
            Self { period, deadline, earned, claimable, lapsed, pending, rejected, approved, is_untimely };
        if let Some(claim) = claim.filter(|_| !is_untimely) {
            let up_to = |limit: Amount, given| {
                Option::map_or(given, limit, |it| limit.min(contract.currency.amount(it)))
            };
            let claimed = up_to(earned, claim.amount);
            match claim.decision {
                Decision::Pending => status.pending = claimed,
                Decision::Approved => status.approved = up_to(claimed, claim.approved_amount),
                Decision::Rejected => {}
            }
            status.rejected = claimed - status.pending - status.approved;
        }
        let unclaimed = earned - status.claimed();
        *if now < deadline { &mut status.claimable } else { &mut status.lapsed } = unclaimed;
        Some(status)
    }

    pub fn claimed(&self) -> Amount {
        self.pending + self.rejected + self.approved
    }
}
