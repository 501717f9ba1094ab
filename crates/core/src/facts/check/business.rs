//! The rules that the report's facts must meet.

use rust_decimal::Decimal;

use super::fields::{
    AMOUNT_MAX, Checked, GPU_COUNT_MAX, RATE_MAX, check_dates, check_text, check_up_to, refuse,
};
use crate::facts::business::{Asset, Business, Cost, Debt, Demand, ExchangeRate, Power, Spec};
use crate::values::NodeId;

const MONTHS_MAX: u32 = 600;
const EXCHANGE_RATE_MAX: i64 = 1_000_000_000;

impl Business {
    pub(super) fn check(&self) -> Checked {
        match self {
            Self::Cost(cost) => cost.check(),
            Self::Power(power) => power.check(),
            Self::Asset(asset) => asset.check(),
            Self::Debt(debt) => debt.check(),
            Self::Demand(demand) => demand.check(),
            Self::Output(output) => check_up_to("count", output.count.into(), i64::MAX),
            Self::Spec(spec) => spec.check(),
            Self::ExchangeRate(rate) => rate.check(),
        }
    }
}

impl Cost {
    fn check(&self) -> Checked {
        check_up_to("amount", self.amount, AMOUNT_MAX)?;
        check_site(&self.site)?;
        check_dates(self.start, self.end)
    }
}

impl Power {
    fn check(&self) -> Checked {
        check_up_to("tariff", self.tariff, RATE_MAX)?;
        check_from_one("pue", self.pue, 10)?;
        check_up_to("megawatts", self.megawatts.unwrap_or_default(), 1_000_000)?;
        check_site(&self.site)
    }
}

impl Asset {
    fn check(&self) -> Checked {
        check_up_to("cost", self.cost, AMOUNT_MAX)?;
        check_from_one("life_months", self.life_months.into(), MONTHS_MAX)?;
        check_up_to("underwritten_rate", self.underwritten_rate.unwrap_or_default(), RATE_MAX)?;
        check_share_percent("underwritten_utilization", self.underwritten_utilization)?;
        check_share_percent("economic_utilization", self.economic_utilization)?;
        check_yearly_percent("cost_of_capital", self.cost_of_capital)?;
        check_site(&self.site)
    }
}

impl Debt {
    fn check(&self) -> Checked {
        check_up_to("principal", self.principal, AMOUNT_MAX)?;
        check_from_one("months", self.months.into(), MONTHS_MAX)?;
        check_yearly_percent("interest", Some(self.interest))?;
        check_share_percent("advance_rate", self.advance_rate)?;
        check_share_percent("backlog_advance_rate", self.backlog_advance_rate)?;
        check_up_to("payment", self.payment.unwrap_or_default(), AMOUNT_MAX)?;
        check_site(&self.site)
    }
}

impl Demand {
    fn check(&self) -> Checked {
        check_from_one("gpus", self.gpu_count.into(), GPU_COUNT_MAX)?;
        check_dates(Some(self.start), Some(self.end))?;
        check_text("customer", &self.customer)?;
        check_text("source", &self.source)?;
        check_site(&self.site)
    }
}

impl Spec {
    fn check(&self) -> Checked {
        if self.speed <= Decimal::ZERO {
            return refuse("speed", "it is not above 0", "give its speed against the other models'");
        }
        check_from_one("memory_gib", self.memory_gib.into(), 1_000_000)?;
        check_up_to("speed", self.speed, RATE_MAX)?;
        check_up_to("slices", self.slice_count.into(), 64)
    }
}

impl ExchangeRate {
    fn check(&self) -> Checked {
        if self.from == self.to {
            return refuse("to", "it is the same currency as from", "give two different ones");
        }
        if self.rate < Decimal::new(1, 9) {
            return refuse(
                "rate",
                "it is not above 0",
                &format!("give what one {} is worth in {}", self.from, self.to),
            );
        }
        check_up_to("rate", self.rate, EXCHANGE_RATE_MAX)
    }
}

/// A site can become a part of a fact's name, so it must meet the rules for an id, unless it is empty.
fn check_site(site: &str) -> Checked {
    if !site.is_empty() {
        site.parse::<NodeId>().map_err(|invalid| invalid.at("site"))?;
    }
    Ok(())
}

/// Checks that `value` is from 1 to `max`.
fn check_from_one(field: &str, value: Decimal, max: u32) -> Checked {
    if value < Decimal::ONE || value > Decimal::from(max) {
        return refuse(field, &format!("{value} is out of range"), &format!("give a number from 1 to {max}"));
    }
    Ok(())
}

fn check_percent(field: &str, value: Option<Decimal>) -> Checked {
    check_up_to(field, value.unwrap_or_default(), 100)
}

/// Also refuses a likely slip, such as 0.7 for 70%, which would make every asset look sound.
fn check_share_percent(field: &str, value: Option<Decimal>) -> Checked {
    match value {
        Some(value) if value > Decimal::ZERO && value <= Decimal::ONE => {
            refuse(field, &format!("{value}% is too low to be meant"), "write it in percent, as 70")
        }
        _ => check_percent(field, value),
    }
}

/// Also refuses a likely slip, such as 0.12 for 12%, which would make any debt look cheap.
fn check_yearly_percent(field: &str, value: Option<Decimal>) -> Checked {
    match value {
        Some(value) if value > Decimal::ZERO && value < Decimal::new(5, 1) => {
            refuse(field, &format!("{value}% is too low to be meant"), "write it in percent, as 12")
        }
        _ => check_percent(field, value),
    }
}
