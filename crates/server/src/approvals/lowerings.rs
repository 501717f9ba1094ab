//! Under `--approval-scope all`: whether a write, with the small ones before it, gives a customer too much.

use std::collections::BTreeMap;

use gpuledger_api::store::Lowerings;
use gpuledger_api::{clock, v1};
use gpuledger_core::Amount;
use gpuledger_core::reconcile::{Lowering, Stakes, may_lower};
use gpuledger_ledger::{Ledger, Snapshot, Write};

use super::limits::Limits;
use crate::failure::Answer;

/// What is to become of a write.
#[derive(Default)]
pub(crate) struct Verdict {
    /// Why it must wait. With none, it need not.
    pub(crate) reasons: Vec<String>,
    /// What to store with it if it does not wait, so that later writes count together with it.
    pub(super) lowerings: Lowerings,
}

pub(super) fn stakes_between(before: &Snapshot, after: &Snapshot) -> Answer<Stakes> {
    Ok(after.reconciler().stakes_since(&before.reconciler(), before.position)?)
}

pub(super) fn lowering_message(lowering: &Lowering) -> v1::Lowering {
    v1::Lowering {
        contract: lowering.contract.to_string(),
        customer: lowering.customer.clone(),
        currency_code: lowering.currency.to_string(),
        amount: lowering.currency.print(lowering.amount),
    }
}

impl Limits {
    /// Whether `write` must be valued. Ordinary starts and stops need not, and so wait for no valuation either.
    pub(super) fn must_value(&self, ledger: &Ledger, write: &Write) -> Answer<bool> {
        if self.watches(write) || !self.cover_all() {
            return Ok(self.watches(write));
        }
        let (_, [before, after]) = ledger.preview(write, clock::now())?;
        Ok(may_lower(&after.book, before.position, after.time))
    }

    pub(super) fn verdict_on(&self, ledger: &Ledger, write: &Write) -> Answer<Verdict> {
        let mut verdict = Verdict { reasons: self.reasons_for_write(ledger, write)?, ..Verdict::default() };
        if !self.cover_all() || !verdict.reasons.is_empty() {
            return Ok(verdict);
        }
        let (_, [before, after]) = ledger.preview(write, clock::now())?;
        if !may_lower(&after.book, before.position, after.time) {
            return Ok(verdict);
        }

        let Stakes { lowerings, open_ended } = stakes_between(&before, &after)?;
        verdict
            .reasons
            .extend(open_ended.into_iter().map(|clause| format!("{clause}, which has no final value")));
        let mut by_customer = BTreeMap::new();
        for lowering in lowerings.iter().filter(|lowering| lowering.amount > Amount::ZERO) {
            let Lowering { contract, customer, currency, amount } = lowering;
            let message = lowering_message(lowering);
            let mut others = ledger.admin_state(|admin| admin.lowerings.beside(&message, after.time));
            if !customer.is_empty() {
                let in_this_write: &mut Amount = by_customer.entry((customer, currency)).or_default();
                others += *in_this_write;
                *in_this_write += *amount;
            }

            let mut what = format!("it lowers what {contract} owes by");
            if others > Amount::ZERO {
                what += &format!(
                    " {}, which with the customer's other recent lowerings makes",
                    currency.print(*amount)
                );
            }
            verdict.reasons.extend(self.judge(&what, *currency, *amount + others));
            verdict.lowerings.lowerings.push(message);
        }
        Ok(verdict)
    }
}
