//! Keeps segments in a bucket that several servers share. The disk is then only a cache of them.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use gpuledger_api::store::Segment;
use gpuledger_bucket::Bucket;
use gpuledger_core::Instant;
use gpuledger_frames::AtPath;

use super::sample_store::SampleStore;
use crate::error::{Error, Result};
use crate::segment::{SegmentFile, SegmentInfo, check_segment};

impl SampleStore {
    /// From now on, a segment that the disk lacks is read from `bucket`.
    pub fn read_through(&self, bucket: &Bucket) -> Result<()> {
        self.folder.archive.set(bucket)
    }

    /// Copies a segment that is in its place on the disk to `bucket`.
    pub fn upload(&self, segment: &Segment, bucket: &Bucket) -> Result<()> {
        self.upload_from(&SegmentInfo::new(&self.folder, segment, 0).path, segment, bucket)
    }

    pub(crate) fn upload_from(&self, path: &Path, segment: &Segment, bucket: &Bucket) -> Result<()> {
        let info = SegmentInfo::new(&self.folder, segment, 0);
        let mut file = File::open(path).at_path(path)?;
        bucket.copy(&info.name(), &mut file, info.length()).map_err(Error::Archive)
    }

    /// The newest segment that is on the disk and should not be, or the reverse. Those whose samples all end by
    /// `old` should not be.
    fn misplaced(&self, old: Option<Instant>) -> Option<Arc<SegmentInfo>> {
        let is_misplaced = |segment: &&Arc<SegmentInfo>| {
            segment.path.exists() == old.is_some_and(|old| segment.span.end <= old)
        };
        self.layout().segments.iter().rfind(is_misplaced).cloned()
    }

    /// Fetches one segment from `bucket`, or deletes one that ends by `old`. Returns whether there was one.
    pub fn tend_cache(&self, bucket: &Bucket, old: Option<Instant>) -> Result<bool> {
        let Some(segment) = self.misplaced(old) else { return Ok(false) };
        if segment.path.exists() {
            std::fs::remove_file(&segment.path).at_path(&segment.path)?;
        } else {
            self.fetch(&segment, bucket)?;
        }
        // An open file would go on being read from where it was.
        self.files.close_all();
        Ok(true)
    }

    fn fetch(&self, segment: &SegmentInfo, bucket: &Bucket) -> Result<()> {
        let mut draft = self.folder.stage("fetch-")?;
        bucket.download(&segment.name(), segment.length(), &mut draft).map_err(Error::Archive)?;
        draft.as_file().sync_all().at_path(draft.path())?;

        let file = draft.reopen().at_path(draft.path())?;
        let origin = Path::new(&bucket.target().to_string()).join(segment.name());
        check_segment(segment, &SegmentFile::on_disk(file, origin)?)?;
        draft.persist(&segment.path).map_err(|error| error.error).at_path(&segment.path)?;
        Ok(())
    }
}
