//! Seeded prices, tiers, sites, items and labels.

use gpuledger_core::facts::{ItemPrice, ItemUse, Labels, Price, PriceKind, PriceTier, Rates, Tiering};
use gpuledger_core::{ContractId, DAY, Site};
use rust_decimal::Decimal;

use super::{Dice, name};

pub(super) const SITES: [&str; 2] = ["Dallas", "Amsterdam"];
const ITEMS: [&str; 2] = ["storage", "egress"];

impl Dice {
    pub(super) fn site(&mut self) -> Option<Site> {
        self.one_in(4).then(|| name(self.pick(&SITES)))
    }

    pub(super) fn rates(&mut self, kind: PriceKind) -> Rates {
        if kind == PriceKind::Spot || self.one_in(2) {
            return self.rate().into();
        }
        let bounds = [Some(1 + self.below(200)), Some(300 + self.below(400)), None];
        let tiers = bounds.map(|bound| PriceTier { up_to: bound.map(Decimal::from), rate: self.rate() });
        Rates::new(None, tiers.to_vec(), Some(self.pick(Tiering::ALL))).unwrap()
    }

    pub(super) fn price(&mut self) -> Price {
        let kind = self.pick(PriceKind::ALL);
        Price {
            model: self.model(),
            currency: Default::default(),
            start: Some(self.instant()),
            rates: self.rates(kind),
            kind,
            site: self.site(),
        }
    }

    pub(super) fn item_price(&mut self) -> ItemPrice {
        ItemPrice {
            item: name(self.pick(&ITEMS)),
            unit: "GB".to_owned(),
            start: self.one_in(3).then(|| self.instant()),
            rates: self.rates(PriceKind::OnDemand),
        }
    }

    pub(super) fn item_use(&mut self, contract: ContractId) -> ItemUse {
        let span = self.span(50 * DAY);
        ItemUse {
            id: name(self.below(6).to_string()),
            contract,
            item: name(self.pick(&ITEMS)),
            quantity: Decimal::new(self.below(900_000), 3),
            unit: String::new(),
            start: span.start,
            end: self.one_in(2).then_some(span.end),
            labels: self.labels(),
        }
    }

    pub fn labels(&mut self) -> Labels {
        let team = self.pick(&["", "red", "green", "blue"]);
        [("team".to_owned(), team.to_owned())].into_iter().collect()
    }
}
