//! The facts that stand at one position of the ledger, and what has been closed by then.

mod index;
mod overlay_map;
mod replay;
mod revisions;

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;

use crate::facts::business::Business;
use crate::facts::{
    Allocation, Caveat, Change, Contract, Fact, FactName, Fault, Gpu, Incident, Instance, Kind, Price,
    Registration, Target, Undelivered,
};
use crate::figures::Closed;
use crate::values::{
    ContractId, GpuId, Instant, Invalid, Model, NodeId, Period, Rules, Span, built_in_model,
};

use index::{ByEnd, ByKey, Tally};
use overlay_map::OverlayMap;
use revisions::Revisions;

pub use replay::Replay;
pub(crate) use revisions::{Revision, Topic};

/// A fact with the name under which it stands.
#[derive(Debug, PartialEq, Eq)]
pub struct Recorded {
    pub name: FactName,
    pub fact: Fact,
    /// The index of its entry in the journal.
    pub entry: u64,
}

/// Narrows an iterator of [`Recorded`] to one kind, as pairs of name and fact.
macro_rules! only {
    ($kind:ident, $facts:expr) => {
        $facts.filter_map(|recorded| match &recorded.fact {
            $crate::facts::Fact::$kind(fact) => Some((&recorded.name, fact)),
            _ => None,
        })
    };
}

pub(crate) use only;

/// Cloning is cheap and shares memory, so a reader keeps its own while writes go on.
#[derive(Debug, Clone, Default)]
pub struct Book {
    /// For the periods that are not closed.
    rules: Rules,
    by_name: OverlayMap<FactName, Arc<Recorded>>,
    /// All but the allocations.
    by_kind: OrdMap<FactName, Arc<Recorded>>,
    contracts: ByKey<ContractId>,
    grants: ByKey<ContractId>,
    prices: ByKey<Model>,
    model_names: ByKey<Model>,
    /// Inventory rows and registrations.
    stays_by_gpu: ByKey<GpuId>,
    stays_by_node: ByKey<NodeId>,
    pub(crate) allocations_by_contract: ByEnd<ContractId>,
    pub(crate) allocations_by_target: ByEnd<Target>,
    pub(crate) targets: OverlayMap<ContractId, Tally<Target>>,
    product_names: Tally<Model>,
    incidents: ByKey<Target>,
    undelivered: ByKey<ContractId>,
    /// Each under its own id and its GPU's.
    instances: ByKey<GpuId>,
    faults: ByKey<GpuId>,
    pub(crate) revisions: Revisions,
    /// Each contract's in order of period.
    closed: OrdMap<ContractId, OrdMap<Period, Arc<Closed>>>,
    /// Each with an empty term, so that what was billed under it can be credited.
    withdrawn_contracts: OrdMap<ContractId, (Arc<Contract>, Arc<Revision>)>,
}

impl Book {
    pub fn rules(&self) -> Rules {
        self.rules
    }

    /// The same facts, with the periods that are not closed worked out under `rules`.
    #[must_use]
    pub fn under(self, rules: Rules) -> Self {
        Self { rules, ..self }
    }

    /// Makes `change`, recorded at `position` in the journal's `entry`, the fact's current version.
    pub fn apply(&mut self, change: &Change, position: i64, entry: u64) {
        let mut change = change.clone();
        if let Some(Fact::Allocation(row)) = &mut change.fact {
            (row.contract, row.target) = (
                self.allocations_by_contract.shared(&row.contract),
                self.allocations_by_target.shared(&row.target),
            );
        }
        let revision = self.name(change, position, entry);
        revision.old.iter().for_each(|old| self.file(old, false));
        revision.new.iter().for_each(|new| self.file(new, true));
    }

    /// All of [`Self::apply`] but the filing.
    pub(crate) fn name(
        &mut self,
        Change { name, fact, void, .. }: Change,
        position: i64,
        entry: u64,
    ) -> Arc<Revision> {
        let named_contract = fact.as_ref().and_then(Fact::contract).cloned();
        let next = fact.filter(|_| !void).map(|fact| Arc::new(Recorded { name: name.clone(), fact, entry }));
        let previous = match &next {
            Some(next) => self.by_name.insert(name, next.clone()),
            None => self.by_name.remove(&name),
        };
        let revision = Arc::new(Revision { position, entry, named_contract, old: previous, new: next });
        if let Some(Fact::Contract(contract)) = revision.sides().last().map(|it| &it.fact) {
            let ended = Contract {
                term: Span::new(contract.term.start, contract.term.start),
                ..contract.as_ref().clone()
            };
            match revision.new {
                Some(_) => self.withdrawn_contracts.remove(&contract.id),
                None => {
                    self.withdrawn_contracts.insert(contract.id.clone(), (Arc::new(ended), revision.clone()))
                }
            };
        }
        self.revisions.record(&revision);
        revision
    }

    pub fn close(&mut self, closed: Closed) {
        self.revisions.settle(&closed.contract, closed.position);
        self.closed.entry(closed.contract.clone()).or_default().insert(closed.period, Arc::new(closed));
    }

    /// In order of period, which is the order in which they were closed.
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

    /// A contract that stands or, if it has closed statements, one that was withdrawn.
    pub fn billed_contract(&self, id: &ContractId) -> Option<&Contract> {
        let withdrawn = || self.withdrawn_contracts.get(id).filter(|_| self.closed.contains_key(id));
        self.contract(id).or_else(|| withdrawn().map(|(contract, _)| contract.as_ref()))
    }

    pub(crate) fn withdrawal_of(&self, contract: &ContractId) -> Option<&Revision> {
        self.withdrawn_contracts.get(contract).map(|(_, revision)| revision.as_ref())
    }

    /// Its terms, grants and undelivered capacity, and the allocations that had not ended before `since`.
    pub(crate) fn facts_of<'a>(
        &'a self,
        contract: &'a ContractId,
        since: Instant,
    ) -> impl Iterator<Item = &'a Recorded> {
        let lasting = [&self.contracts, &self.grants, &self.undelivered]
            .into_iter()
            .flat_map(|shelf| shelf.get(contract));
        lasting.chain(self.allocations_by_contract.get(contract, since))
    }

    /// What its allocations name, each once.
    pub(crate) fn targets_of<'a>(
        &'a self,
        contract: &ContractId,
    ) -> impl Iterator<Item = &'a Target> + use<'a> {
        self.targets.get(contract).into_iter().flat_map(Tally::keys)
    }

    /// Of every GPU that there has ever been.
    pub(crate) fn product_names(&self) -> impl Iterator<Item = &Model> {
        self.product_names.keys()
    }

    /// Its stays, instances and incidents.
    pub(crate) fn facts_on<'a>(&'a self, target: &Target) -> Vec<&'a Recorded> {
        let incidents = self.incidents.get(target);
        match target {
            Target::Gpu(gpu) => {
                self.stays_by_gpu.get(gpu).chain(self.instances.get(gpu)).chain(incidents).collect()
            }
            Target::Node(node) => self.stays_by_node.get(node).chain(incidents).collect(),
            Target::Rack(_) | Target::Site(_) | Target::Model(_) => incidents.collect(),
        }
    }

    /// In order of id.
    pub fn billed_contracts(&self) -> impl Iterator<Item = &Contract> {
        let ids: BTreeSet<&ContractId> = self.contracts.keys().chain(self.closed.keys()).collect();
        ids.into_iter().filter_map(|id| self.billed_contract(id))
    }

    pub(crate) fn file(&mut self, recorded: &Arc<Recorded>, stands: bool) {
        match &recorded.fact {
            Fact::Allocation(_) => {}
            _ if stands => drop(self.by_kind.insert(recorded.name.clone(), recorded.clone())),
            _ => drop(self.by_kind.remove(&recorded.name)),
        }
        match &recorded.fact {
            Fact::Contract(contract) => self.contracts.set(&contract.id, recorded, stands),
            Fact::Charge(charge) => self.grants.set(&charge.contract, recorded, stands),
            Fact::Claim(claim) => self.grants.set(&claim.contract, recorded, stands),
            Fact::Undelivered(incident) => self.undelivered.set(&incident.contract, recorded, stands),
            Fact::Price(price) => self.prices.set(&price.model, recorded, stands),
            Fact::ModelName(entry) => self.model_names.set(&entry.product_name, recorded, stands),
            Fact::Credit(credit) => self.grants.set(&credit.contract, recorded, stands),
            Fact::Concession(concession) => self.grants.set(&concession.contract, recorded, stands),
            Fact::Prepayment(prepayment) => self.grants.set(&prepayment.contract, recorded, stands),
            Fact::Gpu(gpu) => {
                self.product_names.count(&gpu.model, stands);
                self.stays_by_gpu.set(&gpu.id, recorded, stands);
                self.stays_by_node.set(&gpu.node, recorded, stands);
            }
            Fact::Registration(registration) => {
                registration.product_name.iter().for_each(|name| self.product_names.count(name, stands));
                self.stays_by_gpu.set(&registration.gpu, recorded, stands);
                if let Some(node) = &registration.node {
                    self.stays_by_node.set(node, recorded, stands);
                }
            }
            Fact::Allocation(allocation) => {
                self.allocations_by_contract.set(&allocation.contract, allocation.span.end, recorded, stands);
                self.allocations_by_target.set(&allocation.target, allocation.span.end, recorded, stands);
                self.targets.get_or_default(allocation.contract.clone()).count(&allocation.target, stands);
            }
            Fact::Incident(incident) => self.incidents.set(&incident.target, recorded, stands),
            Fact::Instance(instance) => {
                self.instances.set(&instance.id, recorded, stands);
                self.instances.set(&instance.partition.gpu, recorded, stands);
            }
            Fact::Fault(fault) => self.faults.set(&fault.gpu, recorded, stands),
            Fact::SampleImport(_) | Fact::Business(_) | Fact::Caveat(_) => {}
        }
    }

    pub fn get(&self, name: &FactName) -> Option<&Fact> {
        self.by_name.get(name).map(|recorded| &recorded.fact)
    }

    /// Every standing fact of `kind`, in order of name. Allocations are in order of contract and end.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Recorded> {
        let named = self.by_kind.range(FactName::before_all(kind)..).map(|(_, it)| it.as_ref());
        let allocations = (kind == Kind::Allocation).then(|| self.allocations_by_contract.all());
        named.take_while(move |it| it.name.is(kind)).chain(allocations.into_iter().flatten())
    }

    /// The standing caveats with this id, of any topic.
    pub fn caveats_of<'a>(&'a self, id: &str) -> impl Iterator<Item = (&'a FactName, &'a Caveat)> + use<'a> {
        let prefix = FactName::before_caveats_of(id);
        let from_there = self.by_kind.range(prefix.clone()..).map(|(_, recorded)| recorded.as_ref());
        only!(Caveat, from_there.take_while(move |it| it.name.as_str().starts_with(prefix.as_str())))
    }

    pub fn business(&self, kind: Kind) -> impl Iterator<Item = &Business> {
        only!(Business, self.of_kind(kind)).map(|(_, fact)| fact.as_ref())
    }

    pub fn contract(&self, id: &ContractId) -> Option<&Contract> {
        only!(Contract, self.contracts.get(id)).map(|(_, contract)| contract.as_ref()).next()
    }

    /// In order of id.
    pub fn contracts(&self) -> impl Iterator<Item = &Contract> {
        self.contracts.keys().filter_map(|id| self.contract(id))
    }

    /// The facts that hang on a contract and are in its currency, such as credits and charges.
    pub fn grants<'a>(&'a self, contract: &ContractId) -> impl Iterator<Item = &'a Recorded> + use<'a> {
        self.grants.get(contract)
    }

    pub(crate) fn list_prices<'a>(
        &'a self,
        model: &Model,
    ) -> impl Iterator<Item = (&'a FactName, &'a Price)> + use<'a> {
        only!(Price, self.prices.get(model))
    }

    /// Every GPU in the inventory or registered by telemetry.
    pub fn gpus(&self) -> impl Iterator<Item = &GpuId> {
        self.stays_by_gpu.keys()
    }

    /// The GPUs that have ever been in `node`, some more than once.
    pub(crate) fn gpus_of<'a>(&'a self, node: &NodeId) -> impl Iterator<Item = &'a GpuId> + use<'a> {
        self.stays_by_node.get(node).filter_map(|recorded| match &recorded.fact {
            Fact::Gpu(gpu) => Some(&gpu.id),
            Fact::Registration(registration) => Some(&registration.gpu),
            _ => None,
        })
    }

    /// How many GPUs the inventory has in `node` at `time`.
    pub fn listed_count(&self, node: &NodeId, time: Instant) -> usize {
        let is_there = |gpu: &&GpuId| {
            let begun = self.inventory_rows(gpu).filter(|row| row.service.start <= time);
            begun
                .max_by_key(|row| row.service.start)
                .is_some_and(|row| row.node == *node && row.service.contains(time))
        };
        self.gpus_of(node).filter(is_there).collect::<std::collections::BTreeSet<_>>().len()
    }

    /// Whether the inventory, and not just telemetry, has ever put a GPU in `node`.
    pub(crate) fn lists_node(&self, node: &NodeId) -> bool {
        only!(Gpu, self.stays_by_node.get(node)).next().is_some()
    }

    pub fn inventory_rows<'a>(&'a self, gpu: &GpuId) -> impl Iterator<Item = &'a Gpu> + use<'a> {
        only!(Gpu, self.stays_by_gpu.get(gpu)).map(|(_, row)| row)
    }

    pub fn registrations<'a>(&'a self, gpu: &GpuId) -> impl Iterator<Item = &'a Registration> + use<'a> {
        only!(Registration, self.stays_by_gpu.get(gpu)).map(|(_, row)| row)
    }

    /// Those with this id, and those in the GPU with this id.
    pub(crate) fn instances<'a>(&'a self, id: &GpuId) -> impl Iterator<Item = &'a Instance> + use<'a> {
        only!(Instance, self.instances.get(id)).map(|(_, instance)| instance)
    }

    pub(crate) fn faults<'a>(&'a self, gpu: &GpuId) -> impl Iterator<Item = &'a Fault> + use<'a> {
        only!(Fault, self.faults.get(gpu)).map(|(_, fault)| fault)
    }

    /// Every node that the inventory or telemetry has named, in order.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &NodeId> {
        self.stays_by_node.keys()
    }

    /// Those that end at `since` or later, in order of end, here and below.
    pub(crate) fn allocations_of<'a>(
        &'a self,
        contract: &ContractId,
        since: Instant,
    ) -> impl Iterator<Item = (&'a FactName, &'a Allocation)> + use<'a> {
        only!(Allocation, self.allocations_by_contract.get(contract, since))
    }

    pub(crate) fn allocations_on<'a>(
        &'a self,
        target: &Target,
        since: Instant,
    ) -> impl Iterator<Item = (&'a FactName, &'a Allocation)> + use<'a> {
        only!(Allocation, self.allocations_by_target.get(target, since))
    }

    pub(crate) fn incidents_on<'a>(
        &'a self,
        target: &Target,
    ) -> impl Iterator<Item = (&'a FactName, &'a Incident)> + use<'a> {
        only!(Incident, self.incidents.get(target))
    }

    /// Of a rack or a site, whose only facts are incidents. One that was withdrawn counts too.
    pub(crate) fn has_had_incident(&self, place: &Target) -> bool {
        self.revisions.after(i64::MIN, &Topic::Hardware(place.clone())).next().is_some()
    }

    pub(crate) fn undelivered<'a>(
        &'a self,
        contract: &ContractId,
    ) -> impl Iterator<Item = (&'a FactName, &'a Undelivered)> + use<'a> {
        only!(Undelivered, self.undelivered.get(contract))
    }

    /// What the operator's table or the built-in one makes of a product name.
    pub(crate) fn mapped_model(&self, name: &Model, rules: Rules) -> Option<Model> {
        let listed =
            only!(ModelName, self.model_names.get(name)).map(|(_, entry)| entry.model.clone()).next();
        listed.or_else(|| built_in_model(name, rules))
    }

    /// The model that a GPU called `name` is billed as. A name that is priced as it stands is left
    /// alone, so the table never overrides what a contract or the price list says.
    pub fn resolve_model(&self, name: &Model, contract: Option<&Contract>) -> Model {
        self.resolve_model_under(self.rules, name, contract)
    }

    pub(crate) fn resolve_model_under(
        &self,
        rules: Rules,
        name: &Model,
        contract: Option<&Contract>,
    ) -> Model {
        let Some(resolved) = self.mapped_model(name, rules) else { return name.clone() };
        let is_named = |model: &Model| contract.is_some_and(|contract| contract.names_model(model));
        if is_named(name) || (!is_named(&resolved) && self.prices.get(name).next().is_some()) {
            name.clone()
        } else {
            resolved
        }
    }

    /// Checks what a fact cannot know by itself, once the whole request has been applied.
    pub fn check_in_context(&self, fact: &Fact) -> Result<(), Invalid> {
        match (fact, fact.contract()) {
            (Fact::Contract(contract), _) => {
                if let Some(closed) =
                    self.last_closed(&contract.id).filter(|it| it.currency != contract.currency)
                {
                    let problem = format!(
                        "statements in {} are closed, and no correction can cross currencies",
                        closed.currency
                    );
                    let remedy = "end or withdraw this contract, and enter the new one under another id";
                    return Err(Invalid::new(problem, remedy).at("currency"));
                }
                if let Some(closed) =
                    self.closed(&contract.id).next().filter(|it| Some(it.period) < contract.billing_start)
                {
                    let problem =
                        format!("{} is closed, and this would credit it back in full", closed.period);
                    return Err(
                        Invalid::new(problem, "give that period or an earlier one").at("billing_start")
                    );
                }
                self.grants(&contract.id).try_for_each(|grant| {
                    grant.fact.check_against(contract).map_err(|fault| fault.at(grant.name.as_str()))
                })
            }
            // A scheduler may report use before the contract is entered; a finding shows it until then.
            (Fact::Allocation(_), _) | (_, None) => Ok(()),
            (_, Some(id)) => match self.contract(id) {
                Some(contract) => fact.check_against(contract),
                None => Err(Invalid::new(format!("there is no contract {id}"), "add the contract first")
                    .at("contract")),
            },
        }
    }
}
