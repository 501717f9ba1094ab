//! How samples become bytes, in memory, in logs and in segments. It touches no file.
//!
//! These encodings are part of the stored format: a close commits to the hashes of their bytes.

mod blocks;
pub(crate) mod columns;
mod deltas;
mod dictionary;
mod entry;
mod fold;
pub(crate) mod listings;
mod packed;
mod receipts;
mod run_buffer;
mod wire;

pub(crate) use blocks::{
    BATCH, BLOCK_SAMPLES_MAX, Row, RowCoder, Rows, from_row, hull, is_sound, span_of, to_row,
};
pub(crate) use dictionary::LogDictionary;
pub(crate) use entry::{Heading, LogEntry};
pub(crate) use fold::PackedFold;
pub use fold::SampleBlock;
pub(crate) use listings::{Listing, Pointer, Summary};
pub use packed::PackedBatch;
pub(crate) use packed::{PackedSamples, is_same, shape_of};
pub(crate) use receipts::{RECEIPTS_PER_PAGE, Receipt, pack_receipts, read_receipts};
pub(crate) use run_buffer::{HeldBlock, RunBuffer, segments_due};
pub use wire::{Unpacked, pack_series};
