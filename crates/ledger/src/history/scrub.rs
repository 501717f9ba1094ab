//! Checks the journal's frames in the background, since a start reads only the tail.

use std::path::PathBuf;
use std::sync::OnceLock;

use gpuledger_frames::{Error as FileError, FIRST_OFFSET};
use parking_lot::Mutex;

use super::current::History;
use crate::error::Result;

/// One step ends with the frame that takes it past this many bytes.
const STEP_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub(super) struct Scrub {
    /// How far this pass has got, after the first frame's offset.
    checked_bytes: Mutex<u64>,
    /// The file, offset and problem of the first damage that was found.
    damage: OnceLock<(PathBuf, u64, String)>,
}

impl History {
    /// Checks the next few frames. Returns whether that ended a pass over the journal. The next step begins another.
    pub(crate) fn scrub(&self) -> Result<bool> {
        let contents = self.contents();
        let mut checked_bytes = self.scrub.checked_bytes.lock();
        let start = FIRST_OFFSET + *checked_bytes;
        let mut frames = contents.saved.journal().frames(start..contents.journal_length)?;
        while frames.offset() < contents.journal_length.min(start + STEP_BYTES) {
            frames.check_frame().inspect_err(|error| {
                if let FileError::Damaged { path, offset, problem } = error {
                    let _ = self.scrub.damage.set((path.clone(), *offset, problem.clone()));
                }
            })?;
        }

        let is_at_end = frames.offset() == contents.journal_length;
        *checked_bytes = if is_at_end { 0 } else { frames.offset() - FIRST_OFFSET };
        Ok(is_at_end)
    }

    /// Fails if a scrub has found damage.
    pub(crate) fn check_undamaged(&self) -> Result<()> {
        match self.scrub.damage.get() {
            Some((path, offset, problem)) => Err(FileError::damaged(path, *offset, problem).into()),
            None => Ok(()),
        }
    }
}
