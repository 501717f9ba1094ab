//! Finds what a batch's id was first used for. A repeat is compared with the stored samples
//! themselves: a digest of each batch would take a sixth of the disk.

use std::sync::Arc;

use foldhash::HashMap;
use gpuledger_core::{Book, GpuId, Span, StreamId};

use crate::catalog::{Subject, key_of};
use crate::codec::{BATCH, Listing, PackedSamples, Pointer, Receipt, Row, RowCoder, read_receipts, span_of};
use crate::error::Result;
use crate::position::Position;
use crate::read::{Part, SampleReader, Scan};
use crate::store::{Layout, SampleStore};

const GPUS_KEPT_MAX: usize = 256;

/// It keeps what it read last, since a repeat seldom comes alone.
pub(crate) struct StoredBatches<'a> {
    store: &'a SampleStore,
    layout: Arc<Layout>,
    /// The last position that was given out.
    position: Position,
    /// Empty, so that no import counts.
    book: Book,
    page: Option<((usize, Pointer), Vec<Receipt>)>,
    /// In order of position.
    rows: HashMap<GpuId, Vec<(Position, Row)>>,
}

impl<'a> StoredBatches<'a> {
    pub(crate) fn new(store: &'a SampleStore, position: Position) -> Self {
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
        let (folder, key) = (&self.store.folder, key_of(stream.as_str()));
        (self.layout.catalogs.iter().filter(|catalog| catalog.last_position > 0)).try_for_each(|catalog| {
            catalog.visit(folder, Subject::Receipts, key, |page| see(catalog.first + page.owner(), page))
        })
    }

    /// -1 for a stream that has stored nothing.
    pub(crate) fn highest_sequence(&self, stream: &StreamId) -> Result<i64> {
        let logged = self
            .layout
            .heads()
            .filter_map(|it| it.read().stream(stream)?.receipts.iter().map(|it| it.sequence).max());
        let mut highest = logged.max().unwrap_or(-1);
        self.visit_pages(stream, |_, page| highest = highest.max(*page.sequences().end()))?;
        Ok(highest)
    }

    pub(crate) fn receipt(&mut self, stream: &StreamId, sequence: i64) -> Result<Option<Receipt>> {
        if let Some(receipt) =
            self.layout.heads().find_map(|head| head.read().stream(stream)?.receipt(sequence))
        {
            return Ok(Some(receipt));
        }
        let mut pages = Vec::new();
        self.visit_pages(stream, |segment, page| {
            pages.extend(page.sequences().contains(&sequence).then(|| (segment, page.pointer())))
        })?;
        for page @ (segment, pointer) in pages {
            if self.page.as_ref().is_none_or(|(held, _)| *held != page) {
                let files = &self.store.files;
                self.page = Some((
                    page,
                    files.read((segment, &self.layout.segments[segment]), pointer, read_receipts)?,
                ));
            }
            if let Some(receipt) = self.page.iter().flat_map(|it| &it.1).find(|it| it.sequence == sequence) {
                return Ok(Some(*receipt));
            }
        }
        Ok(None)
    }

    /// If all of its samples are at the receipt's position, and there are no more, it is the same.
    pub(crate) fn is_same(&mut self, batch: &PackedSamples, receipt: Receipt) -> Result<bool> {
        if batch.shape() != receipt.shape {
            return Ok(false);
        }
        let (mut by_gpu, mut coder, mut bytes) =
            (HashMap::<&GpuId, Vec<Row>>::default(), RowCoder::default(), &batch.rows[..]);
        for (gpu, count) in batch.gpus.iter().zip(batch.counts.iter()).filter(|it| *it.1 > 0) {
            by_gpu.entry(gpu).or_default().extend((0..*count).filter_map(|_| coder.take(&mut bytes)));
        }
        for (gpu, sent) in by_gpu {
            let holds = |stored: &Vec<(Position, Row)>| {
                let own = &stored[stored.partition_point(|it| it.0 < receipt.position)..];
                own.iter().take_while(|it| it.0 == receipt.position).map(|it| &it.1).eq(&sent)
            };
            if !self.rows.get(gpu).is_some_and(holds) {
                let stored = self.read(
                    gpu,
                    sent.iter().map(span_of).reduce(Span::hull).unwrap_or_default(),
                    receipt.position,
                )?;
                if !holds(&stored) {
                    return Ok(false);
                } else if self.rows.len() >= GPUS_KEPT_MAX {
                    self.rows.clear();
                }
                self.rows.insert(gpu.clone(), stored);
            }
        }
        Ok(true)
    }

    /// The rows of the blocks that hold something of `span` from about `position`.
    fn read(&self, gpu: &GpuId, span: Span, position: Position) -> Result<Vec<(Position, Row)>> {
        let reader = SampleReader { store: self.store, position: self.position, book: &self.book };
        let scan = Scan::new(reader, gpu);
        let mut blocks = Vec::new();
        let may_hold =
            |part: &Part| (part.summary.first_position..=part.summary.last_position).contains(&position);
        for run in scan.runs(span)?.into_iter().filter(may_hold) {
            scan.add_blocks(run, |it| it.overlaps(span), &mut blocks)?;
        }
        blocks.retain(may_hold);
        let mut rows = scan.in_order_recorded(&mut blocks)?;
        rows.iter_mut().for_each(|(_, row)| row[BATCH] = 0);
        Ok(rows)
    }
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
