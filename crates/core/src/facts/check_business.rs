//! The rules that the report's facts must meet.

use rust_decimal::Decimal;

use super::business::{Asset, Business, Debt};
use super::check::{AMOUNT_MAX, Checked, GPU_COUNT_MAX, RATE_MAX, dates, refuse, text, up_to};
use crate::values::{Invalid, NodeId};

const MONTHS_MAX: u32 = 600;

/// It becomes a part of a name.
fn site(site: &str) -> Checked {
    if site.is_empty() { Ok(()) } else { site.parse::<NodeId>().map(drop).map_err(|fault| fault.at("site")) }
}

fn from_one(field: &str, value: Decimal, max: u32) -> Checked {
    if value < Decimal::ONE || value > Decimal::from(max) {
        return Err(Invalid::new(
            format!("{value} is out of range"),
            format!("give a number from 1 to {max}"),
        )
        .at(field));
    }
    Ok(())
}

fn percent(field: &str, value: Option<Decimal>) -> Checked {
    up_to(field, value.unwrap_or_default(), 100)
}

/// 0.7 for 70% is the likely slip, and would make every asset look sound.
fn share_in_percent(field: &str, value: Option<Decimal>) -> Checked {
    match value {
        Some(value) if value > Decimal::ZERO && value <= Decimal::ONE => {
            refuse(field, &format!("{value}% is too low to be meant"), "write it in percent, as 70")
        }
        _ => percent(field, value),
    }
}

/// 0.12 for 12% would make any debt look cheap.
fn yearly_percent(field: &str, value: Option<Decimal>) -> Checked {
    match value {
        Some(value) if value > Decimal::ZERO && value < Decimal::new(5, 1) => {
            refuse(field, &format!("{value}% is too low to be meant"), "write it in percent, as 12")
        }
        _ => percent(field, value),
    }
}

impl Business {
    pub(super) fn check(&self) -> Checked {
        match self {
            Self::Cost(it) => {
                up_to("amount", it.amount, AMOUNT_MAX).and(site(&it.site)).and(dates(it.start, it.end))
            }
            Self::Power(it) => (up_to("tariff", it.tariff, RATE_MAX).and(from_one("pue", it.pue, 10)))
                .and(up_to("megawatts", it.megawatts.unwrap_or_default(), 1_000_000))
                .and(site(&it.site)),
            Self::Asset(it) => it.check(),
            Self::Debt(it) => it.check(),
            Self::Demand(it) => (from_one("gpus", it.gpu_count.into(), GPU_COUNT_MAX)
                .and(dates(Some(it.start), Some(it.end))))
            .and(text("customer", &it.customer))
            .and(text("source", &it.source))
            .and(site(&it.site)),
            Self::Output(it) => up_to("count", it.count.into(), i64::MAX),
            Self::Spec(it) if it.speed <= Decimal::ZERO => {
                refuse("speed", "it is not above 0", "give its speed against the other models'")
            }
            Self::Spec(it) => (from_one("memory_gib", it.memory_gib.into(), 1_000_000)
                .and(up_to("speed", it.speed, RATE_MAX)))
            .and(up_to("slices", it.slice_count.into(), 64)),
        }
    }
}

impl Asset {
    fn check(&self) -> Checked {
        up_to("cost", self.cost, AMOUNT_MAX)?;
        from_one("life_months", self.life_months.into(), MONTHS_MAX)?;
        up_to("underwritten_rate", self.underwritten_rate.unwrap_or_default(), RATE_MAX)?;
        share_in_percent("underwritten_utilization", self.underwritten_utilization)?;
        share_in_percent("economic_utilization", self.economic_utilization)?;
        yearly_percent("cost_of_capital", self.cost_of_capital).and(site(&self.site))
    }
}

impl Debt {
    fn check(&self) -> Checked {
        up_to("principal", self.principal, AMOUNT_MAX)?;
        from_one("months", self.months.into(), MONTHS_MAX)?;
        yearly_percent("interest", Some(self.interest))?;
        share_in_percent("advance_rate", self.advance_rate)?;
        share_in_percent("backlog_advance_rate", self.backlog_advance_rate)?;
        up_to("payment", self.payment.unwrap_or_default(), AMOUNT_MAX).and(site(&self.site))
    }
}
