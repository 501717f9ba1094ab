//! Reads a segment's bytes for a backup.

use std::sync::Arc;

use super::check::check_segment;
use super::file::{SegmentFile, SegmentInfo};
use crate::error::Result;

/// A segment to be backed up. Its file is opened and checked when its first bytes are asked for.
pub struct SegmentExport {
    segment: Arc<SegmentInfo>,
    file: Option<SegmentFile>,
}

impl SegmentExport {
    pub(crate) fn new(segment: Arc<SegmentInfo>) -> Self {
        Self { segment, file: None }
    }

    /// The file's path within the ledger's folder, and within a backup's target.
    pub fn name(&self) -> String {
        self.segment.name()
    }

    pub fn length(&self) -> u64 {
        self.segment.length()
    }

    pub fn is_archived(&self) -> bool {
        !self.segment.path.exists()
    }

    pub fn bytes(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        if let Some(file) = &self.file {
            return file.bytes(offset, length);
        }
        let file = self.file.insert(self.segment.open()?);
        // A backup with a damaged file in it could not be restored.
        check_segment(&self.segment, file)?;
        file.bytes(offset, length)
    }
}
