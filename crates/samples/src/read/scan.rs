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

#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub(crate) segment: usize,
    pub(crate) pointer: Pointer,
    /// 0 for an import.
    stream: Key,
}

/// A stream's receipts in a head.
type Sender = (SharedHead, usize);

#[derive(Clone)]
pub(crate) enum Content {
    Table(Stored),
    Block(Stored),
    Held(Arc<[u8]>, Sender),
    /// These two have no totals in their summary.
    Tail(Vec<u8>, Sender),
    /// What the reader sees of a block that was still being filled.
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

    pub(crate) fn has_totals(&self) -> bool {
        matches!(self.content, Content::Table(_) | Content::Block(_) | Content::Held(..))
    }
}

/// No part that it gives holds a sample that the reader does not see.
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
        let mut parts = self.logged(|it| it.span.overlaps(within))?;
        for catalog in self.layout.catalogs.iter().filter(|it| it.span.overlaps(within)) {
            self.sealed(catalog, within, |import| self.stands(import), &mut parts)?;
        }
        Ok(parts)
    }

    pub(crate) fn stands(&self, import: &FactName) -> bool {
        self.reader.book.get(import).is_some()
    }

    /// Those in memory that are `wanted`.
    pub(crate) fn logged(&self, wanted: impl Fn(&Summary) -> bool) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        let wanted = |it: &Summary| it.first_position <= self.reader.position && wanted(it);
        for head in self.layout.heads() {
            for run in head.read().runs_of(self.gpu) {
                let sender = || (head.clone(), run.stream);
                let blocks = (run.samples.blocks.iter().filter(|it| wanted(&it.summary)))
                    .map(|it| (it.summary, Content::Held(it.bytes.clone(), sender())));
                let tail = run
                    .samples
                    .tail()
                    .filter(|it| wanted(&it.0))
                    .map(|it| (it.0, Content::Tail(it.1.to_vec(), sender())));
                for (summary, content) in blocks.chain(tail) {
                    parts.push(Part { summary, order: (usize::MAX, parts.len() as i64), content });
                }
            }
        }
        self.trim(&mut parts)?;
        Ok(parts)
    }

    /// Adds the runs in `catalog` that overlap `within`. Of imports, it takes those that `counts`.
    pub(crate) fn sealed(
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
                    .is_none_or(|it| segment.position <= self.reader.position && counts(it))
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
        let mut mixed: Vec<Part> = parts.extract_if(.., |it| it.summary.last_position > position).collect();
        while let Some(part) = mixed.pop() {
            match part.content {
                _ if part.summary.first_position > position => {}
                _ if part.summary.last_position <= position => parts.push(part),
                Content::Table(_) => self.add_blocks(part, |_| true, &mut mixed)?,
                _ => {
                    let mut seen = self.placed_rows(&part)?;
                    seen.retain(|it| it.0 <= position);
                    let span = seen.iter().map(|it| span_of(&it.1)).reduce(Span::hull).unwrap_or_default();
                    let summary =
                        Summary { span, last_position: seen.last().map_or(0, |it| it.0), ..part.summary };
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
        self.reader.store.files.read((segment, &self.layout.segments[segment]), pointer, decode)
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
                blocks.extend(
                    table.iter().filter(|it| wanted(it.span())).map(|it| Part::stored(segment, stream, it)),
                );
            }
            _ => blocks.push(run),
        }
        Ok(())
    }

    /// `block` is no table.
    pub(crate) fn rows(&self, block: &Part) -> Result<Rows> {
        match &block.content {
            Content::Table(it) | Content::Block(it) => self.read(it.segment, it.pointer, Rows::unpack),
            Content::Held(bytes, _) => {
                Rows::unpack(bytes).ok_or_else(|| Error::Derived("a block in memory is garbled".to_owned()))
            }
            Content::Tail(bytes, _) => Ok(Rows::decode(bytes)),
            Content::Seen(seen) => Ok(seen.iter().map(|it| it.1).collect()),
        }
    }

    pub(crate) fn placed_rows(&self, block: &Part) -> Result<Vec<(Position, Row)>> {
        let rows = self.rows(block)?;
        let batches = rows.batches().iter().map(|batch| *batch as usize);
        let positions: Option<Vec<Position>> = match &block.content {
            Content::Seen(seen) => return Ok(seen.clone()),
            Content::Held(_, (head, stream)) | Content::Tail(_, (head, stream)) => {
                let receipts = &head.read().streams[*stream].receipts;
                batches.map(|batch| Some(receipts.get(batch)?.position)).collect()
            }
            Content::Table(it) | Content::Block(it) if it.stream == 0 => {
                Some(vec![self.layout.segments[it.segment].position; rows.len()])
            }
            Content::Table(it) | Content::Block(it) => self.positions(it, rows.batches())?,
        };
        let positions =
            positions.ok_or_else(|| Error::Derived("a sample's batch has no receipt".to_owned()))?;
        Ok(positions.into_iter().zip(rows.iter()).collect())
    }

    fn positions(&self, block: &Stored, batches: &[i64]) -> Result<Option<Vec<Position>>> {
        let (catalog, mut pages, mut positions) =
            (self.layout.catalog_of(block.segment), Vec::new(), Vec::new());
        catalog.visit(&self.reader.store.folder, Subject::Receipts, block.stream, |it| {
            pages.extend((catalog.first + it.owner() == block.segment).then(|| it.pointer()));
        })?;
        let page_of = |batch: &i64| *batch as usize / RECEIPTS_PER_PAGE;
        for alike in batches.chunk_by(|a, b| page_of(a) == page_of(b)) {
            let Some(page) = pages.get(page_of(&alike[0])) else { return Ok(None) };
            let receipts = self.read(block.segment, *page, read_receipts)?;
            positions.extend(
                alike.iter().map(|it| Some(receipts.get(*it as usize % RECEIPTS_PER_PAGE)?.position)),
            );
        }
        Ok(positions.into_iter().collect())
    }

    /// The samples of `blocks`, in the order recorded.
    pub(crate) fn merged_rows(&self, blocks: &mut [Part]) -> Result<Rows> {
        if let [only] = blocks {
            return self.rows(only);
        }
        Ok(self.in_order_recorded(blocks)?.into_iter().map(|(_, row)| row).collect())
    }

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
