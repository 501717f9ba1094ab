//! Stage 2: billable hours at their rates, for each model, and the other items at theirs. Nothing is rounded here.

mod charges;
mod items;
mod netting;
mod place;
mod prices;
mod running_value;
mod tiers;
mod unused;

pub(crate) use charges::{Accrual, Charges, period_charges, priced};
pub(crate) use items::{ItemCharges, item_charges, items_value_in};
pub(crate) use place::Place;
pub(crate) use prices::{Rate, Tariff, item_tariffs, tariffs};
pub(crate) use tiers::Band;
