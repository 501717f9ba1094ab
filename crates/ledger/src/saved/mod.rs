//! The history on disk: the journal up to one frame, laid out so that a question reads only its own part.
//!
//! All of it is derived from the journal. A file that cannot be read is made again, and the question is then answered.

mod extend;
mod files;
mod lookups;
mod manifest;
mod reader;
mod residents;
mod rows;
mod shelves;
mod tiles;

pub(crate) use manifest::HistoryFolder;
pub(crate) use reader::SavedHistory;
pub(crate) use residents::Resident;
pub(crate) use tiles::{TILE_HEIGHT, TILE_LENGTH, tree_of};
