//! Listings: where some bytes of a segment are, their hash, and what they add up to. Tables,
//! directories and catalogs are all lists of them. `docs/internals/storage.md` numbers their columns.

use gpuledger_api::store::Extent;
use gpuledger_core::{Instant, Mean, Span, Totals};
use gpuledger_proof::Hash;

use super::deltas;
use crate::position::Position;

const COLUMN_COUNT: usize = 28;
const OWNER: usize = 0;
const OFFSET: usize = 1;
const BYTE_LENGTH: usize = 2;
const START: usize = 3;
const DURATION: usize = 4;
/// A page of receipts has its sequences in the columns where samples have their time.
const LOWEST_SEQUENCE: usize = START;
const HIGHEST_SEQUENCE: usize = DURATION;
const FIRST_POSITION: usize = 5;
const LAST_POSITION: usize = 6;
/// The first column of five totals, each of which takes three.
const MEANS: usize = 7;
const MEMORY_PEAK: usize = 22;
const INVALID_COUNT: usize = 23;
const DISPUTED: usize = 24;
const KIND: usize = 25;
/// The first of two columns, which hold the low and the high half of the number.
const STREAM: usize = 26;

/// Where some bytes are in a segment file, and their hash.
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
    /// The summary of both. `later` was recorded after `self`, and begins no earlier than `self` ends.
    pub(crate) fn followed_by(mut self, later: Self) -> Self {
        self.totals += later.totals;
        Self { span: self.span.hull(later.span), last_position: later.last_position, ..self }
    }
}

/// Describes one run, block or page of receipts.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Listing {
    row: [i64; COLUMN_COUNT],
    sha256: Hash,
}

impl Listing {
    /// `rest` fills the columns that follow the pointer's.
    fn new(pointer: Pointer, rest: &[i64]) -> Self {
        let Pointer { offset, length, sha256 } = pointer;
        let mut row = [0; COLUMN_COUNT];
        row[OFFSET] = offset;
        row[BYTE_LENGTH] = length;
        row[START..][..rest.len()].copy_from_slice(rest);
        Self { row, sha256 }
    }

    pub(crate) fn of_receipts(pointer: Pointer, lowest_sequence: i64, highest_sequence: i64) -> Self {
        Self::new(pointer, &[lowest_sequence, highest_sequence])
    }

    pub(crate) fn of_samples(pointer: Pointer, summary: &Summary, is_table: bool) -> Self {
        let Summary { span, first_position, last_position, totals } = summary;
        let mut listing =
            Self::new(pointer, &[span.start.millis(), span.length(), *first_position, *last_position]);
        let columns_of = |Mean { covered, sum }| {
            // The covered time is stored as 1 + what is missing, which seldom changes from one row to the next.
            let missing = if covered == 0 { 0 } else { 1 + span.length() - covered };
            [missing, sum as i64, (sum >> 64) as i64]
        };
        let means = [
            totals.utilization,
            totals.energy,
            totals.memory_used_mib,
            totals.sm_activity,
            totals.tensor_activity,
        ]
        .map(columns_of);
        let rest = [
            totals.memory_peak_mib.into(),
            totals.invalid_count.cast_signed(),
            totals.disputed,
            is_table.into(),
        ];
        listing.row[MEANS..STREAM].copy_from_slice(&[means.as_flattened(), &rest].concat());
        listing
    }

    /// In a directory, the index of its GPU or stream. In a catalog, that of its segment.
    pub(crate) fn owner(&self) -> usize {
        self.row[OWNER] as usize
    }

    pub(crate) fn owned_by(mut self, owner: usize) -> Self {
        self.row[OWNER] = owner as i64;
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
        Pointer { offset: self.row[OFFSET], length: self.row[BYTE_LENGTH], sha256: self.sha256 }
    }

    pub(crate) fn sequences(&self) -> std::ops::RangeInclusive<i64> {
        self.row[LOWEST_SEQUENCE]..=self.row[HIGHEST_SEQUENCE]
    }

    pub(crate) fn is_table(&self) -> bool {
        self.row[KIND] != 0
    }

    pub(crate) fn span(&self) -> Span {
        let start = self.row[START];
        Span::new(Instant::EPOCH + start, Instant::EPOCH + start.wrapping_add(self.row[DURATION]))
    }

    pub(crate) fn summary(&self) -> Summary {
        let row = &self.row;
        let [utilization, energy, memory_used_mib, sm_activity, tensor_activity] =
            std::array::from_fn(|index| {
                let [missing, low, high] = std::array::from_fn(|at| row[MEANS + 3 * index + at]);
                let covered =
                    if missing == 0 { 0 } else { row[DURATION].wrapping_sub(missing).wrapping_add(1) };
                Mean { covered, sum: i128::from(high) << 64 | i128::from(low.cast_unsigned()) }
            });
        Summary {
            span: self.span(),
            first_position: row[FIRST_POSITION],
            last_position: row[LAST_POSITION],
            totals: Totals {
                utilization,
                sm_activity,
                tensor_activity,
                memory_used_mib,
                memory_peak_mib: row[MEMORY_PEAK] as u32,
                energy,
                invalid_count: row[INVALID_COUNT].cast_unsigned(),
                disputed: row[DISPUTED],
            },
        }
    }
}

pub(crate) fn encode<'a>(listings: impl IntoIterator<Item = &'a Listing>) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut previous = [0; COLUMN_COUNT];
    for Listing { row, sha256 } in listings {
        deltas::put_row(&mut bytes, &mut previous, row);
        bytes.extend(sha256);
    }
    bytes
}

/// Shows `see` each listing in turn. `None` if the bytes are not a list of listings.
pub(crate) fn visit(mut bytes: &[u8], mut see: impl FnMut(&Listing)) -> Option<()> {
    let mut listing = Listing::default();
    while !bytes.is_empty() {
        deltas::take_row(&mut bytes, &mut listing.row)?;
        let (sha256, rest) = bytes.split_first_chunk()?;
        listing.sha256 = *sha256;
        bytes = rest;
        see(&listing);
    }
    Some(())
}

pub(crate) fn decode(bytes: &[u8]) -> Option<Vec<Listing>> {
    let mut listings = Vec::new();
    visit(bytes, |listing| listings.push(*listing))?;
    Some(listings)
}
