//! A follower applies the leader's frames, and takes over once the leader is gone.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gpuledger_ledger::{FrameFile, Ledger};

use super::leading::LEASE;
use super::standing::Role;
use super::state::{Cursor, Member};
use super::upkeep::can_sign;
use crate::database::{Fit, Head, SharedFrame};
use crate::error::{Error, Result};

/// A leader whose beat has not changed for this long is taken for gone. Its lease has ended by then.
const SILENCE_MAX: Duration = LEASE.saturating_add(Duration::from_secs(1));
/// A server that cannot read the signing key waits this much longer, so that one that can leads first.
const KEYLESS_DELAY: Duration = Duration::from_secs(3);
const CHECK_IN_INTERVAL: Duration = Duration::from_secs(1);

/// What a follower remembers from one look at the log to the next. It is forgotten after an error, so that a leader
/// has time to come back with the database.
#[derive(Default)]
pub(super) struct Vigil {
    /// The head's beat, and when it was first seen. Only this server's own clock is used.
    beat: Option<(i64, Instant)>,
    checked_in: Option<Instant>,
}

impl Vigil {
    /// How long the head has had `beat`, at least.
    fn silence(&mut self, beat: i64) -> Duration {
        self.beat.take_if(|(known, _)| *known != beat);
        self.beat.get_or_insert((beat, Instant::now())).1.elapsed()
    }
}

impl Member {
    /// Looks at the log once.
    pub(super) fn follow(&self, ledger: &Ledger, vigil: &mut Vigil) -> Result<()> {
        let began = Instant::now();
        let mut cursor = self.cursor.lock();
        let Some(head) = self.fitting_head(&mut cursor, ledger)? else { return Ok(()) };
        let silence = vigil.silence(head.beat);
        let other_leader = head.leader.clone().filter(|leader| leader.id != self.id);

        if head.place != cursor.place
            || vigil.checked_in.is_none_or(|time| time.elapsed() > CHECK_IN_INTERVAL)
        {
            let applied = cursor.place.number;
            cursor.database.check_in(&self.peer(), applied)?;
            vigil.checked_in = Some(Instant::now());
        }
        self.update(|standing| {
            standing.leader.clone_from(&other_leader);
            standing.lag_frames = head.place.number - cursor.place.number;
        });

        self.apply_through(&mut cursor, ledger, &head)?;
        if cursor.place != head.place {
            return Ok(());
        }
        if !head.is_reserving {
            ledger.follow_reservation(None);
        }
        self.note_current(began);
        drop(cursor);

        let due = if other_leader.is_none() { Duration::ZERO } else { SILENCE_MAX };
        if silence >= due && (silence >= due + KEYLESS_DELAY || can_sign(ledger)) {
            self.claim(&head)?;
        }
        Ok(())
    }

    /// Reads the head. If the log cannot continue this cache, the server starts again and this gives `None`.
    pub(super) fn fitting_head(&self, cursor: &mut Cursor, ledger: &Ledger) -> Result<Option<Head>> {
        let head = cursor.database.head()?;
        if head.ledger_id != self.ledger_id {
            return Err(Error::Refused("the database now holds another ledger".to_owned()));
        }
        match cursor.database.fit(&head, cursor.place)? {
            Fit::Has => {
                self.note_head(&head)?;
                return Ok(Some(head));
            }
            Fit::Trimmed => self.restart("samples that it has not read were sealed"),
            Fit::Lost => {
                cursor.database.report_loss(self.witness(ledger))?;
                self.restart("the shared log lacks writes that its cache has");
            }
        }
        Ok(None)
    }

    fn note_head(&self, head: &Head) -> Result<()> {
        if head.loss_count != self.loss_count.load(Ordering::Relaxed) {
            self.write_label(head.loss_count)?;
            self.loss_count.store(head.loss_count, Ordering::Relaxed);
        }
        if head.is_synchronous != self.standing().is_synchronous {
            if !head.is_synchronous {
                tracing::warn!(
                    "PostgreSQL has no synchronous replica, or has fsync off, so losing its machine can lose \
                     acknowledged writes"
                );
            }
            self.update(|standing| standing.is_synchronous = head.is_synchronous);
        }
        Ok(())
    }

    /// It stops short only if the server is leaving.
    fn apply_through(&self, cursor: &mut Cursor, ledger: &Ledger, head: &Head) -> Result<()> {
        while cursor.place.number < head.place.number && self.role() != Role::Leaving {
            let frames = cursor.database.frames_after(cursor.place.number, head.place.number)?;
            let numbers = frames.iter().map(|frame| frame.place.number);
            if frames.is_empty() || !numbers.eq((cursor.place.number + 1..).take(frames.len())) {
                self.restart("samples that it has not read were sealed");
                return Ok(());
            }

            let mut journal_count = 0;
            for SharedFrame { place, heading, payload } in frames {
                if let Err(error) = ledger.apply(heading, payload) {
                    self.restart(&format!("its cache cannot take a write ({error})"));
                    return Ok(());
                }
                self.advance(cursor, place);
                journal_count += u64::from(heading.file == FrameFile::Journal);
            }
            self.update(|standing| standing.applied_count += journal_count);
        }
        Ok(())
    }

    /// Takes the lead, unless the head has changed since it was read.
    fn claim(&self, head: &Head) -> Result<()> {
        // A store that is away does not keep a server from leading, only from signing.
        if let Ok(true) = self.marks_show_loss() {
            return Ok(());
        }
        let mut cursor = self.cursor.lock();
        if let Some(silent) = &head.leader {
            cursor.database.end_stalled_sessions(&silent.id)?;
        }
        let began = Instant::now();
        cursor.beat = cursor.database.lead((&self.id, head.place), Some(head.beat), false)?;
        if cursor.beat.is_some() {
            self.update(|standing| {
                standing.role = Role::TakingOver;
                standing.leader = None;
            });
            self.note_current(began + LEASE);
        }
        Ok(())
    }
}
