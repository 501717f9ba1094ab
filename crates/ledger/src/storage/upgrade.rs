//! A ledger of format 1 is read as it is, and becomes format 2 with its first write. From then on an
//! earlier release refuses it, where it would otherwise pass over fields that it does not know.

use std::sync::atomic::Ordering;

use gpuledger_api::clock;
use gpuledger_api::store::Upgraded;
use gpuledger_core::Rules;

use crate::journal::Record;
use crate::state::Writers;
use crate::{FORMAT_VERSION, Ledger, Note, OWN_ACTOR, Position, Result, write_format};

impl Ledger {
    pub(crate) fn format_version(&self) -> u32 {
        // The entry comes before the FORMAT file, so after a crash the file may be behind.
        if self.registers(|registers| registers.upgrades.is_empty()) {
            self.folder.format_version.load(Ordering::Relaxed)
        } else {
            FORMAT_VERSION
        }
    }

    /// Reading the past gives the drafts that were given then.
    pub(crate) fn rules_at(&self, position: Position) -> Rules {
        if self.format_version() < FORMAT_VERSION {
            return Rules::V1;
        }
        self.registers(|registers| {
            let next = registers.upgrades.iter().find(|(upgraded, _)| position < *upgraded);
            next.map_or(Rules::CURRENT, |(_, earlier)| *earlier)
        })
    }

    pub(crate) fn upgrade(&self, writers: &mut Writers) -> Result<()> {
        if self.folder.format_version.load(Ordering::Relaxed) == FORMAT_VERSION {
            return Ok(());
        }
        if self.format_version() < FORMAT_VERSION {
            let note = Note::Upgraded(Upgraded { earlier_rules_version: Rules::V1.to_string() });
            self.commit(writers, vec![Record::Note(Box::new(note))], None, (OWN_ACTOR, clock::now()))?;
        }
        write_format(self.folder.root())?;
        self.folder.format_version.store(FORMAT_VERSION, Ordering::Relaxed);
        Ok(())
    }
}
