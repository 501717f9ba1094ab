//! Merges catalogs, so that reading a GPU takes a few reads however many segments there are.

use std::sync::Arc;

use super::sample_store::SampleStore;
use crate::catalog::{Catalog, MERGED_COUNT, MERGED_SIZES};
use crate::error::Result;

impl SampleStore {
    pub fn is_compaction_due(&self) -> bool {
        let can_merge = |catalogs: &[Arc<Catalog>]| {
            let size = catalogs[0].segments.len();
            let merged_size = size * MERGED_COUNT;
            catalogs.iter().all(|catalog| catalog.segments.len() == size)
                && MERGED_SIZES.contains(&merged_size)
                && catalogs[0].first.is_multiple_of(merged_size)
        };
        self.layout().catalogs.windows(MERGED_COUNT).any(can_merge)
    }

    /// Merges the catalogs that are due. This changes no result, and may fail or be killed at any point.
    pub fn compact(&self) -> Result<()> {
        let _only_one = self.compacting.lock();
        for size in MERGED_SIZES {
            for merged in self.layout().unmerged(size) {
                merged.prepare(&self.folder)?;
                for replaced in self.change_layout(|layout| layout.use_merged(merged)) {
                    // Readers may still hold this catalog, so its files are opened before they are deleted.
                    let _ = replaced.prepare(&self.folder);
                    for path in replaced.paths(&self.folder) {
                        let _ = std::fs::remove_file(path);
                    }
                }
            }
        }
        Ok(())
    }
}
