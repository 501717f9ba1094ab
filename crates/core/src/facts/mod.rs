//! Facts: what operators and collectors tell the ledger. They can be amended and withdrawn, never
//! erased.

mod change;
mod check;
mod contract;
mod fleet;
pub(crate) mod keyword;
mod name;

pub use change::{Change, Outcome};
pub use contract::{
    Concession, ConcessionValue, Contract, ContractPrice, Credit, Excused, Netting, Prepayment, Price,
    Remedy, Reservation, Sla, SlaUnit, Tier,
};
pub use fleet::{
    Allocation, AllocationKind, Cause, Gpu, Incident, ModelName, Registration, SampleImport, Target,
};
pub(crate) use name::escape;
pub use name::{FactName, Kind};

use crate::ContractId;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fact {
    Contract(Box<Contract>),
    Price(Price),
    Credit(Credit),
    Concession(Concession),
    Prepayment(Prepayment),
    Gpu(Gpu),
    Registration(Registration),
    ModelName(ModelName),
    Allocation(Allocation),
    Incident(Incident),
    SampleImport(SampleImport),
}

impl Fact {
    /// The contract that the fact belongs to, if it belongs to one.
    pub fn contract(&self) -> Option<&ContractId> {
        match self {
            Self::Contract(contract) => Some(&contract.id),
            Self::Credit(credit) => Some(&credit.contract),
            Self::Concession(concession) => Some(&concession.contract),
            Self::Prepayment(prepayment) => Some(&prepayment.contract),
            Self::Allocation(allocation) => Some(&allocation.contract),
            Self::Price(_)
            | Self::Gpu(_)
            | Self::Registration(_)
            | Self::ModelName(_)
            | Self::Incident(_)
            | Self::SampleImport(_) => None,
        }
    }
}
