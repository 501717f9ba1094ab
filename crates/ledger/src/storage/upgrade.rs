//! A ledger of an earlier format is read as it is, and takes the current one with its first write. From then on an
//! earlier release refuses it, where it would otherwise pass over fields that it does not know.

use std::sync::atomic::Ordering;

use gpuledger_api::clock;
use gpuledger_api::store::Upgraded;
use gpuledger_core::Rules;
use gpuledger_samples::Position;

use super::locks::Storage;
use super::turn::Turn;
use crate::error::Result;
use crate::folder::{FORMAT_VERSION, write_format};
use crate::journal::{AdminRecord, OWN_ACTOR};

impl Storage {
    pub(crate) fn format_version(&self) -> u32 {
        // The entry comes before the FORMAT file, so after a crash the file may be behind.
        let recorded =
            self.history.admin_state(|admin| admin.upgrades.last().map(|last| last.format_version));
        self.folder.format_version.load(Ordering::Relaxed).max(recorded.unwrap_or(0))
    }

    pub(crate) fn is_upgraded(&self) -> bool {
        self.folder.format_version.load(Ordering::Relaxed) == FORMAT_VERSION
    }

    /// The rules that were in force at `position`, so that reading the past gives the drafts that were given then.
    pub(crate) fn rules_at(&self, position: Position) -> Rules {
        // This is read first, so that an upgrade in between shows below.
        let latest = self.latest_rules();
        self.history.admin_state(|admin| {
            let next = admin.upgrades.iter().find(|upgrade| position < upgrade.position);
            next.map_or(latest, |upgrade| upgrade.earlier_rules)
        })
    }

    /// Formats up to 4 came with the rules of the same number, and format 5 kept those.
    fn latest_rules(&self) -> Rules {
        [Rules::V1, Rules::V2, Rules::V3]
            .into_iter()
            .find(|rules| rules.number() == self.format_version())
            .unwrap_or(Rules::CURRENT)
    }
}

impl Turn<'_> {
    pub(super) fn upgrade(&mut self) -> Result<()> {
        let storage = self.storage;
        if storage.is_upgraded() {
            return Ok(());
        }
        if storage.format_version() < FORMAT_VERSION {
            let earlier_rules_version = storage.latest_rules().to_string();
            let upgraded =
                AdminRecord::Upgraded(Upgraded { earlier_rules_version, format_version: FORMAT_VERSION });
            self.commit(vec![upgraded.into()], (OWN_ACTOR, clock::now()))?;
        }
        write_format(storage.folder.root())?;
        storage.folder.format_version.store(FORMAT_VERSION, Ordering::Relaxed);
        Ok(())
    }
}
