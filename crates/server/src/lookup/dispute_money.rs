//! How the charges that a dispute is about have moved, other than by upheld disputes.

use gpuledger_api::fields::optional_instant;
use gpuledger_api::v1::DisputeStep;
use gpuledger_core::facts::Kind;
use gpuledger_core::reconcile::{Money, Reconciler};
use gpuledger_core::{Amount, Book, Instant};
use gpuledger_ledger::{Ledger, Position, Snapshot};

use super::contracts::contract;
use super::disputes::Case;
use crate::failure::Answer;

/// By how much charges have fallen. A rise is below zero.
#[derive(Clone, Copy)]
pub(crate) struct Fall {
    pub(crate) net: Amount,
    /// Leaving out what was added meanwhile, which could hide a correction. A record that was replaced under
    /// another name counts in full, so this is the most that it can be.
    pub(crate) most: Amount,
}

/// What a period costs the customer, whether cash or a balance pays for it.
pub(crate) fn charged(money: Money) -> Amount {
    money.net() + money.free_credits
}

fn time_of(step: Option<&DisputeStep>, present: &Snapshot) -> Answer<Instant> {
    Ok(optional_instant("time", step.and_then(|step| step.time))?.unwrap_or(present.time))
}

impl Case {
    /// The money of the dispute's period as the facts stand in `snapshot`.
    pub(crate) fn money_in(&self, snapshot: &Snapshot) -> Answer<Money> {
        self.money_by(&snapshot.book, snapshot, snapshot.time)
    }

    fn money_by(&self, book: &Book, samples: &Snapshot, time: Instant) -> Answer<Money> {
        let Some(terms) = book.billed_contract(&self.contract) else { return Ok(Money::default()) };
        let restated = Reconciler::new(book, samples, time).restated(terms)?;
        let own = restated.into_iter().find(|(period, _)| *period == self.period);
        Ok(own.map(|(_, money)| money).unwrap_or_default())
    }

    fn is_about_use(&self) -> bool {
        (self.dispute.sla_claim || !self.dispute.line_id.is_empty()) && !self.is_about_charge()
    }

    /// The part of `money` that can settle the dispute. A concession can settle any.
    fn own_part(&self, money: Money) -> Amount {
        if self.is_about_charge() {
            money.one_off - money.concessions
        } else if self.is_about_use() {
            charged(money) - money.one_off
        } else {
            charged(money)
        }
    }

    /// Whether what `other` was upheld for came off that part.
    fn has_in_part(&self, other: &Self) -> bool {
        let is_concession = !other.dispute.sla_claim && !other.is_upheld_by_correction();
        if other.is_about_charge() { !self.is_about_use() } else { is_concession || !self.is_about_charge() }
    }

    /// Both sides are billed up to `time`, so that an ordinary stop in a running month is no fall.
    fn fall_since(
        &self,
        ledger: &Ledger,
        present: &Snapshot,
        (position, time): (Position, Instant),
    ) -> Answer<Fall> {
        let then = present.book.at(position);
        let start = contract(present, self.contract.as_str())?.period_span(self.period).start;
        let unmasked = present.book.without_additions_to(&then, &self.contract, start);
        let part = |book| Answer::Ok(self.own_part(self.money_by(book, present, time)?));

        let mut left = part(&then)?;
        for case in Self::all_of(ledger, present, &self.dispute.contract, &self.dispute.period)? {
            if case.position > position && self.has_in_part(&case) {
                left += -case.upheld()?;
            }
        }
        let net = left - part(&present.book)?;
        Ok(Fall { net, most: net.max(left - part(&unmasked)?) })
    }

    /// The position of the statement that is disputed or, for a draft, of the dispute's opening.
    pub(crate) fn seen_at(&self, present: &Snapshot) -> Position {
        let mut closed = present.book.closed_periods(&self.contract).iter();
        let disputed = closed.find(|closed| Some(closed.number) == self.dispute.statement_number);
        disputed.map_or(self.opened, |closed| closed.position)
    }

    /// The fall since the customer saw the charges.
    pub(crate) fn corrected(&self, ledger: &Ledger, present: &Snapshot) -> Answer<Fall> {
        let opening = time_of(self.dispute.history.first(), present)?;
        self.fall_since(ledger, present, (self.seen_at(present), opening))
    }

    /// It is zero if the contract is no longer billed.
    fn fall_since_decision(&self, ledger: &Ledger, present: &Snapshot) -> Answer<Amount> {
        if present.book.billed_contract(&self.contract).is_none() {
            return Ok(Amount::ZERO);
        }
        let decision = time_of(self.dispute.history.last(), present)?;
        Ok(self.fall_since(ledger, present, (self.position, decision))?.most)
    }

    /// How much of the concession that upholds it may also have been credited by a later change of the facts.
    pub(crate) fn credited_again(&self, ledger: &Ledger, present: &Snapshot) -> Answer<Amount> {
        let name = self.fact_name(present)?;
        if !name.is(Kind::Concession) || present.book.get(&name).is_none() {
            return Ok(Amount::ZERO);
        }
        Ok(self.fall_since_decision(ledger, present)?.min(self.upheld()?).max(Amount::ZERO))
    }

    /// Warns if the correction that upheld it may have been undone.
    pub(crate) fn follow_correction(&mut self, ledger: &Ledger, present: &Snapshot) -> Answer<()> {
        if !self.is_upheld_by_correction() {
            return Ok(());
        }
        let rise = -self.fall_since_decision(ledger, present)?;
        if rise > Amount::ZERO {
            self.dispute.warnings.push(format!(
                "Records were changed after the decision, and have raised {} again by {} {}.",
                self.period,
                self.currency.print(rise),
                self.currency
            ));
        }
        Ok(())
    }
}
