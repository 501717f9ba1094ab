//! The fact that credits an upheld dispute, and the check that it credits just what was upheld.

use gpuledger_core::facts::{Change, Charge, Claim, Concession, ConcessionValue, Decision, Fact};
use gpuledger_core::reconcile::Money;
use gpuledger_core::{Amount, exact};
use gpuledger_ledger::Snapshot;

use super::steps::next_version;
use crate::failure::{Answer, Failure};
use crate::lookup::{Case, charged};

impl Case {
    /// The change that credits `amount`. With `None`, the one that records a rejection, if any does.
    pub(super) fn remedy(&self, present: &Snapshot, amount: Option<Amount>) -> Answer<Option<Change>> {
        let name = self.fact_name(present)?;
        let decimal = amount.map(|amount| exact::parse_decimal(&self.currency.print(amount))).transpose()?;
        let is_whole = amount == Some(self.currency.read(&self.dispute.amount)?);
        let fact = match (present.book.get(&name), decimal) {
            (Some(Fact::Claim(claim)), _) => Fact::Claim(Claim {
                decision: if amount.is_some() { Decision::Approved } else { Decision::Rejected },
                // With no amount, an outage that is recorded later is credited too.
                approved_amount: decimal.filter(|_| !is_whole),
                ..claim.clone()
            }),
            (_, None) => return Ok(None),
            // A concession would come off the use, which free credit may have paid, and leave the charge due.
            (Some(Fact::Charge(charge)), Some(decimal)) => {
                Fact::Charge(Charge { amount: charge.amount - decimal.min(charge.amount), ..charge.clone() })
            }
            (_, Some(decimal)) => Fact::Concession(Concession {
                contract: self.contract.clone(),
                id: self.concession_id()?,
                period: self.period,
                value: ConcessionValue::Amount(decimal),
                reason: format!("Dispute {} upheld", self.dispute.id),
            }),
        };
        next_version(present, name, Some(fact), self.dispute.id).map(Some)
    }

    /// Refuses a remedy that takes the period's money from `before` to `after`, unless that credits `amount`.
    pub(super) fn check_credits(&self, amount: Amount, before: Money, after: Money) -> Answer<()> {
        let credited = charged(before) - charged(after);
        let is_shortfall =
            ["monthly_minimum", "true_up"].iter().any(|kind| self.dispute.line_id.starts_with(kind));
        let problem = if credited != amount {
            format!(
                "as the facts stand it would credit {}; give that amount, or correct the facts",
                self.currency.print(credited)
            )
        } else if charged(after) < Amount::ZERO && !self.dispute.sla_claim {
            format!(
                "only {} of the period's charges is not credited yet; uphold no more",
                self.currency.print(charged(before))
            )
        } else if is_shortfall && after.free_credits != before.free_credits {
            "a concession would give back free credit and leave the shortfall due; amend the commitment, and uphold it by that correction".to_owned()
        } else {
            return Ok(());
        };
        Err(Failure::CannotDispute(problem))
    }
}
