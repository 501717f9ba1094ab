//! Prices: listed or a contract's own, of GPU-hours or of other items.

use rust_decimal::Decimal;

use super::keyword::keyword_enum;
use crate::values::{Currency, Instant, Invalid, ItemName, Model, Site};

/// A list price of GPU-hours.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Price {
    pub model: Model,
    pub currency: Currency,
    /// When the price takes effect. `None` means that it always has.
    pub start: Option<Instant>,
    pub rates: Rates,
    pub kind: PriceKind,
    /// If given, the price is only for GPUs at this site, where it wins over one for all sites.
    pub site: Option<Site>,
}

/// A contract's own price for the GPU-hours that it has not reserved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContractPrice {
    pub model: Model,
    pub start: Option<Instant>,
    pub rates: Rates,
    pub kind: PriceKind,
    pub site: Option<Site>,
}

/// The price of something other than GPU time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ItemPrice {
    pub item: ItemName,
    /// What the item's quantities count, such as `GB-month`.
    pub unit: String,
    pub start: Option<Instant>,
    pub rates: Rates,
}

/// An item's price on the price list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedItem {
    pub currency: Currency,
    pub price: ItemPrice,
}

keyword_enum! {
    #[derive(Default)]
    PriceKind, "a kind of price" {
        #[default]
        OnDemand = "on_demand",
        Spot = "spot",
    }
}

keyword_enum! {
    /// Which of a period's units a tier's rate is for.
    #[derive(Default)]
    Tiering, "a kind of tiering" {
        /// Those that fall within the tier.
        #[default]
        Graduated = "graduated",
        /// All of them, if their total falls within the tier.
        Volume = "volume",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PriceTier {
    /// The tier's last unit, counted from the start of the period. The last tier has none.
    pub up_to: Option<Decimal>,
    pub rate: Decimal,
}

/// What a unit costs, by how many are used in a period. A flat rate is a single tier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rates {
    /// There is at least one.
    tiers: Vec<PriceTier>,
    tiering: Tiering,
}

impl From<Decimal> for Rates {
    fn from(rate: Decimal) -> Self {
        Self { tiers: vec![PriceTier { up_to: None, rate }], tiering: Tiering::default() }
    }
}

impl Rates {
    /// A price gives either a `rate` or `tiers`.
    pub fn new(
        rate: Option<Decimal>,
        tiers: Vec<PriceTier>,
        tiering: Option<Tiering>,
    ) -> Result<Self, Invalid> {
        match (rate, tiers.is_empty()) {
            (Some(_), true) if tiering.is_some() => {
                Err(Invalid::new("the price has no tiers", "remove it, or give tiers for the rate")
                    .at("tiering"))
            }
            (Some(rate), true) => Ok(rate.into()),
            (None, false) => Ok(Self { tiers, tiering: tiering.unwrap_or_default() }),
            (Some(_), false) => {
                Err(Invalid::new("the price has both a rate and tiers", "keep one").at("tiers"))
            }
            (None, true) => {
                Err(Invalid::new("the number is missing", "fill it in; write 0 for zero").at("rate"))
            }
        }
    }

    pub fn tiers(&self) -> &[PriceTier] {
        &self.tiers
    }

    pub fn tiering(&self) -> Tiering {
        self.tiering
    }

    /// The rate of a period's first unit.
    pub fn first(&self) -> Decimal {
        self.tiers.first().map_or(Decimal::ZERO, |tier| tier.rate)
    }

    /// The one rate of every unit, unless there are tiers.
    pub fn flat(&self) -> Option<Decimal> {
        Some(self.first()).filter(|rate| *self == Self::from(*rate))
    }
}
