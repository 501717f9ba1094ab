//! Stage 2: billable hours at their rates, for each model. Nothing is rounded here.

mod charges;
mod netting;
mod prices;
mod running_value;

pub(crate) use charges::{Accrual, Charges, period_charges, priced};
pub(crate) use prices::{Rate, Tariff, tariffs};
