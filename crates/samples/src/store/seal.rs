//! The store's steps in a seal, which turns the samples in memory into a segment while batches go on arriving.
//!
//! The order is: freeze the head, write its segment, name that in the journal, delete the logs.
//! After a crash before the journal's write, the samples are still in their logs.

use gpuledger_api::store::segment::Origin;
use gpuledger_api::store::{SealedLog, Segment};

use super::layout::Frozen;
use super::sample_store::SampleStore;
use crate::codec::columns;
use crate::error::Result;
use crate::position::Position;
use crate::segment::SegmentWriter;

impl SampleStore {
    /// How many segments' worth of samples wait in memory. From 1, a seal is due.
    pub fn seal_backlog(&self) -> usize {
        let layout = self.layout();
        usize::from(layout.frozen.is_some()) + layout.head.read().segments_due(self.segment_samples)
    }

    /// The position of the oldest batch that is in no segment yet.
    pub fn first_unsealed_position(&self) -> Option<Position> {
        self.layout().heads().find_map(|head| head.read().first_position())
    }

    /// Sets the head aside, and starts an empty one. The head holds the logs up to `last_log_number`.
    pub(crate) fn freeze(&self, last_log_number: i64) -> Frozen {
        self.change_layout(|layout| {
            let head = std::mem::take(&mut layout.head);
            layout.frozen.insert(Frozen { head, last_log_number }).clone()
        })
    }

    /// The segment is on disk when this returns, for the journal to name next.
    pub fn write_segment(&self, frozen: &Frozen) -> Result<Segment> {
        let mut writer = SegmentWriter::new(&self.folder)?;
        let head = frozen.head.read();
        for run in &head.runs {
            writer.add_samples(&run.gpu, Some(run.stream), &run.samples)?;
        }
        for stream in &head.streams {
            writer.add_stream(stream)?;
        }
        let ticks = head.clock.iter().map(|tick| [tick.position, tick.recorded.millis()]);
        let clock = writer.put(&columns::pack_rows(ticks))?;

        let first = head.clock.first().copied().unwrap_or_default();
        let last = head.clock.last().copied().unwrap_or_default();
        let log = SealedLog {
            last_log_number: frozen.last_log_number,
            clock: Some(clock.into()),
            first_position: head.first_position().unwrap_or_default(),
            last_position: last.position,
            first_record_time_ms: first.recorded.millis(),
            last_record_time_ms: last.recorded.millis(),
        };
        self.place(writer.finish()?, Origin::Log(log))
    }

    /// Call only once the journal names the segment that was made of `frozen`.
    pub fn remove_sealed_logs(&self, frozen: &Frozen) -> Result<()> {
        self.folder.remove_logs_through(frozen.last_log_number)
    }
}
