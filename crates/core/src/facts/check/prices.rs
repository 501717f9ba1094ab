//! The rules for prices and their tiers.

use rust_decimal::Decimal;

use super::fields::{Checked, RATE_MAX, check_list, check_up_to, refuse};
use crate::facts::prices::{ItemPrice, PriceKind, Rates};
use crate::values::FactId;

/// The most of an item in one row, and the highest bound of a tier.
pub(super) const QUANTITY_MAX: i64 = 1_000_000_000_000_000;

impl Rates {
    pub(super) fn check(&self, kind: PriceKind) -> Checked {
        if let Some(rate) = self.flat() {
            return check_up_to("rate", rate, RATE_MAX);
        }
        if kind == PriceKind::Spot {
            return refuse(
                "tiers",
                "tiers count on-demand hours, and this price is for spot",
                "give it a rate",
            );
        }
        check_list("tiers", self.tiers(), |tier| {
            check_up_to("rate", tier.rate, RATE_MAX)?;
            check_up_to("up_to", tier.up_to.unwrap_or_default(), QUANTITY_MAX)
        })?;

        let mut bound = Decimal::ZERO;
        for (index, tier) in self.tiers().iter().enumerate() {
            let field = format!("tiers[{index}].up_to");
            let is_last = index + 1 == self.tiers().len();
            match tier.up_to {
                Some(_) if is_last => {
                    return refuse(
                        &field,
                        "use above the last tier would have no price",
                        "leave up_to out of it",
                    );
                }
                Some(up_to) if up_to <= bound => {
                    return refuse(
                        &field,
                        &format!("it is not above {bound}"),
                        "list the tiers from low to high",
                    );
                }
                Some(up_to) => bound = up_to,
                None if is_last => {}
                None => return refuse(&field, "only the last tier has no bound", "give where this one ends"),
            }
        }
        Ok(())
    }
}

impl ItemPrice {
    pub(super) fn check(&self) -> Checked {
        // A unit is printed beside every quantity, so it must meet the rules for a name.
        self.unit.parse::<FactId>().map_err(|invalid| invalid.at("unit"))?;
        self.rates.check(PriceKind::OnDemand)
    }
}
