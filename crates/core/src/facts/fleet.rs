//! GPUs, who holds them, and what goes wrong with them.

use std::fmt;

use super::keyword::keyword_enum;
use super::labels::Labels;
use crate::values::{ContractId, FactId, GpuId, Instant, Model, NodeId, Rack, Share, Site, Span};

/// One stay of a GPU in a node, from the inventory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gpu {
    pub id: GpuId,
    pub node: NodeId,
    pub model: Model,
    pub service: Span,
    /// When the GPU was racked.
    pub installed: Instant,
    pub rack: Option<Rack>,
    pub site: String,
    pub serial: String,
}

/// A GPU as telemetry reported it. It counts only while the inventory has no row for that GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Registration {
    pub gpu: GpuId,
    pub node: Option<NodeId>,
    pub product_name: Option<Model>,
    pub serial: String,
    pub start: Instant,
    /// When another GPU took its place, or [`Instant::NEVER`].
    pub end: Instant,
    /// Whether a running collector found the GPU, in which case it stays in service when samples stop. A GPU
    /// from a recording leaves service with its last sample.
    pub live: bool,
}

/// A MIG instance as telemetry reported it. The fact holds from `start` until `end`, or until the start of
/// the next one with the same id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    pub id: GpuId,
    pub partition: Partition,
    pub start: Instant,
    /// When it was found destroyed, or [`Instant::NEVER`].
    pub end: Instant,
}

/// A time in which collectors found a GPU faulty. Only its incident affects a bill. The fault is a fact of
/// its own so that it is tracked whatever the operator does to the incident.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub gpu: GpuId,
    pub span: Span,
    pub evidence: String,
}

/// The operator's entry in the table of product names.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModelName {
    pub product_name: Model,
    pub model: Model,
}

/// The hardware that an allocation or an incident is on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Gpu(GpuId),
    /// At each instant, the GPUs then in service in that node.
    Node(NodeId),
    /// Only an incident can be on a rack or a site.
    Rack(Rack),
    Site(Site),
    /// Any GPUs of the model, for a count that does not say where they were.
    Model(Model),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu(gpu) => write!(f, "GPU {gpu}"),
            Self::Node(node) => write!(f, "node {node}"),
            Self::Rack(rack) => write!(f, "rack {rack}"),
            Self::Site(site) => write!(f, "site {site}"),
            Self::Model(model) => write!(f, "any {model}"),
        }
    }
}

keyword_enum! {
    /// Where a contract holds a GPU more than once, the kind that is listed first here gets it.
    #[derive(Default)]
    AllocationKind, "a kind of allocation" {
        #[default]
        Use = "use",
        Spot = "spot",
        Spare = "spare",
    }
}

/// A record that a contract held a GPU, a node or a count of GPUs over a span. The code also calls it a row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    pub id: Option<FactId>,
    pub contract: ContractId,
    pub target: Target,
    pub span: Span,
    pub share: Share,
    pub kind: AllocationKind,
    pub workload: String,
    /// The model to bill in place of the GPU's own.
    pub billed_as: Option<Model>,
    /// A contract's rows with the same session are rounded as one.
    pub session: Option<FactId>,
    /// How many GPUs of a node or a model are held, without saying which.
    pub gpu_count: Option<u32>,
    /// What else is known of the GPUs that are counted on a node. Boxed, since most rows have none.
    pub count_details: Option<Box<CountDetails>>,
    /// A scheduler's account or a namespace, from which `contract` was found. May be empty.
    pub account: String,
    pub labels: Labels,
    /// When the GPUs were asked for, if they had to be waited for. Only the report reads this.
    pub requested: Option<Instant>,
    /// The allocation, node or GPU whose place this one takes under an SLA.
    pub replaces: Option<FactId>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CountDetails {
    /// A scheduler's name for the type of the counted GPUs, which picks among the node's GPUs.
    pub gpu_type: Option<Model>,
    /// If given, each counted GPU is a MIG instance of this many slices. The row's share stands in where the
    /// model's geometry is not known.
    pub mig_slices: Option<u32>,
    /// Rows of one job add up to its GPUs, but how those were split among its nodes is an estimate.
    pub job: Option<FactId>,
}

impl CountDetails {
    /// The form in which an allocation holds the details: `None` if there are none.
    pub fn boxed(self) -> Option<Box<Self>> {
        if self == Self::default() { None } else { Some(Box::new(self)) }
    }
}

impl Allocation {
    /// An allocation of all of `target` for all of `span`, of the kind `use`.
    pub fn new(contract: ContractId, target: Target, span: Span) -> Self {
        Self {
            id: None,
            contract,
            target,
            span,
            share: Share::WHOLE,
            kind: AllocationKind::Use,
            workload: String::new(),
            billed_as: None,
            session: None,
            gpu_count: None,
            count_details: None,
            account: String::new(),
            labels: Labels::default(),
            requested: None,
            replaces: None,
        }
    }

    /// The same row without what only describes it, and changes no amount.
    pub(crate) fn without_labels(&self) -> Self {
        Self { labels: Labels::default(), workload: String::new(), requested: None, ..self.clone() }
    }

    pub fn gpu_type(&self) -> Option<&Model> {
        self.count_details.as_ref()?.gpu_type.as_ref()
    }

    pub fn job(&self) -> Option<&FactId> {
        self.count_details.as_ref()?.job.as_ref()
    }
}

keyword_enum! {
    #[derive(Default)]
    Cause, "a cause" {
        #[default]
        Provider = "provider",
        Capacity = "capacity",
        Maintenance = "maintenance",
        ForceMajeure = "force_majeure",
        Customer = "customer",
    }
}

impl Cause {
    /// Whether this cause counts against an SLA. Every other cause is excused.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Provider | Self::Capacity)
    }

    /// Whether time under this cause is `down` in the hours.
    pub fn is_down(self) -> bool {
        self != Self::Customer
    }
}

/// A record that hardware was unavailable over a span.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Incident {
    pub id: Option<FactId>,
    pub target: Target,
    pub span: Span,
    pub cause: Cause,
    pub note: String,
}

/// An incident on a contract: reserved GPUs that it could not have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Undelivered {
    pub id: Option<FactId>,
    pub contract: ContractId,
    pub model: Model,
    pub gpu_count: u32,
    /// Where the GPUs were wanted. It matters only if the contract reserves the model at that site.
    pub site: Option<Site>,
    pub span: Span,
    pub cause: Cause,
    pub note: String,
}

/// The samples of one imported file. Withdrawing this fact withdraws them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SampleImport {
    /// A digest of the samples, so that the same ones are imported once.
    pub id: FactId,
    pub sample_count: u64,
    pub extent: Span,
}

/// Where a MIG instance is, and how much of its GPU it has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partition {
    pub gpu: GpuId,
    pub share: Share,
    pub profile: String,
}
