//! Repeats here what another server has done to the sample logs, byte for byte.

use gpuledger_api::store::Segment;
use gpuledger_api::store::segment::Origin;
use gpuledger_frames::Frame;

use super::log::SampleLog;
use super::replay::{ReplayedLogs, replay_frame};
use crate::error::{Error, Result};
use crate::position::{Position, Tick};
use crate::store::SampleStore;

fn out_of_turn(number: i64) -> Error {
    Error::Check(format!("a write to sample log {number} does not follow the last one"))
}

impl SampleLog {
    /// Begins log `number`, as a seal does.
    pub fn follow_start(&mut self, store: &SampleStore, number: i64) -> Result<()> {
        if number != self.number + 1 {
            return Err(out_of_turn(number));
        }
        match self.next_number(store) {
            Some(_) => self.freeze(store).map(drop),
            // A server began a seal and never finished it. The head then goes on into another log.
            None => self.begin_next(store),
        }
    }

    /// Appends the frame that begins at `start` of log `number`. Returns the tick of its last batch.
    pub fn follow_frame(
        &mut self,
        store: &SampleStore,
        (number, start): (i64, u64),
        payload: Vec<u8>,
    ) -> Result<Tick> {
        if number != self.number || start != self.writer.length() {
            return Err(out_of_turn(number));
        }
        let frame = Frame { offset: self.write(&payload)?, payload };
        replay_frame(&mut store.layout().head.write(), &store.folder.log(number), &frame, &mut self.followed)
    }

    /// Shows readers a segment that the journal now names at `position`, and drops the logs that it seals.
    pub fn follow_segment(&self, store: &SampleStore, segment: &Segment, position: Position) -> Result<()> {
        let Some(Origin::Log(sealed)) = &segment.origin else {
            store.add_segment(segment, position);
            return Ok(());
        };

        let frozen_through = store.layout().frozen.as_ref().map(|frozen| frozen.last_log_number);
        if frozen_through == Some(sealed.last_log_number) {
            store.add_segment(segment, position);
        } else {
            // The head has some of the sealed samples, as when this server started during the seal.
            let unsealed = Vec::from_iter(sealed.last_log_number + 1..=self.number);
            let head = ReplayedLogs::read(&store.folder.logs(), unsealed)?.head;
            store.add_segment_and_head(segment, position, head);
        }
        store.folder.remove_logs_through(sealed.last_log_number)
    }
}
