//! What a caller asks to have written, and the answer.

use gpuledger_api::v1;
use gpuledger_core::facts::{Change, Outcome};
use gpuledger_core::pods::Sighting;
use gpuledger_core::reports::{Problem, Report};
use gpuledger_samples::{Position, StagedFile};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::journal::AdminRecord;
use crate::storage::LONG_RECORD_COUNT;

/// Facts and samples that are recorded together or not at all.
#[derive(Debug, Default)]
pub struct Write {
    pub changes: Vec<Change>,
    /// Each file of samples, with the change that adds its fact of kind `imports`.
    pub files: Vec<(Change, StagedFile)>,
    /// These are merged with the pods' allocations, once the files have registered their instances.
    pub sightings: Vec<Sighting>,
    /// Messages about use, which are merged by id. They need no request id, and take no part in one.
    pub reports: Vec<Report>,
    /// Whether a report that may lower a bill is given back, and not stored.
    pub holds_back_lowerings: bool,
    /// The id by which a retry is known, or empty for none.
    pub request_id: String,
    pub actor: String,
    /// A record that is committed with the write, such as the approval that lets it through.
    pub note: Option<AdminRecord>,
    /// The step of a dispute that the changes carry out, which is committed with them too.
    pub dispute: Option<v1::Dispute>,
}

/// The answer to a write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Written {
    pub position: Position,
    /// An outcome for each change, then for each file.
    pub outcomes: Vec<Outcome>,
    /// The outcomes of the allocations that sightings added, amended or withdrew. A retry gives none.
    pub pod_outcomes: Vec<Outcome>,
    /// What was wrong with the reports.
    pub problems: Vec<Problem>,
    /// The reports that were not stored, under [`Write::holds_back_lowerings`].
    pub held_back: Vec<Report>,
}

impl Write {
    pub(crate) fn all_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().chain(self.files.iter().map(|(change, _)| change))
    }

    /// Whether it is quick to plan, and reads nothing that a write just before it in the same plan would change.
    pub(crate) fn is_small(&self) -> bool {
        self.changes.len() + self.reports.len() < LONG_RECORD_COUNT
            && self.files.is_empty()
            && self.sightings.is_empty()
    }

    /// Tells a retry from another write under the same request id.
    pub(crate) fn content_sha256(&self) -> Vec<u8> {
        let mut hasher = Sha256::new();
        for change in self.all_changes() {
            hasher.update(v1::FactChange::from(change).encode_length_delimited_to_vec());
        }
        for sighting in &self.sightings {
            hasher.update(v1::Sighting::from(sighting).encode_length_delimited_to_vec());
        }
        hasher.finalize().to_vec()
    }
}
