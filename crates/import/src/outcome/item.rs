//! What is read.

use std::ops::ControlFlow;

use gpuledger_core::Series;
use gpuledger_core::facts::Change;
use gpuledger_core::pods::Sighting;

use super::tally::Tally;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Change {
        change: Box<Change>,
        line: u64,
    },
    /// Each GPU's samples come in the order in which they stand.
    Series(Series),
    Sighting(Sighting),
    /// The last of each input.
    Tally(Tally),
}

/// Takes what is read, and may ask for no more.
pub type Sink<'a> = &'a mut dyn FnMut(Item) -> ControlFlow<()>;
