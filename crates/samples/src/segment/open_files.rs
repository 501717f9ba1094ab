//! A bounded cache of open segment files.

use parking_lot::RwLock;

use super::file::{SegmentFile, SegmentInfo};
use crate::codec::Pointer;
use crate::error::Result;

const OPEN_FILES_MAX: usize = 128;

/// Keeps files open, since opening one costs as much as reading a block.
pub(crate) struct OpenFiles {
    /// A segment's number picks its slot, which it shares with others. A slot holds a number and its file.
    slots: [RwLock<Option<(usize, SegmentFile)>>; OPEN_FILES_MAX],
}

impl Default for OpenFiles {
    fn default() -> Self {
        Self { slots: std::array::from_fn(|_| RwLock::default()) }
    }
}

impl OpenFiles {
    pub(crate) fn close_all(&self) {
        for slot in &self.slots {
            *slot.write() = None;
        }
    }

    /// A read that fails is tried on the file opened afresh, which may have been restored meanwhile.
    pub(crate) fn read<T>(
        &self,
        number: usize,
        segment: &SegmentInfo,
        pointer: Pointer,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T> {
        let slot = &self.slots[number % OPEN_FILES_MAX];
        if let Some((_, file)) = slot.read().as_ref().filter(|(held, _)| *held == number)
            && let Ok(found) = file.read(pointer, &decode)
        {
            return Ok(found);
        }
        let file = segment.open()?;
        let found = file.read(pointer, decode)?;
        *slot.write() = Some((number, file));
        Ok(found)
    }
}
