//! Streamed batches: stored once, together with the record that says so.

use std::collections::HashMap;

use gpuledger_api::store::LoggedBatches;
use gpuledger_core::{Instant, StreamId};
use gpuledger_frames::Magic;
use prost::Message;

use crate::catalog::Subject;
use crate::head::Receipt;
use crate::keyed_file::key_of;
use crate::listings::{Listing, Pointer};
use crate::packed::{PackedBatch, PackedSamples, Said};
use crate::segment::read_receipts;
use crate::state::Writers;
use crate::store::Store;
use crate::write::Plan;
use crate::{Error, Ledger, Position, Result};

pub(crate) const LOG_MAGIC: Magic = *b"GLSMPL01";
/// The actor of the facts that streamed samples cause, where their sender is not known.
const COLLECTOR: &str = "collector";
const STREAMS_REMEMBERED_MAX: usize = 500_000;

/// Each holds the position of the batch that stands under that id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    /// On disk; safe to acknowledge.
    New(Position),
    /// Seen before with the same samples, so nothing is counted twice.
    Duplicate(Position),
    /// Seen before with other samples; the first stands.
    Conflict(Position),
}

/// What a batch's id was first used for.
#[derive(Clone, Copy)]
enum First {
    Stored(Receipt),
    /// The index among the new batches of this call.
    New(usize),
}

type Verdict = fn(Position) -> Appended;

/// The page of receipts that was read last, with its segment. A repeat seldom comes alone.
type LastPage = Option<((usize, Pointer), Vec<Receipt>)>;

impl Ledger {
    /// Stores the new ones among `batches` with one sync. After an error, none of them is stored.
    pub fn append(&self, batches: Vec<PackedBatch>, now: Instant) -> Result<Vec<Appended>> {
        let mut writers = self.writers()?;
        let (store, mut last_page) = (self.store(), None);
        let mut new: Vec<PackedBatch> = Vec::with_capacity(batches.len());
        let mut new_by_id: HashMap<(StreamId, i64), usize> = HashMap::with_capacity(batches.len());
        let mut verdicts: Vec<(First, Verdict)> = Vec::with_capacity(batches.len());
        for batch in batches {
            let PackedSamples { stream, sequence, digest, .. } = &batch.samples;
            let id = (stream.clone(), *sequence);
            let earlier = if self.raises_ceiling(&mut writers, &store, stream, *sequence)? {
                None
            } else if let Some(index) = new_by_id.get(&id) {
                Some((First::New(*index), new[*index].samples.digest))
            } else {
                self.receipt(&store, stream, *sequence, &mut last_page)?
                    .map(|it| (First::Stored(it), it.digest))
            };
            verdicts.push(match earlier {
                Some((first, stored)) if stored == *digest => (first, Appended::Duplicate),
                Some((first, _)) => (first, Appended::Conflict),
                None => {
                    new_by_id.insert(id, new.len());
                    new.push(batch);
                    (First::New(new.len() - 1), Appended::New)
                }
            });
        }
        let first_position = if new.is_empty() { 0 } else { self.log(&mut writers, new, now)? };
        if writers.ceilings.len() > STREAMS_REMEMBERED_MAX {
            writers.ceilings.clear();
        }
        let position = |first: First| match first {
            First::Stored(receipt) => receipt.position,
            First::New(index) => first_position + index as Position,
        };
        Ok(verdicts.into_iter().map(|(first, verdict)| verdict(position(first))).collect())
    }

    /// Whether `sequence` is above all that `stream` has sent, which shows it new without a search.
    fn raises_ceiling(
        &self,
        writers: &mut Writers,
        store: &Store,
        stream: &StreamId,
        sequence: i64,
    ) -> Result<bool> {
        if let Some(ceiling) = writers.ceilings.get_mut(stream) {
            return Ok(std::mem::replace(ceiling, sequence.max(*ceiling)) < sequence);
        }
        let logged = store
            .heads()
            .filter_map(|it| it.read().stream(stream)?.receipts.iter().map(|it| it.sequence).max());
        let mut ceiling = logged.max().unwrap_or(-1);
        self.visit_pages(store, stream, |_, page| ceiling = ceiling.max(*page.sequences().end()))?;
        writers.ceilings.insert(stream.clone(), ceiling.max(sequence));
        Ok(ceiling < sequence)
    }

    fn log(&self, writers: &mut Writers, new: Vec<PackedBatch>, now: Instant) -> Result<Position> {
        // First, so that no stored sample is ever without its GPU.
        for alike in new.chunk_by(|a, b| a.described.actor == b.described.actor) {
            let mut plan = Plan::new(self);
            alike.iter().try_for_each(|batch| plan.learn_from(&batch.described, now))?;
            plan.commit(writers, (alike[0].described.actor.as_deref().unwrap_or(COLLECTOR), now))?;
        }
        let (first_position, recorded) = (self.position() + 1, self.state.read().recorded.max(now));
        let batches = new.iter().map(|batch| writers.said.write(&batch.samples)).collect();
        let frame =
            LoggedBatches { first_position, record_time_ms: recorded.millis(), batches }.encode_to_vec();
        writers.log.append(&frame).inspect_err(|_| writers.said = Said::default())?;
        let taken = self.store().take_frame(
            new.into_iter().map(|it| it.samples),
            (first_position, recorded),
            frame.len(),
        );
        let last_position = taken.ok_or_else(|| Error::Index("a batch cannot be read back".to_owned()))?;
        self.state.write().advance(last_position, recorded);
        Ok(first_position)
    }

    /// Where the batch with this id was recorded, if it was.
    pub fn find_batch(&self, stream: &StreamId, sequence: i64) -> Result<Option<Position>> {
        Ok(self.receipt(&self.store(), stream, sequence, &mut None)?.map(|receipt| receipt.position))
    }

    /// Shows `see` each sealed page of the stream's receipts, with its segment.
    fn visit_pages(
        &self,
        store: &Store,
        stream: &StreamId,
        mut see: impl FnMut(usize, &Listing),
    ) -> Result<()> {
        let key = key_of(stream.as_str());
        (store.catalogs.iter().filter(|catalog| catalog.last_position > 0)).try_for_each(|catalog| {
            catalog
                .visit(&self.folder, Subject::Receipts, key, |page| see(catalog.first + page.owner(), page))
        })
    }

    fn receipt(
        &self,
        store: &Store,
        stream: &StreamId,
        sequence: i64,
        last: &mut LastPage,
    ) -> Result<Option<Receipt>> {
        if let Some(receipt) = store.heads().find_map(|head| head.read().stream(stream)?.receipt(sequence)) {
            return Ok(Some(receipt));
        }
        let mut pages = Vec::new();
        self.visit_pages(store, stream, |segment, page| {
            pages.extend(page.sequences().contains(&sequence).then(|| (segment, page.pointer())));
        })?;
        for page @ (segment, pointer) in pages {
            if last.as_ref().is_none_or(|(held, _)| *held != page) {
                *last = Some((
                    page,
                    self.files.read((segment, &store.segments[segment]), pointer, read_receipts)?,
                ));
            }
            if let Some(receipt) = last.iter().flat_map(|it| &it.1).find(|it| it.sequence == sequence) {
                return Ok(Some(*receipt));
            }
        }
        Ok(None)
    }
}

impl Store {
    /// Takes in one frame of a sample log, of `length` bytes. Returns its last position.
    pub(crate) fn take_frame(
        &self,
        batches: impl Iterator<Item = PackedSamples>,
        (first_position, recorded): (Position, Instant),
        length: usize,
    ) -> Option<Position> {
        let (mut head, mut position) = (self.head.write(), first_position.checked_sub(1)?);
        for batch in batches {
            position = position.checked_add(1)?;
            head.insert(batch, position)?;
        }
        head.clock.push((position, recorded));
        head.logged_bytes += length;
        Some(position)
    }
}
