//! Queries by contract: its terms, and the facts that belong to it.

use super::{Book, Recorded, Revision, Topic, only};
use crate::facts::{Contract, Fact, FactName, ItemUse, Undelivered};
use crate::values::{ContractId, Instant};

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
        self.contract(id).or_else(|| self.last_terms(id).filter(|_| !self.closed_periods(id).is_empty()))
    }

    /// The contract as it stands or, if it was withdrawn, as it last stood but with an empty term.
    pub fn last_terms(&self, id: &ContractId) -> Option<&Contract> {
        self.contract(id).or_else(|| Some(&self.withdrawn_contracts.get(id)?.contract))
    }

    /// Every contract that [`Self::billed_contract`] gives, in order of id.
    pub fn billed_contracts(&self) -> impl Iterator<Item = &Contract> {
        let mut ids: Vec<&ContractId> =
            self.contracts.keys().chain(self.withdrawn_contracts.keys()).collect();
        ids.sort();
        ids.into_iter().filter_map(|id| self.billed_contract(id))
    }

    /// The contracts that list a scheduler's `account`, in order of id.
    pub(crate) fn contracts_listing(&self, account: &String) -> Vec<&Contract> {
        let mut listing: Vec<&Contract> =
            only!(Contract, self.accounts.get(account)).map(|(_, contract)| contract.as_ref()).collect();
        listing.sort_by_key(|contract| &contract.id);
        listing
    }

    /// The write that withdrew `contract`, if it is withdrawn.
    pub(crate) fn withdrawal_of(&self, contract: &ContractId) -> Option<&Revision> {
        self.withdrawn_contracts.get(contract).map(|withdrawn| withdrawn.withdrawal.as_ref())
    }

    /// The contract's own fact, its grants, its undelivered capacity, and its allocations and uses of
    /// items that end at `since` or later.
    pub(crate) fn facts_of<'a>(
        &'a self,
        contract: &'a ContractId,
        since: Instant,
    ) -> impl Iterator<Item = &'a Recorded> {
        [&self.contracts, &self.grants, &self.undelivered]
            .into_iter()
            .flat_map(|index| index.get(contract))
            .chain(self.rows_of(contract, since))
            .chain(self.item_uses.get(contract, since))
    }

    /// The contract's uses of items that end at `since` or later, in order of end.
    pub(crate) fn item_uses<'a>(
        &'a self,
        contract: &ContractId,
        since: Instant,
    ) -> impl Iterator<Item = (&'a FactName, &'a ItemUse)> + use<'a> {
        only!(ItemUse, self.item_uses.get(contract, since))
    }

    /// The contract ids that uses of items have named, in no order.
    pub(crate) fn item_users(&self) -> impl Iterator<Item = &ContractId> {
        self.item_uses.keys()
    }

    /// The contract's credits, concessions, prepayments, charges and claims.
    pub fn grants<'a>(&'a self, contract: &ContractId) -> impl Iterator<Item = &'a Recorded> + use<'a> {
        self.grants.get(contract)
    }

    /// Whether the contract has a credit or a prepayment, or had one that was withdrawn, as after a chargeback.
    pub(crate) fn has_had_grant(&self, contract: &ContractId) -> bool {
        let is_grant = |recorded: &Recorded| matches!(recorded.fact, Fact::Credit(_) | Fact::Prepayment(_));
        let mut revisions = self.revisions_after(i64::MIN, &Topic::Contract(contract.clone()));
        self.grants(contract).any(is_grant) || revisions.any(|revision| revision.sides().any(is_grant))
    }

    pub(crate) fn undelivered<'a>(
        &'a self,
        contract: &ContractId,
    ) -> impl Iterator<Item = (&'a FactName, &'a Undelivered)> + use<'a> {
        only!(Undelivered, self.undelivered.get(contract))
    }
}
