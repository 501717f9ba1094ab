//! Which concessions, withdrawals and waivers are large enough to need a second person.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use gpuledger_api::{clock, v1};
use gpuledger_core::facts::{Change, ConcessionValue, Contract, Fact, Kind};
use gpuledger_core::reconcile::audit::DiscrepancyKind;
use gpuledger_core::reconcile::{FindingKind, Money};
use gpuledger_core::{Amount, ContractId, Currency, Invalid, Period};
use gpuledger_ledger::{Ledger, Snapshot, Write};
use rust_decimal::Decimal;

use crate::failure::Answer;

const UNBILLED: [FindingKind; 2] = [FindingKind::UnpricedUse, FindingKind::UnknownTarget];

/// Written `AMOUNT`, for every currency, or `CURRENCY=AMOUNT`.
#[derive(Debug, Clone, Copy)]
pub struct ApprovalLimit {
    currency: Option<Currency>,
    amount: Decimal,
}

impl FromStr for ApprovalLimit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (code, amount) = text.split_once('=').map_or((None, text), |(code, rest)| (Some(code), rest));
        let amount = Decimal::from_str_exact(amount).ok().filter(|it| !it.is_sign_negative());
        let amount =
            amount.ok_or_else(|| Invalid::expected("an amount", text, "write it as 5000 or EUR=5000"))?;
        Ok(Self { currency: code.map(str::parse).transpose()?, amount })
    }
}

/// With none, nothing waits. With some, a currency that they leave out has a limit of zero.
pub(crate) struct Limits(pub(crate) Vec<ApprovalLimit>);

impl Limits {
    /// The reason to wait, if there is one. `what` leads up to the amount.
    fn judge(&self, what: &str, currency: Currency, stake: Amount) -> Option<String> {
        let given = |currency| self.0.iter().rfind(|it| it.currency == currency).map(|it| it.amount);
        let limit = currency.amount(given(Some(currency)).or(given(None)).unwrap_or_default());
        (!self.0.is_empty() && stake > limit).then(|| {
            format!(
                "{what} {} {currency}, above the limit of {}",
                currency.print(stake),
                currency.print(limit)
            )
        })
    }

    pub(crate) fn of_waiver(&self, contract: &Contract, statement: &v1::Statement) -> Answer<Option<String>> {
        let mut waived = statement.waiver.iter().flat_map(|waiver| &waiver.finding_kinds);
        if let Some(kind) = waived.find(|it| !self.0.is_empty() && leaves_unbilled(it)) {
            return Ok(Some(format!(
                "waiving {kind} leaves hours unbilled for {}, whose value is not known",
                contract.id
            )));
        }
        let (money, currency) = (statement.money.clone().unwrap_or_default(), contract.currency);
        let stake = currency.read(&money.gross)?.max(size(currency.read(&money.due)?));
        let what = format!("the waiver closes {} for {} at", statement.period, contract.id);
        Ok(self.judge(&what, currency, stake))
    }

    pub(crate) fn of_write(&self, ledger: &Ledger, write: &Write) -> Answer<Vec<String>> {
        let is_watched = |change: &Change| change.void || change.name.is(Kind::Concession);
        if self.0.is_empty() || !write.changes.iter().any(is_watched) {
            return Ok(Vec::new());
        }
        let (_, [before, after]) = ledger.preview(write, clock::now())?;
        let (mut conceded, mut withdrawals) = (BTreeSet::new(), Vec::new());
        for change in write.changes.iter().filter(|change| is_watched(change)) {
            match (before.book.get(&change.name), after.book.get(&change.name)) {
                (old, new @ Some(Fact::Concession(it))) if old != new => {
                    _ = conceded.insert((&it.contract, it.period))
                }
                (Some(_), None) => withdrawals.push(change.clone()),
                _ => {}
            }
        }
        let mut reasons = Vec::new();
        for (id, period) in conceded {
            reasons.extend(self.of_concessions(&after, id, period)?);
        }
        if !withdrawals.is_empty() {
            // On their own, so that nothing else in the write can mask them.
            let write = Write { changes: withdrawals, ..Write::default() };
            reasons.extend(self.of_withdrawals(&ledger.preview(&write, clock::now())?.1, &write.changes)?);
        }
        Ok(reasons)
    }

    /// A period's concessions count together, so that a large one cannot be given in parts.
    fn of_concessions(&self, after: &Snapshot, id: &ContractId, period: Period) -> Answer<Option<String>> {
        let what = format!("the concessions to {id} for {period}");
        let unknown = Some(format!("{what} have no final value yet"));
        let Some(contract) = after.book.billed_contract(id) else { return Ok(unknown) };
        let mut faces = Amount::ZERO;
        for recorded in after.book.grants(id) {
            let Fact::Concession(it) = &recorded.fact else { continue };
            match it.value {
                _ if it.period != period => {}
                ConcessionValue::Amount(amount) => faces += contract.currency.amount(amount),
                // Until then, usage that is added later would raise it unseen.
                _ if after.book.closed_period(id, period).is_none() => return Ok(unknown),
                _ => {}
            }
        }
        let applied = restated(after, id)?.get(&period).map_or(Amount::ZERO, |money| size(money.concessions));
        Ok(self.judge(&format!("{what} come to"), contract.currency, faces.max(applied)))
    }

    fn of_withdrawals(&self, [before, after]: &[Snapshot; 2], changes: &[Change]) -> Answer<Vec<String>> {
        let (mut reasons, mut faces) = (Vec::new(), BTreeMap::<&ContractId, Vec<Decimal>>::new());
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
        for contract in before.book.billed_contracts() {
            let (id, currency) = (&contract.id, contract.currency);
            let (old, new) = (restated(before, id)?, restated(after, id)?);
            let net =
                |side: &BTreeMap<Period, Money>, period| side.get(period).map_or(Amount::ZERO, Money::net);
            let periods: BTreeSet<&Period> = old.keys().chain(new.keys()).collect();
            let effect: Amount = periods.into_iter().map(|it| size(net(&new, it) - net(&old, it))).sum();
            let face: Amount = faces.get(id).into_iter().flatten().map(|it| size(currency.amount(*it))).sum();
            reasons.extend(self.judge(
                &format!("what is withdrawn is worth to {id}"),
                currency,
                effect.max(face),
            ));
        }
        Ok(reasons)
    }
}

/// Of a waived kind of finding.
fn leaves_unbilled(kind: &str) -> bool {
    UNBILLED.iter().any(|known| known.as_str() == kind)
        || kind.parse().is_ok_and(DiscrepancyKind::is_loose_end)
}

fn size(amount: Amount) -> Amount {
    amount.max(-amount)
}

fn restated(snapshot: &Snapshot, id: &ContractId) -> Answer<BTreeMap<Period, Money>> {
    let Some(contract) = snapshot.book.billed_contract(id) else { return Ok(BTreeMap::new()) };
    Ok(snapshot.reconciler().restated(contract)?.into_iter().collect())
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
        | Fact::Caveat(_) => Some(Decimal::ZERO),
    }
}
