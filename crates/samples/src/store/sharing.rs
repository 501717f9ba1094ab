//! Keeps segments in a bucket that several servers share. The disk is then only a cache of them.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use gpuledger_api::store::Segment;
use gpuledger_bucket::Bucket;
use gpuledger_core::Instant;
use gpuledger_frames::AtPath;

use super::sample_store::SampleStore;
use crate::error::{Error, Result};
use crate::segment::{SegmentFile, SegmentInfo, check_segment};

/// Syncs as it goes, since a sync of the journal can wait behind all that is unsynced on its disk.
struct SyncingWriter<'a>(&'a File);

impl Write for SyncingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        const UNSYNCED_BYTES_MAX: usize = 2 << 20;
        let length = self.0.write(&bytes[..bytes.len().min(UNSYNCED_BYTES_MAX)])?;
        self.0.sync_data().map(|()| length)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl SampleStore {
    /// From now on, a segment that the disk lacks is read from `bucket`.
    pub fn read_through(&self, bucket: &Bucket) -> Result<()> {
        self.folder.archive.set(bucket)
    }

    pub fn has_its_folders(&self) -> bool {
        self.folder.parts().iter().all(|part| part.is_dir())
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

    /// Fetches segments from `bucket`, newest first, and deletes those whose samples all end by `old`. One that fails
    /// does not hold up the others.
    pub fn tend_cache(
        &self,
        bucket: &Bucket,
        old: Option<Instant>,
        may_go_on: impl Fn() -> bool,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for segment in self.layout().segments.iter().rev().take_while(|_| may_go_on()) {
            let is_wanted = old.is_none_or(|old| segment.span.end > old);
            let moved = match (is_wanted, segment.path.exists()) {
                (true, false) => self.fetch(segment, bucket),
                (false, true) => {
                    std::fs::remove_file(&segment.path).at_path(&segment.path).map_err(Error::from)
                }
                _ => continue,
            };
            // An open file would go on being read from where it was.
            self.files.close_all();
            outcome = outcome.and(moved);
        }
        outcome
    }

    fn fetch(&self, segment: &SegmentInfo, bucket: &Bucket) -> Result<()> {
        let draft = self.folder.stage("fetch-")?;
        let mut writer = SyncingWriter(draft.as_file());
        bucket.download(&segment.name(), segment.length(), &mut writer).map_err(Error::Archive)?;

        let file = draft.reopen().at_path(draft.path())?;
        let origin = Path::new(&bucket.target().to_string()).join(segment.name());
        check_segment(segment, &SegmentFile::on_disk(file, origin)?)?;
        draft.persist(&segment.path).map_err(|error| error.error).at_path(&segment.path)?;
        Ok(())
    }
}
