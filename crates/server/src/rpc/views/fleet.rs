//! The fleet view, and the months that have anything to show.

use gpuledger_api::fields::{optional, text_of};
use gpuledger_api::fleet_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::{Period, Zone};
use gpuledger_ledger::Ledger;

use crate::access::{Caller, READERS, STAFF, check_contract};
use crate::failure::Answer;
use crate::lookup::{as_of, months, optional_contract, snapshot};
use crate::rpc::call::{Call, Rpc, Unary};

impl Rpc for v1::GetFleetRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::GetFleetRequest {
    type Response = v1::GetFleetResponse;

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let snapshot = snapshot(ledger, self.as_of)?;
        let (first, last) = months(&self.first_period, &self.last_period)?;
        let zone: Zone = optional("time_zone", &self.time_zone)?.unwrap_or_default();
        let fleet = snapshot.reconciler().fleet(first, last, &zone)?;
        let fleet = Some(fleet_message(&fleet, (first, last), &zone, snapshot.position));
        Ok(v1::GetFleetResponse { fleet, as_of: as_of(&snapshot) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::GetCoverageRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // With no contract named, the handler leaves out what the caller may not see.
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::GetCoverageRequest {
    type Response = v1::GetCoverageResponse;

    fn handle(self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let snapshot = snapshot(ledger, self.as_of)?;
        let zone: Zone = optional("time_zone", &self.time_zone)?.unwrap_or_default();
        // A scope of `None` is the whole fleet. A customer gets each of its own contracts instead.
        let scopes = match optional_contract(&snapshot, &self.contract)? {
            None if caller.contracts().is_some() => snapshot
                .book
                .billed_contracts()
                .filter(|contract| caller.sees(contract.id.as_str()))
                .map(Some)
                .collect(),
            only => vec![only],
        };

        let reconciler = snapshot.reconciler();
        let mut ends: Vec<Period> = Vec::new();
        for scope in scopes {
            if let Some((first, last)) = reconciler.covered_periods(scope, &zone)? {
                ends.extend([first, last]);
            }
        }
        Ok(v1::GetCoverageResponse {
            first_period: text_of(ends.iter().min()),
            last_period: text_of(ends.iter().max()),
            as_of: as_of(&snapshot),
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}
