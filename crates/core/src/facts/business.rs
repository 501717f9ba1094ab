//! What the report needs beside the bills: costs, assets, debt, demand and output. No statement depends on
//! any of it, and none of it is in an evidence bundle.
//!
//! Where a fact has an optional `model`, `None` means all models. An empty `site` means all sites.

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
    ExchangeRate(ExchangeRate),
}

keyword_enum! {
    /// The kinds are in the order in which they are taken off the margin, after power.
    CostKind, "a kind of cost" {
        Facility = "facility",
        Network = "network",
        Support = "support",
        Platform = "platform",
        Financing = "financing",
    }
}

keyword_enum! {
    /// What the amount of a cost is paid for.
    #[derive(Default)]
    CostBasis, "a basis" {
        #[default]
        Month = "month",
        GpuMonth = "gpu_month",
        BillableHour = "billable_hour",
    }
}

/// A running cost other than power.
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

/// The price of electricity. A site's own fact wins over one for all sites, and then the latest start wins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Power {
    pub site: String,
    pub start: Option<Instant>,
    /// The price of a kWh.
    pub tariff: Decimal,
    /// The kWh on the meter for each kWh that the GPU boards report.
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

/// A loan with a payment each month. The last payment clears what is left.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Debt {
    pub id: FactId,
    pub principal: Decimal,
    pub currency: Currency,
    /// Percent a year.
    pub interest: Decimal,
    pub first_period: Period,
    pub months: u32,
    /// The monthly payment. `None` means the level payment that clears the loan.
    pub payment: Option<Decimal>,
    pub model: Option<Model>,
    pub site: String,
    /// The percentage that is lent against the assets' book value.
    pub advance_rate: Option<Decimal>,
    /// The percentage that is lent against backlog that is neither cancellable nor prepaid.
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
    /// Who says that the GPUs were requested.
    pub source: String,
    /// Whether that source is independent of the operator.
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
    /// The model's speed relative to the other models', in any unit.
    pub speed: Decimal,
    /// The model's number of MIG compute slices, or 0.
    pub slice_count: u32,
}

/// What one unit of `from` is worth in `to`. Of a pair's rates, the one that started last applies.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExchangeRate {
    pub from: Currency,
    pub to: Currency,
    pub rate: Decimal,
    pub start: Instant,
}
