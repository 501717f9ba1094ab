//! Signing keys, and the resumption of a restored ledger with a new one.

use gpuledger_api::clock;
use gpuledger_api::fields::missing;
use gpuledger_api::v1::{self, Role};
use gpuledger_ledger::Ledger;

use crate::access::{ADMINS, Caller, READERS, set_actor};
use crate::failure::Answer;
use crate::rpc::call::{Call, Rpc, Unary};

impl Rpc for v1::GetKeysRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::GetKeysRequest {
    type Response = v1::GetKeysResponse;

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        // A ledger makes its first key when one is first wanted.
        if ledger.keys().is_empty() {
            ledger.signing_key(clock::now())?;
        }
        Ok(v1::GetKeysResponse { keys: ledger.keys().into_iter().map(|(_, key)| key).collect() })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::RotateKeyRequest {
    const ROLES: &[Role] = ADMINS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::RotateKeyRequest {
    type Response = v1::RotateKeyResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        ledger.rotate_key(self.lost, (&self.actor, clock::now()))?;
        Ok(v1::RotateKeyResponse { key: ledger.keys().pop().map(|(_, key)| key) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::ResumeLedgerRequest {
    const ROLES: &[Role] = ADMINS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::ResumeLedgerRequest {
    type Response = v1::ResumeLedgerResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let last_number = self.last_statement_number.ok_or_else(|| missing("last_statement_number"))?;
        let lost_numbers = ledger.resume(last_number, self.key_lost, (&self.actor, clock::now()))?;
        Ok(v1::ResumeLedgerResponse { lost_numbers, key: ledger.keys().pop().map(|(_, key)| key) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}
