//! What a member does in the background, beside following or leading. None of it changes a figure.

use std::time::{Duration, Instant};

use gpuledger_api::clock;
use gpuledger_ledger::Ledger;

use super::standing::Role;
use super::state::Member;
use crate::cache::Cache;
use crate::database::Connection;
use crate::error::Result;

const STALL_MAX: Duration = Duration::from_secs(15);
/// Trimming rests for this many times as long as it works.
const TRIM_REST_FACTOR: u32 = 3;

/// What a leader has deleted of the shared log, and what it will.
#[derive(Default)]
pub(super) struct Trimming {
    /// The last sample log whose frames it has deleted. `None` before its first round.
    done_through: Option<i64>,
    /// A sealed log, and the number of a frame that came after its seal.
    waiting: Option<(i64, i64)>,
}

/// A held ledger signs nothing, and may be given a new key as it is resumed.
pub(super) fn can_sign(ledger: &Ledger) -> bool {
    ledger.is_held() || ledger.check_key().is_ok()
}

impl Member {
    /// Deletes sealed samples from the log, once every follower has them.
    pub(super) fn trim(&self, ledger: &Ledger, trimming: &mut Trimming) -> Result<()> {
        let sealed = ledger.last_sealed_log();
        if !self.standing().leads() || trimming.done_through == Some(sealed) {
            return Ok(());
        }
        let (last_log, number) =
            *trimming.waiting.get_or_insert_with(|| (sealed, self.cursor.lock().place.number));

        if self.bulk.lock().applied_by_others(&self.id)?.is_some_and(|applied| applied < number) {
            return Ok(());
        }
        self.bulk.lock().allow_trimming(&self.id, last_log)?;
        // A deletion writes as much WAL as it frees, and commits would queue behind all of it at once.
        let mut began = Instant::now();
        while self.role() != Role::Leaving && self.bulk.lock().trim_some()? {
            std::thread::sleep(TRIM_REST_FACTOR * began.elapsed());
            began = Instant::now();
        }

        let mut bulk = self.bulk.lock();
        // With a beat, no commit of this server's is in doubt.
        let beat = self.cursor.lock().beat;
        beat.map_or(Ok(()), |beat| bulk.sweep_pieces(beat))?;
        *trimming = Trimming { done_through: Some(last_log), waiting: None };
        Ok(())
    }

    /// Takes a snapshot, if this server leads and one is due.
    pub(super) fn tend_snapshot(&self, ledger: &Ledger, database: &mut Connection) -> Result<()> {
        if !self.standing().leads() || !self.standing().is_store_up {
            return Ok(());
        }
        self.store.take_snapshot(ledger, (database, &self.id), self.settings.snapshot_bytes)
    }

    /// Fetches the segments that the cache lacks. Checking one takes a while.
    pub(super) fn tend_cache(&self, ledger: &Ledger) -> Result<()> {
        let old = self.settings.cache_age_max.map(|age| clock::now() + -age);
        let may_go_on = || self.role() != Role::Leaving && self.standing().is_store_up;
        Ok(ledger.tend_cache(old, may_go_on)?)
    }

    /// Finds out for the metrics whether this server could sign, before a close has to.
    pub(super) fn note_key(&self, ledger: &Ledger) {
        let has_key = can_sign(ledger);
        self.update(|standing| standing.has_key = has_key);
    }

    /// Leaves if the disk has gone wrong. A beat does not touch the disk, and would keep the others from taking over.
    pub(super) fn check_disk(&self, ledger: &Ledger) -> Result<()> {
        if ledger.is_damaged() {
            Cache::mark_unsound(&self.settings.cache)?;
            self.restart("its cache is damaged");
        }
        if !ledger.has_its_files() {
            self.restart("files of its cache were deleted or cut short");
        }
        // A write that waits for PostgreSQL gives up sooner than this, and ends the lease.
        if ledger.is_stalled_for(STALL_MAX) && self.standing().leads() {
            self.restart("its disk does not answer");
        }
        Ok(())
    }
}
