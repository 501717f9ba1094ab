//! Gathers a file's samples for a write.

use gpuledger_core::Series;
use gpuledger_samples::StagedFile;

use super::open::Ledger;
use crate::error::Result;

/// One file's samples on their way in. Dropping it leaves no trace.
pub struct Staging<'a>(gpuledger_samples::Staging<'a>);

impl<'a> Staging<'a> {
    pub fn new(ledger: &'a Ledger) -> Self {
        Self(gpuledger_samples::Staging::new(&ledger.storage.samples))
    }

    pub fn push(&mut self, series: Series) -> Result<()> {
        Ok(self.0.push(series)?)
    }

    /// `None` if the file held no samples.
    pub fn finish(self) -> Result<Option<StagedFile>> {
        Ok(self.0.finish()?)
    }
}
