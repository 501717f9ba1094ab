//! The fleet, its collectors, and the heat map of GPUs by hour.

mod collectors;
mod fleet;
mod heat;
mod heat_states;
mod surroundings;

pub(super) use collectors::{collectors, troubled_node_count};
pub(super) use fleet::{fleet, fleet_figures};
pub(super) use heat::{map, map_page};
