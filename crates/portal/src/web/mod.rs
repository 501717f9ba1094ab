//! A request and its way to the API. It knows nothing of how pages look.

mod addresses;
mod fetch;
mod recent;
mod visit;

pub(crate) use addresses::{HOME, address, fields, is_foreign, own_address};
pub(crate) use fetch::{Directory, directory, find_approval, find_contract};
pub(crate) use recent::{Dated, Figures};
pub(crate) use visit::{Api, Portal, Shown, Visit, all_pages};
