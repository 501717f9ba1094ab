//! Which concessions, withdrawals and waivers are large enough to need a second person.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::{clock, v1};
use gpuledger_core::facts::{Change, ConcessionValue, Contract, Fact, Kind};
use gpuledger_core::reconcile::audit::DiscrepancyKind;
use gpuledger_core::reconcile::{FindingKind, Money};
use gpuledger_core::{Amount, ContractId, Period};
use gpuledger_ledger::{Ledger, Snapshot, Write};
use rust_decimal::Decimal;

use super::limits::Limits;
use crate::failure::Answer;

/// The findings that mean that hours are on no statement.
const UNBILLED: [FindingKind; 2] = [FindingKind::UnpricedUse, FindingKind::UnknownTarget];

impl Limits {
    /// Why the waiver on `statement` needs a second person, if it does.
    pub(super) fn reason_for_waiver(
        &self,
        contract: &Contract,
        statement: &v1::Statement,
    ) -> Answer<Option<String>> {
        let mut waived = statement.waiver.iter().flat_map(|waiver| &waiver.finding_kinds);
        if self.are_set()
            && let Some(kind) = waived.find(|kind| leaves_unbilled(kind))
        {
            return Ok(Some(format!(
                "waiving {kind} leaves hours unbilled for {}, whose value is not known",
                contract.id
            )));
        }

        let money = statement.money.clone().unwrap_or_default();
        let currency = contract.currency;
        let stake = currency.read(&money.gross)?.max(magnitude(currency.read(&money.due)?));
        let what = format!("the waiver closes {} for {} at", statement.period, contract.id);
        Ok(self.judge(&what, currency, stake))
    }

    /// Whether `write` is of a kind that may need a second person.
    pub(super) fn watches(&self, write: &Write) -> bool {
        self.are_set() && write.changes.iter().any(is_watched)
    }

    /// Why `write` needs a second person. With no reasons, it does not.
    pub(super) fn reasons_for_write(&self, ledger: &Ledger, write: &Write) -> Answer<Vec<String>> {
        if !self.watches(write) {
            return Ok(Vec::new());
        }

        let (_, [before, after]) = ledger.preview(write, clock::now())?;
        let mut conceded = BTreeSet::new();
        let mut withdrawals = Vec::new();
        for change in write.changes.iter().filter(|change| is_watched(change)) {
            match (before.book.get(&change.name), after.book.get(&change.name)) {
                (old, new @ Some(Fact::Concession(concession))) if old != new => {
                    conceded.insert((&concession.contract, concession.period));
                }
                (Some(_), None) => withdrawals.push(change.clone()),
                _ => {}
            }
        }

        let mut reasons = Vec::new();
        for (id, period) in conceded {
            reasons.extend(self.reason_for_concessions(&after, id, period)?);
        }
        if !withdrawals.is_empty() {
            // The withdrawals are valued on their own, so that nothing else in the write can mask them.
            let write = Write { changes: withdrawals, ..Write::default() };
            let (_, [before, after]) = ledger.preview(&write, clock::now())?;
            reasons.extend(self.reasons_for_withdrawals(&before, &after, &write.changes)?);
        }
        Ok(reasons)
    }

    /// A period's concessions count together, so that a large one cannot be given in parts.
    fn reason_for_concessions(
        &self,
        after: &Snapshot,
        id: &ContractId,
        period: Period,
    ) -> Answer<Option<String>> {
        let what = format!("the concessions to {id} for {period}");
        let unknown = Some(format!("{what} have no final value yet"));
        let Some(contract) = after.book.billed_contract(id) else { return Ok(unknown) };

        let mut face_total = Amount::ZERO;
        for recorded in after.book.grants(id) {
            let Fact::Concession(concession) = &recorded.fact else { continue };
            if concession.period != period {
                continue;
            }
            if let ConcessionValue::Amount(amount) = concession.value {
                face_total += contract.currency.amount(amount);
            } else if after.book.closed_number(id, period).is_none() {
                // Until the period closes, usage that is added later would raise this concession unseen.
                return Ok(unknown);
            }
        }

        let applied =
            restated(after, id)?.get(&period).map_or(Amount::ZERO, |money| magnitude(money.concessions));
        Ok(self.judge(&format!("{what} come to"), contract.currency, face_total.max(applied)))
    }

    /// For each contract, withdrawals are worth their effect on its statements or their face value, whichever
    /// is more.
    fn reasons_for_withdrawals(
        &self,
        before: &Snapshot,
        after: &Snapshot,
        changes: &[Change],
    ) -> Answer<Vec<String>> {
        let mut reasons = Vec::new();
        let mut faces: BTreeMap<&ContractId, Vec<Decimal>> = BTreeMap::new();
        for change in changes {
            let Some(fact) = before.book.get(&change.name) else { continue };
            match (face_value(fact), fact.contract()) {
                (None, _) => {
                    reasons.push(format!("the withdrawal of {} has no final value yet", change.name))
                }
                (Some(face), Some(id)) => faces.entry(id).or_default().push(face),
                (Some(_), None) => {}
            }
        }

        let reached = after.book.contracts_reached_after(before.position);
        for contract in before.book.billed_among(reached.as_ref()) {
            let id = &contract.id;
            let currency = contract.currency;
            let old = restated(before, id)?;
            let new = restated(after, id)?;
            let net =
                |side: &BTreeMap<Period, Money>, period| side.get(period).map_or(Amount::ZERO, Money::net);
            let periods: BTreeSet<&Period> = old.keys().chain(new.keys()).collect();
            let effect: Amount =
                periods.into_iter().map(|period| magnitude(net(&new, period) - net(&old, period))).sum();
            let own_faces = faces.get(id).into_iter().flatten();
            let face: Amount = own_faces.map(|face| magnitude(currency.amount(*face))).sum();
            let what = format!("what is withdrawn is worth to {id}");
            reasons.extend(self.judge(&what, currency, effect.max(face)));
        }
        Ok(reasons)
    }
}

fn is_watched(change: &Change) -> bool {
    change.void || change.name.is(Kind::Concession)
}

/// Whether waiving this kind of finding may leave hours unbilled.
fn leaves_unbilled(kind: &str) -> bool {
    UNBILLED.iter().any(|known| known.as_str() == kind)
        || kind.parse().is_ok_and(DiscrepancyKind::is_loose_end)
}

fn magnitude(amount: Amount) -> Amount {
    amount.max(-amount)
}

/// The money of each of a contract's periods as it would be billed now, whether or not the period is closed.
fn restated(snapshot: &Snapshot, id: &ContractId) -> Answer<BTreeMap<Period, Money>> {
    let Some(contract) = snapshot.book.billed_contract(id) else { return Ok(BTreeMap::new()) };
    Ok(snapshot.clone().reconciler().restated(contract)?.into_iter().collect())
}

/// What a fact promises beyond its effect so far, or `None` where that has no price.
fn face_value(fact: &Fact) -> Option<Decimal> {
    match fact {
        Fact::Contract(_) => None,
        Fact::Credit(credit) => (!credit.is_in_hours).then_some(credit.size),
        Fact::Prepayment(prepayment) => Some(prepayment.amount),
        Fact::Charge(charge) => Some(charge.amount),
        Fact::Concession(concession) => match concession.value {
            ConcessionValue::Amount(amount) => Some(amount),
            _ => Some(Decimal::ZERO),
        },
        // The whole worth of these shows in their effect on the statements.
        Fact::Price(_)
        | Fact::ListedItem(_)
        | Fact::Provider(_)
        | Fact::ItemUse(_)
        | Fact::Claim(_)
        | Fact::Gpu(_)
        | Fact::Registration(_)
        | Fact::Instance(_)
        | Fact::Fault(_)
        | Fact::ModelName(_)
        | Fact::Allocation(_)
        | Fact::Incident(_)
        | Fact::Undelivered(_)
        | Fact::SampleImport(_)
        | Fact::Business(_)
        | Fact::PartialAllocation(_)
        | Fact::Caveat(_) => Some(Decimal::ZERO),
    }
}
