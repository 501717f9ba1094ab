//! Turns the sample logs into a segment, while batches go on arriving.

use std::sync::Arc;

use gpuledger_api::store::segment::Origin;
use gpuledger_api::store::{SealedLog, Segment};
use gpuledger_core::Instant;

use crate::journal::Record;
use crate::open::remove_logs_through;

use crate::segment::SegmentWriter;
use crate::store::Frozen;
use crate::{Ledger, OWN_ACTOR, Position, Result, columns};

impl Ledger {
    /// How many segments' worth of samples wait in memory. From 1, a seal is due.
    pub fn seal_backlog(&self) -> usize {
        let store = self.store();
        usize::from(store.frozen.is_some()) + store.head.read().segments_due(self.options.segment_samples)
    }

    /// After an error or a crash at any point, the samples are still in their logs.
    pub fn seal(&self, now: Instant) -> Result<()> {
        self.seal_through(self.position(), now)
    }

    /// Makes the journal commit to every sample up to `position`.
    pub(crate) fn seal_through(&self, position: Position, now: Instant) -> Result<()> {
        let _only_one = self.sealing.lock();
        while self.store().heads().any(|head| head.read().first_position().is_some_and(|it| it <= position)) {
            let frozen = self.freeze()?;
            let segment = self.write_segment(&frozen)?;
            self.commit(
                &mut *self.writers()?,
                vec![Record::Segment(segment.into())],
                None,
                (OWN_ACTOR, now),
            )?;
            remove_logs_through(&self.folder, frozen.last_log_number)?;
        }
        Ok(())
    }

    /// Finishes a seal that failed or, if enough samples have gathered, makes one.
    pub fn seal_if_due(&self, now: Instant) -> Result<()> {
        let oldest = self.store().heads().find_map(|head| head.read().first_position());
        oldest.filter(|_| self.seal_backlog() > 0).map_or(Ok(()), |position| self.seal_through(position, now))
    }

    /// Begins a new log, unless a seal that failed has left samples frozen.
    fn freeze(&self) -> Result<Frozen> {
        let mut writers = self.writers()?;
        if let Some(frozen) = &self.store().frozen {
            return Ok(frozen.clone());
        }
        let last_log_number = writers.log_number;
        writers.begin_log(&self.folder)?;
        let mut state = self.state.write();
        let store = Arc::make_mut(&mut state.store);
        Ok(store.frozen.insert(Frozen { head: std::mem::take(&mut store.head), last_log_number }).clone())
    }

    fn write_segment(&self, Frozen { head, last_log_number }: &Frozen) -> Result<Segment> {
        let (mut writer, head) = (SegmentWriter::new(&self.folder)?, head.read());
        head.runs.iter().try_for_each(|run| writer.add_samples(&run.gpu, Some(run.stream), &run.samples))?;
        head.streams.iter().try_for_each(|stream| writer.add_stream(stream))?;
        let clock = writer
            .put(&columns::pack_rows(head.clock.iter().map(|(position, time)| [*position, time.millis()])))?;
        let [first, last] =
            [head.clock.first(), head.clock.last()].map(|frame| frame.copied().unwrap_or_default());
        let log = SealedLog {
            last_log_number: *last_log_number,
            clock: Some(clock.into()),
            first_position: head.first_position().unwrap_or_default(),
            last_position: last.0,
            first_record_time_ms: first.1.millis(),
            last_record_time_ms: last.1.millis(),
        };
        writer.finish()?.place(&self.folder, Origin::Log(log))
    }
}
