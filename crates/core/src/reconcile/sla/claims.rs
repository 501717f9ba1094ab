//! Downtime credits that are paid only on a claim.

use super::lines::Line;
use crate::facts::{Contract, Decision, Fact, FactName};
use crate::{Amount, Book, Instant, Millis, Period};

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
    pub(super) is_untimely: bool,
}

impl ClaimStatus {
    pub(super) fn new(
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

    /// Makes the downtime credit's `line` pay what was approved and no more.
    pub(super) fn limit(&self, book: &Book, contract: &Contract, mut line: Line) -> Line {
        let [earned, claimed, approved] =
            [self.earned, self.claimed(), self.approved].map(|it| contract.currency.print(it));
        line.amount = -self.approved;
        line.clause += &format!(" It is paid on a claim made before {}.", self.deadline);
        let claim =
            Some(FactName::of_claim(&contract.id, self.period)).filter(|name| book.get(name).is_some());
        line.step(format!("Of the {earned} earned, {claimed} is claimed in time and {approved} approved."))
            .resting_on(claim)
    }
}
