//! A GPU's samples within some spans, and no others, in the form that a bundle holds. What lies
//! whole within a span is named by the hash that it already has, so a close need not read it.

use std::collections::VecDeque;

use gpuledger_api::store::BlockTable;
use gpuledger_api::store::piece::Content as Piece;
use gpuledger_core::{GpuId, Sample, Span, SpanSet};
use gpuledger_proof::Hash;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::blocks::{BLOCK_SAMPLES_MAX, Row, checked_rows, from_row, to_row};
use crate::query::{Content, Found, first_reached};
use crate::{Error, Result, Snapshot, columns};

const TABLE: &[u8] = b"T";
const BLOCK: &[u8] = b"B";
const EXTRACT: &[u8] = b"X";

/// Of the numbers, since another version of zstd may pack them differently.
fn rows_sha256(rows: &[Row]) -> Hash {
    rows.iter()
        .fold(Sha256::new(), |hasher, row| hasher.chain_update(row.map(i64::to_le_bytes).as_flattened()))
        .finalize()
        .into()
}

fn extract(samples: &[Sample], spans: &[Span]) -> Vec<Row> {
    samples.iter().filter(|it| first_reached(it.span, spans).is_some()).map(|it| to_row(it, 0)).collect()
}

impl Snapshot<'_> {
    pub(crate) fn samples_sha256(&self, gpu: &GpuId, spans: &SpanSet) -> Result<Hash> {
        let (spans, mut hasher) = (Vec::from_iter(spans.iter()), Sha256::new());
        self.find(gpu, &spans, |found| {
            match found {
                Found::Whole(part, _) => match &part.content {
                    Content::Run(_, Some(table)) => hasher.update([TABLE, &table.sha256].concat()),
                    Content::Block(_, Some(block)) => hasher.update([BLOCK, &block.sha256].concat()),
                    _ => {}
                },
                Found::Cut(samples) => {
                    for rows in extract(&samples, &spans).chunks(BLOCK_SAMPLES_MAX) {
                        hasher.update([EXTRACT, &rows_sha256(rows)].concat());
                    }
                }
            }
            Ok::<(), Error>(())
        })?;
        Ok(hasher.finalize().into())
    }

    pub fn pieces<E: From<Error>>(
        &self,
        gpu: &GpuId,
        spans: &SpanSet,
        mut take: impl FnMut(Piece) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let spans = Vec::from_iter(spans.iter());
        self.find(gpu, &spans, |found| match found {
            Found::Whole(part, _) => match &part.content {
                Content::Run(source, table) => {
                    let file = &source.segment.file;
                    take(Piece::Table(file.bytes(table.as_ref())?))?;
                    let BlockTable { blocks } = file.message(table.as_ref())?;
                    blocks
                        .iter()
                        .try_for_each(|block| take(Piece::Block(file.bytes(block.columns.as_ref())?)))
                }
                Content::Block(source, block) => {
                    take(Piece::Block(source.segment.file.bytes(block.as_ref())?))
                }
                Content::Samples(_) => Ok(()),
            },
            Found::Cut(samples) => extract(&samples, &spans)
                .chunks(BLOCK_SAMPLES_MAX)
                .try_for_each(|rows| take(Piece::Extract(columns::pack(rows.iter().copied())))),
        })
    }
}

/// Reads one GPU's pieces back, trusting nothing in them.
#[derive(Default)]
pub struct PieceReader {
    hasher: Sha256,
    /// The hashes of the blocks that the last table still awaits.
    awaited: VecDeque<Vec<u8>>,
}

impl PieceReader {
    /// The piece's samples, or `None` if it is malformed or out of place.
    pub fn read(&mut self, piece: &Piece) -> Option<Vec<Sample>> {
        let rows = match (piece, self.awaited.pop_front()) {
            (Piece::Block(bytes), Some(awaited)) => {
                checked_rows(bytes).filter(|_| *Sha256::digest(bytes) == *awaited)?
            }
            (_, Some(_)) => return None,
            (Piece::Table(bytes), None) => {
                self.hasher.update([TABLE, &Sha256::digest(bytes)].concat());
                let blocks = BlockTable::decode(bytes.as_slice()).ok()?.blocks.into_iter();
                self.awaited = blocks.map(|block| block.columns.unwrap_or_default().sha256).collect();
                Vec::new()
            }
            (Piece::Block(bytes), None) => {
                self.hasher.update([BLOCK, &Sha256::digest(bytes)].concat());
                checked_rows(bytes)?
            }
            (Piece::Extract(bytes), None) => checked_rows(bytes)
                .inspect(|rows| self.hasher.update([EXTRACT, &rows_sha256(rows)].concat()))?,
        };
        Some(rows.into_iter().map(|row| from_row(row).0).collect())
    }

    /// Whether the pieces were all of those with this hash.
    pub fn matches(self, samples_sha256: &[u8]) -> bool {
        self.awaited.is_empty() && *self.hasher.finalize() == *samples_sha256
    }
}
