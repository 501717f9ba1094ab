//! The rules that a fact must meet, however it arrives. The limits also keep all arithmetic in range.
//!
//! This file picks the checks for each kind of fact. The checks themselves are filed by subject.

mod business;
mod contract;
mod fields;
mod fleet;
mod grants;
mod items;
mod prices;

use super::Fact;
use super::change::Change;
use super::contract::Contract;

use fields::{Checked, check_gpu_count, check_text, refuse};

pub(crate) use fields::check_account;

impl Change {
    pub fn check(&self) -> Checked {
        check_text("reason", &self.reason)?;
        check_text("reference", &self.reference)?;
        if self.revision < 0 {
            return refuse("revision", "the revision is negative", "give 0 or more");
        }
        self.fact.as_ref().map_or(Ok(()), Fact::check)
    }

    /// [`Self::check`], and the rules that only a newly sent version must meet. Stored ones may break those.
    pub fn check_new(&self) -> Checked {
        self.check()?;
        match self.standing() {
            Some(Fact::Allocation(row)) => check_account(&row.account),
            Some(Fact::Contract(contract)) => {
                contract.accounts.iter().try_for_each(|account| check_account(account))
            }
            _ => Ok(()),
        }
    }
}

impl Fact {
    fn check(&self) -> Checked {
        match self {
            Self::Contract(contract) => contract.check(),
            Self::Price(price) => price.rates.check(price.kind),
            Self::ListedItem(listed) => listed.price.check(),
            Self::Provider(provider) => provider.check(),
            Self::ItemUse(used) => used.check(),
            Self::Credit(credit) => credit.check(),
            Self::Concession(concession) => concession.check(),
            Self::Prepayment(prepayment) => prepayment.check(),
            Self::Charge(charge) => charge.check(),
            Self::Claim(claim) => claim.check(),
            Self::Undelivered(undelivered) => undelivered.check(),
            Self::Allocation(row) => row.check(),
            Self::PartialAllocation(partial) => {
                partial.row.labels.check()?;
                check_text("account", &partial.row.account)?;
                check_text("workload", &partial.row.workload)
            }
            Self::Gpu(gpu) => gpu.check(),
            Self::Registration(registration) => check_text("serial", &registration.serial),
            Self::Caveat(caveat) => {
                check_gpu_count(caveat.gpu_count)?;
                check_text("account", &caveat.account)?;
                check_text("message", &caveat.message)?;
                caveat.span.check_order()
            }
            Self::Incident(incident) => incident.check(),
            Self::Instance(instance) => check_text("profile", &instance.partition.profile),
            Self::Fault(fault) => fault.check(),
            Self::Business(business) => business.check(),
            Self::ModelName(_) | Self::SampleImport(_) => Ok(()),
        }
    }

    /// Checks what only makes sense given the contract: its currency, and its `billing_start`.
    pub fn check_against(&self, contract: &Contract) -> Checked {
        match self {
            Self::Credit(credit) => credit.check_against(contract),
            Self::Prepayment(prepayment) => prepayment.check_against(contract),
            Self::Concession(concession) => concession.check_against(contract),
            Self::Charge(charge) => charge.check_against(contract),
            Self::Claim(claim) => claim.check_against(contract),
            Self::Contract(_)
            | Self::Price(_)
            | Self::ListedItem(_)
            | Self::Provider(_)
            | Self::ItemUse(_)
            | Self::Gpu(_)
            | Self::Registration(_)
            | Self::Instance(_)
            | Self::Fault(_)
            | Self::ModelName(_)
            | Self::Allocation(_)
            | Self::Incident(_)
            | Self::Undelivered(_)
            | Self::SampleImport(_)
            | Self::Business(_)
            | Self::PartialAllocation(_)
            | Self::Caveat(_) => Ok(()),
        }
    }
}
