//! Turns the sample logs into a segment, while batches go on arriving.

use gpuledger_core::Instant;
use gpuledger_samples::Position;

use super::locks::Storage;
use crate::error::Result;
use crate::journal::{OWN_ACTOR, Record};

impl Storage {
    /// Makes the journal commit to every sample up to `position`. After an error or a crash at any point,
    /// the samples are still in their logs.
    pub(crate) fn seal_through(&self, position: Position, now: Instant) -> Result<()> {
        let _only_one = self.sealing.lock();
        while self.samples.first_unsealed_position().is_some_and(|first| first <= position) {
            let frozen = self.positions()?.log.freeze(&self.samples)?;
            // This is the slow step, so it is done without the turn.
            let segment = self.samples.write_segment(&frozen)?;
            self.turn()?.commit(vec![Record::Segment(segment.into())], (OWN_ACTOR, now))?;
            self.samples.remove_sealed_logs(&frozen)?;
        }
        Ok(())
    }
}
