//! Facts' versions and earlier requests, read from the journal through the index.

use gpuledger_core::facts::{FactName, Kind};
use gpuledger_samples::Position;

use super::current::History;
use crate::error::{Error, Result};
use crate::journal::{self, JournalWrite, Location, Version};

impl History {
    /// Every version of a fact up to `position`, oldest first.
    pub(crate) fn versions(&self, name: &FactName, position: Position) -> Result<Vec<Version>> {
        self.index.versions(name, position)?.into_iter().map(|location| self.version_at(location)).collect()
    }

    pub(crate) fn has_versions(&self, name: &FactName, position: Position) -> Result<bool> {
        Ok(!self.index.versions(name, position)?.is_empty())
    }

    /// The versions of `kind` in force at `position` whose names follow `after`, in order of name.
    pub(crate) fn current_versions(
        &self,
        kind: Kind,
        after: Option<&FactName>,
        position: Position,
    ) -> impl Iterator<Item = Result<Version>> + use<'_> {
        let locations = self.index.current_versions(&FactName::before_all(kind), after, position);
        locations.map(|location| self.version_at(location?))
    }

    /// The record of the write that used this request id, if one did.
    pub(crate) fn request(&self, id: &str) -> Result<Option<JournalWrite>> {
        let Some(location) = self.index.request(id)? else { return Ok(None) };
        Ok(Some(journal::read(&self.journal, location)?))
    }

    fn version_at(&self, location: Location) -> Result<Version> {
        let version = journal::read(&self.journal, location)?.into_version();
        version.ok_or_else(|| Error::Index("it points at an entry that is no fact".to_owned()))
    }
}
