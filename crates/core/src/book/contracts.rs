//! Queries by contract: its terms, the facts that belong to it, and its closed statements.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::index::Tally;
use super::{Book, Recorded, Revision, only};
use crate::facts::{Allocation, Contract, FactName, Target, Undelivered};
use crate::figures::Closed;
use crate::values::{ContractId, Instant, Period};

impl Book {
    pub fn contract(&self, id: &ContractId) -> Option<&Contract> {
        only!(Contract, self.contracts.get(id)).map(|(_, contract)| contract.as_ref()).next()
    }

    /// The contracts that stand, in order of id.
    pub fn contracts(&self) -> impl Iterator<Item = &Contract> {
        self.contracts.keys().filter_map(|id| self.contract(id))
    }

    /// A contract that stands or, if it has closed statements, one that was withdrawn.
    pub fn billed_contract(&self, id: &ContractId) -> Option<&Contract> {
        if let Some(contract) = self.contract(id) {
            return Some(contract);
        }
        let withdrawn = self.withdrawn_contracts.get(id)?;
        self.closed.contains_key(id).then_some(&withdrawn.contract)
    }

    /// Every contract that [`Self::billed_contract`] gives, in order of id.
    pub fn billed_contracts(&self) -> impl Iterator<Item = &Contract> {
        let ids: BTreeSet<&ContractId> = self.contracts.keys().chain(self.closed.keys()).collect();
        ids.into_iter().filter_map(|id| self.billed_contract(id))
    }

    /// The write that withdrew `contract`, if it is withdrawn.
    pub(crate) fn withdrawal_of(&self, contract: &ContractId) -> Option<&Revision> {
        self.withdrawn_contracts.get(contract).map(|withdrawn| withdrawn.withdrawal.as_ref())
    }

    /// The contract's closed statements in order of period, which is the order in which they were closed.
    pub fn closed<'a>(
        &'a self,
        contract: &ContractId,
    ) -> impl DoubleEndedIterator<Item = &'a Closed> + use<'a> {
        self.closed.get(contract).into_iter().flat_map(|periods| periods.values().map(Arc::as_ref))
    }

    pub fn closed_period(&self, contract: &ContractId, period: Period) -> Option<&Closed> {
        self.closed.get(contract)?.get(&period).map(Arc::as_ref)
    }

    pub(crate) fn last_closed(&self, contract: &ContractId) -> Option<&Closed> {
        self.closed.get(contract)?.get_max().map(|(_, closed)| closed.as_ref())
    }

    /// The contract's own fact, its grants, its undelivered capacity, and its allocations that end at
    /// `since` or later.
    pub(crate) fn facts_of<'a>(
        &'a self,
        contract: &'a ContractId,
        since: Instant,
    ) -> impl Iterator<Item = &'a Recorded> {
        [&self.contracts, &self.grants, &self.undelivered]
            .into_iter()
            .flat_map(|index| index.get(contract))
            .chain(self.allocations_by_contract.get(contract, since))
    }

    /// The contract's credits, concessions, prepayments, charges and claims.
    pub fn grants<'a>(&'a self, contract: &ContractId) -> impl Iterator<Item = &'a Recorded> + use<'a> {
        self.grants.get(contract)
    }

    /// The contract's allocations that end at `since` or later, in order of end.
    pub(crate) fn allocations_of<'a>(
        &'a self,
        contract: &ContractId,
        since: Instant,
    ) -> impl Iterator<Item = (&'a FactName, &'a Allocation)> + use<'a> {
        only!(Allocation, self.allocations_by_contract.get(contract, since))
    }

    /// The targets that the contract's allocations name, each once.
    pub(crate) fn targets_of<'a>(
        &'a self,
        contract: &ContractId,
    ) -> impl Iterator<Item = &'a Target> + use<'a> {
        self.targets.get(contract).into_iter().flat_map(Tally::keys)
    }

    pub(crate) fn undelivered<'a>(
        &'a self,
        contract: &ContractId,
    ) -> impl Iterator<Item = (&'a FactName, &'a Undelivered)> + use<'a> {
        only!(Undelivered, self.undelivered.get(contract))
    }
}
