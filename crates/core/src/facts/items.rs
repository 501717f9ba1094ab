//! The use of items other than GPU time, such as storage and egress.

use rust_decimal::Decimal;

use super::labels::Labels;
use crate::values::{ContractId, FactId, Instant, ItemName, Span};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ItemUse {
    pub id: FactId,
    pub contract: ContractId,
    pub item: ItemName,
    /// In the unit of the item's price.
    pub quantity: Decimal,
    /// If it is not empty, a price in another unit blocks the close.
    pub unit: String,
    pub start: Instant,
    /// If given, the quantity is spread evenly up to here.
    pub end: Option<Instant>,
    pub labels: Labels,
}

impl ItemUse {
    /// The time over which the quantity accrues. Use with no length accrues in its first millisecond.
    pub fn span(&self) -> Span {
        Span::new(self.start, self.end.unwrap_or(self.start).max(self.start + 1))
    }
}
