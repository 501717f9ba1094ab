//! The store itself, and how segments join it.

use std::path::Path;
use std::sync::Arc;

use gpuledger_api::store::Segment;
use gpuledger_api::store::segment::Origin;
use gpuledger_core::facts::FactName;
use parking_lot::{Mutex, RwLock};

use super::layout::Layout;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::folder::Folder;
use crate::head::Head;
use crate::position::Position;
use crate::segment::{OpenFiles, SegmentExport, SegmentInfo, StagedSegment};

/// Shared between threads. A reader takes the current layout, and holds no lock on it while it reads.
pub struct SampleStore {
    pub(crate) folder: Folder,
    pub(crate) files: OpenFiles,
    /// The most samples that gather in memory before they are written as a segment.
    pub(crate) segment_samples: usize,
    layout: RwLock<Arc<Layout>>,
    /// Held while catalogs are merged.
    pub(super) compacting: Mutex<()>,
}

impl SampleStore {
    /// Opens the store in `root` with the `segments` that the journal names, each with the position of its
    /// entry. [`crate::SampleLog::open`] then adds the samples that are not sealed yet.
    pub fn open(root: &Path, segments: &[(Position, Segment)], segment_samples: usize) -> Result<Self> {
        let folder = Folder::open(root)?;
        let mut layout = Layout::default();
        for (position, segment) in segments {
            layout.add(SegmentInfo::new(&folder, segment, *position));
        }
        layout.find_catalogs(&folder);
        Ok(Self {
            folder,
            files: OpenFiles::default(),
            segment_samples,
            layout: RwLock::new(Arc::new(layout)),
            compacting: Mutex::default(),
        })
    }

    pub(crate) fn layout(&self) -> Arc<Layout> {
        self.layout.read().clone()
    }

    /// Readers that hold the layout from before the change keep it.
    pub(super) fn change_layout<T>(&self, change: impl FnOnce(&mut Layout) -> T) -> T {
        change(Arc::make_mut(&mut self.layout.write()))
    }

    /// Moves a new segment into place, for the journal to name next.
    pub(crate) fn place(&self, staged: StagedSegment, origin: Origin) -> Result<Segment> {
        let segment = staged.persist(&self.folder, origin)?;
        // The catalog is made now, so that a disk that fills later cannot keep the segment from being read.
        let info = Arc::new(SegmentInfo::new(&self.folder, &segment, 0));
        Catalog::new(0, vec![info]).prepare(&self.folder)?;
        Ok(segment)
    }

    /// Shows readers a segment that the journal now names at `position`.
    pub fn add_segment(&self, segment: &Segment, position: Position) {
        let info = SegmentInfo::new(&self.folder, segment, position);
        self.change_layout(|layout| layout.add(info));
    }

    /// Like [`Self::add_segment`], and in the same step `head` replaces all that is unsealed.
    pub(crate) fn add_segment_and_head(&self, segment: &Segment, position: Position, head: Head) {
        let info = SegmentInfo::new(&self.folder, segment, position);
        self.change_layout(|layout| {
            layout.add(info);
            layout.head = Arc::new(RwLock::new(head));
        });
    }

    /// The number of the last log that is in a segment, or 0.
    pub fn last_sealed_log(&self) -> i64 {
        self.layout().last_sealed_log()
    }

    /// Whether the store has the samples of this import, even if its fact is withdrawn.
    pub fn has_import(&self, name: &FactName) -> bool {
        self.layout().segments.iter().any(|segment| segment.import.as_ref() == Some(name))
    }

    /// Each segment's file. Two segments may share one.
    pub fn export_segments(&self) -> Vec<SegmentExport> {
        self.layout().segments.iter().cloned().map(SegmentExport::new).collect()
    }
}
