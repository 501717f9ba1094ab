//! Prints hours, money, ratios and readings.

use gpuledger_core::exact::{self, Exact, PRINTED_DECIMALS};
use gpuledger_core::reconcile::{Bound, FleetHours, Money, PrintedHours, Ratio, Ratios, Readings};
use gpuledger_core::{Amount, Currency};

use crate::v1;

pub(super) fn print(value: &Exact) -> String {
    exact::print(value, PRINTED_DECIMALS)
}

impl v1::Hours {
    /// The message's fields, in the order of [`PrintedHours`].
    pub(super) fn fields(&mut self) -> [&mut String; 15] {
        let Self {
            reserved,
            allocated,
            reserved_used,
            reserved_unused,
            overage,
            rounding,
            billable,
            spare,
            available,
            down,
            unobserved,
            active,
            idle,
            spot,
            undelivered,
        } = self;
        [
            reserved,
            allocated,
            reserved_used,
            reserved_unused,
            overage,
            rounding,
            billable,
            spare,
            available,
            down,
            unobserved,
            active,
            idle,
            spot,
            undelivered,
        ]
    }
}

impl From<PrintedHours> for v1::Hours {
    fn from(printed: PrintedHours) -> Self {
        let mut message = Self::default();
        for (field, hours) in message.fields().into_iter().zip(printed) {
            *field = Currency::GPU_HOURS.print(hours);
        }
        message
    }
}

impl From<&FleetHours> for v1::FleetHours {
    fn from(hours: &FleetHours) -> Self {
        Self {
            installed: print(&hours.installed),
            available: print(&hours.available),
            reserved: print(&hours.reserved),
            allocated: print(&hours.allocated),
            billable: print(&hours.billable),
            active: print(&hours.active),
            idle: print(&hours.idle),
            down: print(&hours.down),
            unobserved: print(&hours.unobserved),
        }
    }
}

pub fn money(money: &Money, currency: Currency) -> v1::Money {
    let has_items = [money.items, money.items_net] != [Amount::ZERO; 2];
    v1::Money {
        list: currency.print(money.list()),
        discount: currency.print(money.discount),
        gross: currency.print(money.gross),
        downtime_credits: currency.print(money.downtime_credits),
        concessions: currency.print(money.concessions),
        free_credits: currency.print(money.free_credits),
        net: currency.print(money.net()),
        prepaid: currency.print(money.prepaid),
        corrections: currency.print(money.corrections),
        due: currency.print(money.due()),
        shortfall: currency.print(money.shortfall),
        one_off: currency.print(money.one_off),
        undelivered: currency.print(money.undelivered),
        items: has_items.then(|| currency.print(money.items)),
        items_net: has_items.then(|| currency.print(money.items_net)),
    }
}

impl From<Ratio> for v1::Ratio {
    fn from(ratio: Ratio) -> Self {
        let parts = ratio.parts.map(|(numerator, denominator)| (numerator.print(), denominator.print()));
        let (numerator, denominator) = parts.unzip();
        let bound = ratio.bound.map(|bound| if bound == Bound::Lower { "lower" } else { "upper" }.to_owned());
        Self { numerator, denominator, value: ratio.value.as_ref().map(print), bound }
    }
}

impl From<Ratios> for v1::Utilization {
    fn from(ratios: Ratios) -> Self {
        Self {
            reserved: Some(ratios.reserved.into()),
            billable: Some(ratios.billable.into()),
            occupancy: Some(ratios.occupancy.into()),
            technical: Some(ratios.technical.into()),
            active: Some(ratios.active.into()),
            coverage: Some(ratios.coverage.into()),
            effective: Some(ratios.effective.into()),
            effective_after_support: Some(ratios.effective_after_support.into()),
            cost_per_active_hour: Some(ratios.cost_per_active_hour.into()),
        }
    }
}

impl From<Readings> for v1::Readings {
    fn from(readings: Readings) -> Self {
        let memory = readings.memory_mib().map(|(mean, peak)| (exact::print(&mean, 0), peak.to_string()));
        let (memory_mean_mib, memory_peak_mib) = memory.unzip();
        Self {
            sm_active_hours: readings.sm.active_hours().as_ref().map(print),
            sm_observed_hours: print(&readings.sm.observed.hours()),
            tensor_active_hours: readings.tensor.active_hours().as_ref().map(print),
            tensor_observed_hours: print(&readings.tensor.observed.hours()),
            memory_mean_mib,
            memory_peak_mib,
            energy_kwh: readings.energy_kwh().as_ref().map(print),
            energy_observed_hours: print(&readings.energy_observed.hours()),
        }
    }
}
