//! Work that rearranges or checks what is stored. None of it changes a figure.

use std::path::Path;

use gpuledger_bucket::Bucket;
use gpuledger_core::Instant;
use gpuledger_samples::SampleCounts;

use super::open::Ledger;
use crate::error::Result;

impl Ledger {
    /// How many segments' worth of samples wait in memory. From 1, a seal is due.
    pub fn seal_backlog(&self) -> usize {
        self.storage.samples.seal_backlog()
    }

    /// Moves all samples from their logs into a segment. After an error or a crash, they are still in their logs.
    pub fn seal(&self, now: Instant) -> Result<()> {
        self.storage.seal_through(self.position(), now)
    }

    /// Finishes a seal that failed or, if enough samples have gathered, makes one.
    pub fn seal_if_due(&self, now: Instant) -> Result<()> {
        match self.storage.samples.first_unsealed_position() {
            Some(oldest) if self.seal_backlog() > 0 => self.storage.seal_through(oldest, now),
            _ => Ok(()),
        }
    }

    pub fn is_compaction_due(&self) -> bool {
        self.storage.samples.is_compaction_due()
    }

    /// Merges the catalogs of segments. It may fail or be killed at any point.
    pub fn compact(&self) -> Result<()> {
        Ok(self.storage.samples.compact()?)
    }

    /// Frees the disk of the segments that end before `end` and that the backup in `bucket`, taken at
    /// `position`, holds. Returns how many there were.
    pub fn archive(&self, (bucket, position): (&Bucket, i64), end: Option<Instant>) -> Result<usize> {
        // The archive of a shared ledger is its store.
        if self.storage.sharing.is_some() {
            return Ok(0);
        }
        Ok(self.storage.samples.archive(bucket, position, end)?)
    }

    /// Names the archive of a folder that is being restored without the segments that were archived.
    pub fn adopt_archive(root: &Path, bucket: &Bucket) -> Result<()> {
        Ok(gpuledger_samples::adopt_archive(root, bucket)?)
    }

    /// Reads every stored sample, and checks that no write is missing. No write may go on meanwhile.
    pub fn check_samples(&self) -> Result<SampleCounts> {
        Ok(self.storage.samples.check(self.storage.history.log().positions()?)?)
    }

    /// Sets how much of the journal gathers before a save of the history is due.
    pub fn save_history_after(&self, bytes: u64) {
        self.storage.save_after(bytes);
    }

    pub fn is_save_due(&self) -> bool {
        self.storage.is_save_due()
    }

    /// Moves the allocations and statements that are in memory to disk. It may fail or be killed at any point.
    pub fn save_history(&self) -> Result<()> {
        self.storage.save_history()
    }

    /// Checks the journal's next few megabytes, and returns whether that ended a pass over all of it.
    /// Once it has found damage, nothing can be closed.
    pub fn scrub(&self) -> Result<bool> {
        self.storage.history.scrub()
    }

    /// Whether a scrub has found damage.
    pub fn is_damaged(&self) -> bool {
        self.storage.history.check_undamaged().is_err()
    }
}
