//! Facts' versions and earlier requests, read from the journal.

use std::collections::BTreeMap;
use std::ops::Bound;

use gpuledger_core::facts::{FactName, Kind};
use gpuledger_samples::Position;

use super::contents::Contents;
use super::current::History;
use crate::error::Result;
use crate::journal::{Stored, Version, VersionLocation};

/// A list reads this many names at a time.
const PAGE_LENGTH: usize = 128;

impl Contents {
    /// Every version of a fact up to `position`, oldest first.
    pub(crate) fn versions(&self, name: &FactName, position: Position) -> Result<Vec<Version>> {
        let in_tail =
            self.versions.range((name.clone(), 0)..=(name.clone(), u64::MAX)).map(|(_, found)| *found);
        let known =
            self.saved.versions(name)?.into_iter().chain(in_tail).filter(|found| found.position <= position);
        known.map(|found| self.saved.journal().version(found.location)).collect()
    }

    /// The next few names after `after`, of any kind, each with its last version up to `position` if it has one.
    fn page_after(
        &self,
        after: &FactName,
        position: Position,
    ) -> Result<Vec<(FactName, Option<VersionLocation>)>> {
        let mut names = BTreeMap::from_iter(self.saved.versions_after(after, PAGE_LENGTH)?);
        let mut tail_name_count = 0;
        let mut previous = after;
        for ((name, _), found) in
            self.versions.range((Bound::Excluded((after.clone(), u64::MAX)), Bound::Unbounded))
        {
            tail_name_count += usize::from(name != previous);
            if tail_name_count > PAGE_LENGTH {
                break;
            }
            names.entry(name.clone()).or_default().push(*found);
            previous = name;
        }

        let last_known =
            |all: Vec<VersionLocation>| all.into_iter().rfind(|found| found.position <= position);
        Ok(names.into_iter().take(PAGE_LENGTH).map(|(name, all)| (name, last_known(all))).collect())
    }
}

impl History {
    /// The versions of `kind` in force at `position` whose names follow `after`, in order of name.
    pub(crate) fn current_versions(
        &self,
        kind: Kind,
        after: Option<&FactName>,
        position: Position,
    ) -> impl Iterator<Item = Result<Version>> + use<> {
        let contents = self.contents();
        let mut after = Some(FactName::before_all(kind)).max(after.cloned());
        let mut page = Vec::new().into_iter();
        std::iter::from_fn(move || {
            loop {
                match page.next() {
                    Some((name, _)) if !FactName::is(&name, kind) => return None,
                    Some((name, found)) => {
                        after = Some(name);
                        if let Some(VersionLocation { location, .. }) = found {
                            return Some(contents.saved.journal().version(location));
                        }
                    }
                    // An empty page or an error leaves `after` empty, which ends the list.
                    None => match contents.page_after(&after.take()?, position) {
                        Ok(next) => page = next.into_iter(),
                        Err(error) => return Some(Err(error)),
                    },
                }
            }
        })
    }

    /// The record of the write that used this request id, if one did.
    pub(crate) fn request(&self, id: &str) -> Result<Option<Stored>> {
        let contents = self.contents();
        let location = match contents.requests.get(id) {
            Some(in_tail) => Some(*in_tail),
            None => self.requests.find(id, contents.saved.reach().last_request)?,
        };
        location.map(|location| contents.saved.journal().record(location)).transpose()
    }
}
