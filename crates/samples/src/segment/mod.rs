//! Segments: immutable files of samples. Every part of one is found through a hash, and checked against it when read.

mod check;
mod export;
mod file;
mod open_files;
mod writer;

pub(crate) use check::check_segment;
pub use export::SegmentExport;
pub(crate) use file::{Contents, SegmentFile, SegmentInfo};
pub(crate) use open_files::OpenFiles;
pub(crate) use writer::{SegmentWriter, StagedSegment};
