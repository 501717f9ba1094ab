//! Catalogs: indexes of the segments, so that one read finds all of a GPU's runs or a stream's receipts.
//! They hold nothing of their own, and are made again when in doubt.

mod keyed_file;
mod lookup;

pub(crate) use keyed_file::{Key, key_of};
pub(crate) use lookup::{Catalog, MERGED_COUNT, MERGED_SIZES, Subject};
