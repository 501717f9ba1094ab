//! Frees the disk of old segments that a backup holds.

use gpuledger_bucket::Bucket;
use gpuledger_core::Instant;
use gpuledger_frames::{AtPath, sync_folder};

use super::sample_store::SampleStore;
use crate::archive::Archived;
use crate::error::Result;
use crate::position::Position;
use crate::segment::{SegmentFile, check_segment};

impl SampleStore {
    /// `bucket` has a backup of the ledger at `position`, and so can be its archive from now on. Segments
    /// whose samples all end before `end` leave the disk, each once its copy in the bucket has been read back
    /// and checked whole. Returns how many left.
    pub fn archive(&self, bucket: &Bucket, position: Position, end: Option<Instant>) -> Result<usize> {
        let archive = &self.folder.archive;
        if archive.is_set() {
            archive.set(bucket)?;
        }
        let mut removed_count = 0;
        for segment in &self.layout().segments {
            let is_old = end.is_some_and(|end| segment.span.end <= end);
            if segment.position <= position && is_old && segment.path.exists() {
                let copy = SegmentFile::archived(Archived::open(bucket.clone(), segment.name())?);
                check_segment(segment, &copy)?;
                archive.set(bucket)?;
                std::fs::remove_file(&segment.path).at_path(&segment.path)?;
                removed_count += 1;
            }
        }
        if removed_count > 0 {
            // A deleted file takes room on the disk for as long as it is open.
            self.files.close_all();
            sync_folder(&self.folder.segments())?;
        }
        Ok(removed_count)
    }
}
