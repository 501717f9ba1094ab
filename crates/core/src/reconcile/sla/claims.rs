//! Downtime credits that are paid only on a claim.

use rust_decimal::Decimal;

use crate::book::Book;
use crate::facts::{Contract, Decision, Fact, FactName};
use crate::values::{Amount, Instant, Millis, Period, Rules};

/// What has become of one period's downtime credit, under an SLA that pays only on a claim.
///
/// `earned = claimable + lapsed + pending + rejected + approved`
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClaimStatus {
    pub period: Period,
    /// A claim counts only if it is made before this.
    pub deadline: Instant,
    pub earned: Amount,
    /// What is not claimed, while the deadline has not passed.
    pub claimable: Amount,
    /// What is not claimed, once the deadline has passed.
    pub lapsed: Amount,
    pub pending: Amount,
    /// What was claimed in time and is neither pending nor approved.
    pub rejected: Amount,
    pub approved: Amount,
    /// What was claimed in time beyond what was earned. It is never paid.
    pub unearned: Amount,
    /// What a claim that does not count asked for.
    pub untimely: Amount,
    /// Whether there is a claim that does not count, being dated before the period or from the deadline
    /// on.
    pub(crate) is_untimely: bool,
}

impl ClaimStatus {
    /// Returns `None` if nothing was earned in `period` and no claim was made.
    pub(crate) fn new(
        book: &Book,
        contract: &Contract,
        period: Period,
        claim_window: Millis,
        earned: Amount,
        now: Instant,
    ) -> Option<Self> {
        let claim = match book.get(&FactName::of_claim(&contract.id, period)) {
            Some(Fact::Claim(claim)) => Some(claim),
            _ if earned == Amount::ZERO => return None,
            _ => None,
        };
        let month = contract.period_span(period);
        let deadline = month.end + claim_window;
        let is_untimely = claim.is_some_and(|claim| claim.made < month.start || claim.made >= deadline);

        let mut status = Self {
            period,
            deadline,
            earned,
            claimable: Amount::ZERO,
            lapsed: Amount::ZERO,
            pending: Amount::ZERO,
            rejected: Amount::ZERO,
            approved: Amount::ZERO,
            unearned: Amount::ZERO,
            untimely: Amount::ZERO,
            is_untimely,
        };
        if let Some(claim) = claim
            && !is_untimely
        {
            // An amount that is not given defaults to its limit.
            let up_to = |limit: Amount, given: Option<Decimal>| match given {
                Some(given) => limit.min(contract.currency.amount(given)),
                None => limit,
            };
            let claimed = up_to(earned, claim.amount);
            match claim.decision {
                Decision::Pending => status.pending = claimed,
                Decision::Approved => status.approved = up_to(claimed, claim.approved_amount),
                Decision::Rejected => {}
            }
            status.rejected = claimed - status.pending - status.approved;
        }

        // Before version 4 of the rules, a statement showed no more of a claim than was earned.
        if let Some(claim) = claim.filter(|_| book.rules() >= Rules::V4) {
            let asked = claim.amount.map_or(earned, |amount| contract.currency.amount(amount));
            if is_untimely {
                status.untimely = asked;
            } else {
                status.unearned = (asked - earned).max(Amount::ZERO);
            }
        }

        let unclaimed = earned - status.claimed();
        if now < deadline {
            status.claimable = unclaimed;
        } else {
            status.lapsed = unclaimed;
        }
        Some(status)
    }

    /// What was earned and claimed in time, whatever the decision.
    pub fn claimed(&self) -> Amount {
        self.pending + self.rejected + self.approved
    }
}
