//! A fact's key, written as a path: `allocations/job-1`, `credits/acme/welcome`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Fact;
use super::business::Business;
use super::fleet::{Allocation, Incident, Target, Undelivered};
use super::keyword::keyword_enum;
use super::prices::{ListedItem, Price, PriceKind};
use crate::values::{ContractId, FactId, Instant, Invalid, Period, has_control};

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
        ItemUse = "items",
        Provider = "providers",
        ExchangeRate = "exchange_rates",
        PartialAllocation = "partial_allocations",
    }
}

/// The key of a fact. All versions of one fact have the same name.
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
                name += &escape(part);
            } else {
                name += part;
            }
        }
        Self(name.into())
    }

    /// The name of a fact whose `id` is its whole key.
    pub fn with_id(kind: Kind, id: &FactId) -> Self {
        Self::new(kind, &[id.as_str()])
    }

    /// The name of a fact whose `id` is unique only within its contract.
    pub fn within(kind: Kind, contract: &ContractId, id: &FactId) -> Self {
        Self::new(kind, &[contract.as_str(), id.as_str()])
    }

    pub fn of_contract(contract: &ContractId) -> Self {
        Self::new(Kind::Contract, &[contract.as_str()])
    }

    /// A ledger has one provider.
    pub fn of_provider() -> Self {
        Self::new(Kind::Provider, &["self"])
    }

    pub fn of_claim(contract: &ContractId, period: Period) -> Self {
        Self::new(Kind::Claim, &[contract.as_str(), &period.to_string()])
    }

    /// A name that the ledger itself has given out. It is not checked, because a stored name may hold a
    /// control character.
    pub fn stored(text: &str) -> Self {
        Self(text.into())
    }

    /// The prefix of the names of all caveats with this id, which sorts just before them.
    pub(crate) fn before_caveats_of(id: &str) -> Self {
        Self::new(Kind::Caveat, &[id, ""])
    }

    /// The prefix of every name of `kind`, which sorts just before them.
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

/// The two parts of a name that stand for `target`: its scope and its id.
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

/// The part of a name that stands for an optional start.
fn start_part(start: Option<Instant>) -> String {
    start.map_or("always".to_owned(), |start| start.to_string())
}

impl Fact {
    pub fn name(&self) -> FactName {
        match self {
            Self::Contract(contract) => FactName::of_contract(&contract.id),
            Self::Price(price) => price_name(price),
            Self::ListedItem(ListedItem { currency, price }) => {
                let parts = ["items", price.item.as_str(), &currency.to_string(), &start_part(price.start)];
                FactName::new(Kind::Price, &parts)
            }
            Self::Provider(_) => FactName::of_provider(),
            Self::ItemUse(used) => FactName::with_id(Kind::ItemUse, &used.id),
            Self::Credit(credit) => FactName::within(Kind::Credit, &credit.contract, &credit.id),
            Self::Concession(concession) => {
                FactName::within(Kind::Concession, &concession.contract, &concession.id)
            }
            Self::Prepayment(prepayment) => {
                FactName::within(Kind::Prepayment, &prepayment.contract, &prepayment.id)
            }
            Self::Charge(charge) => FactName::within(Kind::Charge, &charge.contract, &charge.id),
            Self::Claim(claim) => FactName::of_claim(&claim.contract, claim.period),
            Self::Undelivered(undelivered) => undelivered_name(undelivered),
            Self::Gpu(gpu) => FactName::new(Kind::Gpu, &[gpu.id.as_str(), &gpu.service.start.to_string()]),
            Self::Registration(registration) => FactName::new(
                Kind::Registration,
                &[registration.gpu.as_str(), &registration.start.to_string()],
            ),
            Self::Instance(instance) => {
                FactName::new(Kind::Instance, &[instance.id.as_str(), &instance.start.to_string()])
            }
            Self::Fault(fault) => {
                FactName::new(Kind::Fault, &[fault.gpu.as_str(), &fault.span.start.to_string()])
            }
            Self::ModelName(entry) => FactName::new(Kind::ModelName, &[entry.product_name.as_str()]),
            Self::Allocation(row) => allocation_name(row),
            Self::PartialAllocation(partial) => FactName::with_id(Kind::PartialAllocation, &partial.id),
            Self::Incident(incident) => incident_name(incident),
            Self::Caveat(caveat) => FactName::new(Kind::Caveat, &[caveat.id.as_str(), caveat.topic.as_str()]),
            Self::SampleImport(import) => FactName::with_id(Kind::SampleImport, &import.id),
            Self::Business(business) => business_name(business),
        }
    }
}

fn price_name(price: &Price) -> FactName {
    let model = price.model.as_str();
    let currency = price.currency.to_string();
    let start = start_part(price.start);
    let mut parts = vec![model, &currency, &start];
    if price.kind != PriceKind::OnDemand {
        parts.push(price.kind.as_str());
    }
    if let Some(site) = &price.site {
        parts.extend(["at", site.as_str()]);
    }
    FactName::new(Kind::Price, &parts)
}

fn allocation_name(row: &Allocation) -> FactName {
    if let Some(id) = &row.id {
        return FactName::with_id(Kind::Allocation, id);
    }
    // A row with an account is named by it, so that the name stays the same when its contract is found.
    let holder = if row.account.is_empty() { row.contract.as_str() } else { &format!("@{}", row.account) };
    let [scope, target] = target_parts(&row.target);
    let start = row.span.start.to_string();
    FactName::new(Kind::Allocation, &[holder, scope, target, row.kind.as_str(), &start])
}

fn incident_name(incident: &Incident) -> FactName {
    if let Some(id) = &incident.id {
        return FactName::with_id(Kind::Incident, id);
    }
    let [scope, target] = target_parts(&incident.target);
    FactName::new(Kind::Incident, &[scope, target, &incident.span.start.to_string()])
}

fn undelivered_name(undelivered: &Undelivered) -> FactName {
    let Undelivered { id, contract, model, span, .. } = undelivered;
    if let Some(id) = id {
        return FactName::with_id(Kind::Incident, id);
    }
    FactName::new(Kind::Incident, &["contract", contract.as_str(), model.as_str(), &span.start.to_string()])
}

fn business_name(business: &Business) -> FactName {
    match business {
        Business::Cost(cost) => FactName::with_id(Kind::Cost, &cost.id),
        Business::Asset(asset) => FactName::with_id(Kind::Asset, &asset.id),
        Business::Debt(debt) => FactName::with_id(Kind::Debt, &debt.id),
        Business::Demand(demand) => FactName::with_id(Kind::Demand, &demand.id),
        Business::Spec(spec) => FactName::new(Kind::Spec, &[spec.model.as_str()]),
        Business::ExchangeRate(rate) => {
            let parts = [rate.from.to_string(), rate.to.to_string(), rate.start.to_string()];
            FactName::new(Kind::ExchangeRate, &parts.each_ref().map(String::as_str))
        }
        Business::Output(output) => {
            let period = output.period.to_string();
            FactName::new(Kind::Output, &[output.contract.as_str(), &period, output.unit.as_str()])
        }
        Business::Power(power) => {
            let start = start_part(power.start);
            if power.site.is_empty() {
                FactName::new(Kind::Power, &[&start])
            } else {
                FactName::new(Kind::Power, &[&start, &power.site])
            }
        }
    }
}
