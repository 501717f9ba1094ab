//! Finds one GPU's runs and blocks as they were at one position, and decodes them on demand.

use std::sync::Arc;

use gpuledger_core::facts::FactName;
use gpuledger_core::{GpuId, Span};

use super::reader::SampleReader;
use crate::catalog::{Catalog, Key, Subject, key_of};
use crate::codec::{
    Listing, Pointer, RECEIPTS_PER_PAGE, Row, Rows, Summary, listings, read_receipts, span_of,
};
use crate::error::{Error, Result};
use crate::head::SharedHead;
use crate::position::Position;
use crate::store::Layout;

/// Where a table or a block is in the segments.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub(crate) segment: usize,
    pub(crate) pointer: Pointer,
    /// The key of the stream that sent the samples, or 0 for an import.
    stream: Key,
}

/// A head, and the index in it of the stream whose receipts give the samples' positions.
type Sender = (SharedHead, usize);

/// Where the samples of a part are.
#[derive(Clone)]
pub(crate) enum Content {
    /// A table of blocks in a segment.
    Table(Stored),
    /// A block in a segment.
    Block(Stored),
    /// A full block in a head.
    Held(Arc<[u8]>, Sender),
    /// The rows in a head that do not fill a block yet. Its summary has no totals.
    Tail(Vec<u8>, Sender),
    /// The rows of a block that had been recorded by the reader's position. Its summary's totals do not apply.
    Seen(Vec<(Position, Row)>),
}

/// Some of one GPU's samples. Among samples of one position, a lower `order` was recorded first.
#[derive(Clone)]
pub(crate) struct Part {
    pub(crate) summary: Summary,
    order: (usize, i64),
    pub(crate) content: Content,
}

impl Part {
    fn stored(segment: usize, stream: Key, listing: &Listing) -> Self {
        let stored = Stored { segment, pointer: listing.pointer(), stream };
        let content = if listing.is_table() { Content::Table(stored) } else { Content::Block(stored) };
        Self { summary: listing.summary(), order: (segment, stored.pointer.offset), content }
    }

    pub(super) fn has_totals(&self) -> bool {
        matches!(self.content, Content::Table(_) | Content::Block(_) | Content::Held(..))
    }
}

/// One reader's search for one GPU's samples. Its parts hold only samples that the reader may see.
pub(crate) struct Scan<'a> {
    reader: SampleReader<'a>,
    pub(crate) layout: Arc<Layout>,
    gpu: &'a GpuId,
    key: Key,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(reader: SampleReader<'a>, gpu: &'a GpuId) -> Self {
        Self { reader, layout: reader.store.layout(), gpu, key: key_of(gpu.as_str()) }
    }

    /// The runs that overlap `within`, of the streams and of the imports that stand.
    pub(crate) fn runs(&self, within: Span) -> Result<Vec<Part>> {
        let mut parts = self.logged(|summary| summary.span.overlaps(within))?;
        for catalog in self.layout.catalogs.iter().filter(|catalog| catalog.span.overlaps(within)) {
            self.sealed(catalog, within, |import| self.stands(import), &mut parts)?;
        }
        Ok(parts)
    }

    /// Whether the import's fact is in the reader's book, so that its samples count.
    pub(super) fn stands(&self, import: &FactName) -> bool {
        self.reader.book.get(import).is_some()
    }

    /// The `wanted` parts among the unsealed samples.
    pub(crate) fn logged(&self, wanted: impl Fn(&Summary) -> bool) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        let wanted = |summary: &Summary| summary.first_position <= self.reader.position && wanted(summary);
        for head in self.layout.heads() {
            for run in head.read().runs_of(self.gpu) {
                let sender = || (head.clone(), run.stream);
                let mut add = |summary, content| {
                    parts.push(Part { summary, order: (usize::MAX, parts.len() as i64), content });
                };
                for block in run.samples.blocks.iter().filter(|block| wanted(&block.summary)) {
                    add(block.summary, Content::Held(block.bytes.clone(), sender()));
                }
                if let Some((summary, bytes)) = run.samples.tail()
                    && wanted(&summary)
                {
                    add(summary, Content::Tail(bytes.to_vec(), sender()));
                }
            }
        }
        self.trim(&mut parts)?;
        Ok(parts)
    }

    /// Adds the runs in `catalog` that overlap `within`. `counts` says which imports to include.
    pub(super) fn sealed(
        &self,
        catalog: &Catalog,
        within: Span,
        counts: impl Fn(&FactName) -> bool,
        parts: &mut Vec<Part>,
    ) -> Result<()> {
        catalog.visit(&self.reader.store.folder, Subject::Runs, self.key, |listing| {
            let is_known = catalog.segments.get(listing.owner()).is_some_and(|segment| {
                segment
                    .import
                    .as_ref()
                    .is_none_or(|import| segment.position <= self.reader.position && counts(import))
            });
            if is_known && listing.span().overlaps(within) {
                parts.push(Part::stored(catalog.first + listing.owner(), listing.stream(), listing));
            }
        })?;
        self.trim(parts)
    }

    /// Takes out what was recorded after the reader's position.
    fn trim(&self, parts: &mut Vec<Part>) -> Result<()> {
        let position = self.reader.position;
        let mut mixed: Vec<Part> =
            parts.extract_if(.., |part| part.summary.last_position > position).collect();
        while let Some(part) = mixed.pop() {
            match part.content {
                _ if part.summary.first_position > position => {}
                _ if part.summary.last_position <= position => parts.push(part),
                Content::Table(_) => self.add_blocks(part, |_| true, &mut mixed)?,
                _ => {
                    let mut seen = self.placed_rows(&part)?;
                    seen.retain(|(recorded, _)| *recorded <= position);
                    let span =
                        seen.iter().map(|(_, row)| span_of(row)).reduce(Span::hull).unwrap_or_default();
                    let last_position = seen.last().map_or(0, |(recorded, _)| *recorded);
                    let summary = Summary { span, last_position, ..part.summary };
                    parts.push(Part { summary, content: Content::Seen(seen), ..part });
                }
            }
        }
        Ok(())
    }

    pub(crate) fn read<T>(
        &self,
        segment: usize,
        pointer: Pointer,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T> {
        self.reader.store.files.read(segment, &self.layout.segments[segment], pointer, decode)
    }

    /// Adds the blocks of a table whose spans are `wanted`, or any other part as it is.
    pub(crate) fn add_blocks(
        &self,
        run: Part,
        wanted: impl Fn(Span) -> bool,
        blocks: &mut Vec<Part>,
    ) -> Result<()> {
        match run.content {
            Content::Table(Stored { segment, pointer, stream }) => {
                let table = self.read(segment, pointer, listings::decode)?;
                let listings = table.iter().filter(|listing| wanted(listing.span()));
                blocks.extend(listings.map(|listing| Part::stored(segment, stream, listing)));
            }
            _ => blocks.push(run),
        }
        Ok(())
    }

    /// Decodes the rows of `block`, which must not be a table.
    pub(crate) fn rows(&self, block: &Part) -> Result<Rows> {
        match &block.content {
            Content::Table(stored) | Content::Block(stored) => {
                self.read(stored.segment, stored.pointer, Rows::unpack)
            }
            Content::Held(bytes, _) => {
                Rows::unpack(bytes).ok_or_else(|| Error::Derived("a block in memory is garbled".to_owned()))
            }
            Content::Tail(bytes, _) => Ok(Rows::decode(bytes)),
            Content::Seen(seen) => Ok(seen.iter().map(|(_, row)| *row).collect()),
        }
    }

    /// The rows of `block`, each with the position at which it was recorded.
    pub(super) fn placed_rows(&self, block: &Part) -> Result<Vec<(Position, Row)>> {
        let rows = self.rows(block)?;
        let batches = rows.batches().iter().map(|batch| *batch as usize);
        let positions: Option<Vec<Position>> = match &block.content {
            Content::Seen(seen) => return Ok(seen.clone()),
            Content::Held(_, (head, stream)) | Content::Tail(_, (head, stream)) => {
                let receipts = &head.read().streams[*stream].receipts;
                batches.map(|batch| Some(receipts.get(batch)?.position)).collect()
            }
            Content::Table(stored) | Content::Block(stored) if stored.stream == 0 => {
                Some(vec![self.layout.segments[stored.segment].position; rows.len()])
            }
            Content::Table(stored) | Content::Block(stored) => self.positions(stored, rows.batches())?,
        };
        let positions =
            positions.ok_or_else(|| Error::Derived("a sample's batch has no receipt".to_owned()))?;
        Ok(positions.into_iter().zip(rows.iter()).collect())
    }

    /// The position of each of `batches`, from the receipts in the block's segment. `None` if one is missing.
    fn positions(&self, block: &Stored, batches: &[i64]) -> Result<Option<Vec<Position>>> {
        let catalog = self.layout.catalog_of(block.segment);
        let mut pages = Vec::new();
        catalog.visit(&self.reader.store.folder, Subject::Receipts, block.stream, |page| {
            if catalog.first + page.owner() == block.segment {
                pages.push(page.pointer());
            }
        })?;

        let page_of = |batch: &i64| *batch as usize / RECEIPTS_PER_PAGE;
        let mut positions = Vec::new();
        for of_one_page in batches.chunk_by(|a, b| page_of(a) == page_of(b)) {
            let Some(page) = pages.get(page_of(&of_one_page[0])) else { return Ok(None) };
            let receipts = self.read(block.segment, *page, read_receipts)?;
            let position_of = |batch: &i64| Some(receipts.get(*batch as usize % RECEIPTS_PER_PAGE)?.position);
            positions.extend(of_one_page.iter().map(position_of));
        }
        Ok(positions.into_iter().collect())
    }

    /// The samples of `blocks`, in the order recorded.
    pub(super) fn merged_rows(&self, blocks: &mut [Part]) -> Result<Rows> {
        if let [only] = blocks {
            return self.rows(only);
        }
        Ok(self.in_order_recorded(blocks)?.into_iter().map(|(_, row)| row).collect())
    }

    /// The rows of `blocks` with their positions, in the order recorded.
    pub(crate) fn in_order_recorded(&self, blocks: &mut [Part]) -> Result<Vec<(Position, Row)>> {
        blocks.sort_by_key(|block| block.order);
        let mut all = Vec::new();
        for block in blocks {
            all.extend(self.placed_rows(block)?);
        }
        all.sort_by_key(|(position, _)| *position);
        Ok(all)
    }
}
