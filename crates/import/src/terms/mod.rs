//! Contracts and the facts around them, from TOML.

mod business;
mod contracts;
mod grants;
mod toml_table;

pub(crate) use business::BUSINESS;
pub(crate) use contracts::{is_toml, read_terms};
pub(crate) use grants::GRANTS;
