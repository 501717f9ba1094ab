//! Turns the sample logs into a segment, while batches go on arriving.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpuledger_api::store::segment::Origin;
use gpuledger_api::store::{SealedLog, Segment};
use gpuledger_core::Instant;
use gpuledger_frames::Writer;

use crate::append::LOG_MAGIC;
use crate::head::Head;
use crate::journal::Record;
use crate::open::remove_logs_through;
use crate::segment::SegmentWriter;
use crate::state::Frozen;
use crate::{Error, Ledger, OWN_ACTOR, Position, Result, columns};

impl Ledger {
    /// How many segments' worth of samples wait in memory. From 1, a seal is due.
    pub fn seal_backlog(&self) -> usize {
        self.state.read().head.weight / self.options.segment_samples.max(1)
    }

    /// After an error or a crash at any point, the samples are still in their logs.
    pub fn seal(&self, now: Instant) -> Result<()> {
        let _only_one = self.sealing.lock();
        let Some(frozen) = self.freeze()? else { return Ok(()) };
        let segment = self.write_segment(&frozen)?;
        let mut writers = self.writers.lock();
        writers.check()?;
        self.commit(&mut writers, vec![Record::Segment(segment)], None, (OWN_ACTOR, now))?;
        drop(writers);
        remove_logs_through(&self.folder, frozen.last_log_number)
    }

    /// Makes the journal commit to every sample up to `position`.
    pub(crate) fn seal_through(&self, position: Position, now: Instant) -> Result<()> {
        let is_logged = |head: &Head| {
            head.streams.values().any(|it| it.receipts.first().is_some_and(|it| it.position <= position))
        };
        while self.state.read().heads().any(is_logged) {
            self.seal(now)?;
        }
        Ok(())
    }

    /// Begins a new log, unless a seal that failed has left samples frozen.
    fn freeze(&self) -> Result<Option<Frozen>> {
        let mut writers = self.writers.lock();
        writers.check()?;
        let state = self.state.read();
        if state.frozen.is_some() || state.head.clock.is_empty() {
            return Ok(state.frozen.clone());
        }
        drop(state);
        writers.log.settle()?;
        let last_log_number = writers.log_number;
        writers.log =
            Writer::open(&self.folder.log(last_log_number + 1), LOG_MAGIC, |_| Ok::<(), Error>(()))?;
        writers.log_number += 1;
        let mut state = self.state.write();
        state.frozen = Some(Frozen { head: Arc::new(std::mem::take(&mut state.head)), last_log_number });
        Ok(state.frozen.clone())
    }

    fn write_segment(&self, Frozen { head, last_log_number }: &Frozen) -> Result<Segment> {
        let mut writer = SegmentWriter::new(&self.folder)?;
        for (gpu, runs) in head.runs.iter().collect::<BTreeMap<_, _>>() {
            for run in runs {
                let receipts = head.receipts_of(run);
                let origin = |sample: usize| {
                    (run.batches[sample].into(), receipts[run.batches[sample] as usize].position)
                };
                writer.add_run(gpu, Some(&run.stream), &run.samples, origin)?;
            }
        }
        for (stream, receipts) in head.streams.iter().collect::<BTreeMap<_, _>>() {
            writer.add_receipts(stream, receipts)?;
        }
        let clock = writer
            .put(&columns::pack(head.clock.iter().map(|(position, time)| [*position, time.millis()])))?;
        let positions = head.streams.values().filter_map(|stream| Some(stream.receipts.first()?.position));
        let [first, last] =
            [head.clock.first(), head.clock.last()].map(|frame| frame.copied().unwrap_or_default());
        let log = SealedLog {
            last_log_number: *last_log_number,
            clock: Some(clock),
            first_position: positions.min().unwrap_or_default(),
            last_position: last.0,
            first_record_time_ms: first.1.millis(),
            last_record_time_ms: last.1.millis(),
        };
        Ok(Segment { directory: Some(writer.finish()?.place(&self.folder)?), origin: Some(Origin::Log(log)) })
    }
}
