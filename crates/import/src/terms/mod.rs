//! Contracts and the facts around them, from TOML or from JSON of the same shape.

mod business;
mod contracts;
mod grants;
mod json;
mod prices;
mod read;
mod toml_table;

pub(crate) use read::{is_toml, read_terms, top_level_keys};
