//! Facts: what operators and collectors tell the ledger. They can be amended and withdrawn, never
//! erased.

pub mod business;
mod caveat;
mod change;
mod check;
mod contract;
mod fleet;
mod grants;
mod items;
mod keyword;
mod labels;
mod name;
mod partial;
mod prices;
mod sla;

use crate::values::ContractId;

use business::Business;

pub use caveat::{Caveat, CaveatKind};
pub use change::{COUNTED, Change, Outcome};
pub(crate) use check::check_account;
pub(crate) use contract::Terms;
pub use contract::{Amendment, Commitment, Contract, Fee, Netting, Provider, References, Reservation};
pub use fleet::{
    Allocation, AllocationKind, Cause, CountDetails, Fault, Gpu, Incident, Instance, ModelName, Partition,
    Registration, SampleImport, Target, Undelivered,
};
pub use grants::{Charge, Concession, ConcessionValue, Credit, Instalment, Prepayment};
pub use items::ItemUse;
pub(crate) use keyword::keyword_enum;
pub use labels::Labels;
pub(crate) use name::escape;
pub use name::{FactName, Kind};
pub use partial::{Disagreement, PartialAllocation};
pub use prices::{ContractPrice, ItemPrice, ListedItem, Price, PriceKind, PriceTier, Rates, Tiering};
pub use sla::{Claim, Decision, Excused, Remedy, Sla, SlaUnit, Swaps, Tier, Unobserved};

/// The values of one fact. [`Fact::name`] gives the name under which it is recorded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fact {
    Contract(Box<Contract>),
    Price(Price),
    ListedItem(ListedItem),
    Provider(Provider),
    Credit(Credit),
    Concession(Concession),
    Prepayment(Prepayment),
    Charge(Charge),
    Claim(Claim),
    Gpu(Gpu),
    Registration(Registration),
    Instance(Instance),
    Fault(Fault),
    ModelName(ModelName),
    Allocation(Allocation),
    PartialAllocation(Box<PartialAllocation>),
    ItemUse(ItemUse),
    Incident(Incident),
    Undelivered(Undelivered),
    SampleImport(SampleImport),
    Business(Box<Business>),
    Caveat(Caveat),
}

impl Fact {
    /// The contract that the fact belongs to, if it belongs to one.
    pub fn contract(&self) -> Option<&ContractId> {
        match self {
            Self::Contract(contract) => Some(&contract.id),
            Self::Credit(credit) => Some(&credit.contract),
            Self::Concession(concession) => Some(&concession.contract),
            Self::Prepayment(prepayment) => Some(&prepayment.contract),
            Self::Charge(charge) => Some(&charge.contract),
            Self::Claim(claim) => Some(&claim.contract),
            Self::Undelivered(undelivered) => Some(&undelivered.contract),
            Self::Allocation(allocation) => Some(&allocation.contract),
            Self::ItemUse(used) => Some(&used.contract),
            Self::Business(business) => match business.as_ref() {
                Business::Output(output) => Some(&output.contract),
                _ => None,
            },
            Self::Price(_)
            | Self::ListedItem(_)
            | Self::Provider(_)
            | Self::Gpu(_)
            | Self::Registration(_)
            | Self::Instance(_)
            | Self::Fault(_)
            | Self::ModelName(_)
            | Self::Incident(_)
            | Self::Caveat(_)
            | Self::PartialAllocation(_)
            | Self::SampleImport(_) => None,
        }
    }
}
