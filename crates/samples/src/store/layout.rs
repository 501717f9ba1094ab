//! Where the samples are at one moment. A reader takes it whole, so that a seal can neither hide
//! samples from it nor show them twice.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::catalog::{Catalog, MERGED_SIZES};
use crate::folder::{Folder, files_in};
use crate::head::SharedHead;
use crate::segment::SegmentInfo;

/// Samples that are on their way into a segment.
#[derive(Debug, Clone)]
pub struct Frozen {
    pub(crate) head: SharedHead,
    pub(crate) last_log_number: i64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    /// The segments in the journal's order, which numbers them.
    pub(crate) segments: Vec<Arc<SegmentInfo>>,
    /// The catalogs in order. Each segment is in exactly one.
    pub(crate) catalogs: Vec<Arc<Catalog>>,
    pub(crate) frozen: Option<Frozen>,
    pub(crate) head: SharedHead,
}

impl Layout {
    /// The unsealed samples: the frozen head if there is one, and then the current head.
    pub(crate) fn heads(&self) -> impl Iterator<Item = &SharedHead> {
        self.frozen.iter().map(|frozen| &frozen.head).chain([&self.head])
    }

    /// A segment that was sealed from the logs takes the place of the frozen head.
    pub(crate) fn add(&mut self, segment: SegmentInfo) {
        if segment.log.is_some() {
            self.frozen = None;
        }
        let segment = Arc::new(segment);
        self.catalogs.push(Arc::new(Catalog::new(self.segments.len(), vec![segment.clone()])));
        self.segments.push(segment);
    }

    pub(crate) fn last_sealed_log(&self) -> i64 {
        self.segments
            .iter()
            .filter_map(|segment| Some(segment.log.as_ref()?.last_log_number))
            .max()
            .unwrap_or(0)
    }

    pub(crate) fn catalog_of(&self, segment: usize) -> &Catalog {
        &self.catalogs[self.catalogs.partition_point(|catalog| catalog.first <= segment) - 1]
    }

    /// The catalogs of `size` segments that are not in use yet, nor part of a larger one.
    pub(super) fn unmerged(&self, size: usize) -> Vec<Catalog> {
        let whole =
            self.segments.chunks_exact(size).enumerate().map(|(index, segments)| (index * size, segments));
        whole
            .filter(|(first, _)| self.catalog_of(*first).segments.len() < size)
            .map(|(first, segments)| Catalog::new(first, segments.to_vec()))
            .collect()
    }

    /// Returns the catalogs that it replaces.
    pub(super) fn use_merged(&mut self, merged: Catalog) -> Vec<Arc<Catalog>> {
        let place = |segment: usize| self.catalogs.partition_point(|catalog| catalog.first < segment);
        let replaced = place(merged.first)..place(merged.first + merged.segments.len());
        self.catalogs.splice(replaced, [Arc::new(merged)]).collect()
    }

    /// Takes up the merged catalogs that an earlier run made, and deletes what is of no use.
    pub(super) fn find_catalogs(&mut self, folder: &Folder) {
        for size in MERGED_SIZES.into_iter().rev() {
            for merged in self.unmerged(size) {
                if merged.paths(folder).iter().all(|path| path.exists()) {
                    self.use_merged(merged);
                }
            }
        }
        let used: HashSet<PathBuf> = self.catalogs.iter().flat_map(|catalog| catalog.paths(folder)).collect();
        for path in files_in(&folder.catalogs()) {
            if !used.contains(&path) {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
