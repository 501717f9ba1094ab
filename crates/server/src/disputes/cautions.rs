//! Why an upheld dispute may give the customer more or less than is meant. The ledger cannot tell, so whoever
//! decides it must accept each of these.

use gpuledger_core::Amount;
use gpuledger_core::facts::Fact;
use gpuledger_core::reconcile::BalanceKind;
use gpuledger_ledger::Snapshot;
use gpuledger_render::sheet::grouped;

use crate::failure::Answer;
use crate::lookup::{Case, contract};

/// Whether two disputes of a period may be about the same thing. An outage is one of the GPUs on any line of use.
fn may_overlap(one: &Case, other: &Case) -> bool {
    let is_of_outage = |case: &Case| case.dispute.sla_claim || case.dispute.line_id == "downtime_credit";
    let covers = |wide: &Case, narrow: &Case| {
        if is_of_outage(wide) { !narrow.is_about_charge() } else { wide.dispute.line_id.is_empty() }
    };
    one.dispute.line_id == other.dispute.line_id || covers(one, other) || covers(other, one)
}

impl Case {
    pub(super) fn in_words(&self, amount: Amount) -> String {
        format!("{} {}", grouped(&self.currency.print(amount)), self.currency)
    }

    /// One caution for each upheld dispute that may be about the same thing.
    pub(super) fn earlier_credits(&self, cases: &[Self]) -> Answer<Vec<String>> {
        let mut cautions = Vec::new();
        for other in cases.iter().filter(|other| other.dispute.upheld_amount.is_some()) {
            if may_overlap(self, other) {
                cautions.push(format!(
                    "It comes on top of {} for dispute {}, which may be about the same thing.",
                    self.in_words(other.upheld()?),
                    other.dispute.id
                ));
            }
        }
        Ok(cautions)
    }

    /// The cautions about the part of `amount` that goes back to a balance. `sides` are the ledger without
    /// and with the credit, and `to_free_credit` is what a concession gives back to free credit.
    pub(super) fn doubtful_returns(
        &self,
        amount: Amount,
        sides: [&Snapshot; 2],
        to_free_credit: Amount,
    ) -> Answer<Vec<String>> {
        let present = sides[1];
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
        if is_restricted && to_free_credit > Amount::ZERO && !self.dispute.line_id.is_empty() {
            cautions.push(format!(
                "A concession is shared among all the month's charges, so {} goes back to free credit, whichever way \
                 this line was paid. To credit the line alone, correct its records.",
                self.in_words(to_free_credit)
            ));
        }
        let unspent = amount - (self.out_of_pocket(sides[0])? - self.out_of_pocket(sides[1])?);
        if unspent > Amount::ZERO && (has_expired || terms.term.end <= present.time) {
            cautions.push(format!(
                "{} goes back to a balance that may have ended, and the customer then gets nothing for it. To \
                 prevent that, extend the balance first.",
                self.in_words(unspent)
            ));
        }
        Ok(cautions)
    }

    /// All that has been due, less the money that is still in balances.
    fn out_of_pocket(&self, snapshot: &Snapshot) -> Answer<Amount> {
        let terms = contract(snapshot, self.contract.as_str())?;
        let due: Amount = snapshot.reconciler().restated(terms)?.iter().map(|(_, money)| money.due()).sum();
        let balances = snapshot.reconciler().outlook(terms)?.balances.into_iter().filter(|live| {
            let is_usable = terms.term.end.min(live.balance.expires) > snapshot.time;
            is_usable && live.balance.unit == self.currency && live.balance.kind != BalanceKind::Commitment
        });
        Ok(due - balances.map(|live| live.left).sum())
    }
}
