//! Listings: where some bytes of a segment are, their hash, and what they add up to. Tables,
//! directories and catalogs are all lists of them. `docs/internals/storage.md` numbers their columns.

use gpuledger_api::store::Extent;
use gpuledger_core::{Instant, Mean, Span, Totals};
use gpuledger_proof::Hash;

use super::deltas;
use crate::position::Position;

const COLUMN_COUNT: usize = 28;
const MEANS: usize = 7;
const KIND: usize = 25;
const STREAM: usize = 26;

/// Bytes of a segment file.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pointer {
    pub(crate) offset: i64,
    pub(crate) length: i64,
    pub(crate) sha256: Hash,
}

impl From<Pointer> for Extent {
    fn from(Pointer { offset, length, sha256 }: Pointer) -> Self {
        Self { offset, length, sha256: sha256.to_vec() }
    }
}

impl From<Option<&Extent>> for Pointer {
    fn from(extent: Option<&Extent>) -> Self {
        extent.map_or_else(Self::default, |Extent { offset, length, sha256 }| Self {
            offset: *offset,
            length: *length,
            sha256: sha256.as_slice().try_into().unwrap_or_default(),
        })
    }
}

/// What a run or a block adds up to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) span: Span,
    pub(crate) first_position: Position,
    pub(crate) last_position: Position,
    pub(crate) totals: Totals,
}

impl Summary {
    /// `later` was recorded after it, and begins no earlier than it ends.
    pub(crate) fn followed_by(mut self, later: Self) -> Self {
        self.totals += later.totals;
        Self { span: self.span.hull(later.span), last_position: later.last_position, ..self }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Listing {
    row: [i64; COLUMN_COUNT],
    sha256: Hash,
}

impl Listing {
    fn new(Pointer { offset, length, sha256 }: Pointer, rest: &[i64]) -> Self {
        let mut row = [0; COLUMN_COUNT];
        row[1..3].copy_from_slice(&[offset, length]);
        row[3..][..rest.len()].copy_from_slice(rest);
        Self { row, sha256 }
    }

    pub(crate) fn of_receipts(pointer: Pointer, lowest_sequence: i64, highest_sequence: i64) -> Self {
        Self::new(pointer, &[lowest_sequence, highest_sequence])
    }

    pub(crate) fn of_samples(pointer: Pointer, summary: &Summary, is_table: bool) -> Self {
        let Summary { span, first_position, last_position, totals: it } = summary;
        let mut listing =
            Self::new(pointer, &[span.start.millis(), span.length(), *first_position, *last_position]);
        // The time is stored as 1 + what is missing, which seldom changes from one row to the next.
        let means = [it.utilization, it.energy, it.memory_used_mib, it.sm_activity, it.tensor_activity].map(
            |Mean { covered, sum }| {
                [if covered == 0 { 0 } else { 1 + span.length() - covered }, sum as i64, (sum >> 64) as i64]
            },
        );
        let rest = [it.memory_peak_mib.into(), it.invalid_count.cast_signed(), it.disputed, is_table.into()];
        listing.row[MEANS..STREAM].copy_from_slice(&[means.as_flattened(), &rest].concat());
        listing
    }

    /// In a directory, the index of its GPU or stream. In a catalog, that of its segment.
    pub(crate) fn owner(&self) -> usize {
        self.row[0] as usize
    }

    pub(crate) fn owned_by(mut self, owner: usize) -> Self {
        self.row[0] = owner as i64;
        self
    }

    /// In a directory, 1 + the index of a run's stream. In a catalog, the stream's key. 0 for an import.
    pub(crate) fn stream(&self) -> u128 {
        u128::from(self.row[STREAM + 1].cast_unsigned()) << 64 | u128::from(self.row[STREAM].cast_unsigned())
    }

    pub(crate) fn sent_by(mut self, stream: u128) -> Self {
        self.row[STREAM..].copy_from_slice(&[stream as i64, (stream >> 64) as i64]);
        self
    }

    pub(crate) fn pointer(&self) -> Pointer {
        Pointer { offset: self.row[1], length: self.row[2], sha256: self.sha256 }
    }

    pub(crate) fn sequences(&self) -> std::ops::RangeInclusive<i64> {
        self.row[3]..=self.row[4]
    }

    pub(crate) fn is_table(&self) -> bool {
        self.row[KIND] != 0
    }

    pub(crate) fn span(&self) -> Span {
        Span::new(Instant::EPOCH + self.row[3], Instant::EPOCH + self.row[3].wrapping_add(self.row[4]))
    }

    pub(crate) fn summary(&self) -> Summary {
        let row = &self.row;
        let [utilization, energy, memory_used_mib, sm_activity, tensor_activity] =
            std::array::from_fn(|index| {
                let [missing, low, high] = std::array::from_fn(|at| row[MEANS + 3 * index + at]);
                let covered = if missing == 0 { 0 } else { row[4].wrapping_sub(missing).wrapping_add(1) };
                Mean { covered, sum: i128::from(high) << 64 | i128::from(low.cast_unsigned()) }
            });
        let (memory_peak_mib, invalid_count, disputed) = (row[22] as u32, row[23].cast_unsigned(), row[24]);
        Summary {
            span: self.span(),
            first_position: row[5],
            last_position: row[6],
            totals: Totals {
                utilization,
                sm_activity,
                tensor_activity,
                memory_used_mib,
                memory_peak_mib,
                energy,
                invalid_count,
                disputed,
            },
        }
    }
}

pub(crate) fn encode<'a>(listings: impl IntoIterator<Item = &'a Listing>) -> Vec<u8> {
    let (mut bytes, mut previous) = (Vec::new(), [0; COLUMN_COUNT]);
    for Listing { row, sha256 } in listings {
        deltas::put_row(&mut bytes, &mut previous, row);
        bytes.extend(sha256);
    }
    bytes
}

/// `None` if the bytes are not a list of them.
pub(crate) fn visit(mut bytes: &[u8], mut see: impl FnMut(&Listing)) -> Option<()> {
    let mut listing = Listing::default();
    while !bytes.is_empty() {
        deltas::take_row(&mut bytes, &mut listing.row)?;
        (listing.sha256, bytes) = bytes.split_first_chunk().map(|(hash, rest)| (*hash, rest))?;
        see(&listing);
    }
    Some(())
}

pub(crate) fn decode(bytes: &[u8]) -> Option<Vec<Listing>> {
    let mut listings = Vec::new();
    visit(bytes, |listing| listings.push(*listing)).map(|()| listings)
}
