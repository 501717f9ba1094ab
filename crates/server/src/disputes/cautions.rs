//! Why an upheld dispute may give the customer more or less than is meant. The ledger cannot tell, so whoever
//! decides it must accept each of these.

use gpuledger_api::v1;
use gpuledger_core::Amount;
use gpuledger_core::facts::Fact;
use gpuledger_core::reconcile::Money;
use gpuledger_ledger::{Ledger, Snapshot};
use gpuledger_render::sheet::grouped;

use crate::failure::Answer;
use crate::lookup::{Case, contract};

/// The line that a dispute is about. It is empty for the statement as a whole.
fn line_of(dispute: &v1::Dispute) -> &str {
    if dispute.sla_claim { "downtime_credit" } else { &dispute.line_id }
}

impl Case {
    pub(super) fn in_words(&self, amount: Amount) -> String {
        format!("{} {}", grouped(&self.currency.print(amount)), self.currency)
    }

    /// By how much something other than a dispute has lowered the period since the customer saw it.
    pub(super) fn corrected(&self, ledger: &Ledger, present: &Snapshot) -> Answer<Amount> {
        let mut closed = present.book.closed_periods(&self.contract).iter();
        let disputed = closed.find(|closed| Some(closed.number) == self.dispute.statement_number);
        self.lowered_since(ledger, present, disputed.map_or(self.opened, |closed| closed.position))
    }

    /// One caution for each upheld dispute that may be about the same thing.
    pub(super) fn earlier_credits(&self, cases: &[Self]) -> Answer<Vec<String>> {
        let own = line_of(&self.dispute);
        let mut cautions = Vec::new();
        for other in cases.iter().filter(|other| other.dispute.upheld_amount.is_some()) {
            let theirs = line_of(&other.dispute);
            if own.is_empty() || theirs.is_empty() || own == theirs {
                cautions.push(format!(
                    "It comes on top of {} for dispute {}, which may be about the same thing.",
                    self.in_words(other.upheld()?),
                    other.dispute.id
                ));
            }
        }
        Ok(cautions)
    }

    /// The cautions about the part of `amount` that goes back to a balance. `money` is the period's on each of
    /// the two `sides` of the decision.
    pub(super) fn doubtful_returns(
        &self,
        amount: Amount,
        sides: &[Snapshot; 2],
        [before, after]: [Money; 2],
    ) -> Answer<Vec<String>> {
        let present = &sides[0];
        let terms = contract(present, self.contract.as_str())?;
        let month = terms.period_span(self.period);
        let mut is_restricted = false;
        let mut has_expired = false;
        for grant in present.book.grants(&self.contract) {
            let (start, end, is_for_some) = match &grant.fact {
                Fact::Credit(credit) => {
                    (credit.start, credit.end, credit.overage_only || !credit.models.is_empty())
                }
                Fact::Prepayment(paid) => (paid.start, paid.end, false),
                _ => continue,
            };
            if start < Some(month.end) && end.is_none_or(|end| end > month.start) {
                is_restricted |= is_for_some;
                has_expired |= end.is_some_and(|end| end <= present.time);
            }
        }

        let mut cautions = Vec::new();
        let to_free_credit = before.free_credits - after.free_credits;
        if is_restricted && to_free_credit > Amount::ZERO && !self.dispute.line_id.is_empty() {
            cautions.push(format!(
                "A concession is shared among all the month's charges, so {} goes back to free credit, whichever way \
                 this line was paid. To credit the line alone, correct its records.",
                self.in_words(to_free_credit)
            ));
        }
        // What goes back to a balance may have paid for a later period since.
        let unspent = amount - (self.due_in_all(&sides[0])? - self.due_in_all(&sides[1])?);
        if unspent > Amount::ZERO && (has_expired || terms.term.end <= present.time) {
            cautions.push(format!(
                "{} goes back to a balance that may have ended, and the customer then gets nothing for it. To \
                 prevent that, extend the balance first.",
                self.in_words(unspent)
            ));
        }
        Ok(cautions)
    }

    fn due_in_all(&self, snapshot: &Snapshot) -> Answer<Amount> {
        let restated = snapshot.reconciler().restated(contract(snapshot, self.contract.as_str())?)?;
        Ok(restated.iter().map(|(_, money)| money.due()).sum())
    }
}
