//! Reads the samples as they were at one position. It changes nothing.

mod evidence_samples;
mod query;
mod reader;
mod scan;
mod search;

pub use evidence_samples::PieceReader;
pub use reader::SampleReader;
pub(crate) use scan::{Part, Scan};
