//! Finds what a batch's id was first used for. A repeat is compared with the stored samples
//! themselves: a digest of each batch would take a sixth of the disk.

use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_core::{Book, GpuId, Span, StreamId};

use crate::catalog::{Subject, key_of};
use crate::codec::{
    BATCH, Listing, PackedSamples, Pointer, Receipt, Row, RowCoder, read_receipts, shape_of, span_of,
};
use crate::error::Result;
use crate::position::Position;
use crate::read::{Part, SampleReader, Scan};
use crate::store::{Layout, SampleStore};

const GPUS_KEPT_MAX: usize = 256;

/// Looks up stored batches by their id. It keeps what it read last, since a repeat seldom comes alone.
pub(super) struct StoredBatches<'a> {
    store: &'a SampleStore,
    layout: Arc<Layout>,
    /// The last position that was given out.
    position: Position,
    /// An empty book, so that no import counts.
    book: Book,
    /// The page of receipts that was read last.
    page: Option<ReceiptPage>,
    /// The rows that were read last for each GPU, in order of position.
    rows: HashMap<GpuId, Vec<(Position, Row)>>,
}

struct ReceiptPage {
    segment: usize,
    pointer: Pointer,
    receipts: Vec<Receipt>,
}

impl<'a> StoredBatches<'a> {
    pub(super) fn new(store: &'a SampleStore, position: Position) -> Self {
        Self {
            store,
            layout: store.layout(),
            position,
            book: Book::default(),
            page: None,
            rows: HashMap::default(),
        }
    }

    /// Shows `see` each sealed page of the stream's receipts, with its segment.
    fn visit_pages(&self, stream: &StreamId, mut see: impl FnMut(usize, &Listing)) -> Result<()> {
        let key = key_of(stream.as_str());
        for catalog in self.layout.catalogs.iter().filter(|catalog| catalog.last_position > 0) {
            catalog.visit(&self.store.folder, Subject::Receipts, key, |page| {
                see(catalog.first + page.owner(), page)
            })?;
        }
        Ok(())
    }

    /// The highest sequence that the stream has stored, or -1 if it has stored nothing.
    pub(super) fn highest_sequence(&self, stream: &StreamId) -> Result<i64> {
        let logged = self.layout.heads().filter_map(|head| {
            head.read().stream(stream)?.receipts.iter().map(|receipt| receipt.sequence).max()
        });
        let mut highest = logged.max().unwrap_or(-1);
        self.visit_pages(stream, |_, page| highest = highest.max(*page.sequences().end()))?;
        Ok(highest)
    }

    pub(super) fn receipt(&mut self, stream: &StreamId, sequence: i64) -> Result<Option<Receipt>> {
        if let Some(receipt) =
            self.layout.heads().find_map(|head| head.read().stream(stream)?.receipt(sequence))
        {
            return Ok(Some(receipt));
        }

        let mut pages = Vec::new();
        self.visit_pages(stream, |segment, page| {
            if page.sequences().contains(&sequence) {
                pages.push((segment, page.pointer()));
            }
        })?;
        for (segment, pointer) in pages {
            if self.page.as_ref().is_none_or(|held| held.segment != segment || held.pointer != pointer) {
                let receipts =
                    self.store.files.read(segment, &self.layout.segments[segment], pointer, read_receipts)?;
                self.page = Some(ReceiptPage { segment, pointer, receipts });
            }
            let mut receipts = self.page.iter().flat_map(|page| &page.receipts);
            if let Some(receipt) = receipts.find(|receipt| receipt.sequence == sequence) {
                return Ok(Some(*receipt));
            }
        }
        Ok(None)
    }

    /// Whether `batch` has exactly the samples that are stored at the receipt's position.
    pub(super) fn is_same(&mut self, batch: &PackedSamples, receipt: Receipt) -> Result<bool> {
        if shape_of(&batch.counts) != receipt.shape {
            return Ok(false);
        }

        let mut by_gpu = HashMap::<&GpuId, Vec<Row>>::default();
        let mut coder = RowCoder::default();
        let mut bytes = &batch.rows[..];
        for (gpu, count) in batch.gpus.iter().zip(batch.counts.iter()).filter(|(_, count)| **count > 0) {
            by_gpu.entry(gpu).or_default().extend((0..*count).filter_map(|_| coder.take(&mut bytes)));
        }

        for (gpu, sent) in by_gpu {
            if self.rows.get(gpu).is_some_and(|kept| has_rows_at(kept, receipt.position, &sent)) {
                continue;
            }
            let span = sent.iter().map(span_of).reduce(Span::hull).unwrap_or_default();
            let stored = self.read(gpu, span, receipt.position)?;
            if !has_rows_at(&stored, receipt.position, &sent) {
                return Ok(false);
            }
            if self.rows.len() >= GPUS_KEPT_MAX {
                self.rows.clear();
            }
            self.rows.insert(gpu.clone(), stored);
        }
        Ok(true)
    }

    /// The rows of the blocks that overlap `span` and may hold samples recorded at `position`.
    fn read(&self, gpu: &GpuId, span: Span, position: Position) -> Result<Vec<(Position, Row)>> {
        let reader = SampleReader { store: self.store, position: self.position, book: &self.book };
        let scan = Scan::new(reader, gpu);
        let mut blocks = Vec::new();
        let may_hold =
            |part: &Part| (part.summary.first_position..=part.summary.last_position).contains(&position);
        for run in scan.runs(span)?.into_iter().filter(may_hold) {
            scan.add_blocks(run, |block_span| block_span.overlaps(span), &mut blocks)?;
        }
        blocks.retain(may_hold);
        let mut rows = scan.in_order_recorded(&mut blocks)?;
        // The rows of a batch that is not stored yet have no batch index.
        for (_, row) in &mut rows {
            row[BATCH] = 0;
        }
        Ok(rows)
    }
}

/// Whether the rows at `position` among the sorted `stored` ones are just those that were `sent`.
fn has_rows_at(stored: &[(Position, Row)], position: Position, sent: &[Row]) -> bool {
    let first = stored.partition_point(|(recorded, _)| *recorded < position);
    let at_position = stored[first..].iter().take_while(|(recorded, _)| *recorded == position);
    at_position.map(|(_, row)| row).eq(sent)
}

/// The position of the batch with this id, if one is stored. `latest` is the last position given out.
pub fn find_batch(
    store: &SampleStore,
    latest: Position,
    stream: &StreamId,
    sequence: i64,
) -> Result<Option<Position>> {
    let receipt = StoredBatches::new(store, latest).receipt(stream, sequence)?;
    Ok(receipt.map(|receipt| receipt.position))
}
