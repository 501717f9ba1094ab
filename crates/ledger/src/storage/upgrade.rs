//! A ledger of format 1 is read as it is, and becomes format 2 with its first write. From then on an
//! earlier release refuses it, where it would otherwise pass over fields that it does not know.

use std::sync::atomic::Ordering;

use gpuledger_api::clock;
use gpuledger_api::store::Upgraded;
use gpuledger_core::Rules;
use gpuledger_samples::Position;

use super::turn::{Storage, Turn};
use crate::error::Result;
use crate::folder::{FORMAT_VERSION, write_format};
use crate::journal::{AdminRecord, OWN_ACTOR};

impl Storage {
    pub(crate) fn format_version(&self) -> u32 {
        // The entry comes before the FORMAT file, so after a crash the file may be behind.
        if self.history.admin_state(|admin| admin.upgrades.is_empty()) {
            self.folder.format_version.load(Ordering::Relaxed)
        } else {
            FORMAT_VERSION
        }
    }

    /// The rules that were in force at `position`, so that reading the past gives the drafts that were given then.
    pub(crate) fn rules_at(&self, position: Position) -> Rules {
        if self.format_version() < FORMAT_VERSION {
            return Rules::V1;
        }
        self.history.admin_state(|admin| {
            let next = admin.upgrades.iter().find(|(upgraded, _)| position < *upgraded);
            next.map_or(Rules::CURRENT, |(_, earlier)| *earlier)
        })
    }
}

impl Turn<'_> {
    pub(super) fn upgrade(&mut self) -> Result<()> {
        let storage = self.storage;
        if storage.folder.format_version.load(Ordering::Relaxed) == FORMAT_VERSION {
            return Ok(());
        }
        if storage.format_version() < FORMAT_VERSION {
            let upgraded = AdminRecord::Upgraded(Upgraded { earlier_rules_version: Rules::V1.to_string() });
            self.commit(vec![upgraded.into()], None, (OWN_ACTOR, clock::now()))?;
        }
        write_format(storage.folder.root())?;
        storage.folder.format_version.store(FORMAT_VERSION, Ordering::Relaxed);
        Ok(())
    }
}
