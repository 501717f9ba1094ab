//! A GPU's samples within some spans, and no others, in the form that a bundle holds. What lies
//! whole within a span is named by the hash that it already has, so a close need not read it.

use std::collections::VecDeque;

use gpuledger_api::store::piece::Content as Piece;
use gpuledger_core::{GpuId, Sample, Span, SpanSet, Totals};
use gpuledger_proof::Hash;
use sha2::{Digest, Sha256};

use super::reader::SampleReader;
use super::scan::{Content, Scan};
use super::search::{Found, first_reached};
use crate::codec::{BLOCK_SAMPLES_MAX, Rows, listings, span_of};
use crate::error::{Error, Result};

// These tags go before each piece's hash in the hash of a GPU's samples.
const TABLE: &[u8] = b"T";
const BLOCK: &[u8] = b"B";

/// Packs the rows that `spans` reach into new blocks.
fn extracts(mut rows: Rows, spans: &[Span]) -> Vec<Vec<u8>> {
    let mut ranges: Vec<std::ops::Range<usize>> = Vec::new();
    if rows.is_orderly() {
        for range in spans.iter().map(|span| rows.reached(*span)).filter(|range| !range.is_empty()) {
            match ranges.last_mut().filter(|last| last.end >= range.start) {
                Some(last) => last.end = range.end,
                None => ranges.push(range),
            }
        }
    } else {
        rows = rows.iter().filter(|row| first_reached(span_of(row), spans).is_some()).collect();
        ranges.push(0..rows.len());
    }
    rows.forget_batches();

    let mut blocks = Vec::new();
    for range in ranges {
        for start in range.clone().step_by(BLOCK_SAMPLES_MAX) {
            blocks.push(rows.pack(start..range.end.min(start + BLOCK_SAMPLES_MAX)));
        }
    }
    blocks
}

fn hash_pieces(found: Found, spans: &[Span], hasher: &mut Sha256) {
    let mut add = |tag: &[u8], sha256: &[u8]| {
        hasher.update(tag);
        hasher.update(sha256);
    };
    match found {
        Found::Whole(part, _) => match &part.content {
            Content::Table(table) => add(TABLE, &table.pointer.sha256),
            Content::Block(block) => add(BLOCK, &block.pointer.sha256),
            _ => {}
        },
        Found::Cut(rows) => {
            for block in extracts(rows, spans) {
                add(BLOCK, &Sha256::digest(block));
            }
        }
    }
}

impl SampleReader<'_> {
    /// Whether samples that are in no segment yet may bear on `spans`.
    pub fn has_unsealed(self, gpu: &GpuId, spans: &SpanSet) -> Result<bool> {
        let parts = Scan::new(self, gpu).logged(|_| true)?;
        let unsealed = parts.iter().map(|part| part.summary.span).reduce(Span::hull);
        Ok(unsealed.zip(spans.hull()).is_some_and(|(unsealed, wanted)| unsealed.overlaps(wanted)))
    }

    /// The hash of [`Self::pieces`]. A seal can change it for as long as [`Self::has_unsealed`] holds.
    pub fn samples_sha256(self, gpu: &GpuId, spans: &SpanSet) -> Result<Hash> {
        let spans = Vec::from_iter(spans.iter());
        let mut hasher = Sha256::new();
        Scan::new(self, gpu).find(&spans, |found| {
            hash_pieces(found, &spans, &mut hasher);
            Ok::<(), Error>(())
        })?;
        Ok(hasher.finalize().into())
    }

    /// [`Self::totals`] and [`Self::samples_sha256`] from one reading of the samples.
    pub fn totals_and_sha256(self, gpu: &GpuId, spans: &SpanSet) -> Result<(Vec<Totals>, Hash)> {
        let spans = Vec::from_iter(spans.iter());
        let mut totals = vec![Totals::default(); spans.len()];
        let mut hasher = Sha256::new();
        Scan::new(self, gpu).find(&spans, |found| {
            found.add_to(&spans, &mut totals);
            hash_pieces(found, &spans, &mut hasher);
            Ok::<(), Error>(())
        })?;
        Ok((totals, hasher.finalize().into()))
    }

    /// Hands over the samples within `spans`, as the tables and blocks that a bundle holds.
    pub fn pieces<E: From<Error>>(
        self,
        gpu: &GpuId,
        spans: &SpanSet,
        mut take: impl FnMut(Piece) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let spans = Vec::from_iter(spans.iter());
        let scan = Scan::new(self, gpu);
        let read_bytes = |segment, pointer| scan.read(segment, pointer, |bytes| Some(bytes.to_vec()));
        scan.find(&spans, |found| {
            match found {
                Found::Whole(part, _) => match &part.content {
                    Content::Table(table) => {
                        take(Piece::Table(read_bytes(table.segment, table.pointer)?))?;
                        for block in scan.read(table.segment, table.pointer, listings::decode)? {
                            take(Piece::Block(read_bytes(table.segment, block.pointer())?))?;
                        }
                    }
                    Content::Block(block) => take(Piece::Block(read_bytes(block.segment, block.pointer)?))?,
                    _ => {}
                },
                Found::Cut(rows) => {
                    for block in extracts(rows, &spans) {
                        take(Piece::Block(block))?;
                    }
                }
            }
            Ok(())
        })
    }
}

/// Reads one GPU's pieces back, trusting nothing in them.
#[derive(Default)]
pub struct PieceReader {
    hasher: Sha256,
    /// The hashes of the blocks that the last table still awaits.
    awaited: VecDeque<Hash>,
}

impl PieceReader {
    /// The piece's samples, or `None` if it is malformed or out of place.
    pub fn read(&mut self, piece: &Piece) -> Option<Vec<Sample>> {
        let rows = match (piece, self.awaited.pop_front()) {
            (Piece::Block(bytes), Some(awaited)) => {
                Rows::unpack_checked(bytes).filter(|_| *Sha256::digest(bytes) == awaited)?
            }
            (Piece::Table(_), Some(_)) => return None,
            (Piece::Table(bytes), None) => {
                self.hasher.update([TABLE, &Sha256::digest(bytes)].concat());
                self.awaited = listings::decode(bytes)?.iter().map(|block| block.pointer().sha256).collect();
                Rows::default()
            }
            (Piece::Block(bytes), None) => {
                self.hasher.update([BLOCK, &Sha256::digest(bytes)].concat());
                Rows::unpack_checked(bytes)?
            }
        };
        Some(rows.samples())
    }

    /// Whether the pieces that were read are exactly those that `samples_sha256` commits to.
    pub fn matches(self, samples_sha256: &[u8]) -> bool {
        self.awaited.is_empty() && *self.hasher.finalize() == *samples_sha256
    }
}
