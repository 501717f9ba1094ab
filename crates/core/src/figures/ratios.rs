//! The utilization ratios. Each stands alone: there is no combined score.

use num_traits::{Signed, Zero};

use super::money::Money;
use crate::values::exact::{self, Exact, PRINTED_DECIMALS};
use crate::values::{Amount, Currency};

/// The numerator or the denominator of a ratio.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Quantity {
    Hours(Exact),
    Money(Currency, Amount),
}

impl Quantity {
    fn exact(&self) -> Exact {
        match self {
            Self::Hours(hours) => hours.clone(),
            Self::Money(currency, amount) => currency.exact(*amount),
        }
    }

    pub fn print(&self) -> String {
        match self {
            Self::Hours(hours) => exact::print(hours, PRINTED_DECIMALS),
            Self::Money(currency, amount) => currency.print(*amount),
        }
    }
}

/// Which side of the truth a value is on, given that some time was unobserved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Lower,
    Upper,
}

/// A ratio and what it is made of. The default has neither, and stands for a money ratio over several
/// currencies.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ratio {
    /// The numerator and the denominator.
    pub parts: Option<(Quantity, Quantity)>,
    pub value: Option<Exact>,
    pub bound: Option<Bound>,
}

impl Ratio {
    fn new(numerator: Quantity, denominator: Quantity) -> Self {
        let divisor = denominator.exact();
        let value = (!divisor.is_zero()).then(|| numerator.exact() / divisor);
        Self { parts: Some((numerator, denominator)), value, bound: None }
    }

    fn of_hours(numerator: &Exact, denominator: &Exact) -> Self {
        Self::new(Quantity::Hours(numerator.clone()), Quantity::Hours(denominator.clone()))
    }

    /// Marks a ratio that unobserved time could change as a `bound`, if any time was unobserved. If all of it
    /// was, the ratio has no value.
    fn bounded(self, bound: Bound, inputs: &RatioInputs) -> Self {
        if inputs.unobserved.is_zero() {
            return self;
        }
        let is_any_observed = (inputs.active + inputs.idle).is_positive();
        if is_any_observed && self.value.is_some() {
            Self { bound: Some(bound), ..self }
        } else {
            Self { value: None, bound: None, ..self }
        }
    }
}

/// `docs/reference/rules.md` gives the numerator and the denominator of each ratio.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ratios {
    pub reserved: Ratio,
    pub billable: Ratio,
    pub occupancy: Ratio,
    pub technical: Ratio,
    pub active: Ratio,
    pub coverage: Ratio,
    pub effective: Ratio,
    pub effective_after_support: Ratio,
    pub cost_per_active_hour: Ratio,
}

/// The hours and money that the ratios are made from, of a contract or of the fleet.
pub(crate) struct RatioInputs<'a> {
    pub(crate) available: &'a Exact,
    pub(crate) reserved: &'a Exact,
    pub(crate) allocated: &'a Exact,
    pub(crate) billable: &'a Exact,
    pub(crate) active: &'a Exact,
    pub(crate) idle: &'a Exact,
    pub(crate) unobserved: &'a Exact,
    /// `None` where there are several currencies.
    pub(crate) money: Option<(Currency, &'a Money)>,
    /// The value of the available hours at list prices.
    pub(crate) list_value: Amount,
}

impl Ratios {
    pub(crate) fn new(inputs: &RatioInputs) -> Self {
        let observed = inputs.active + inputs.idle;
        let effective = |cost: fn(&Money) -> Amount| {
            inputs.money.map_or_else(Ratio::default, |(currency, money)| {
                let earned = Quantity::Money(currency, money.recurring_net() - cost(money));
                Ratio::new(earned, Quantity::Money(currency, inputs.list_value))
            })
        };
        let cost_per_active_hour = inputs.money.map_or_else(Ratio::default, |(currency, money)| {
            let bound = if money.recurring_net() < Amount::ZERO { Bound::Lower } else { Bound::Upper };
            let net = Quantity::Money(currency, money.recurring_net());
            Ratio::new(net, Quantity::Hours(inputs.active.clone())).bounded(bound, inputs)
        });
        Self {
            reserved: Ratio::of_hours(inputs.reserved, inputs.available),
            billable: Ratio::of_hours(inputs.billable, inputs.available),
            occupancy: Ratio::of_hours(inputs.allocated, inputs.available),
            technical: Ratio::of_hours(inputs.active, &observed),
            active: Ratio::of_hours(inputs.active, inputs.billable).bounded(Bound::Lower, inputs),
            coverage: Ratio::of_hours(&observed, &(&observed + inputs.unobserved)),
            effective: effective(|_| Amount::ZERO),
            effective_after_support: effective(|money| money.support_cost),
            cost_per_active_hour,
        }
    }
}
