//! The rules for a contract and its parts: reservations, amendments, commitments and the SLA.

use super::fields::{
    AMOUNT_MAX, Checked, RATE_MAX, check_dates, check_duration, check_gpu_count, check_keyed_list,
    check_list, check_minor_units, check_opening_allowed, check_optional_amount, check_part, check_text,
    check_up_to, refuse,
};
use crate::facts::contract::{Amendment, Commitment, Contract, Fee, Provider, References, Reservation};
use crate::facts::sla::{Remedy, Sla, SlaUnit};
use crate::values::FactId;

const MULTIPLIER_MAX: i64 = 10_000;
/// The limit of a multiplier, for a credit that is given in percent.
const CREDIT_PERCENT_MAX: i64 = MULTIPLIER_MAX * 100;

impl Contract {
    pub(super) fn check(&self) -> Checked {
        check_text("customer", &self.customer)?;
        self.references.check()?;
        self.term.check_order()?;
        check_duration("increment", self.increment)?;
        check_duration("minimum", self.minimum)?;
        check_duration("cancellation_notice", self.cancellation_notice.unwrap_or(0))?;
        check_up_to("support_cost", self.support_cost, RATE_MAX)?;
        for (field, amount) in [("low_balance", self.low_balance), ("spending_limit", self.spending_limit)] {
            check_optional_amount(field, amount)?;
            check_minor_units(field, amount, self.currency)?;
        }
        check_keyed_list(
            "reservation",
            &self.reservations,
            "id",
            |reservation| reservation.id.as_ref(),
            Reservation::check,
        )?;
        check_up_to("delay_credit", self.delay_credit, CREDIT_PERCENT_MAX)?;
        if !(1..=31).contains(&self.billing_day) {
            return refuse("billing_day", "no month has this day", "give 1 to 31");
        }
        check_keyed_list(
            "amendment",
            &self.amendments,
            "period",
            |amendment| Some(amendment.period),
            Amendment::check,
        )?;
        check_keyed_list(
            "commitment",
            &self.commitments,
            "id",
            |commitment| Some(&commitment.id),
            |commitment| commitment.check(self),
        )?;
        self.check_prices()?;
        if let Some(sla) = &self.sla {
            sla.check().map_err(|invalid| invalid.at("sla"))?;
        }
        Ok(())
    }

    fn check_prices(&self) -> Checked {
        check_keyed_list(
            "price",
            &self.prices,
            "model and start",
            |price| Some((&price.model, price.start, price.kind, &price.site)),
            |price| price.rates.check(price.kind),
        )?;
        check_keyed_list(
            "price of items",
            &self.item_prices,
            "item and start",
            |price| Some((&price.item, price.start)),
            |price| price.check(),
        )
    }
}

impl References {
    fn check(&self) -> Checked {
        check_text("external_id", &self.external_id)?;
        check_text("purchase_order", &self.purchase_order)?;
        check_text("legal_name", &self.legal_name)?;
        check_text("address", &self.address)
    }
}

impl Provider {
    pub(super) fn check(&self) -> Checked {
        self.name.parse::<FactId>().map_err(|invalid| invalid.at("name"))?;
        check_text("address", &self.address)
    }
}

impl Reservation {
    fn check(&self) -> Checked {
        check_gpu_count(self.gpu_count)?;
        match self.fee {
            Fee::PerGpuHour(rate) => check_up_to("rate", rate, RATE_MAX)?,
            Fee::PerPeriod(_) if self.gpu_count == 0 => {
                return refuse("gpus", "a monthly fee needs GPUs", "give 1 or more");
            }
            Fee::PerPeriod(fee) => check_up_to("monthly_fee", fee, AMOUNT_MAX)?,
        }
        check_dates(self.start, self.end)
    }
}

impl Amendment {
    fn check(&self) -> Checked {
        check_duration("increment", self.increment.unwrap_or(0))?;
        check_duration("minimum", self.minimum.unwrap_or(0))?;
        if let Some(Some(sla)) = &self.sla {
            sla.check().map_err(|invalid| invalid.at("sla"))?;
        }
        Ok(())
    }
}

impl Commitment {
    fn check(&self, contract: &Contract) -> Checked {
        let amounts =
            [("amount", self.amount), ("monthly_minimum", self.monthly_minimum), ("opening", self.opening)];
        for (field, amount) in amounts {
            check_optional_amount(field, amount)?;
            check_minor_units(field, amount, contract.currency)?;
        }
        check_part("opening", self.opening, self.amount.unwrap_or_default())?;
        check_opening_allowed(self.opening, self.start, contract)?;
        check_dates(self.start, self.end)?;

        if self.amount.is_none() && self.monthly_minimum.is_none() {
            let problem = "the commitment has no amount and no monthly_minimum";
            return refuse("amount", problem, "give one or both");
        }

        let span = contract.within_term(self.start, self.end);
        if self.amount.is_some() && span.end.bounded().is_none() {
            let problem = "with no end, the amount would never be trued up";
            return refuse("end", problem, "give the commitment or the contract an end");
        }

        let lacks_opening = self.amount.is_some()
            && self.opening.is_none()
            && contract.predates_billing(self.start)
            && contract.period_span(contract.first_period()).start < span.end;
        if lacks_opening {
            let problem = "what was spent before billing_start would be billed again";
            return refuse("opening", problem, "give what was then left to spend");
        }

        let overlaps =
            |other: &Self| other.id != self.id && contract.within_term(other.start, other.end).overlaps(span);
        if contract.commitments.iter().any(overlaps) {
            let problem = "it overlaps another commitment, so spend would count twice";
            return refuse("start", problem, "give them separate dates");
        }
        Ok(())
    }
}

impl Sla {
    fn check(&self) -> Checked {
        check_duration("minimum_outage", self.minimum_outage)?;
        check_duration("claim_window", self.claim_window.unwrap_or(0))?;
        check_up_to("cap", self.cap, CREDIT_PERCENT_MAX)?;
        if self.tolerated_node_count > 0 && !matches!(self.unit, SlaUnit::Rack | SlaUnit::Cluster) {
            let problem = format!("a {} unit tolerates no nodes", self.unit);
            return refuse("tolerated_nodes", &problem, "remove it, or use the unit rack or cluster");
        }
        match &self.remedy {
            Remedy::Multiplier(multiplier) => check_up_to("multiplier", *multiplier, MULTIPLIER_MAX),
            Remedy::Tiers(tiers) => check_list("tiers", tiers, |tier| {
                check_up_to("below", tier.below, 100)?;
                check_up_to("credit", tier.credit, CREDIT_PERCENT_MAX)
            }),
        }
    }
}
