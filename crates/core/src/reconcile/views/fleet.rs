//! The fleet's figures: the hours of all GPUs, allocated or not, beside the money of all contracts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use super::strays::review_strays;
use crate::book::only;
use crate::facts::{Contract, Kind, Target};
use crate::figures::{Activity, Money, RatioInputs, Ratios, Readings};
use crate::reconcile::bill::Bill;
use crate::reconcile::close::{carrying_period, corrections_amount, holdings_to_bill, open_bills};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{Finding, FindingKind, Findings};
use crate::reconcile::holdings::{Holdings, Slice, available_spans, observe_slices};
use crate::reconcile::pricing::{period_charges, priced, tariffs};
use crate::values::exact::{self, Exact};
use crate::values::{
    Amount, Currency, GpuId, GpuTime, Model, Period, Rules, Share, Span, SpanSet, Steps, Zone,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FleetHours {
    pub installed: Exact,
    pub available: Exact,
    pub reserved: Exact,
    pub allocated: Exact,
    pub billable: Exact,
    pub active: Exact,
    pub idle: Exact,
    pub down: Exact,
    pub unobserved: Exact,
}

/// The figures of the whole fleet, or of one of its models.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FleetFigures {
    pub hours: FleetHours,
    /// The sum of the statements' money, by currency.
    pub money: BTreeMap<Currency, Money>,
    /// The available hours at list prices, in the fleet's one currency.
    pub list_value: Amount,
    pub readings: Readings,
}

impl AddAssign<&Self> for FleetFigures {
    fn add_assign(&mut self, other: &Self) {
        let mine = &mut self.hours;
        let theirs = &other.hours;
        mine.installed += &theirs.installed;
        mine.available += &theirs.available;
        mine.reserved += &theirs.reserved;
        mine.allocated += &theirs.allocated;
        mine.billable += &theirs.billable;
        mine.active += &theirs.active;
        mine.idle += &theirs.idle;
        mine.down += &theirs.down;
        mine.unobserved += &theirs.unobserved;
        for (currency, money) in &other.money {
            *self.money.entry(*currency).or_default() += *money;
        }
        self.list_value += other.list_value;
        self.readings += other.readings;
    }
}

impl FleetFigures {
    pub fn ratios(&self, currency: Option<Currency>) -> Ratios {
        let FleetHours { available, reserved, allocated, billable, active, idle, unobserved, .. } =
            &self.hours;
        let money = currency.and_then(|currency| self.money.get(&currency)).copied().unwrap_or_default();
        Ratios::new(&RatioInputs {
            available,
            reserved,
            allocated,
            billable,
            active,
            idle,
            unobserved,
            money: currency.map(|currency| (currency, &money)),
            list_value: self.list_value,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fleet {
    pub rules: Rules,
    pub window: Span,
    /// `None` where the statements are in several currencies.
    pub currency: Option<Currency>,
    pub total: FleetFigures,
    pub models: BTreeMap<Model, FleetFigures>,
    pub findings: Vec<Finding>,
}

/// One model's GPUs over one month.
#[derive(Default)]
struct Capacity {
    installed: GpuTime,
    /// The spans in which each GPU was available, with its share units.
    available: Vec<(Span, i64)>,
}

/// The fleet's figures for the months from `first` through `last` in `zone`, added up.
pub(crate) fn fleet_view(context: &Context, first: Period, last: Period, zone: &Zone) -> Result<Fleet> {
    let window = first.span(zone).hull(last.span(zone)).clip(context.past());
    let mut fleet = Fleet {
        rules: context.book.rules(),
        window,
        currency: fleet_currency(context, first, last),
        total: FleetFigures::default(),
        models: BTreeMap::new(),
        findings: Vec::new(),
    };
    for contract in context.book.billed_contracts() {
        context.afresh(|context| add_contract(context, contract, first, last, &mut fleet))?;
    }
    let mut findings = Findings::default();
    for period in first.through(last) {
        let month = period.span(zone).clip(context.past());
        context.afresh(|context| add_gpus(context, month, &mut fleet, &mut findings))?;
        review_strays(context, period, month, &mut findings)?;
    }
    fleet.findings = findings.into_list();
    Ok(fleet)
}

/// Returns two parts of all GPUs' time in service in `span`: the hours that samples cover, and all the hours
/// that were not down.
pub(crate) fn sampled_hours(context: &Context, span: Span) -> Result<(Exact, Exact)> {
    let mut total = [Activity::default()];
    for gpu in context.book.gpus() {
        let stays = context.inventory.stays(&Target::Gpu(gpu.clone()))?;
        let share_units = Share::WHOLE.units();
        let slices: Vec<Slice> = stays
            .iter()
            .filter_map(|stay| Some(Slice { span: stay.service.overlap(span)?, share_units, slot: 0 }))
            .collect();
        observe_slices(context, (gpu, None), &context.inventory.incidents(gpu)?, &slices, &mut total)?;
    }
    let [Activity { active, idle, unobserved, .. }] = total;
    Ok(((active + idle).hours(), (active + idle + unobserved).hours()))
}

/// The currency of these months' statements, or `None` if they are in several. With no statement at all, the
/// price list decides.
pub(crate) fn fleet_currency(context: &Context, first: Period, last: Period) -> Option<Currency> {
    let billed = context.book.billed_contracts().filter(|contract| {
        first.through(last).any(|period| {
            contract.bills(period) || context.book.closed_number(&contract.id, period).is_some()
        })
    });
    let mut currencies: BTreeSet<Currency> = billed.map(|contract| contract.currency).collect();
    if currencies.is_empty() {
        currencies =
            only!(Price, context.book.of_kind(Kind::Price)).map(|(_, price)| price.currency).collect();
    }
    (currencies.len() <= 1).then(|| currencies.pop_first().unwrap_or_default())
}

/// The money of the drafts from `first` through `last`, with their corrections.
pub(crate) fn drafted_bills<'b>(
    context: &Context,
    holdings: &'b Holdings<'b>,
    first: Period,
    last: Period,
) -> Result<Vec<Bill<'b>>> {
    let contract = holdings.contract;
    let mut bills = open_bills(context, holdings, first, last)?;
    let carrier =
        bills.iter_mut().find(|bill| carrying_period(context, contract, first) == Some(bill.period));
    if let Some(bill) = carrier
        && let Some(closed) = context.book.last_closed(&contract.id)
    {
        bill.money.corrections = corrections_amount(context, holdings, closed)?;
    }
    bills.retain(|bill| contract.bills(bill.period) || bill.money != Money::default());
    Ok(bills)
}

/// Adds one contract's money, and its reserved, allocated and billable hours.
fn add_contract<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    first: Period,
    last: Period,
    fleet: &mut Fleet,
) -> Result<()> {
    let holdings = holdings_to_bill(context, contract, first.min(contract.period_at(fleet.window.start)))?;
    let add_to_model = |fleet: &mut Fleet, model: &Model, figures: &FleetFigures| {
        *fleet.models.entry(context.book.resolve_model(model, None)).or_default() += figures;
    };
    let with_money =
        |money: Money| FleetFigures { money: [(contract.currency, money)].into(), ..Default::default() };
    for closed in context.book.closed_through(&contract.id, first, last) {
        fleet.total += &with_money(closed.issued.money);
        for (model, money) in &closed.models {
            add_to_model(fleet, model, &with_money(*money));
        }
    }
    for bill in drafted_bills(context, &holdings, first, last)? {
        fleet.total += &with_money(bill.money);
        for (charges, money) in bill.charges.iter().zip(&bill.money_by_model) {
            add_to_model(fleet, charges.model, &with_money(*money));
        }
    }

    // The contract's months may be offset from the fleet's.
    let window = fleet.window;
    for period in
        first.previous().through(last.next()).filter(|period| holdings.window(*period).overlaps(window))
    {
        for charges in period_charges(context, &holdings, period) {
            let hours = FleetHours {
                reserved: charges.reserved_in(window),
                allocated: charges.allocated_in(window),
                billable: charges.billable_in(window),
                ..FleetHours::default()
            };
            let figures = FleetFigures { hours, ..FleetFigures::default() };
            fleet.total += &figures;
            add_to_model(fleet, charges.model, &figures);
        }
    }
    Ok(())
}

/// Adds one month of the hardware's own hours, and their value at list prices.
fn add_gpus(context: &Context, month: Span, fleet: &mut Fleet, findings: &mut Findings) -> Result<()> {
    // A model's slot is its index in `capacities` and `activities`.
    let mut slots: BTreeMap<Model, usize> = BTreeMap::new();
    let mut capacities: Vec<Capacity> = Vec::new();
    let mut activities: Vec<Activity> = Vec::new();
    let mut with_invalid: Vec<&GpuId> = Vec::new();
    for gpu in context.book.gpus() {
        let incidents = context.inventory.incidents(gpu)?;
        let mut racked = SpanSet::default();
        let mut slices = Vec::new();
        for stay in context.inventory.stays(&Target::Gpu(gpu.clone()))?.iter() {
            let Some(installed) = Span::new(stay.installed, stay.service.end).overlap(month) else {
                continue;
            };
            if stay.is_unlisted {
                findings.note(FindingKind::UnlistedGpu, gpu);
            }
            let slot =
                *slots.entry(context.book.resolve_model(&stay.model_name, None)).or_insert(capacities.len());
            capacities.resize_with(slots.len(), Capacity::default);
            activities.resize_with(slots.len(), Activity::default);

            let share_units = Share::WHOLE.units();
            // A later stay may repeat the date on which the GPU was first racked.
            capacities[slot].installed +=
                GpuTime::new(share_units, installed.length() - racked.length_inside(installed));
            racked = racked.iter().chain([installed]).collect();
            for span in available_spans(stay, &incidents, month) {
                capacities[slot].available.push((span, share_units));
                slices.push(Slice { span, share_units, slot });
            }
        }
        if observe_slices(context, (gpu, None), &incidents, &slices, &mut activities)? > 0 {
            with_invalid.push(gpu);
        }
    }
    findings
        .note_invalid_samples(with_invalid, activities.iter().map(|activity| activity.invalid_count).sum());

    // Rounding the running total makes the models' values add up to the rounded whole.
    let mut list_value = exact::zero();
    let mut shown = Amount::ZERO;
    for (model, slot) in slots {
        let available: Steps = capacities[slot].available.iter().copied().collect();
        let mut figures =
            FleetFigures::observed(capacities[slot].installed, available.time_in(month), &activities[slot]);
        if let Some(currency) = fleet.currency {
            list_value += available_list_value(context, &model, currency, &available, month, findings);
            figures.list_value = currency.round(&list_value) - shown;
            shown += figures.list_value;
        }
        fleet.total += &figures;
        *fleet.models.entry(model).or_default() += &figures;
    }
    Ok(())
}

/// The `available` time of `model` in `month` at list prices. Time with no list price becomes a finding.
pub(crate) fn available_list_value(
    context: &Context,
    model: &Model,
    currency: Currency,
    available: &Steps,
    month: Span,
    findings: &mut Findings,
) -> Exact {
    let mut value = exact::zero();
    for tariff in tariffs(context.book, None, currency, (model, None), month) {
        let time = available.time_in(tariff.span);
        match tariff.list {
            Some(list) => value += priced(time.hours(), list.per_hour),
            None if time > GpuTime::ZERO => {
                findings.note(FindingKind::NoListPrice, model).hours(time.hours())
            }
            None => {}
        }
    }
    value
}

impl FleetFigures {
    fn observed(installed: GpuTime, available: GpuTime, activity: &Activity) -> Self {
        let hours = FleetHours {
            installed: installed.hours(),
            available: available.hours(),
            active: activity.active.hours(),
            idle: activity.idle.hours(),
            down: activity.down.hours(),
            unobserved: activity.unobserved.hours(),
            ..FleetHours::default()
        };
        Self { hours, readings: activity.readings, ..Self::default() }
    }
}
