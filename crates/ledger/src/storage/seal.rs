//! Turns the sample logs into a segment, while batches go on arriving.

use gpuledger_core::Instant;
use gpuledger_samples::{Frozen, Position};

use super::locks::Storage;
use crate::error::Result;
use crate::journal::{OWN_ACTOR, Record};
use crate::sharing::{FrameFile, FrameHeading};

impl Storage {
    /// Makes the journal commit to every sample up to `position`. After an error or a crash at any point,
    /// the samples are still in their logs.
    pub(crate) fn seal_through(&self, position: Position, now: Instant) -> Result<()> {
        let _only_one = self.sealing.lock();
        while self.samples.first_unsealed_position().is_some_and(|first| first <= position) {
            self.check_leading()?;
            self.check_store()?;
            let frozen = self.freeze()?;
            // This is the slow step, so it is done without the turn.
            let segment = self.samples.write_segment(&frozen)?;
            self.upload(|store| self.samples.upload(&segment, store))?;
            self.turn()?.commit(vec![Record::Segment(segment.into())], (OWN_ACTOR, now))?;
            self.samples.remove_sealed_logs(&frozen)?;
        }
        Ok(())
    }

    fn freeze(&self) -> Result<Frozen> {
        let log = &mut self.positions()?.log;
        if let Some(number) = log.next_number(&self.samples) {
            self.share(FrameHeading { file: FrameFile::SampleLog(number), start: 0, reserves: None }, &[])?;
        }
        self.or_abandon(log.freeze(&self.samples).map_err(Into::into))
    }
}
