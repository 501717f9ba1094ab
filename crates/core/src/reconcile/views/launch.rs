//! Whether a contract can pay for GPUs that it has not started yet.

use super::funds::Funds;
use crate::values::{Amount, Currency};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LaunchCheck {
    pub is_covered: bool,
    /// What the launch adds to the bills, before free credits.
    pub cost: Amount,
    pub spendable_after: Amount,
    pub reason: String,
}

impl LaunchCheck {
    /// `without` and `with` are the funds as the launch would end, if all that runs at `present` went on.
    pub fn new(currency: Currency, present: &Funds, without: &Funds, with: &Funds) -> Self {
        let cost = with.charged - without.charged;
        // An outage that is open now, or the lack of samples from the future, must not pay for it.
        let hoped_for = (with.downtime_credits - present.downtime_credits).max(Amount::ZERO);
        let spendable_after = with.spendable() - with.credit + with.general_credit - hoped_for;

        let print = |amount: Amount| format!("{} {currency}", currency.print(amount));
        let (is_covered, reason) = if with.unpriced_hours > without.unpriced_hours {
            (false, "It has no price, so its cost is not known.".to_owned())
        } else if cost <= Amount::ZERO {
            (true, "It adds nothing to what the contract pays anyway.".to_owned())
        } else if spendable_after >= Amount::ZERO {
            (true, format!("It costs {}, and leaves {}.", print(cost), print(spendable_after)))
        } else {
            (
                false,
                format!("It costs {}, and by its end {} is lacking.", print(cost), print(-spendable_after)),
            )
        };
        Self { is_covered, cost, spendable_after, reason }
    }
}
