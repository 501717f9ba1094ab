//! Stage 1: which GPUs a contract held and reserved at each instant, and what they did. It knows no prices.

mod activity;
mod contract;
mod counts;
mod crowding;
mod eras;
mod holding;
mod levels;
mod occupancy;
mod rounding;
mod row_index;
mod sites;
mod tranches;

pub(crate) use activity::{Slice, available_spans, observe_contract, observe_gpu, observe_slices};
pub(crate) use contract::{
    Holdings, ResumePoint, holdings_around, holdings_from, holdings_of, tagged_holdings,
};
pub(crate) use counts::{counted_units, portions_of, stays_of_type};
pub(crate) use crowding::{excess_on, has_unknown_type, rows_in_excess};
pub(crate) use holding::{Holding, Tag};
pub(crate) use levels::{Levels, add_up, level_of_kind};
pub(crate) use occupancy::{
    Occupant, Occupants, contested_time, may_be_contested, occupants_of, out_of_service, use_of,
};
pub(crate) use rounding::{Rounding, rounds_sessions};
pub(crate) use row_index::RowIndex;
pub(crate) use tranches::Tranche;
