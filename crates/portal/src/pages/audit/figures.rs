//! A month's audit, with each contract's bridge read once and added up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_core::exact::{self, Exact};
use rust_decimal::Decimal;

use crate::web::{Figures, Visit};

/// The steps of a bridge, in its order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Reserved,
    Overage,
    Unallocated,
    Idle,
    Unobserved,
    Down,
    Active,
}

/// The steps by which billed hours fail to be active.
pub(super) const LOSSES: [Step; 4] = [Step::Unallocated, Step::Idle, Step::Unobserved, Step::Down];

impl Step {
    /// Its label, the CSS class of its colour, and the kind of finding that it opens, if any.
    pub(super) fn looks(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Reserved => ("Reserved", "whole", ""),
            Self::Overage => ("On demand and spot", "adds", ""),
            Self::Unallocated => ("Reserved, not allocated", "unused", "reserved_unallocated"),
            Self::Idle => ("Allocated, but idle", "idle", "allocated_idle"),
            Self::Unobserved => ("Not observed", "unknown", "unobserved"),
            Self::Down => ("Down", "down", "down_uncredited"),
            Self::Active => ("Active", "active", ""),
        }
    }
}

/// The bridges of some contracts together.
#[derive(Default, Clone)]
pub(crate) struct Sums {
    hours: [Decimal; 7],
    /// By currency.
    money: BTreeMap<String, [Decimal; 7]>,
}

impl Sums {
    fn of(bridge: &v1::Bridge) -> Self {
        let v1::Bridge { reserved, overage, unallocated, idle, unobserved, down, active, .. } = bridge;
        let steps = [reserved, overage, unallocated, idle, unobserved, down, active];
        let read = |figure: fn(&v1::BridgeStep) -> &str| {
            steps.map(|step| {
                step.as_ref().and_then(|step| exact::parse_decimal(figure(step)).ok()).unwrap_or_default()
            })
        };
        Self {
            hours: read(|step| &step.hours),
            money: [(bridge.currency_code.clone(), read(|step| &step.amount))].into(),
        }
    }

    fn add(&mut self, other: &Self) {
        let add = |sums: &mut [Decimal; 7], more: &[Decimal; 7]| {
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
        };
        add(&mut self.hours, &other.hours);
        for (currency, amounts) in &other.money {
            add(self.money.entry(currency.clone()).or_default(), amounts);
        }
    }

    fn total(figures: &[Decimal; 7], steps: &[Step]) -> Decimal {
        steps.iter().fold(Decimal::ZERO, |sum, step| sum.saturating_add(figures[*step as usize]))
    }

    pub(super) fn decimal_hours(&self, steps: &[Step]) -> Decimal {
        Self::total(&self.hours, steps)
    }

    pub(super) fn hours(&self, steps: &[Step]) -> Exact {
        exact::from_decimal(self.decimal_hours(steps))
    }

    /// The money of `steps` in each currency.
    pub(super) fn money(&self, steps: &[Step]) -> impl Iterator<Item = (&str, Decimal)> {
        self.money.iter().map(move |(currency, amounts)| (currency.as_str(), Self::total(amounts, steps)))
    }

    /// The active hours, and all that were reserved or used beyond that.
    pub(crate) fn active_of_billed(&self) -> [Exact; 2] {
        [self.hours(&[Step::Active]), self.hours(&[Step::Reserved, Step::Overage])]
    }
}

pub(super) struct ContractGap {
    pub(super) contract: String,
    /// The customer's name, or else the contract's id.
    pub(super) name: String,
    pub(super) sums: Sums,
    /// Its hours that are too few to be a finding, and those that an SLA credited.
    pub(super) below_thresholds: String,
    pub(super) credited_down: String,
}

pub(crate) struct Audit {
    /// Most money first.
    pub(crate) findings: Vec<v1::AuditFinding>,
    pub(crate) groups: Vec<v1::FindingGroup>,
    /// Largest gap first.
    pub(super) gaps: Vec<ContractGap>,
    /// Each contract's place in `gaps`.
    places: BTreeMap<String, usize>,
    pub(crate) fleet: Sums,
}

impl Audit {
    fn new(answer: v1::GetAuditResponse) -> Self {
        let gap = |gap: v1::HoursGap| {
            let bridge = gap.bridge.unwrap_or_default();
            let name =
                if bridge.customer.is_empty() { gap.contract.clone() } else { bridge.customer.clone() };
            let v1::HoursGap { contract, below_thresholds, credited_down, .. } = gap;
            ContractGap { contract, name, sums: Sums::of(&bridge), below_thresholds, credited_down }
        };
        let mut gaps = Vec::from_iter(answer.gaps.into_iter().map(gap));
        gaps.sort_by_cached_key(|gap| Reverse(gap.sums.decimal_hours(&LOSSES)));
        let mut fleet = Sums::default();
        gaps.iter().for_each(|gap| fleet.add(&gap.sums));
        let places = gaps.iter().enumerate().map(|(place, gap)| (gap.contract.clone(), place)).collect();
        Self { findings: answer.findings, groups: answer.groups, gaps, places, fleet }
    }

    pub(super) fn gap_of(&self, contract: &str) -> Option<&ContractGap> {
        self.gaps.get(*self.places.get(contract)?)
    }

    /// The sums of one `contract` or, if that is empty, of all.
    pub(super) fn sums_of(&self, contract: &str) -> Option<&Sums> {
        if contract.is_empty() { Some(&self.fleet) } else { self.gap_of(contract).map(|gap| &gap.sums) }
    }

    pub(super) fn name_of<'a>(&'a self, contract: &'a str) -> &'a str {
        self.gap_of(contract).map_or(contract, |gap| &gap.name)
    }

    /// Whether a finding of this kind may mean a wrong bill.
    pub(super) fn is_at_risk(&self, kind: &str) -> bool {
        self.groups.iter().any(|group| group.kind == kind && group.at_risk)
    }
}

/// Without `with_findings` it has only the bridges, which is all that a trend needs.
pub(crate) fn audit_of(visit: &Visit, period: Period, with_findings: bool) -> Figures<Audit> {
    visit.figures(&format!("audit {period} {with_findings}"), move |mut api| async move {
        let page_size = if with_findings { i32::MAX } else { 1 };
        let mut request = v1::GetAuditRequest {
            period: period.to_string(),
            with_details: true,
            page_size,
            ..Default::default()
        };
        let mut all = api.get_audit(request.clone()).await?.into_inner();
        while with_findings && !all.next_page_token.is_empty() {
            request.page_token = all.next_page_token;
            let page = api.get_audit(request.clone()).await?.into_inner();
            all.findings.extend(page.findings);
            all.next_page_token = page.next_page_token;
        }
        Ok(Audit::new(all))
    })
}
