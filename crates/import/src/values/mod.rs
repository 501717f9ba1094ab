//! Times, numbers and flags as people and tools write them, and how much time a reading stands for.

mod cadence;
mod scalars;
mod times;

pub use cadence::INTERVALS_BRIDGED;
pub(crate) use cadence::{Cover, FIRST_GAPS, NEIGHBOURS, cover};
pub(crate) use scalars::{parse_flag, parse_percent, parse_whole};
pub(crate) use times::Written;
pub use times::{DateOrder, parse_duration, parse_time};
