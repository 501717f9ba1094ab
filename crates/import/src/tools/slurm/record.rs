//! One row of Slurm's output, and the values in its cells.

use gpuledger_core::{Instant, Invalid};

use super::header::SlurmHeader;
use crate::options::Options;
use crate::values::Written;

pub(super) struct Record<'r> {
    pub(super) header: &'r SlurmHeader,
    pub(super) cells: &'r [&'r str],
    pub(super) line: u64,
}

impl<'r> Record<'r> {
    /// The cell in the first of these columns that the header has. Empty if it has none of them.
    pub(super) fn cell(&self, names: &[&str]) -> &'r str {
        let cell = self.header.index(names).and_then(|index| self.cells.get(index));
        cell.map_or("", |cell| cell.trim().trim_matches('"'))
    }

    /// The earlier and later instants that the cell may mean, which differ only in an hour that the clocks
    /// repeat. `None` if Slurm gives no time.
    pub(super) fn time(
        &self,
        name: &'static str,
        options: &Options,
    ) -> Result<Option<[Instant; 2]>, Invalid> {
        let text = self.cell(&[name]);
        if ["", "Unknown", "None"].contains(&text) {
            return Ok(None);
        }
        let instants =
            Written::parse(text, options.date_order).and_then(|written| written.instants(&options.zone));
        instants.map(Some).map_err(|invalid| invalid.at(name))
    }
}
