//! All GPUs, allocated or not, beside all contracts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use super::account::Account;
use super::activity::{Activity, Slice};
use super::bill::Bill;
use super::charges::priced;
use super::figures::Money;
use super::findings::{Finding, FindingKind, Findings};
use super::prices::tariffs;
use super::ratios::{RatioInputs, Ratios};
use super::readings::Readings;
use super::{Reconciler, Result};
use crate::book::only;
use crate::exact::{self, Exact};
use crate::facts::{Cause, Contract, Kind, Target};
use crate::inventory::{Stay, Trouble};
use crate::spans::{SpanSet, Steps};
use crate::{Amount, Currency, GpuId, GpuTime, Model, Period, Rules, Share, Span, Zone};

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

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FleetFigures {
    pub hours: FleetHours,
    /// The statements', by currency.
    pub money: BTreeMap<Currency, Money>,
    /// Of the available hours, in the fleet's one currency.
    pub list_value: Amount,
    pub readings: Readings,
}

impl AddAssign<&Self> for FleetFigures {
    fn add_assign(&mut self, other: &Self) {
        let (mine, theirs) = (&mut self.hours, &other.hours);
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
        let (money, list_value) = (currency.map(|currency| (currency, &money)), self.list_value);
        Ratios::new(&RatioInputs {
            available,
            reserved,
            allocated,
            billable,
            active,
            idle,
            unobserved,
            money,
            list_value,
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
    available: Vec<(Span, i64)>,
}

/// Time in service, less time under a `capacity` incident.
pub(super) fn available_spans(stay: &Stay, troubles: &[Trouble], window: Span) -> Vec<Span> {
    let limited: SpanSet =
        troubles.iter().filter(|it| it.cause == Cause::Capacity).map(|it| it.span).collect();
    limited.outside(stay.service.clip(window)).collect()
}

impl<'a> Reconciler<'a> {
    /// The months from `first` through `last` in `zone`, added up.
    pub fn fleet(&self, first: Period, last: Period, zone: &Zone) -> Result<Fleet> {
        let window = first.span(zone).hull(last.span(zone)).clip(self.past());
        let mut fleet = Fleet {
            rules: self.book.rules(),
            window,
            currency: self.fleet_currency(first, last),
            total: FleetFigures::default(),
            models: BTreeMap::new(),
            findings: Vec::new(),
        };
        for contract in self.book.billed_contracts() {
            self.add_contract(contract, first, last, &mut fleet)?;
        }
        let mut findings = Findings::default();
        for period in first.through(last) {
            let month = period.span(zone).clip(self.past());
            self.add_gpus(month, &mut fleet, &mut findings)?;
            self.review_strays(period, month, &mut findings)?;
        }
        fleet.findings = findings.into_list();
        Ok(fleet)
    }

    /// Of all GPUs' time in service in `span` that was not down: what samples cover, and all of it.
    pub fn sampled_hours(&self, span: Span) -> Result<(Exact, Exact)> {
        let mut total = [Activity::default()];
        for gpu in self.book.gpus() {
            let (stays, share_units) =
                (self.inventory.stays(&Target::Gpu(gpu.clone()))?, Share::WHOLE.units());
            let slices: Vec<Slice> = stays
                .iter()
                .filter_map(|stay| Some(Slice { span: stay.service.overlap(span)?, share_units, slot: 0 }))
                .collect();
            self.observe((gpu, None), &self.inventory.troubles(gpu)?, &slices, &mut total)?;
        }
        let [Activity { active, idle, unobserved, .. }] = total;
        Ok(((active + idle).hours(), (active + idle + unobserved).hours()))
    }

    /// With no statement at all, the price list decides.
    pub(super) fn fleet_currency(&self, first: Period, last: Period) -> Option<Currency> {
        let billed = self.book.billed_contracts().filter(|contract| {
            first.through(last).any(|period| {
                contract.bills(period) || self.book.closed_period(&contract.id, period).is_some()
            })
        });
        let mut currencies: BTreeSet<Currency> = billed.map(|contract| contract.currency).collect();
        if currencies.is_empty() {
            currencies =
                only!(Price, self.book.of_kind(Kind::Price)).map(|(_, price)| price.currency).collect();
        }
        (currencies.len() <= 1).then(|| currencies.pop_first().unwrap_or_default())
    }

    /// The money of the drafts from `first` through `last`, with their corrections.
    pub(super) fn drafted_bills<'b>(
        &self,
        account: &'b Account<'b>,
        first: Period,
        last: Period,
    ) -> Result<Vec<Bill<'b>>> {
        let (contract, mut bills) = (account.contract, self.open_bills(account, first, last)?);
        let carrier = bills.iter_mut().find(|bill| self.carrier(contract, first) == Some(bill.period));
        if let Some((bill, closed)) = carrier.zip(self.book.last_closed(&contract.id)) {
            bill.money.corrections = self.corrections_amount(account, closed)?;
        }
        bills.retain(|bill| contract.bills(bill.period) || bill.money != Money::default());
        Ok(bills)
    }

    fn add_contract(
        &self,
        contract: &'a Contract,
        first: Period,
        last: Period,
        fleet: &mut Fleet,
    ) -> Result<()> {
        let account = self.account(contract)?;
        let add_to_model = |fleet: &mut Fleet, model: &Model, figures: &FleetFigures| {
            *fleet.models.entry(self.book.resolve_model(model, None)).or_default() += figures;
        };
        let with_money =
            |money: Money| FleetFigures { money: [(contract.currency, money)].into(), ..Default::default() };
        for closed in self.book.closed(&contract.id).filter(|closed| (first..=last).contains(&closed.period))
        {
            fleet.total += &with_money(closed.issued.money);
            closed.models.iter().for_each(|(model, money)| add_to_model(fleet, model, &with_money(*money)));
        }
        for bill in self.drafted_bills(&account, first, last)? {
            fleet.total += &with_money(bill.money);
            for (charges, money) in bill.charges.iter().zip(&bill.money_by_model) {
                add_to_model(fleet, charges.model, &with_money(*money));
            }
        }
        // The contract's months may be offset from the fleet's.
        let window = fleet.window;
        for period in first.previous().through(last.next()).filter(|it| account.window(*it).overlaps(window))
        {
            for charges in self.charges(&account, period) {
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

    fn add_gpus(&self, month: Span, fleet: &mut Fleet, findings: &mut Findings) -> Result<()> {
        let mut slots: BTreeMap<Model, usize> = BTreeMap::new();
        let mut capacities: Vec<Capacity> = Vec::new();
        let mut activities: Vec<Activity> = Vec::new();
        let mut with_invalid: Vec<&GpuId> = Vec::new();
        for gpu in self.book.gpus() {
            let troubles = self.inventory.troubles(gpu)?;
            let mut racked = SpanSet::default();
            let mut slices = Vec::new();
            for stay in self.inventory.stays(&Target::Gpu(gpu.clone()))?.iter() {
                let Some(installed) = Span::new(stay.installed, stay.service.end).overlap(month) else {
                    continue;
                };
                if stay.is_unlisted {
                    findings.note(FindingKind::UnlistedGpu, gpu);
                }
                let slot =
                    *slots.entry(self.book.resolve_model(&stay.model_name, None)).or_insert(capacities.len());
                capacities.resize_with(slots.len(), Capacity::default);
                activities.resize_with(slots.len(), Activity::default);
                // A later stay may repeat the date on which the GPU was first racked.
                let share_units = Share::WHOLE.units();
                capacities[slot].installed +=
                    GpuTime::new(share_units, installed.length() - racked.length_inside(installed));
                racked = racked.iter().chain([installed]).collect();
                for span in available_spans(stay, &troubles, month) {
                    capacities[slot].available.push((span, share_units));
                    slices.push(Slice { span, share_units, slot });
                }
            }
            if self.observe((gpu, None), &troubles, &slices, &mut activities)? > 0 {
                with_invalid.push(gpu);
            }
        }
        findings.note_invalid_samples(with_invalid, activities.iter().map(|it| it.invalid_count).sum());

        let (mut list_value, mut shown) = (exact::zero(), Amount::ZERO);
        for (model, slot) in slots {
            let available: Steps = capacities[slot].available.iter().copied().collect();
            let mut figures = FleetFigures::observed(
                capacities[slot].installed,
                available.time_in(month),
                &activities[slot],
            );
            if let Some(currency) = fleet.currency {
                list_value += self.list_value(&model, currency, &available, month, findings);
                figures.list_value = currency.round(&list_value) - shown;
                shown += figures.list_value;
            }
            fleet.total += &figures;
            *fleet.models.entry(model).or_default() += &figures;
        }
        Ok(())
    }

    pub(super) fn list_value(
        &self,
        model: &Model,
        currency: Currency,
        available: &Steps,
        month: Span,
        findings: &mut Findings,
    ) -> Exact {
        let mut value = exact::zero();
        for tariff in tariffs(self.book, None, currency, model, month) {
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
