//! The storage's two sides of a shared log: a leader commits each frame there, and a follower applies it.
//! For a ledger that shares nothing, the leader's methods do nothing.

use std::time::{Duration, Instant};

use gpuledger_bucket::Bucket;
use gpuledger_frames::{Frame, PAYLOAD_BYTES_MAX};
use gpuledger_samples::Position;

use super::locks::Storage;
use crate::error::{Error, Result};
use crate::journal::records_in;
use crate::sharing::{FrameFile, FrameHeading};

/// How long a read on a follower waits for the leader's long write.
const RESERVATION_TIME: Duration = Duration::from_secs(60);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

impl Storage {
    pub(crate) fn check_leading(&self) -> Result<()> {
        self.sharing.as_ref().map_or(Ok(()), |sharing| sharing.log.check_leading())
    }

    pub(crate) fn check_store(&self) -> Result<()> {
        self.sharing.as_ref().map_or(Ok(()), |sharing| sharing.log.check_store())
    }

    /// Commits a frame to the shared log. Pass the outcome of writing it here through [`Self::or_abandon`].
    pub(super) fn share(&self, heading: FrameHeading, payload: &[u8]) -> Result<()> {
        if payload.len() > PAYLOAD_BYTES_MAX {
            return Err(gpuledger_frames::Error::TooLong.into());
        }
        self.sharing.as_ref().map_or(Ok(()), |sharing| sharing.log.commit(heading, payload))
    }

    /// A frame that is in the shared log cannot be taken back, so a folder that fails to take it is behind for good.
    pub(super) fn or_abandon<T>(&self, written: Result<T>) -> Result<T> {
        match (&self.sharing, written) {
            (Some(sharing), Err(error)) if !matches!(error, Error::Away(_)) => {
                sharing.log.abandon_cache(&error);
                Err(Error::Away(format!(
                    "this server's cache failed ({error}); the write may be stored, and is safe to repeat"
                )))
            }
            (_, written) => written,
        }
    }

    /// Has `copy` put segments in the shared store, before the journal names them.
    pub(crate) fn upload(&self, copy: impl FnOnce(&Bucket) -> gpuledger_samples::Result<()>) -> Result<()> {
        let Some(sharing) = &self.sharing else { return Ok(()) };
        copy(&sharing.store).map_err(|error| match error {
            gpuledger_samples::Error::Archive(cause) => {
                Error::Away(format!("the shared store is away ({cause}); nothing was stored, so try again"))
            }
            other => other.into(),
        })
    }

    pub(crate) fn is_stalled_for(&self, patience: Duration) -> bool {
        self.positions.try_lock_for(patience).is_none()
    }

    /// A follower holds no lock for the leader's long write, so it watches for that to end.
    pub(super) fn await_reservation(&self, position: Position) {
        let began = Instant::now();
        while self.sharing.is_some()
            && self.history.position() < position
            && began.elapsed() < RESERVATION_TIME
        {
            std::thread::sleep(LOOK_INTERVAL);
        }
    }

    /// Adds a frame that the leader has committed. After an error, the ledger must be opened again.
    pub(crate) fn apply(&self, heading: FrameHeading, payload: Vec<u8>) -> Result<()> {
        let FrameFile::SampleLog(number) = heading.file else {
            return self.apply_to_journal(heading.start, heading.reserves, payload);
        };
        let log = &mut self.positions()?.log;
        if heading.start == 0 {
            return Ok(log.follow_start(&self.samples, number)?);
        }
        self.history.advance_to(log.follow_frame(&self.samples, (number, heading.start), payload)?);
        Ok(())
    }

    fn apply_to_journal(&self, start: u64, reserves: Option<Position>, payload: Vec<u8>) -> Result<()> {
        let mut journal = self.journal.lock();
        if start != journal.length() {
            return Err(Error::Check("a write to the journal does not follow the last one".to_owned()));
        }
        let frame = Frame { offset: journal.next_offset(), payload };
        let path = self.folder.journal();
        let records =
            records_in(&path, frame.offset, &frame.payload).collect::<std::result::Result<_, _>>()?;
        let next = self.history.with_frame(&frame, records)?;
        journal.append(&frame.payload)?;

        let positions = self.positions()?;
        for (position, segment) in next.new_segments() {
            positions.log.follow_segment(&self.samples, segment, position)?;
        }
        if reserves.is_some() {
            self.history.set_reserved(reserves);
        }
        self.history.absorb(next)?;
        // Any other frame ends a reservation: it is the long write, or follows one that failed.
        self.history.set_reserved(reserves);
        Ok(())
    }
}
