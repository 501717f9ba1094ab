//! A fact's key, written as a path: `allocations/job-1`, `credits/acme/welcome`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Fact;
use super::business::Business;
use super::contract::PriceKind;
use super::fleet::Target;
use super::keyword::keyword_enum;
use crate::values::{ContractId, FactId, Invalid, Period, has_control};

keyword_enum! {
    /// The first part of a name.
    Kind, "a kind of fact" {
        Contract = "contracts",
        Price = "prices",
        Credit = "credits",
        Concession = "concessions",
        Prepayment = "prepayments",
        Charge = "charges",
        Claim = "claims",
        Gpu = "gpus",
        Registration = "registrations",
        Instance = "instances",
        Fault = "faults",
        ModelName = "models",
        Allocation = "allocations",
        Incident = "incidents",
        SampleImport = "imports",
        Cost = "costs",
        Power = "power",
        Asset = "assets",
        Debt = "debts",
        Demand = "demand",
        Output = "outputs",
        Spec = "specs",
        Caveat = "caveats",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FactName(Arc<str>);

/// Keeps a user's slash from reading as a separator.
pub(crate) fn escape(part: &str) -> String {
    part.replace('%', "%25").replace('/', "%2F")
}

impl FactName {
    const BYTES_MAX: usize = 2000;

    fn new(kind: Kind, parts: &[&str]) -> Self {
        let mut name = String::with_capacity(16 + parts.iter().map(|part| part.len() + 1).sum::<usize>());
        name += kind.as_str();
        for part in parts {
            name.push('/');
            if part.bytes().any(|byte| byte == b'%' || byte == b'/') {
                name += &escape(part)
            } else {
                name += part
            }
        }
        Self(name.into())
    }

    /// For the kinds whose `id` is their whole key.
    pub fn with_id(kind: Kind, id: &FactId) -> Self {
        Self::new(kind, &[id.as_str()])
    }

    /// For the kinds whose `id` is unique within a contract.
    pub fn within(kind: Kind, contract: &ContractId, id: &FactId) -> Self {
        Self::new(kind, &[contract.as_str(), id.as_str()])
    }

    pub fn of_contract(contract: &ContractId) -> Self {
        Self::new(Kind::Contract, &[contract.as_str()])
    }

    pub fn of_claim(contract: &ContractId, period: Period) -> Self {
        Self::new(Kind::Claim, &[contract.as_str(), &period.to_string()])
    }

    /// A name that the ledger itself has given out. An earlier release let one hold a control character.
    pub fn stored(text: &str) -> Self {
        Self(text.into())
    }

    /// Sorts just before the names of all the caveats with this id, and is a prefix of them all.
    pub(crate) fn before_caveats_of(id: &str) -> Self {
        Self::new(Kind::Caveat, &[id, ""])
    }

    /// Sorts just before every name of `kind`, and is a prefix of them all.
    pub fn before_all(kind: Kind) -> Self {
        Self::new(kind, &[""])
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.0.split('/').next() == Some(kind.as_str())
    }
}

impl FromStr for FactName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_name = text.len() <= Self::BYTES_MAX
            && !has_control(text)
            && text.split_once('/').is_some_and(|(kind, key)| {
                !key.is_empty() && Kind::ALL.iter().any(|known| known.as_str() == kind)
            });
        if is_name {
            Ok(Self(text.into()))
        } else {
            Err(Invalid::expected(
                "the name of a fact",
                text,
                "write it as listed, such as allocations/job-1",
            ))
        }
    }
}

impl fmt::Display for FactName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn target_parts(target: &Target) -> [&str; 2] {
    match target {
        Target::Gpu(gpu) => ["gpu", gpu.as_str()],
        Target::Node(node) => ["node", node.as_str()],
        Target::Rack(rack) => ["rack", rack.as_str()],
        Target::Site(site) => ["site", site.as_str()],
        // The ledger may fill the model in, and the name must stay the same.
        Target::Model(_) => ["gpus", "any"],
    }
}

impl Fact {
    pub fn name(&self) -> FactName {
        match self {
            Self::Contract(contract) => FactName::of_contract(&contract.id),
            Self::Price(price) => {
                let start = price.start.map_or("always".to_owned(), |start| start.to_string());
                let parts = [price.model.as_str(), &price.currency.to_string(), &start, price.kind.as_str()];
                FactName::new(Kind::Price, &parts[..if price.kind == PriceKind::OnDemand { 3 } else { 4 }])
            }
            Self::Credit(credit) => FactName::within(Kind::Credit, &credit.contract, &credit.id),
            Self::Concession(given) => FactName::within(Kind::Concession, &given.contract, &given.id),
            Self::Prepayment(paid) => FactName::within(Kind::Prepayment, &paid.contract, &paid.id),
            Self::Charge(charge) => FactName::within(Kind::Charge, &charge.contract, &charge.id),
            Self::Claim(claim) => FactName::of_claim(&claim.contract, claim.period),
            Self::Undelivered(row) => match &row.id {
                Some(id) => FactName::with_id(Kind::Incident, id),
                None => {
                    let start = row.span.start.to_string();
                    FactName::new(
                        Kind::Incident,
                        &["contract", row.contract.as_str(), row.model.as_str(), &start],
                    )
                }
            },
            Self::Gpu(gpu) => FactName::new(Kind::Gpu, &[gpu.id.as_str(), &gpu.service.start.to_string()]),
            Self::Registration(found) => {
                FactName::new(Kind::Registration, &[found.gpu.as_str(), &found.start.to_string()])
            }
            Self::Instance(it) => FactName::new(Kind::Instance, &[it.id.as_str(), &it.start.to_string()]),
            Self::Fault(it) => FactName::new(Kind::Fault, &[it.gpu.as_str(), &it.span.start.to_string()]),
            Self::ModelName(entry) => FactName::new(Kind::ModelName, &[entry.product_name.as_str()]),
            Self::Allocation(row) => match &row.id {
                Some(id) => FactName::with_id(Kind::Allocation, id),
                None => {
                    let ([scope, target], start) = (target_parts(&row.target), row.span.start.to_string());
                    // Its name must stay the same when its contract is found.
                    let holder = if row.account.is_empty() {
                        row.contract.as_str()
                    } else {
                        &format!("@{}", row.account)
                    };
                    FactName::new(Kind::Allocation, &[holder, scope, target, row.kind.as_str(), &start])
                }
            },
            Self::Incident(row) => match &row.id {
                Some(id) => FactName::with_id(Kind::Incident, id),
                None => {
                    let [scope, target] = target_parts(&row.target);
                    FactName::new(Kind::Incident, &[scope, target, &row.span.start.to_string()])
                }
            },
            Self::Caveat(it) => FactName::new(Kind::Caveat, &[it.id.as_str(), it.topic.as_str()]),
            Self::SampleImport(import) => FactName::with_id(Kind::SampleImport, &import.id),
            Self::Business(fact) => match &**fact {
                Business::Cost(it) => FactName::with_id(Kind::Cost, &it.id),
                Business::Asset(it) => FactName::with_id(Kind::Asset, &it.id),
                Business::Debt(it) => FactName::with_id(Kind::Debt, &it.id),
                Business::Demand(it) => FactName::with_id(Kind::Demand, &it.id),
                Business::Spec(it) => FactName::new(Kind::Spec, &[it.model.as_str()]),
                Business::Output(it) => FactName::new(
                    Kind::Output,
                    &[it.contract.as_str(), &it.period.to_string(), it.unit.as_str()],
                ),
                Business::Power(it) => {
                    let start = it.start.map_or("always".to_owned(), |start| start.to_string());
                    FactName::new(
                        Kind::Power,
                        &[start.as_str(), &it.site][..if it.site.is_empty() { 1 } else { 2 }],
                    )
                }
            },
        }
    }
}
