//! What the report needs beside the bills: costs, assets, debt, demand and output. No statement depends on
//! any of it, and none of it is in an evidence bundle.

use rust_decimal::Decimal;

use super::keyword::keyword_enum;
use crate::values::{ContractId, Currency, FactId, Instant, Model, Period};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Business {
    Cost(Cost),
    Power(Power),
    Asset(Asset),
    Debt(Debt),
    Demand(Demand),
    Output(Output),
    Spec(Spec),
}

keyword_enum! {
    /// In the order in which they come off the margin, after power.
    CostKind, "a kind of cost" {
        Facility = "facility",
        Network = "network",
        Support = "support",
        Platform = "platform",
        Financing = "financing",
    }
}

keyword_enum! {
    #[derive(Default)]
    CostBasis, "a basis" {
        #[default]
        Month = "month",
        GpuMonth = "gpu_month",
        BillableHour = "billable_hour",
    }
}

/// No `model` means all models, and an empty `site` all sites, here and below.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cost {
    pub id: FactId,
    pub kind: CostKind,
    pub amount: Decimal,
    pub per: CostBasis,
    pub currency: Currency,
    pub model: Option<Model>,
    pub site: String,
    pub start: Option<Instant>,
    pub end: Option<Instant>,
}

/// A site's own wins over one for all sites, and then the latest start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Power {
    pub site: String,
    pub start: Option<Instant>,
    /// Per kWh.
    pub tariff: Decimal,
    pub pue: Decimal,
    pub megawatts: Option<Decimal>,
    pub currency: Currency,
}

/// A purchase of GPUs, with all that it took to install them. Rates of interest and shares are in percent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Asset {
    pub id: FactId,
    pub model: Model,
    pub site: String,
    pub cost: Decimal,
    pub currency: Currency,
    pub start: Instant,
    pub life_months: u32,
    pub warranty_end: Option<Instant>,
    pub cost_of_capital: Option<Decimal>,
    pub underwritten_utilization: Option<Decimal>,
    pub underwritten_rate: Option<Decimal>,
    pub economic_utilization: Option<Decimal>,
}

/// A loan with a payment each month. The last clears what is left.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Debt {
    pub id: FactId,
    pub principal: Decimal,
    pub currency: Currency,
    /// A year.
    pub interest: Decimal,
    pub first_period: Period,
    pub months: u32,
    /// Without one, the level payment that clears it.
    pub payment: Option<Decimal>,
    pub model: Option<Model>,
    pub site: String,
    pub advance_rate: Option<Decimal>,
    pub backlog_advance_rate: Option<Decimal>,
}

keyword_enum! {
    #[derive(Default)]
    DemandState, "a state of demand" {
        #[default]
        Open = "open",
        Won = "won",
        Lost = "lost",
    }
}

/// A request for GPUs, whether or not it was served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Demand {
    pub id: FactId,
    pub customer: String,
    pub contract: Option<ContractId>,
    pub model: Model,
    pub site: String,
    pub gpu_count: u32,
    pub start: Instant,
    pub end: Instant,
    pub state: DemandState,
    pub source: String,
    pub independent: bool,
}

keyword_enum! {
    OutputUnit, "a unit of output" {
        Job = "job",
        Request = "request",
        Token = "token",
    }
}

/// What a customer says that it got done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub contract: ContractId,
    pub period: Period,
    pub unit: OutputUnit,
    pub count: i64,
}

/// What a model can do, to tell whether less would have been enough.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spec {
    pub model: Model,
    pub memory_gib: u32,
    /// Against the other models', in any unit.
    pub speed: Decimal,
    /// Its MIG compute slices, or 0.
    pub slice_count: u32,
}
