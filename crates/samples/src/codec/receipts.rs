//! Receipts: the proof that a batch was stored, by which a repeat is known.

use super::columns;
use crate::position::Position;

pub(crate) const RECEIPTS_PER_PAGE: usize = 1024;

/// The record that a batch was stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub(crate) sequence: i64,
    pub(crate) position: Position,
    /// The batch's counts of samples and of series, as one number.
    pub(crate) shape: u32,
}

pub(crate) fn pack_receipts(page: &[Receipt]) -> Vec<u8> {
    columns::pack_rows(page.iter().map(|receipt| [receipt.sequence, receipt.position, receipt.shape.into()]))
}

pub(crate) fn read_receipts(page: &[u8]) -> Option<Vec<Receipt>> {
    let [sequences, positions, shapes] = columns::unpack(page, RECEIPTS_PER_PAGE)?;
    let receipt = |((sequence, position), shape)| Receipt { sequence, position, shape: shape as u32 };
    Some(sequences.into_iter().zip(positions).zip(shapes).map(receipt).collect())
}
