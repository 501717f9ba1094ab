//! Tables that are read as one. Adding pairs merges the newest few, so a pair is rewritten only a few times.

use std::path::Path;
use std::sync::Arc;

use super::table::{Cursor, Table};
use super::writer::{Pairs, lowest, write_table};
use crate::error::Result;

/// A table of this size is never merged again, which bounds the work of one addition.
const MERGED_BYTES_MAX: u64 = 128 << 20;

/// Tables from oldest to newest. A key may be in several, and then the oldest stands.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stack(pub(crate) Vec<Arc<Table>>);

impl Stack {
    pub(crate) fn add(&mut self, folder: &Path, pairs: Pairs) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let mut merged_size = pairs.size();
        let mut kept_count = self.0.len();
        for table in self.0.iter().rev() {
            if table.size() > merged_size.saturating_mul(2).min(MERGED_BYTES_MAX) {
                break;
            }
            merged_size += table.size();
            kept_count -= 1;
        }
        let merged = write_table(folder, &self.0[kept_count..], pairs, |_| true)?;
        self.0.splice(kept_count.., [merged]);
        Ok(())
    }

    /// Shows `see` the pairs that begin with `prefix`, table by table. `prefix` must hold a whole group.
    pub(crate) fn scan_group(
        &self,
        prefix: &[u8],
        mut see: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.0.iter().try_for_each(|table| table.scan_group(prefix, prefix, &mut see))
    }

    /// Shows `see` the pairs from the key `from` on, in order, for as long as it returns `true`.
    pub(crate) fn scan(&self, from: &[u8], mut see: impl FnMut(&[u8], &[u8]) -> Result<bool>) -> Result<()> {
        let mut cursors: Vec<Cursor> = self.0.iter().map(|table| table.seek(from)).collect::<Result<_>>()?;
        while let Some(index) = lowest(&cursors) {
            match cursors[index].pair() {
                Some((key, value)) if see(key, value)? => cursors[index].advance()?,
                _ => break,
            }
        }
        Ok(())
    }
}
