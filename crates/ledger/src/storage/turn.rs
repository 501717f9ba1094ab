//! The turn to write to the journal, and the commit of a frame.

use std::time::Duration;

use gpuledger_core::Instant;
use gpuledger_frames::Writer;
use gpuledger_samples::{Position, Tick};
use parking_lot::MutexGuard;

use super::locks::{Positions, Storage};
use crate::error::Result;
use crate::history::{History, NextHistory};
use crate::journal::{self, NewWrite, Record};
use crate::sharing::{FrameFile, FrameHeading};

/// From this many records on, a commit takes long enough that batches must not wait for it.
pub(crate) const LONG_RECORD_COUNT: usize = 2000;

/// The sole right to write to the journal, for as long as it is held.
pub(crate) struct Turn<'a> {
    pub(super) storage: &'a Storage,
    journal: MutexGuard<'a, Writer>,
}

/// Positions that are taken for writes which are not on disk yet. Batches go on taking later ones, and readers see
/// those once this is dropped.
pub(crate) struct Reservation<'a> {
    history: &'a History,
    ticks: Vec<Tick>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.history.set_reserved(None);
    }
}

impl Storage {
    /// Waits for the turn. A ledger of an earlier format is upgraded first.
    pub(crate) fn turn(&self) -> Result<Turn<'_>> {
        Turn { storage: self, journal: self.journal.lock() }.made_ready()
    }

    /// Like [`Self::turn`], but gives up after `patience` unless the ledger is yet to be upgraded.
    pub(crate) fn turn_within(&self, patience: Duration) -> Result<Option<Turn<'_>>> {
        match self.journal.try_lock_for(patience) {
            Some(journal) => Turn { storage: self, journal }.made_ready().map(Some),
            None if self.is_upgraded() => Ok(None),
            None => self.turn().map(Some),
        }
    }
}

impl<'a> Turn<'a> {
    fn made_ready(mut self) -> Result<Self> {
        self.storage.check_leading()?;
        self.journal.clean_up()?;
        self.storage.positions()?.is_journal_dirty = false;
        self.upgrade()?;
        Ok(self)
    }

    /// Writes `records` to the journal at the next position, and shows them to readers.
    pub(crate) fn commit(&mut self, records: Vec<Record>, author: (&str, Instant)) -> Result<Position> {
        self.commit_together(vec![NewWrite::new(records, author)])
    }

    /// Gives each write a position, and makes them all durable with one sync. Returns the first position.
    pub(crate) fn commit_together(&mut self, writes: Vec<NewWrite>) -> Result<Position> {
        if writes.iter().map(|write| write.records.len()).sum::<usize>() >= LONG_RECORD_COUNT {
            let reservation = self.reserve(writes.iter().map(|write| (write.actor.as_str(), write.now)))?;
            return self.commit_reserved(reservation, writes);
        }
        let mut positions = self.storage.positions()?;
        let ticks = self.next_ticks(&positions, &writes);
        self.write_frame(&ticks, writes, Some(&mut positions))
    }

    /// Takes a position for each author. An entry marks each, so that none is left unaccounted for if its write fails.
    pub(crate) fn reserve<'s>(
        &mut self,
        authors: impl IntoIterator<Item = (&'s str, Instant)>,
    ) -> Result<Reservation<'a>> {
        let marks =
            Vec::from_iter(authors.into_iter().map(|author| NewWrite::new(vec![Record::Reserved], author)));
        let mut positions = self.storage.positions()?;
        let reservation =
            Reservation { history: &self.storage.history, ticks: self.next_ticks(&positions, &marks) };
        reservation.history.set_reserved(reservation.ticks.first().map(|tick| tick.position));
        self.write_frame(&reservation.ticks, marks, Some(&mut positions))?;
        Ok(reservation)
    }

    pub(crate) fn commit_reserved(
        &mut self,
        reservation: Reservation,
        writes: Vec<NewWrite>,
    ) -> Result<Position> {
        self.write_frame(&reservation.ticks, writes, None)
    }

    /// The caller shows that it holds the positions.
    fn next_ticks(&self, _: &Positions, writes: &[NewWrite]) -> Vec<Tick> {
        let mut tick = self.storage.history.latest();
        let next = |write: &NewWrite| {
            tick = Storage::tick_after(tick, write.now);
            tick
        };
        writes.iter().map(next).collect()
    }

    /// `positions` are held unless `ticks` are reserved.
    pub(super) fn write_frame(
        &mut self,
        ticks: &[Tick],
        writes: Vec<NewWrite>,
        positions: Option<&mut Positions>,
    ) -> Result<Position> {
        let first_position = ticks.first().map_or(0, |tick| tick.position);
        let is_reservation =
            writes.iter().flat_map(|write| &write.records).any(|record| matches!(record, Record::Reserved));
        let (frame, records) = journal::encode(self.journal.next_offset(), ticks.iter().copied().zip(writes));
        let next = self.storage.history.with_frame(&frame, records)?;

        let reserves = is_reservation.then_some(first_position);
        let heading = FrameHeading { file: FrameFile::Journal, start: self.journal.length(), reserves };
        self.storage.share(heading, &frame.payload)?;
        let written = self.write_locally(&frame.payload, next, positions);
        self.storage.or_abandon(written).map(|()| first_position)
    }

    fn write_locally(
        &mut self,
        payload: &[u8],
        next: NextHistory,
        mut positions: Option<&mut Positions>,
    ) -> Result<()> {
        let Storage { history, samples, .. } = self.storage;
        if let Err(error) = self.journal.append(payload) {
            if let Some(positions) = positions {
                positions.is_journal_dirty = true;
            }
            return Err(error.into());
        }

        // Segments come first, so that whoever sees this position also sees its samples.
        for (position, segment) in next.new_segments() {
            samples.add_segment(segment, position);
        }
        history.absorb(next).inspect_err(|error| {
            let failure = Some(format!("an earlier write failed ({error})"));
            match &mut positions {
                Some(held) => held.failure = failure,
                None => self.storage.positions.lock().failure = failure,
            }
        })
    }
}
