//! The items that a reader produces, and the sink that takes them.

use std::ops::ControlFlow;

use gpuledger_core::Series;
use gpuledger_core::facts::Change;
use gpuledger_core::pods::Sighting;

use super::tally::Tally;

/// One thing that was read from an input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Change {
        change: Box<Change>,
        line: u64,
    },
    /// Samples of one GPU. Their order matters: where two overlap, the one that came first counts.
    Series(Series),
    Sighting(Sighting),
    /// The tally is the last item of each input.
    Tally(Tally),
}

/// Takes what is read, and may ask for no more.
pub type Sink<'a> = &'a mut dyn FnMut(Item) -> ControlFlow<()>;
