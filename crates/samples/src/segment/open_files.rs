//! A bounded cache of open segment files.

use parking_lot::RwLock;

use super::file::{SegmentFile, SegmentInfo};
use crate::codec::Pointer;
use crate::error::Result;

const OPEN_FILES_MAX: usize = 128;

/// Opening a file costs as much as reading a block. Each segment has one place here, which it shares.
pub(crate) struct OpenFiles([RwLock<Option<(usize, SegmentFile)>>; OPEN_FILES_MAX]);

impl Default for OpenFiles {
    fn default() -> Self {
        Self(std::array::from_fn(|_| RwLock::default()))
    }
}

impl OpenFiles {
    pub(crate) fn close_all(&self) {
        self.0.iter().for_each(|place| *place.write() = None);
    }

    /// A read that fails is tried on the file opened afresh, which may have been restored meanwhile.
    pub(crate) fn read<T>(
        &self,
        (number, segment): (usize, &SegmentInfo),
        pointer: Pointer,
        decode: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T> {
        let place = &self.0[number % OPEN_FILES_MAX];
        if let Some((_, file)) = place.read().as_ref().filter(|(held, _)| *held == number)
            && let Ok(found) = file.read(pointer, &decode)
        {
            return Ok(found);
        }
        let file = segment.open()?;
        let found = file.read(pointer, decode)?;
        *place.write() = Some((number, file));
        Ok(found)
    }
}
