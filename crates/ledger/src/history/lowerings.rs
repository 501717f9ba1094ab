//! What small writes have lately taken off each customer's bills with no approval, so that they count together.

use std::collections::BTreeMap;

use gpuledger_api::v1::Lowering;
use gpuledger_core::{Amount, Currency, DAY, Instant, Millis};

/// A write counts for this long, unless a second person approves another for the same customer first.
const MEMORY: Millis = 30 * DAY;

/// A customer can have several contracts, and a contract can be given another customer, so both are counted.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Debtor {
    Contract(String),
    /// A name, and a currency's code.
    Customer(String, String),
}

fn debtors(lowering: &Lowering) -> impl Iterator<Item = Debtor> {
    let Lowering { contract, customer, currency_code, .. } = lowering.clone();
    let named = (!customer.is_empty()).then_some(Debtor::Customer(customer, currency_code));
    [Debtor::Contract(contract)].into_iter().chain(named)
}

#[derive(Debug, Default)]
pub struct RecentLowerings(BTreeMap<Debtor, Vec<(Instant, Amount)>>);

impl RecentLowerings {
    pub(super) fn add(&mut self, lowerings: &[Lowering], time: Instant) {
        for lowering in lowerings {
            let currency: Currency = lowering.currency_code.parse().unwrap_or_default();
            let amount = currency.read(&lowering.amount).unwrap_or_default();
            for debtor in debtors(lowering) {
                let recent = self.0.entry(debtor).or_default();
                recent.drain(..recent.partition_point(|(then, _)| time - *then >= MEMORY));
                recent.push((time, amount));
            }
        }
    }

    pub(super) fn forget(&mut self, approved: &[Lowering]) {
        for debtor in approved.iter().flat_map(debtors) {
            self.0.remove(&debtor);
        }
    }

    /// What counts at `now` together with `lowering`.
    pub fn beside(&self, lowering: &Lowering, now: Instant) -> Amount {
        let total = |debtor: Debtor| {
            let recent = self.0.get(&debtor).into_iter().flatten().filter(|(then, _)| now - *then < MEMORY);
            recent.map(|(_, amount)| *amount).sum::<Amount>()
        };
        debtors(lowering).map(total).max().unwrap_or_default()
    }
}
