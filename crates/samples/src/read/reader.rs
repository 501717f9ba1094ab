//! The reader, which fixes the position and the imports that a read sees.

use gpuledger_core::Book;

use crate::position::Position;
use crate::store::SampleStore;

/// Sees the samples that were recorded up to `position`, and the imports whose facts stand in `book`.
#[derive(Clone, Copy)]
pub struct SampleReader<'a> {
    pub store: &'a SampleStore,
    pub position: Position,
    pub book: &'a Book,
}
