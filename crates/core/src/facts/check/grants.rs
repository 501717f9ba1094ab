//! The rules for free credits, concessions, prepayments, one-off charges and claims.
//!
//! Each has a `check` of its own values, and a `check_against` the contract that it belongs to.

use rust_decimal::Decimal;

use super::fields::{
    AMOUNT_MAX, Checked, RATE_MAX, check_dates, check_keyed_list, check_list, check_minor_units,
    check_opening_allowed, check_optional_amount, check_part, check_text, check_up_to, refuse,
};
use crate::facts::contract::Contract;
use crate::facts::grants::{Charge, Concession, ConcessionValue, Credit, Instalment, Prepayment};
use crate::facts::sla::{Claim, Decision};

impl Credit {
    pub(super) fn check(&self) -> Checked {
        check_up_to(self.size_field(), self.size, AMOUNT_MAX)?;
        check_part("opening", self.opening, self.size)?;
        check_keyed_list("models", &self.models, "model", Some, |_| Ok(()))?;
        check_dates(self.start, self.end)
    }

    pub(super) fn check_against(&self, contract: &Contract) -> Checked {
        let unit = self.unit(contract.currency);
        check_minor_units(self.size_field(), [self.size], unit)?;
        check_minor_units("opening", self.opening, unit)?;
        check_opening_allowed(self.opening, self.start, contract)
    }

    /// The field in which a user gives the credit's size.
    fn size_field(&self) -> &'static str {
        if self.is_in_hours { "hours" } else { "amount" }
    }
}

impl Concession {
    pub(super) fn check(&self) -> Checked {
        check_text("reason", &self.reason)?;
        match self.value {
            ConcessionValue::Amount(amount) => check_up_to("amount", amount, AMOUNT_MAX),
            ConcessionValue::PercentOfGross(percent) => check_up_to("percent", percent, 100),
            ConcessionValue::Hours(hours, _) => check_up_to("hours", hours, RATE_MAX),
        }
    }

    pub(super) fn check_against(&self, contract: &Contract) -> Checked {
        match self.value {
            ConcessionValue::Amount(amount) => check_minor_units("amount", [amount], contract.currency),
            ConcessionValue::PercentOfGross(_) | ConcessionValue::Hours(..) => Ok(()),
        }
    }
}

impl Prepayment {
    pub(super) fn check(&self) -> Checked {
        check_up_to("amount", self.amount, AMOUNT_MAX)?;
        check_part("per_period", self.per_period, self.amount)?;
        check_part("opening", self.opening, self.amount)?;
        check_dates(self.start, self.end)?;
        for (field, instalments) in [("schedule", &self.schedule), ("refund", &self.refunds)] {
            check_list(field, instalments, |instalment| {
                check_up_to("amount", instalment.amount, AMOUNT_MAX)
            })?;
            let total: Decimal = amounts(instalments).sum();
            check_part(field, Some(total), self.amount)?;
        }
        Ok(())
    }

    pub(super) fn check_against(&self, contract: &Contract) -> Checked {
        let currency = contract.currency;
        if contract.has_wallet && (self.per_period.is_some() || !self.schedule.is_empty()) {
            let field = if self.per_period.is_some() { "per_period" } else { "schedule" };
            return refuse(field, "a wallet pays every bill in full", "remove it, or the contract's wallet");
        }
        check_minor_units("amount", [self.amount], currency)?;
        check_minor_units("per_period", self.per_period, currency)?;
        check_minor_units("schedule", amounts(&self.schedule), currency)?;
        check_minor_units("refund", amounts(&self.refunds), currency)?;
        check_minor_units("opening", self.opening, currency)?;
        check_opening_allowed(self.opening, self.start, contract)
    }
}

fn amounts(instalments: &[Instalment]) -> impl Iterator<Item = Decimal> {
    instalments.iter().map(|instalment| instalment.amount)
}

impl Charge {
    pub(super) fn check(&self) -> Checked {
        check_up_to("amount", self.amount, AMOUNT_MAX)?;
        check_text("reason", &self.reason)
    }

    pub(super) fn check_against(&self, contract: &Contract) -> Checked {
        check_minor_units("amount", [self.amount], contract.currency)
    }
}

impl Claim {
    pub(super) fn check(&self) -> Checked {
        check_optional_amount("amount", self.amount)?;
        check_optional_amount("approved_amount", self.approved_amount)?;
        if self.approved_amount.is_some() && self.decision != Decision::Approved {
            let remedy = "remove it, or make the decision approved";
            return refuse("approved_amount", "the claim is not approved", remedy);
        }
        Ok(())
    }

    pub(super) fn check_against(&self, contract: &Contract) -> Checked {
        check_minor_units("amount", self.amount, contract.currency)?;
        check_minor_units("approved_amount", self.approved_amount, contract.currency)
    }
}
